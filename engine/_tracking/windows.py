"""Which part of the next frame a stream needs."""

import math
from collections.abc import Sequence

import numpy as np

from firstpose._cascade.descent import REGION_MM_PER_PX
from firstpose._compiling.jit import kernel
from firstpose._compiling.vectors import row
from firstpose._geometry.lens import project
from firstpose._geometry.view import PIVOT, Head, on_view_plane, view_of
from firstpose._search.imaging import Imaging
from firstpose.window import Window

_REACH_MM = 128.0  # the trees' points see 90 mm round the pivot, and a head that starts at 1 m/s moves 33 in a frame
_BLOCK_STEPS = 8
_FRAMES_AHEAD = 3  # a client may have two frames on their way when it hears of a window


def window_round(last_heads: Sequence[tuple[Head, Head]], imaging: Imaging, is_whole: bool) -> Window:
    """The window that holds these heads, or the whole frame, at the scale at which the trees read the smallest.

    Each head comes with where it was a frame earlier.
    """
    width, height = imaging.camera.width, imaging.camera.height
    reaches = [reach_of(imaging.lens, *heads) for heads in last_heads]
    lefts, tops, rights, bottoms, px_per_mm = zip(*reaches, strict=True)
    # As `cut_region` rounds, so that the trees see the same pixels in a window as in the whole frame.
    scale_down = max(1, min(int(min(px_per_mm) * REGION_MM_PER_PX + 0.3), width, height))
    if is_whole:
        return Window(0, 0, width - width % scale_down, height - height % scale_down, width, height, scale_down)
    left, right = _span(min(lefts), max(rights), scale_down, width)
    top, bottom = _span(min(tops), max(bottoms), scale_down, height)
    return Window(left, top, right - left, bottom - top, width, height, scale_down)


@kernel
def reach_of(lens: np.ndarray, head: Head, earlier: Head) -> tuple[float, float, float, float, float]:
    """The left, top, right and bottom of where a head may be in the next frames, and its pixels for a millimetre."""
    view = view_of(head)
    x, y = project(lens, view.pivot_mm)
    beside, below = project(lens, on_view_plane(view, 1.0, 0.0)), project(lens, on_view_plane(view, 0.0, 1.0))
    px_per_mm = math.sqrt(math.hypot(beside[0] - x, beside[1] - y) * math.hypot(below[0] - x, below[1] - y))
    earlier_x, earlier_y = project(lens, row(earlier, PIVOT))
    ahead_x, ahead_y = x + _FRAMES_AHEAD * (x - earlier_x), y + _FRAMES_AHEAD * (y - earlier_y)
    reach_px = _REACH_MM * px_per_mm
    left, right = min(x, ahead_x) - reach_px, max(x, ahead_x) + reach_px
    return left, min(y, ahead_y) - reach_px, right, max(y, ahead_y) + reach_px, px_per_mm


def _span(start_px: float, end_px: float, step_px: int, size_px: int) -> tuple[int, int]:
    """The interval in whole steps, at least one, inside the frame. Where there is room, it fills a JPEG's blocks."""
    n_steps = size_px // step_px
    length = _BLOCK_STEPS * max(1, round((end_px - start_px) / step_px / _BLOCK_STEPS))
    first = round(((start_px + end_px) / step_px - length) / 2)
    inside = min(max(first, 0), n_steps - 1)
    return inside * step_px, min(max(first + length, inside + 1), n_steps) * step_px
