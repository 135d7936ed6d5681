"""From a region to the upright grey patch that a view sees."""

from typing import Any

import numpy as np

from firstpose._compiling import simd
from firstpose._compiling.jit import helper, kernel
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

    pixels, patch = region.pixels, np.empty((size_px, size_px), np.float32)
    stride, last_x, last_y = pixels.shape[1], pixels.shape[1] - 2, pixels.shape[0] - 2
    ramp = simd.load(_RAMP, 0)
    for j in range(n_knots - 1):
        for i in range(n_knots - 1):
            x = ramp * (knots[j, i + 1, 0] - knots[j, i, 0]) + knots[j, i, 0]
            y = ramp * (knots[j, i + 1, 1] - knots[j, i, 1]) + knots[j, i, 1]
            dx = (ramp * (knots[j + 1, i + 1, 0] - knots[j + 1, i, 0]) + knots[j + 1, i, 0] - x) * (1 / _BLOCK_PX)
            dy = (ramp * (knots[j + 1, i + 1, 1] - knots[j + 1, i, 1]) + knots[j + 1, i, 1] - y) * (1 / _BLOCK_PX)
            for line in range(j * _BLOCK_PX, (j + 1) * _BLOCK_PX):
                inside_x = simd.at_most(simd.at_least(x, 0), last_x)
                inside_y = simd.at_most(simd.at_least(y, 0), last_y)
                whole_x, whole_y = simd.to_ints(inside_x), simd.to_ints(inside_y)
                part_x, part_y = inside_x - simd.to_floats(whole_x), inside_y - simd.to_floats(whole_y)
                index = whole_y * stride + whole_x
                upper = _between(simd.gather_pairs(pixels, index), part_x)
                lower = _between(simd.gather_pairs(pixels, index + stride), part_x)
                grey = (upper + (lower - upper) * part_y) * (1 / GREY_SCALE)
                simd.store(patch, line * size_px + i * _BLOCK_PX, grey)
                x, y = x + dx, y + dy
    return patch


@helper
def _between(pairs: Any, fraction: Any) -> Any:
    first = simd.to_floats(pairs & 0xFFFF)
    return first + (simd.to_floats(pairs >> 16) - first) * fraction
