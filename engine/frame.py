"""What counts as a frame."""

import cv2
import numpy as np

from .errors import InputError

MAX_PIXELS = 120_000_000


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"the image is {width}x{height}, over the limit of {MAX_PIXELS // 10**6} megapixels")
    if width < 1 or height < 1:
        raise InputError(f"the image is empty ({width}x{height})")


def checked_frame(frame: np.ndarray) -> np.ndarray:
    """The frame as (height, width, channels), without a copy."""
    if not isinstance(frame, np.ndarray):
        hint = " (cv2.imread and VideoCapture.read give None when they fail)" if frame is None else ""
        raise InputError(f"a frame must be a NumPy array, not {type(frame).__name__}{hint}")
    if frame.dtype != np.uint8:
        raise InputError(f"a frame must have dtype uint8, not {frame.dtype}")
    shaped = np.asarray(frame)[..., None] if frame.ndim == 2 else np.asarray(frame)
    if shaped.ndim != 3 or shaped.shape[2] not in (1, 3, 4):
        raise InputError(f"a frame's shape must be (height, width) or (height, width, 1, 3 or 4), not {frame.shape}")
    check_size(shaped.shape[1], shaped.shape[0])
    return shaped


def grey_of(image: np.ndarray) -> np.ndarray:
    """A frame's luma, as a contiguous (height, width) array."""
    frame = checked_frame(image)
    if frame.shape[2] == 1:
        return np.ascontiguousarray(frame[..., 0])
    from ._sampling.luma import luma_of  # here, so that importing this module loads no numba

    bgr = cv2.cvtColor(frame, cv2.COLOR_BGRA2BGR) if frame.shape[2] == 4 else np.ascontiguousarray(frame)
    values = bgr.reshape(-1)
    values.flags.writeable = False  # or a read-only frame would need a second compiled version
    return luma_of(values).reshape(frame.shape[:2])
