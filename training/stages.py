"""Learning one stage of the cascade from its samples."""

from typing import NamedTuple

import numpy as np
from rich.progress import track

from firstpose.features import N_FEATURES
from firstpose.trees import FACENESS, LOG_ERROR, N_OUTPUTS, Trees
from firstpose.view import PIVOT_MM

from .growing import FEATURE_LEVELS, N_LEAVES, grow_tree
from .regression import CONSTANT, LeafRegression

# How freely a leaf's weights may differ from zero, through what it shares with its tree, its view, and no one.
_PRIOR_VARIANCES = (3e-7, 4e-8, 3e-8)
_ITERATIONS = (6, 12)  # before and after outliers are weighted down
_EARS_MM = ((-76.0, 18.0, 80.0), (76.0, 18.0, 80.0))


class Samples(NamedTuple):
    features: np.ndarray  # (samples, points, features)
    views_rad: np.ndarray  # yaw and pitch
    steps: np.ndarray  # to the truth
    step_weights: np.ndarray
    is_face: np.ndarray


def spread_points_mm(mesh_mm: np.ndarray, count: int) -> np.ndarray:
    """Model points from the pivot: the eye corners, nose tip, mouth corners and chin, then ever the farthest vertex."""
    chosen = [*mesh_mm[[33, 133, 362, 263, 1, 61, 291, 152]], *np.array(_EARS_MM)]
    candidates = mesh_mm[mesh_mm[:, 1] > -36]
    interest = 1 / (1 + np.linalg.norm(candidates - (0, 20, -20), axis=1) / 90)  # the outline says less than the middle
    while len(chosen) < count:
        gaps = np.linalg.norm(candidates[:, None] - np.array(chosen), axis=2).min(1)
        chosen.append(candidates[np.argmax(gaps * interest)])
    return np.array(chosen) - PIVOT_MM


def learn_stage(
    label: str, rng: np.random.Generator, samples: Samples, points_mm: np.ndarray, patch_px: int, cell_mm: float
) -> Trees:
    """A cascade of one stage."""
    features = np.ascontiguousarray(samples.features.transpose(1, 0, 2))
    grown = [grow_tree(rng, own, samples.views_rad, samples.is_face) for own in track(features, f"{label}: splits")]
    thresholds, blend_widths, directions, leaves = (np.array(field) for field in zip(*grown, strict=True))

    errors_mm = np.linalg.norm(samples.steps, axis=1)
    targets, sample_weights = np.zeros((2, len(errors_mm), N_OUTPUTS), np.float32)
    targets[:, :6], sample_weights[:, :6] = samples.steps, samples.step_weights[:, None]
    targets[:, LOG_ERROR], sample_weights[:, LOG_ERROR] = np.log(errors_mm + 0.5), samples.is_face * 0.5
    targets[:, FACENESS], sample_weights[:, FACENESS] = samples.is_face * 2.0 - 1, 0.7
    means = np.average(targets, 0, sample_weights).astype(np.float32)
    targets -= means

    regression = LeafRegression(features, leaves, _penalty(), np.maximum(samples.step_weights, 0.2).astype(np.float32))
    weights = np.zeros(regression.shape, np.float32)
    for round_index, n_iterations in enumerate(track(_ITERATIONS, f"{label}: leaves")):
        if round_index:
            misses = targets - regression.predict(weights)
            for part in (slice(0, 3), slice(3, 6)):
                missed_mm = np.linalg.norm(misses[:, part], axis=1, keepdims=True)
                sample_weights[:, part] /= np.maximum(missed_mm / (1.5 * np.median(missed_mm[samples.is_face])), 1)
        regression.improve(weights, targets, sample_weights, n_iterations)

    scales = np.abs(weights[:, :, :-1]).max(2) / 127 + np.float32(1e-20)
    whole = np.rint(weights[:, :, :-1] / scales[:, :, None]).astype(np.int8)
    paired = whole.reshape(len(points_mm), N_LEAVES, N_FEATURES // 2, 2, N_OUTPUTS).swapaxes(3, 4)
    constants = weights[:, :, -1] * CONSTANT + means / len(points_mm)
    radius_mm = np.quantile(errors_mm[samples.is_face], 0.5)
    stage = (patch_px, cell_mm, radius_mm, thresholds, blend_widths, directions, paired, scales, constants)
    return Trees(points_mm, *(np.array([field]) for field in stage))


def joined(stages: list[Trees]) -> Trees:
    return Trees(stages[0].points_mm, *(np.concatenate(field) for field in list(zip(*stages, strict=True))[1:]))


def _penalty() -> np.ndarray:
    """The inverse of the prior covariance between leaves. As in M5's smoothing, thin leaves lean on relatives."""
    leaves = np.arange(N_LEAVES)
    related = [leaves[:, None] >> shift == leaves >> shift for shift in (N_LEAVES.bit_length(), FEATURE_LEVELS, 0)]
    return np.linalg.inv(np.tensordot(_PRIOR_VARIANCES, related, 1))
