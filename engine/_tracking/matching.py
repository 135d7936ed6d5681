"""Comparing a face's features with remembered ones, point by point, and the step that brings them together.

The *mismatch* of a point is one less the correlation of its features. It is near 0 for the same skin, about 0.2 after
a change of light or expression, 0.5 for another person and 1 for a cover. The step is that of Lucas and Kanade, on
features in place of pixels, from the points that still match. Nothing here depends on a model's weights.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from firstpose._cascade.features import N_FEATURES, point_features
from firstpose._compiling import simd
from firstpose._compiling.jit import kernel
from firstpose._geometry.view import LEVER_MM, View
from firstpose._sampling.region import Region

# A point counts as visible up to the first mismatch, and as hidden from the second.
MATCHING, HIDDEN = 0.22, 0.62
_SURELY_CHANGED = 0.55  # for a point alone, at the trees' own fit
_NEIGHBOUR_MM = 14.0  # a cover hides neighbours together, so half of a point's evidence comes from them
_SLOPE_CELLS = 0.25  # the shift over which a feature's slope is measured, as a share of a cell
_DAMPING = 0.01  # of a shift's stiffness; it holds still what the visible points do not determine
# The ellipsoid whose normals stand for the head's, from the pivot.
_SKULL_CENTRE_MM, _SKULL_RADII_MM = np.array([0.0, -5, 55]), np.array([75.0, 110, 90])


class Points(NamedTuple):
    """Places on a head, from its pivot."""

    positions_mm: np.ndarray
    normals: np.ndarray
    neighbours: np.ndarray  # (points, points) float32: each row's weights sum to 1

    @staticmethod
    def at(positions_mm: np.ndarray) -> "Points":
        normals = (positions_mm - _SKULL_CENTRE_MM) / _SKULL_RADII_MM**2
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
        gaps_mm = np.linalg.norm(positions_mm[:, None] - positions_mm, axis=2)
        nearness = np.exp(-0.5 * (gaps_mm / _NEIGHBOUR_MM) ** 2)
        neighbours = (np.eye(len(nearness)) + nearness / nearness.sum(1, keepdims=True)) / 2
        return Points(positions_mm, normals, neighbours.astype(np.float32))

    def facing(self, view: View) -> np.ndarray:
        """For each point, 1 if it faces the camera, falling to 0 just behind the outline."""
        return np.clip((0.1 - self.normals @ view_from_head(view)[2]) / 0.4, 0, 1)


class Template(NamedTuple):
    """What the points look like in one view."""

    features: np.ndarray  # (points, features) int16
    slopes: np.ndarray  # (points, 2, features) float32: each feature's change for a millimetre right, and down
    motions: np.ndarray  # (points, 2, 6): each point's move right, and down, for each of a step's values
    weights: np.ndarray  # (points,): each point's share of the face in this view; they sum to 1
    neighbours: np.ndarray


class Match(NamedTuple):
    step: np.ndarray  # towards the pose in which the features would be the template's
    visible_share: float
    mismatches: np.ndarray


def view_from_head(view: View) -> np.ndarray:
    """The rotation from the head's axes to the upright view's."""
    cos_yaw, sin_yaw = math.cos(view.yaw_rad), math.sin(view.yaw_rad)
    cos_pitch, sin_pitch = math.cos(view.pitch_rad), math.sin(view.pitch_rad)
    return np.array(
        [
            [cos_yaw, 0, sin_yaw],
            [-sin_pitch * sin_yaw, cos_pitch, sin_pitch * cos_yaw],
            [-cos_pitch * sin_yaw, -sin_pitch, cos_pitch * cos_yaw],
        ]
    )


def make_template(region: Region, view: View, points: Points, patch_px: int, cell_mm: float) -> Template:
    rotation = view_from_head(view)
    shift_mm = _SLOPE_CELLS * cell_mm
    offsets_mm = shift_mm * np.array([np.zeros(3), rotation[0], -rotation[0], rotation[1], -rotation[1]])
    shifted_mm = (offsets_mm[:, None] + points.positions_mm).reshape(-1, 3)
    features = point_features(region, view, shifted_mm, patch_px, cell_mm).reshape(5, -1, N_FEATURES)
    middle, right, left, below, above = features
    slopes = np.stack([right - left, below - above], 1).astype(np.float32) / np.float32(2 * shift_mm)

    x, y, z = rotation @ points.positions_mm.T / LEVER_MM
    zero, one = np.zeros_like(x), np.ones_like(x)
    motions = np.array([[zero, z, -y, one, zero, x], [-z, zero, x, zero, one, y]]).transpose(2, 0, 1).copy()
    facing = points.facing(view)
    return Template(middle.copy(), slopes, motions, facing / (facing.sum() + 1e-9), points.neighbours)


def match(template: Template, features: np.ndarray, hidden_from: float = HIDDEN) -> Match:
    mismatches = mismatches_of(features, template.features)
    equations, visible_share = _normal_equations(template, features, mismatches, hidden_from)
    _, step = cv2.solve(equations[:, :6], equations[:, 6:], flags=cv2.DECOMP_CHOLESKY)
    return Match(step.ravel(), visible_share, mismatches)


@kernel
def mismatches_of(features: np.ndarray, remembered: np.ndarray) -> np.ndarray:
    mismatches = np.empty(len(features), np.float32)
    for point in range(len(features)):
        sum_a = sum_b = sum_aa = sum_bb = sum_ab = simd.splat(0)
        for at in range(point * N_FEATURES, (point + 1) * N_FEATURES, simd.LANES):
            a = simd.load(features, at)
            b = simd.load(remembered, at)
            sum_a, sum_b = sum_a + a, sum_b + b
            sum_aa, sum_bb, sum_ab = sum_aa + a * a, sum_bb + b * b, sum_ab + a * b
        mean_a = simd.total(sum_a) / N_FEATURES
        mean_b = simd.total(sum_b) / N_FEATURES
        variance_a = simd.total(sum_aa) / N_FEATURES - mean_a * mean_a
        variance_b = simd.total(sum_bb) / N_FEATURES - mean_b * mean_b
        covariance = simd.total(sum_ab) / N_FEATURES - mean_a * mean_b
        mismatches[point] = 1 - covariance / math.sqrt(variance_a * variance_b + 1e-3)
    return mismatches


@kernel
def summed_up_mismatch(features: np.ndarray, remembered: np.ndarray) -> tuple[float, float]:
    """The share of the points that are hidden, and the mean mismatch."""
    n_hidden = 0
    total = 0.0
    for mismatch in mismatches_of(features, remembered):
        n_hidden += mismatch > _SURELY_CHANGED
        total += mismatch
    return n_hidden / len(features), total / len(features)


@kernel
def _normal_equations(
    template: Template, features: np.ndarray, mismatches: np.ndarray, hidden_from: float
) -> tuple[np.ndarray, float]:
    """The 6x7 augmented matrix of the weighted least-squares step, and the share of the face that matched."""
    equations = np.zeros((6, 7))
    visible_share = 0.0
    for point in range(len(features)):
        mismatch = 0.0
        for other in range(len(features)):
            mismatch += template.neighbours[point, other] * mismatches[other]
        visibility = (1 - mismatch / hidden_from) / (1 - MATCHING / HIDDEN)
        weight = template.weights[point] * min(visibility, 1.0)
        if not weight > 0:
            continue
        visible_share += weight

        xx = xy = yy = xr = yr = simd.splat(0.0)  # products of the slopes right (x) and down (y), and the residual
        for index in range(0, N_FEATURES, simd.LANES):
            at = point * N_FEATURES + index
            residual = simd.to_floats(simd.load(template.features, at) - simd.load(features, at))
            x = simd.load(template.slopes, 2 * point * N_FEATURES + index)
            y = simd.load(template.slopes, (2 * point + 1) * N_FEATURES + index)
            xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
            xr, yr = xr + x * residual, yr + y * residual
        for row in range(6):
            right = weight * template.motions[point, 0, row]
            down = weight * template.motions[point, 1, row]
            along_x = right * simd.total(xx) + down * simd.total(xy)
            along_y = right * simd.total(xy) + down * simd.total(yy)
            for column in range(6):
                equations[row, column] += along_x * template.motions[point, 0, column]
                equations[row, column] += along_y * template.motions[point, 1, column]
            equations[row, 6] += right * simd.total(xr) + down * simd.total(yr)

    damping = _DAMPING * equations[3, 3] + 1e-3
    for row in range(6):
        equations[row, row] += damping
    return equations, visible_share
