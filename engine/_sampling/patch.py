"""From a frame to the upright grey patch that a view sees. Only the region round the head is ever read."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types, uint64

from firstpose._compiling import simd
from firstpose._compiling.jit import FRAME_TYPE, fixed_kernel, helper, kernel
from firstpose._geometry.lens import project
from firstpose._geometry.lens_layout import CX, CY, FX, FY
from firstpose._geometry.view import View, on_view_plane, view_of

from .luma import BLUE, GREEN, RED, write_luma

GREY_SCALE = 16  # region pixels keep four bits that averaging gains, which matters in the dark
_MAX_TAPS = 3  # a side; beyond this, big faces are subsampled so that their cost stays flat
# Nine taps read one colour each: blue above and below, green in an X, red at the sides. Together they weigh as luma.
_MOSAIC_WEIGHTS = (round(9 * BLUE / 2), round(9 * GREEN / 5), round(9 * RED / 2))
_CACHE_LINE_BYTES, _ROWS_AHEAD = 64, 3
_BLOCK_PX = simd.LANES  # the lens is evaluated exactly at the corners of blocks, and interpolated inside
_RAMP = np.arange(_BLOCK_PX, dtype=np.float32) / np.float32(_BLOCK_PX)


class Region(NamedTuple):
    """A shrunken grey cut-out of a frame, and the lens that maps to its pixels."""

    pixels: np.ndarray
    lens: np.ndarray


def cut_region(frame: np.ndarray, lens: np.ndarray, head: np.ndarray, reach_mm: float, mm_per_px: float) -> Region:
    """The part of a (height, width, channels) frame near the head, low-passed to about `mm_per_px`."""
    return Region(*_cut_region(frame, lens, head, reach_mm, mm_per_px))


@helper
def _clamp(value: float, limit: float) -> int:
    """The value as an integer from 0 to the limit; NaN gives 0."""
    return int(min(value, limit)) if value > 0 else 0


@fixed_kernel(FRAME_TYPE, types.float64[::1], types.float64[:, ::1], types.float64, types.float64)
def _cut_region(
    frame: np.ndarray, lens: np.ndarray, head: np.ndarray, reach_mm: float, mm_per_px: float
) -> tuple[np.ndarray, np.ndarray]:
    view = view_of(head)
    # The projected disc is close to an ellipse, whose extent follows from two perpendicular diameters.
    (xl, yl), (xr, yr) = project(lens, on_view_plane(view, -1.0, 0.0)), project(lens, on_view_plane(view, 1.0, 0.0))
    (xu, yu), (xd, yd) = project(lens, on_view_plane(view, 0.0, -1.0)), project(lens, on_view_plane(view, 0.0, 1.0))
    x, y = (xl + xr) / 2, (yl + yr) / 2
    x_px_per_mm, y_px_per_mm = math.hypot(xr - xl, xd - xu) / 2, math.hypot(yr - yl, yd - yu) / 2

    height, width = frame.shape[:2]
    shrink = max(1, _clamp(math.sqrt(x_px_per_mm * y_px_per_mm) * mm_per_px + 0.3, float(min(height, width))))
    n_rows, n_columns = float(height // shrink), float(width // shrink)
    left = _clamp((x - reach_mm * x_px_per_mm) / shrink, n_columns - 1)
    top = _clamp((y - reach_mm * y_px_per_mm) / shrink, n_rows - 1)
    right = max(left + 1, _clamp((x + reach_mm * x_px_per_mm) / shrink + 2, n_columns))
    bottom = max(top + 1, _clamp((y + reach_mm * y_px_per_mm) / shrink + 2, n_rows))

    pixels = np.zeros((bottom - top + 1, right - left + 1), np.int16)  # the spare row and column carry no weight
    taps = min(shrink, _MAX_TAPS)
    spacing = (shrink + 1) // taps if shrink > 4 else 1
    margin = (shrink - 1 - spacing * (taps - 1)) // 2
    first_x, first_y = left * shrink + margin, top * shrink + margin
    source, source_x, source_y = frame, first_x, first_y
    if frame.shape[2] >= 3 and taps < _MAX_TAPS:  # too few taps for the mosaic
        source = _grey_part(frame, first_x, first_y, (right - left) * shrink, (bottom - top) * shrink)
        source_x, source_y = 0, 0
    # A literal tap count lets the compiler unroll each case.
    if taps == 1:
        _average(source, source_x, source_y, shrink, spacing, (0,), pixels)
    elif taps == 2:
        _average(source, source_x, source_y, shrink, spacing, (0, 1), pixels)
    else:
        _average(source, source_x, source_y, shrink, spacing, (0, 1, 2), pixels)

    region_lens, centre = lens.copy(), spacing * (taps - 1) / 2
    region_lens[FX], region_lens[FY] = lens[FX] / shrink, lens[FY] / shrink
    region_lens[CX], region_lens[CY] = (lens[CX] - first_x - centre) / shrink, (lens[CY] - first_y - centre) / shrink
    return pixels, region_lens


@helper
def _average(
    frame: np.ndarray, first_x: int, first_y: int, shrink: int, spacing: int, taps: tuple[int, ...], out: np.ndarray
) -> None:
    gain = round(256 * GREY_SCALE / len(taps) ** 2)
    is_colour = frame.shape[2] >= 3
    for out_y in range(out.shape[0] - 1):
        for tap_y in range(len(taps)):
            ahead_y = first_y + (out_y + _ROWS_AHEAD) * shrink + tap_y * spacing
            _prefetch_row(frame, ahead_y, first_x, out.shape[1] * shrink, shrink)
        for out_x in range(out.shape[1] - 1):
            total = 0
            for tap_y in range(len(taps)):
                y = uint64(first_y + out_y * shrink + tap_y * spacing)  # unsigned: no wrap-around code
                for tap_x in range(len(taps)):
                    x = uint64(first_x + out_x * shrink + tap_x * spacing)
                    if is_colour:
                        channel = 1 if (tap_x + tap_y) % 2 == 0 else 2 if tap_y == 1 else 0
                        total += _MOSAIC_WEIGHTS[channel] * frame[y, x, channel]
                    else:
                        total += 256 * frame[y, x, 0]
            out[out_y, out_x] = (total * gain) >> 16


@helper
def _grey_part(frame: np.ndarray, left: int, top: int, width: int, height: int) -> np.ndarray:
    """Part of a colour frame as a grey one. Whole rows convert many pixels at a time."""
    grey = np.empty((height, width, 1), np.uint8)
    for y in range(height):
        _prefetch_row(frame, top + y + 2 * _ROWS_AHEAD, left, width, 1)
        bgr = np.ascontiguousarray(frame[top + y, left : left + width, :3])
        write_luma(bgr.reshape(-1), grey[y].reshape(-1))
    return grey


@helper
def _prefetch_row(frame: np.ndarray, y: int, left: int, width: int, every: int) -> None:
    """A new frame is not in the cache, and the processor does not foresee such short runs."""
    first = np.intp(frame.ctypes.data) + y * frame.strides[0] + left * frame.strides[1]
    for x in range(0, width, max(every, _CACHE_LINE_BYTES // max(1, abs(frame.strides[1])))):
        simd.prefetch(first + x * frame.strides[1])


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
