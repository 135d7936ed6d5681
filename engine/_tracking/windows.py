"""Which part of the next frame a stream needs."""

import math
from collections.abc import Sequence

from firstpose._cascade.descent import REGION_MM_PER_PX
from firstpose._geometry.lens import project
from firstpose._geometry.view import Head, view_of
from firstpose._search.imaging import Imaging
from firstpose.window import Window

_REACH_MM = 170.0  # the trees see 108 mm round the pivot, and a head at 1.8 m/s moves 60 mm in a frame


def window_round(heads: Sequence[Head], imaging: Imaging, is_whole: bool) -> Window:
    """The window that holds these heads, or the whole frame, at the scale at which the trees read the smallest."""
    width, height = imaging.camera.width, imaging.camera.height
    places = [_place_of(head, imaging) for head in heads]
    least_px_per_mm = min(px_per_mm for _, _, px_per_mm in places)
    # As `cut_region` rounds, so that the trees see the same pixels in a window as in the whole frame.
    scale_down = max(1, min(int(least_px_per_mm * REGION_MM_PER_PX + 0.3), width, height))
    if is_whole:
        left, right = _span(0, width, scale_down, width)
        top, bottom = _span(0, height, scale_down, height)
    else:
        xs = [x + side * _REACH_MM * px_per_mm for x, _, px_per_mm in places for side in (-1, 1)]
        ys = [y + side * _REACH_MM * px_per_mm for _, y, px_per_mm in places for side in (-1, 1)]
        left, right = _span(min(xs), max(xs), scale_down, width)
        top, bottom = _span(min(ys), max(ys), scale_down, height)
    return Window(left, top, right - left, bottom - top, width, height, scale_down)


def _place_of(head: Head, imaging: Imaging) -> tuple[float, float, float]:
    """The pivot's pixel, and the pixels for each millimetre there."""
    view = view_of(head)
    x, y, z = view.pivot_mm
    pixel = project(imaging.lens, view.pivot_mm)
    beside = project(imaging.lens, (x + view.right[0], y + view.right[1], z + view.right[2]))
    below = project(imaging.lens, (x + view.down[0], y + view.down[1], z + view.down[2]))
    return *pixel, math.sqrt(math.dist(pixel, beside) * math.dist(pixel, below))


def _span(start_px: float, end_px: float, step_px: int, size_px: int) -> tuple[int, int]:
    """The interval in whole steps, at least one, inside the frame."""
    n_steps = size_px // step_px
    first = min(max(int(start_px / step_px), 0), n_steps - 1)
    last = min(max(math.ceil(end_px / step_px), first + 1), n_steps)
    return first * step_px, last * step_px
