"""What the server and its Python clients both know of the protocol. It loads neither the engine nor the server."""

import ipaddress
import math
import struct
from typing import Any, Literal, NotRequired

import numpy as np
from typing_extensions import TypedDict

from firstpose import InputError, Window
from firstpose.media.exports.results import FrameResult, PhotoResult
from firstpose.window import MAX_OVERVIEW_PIXELS

# Websocket close codes.
REFUSED = 1008
TOO_BIG = 1009
TRY_LATER = 1013

WINDOW_SIGNATURE = b"FPW1"
_WINDOW_HEADER = struct.Struct("<4s6Hd")  # the signature; the frame's size; left, top, right, bottom; the timestamp
OVERVIEW_SIGNATURE = b"FPO1"
_OVERVIEW_HEADER = struct.Struct("<4s2H")  # the signature and the size; grey pixels follow, and then a window's message
MAX_WINDOWED_SIDE_PX = 2**16 - 1

LostReason = Literal["stalled", "closed", "disconnected"]


class WantedWindow(TypedDict):
    """The left, top, right and bottom of the part of the next frame to send, and the size to shrink it to."""

    box_px: list[int]
    size_px: list[int]
    overview_px: NotRequired[list[int]]  # the size of a picture of the whole frame, which may go with it


class PhotoAnswer(PhotoResult):
    """Faces are nearest first. `preview` is a data URL of the picture as it was measured."""

    preview: NotRequired[str]


class StreamResult(FrameResult):
    """A frame's result, with what only the protocol adds. See docs/protocol.md."""

    next_window: NotRequired[WantedWindow | None]
    is_pinned: NotRequired[bool]
    warning: NotRequired[str]
    recentre: NotRequired[Literal["done", "no_face"]]
    centre: NotRequired[dict[str, Any] | None]
    reason: NotRequired[LostReason]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def lost_after(last: StreamResult, reason: LostReason) -> StreamResult:
    """What a listener hears when no frame follows this one."""
    return {
        "type": "result",
        "frame": last["frame"],
        "dropped": 0,
        "timestamp_s": last["timestamp_s"],
        "state": "lost",
        "faces": [],
        "camera": last["camera"],
        "reason": reason,
    }


def wanted_window(window: Window) -> WantedWindow:
    box_px = [window.left, window.top, window.left + window.width, window.top + window.height]
    return {"box_px": box_px, "size_px": list(window.image_size)}


def window_at(box_px: list[int], frame_width: int, frame_height: int, scale_down: int = 1) -> Window:
    left, top, right, bottom = box_px
    return Window(left, top, right - left, bottom - top, frame_width, frame_height, scale_down)


def window_header(window: Window, timestamp_s: float | None) -> bytes:
    """What precedes a window's image in its message."""
    box_px = wanted_window(window)["box_px"]
    stamp = math.nan if timestamp_s is None else timestamp_s
    return _WINDOW_HEADER.pack(WINDOW_SIGNATURE, window.frame_width, window.frame_height, *box_px, stamp)


def split_window_message(message: bytes) -> tuple[Window, float | None, bytes]:
    """The window, its timestamp and its encoded image."""
    if len(message) < _WINDOW_HEADER.size:
        raise InputError(f"a window's header has {_WINDOW_HEADER.size} bytes, and this message only {len(message)}")
    _, frame_width, frame_height, *box_px, stamp = _WINDOW_HEADER.unpack_from(message)
    if math.isinf(stamp):
        raise InputError("a window's timestamp must be finite, or NaN for none")
    timestamp_s = None if math.isnan(stamp) else stamp
    return window_at(box_px, frame_width, frame_height), timestamp_s, message[_WINDOW_HEADER.size :]


def overview_prefix(grey: np.ndarray) -> bytes:
    """What precedes a window's message, to send an overview with it."""
    height, width = grey.shape
    return _OVERVIEW_HEADER.pack(OVERVIEW_SIGNATURE, width, height) + grey.tobytes()


def split_overview(message: bytes) -> tuple[np.ndarray, bytes]:
    """The overview, and the window's message that follows it."""
    _, width, height = _OVERVIEW_HEADER.unpack_from(message.ljust(_OVERVIEW_HEADER.size, b"\0"))
    if not 0 < width * height <= MAX_OVERVIEW_PIXELS:
        raise InputError(f"an overview has from 1 to {MAX_OVERVIEW_PIXELS} pixels, not {width}x{height}")
    end = _OVERVIEW_HEADER.size + width * height
    if not message.startswith(WINDOW_SIGNATURE, end):
        raise InputError(
            f"a window's message must follow the {width * height} bytes of an overview of {width}x{height}"
        )
    return np.frombuffer(message[_OVERVIEW_HEADER.size : end], np.uint8).reshape(height, width), message[end:]
