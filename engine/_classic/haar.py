"""The classic method's 450 Haar-like features: 6 styles in 3 sizes at 25 places, from two integral images.

Feature `(style * N_SIZES + size) * N_PLACES + place` is the mean grey of its inner rectangle less that of the rest.
"""

import cv2
import numpy as np

from firstpose._compiling.jit import helper, kernel

STYLES = ("edge across", "edge down", "line across", "line down", "edge falling", "edge rising")
N_SIZES, N_PLACES = 3, 25
N_HAAR = len(STYLES) * N_SIZES * N_PLACES
PATCH_PX, PATCH_MM = 200, 300.0
PX_PER_MM = PATCH_PX / PATCH_MM
_MARGIN_PX = 12  # the largest feature's reach


def rectangles(style: int, size: int) -> np.ndarray:
    """The corners, clockwise and in pixels from its centre, of a feature's whole rectangle and its inner one."""
    half, third, tilted = 3 * (size + 1), size + 1, 4 * (size + 1)
    if style < 4:
        near, far = (0, half) if style < 2 else (-third, third)
        boxes = (-half, -half, half, half), (-half, near, half, far) if style % 2 else (near, -half, far, half)
        return np.array([[(left, top), (right, top), (right, low), (left, low)] for left, top, right, low in boxes])
    sides = (tilted, tilted), (tilted, tilted // 2) if style % 2 == 0 else (tilted // 2, tilted)
    return np.array([[(0, 0), (w, w), (w - h, w + h), (-h, h)] for w, h in sides]) - (0, tilted)


def _taps() -> tuple[np.ndarray, np.ndarray]:
    """For each style and size, eight offsets into the flat integral images, and their weights."""
    offsets, weights, pitch = [], [], PATCH_PX + 1
    for style, size in np.ndindex(len(STYLES), N_SIZES):
        corners = rectangles(style, size)
        whole, inner = (cv2.contourArea(outline.astype(np.float32)) for outline in corners)
        offsets.append(((corners @ (1, pitch)) + (style >= 4) * pitch * pitch).ravel())
        weights.append(np.outer((-1 / (whole - inner), 1 / inner + 1 / (whole - inner)), (1, -1, 1, -1)).ravel())
    return np.array(offsets), np.array(weights)


_OFFSETS, _WEIGHTS = _taps()


def integral_images(patch: np.ndarray) -> np.ndarray:
    """The upright one and then the one at 45 degrees, flat."""
    upright, _, tilted = cv2.integral3(patch, sdepth=cv2.CV_64F)
    return np.concatenate([upright.ravel(), tilted.ravel()])


def patch_pixels(points_mm: np.ndarray) -> np.ndarray:
    """From a view's plane to the integral images, whose whole coordinates are the corners of pixels."""
    return np.ascontiguousarray(points_mm[..., :2] * PX_PER_MM + PATCH_PX / 2)


@helper
def _inside(position_px: float) -> int:
    return int(min(position_px + 0.5, PATCH_PX - _MARGIN_PX)) if position_px > _MARGIN_PX else _MARGIN_PX


@kernel
def haar_features(
    integrals: np.ndarray, centres_px: np.ndarray, places_px: np.ndarray, which: np.ndarray
) -> np.ndarray:
    """A row for each centre, of the features that `which` numbers. `places_px` are the 25 offsets from a centre."""
    values = np.empty((len(centres_px), len(which)), np.float32)
    for column in range(len(which)):
        kind, place = which[column] // N_PLACES, which[column] % N_PLACES
        for index in range(len(centres_px)):
            x, y = centres_px[index, 0] + places_px[place, 0], centres_px[index, 1] + places_px[place, 1]
            at, total = _inside(y) * (PATCH_PX + 1) + _inside(x), 0.0
            for tap in range(8):
                total += _WEIGHTS[kind, tap] * integrals[at + _OFFSETS[kind, tap]]
            values[index, column] = total
    return values
