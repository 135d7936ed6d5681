"""JPEG, the format of webcams: a header walk whose time is bounded, and decoding.

Pillow's header reader takes seconds on padding that the standard allows, and a server reads headers between frames.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from firstpose.errors import InputError

SIGNATURE = b"\xff\xd8\xff"
MAX_SCANS = 100  # each is a pass over the whole image; encoders write about 10
_MAX_SEGMENTS = 1000  # 32 MB of metadata fills 512
_MAX_PADDING_BYTES = 2**16
_MAX_SHORT_HEADER_BYTES = 2**11  # the usual tables take 600, and a colour profile 500

_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # restart markers and escaped bytes belong to a scan's data
_END_OF_IMAGE, _START_OF_SCAN, _EXIF = 0xD9, 0xDA, 0xE1
_START_OF_FRAME = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SEQUENTIAL_HUFFMAN = 0xC0, 0xC1
_LOOKAHEAD_BYTES = 8  # how far libjpeg reads past the last bit that it needs

_GREY_FLAGS = {
    1: cv2.IMREAD_GRAYSCALE,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}


class JpegHeader(NamedTuple):
    size: tuple[int, int]
    exif: bytes
    has_one_scan: bool


def read_header(data: bytes) -> JpegHeader:
    """A webcam's frames share a short header, so that is walked once. The bytes of a scan's marker may be no marker."""
    scan_at = data.find(bytes([0xFF, _START_OF_SCAN]), 0, _MAX_SHORT_HEADER_BYTES)
    header = _short_header(data[: scan_at + 5]) or _walked_header(data)
    if header is None:
        raise InputError("the JPEG image is truncated or damaged: its header does not lead to a picture")
    return header


@lru_cache(256)
def _short_header(start: bytes) -> JpegHeader | None:
    return _walked_header(start)


def _walked_header(data: bytes) -> JpegHeader | None:
    exif = b""
    frame_marker, frame = 0, b""
    for marker, content in _segments(data, _MAX_PADDING_BYTES):
        if marker == _EXIF and not exif and bytes(content[:6]) == b"Exif\0\0":
            exif = bytes(content)
        elif marker in _START_OF_FRAME and not frame:
            frame_marker, frame = marker, bytes(content)
        elif marker == _START_OF_SCAN and content and len(frame) > 5:
            size = int.from_bytes(frame[3:5]), int.from_bytes(frame[1:3])
            has_every_channel = content[0] == frame[5]
            return JpegHeader(size, exif, has_every_channel and frame_marker in _SEQUENTIAL_HUFFMAN)
    return None


def decode(data: bytes, header: JpegHeader, colour: bool, reduction: int) -> np.ndarray | None:
    """The pixels as they are stored, or None if any are missing. Only the end marker may be absent."""
    flags = _GREY_FLAGS[reduction] | cv2.IMREAD_IGNORE_ORIENTATION | (cv2.IMREAD_COLOR if colour else 0)
    end = bytes([0xFF, _END_OF_IMAGE])

    def decoded_with(ending: bytes) -> np.ndarray | None:
        return cv2.imdecode(np.frombuffer(data + ending, np.uint8), flags)

    if header.has_one_scan:
        # An end marker in place of these bytes would make libjpeg fill a truncated picture with grey.
        return decoded_with(b"" if data.endswith(end) else bytes(_LOOKAHEAD_BYTES))

    markers = [marker for marker, _ in _segments(data, len(data))]
    if markers.count(_START_OF_SCAN) > MAX_SCANS:
        raise InputError(f"the JPEG image has more than {MAX_SCANS} scans; save it again")
    if markers[-1] == _END_OF_IMAGE:
        return decoded_with(b"")
    # Several scans need the marker. The last one is whole if no bytes that follow it change the picture.
    pixels = decoded_with(end)
    padded = decoded_with(b"\0" + b"\xa5" * 256 + end)  # the zero escapes the half of a marker that may be left
    return pixels if pixels is not None and padded is not None and np.array_equal(pixels, padded) else None


def _segments(data: bytes, max_skipped_bytes: int) -> Iterator[tuple[int, memoryview]]:
    """Each marker with its content. What lies between segments, padding or a scan's data, is skipped."""
    position = 2
    for _ in range(_MAX_SEGMENTS):
        found = _MARKER.search(data, position, position + max_skipped_bytes + 2)
        if found is None:
            return
        max_skipped_bytes -= found.start() - position
        start = found.end()
        marker = data[start - 1]
        position = start + int.from_bytes(data[start : start + 2])
        yield marker, memoryview(data)[start + 2 : position]
        if marker == _END_OF_IMAGE:
            return
    raise InputError(f"the JPEG image has more than {_MAX_SEGMENTS} segments; save it again")
