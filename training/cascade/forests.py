"""One model tree for each point, learned together so that their sum gives eight outputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rich.progress import track

from firstpose._cascade.trees import N_OUTPUTS, ON_FACE_HIDDEN

from .growing import Splits, grow_tree
from .regression import CONSTANT, LeafRegression

# How freely a leaf's weights may differ from their start: through what it shares with its whole tree, with its
# sibling, and with no one. Where trees split on what is hidden, it also shares with its like in the other views.
_TREE_VARIANCE, _SIBLING_VARIANCE, _OWN_VARIANCE, _ROLE_VARIANCE = 3e-7, 4e-8, 3e-8, 1e-7
_MOST_LOYALTY = 4.0  # where the old leaves predict well, a small set may move them this much less
_ITERATIONS = (6, 12)  # before and after outliers are weighted down
_LARGEST_LEAF_WEIGHT = 63  # seven bits lose no accuracy, and the file packs smaller


class Forest(NamedTuple):
    """The last six arrays of `firstpose._cascade.trees.Trees`, without their leading axis of stages."""

    thresholds: np.ndarray
    blend_widths: np.ndarray
    directions: np.ndarray
    weights: np.ndarray
    scales: np.ndarray
    constants: np.ndarray


class Inputs(NamedTuple):
    features: np.ndarray  # (samples, trees, features)
    views_rad: np.ndarray  # yaw and pitch
    is_face: np.ndarray
    hidden_shares: np.ndarray | None = None  # (trees, samples), by the context network; the last is the whole face's


def learn_forest(
    label: str,
    rng: np.random.Generator,
    split_kinds: np.ndarray,
    inputs: Inputs,
    targets: np.ndarray,
    sample_weights: np.ndarray,
    robust_parts: Sequence[slice] = (),
    start: Forest | None = None,
) -> Forest:
    """`start` is a forest to adapt. Outliers in each of `robust_parts` of the outputs count for less.

    It changes `targets` and `sample_weights`, which are float32.
    """
    features = np.ascontiguousarray(inputs.features.swapaxes(0, 1))
    splits, leaves = _grown(label, rng, split_kinds, inputs._replace(features=features), start)
    regression = LeafRegression(features, leaves, _penalty(split_kinds), np.maximum(sample_weights[:, 0], 0.2))

    known = np.zeros(regression.shape, np.float32)
    if start is not None:
        # The old leaves are kept only as far as they still predict, so a very different domain starts afresh.
        old = _unpacked(start)
        trust = _slopes(regression.predict(old), targets, sample_weights).clip(0, 1)
        known += old * trust
        regression.penalty *= 1 + _MOST_LOYALTY * float(trust[:3].mean()) ** 8
        targets -= regression.predict(known)
    means = np.average(targets, 0, sample_weights).astype(np.float32)
    targets -= means

    weights = np.zeros(regression.shape, np.float32)
    for round_index, n_iterations in enumerate(track(_ITERATIONS, f"{label}: leaves")):
        if round_index:
            misses = targets - regression.predict(weights)
            for part in robust_parts:
                missed = np.linalg.norm(misses[:, part], axis=1, keepdims=True)
                sample_weights[:, part] /= np.maximum(missed / (1.5 * np.median(missed[inputs.is_face]) + 1e-9), 1)
        regression.improve(weights, targets, sample_weights, n_iterations)
    weights += known
    weights[:, :, -1] += means / len(features) / CONSTANT
    return _packed(splits, weights)


def in_bytes(slopes: np.ndarray, largest: int) -> tuple[np.ndarray, np.ndarray]:
    """(..., inputs, 8) as the engine's interleaved bytes, and each output's scale."""
    scales = np.abs(slopes).max(-2) / largest + np.float32(1e-20)
    whole = np.rint(slopes / scales[..., None, :]).astype(np.int8)
    return whole.reshape(*slopes.shape[:-2], -1, 2, N_OUTPUTS).swapaxes(-1, -2).copy(), scales


def from_bytes(weights: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The inverse of `in_bytes`."""
    groups = scales.shape[:-1]
    whole = weights.reshape(*groups, -1, N_OUTPUTS, 2).swapaxes(-1, -2).reshape(*groups, -1, N_OUTPUTS)
    return whole * scales[..., None, :]


def slopes_of(forest: Forest) -> np.ndarray:
    """(trees, leaves, features, outputs)."""
    return from_bytes(forest.weights, forest.scales)


def _grown(
    label: str, rng: np.random.Generator, split_kinds: np.ndarray, by_tree: Inputs, start: Forest | None
) -> tuple[Splits, np.ndarray]:
    """Every tree's splits, and the leaf of every sample in it. The features here are (trees, samples, features)."""
    all_splits, all_leaves = [], []
    for tree, features in enumerate(track(by_tree.features, f"{label}: splits")):
        asked = list(by_tree.views_rad.T)
        if by_tree.hidden_shares is not None:
            asked += [by_tree.hidden_shares[-1], by_tree.hidden_shares[tree]]
        given = None if start is None else Splits(*(field[tree] for field in start[:3]))
        splits, leaves = grow_tree(rng, split_kinds, features, asked, by_tree.is_face, given)
        all_splits.append(splits)
        all_leaves.append(leaves)
    return Splits(*map(np.array, zip(*all_splits, strict=True))), np.array(all_leaves)


def _slopes(said: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each output, the factor that best takes what was said to what is wanted."""
    said = said - np.average(said, 0, weights)
    wanted = wanted - np.average(wanted, 0, weights)
    return (weights * said * wanted).sum(0) / ((weights * said * said).sum(0) + 1e-9)


def _packed(splits: Splits, weights: np.ndarray) -> Forest:
    return Forest(*splits, *in_bytes(weights[:, :, :-1], _LARGEST_LEAF_WEIGHT), weights[:, :, -1] * CONSTANT)


def _unpacked(forest: Forest) -> np.ndarray:
    return np.ascontiguousarray(np.concatenate([slopes_of(forest), forest.constants[:, :, None] / CONSTANT], 2))


def _penalty(split_kinds: np.ndarray) -> np.ndarray:
    """The inverse of the prior covariance between leaves. As in M5's smoothing, thin leaves lean on relatives."""
    leaves = np.arange(len(split_kinds) + 1)
    covariance = _TREE_VARIANCE + _SIBLING_VARIANCE * np.equal.outer(leaves // 2, leaves // 2)
    covariance += _OWN_VARIANCE * np.eye(len(leaves))
    if ON_FACE_HIDDEN in split_kinds:
        covariance += _ROLE_VARIANCE * np.equal.outer(leaves % 4, leaves % 4)
    return np.linalg.inv(covariance)
