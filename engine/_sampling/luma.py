"""Colour to grey."""

import numpy as np
from numba import uint16, uint64

from firstpose._compiling.jit import inlined, kernel

BLUE, GREEN, RED = 29, 150, 77  # their shares of luma, in 256ths


@kernel
def luma_of(bgr: np.ndarray) -> np.ndarray:
    """In 16 bits, which takes 60% of OpenCV's time and is within one grey level of it."""
    grey = np.empty(len(bgr) // 3, np.uint8)
    write_luma(bgr, 0, grey, 0, len(grey))
    return grey


@inlined
def write_luma(bgr: np.ndarray, first_value: int, grey: np.ndarray, first_pixel: int, n_pixels: int) -> None:
    for x in range(n_pixels):
        at = first_value + 3 * x
        total = uint16(BLUE * bgr[uint64(at)]) + uint16(GREEN * bgr[uint64(at + 1)]) + uint16(RED * bgr[uint64(at + 2)])
        grey[uint64(first_pixel + x)] = uint16(total + uint16(128)) >> uint16(8)
