"""Cutting the region round a head out of a frame, grey and shrunk. Nothing else of the frame is ever read."""

import math
from typing import NamedTuple

import numpy as np
from numba import types, uint64

from firstpose._compiling import simd
from firstpose._compiling.jit import FRAME_TYPE, fixed_kernel, helper, inlined
from firstpose._geometry.lens import project
from firstpose._geometry.lens_layout import CX, CY, FX, FY
from firstpose._geometry.view import on_view_plane, view_of

from .luma import BLUE, GREEN, RED, write_luma

GREY_SCALE = 16  # region pixels keep four bits that averaging gains, which matters in the dark
_MAX_TAPS = 3  # a side; beyond this, big faces are subsampled so that their cost stays flat
# Nine taps read one colour each: blue above and below, green in an X, red at the sides. Together they weigh as luma.
_MOSAIC_WEIGHTS = (round(9 * BLUE / 2), round(9 * GREEN / 5), round(9 * RED / 2))
_CACHE_LINE_BYTES, _ROWS_AHEAD = 64, 3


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
    if taps < _MAX_TAPS:
        _average_all(frame, first_x, first_y, shrink, pixels)
    else:
        _average_taps(frame, first_x, first_y, shrink, spacing, pixels)

    region_lens, centre = lens.copy(), spacing * (taps - 1) / 2
    region_lens[FX], region_lens[FY] = lens[FX] / shrink, lens[FY] / shrink
    region_lens[CX], region_lens[CY] = (lens[CX] - first_x - centre) / shrink, (lens[CY] - first_y - centre) / shrink
    return pixels, region_lens


@helper
def _average_taps(frame: np.ndarray, first_x: int, first_y: int, shrink: int, spacing: int, out: np.ndarray) -> None:
    """Each output pixel from three by three of the frame's values."""
    gain = round(256 * GREY_SCALE / _MAX_TAPS**2)
    is_colour = frame.shape[2] >= 3
    for out_y in range(out.shape[0] - 1):
        for tap_y in range(_MAX_TAPS):
            ahead_y = first_y + (out_y + _ROWS_AHEAD) * shrink + tap_y * spacing
            _prefetch_row(frame, ahead_y, first_x, out.shape[1] * shrink, shrink)
        for out_x in range(out.shape[1] - 1):
            total = 0
            for tap_y in range(_MAX_TAPS):
                y = uint64(first_y + out_y * shrink + tap_y * spacing)  # unsigned: no wrap-around code
                for tap_x in range(_MAX_TAPS):
                    x = uint64(first_x + out_x * shrink + tap_x * spacing)
                    if is_colour:
                        channel = 1 if (tap_x + tap_y) % 2 == 0 else 2 if tap_y == 1 else 0
                        total += _MOSAIC_WEIGHTS[channel] * frame[y, x, channel]
                    else:
                        total += 256 * frame[y, x, 0]
            out[out_y, out_x] = (total * gain) >> 16


@helper
def _average_all(frame: np.ndarray, left: int, top: int, shrink: int, out: np.ndarray) -> None:
    """Each output pixel from one pixel of the frame, or from two by two."""
    n_rows, n_columns = out.shape[0] - 1, out.shape[1] - 1
    grey, width = _grey_part(frame, left, top, n_columns * shrink, n_rows * shrink), n_columns * shrink
    for y in range(n_rows):
        upper = y * shrink * width
        lower = upper + width
        if shrink == 1:
            for x in range(n_columns):
                out[y, x] = GREY_SCALE * grey[uint64(upper + x)]
        else:
            for x in range(n_columns):
                total = grey[uint64(upper + 2 * x)] + grey[uint64(upper + 2 * x + 1)]
                out[y, x] = GREY_SCALE // 4 * (total + grey[uint64(lower + 2 * x)] + grey[uint64(lower + 2 * x + 1)])


@helper
def _grey_part(frame: np.ndarray, left: int, top: int, width: int, height: int) -> np.ndarray:
    """Its rows one after another. They are read as plain runs of bytes, which convert many pixels at a time."""
    if not frame.flags.c_contiguous or frame.shape[2] > 3:
        frame, left, top = frame[top : top + height, left : left + width, :3], 0, 0
    _, frame_width, n_channels = frame.shape
    values, grey = np.ascontiguousarray(frame).reshape(-1), np.empty(height * width, np.uint8)
    for y in range(height):
        _prefetch_row(frame, top + y + 2 * _ROWS_AHEAD, left, width, 1)
        first = ((top + y) * frame_width + left) * n_channels
        if n_channels == 3:
            write_luma(values, first, grey, y * width, width)
        else:
            for x in range(width):
                grey[uint64(y * width + x)] = values[uint64(first + x)]
    return grey


@inlined
def _prefetch_row(frame: np.ndarray, y: int, left: int, width: int, every: int) -> None:
    """A new frame is not in the cache, and the processor does not foresee such short runs."""
    first = np.intp(frame.ctypes.data) + y * frame.strides[0] + left * frame.strides[1]
    for x in range(0, width, max(every, _CACHE_LINE_BYTES // max(1, abs(frame.strides[1])))):
        simd.prefetch(first + x * frame.strides[1])
