"""From pixels as files store them to the 8-bit, opaque, upright frames that the engine takes."""

import cv2
import numpy as np

_BACKGROUND_GREY = 128  # behind transparent pixels; it leaves both dark and light hair an outline
_BRIGHTEST_SHARE = 0.999  # the rest may be hot pixels

# For each EXIF orientation, the steps from stored to upright: whether to swap the axes, then cv2.flip's code.
_STEPS_TO_UPRIGHT = {
    1: (False, None),
    2: (False, 1),
    3: (False, -1),
    4: (False, 0),
    5: (True, None),
    6: (True, 1),
    7: (True, -1),
    8: (True, 0),
}
ORIENTATIONS = tuple(_STEPS_TO_UPRIGHT)


def turned_upright(stored: np.ndarray, orientation: int) -> np.ndarray:
    swaps_axes, flip_code = _STEPS_TO_UPRIGHT[orientation]
    swapped = cv2.transpose(stored) if swaps_axes else stored
    return swapped if flip_code is None else cv2.flip(swapped, flip_code)


def turned_back(upright: np.ndarray, orientation: int) -> np.ndarray:
    """The inverse of `turned_upright`. Each orientation but the two quarter turns undoes itself."""
    return turned_upright(upright, {6: 8, 8: 6}.get(orientation, orientation))


def is_sideways(orientation: int) -> bool:
    return _STEPS_TO_UPRIGHT[orientation][0]


def as_8_bit(pixels: np.ndarray) -> np.ndarray:
    """Sensors put 10, 12 or 14 bits into 16-bit files without saying so, so the values decide how many are in use."""
    if pixels.dtype == np.uint8:
        return pixels
    brightest = int(np.quantile(pixels[::4, ::4], _BRIGHTEST_SHARE))
    n_bits = max(8, brightest.bit_length())
    return cv2.convertScaleAbs(pixels, alpha=255 / (2**n_bits - 1))


def flattened(bgra: np.ndarray, colour: bool) -> np.ndarray:
    """What a viewer shows of a picture with transparency: nothing that lies under zero alpha."""
    picture = as_8_bit(cv2.cvtColor(bgra, cv2.COLOR_BGRA2BGR if colour else cv2.COLOR_BGRA2GRAY))
    alpha = as_8_bit(cv2.extractChannel(bgra, 3))
    if colour:
        alpha = cv2.cvtColor(alpha, cv2.COLOR_GRAY2BGR)
    background = cv2.convertScaleAbs(255 - alpha, alpha=_BACKGROUND_GREY / 255)
    return cv2.add(cv2.multiply(picture, alpha, scale=1 / 255), background)


def as_bgr(frame: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR) if frame.ndim == 2 else frame
