"""From a region to the upright grey patch that a view sees."""

from typing import Any

import numpy as np

from firstpose._compiling import simd
from firstpose._compiling.jit import helper, inlined, kernel
from firstpose._geometry.lens import project
from firstpose._geometry.view import View, on_view_plane

from .region import GREY_SCALE, Region

_BLOCK_PX = simd.LANES  # the lens is evaluated exactly at the corners of blocks, and interpolated inside
_RAMP = np.arange(_BLOCK_PX, dtype=np.float32) / np.float32(_BLOCK_PX)


@kernel
def sample_patch(region: Region, view: View, size_px: int, span_mm: float) -> np.ndarray:
    """The view's square patch in grey levels. `size_px` is a multiple of 8. The region's edge extends outwards."""
    n_knots = size_px // _BLOCK_PX + 1
    knots = np.empty((n_knots, n_knots, 2), np.float32)
    for j in range(n_knots):
        for i in range(n_knots):
            x_mm = ((i * _BLOCK_PX + 0.5) / size_px - 0.5) * span_mm
            y_mm = ((j * _BLOCK_PX + 0.5) / size_px - 0.5) * span_mm
            knots[j, i, 0], knots[j, i, 1] = project(region.lens, on_view_plane(view, x_mm, y_mm))

    # A band of blocks at a time, in three passes, since fetching pixels into a vector's lanes one by one is slow.
    pixels, patch, count = region.pixels, np.empty((size_px, size_px), np.float32), _BLOCK_PX * size_px
    places, fractions, pairs = (
        np.empty(count, np.int32),
        np.empty((2, count), np.float32),
        np.empty((2, count), np.int32),
    )
    for band in range(n_knots - 1):
        _place_band(knots, band, pixels.shape[1], pixels.shape[0], places, fractions)
        for at in range(count):
            pairs[0, at] = simd.load_pair(pixels, places[at])
            pairs[1, at] = simd.load_pair(pixels, places[at] + pixels.shape[1])
        for at in range(0, count, simd.LANES):
            upper = _between(simd.load(pairs, at), simd.load(fractions, at))
            lower = _between(simd.load(pairs, count + at), simd.load(fractions, at))
            grey = upper + (lower - upper) * simd.load(fractions, count + at)
            simd.store(patch, band * count + at, grey * (1 / GREY_SCALE))
    return patch


@inlined
def _place_band(
    knots: np.ndarray, band: int, width: int, height: int, places: np.ndarray, fractions: np.ndarray
) -> None:
    """For each pixel of a band, the region's pixel above and to the left of it, and how far beyond that it lies."""
    n_blocks = len(knots) - 1
    for block in range(n_blocks):
        x, y = _ramp(knots, band, block, 0), _ramp(knots, band, block, 1)
        dx = (_ramp(knots, band + 1, block, 0) - x) * (1 / _BLOCK_PX)
        dy = (_ramp(knots, band + 1, block, 1) - y) * (1 / _BLOCK_PX)
        for line in range(_BLOCK_PX):
            inside_x = simd.at_most(simd.at_least(x, 0), width - 2)
            inside_y = simd.at_most(simd.at_least(y, 0), height - 2)
            whole_x, whole_y = simd.to_ints(inside_x), simd.to_ints(inside_y)
            at = (line * n_blocks + block) * _BLOCK_PX
            simd.store(places, at, whole_y * width + whole_x)
            simd.store(fractions, at, inside_x - simd.to_floats(whole_x))
            simd.store(fractions, len(places) + at, inside_y - simd.to_floats(whole_y))
            x, y = x + dx, y + dy


@inlined
def _ramp(knots: np.ndarray, j: int, i: int, axis: int) -> Any:
    """One coordinate of the eight pixels from a knot towards the next on its right."""
    return simd.load(_RAMP, 0) * (knots[j, i + 1, axis] - knots[j, i, axis]) + knots[j, i, axis]


@helper
def _between(pairs: Any, fraction: Any) -> Any:
    first = simd.to_floats(pairs & 0xFFFF)
    return first + (simd.to_floats(pairs >> 16) - first) * fraction
