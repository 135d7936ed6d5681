"""One model tree for each point, learned together so that their sum gives eight outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rich.progress import track

from firstpose._cascade.features import N_FEATURES
from firstpose._cascade.trees import N_OUTPUTS

from .growing import Splits, grow_tree
from .regression import CONSTANT, LeafRegression

# How freely a leaf's weights may differ from their start, through what it shares with its tree, its view, and no one.
_PRIOR_VARIANCES = (3e-7, 4e-8, 3e-8)
_MOST_LOYALTY = 4.0  # where the old leaves predict well, a small set may move them this much less
_ITERATIONS = (6, 12)  # before and after outliers are weighted down


class Forest(NamedTuple):
    """The last six arrays of `firstpose._cascade.trees.Trees`, without their leading axis of stages."""

    thresholds: np.ndarray
    blend_widths: np.ndarray
    directions: np.ndarray
    weights: np.ndarray
    scales: np.ndarray
    constants: np.ndarray


class Inputs(NamedTuple):
    features: np.ndarray  # (samples, points, features)
    views_rad: np.ndarray  # yaw and pitch
    is_face: np.ndarray


def learn_forest(
    label: str,
    rng: np.random.Generator,
    inputs: Inputs,
    targets: np.ndarray,
    sample_weights: np.ndarray,
    robust_parts: Sequence[slice],
    start: Forest | int,
) -> Forest:
    """`start` is a forest to adapt, or a number of levels that split on the view. It changes both float32 arrays."""
    features, is_face = np.ascontiguousarray(inputs.features.transpose(1, 0, 2)), inputs.is_face
    plans: Sequence[Splits | int] = [start] * len(features) if isinstance(start, int) else list(map(Splits, *start[:3]))
    grown = [
        grow_tree(rng, own, inputs.views_rad, is_face, plan)
        for own, plan in zip(track(features, f"{label}: splits"), plans, strict=True)
    ]
    splits, leaves = (
        [np.array(field) for field in zip(*(s for s, _ in grown), strict=True)],
        np.array([g[1] for g in grown]),
    )
    penalty = _penalty(splits[0].shape[1] + 1)
    regression = LeafRegression(features, leaves, penalty, np.maximum(sample_weights[:, 0], 0.2))

    known = np.zeros(regression.shape, np.float32)
    if not isinstance(start, int):
        # The old leaves are kept only as far as they still predict, so a very different domain starts afresh.
        old = _unpacked(start)
        said, wanted = (x - np.average(x, 0, sample_weights) for x in (regression.predict(old), targets))
        trust = (sample_weights * said * wanted).sum(0) / ((sample_weights * said * said).sum(0) + 1e-9)
        known += old * trust.clip(0, 1)
        regression.penalty *= 1 + _MOST_LOYALTY * float(trust[:3].clip(0, 1).mean()) ** 8
        targets -= regression.predict(known)
    means = np.average(targets, 0, sample_weights).astype(np.float32)
    targets -= means

    weights = np.zeros(regression.shape, np.float32)
    for round_index, n_iterations in enumerate(track(_ITERATIONS, f"{label}: leaves")):
        if round_index:
            misses = targets - regression.predict(weights)
            for part in robust_parts:
                missed = np.linalg.norm(misses[:, part], axis=1, keepdims=True)
                sample_weights[:, part] /= np.maximum(missed / (1.5 * np.median(missed[is_face]) + 1e-9), 1)
        regression.improve(weights, targets, sample_weights, n_iterations)
    weights += known
    weights[:, :, -1] += means / len(features) / CONSTANT
    return _packed(splits, weights)


def averaged(forests: Sequence[Forest]) -> Forest:
    """Of forests with the same splits."""
    return _packed(forests[0][:3], np.mean([_unpacked(forest) for forest in forests], 0))


def _packed(splits: Sequence[np.ndarray], weights: np.ndarray) -> Forest:
    scales = np.abs(weights[:, :, :-1]).max(2) / 127 + np.float32(1e-20)
    whole = np.rint(weights[:, :, :-1] / scales[:, :, None]).astype(np.int8)
    paired = whole.reshape(*whole.shape[:2], N_FEATURES // 2, 2, N_OUTPUTS).swapaxes(3, 4)
    return Forest(splits[0], splits[1], splits[2], paired, scales, weights[:, :, -1] * CONSTANT)


def slopes_of(forest: Forest) -> np.ndarray:
    """(points, leaves, features, outputs)."""
    whole = forest.weights.swapaxes(3, 4).reshape(*forest.scales.shape[:2], N_FEATURES, N_OUTPUTS)
    return whole * forest.scales[:, :, None]


def _unpacked(forest: Forest) -> np.ndarray:
    return np.ascontiguousarray(np.concatenate([slopes_of(forest), forest.constants[:, :, None] / CONSTANT], 2))


def _penalty(n_leaves: int) -> np.ndarray:
    """The inverse of the prior covariance between leaves. As in M5's smoothing, thin leaves lean on relatives."""
    leaves = np.arange(n_leaves)
    related = [leaves[:, None] >> shift == leaves >> shift for shift in (n_leaves.bit_length(), 1, 0)]
    return np.linalg.inv(np.tensordot(_PRIOR_VARIANCES, related, 1))
