"""What counts as a frame."""

import cv2
import numpy as np

MAX_PIXELS = 120_000_000


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"the image is {width}x{height}, over the limit of {MAX_PIXELS // 10**6} megapixels")
    if width < 1 or height < 1:
        raise ValueError(f"the image is empty ({width}x{height})")


def checked_frame(frame: np.ndarray) -> np.ndarray:
    """The frame as (height, width, channels), without a copy."""
    if not isinstance(frame, np.ndarray):
        hint = " (cv2.imread and VideoCapture.read give None when they fail)" if frame is None else ""
        raise ValueError(f"a frame must be a NumPy array, not {type(frame).__name__}{hint}")
    if frame.dtype != np.uint8:
        raise ValueError(f"a frame must have dtype uint8, not {frame.dtype}")
    shaped = np.asarray(frame)[..., None] if frame.ndim == 2 else np.asarray(frame)
    if shaped.ndim != 3 or shaped.shape[2] not in (1, 3, 4):
        raise ValueError(f"a frame's shape must be (height, width) or (height, width, 1, 3 or 4), not {frame.shape}")
    check_size(shaped.shape[1], shaped.shape[0])
    return shaped


def grey_of(image: np.ndarray) -> np.ndarray:
    frame = checked_frame(image)
    return np.ascontiguousarray(frame[..., 0]) if frame.shape[2] == 1 else cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
