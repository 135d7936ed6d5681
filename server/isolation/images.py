"""Decoding a client's image. Worker processes import this, so it loads no engine."""

import time
from typing import NamedTuple

import cv2
import numpy as np

from firstpose.media.reading.decoding import Photo, is_plain_frame

MAX_FRAME_PIXELS = 9_000_000  # 4K video fits. Anything larger waits with the photos, where it delays no stream
_PREVIEW_SIDE_PX = 1600
_PREVIEW_QUALITY = 80


class DecodedPhoto(NamedTuple):
    grey: np.ndarray
    exif_fov_deg: float | None
    preview_jpeg: bytes | None
    decoding_s: float


def plain_frame(data: bytes) -> Photo | None:
    """The image, if it is as a webcam sends it: its size then bounds the cost of decoding it. Otherwise None."""
    if not is_plain_frame(data):
        return None
    photo = Photo(data)
    is_plain = photo.format == "PPM" or photo.decodes_quickly
    return photo if is_plain and photo.n_pixels <= MAX_FRAME_PIXELS else None


def decoded_frame(data: bytes) -> np.ndarray | None:
    """The grey picture, or None if it has more than MAX_FRAME_PIXELS."""
    photo = Photo(data)
    return photo.decode() if photo.n_pixels <= MAX_FRAME_PIXELS else None


def decoded_photo(data: bytes, with_preview: bool = False) -> DecodedPhoto:
    start_s = time.perf_counter()
    photo = Photo(data)
    preview = preview_jpeg(photo.decode(colour=True), _PREVIEW_SIDE_PX) if with_preview else None
    grey = photo.decode()
    return DecodedPhoto(grey, photo.exif_fov_deg, preview, time.perf_counter() - start_s)


def preview_jpeg(image: np.ndarray, most_side_px: int) -> bytes:
    height, width = image.shape[:2]
    scale = most_side_px / max(width, height)
    if scale < 1:
        size = (max(1, round(width * scale)), max(1, round(height * scale)))
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _PREVIEW_QUALITY])[1].tobytes()
