"""Haar-like features that move with the model: pooled, rectified two-rectangle responses round each point."""

import math
from typing import Any

import numpy as np
from numba import uint64

from firstpose._compiling import simd
from firstpose._compiling.jit import helper, kernel
from firstpose._compiling.vectors import row
from firstpose._geometry.view import View, in_view_mm
from firstpose._sampling.patch import sample_patch
from firstpose._sampling.region import Region

PATCH_MM = 216.0
N_CHANNELS = simd.LANES  # signed orientations, interleaved so that one vector holds them all
N_CELLS = 3  # a side
N_FEATURES = N_CELLS * N_CELLS * N_CHANNELS
_POOL_PX = 2

_ANGLES = np.arange(N_CHANNELS) * 2 * math.pi / N_CHANNELS
_COS, _SIN = np.cos(_ANGLES).astype(np.float32), np.sin(_ANGLES).astype(np.float32)
_TUNING = math.cos(math.radians(55))  # a channel is silent for edges more than this far from its own direction


@kernel
def integral_channels(patch: np.ndarray) -> np.ndarray:
    """The integral image of the oriented responses, at half the patch's resolution. The patch's rim counts as flat."""
    size = len(patch)
    n_pools = size // _POOL_PX
    integral = np.empty((n_pools + 1, n_pools + 1, N_CHANNELS), np.float32)
    responses = np.empty((3, _POOL_PX * size), np.float32)  # across, down and their strength, for one row of pools
    down_at, strength_at = _POOL_PX * size, 2 * _POOL_PX * size
    cos, sin, zero = simd.load(_COS, 0), simd.load(_SIN, 0), simd.splat(0.0)
    pitch = (n_pools + 1) * N_CHANNELS
    for pool_x in range(n_pools + 1):
        simd.store(integral, pool_x * N_CHANNELS, zero)

    for pool_y in range(n_pools):
        for line in range(_POOL_PX):
            y, start = pool_y * _POOL_PX + line, line * size
            for x in range(0, size, simd.LANES):
                across = down = zero
                if 0 < y < size - 1:
                    at = y * size + x
                    across = simd.load(patch, at + 1) - simd.load(patch, at - 1)
                    down = simd.load(patch, at + size) - simd.load(patch, at - size)
                simd.store(responses, start + x, across)
                simd.store(responses, down_at + start + x, down)
                simd.store(responses, strength_at + start + x, simd.sqrt(across * across + down * down) * _TUNING)
            responses[2, start] = responses[2, start + size - 1] = np.inf  # these wrapped round the row's end

        running, out = zero, (pool_y + 1) * pitch
        simd.store(integral, out, zero)
        for pool_x in range(n_pools):
            pooled = zero
            for line in range(_POOL_PX):
                for column in range(_POOL_PX):
                    at = line * size + pool_x * _POOL_PX + column
                    along = simd.load_splat(responses, at) * cos - simd.load_splat(responses, strength_at + at)
                    pooled = pooled + simd.at_least(simd.load_splat(responses, down_at + at) * sin + along, 0)
            running, out = running + pooled, out + N_CHANNELS
            simd.store(integral, out, simd.load(integral, out - pitch) + running)
    return integral


@helper
def _split(position: float, n_pools: int) -> tuple[int, Any]:
    inside = min(position, n_pools - 1e-4) if position > 0 else 0.0
    return int(inside), np.float32(inside - int(inside))


@kernel
def point_features(region: Region, view: View, points_mm: np.ndarray, patch_px: int, cell_mm: float) -> np.ndarray:
    """A row of features for each model point. They are int16 for the multiplier's sake, but fit in int8."""
    return patch_features(sample_patch(region, view, patch_px, PATCH_MM), view, points_mm, cell_mm)


@helper
def mirrored_patch(patch: np.ndarray) -> np.ndarray:
    size = len(patch)
    mirrored = np.empty((size, size), np.float32)
    for y in range(size):
        for x in range(size):
            mirrored[y, x] = patch[y, uint64(size - 1 - x)]
    return mirrored


@helper
def patch_features(patch: np.ndarray, view: View, points_mm: np.ndarray, cell_mm: float) -> np.ndarray:
    integral = integral_channels(patch)
    n_pools = len(integral) - 1
    pitch, pools_per_mm = (n_pools + 1) * N_CHANNELS, n_pools / PATCH_MM
    # A floor tied to the patch's own contrast keeps flat skin quiet at any exposure.
    share = (N_CELLS * cell_mm / PATCH_MM) ** 2
    floor = share * (0.1 * simd.total(simd.load(integral, integral.size - N_CHANNELS)) + 0.05 * patch.size)

    features = np.empty((len(points_mm), N_FEATURES), np.int16)
    corners = np.empty((N_CELLS + 1, N_CELLS + 1, N_CHANNELS), np.float32)
    corner_pitch = (N_CELLS + 1) * N_CHANNELS
    for point in range(len(points_mm)):
        x_mm, y_mm = in_view_mm(row(points_mm, point), view.yaw_rad, view.pitch_rad)
        for j in range(N_CELLS + 1):
            y, part_y = _split((y_mm + (j - N_CELLS / 2) * cell_mm) * pools_per_mm + n_pools / 2, n_pools)
            for i in range(N_CELLS + 1):
                x, part_x = _split((x_mm + (i - N_CELLS / 2) * cell_mm) * pools_per_mm + n_pools / 2, n_pools)
                at = y * pitch + x * N_CHANNELS
                upper, lower = simd.load(integral, at), simd.load(integral, at + pitch)
                upper = upper + (simd.load(integral, at + N_CHANNELS) - upper) * part_x
                lower = lower + (simd.load(integral, at + pitch + N_CHANNELS) - lower) * part_x
                simd.store(corners, j * corner_pitch + i * N_CHANNELS, upper + (lower - upper) * part_y)

        gain = 400.0**2 / (simd.total(_box(corners, 0, N_CELLS * N_CHANNELS, N_CELLS * corner_pitch)) + floor)
        for j in range(N_CELLS):
            for i in range(N_CELLS):
                cell = _box(corners, j * corner_pitch + i * N_CHANNELS, N_CHANNELS, corner_pitch)
                root = simd.at_most(simd.sqrt(simd.at_least(cell * gain, 0)) + 0.5, 127 + 38)
                simd.store(features, point * N_FEATURES + (j * N_CELLS + i) * N_CHANNELS, simd.to_ints(root) - 38)
    return features


@helper
def _box(corners: np.ndarray, at: int, across: int, down: int) -> Any:
    upper = simd.load(corners, at + across) - simd.load(corners, at)
    return simd.load(corners, at + down + across) - simd.load(corners, at + down) - upper
