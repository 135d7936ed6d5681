"""A lens: a camera as kernels take it, in one flat array. This module loads no numba.

    | fx | fy | cx | cy | fisheye | OpenCV's 14 distortion coefficients | quarter turns |

A negative fx describes a mirrored image. The quarter turns, clockwise, make the unmirrored image upright; points are
always in the upright camera's axes. So nothing downstream needs to know about mirroring or a camera on its side.
"""

import numpy as np

FX, FY, CX, CY, FISHEYE, DISTORTION = range(6)
N_COEFFICIENTS = 14
QUARTER_TURNS = DISTORTION + N_COEFFICIENTS


def make_lens(
    fx: float,
    fy: float,
    cx: float,
    cy: float,
    distortion: tuple[float, ...] = (),
    fisheye: bool = False,
    quarter_turns: int = 0,
) -> np.ndarray:
    unused = [0] * (N_COEFFICIENTS - len(distortion))
    return np.array([fx, fy, cx, cy, fisheye, *distortion, *unused, quarter_turns], np.float64)


def lens_of_part(lens: np.ndarray, left: int, top: int, zoom_x: float = 1.0, zoom_y: float = 1.0) -> np.ndarray:
    """The lens of the image that starts at this pixel and is then resized."""
    fx, fy, cx, cy = lens[:FISHEYE].tolist()
    part = lens.copy()
    part[:FISHEYE] = fx * zoom_x, fy * zoom_y, (cx - left + 0.5) * zoom_x - 0.5, (cy - top + 0.5) * zoom_y - 0.5
    return part


def lens_of_mirror_image(lens: np.ndarray, width: int) -> np.ndarray:
    """The lens of the same image, flipped from left to right."""
    flipped = lens.copy()
    flipped[FX] = -lens[FX]
    flipped[CX] = width - 1 - lens[CX]
    return flipped
