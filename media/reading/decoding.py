"""Image files to frames. The header is checked before any pixel is decoded."""

import io
import math
import sys
import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from firstpose import Camera, PoseEstimator
from firstpose.errors import InputError
from firstpose.frame import MAX_PIXELS, check_size

if sys.version_info >= (3, 15):
    from pillow_heif import register_heif_opener
else:
    from pi_heif import register_heif_opener

MAX_BYTES = 32 * 2**20
_SUFFIXES = {".avif", ".bmp", ".heic", ".heif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
SAMPLE_PHOTO = Path(__file__).with_name("sample.jpg")  # Eileen Collins, by NASA; public domain

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM", "GIF", "AVIF", "HEIF")
_PILLOW_DECODES = ("AVIF", "HEIF")  # OpenCV is faster for the rest, but lacks these or their rotation
_FILM_DIAGONAL_MM = math.hypot(36, 24)

register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # our own limit is checked below


class TooLargeError(ValueError):
    """The input is past a stated limit."""


def is_image_name(path: Path) -> bool:
    """Hidden files, such as macOS's ._ twins, do not count."""
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or (isinstance(error, cv2.error) and error.code == cv2.Error.StsNoMem)


def check_byte_count(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise TooLargeError(f"the image is over the limit of {MAX_BYTES >> 20} MB")


class Photo:
    """An encoded image whose header is sound. Any fault in it is a ValueError that names the cause."""

    def __init__(self, data: bytes) -> None:
        if not data:
            raise InputError("the image is empty (0 bytes)")
        check_byte_count(len(data))
        try:
            self._image = Image.open(io.BytesIO(data), formats=_FORMATS)
        except Image.DecompressionBombError as error:
            raise TooLargeError(f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels") from error
        except UnidentifiedImageError as error:
            raise InputError(f"this is not an image, or is cut short; the formats are {', '.join(_FORMATS)}") from error
        except Exception as error:  # each of Pillow's readers has its own
            raise InputError("the image is truncated or damaged") from error
        self._data, self.n_pixels = data, self._image.width * self._image.height
        try:
            check_size(*self._image.size)
        except ValueError as error:
            raise TooLargeError(error) from None

    @property
    def decodes_quickly(self) -> bool:
        """Whether it is in a webcam's formats, which take a few nanoseconds a pixel."""
        return (
            self._image.format in ("JPEG", "PPM") and "progressive" not in self._image.info and len(self._data) < 2**20
        )

    def decode(self, colour: bool = False) -> np.ndarray:
        """The upright frame: grey, which is faster and all that the engine uses, or BGR."""
        try:
            if self._image.format in _PILLOW_DECODES:
                rgb = np.asarray(ImageOps.exif_transpose(self._image).convert("RGB"))
                return cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR if colour else cv2.COLOR_RGB2GRAY)
            frame = cv2.imdecode(
                np.frombuffer(self._data, np.uint8), cv2.IMREAD_COLOR if colour else cv2.IMREAD_GRAYSCALE
            )
        except Exception as error:
            if is_out_of_memory(error):
                raise MemoryError from error
            frame = None
        if frame is None and self._image.mode in ("F", "I"):
            raise InputError(f"the {self._image.format} image has 32-bit samples; save it with 8 or 16")
        if frame is None:
            raise InputError(f"the {self._image.format} image is truncated or damaged")
        return frame

    @property
    def exif_fov_deg(self) -> float | None:
        """The diagonal field of view from the 35 mm focal length, unless the photo was since cropped to a new shape."""
        if self._image.format == "PNG" and "exif" not in self._image.info:
            return None  # Pillow would decode the whole image to look for more
        try:
            tags = self._image.getexif().get_ifd(ExifTags.IFD.Exif)
            focal_mm = float(tags[ExifTags.Base.FocalLengthIn35mmFilm])
            taken = sorted(
                float(tags.get(tag, 0)) for tag in (ExifTags.Base.ExifImageWidth, ExifTags.Base.ExifImageHeight)
            )
        except Exception:  # absent or damaged metadata is no reason to refuse the picture
            return None
        short, long = sorted(self._image.size)
        if not 8 <= focal_mm <= 1200 or (taken[0] > 0 and abs(taken[1] / taken[0] * short / long - 1) > 0.02):
            return None
        return math.degrees(2 * math.atan(_FILM_DIAGONAL_MM / 2 / focal_mm))

    def suit(self, estimator: PoseEstimator, frame: np.ndarray) -> PoseEstimator:
        """The estimator with this photo's EXIF camera, if it had only an assumed one. `frame` is the decoded photo."""
        if estimator.camera is None and estimator.fov_deg is None and (fov_deg := self.exif_fov_deg):
            return replace(estimator, camera=Camera.from_fov(frame.shape[1], frame.shape[0], fov_deg, "exif"))
        return estimator


def read_photo(path: str | PathLike[str]) -> Photo:
    with Path(path).open("rb") as file:
        return Photo(file.read(MAX_BYTES + 1))
