"""Noticing which part of a scene has changed since it was searched, so that a still room costs next to nothing."""

import math
from collections.abc import Sequence

import numpy as np
from numba import types, uint64

from firstpose._compiling.jit import FRAME_TYPE, fixed_kernel, kernel
from firstpose._geometry.lens_layout import FY
from firstpose._geometry.view import Head, distance_mm, pixel_of
from firstpose.options import Box

# Everything is searched this often, for a face that came too gradually to notice. With someone in view, it can wait.
_SWEEP_S, _OCCUPIED_SWEEP_S = 2.0, 6.0
_TAPS = 3  # a cell averages this many pixels a side
_TAPS_ACROSS_EYES = 5  # so the smallest face covers about four cells by five
# A cell has changed if it differs by this many times the mean difference, which is four deviations of noise alone.
# The bounds, in grey levels, lie above a codec's flutter and below the contrast of a face.
_NOISE_MULTIPLE, _LEAST_CHANGE, _MOST_CHANGE = 5.0, 3.0, 12.0
_OWN_REACH_MM = 180.0  # a followed head's own movement, hair and all, stays within this of its pivot


def tap_spacing_px(eye_distance_px: float) -> int:
    """How far apart the pixels are that show whether a face of this size has come."""
    return 2 ** max(0, round(math.log2(eye_distance_px / _TAPS_ACROSS_EYES)))


class Watch:
    def __init__(self) -> None:
        self._searched = np.empty((0, 0), np.float32)
        self._sweep_s = -math.inf
        self._pending_px: Box | None = None

    def forget(self) -> None:
        """Make the next frame count as new all over."""
        self._sweep_s = -math.inf

    def changed_area(
        self, image: np.ndarray, lens: np.ndarray, eye_distance_px: float, followed: Sequence[Head], now_s: float
    ) -> Box | None:
        """The box round all that could be a new face of this size, which the caller must then search."""
        height, width, _ = image.shape
        spacing_px = tap_spacing_px(eye_distance_px)
        cell_px = _TAPS * spacing_px
        cells = cell_means(image, spacing_px)
        if cells.shape != self._searched.shape or now_s >= self._sweep_s:
            self._searched = cells
            self._sweep_s = now_s + (_OCCUPIED_SWEEP_S if followed else _SWEEP_S)
            self._pending_px = None
            return 0, 0, width, height

        for head in followed:
            reach = _OWN_REACH_MM * lens[FY] / distance_mm(head) / cell_px
            x, y = (coordinate / cell_px for coordinate in pixel_of(head, lens))
            own = np.s_[max(0, int(y - reach)) : int(y + reach) + 1, max(0, int(x - reach)) : int(x + reach) + 1]
            self._searched[own] = cells[own]
        left, top, right, bottom = changed_cells(cells, self._searched)

        # What changed is searched in the next frame too, since noise or blur can hide a face once.
        pending_px, self._pending_px = self._pending_px, None
        if right <= left:
            return pending_px
        self._searched = cells
        self._pending_px = left * cell_px, top * cell_px, right * cell_px, bottom * cell_px
        if pending_px is None:
            return self._pending_px
        corners = np.reshape([pending_px, self._pending_px], (4, 2))
        return (*corners.min(0).tolist(), *corners.max(0).tolist())


@fixed_kernel(FRAME_TYPE, types.int64)
def cell_means(frame: np.ndarray, spacing_px: int) -> np.ndarray:
    """The mean green, or grey, of a few pixels in each square cell."""
    channel = min(1, frame.shape[2] - 1)
    cell_px = _TAPS * spacing_px
    cells = np.zeros((frame.shape[0] // cell_px, frame.shape[1] // cell_px), np.float32)
    for tap_y in range(cells.shape[0] * _TAPS):
        y = uint64(tap_y * spacing_px + spacing_px // 2)  # unsigned: no wrap-around code
        for column in range(cells.shape[1]):
            total = 0
            for tap_x in range(_TAPS):
                total += frame[y, uint64(column * cell_px + tap_x * spacing_px + spacing_px // 2), channel]
            cells[uint64(tap_y // _TAPS), uint64(column)] += np.float32(total) * np.float32(1 / _TAPS**2)
    return cells


@kernel
def changed_cells(cells: np.ndarray, before: np.ndarray) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of the cells that changed along with a neighbour. Noise changes them singly."""
    n_rows, n_columns = cells.shape
    changes = np.empty((n_rows, n_columns), np.float32)
    total_change = 0.0
    for y in range(n_rows):
        # Each row has its own gain, since a lamp's flicker reaches a rolling shutter as bands.
        sum_now = sum_before = 1.0
        for x in range(n_columns):
            sum_now += cells[y, x]
            sum_before += before[y, x]
        gain = sum_now / sum_before
        for x in range(n_columns):
            changes[y, x] = abs(cells[y, x] - gain * before[y, x])
            total_change += changes[y, x]
    threshold = min(max(_NOISE_MULTIPLE * total_change / (cells.size + 1), _LEAST_CHANGE), _MOST_CHANGE)

    left, top, right, bottom = n_columns, n_rows, 0, 0
    for y in range(n_rows - 1):
        for x in range(n_columns - 1):
            if changes[y, x] > threshold and max(changes[y, x + 1], changes[y + 1, x]) > threshold:
                left, top = min(left, x), min(top, y)
                right, bottom = max(right, x + 2), max(bottom, y + 2)
    return left, top, right, bottom
