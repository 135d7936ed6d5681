"""The shape of a stage's trees: where each node splits, and which leaf each sample trains."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from firstpose._cascade.features import N_FEATURES
from firstpose._cascade.trees import ON_FACE_HIDDEN, ON_FEATURES, ON_PITCH, ON_POINT_HIDDEN, ON_YAW

_VIEW_BLEND_RAD = math.radians(12)
_FEATURE_BLEND = 1.2  # standard deviations
# For the splits on hidden shares: the range of their thresholds, and the width of their blends.
_HIDDEN_SPLITS = {ON_FACE_HIDDEN: ((0.06, 0.2), 0.1), ON_POINT_HIDDEN: ((0.3, 0.5), 0.4)}
_LEAST_FACES, _MOST_FOR_DIRECTION = 4, 4000
_NEVER = 1e9  # a threshold that sends every sample to the lower child


class Splits(NamedTuple):
    """One tree's, as in `firstpose._cascade.trees.Trees`."""

    thresholds: np.ndarray
    blend_widths: np.ndarray
    directions: np.ndarray


def split_kinds_for(n_view_levels: int, has_context: bool) -> np.ndarray:
    """Levels of yaw and pitch in turn, and then the features or, with a context network, what is hidden."""
    kinds = [ON_PITCH if level % 2 else ON_YAW for level in range(n_view_levels) for _ in range(2**level)]
    n_views = 2**n_view_levels
    if has_context:
        kinds += [ON_FACE_HIDDEN] * n_views + [ON_FEATURES, ON_POINT_HIDDEN] * n_views
    else:
        kinds += [ON_FEATURES] * n_views
    return np.array(kinds, np.int8)


def grow_tree(
    rng: np.random.Generator,
    split_kinds: np.ndarray,
    features: np.ndarray,
    asked: Sequence[np.ndarray],
    is_face: np.ndarray,
    given: Splits | None,
) -> tuple[Splits, np.ndarray]:
    """One tree's splits, unless they are given, and each sample's leaf. `asked` has the values for each kind of split.

    New splits fall at random, so that the trees of a stage do not all switch together. A sample in a blend goes to one
    child, by chance in proportion to its share in the engine.
    """
    n_nodes = len(split_kinds)
    splits = given or Splits(
        np.full(n_nodes, _NEVER, np.float32),
        np.ones(n_nodes, np.float32),
        np.zeros((n_nodes // 2 + 1, N_FEATURES), np.int8),
    )
    members = [np.arange(len(features))]
    for node, kind in enumerate(split_kinds.tolist()):
        here = members[node]
        is_new = given is None and is_face[here].sum() >= _LEAST_FACES
        if kind == ON_FEATURES:
            direction = splits.directions[node - n_nodes]  # counted from the end
            if is_new:
                direction[:] = _typical_look(features[rng.permutation(here[is_face[here]])[:_MOST_FOR_DIRECTION]])
            values = features[here].astype(np.float32) @ direction.astype(np.float32)
        else:
            values = asked[kind][here]
        if is_new:
            splits.thresholds[node], splits.blend_widths[node] = _new_split(rng, kind, values[is_face[here]])
        is_high = values + splits.blend_widths[node] * rng.uniform(-0.5, 0.5, len(here)) > splits.thresholds[node]
        members += [here[~is_high], here[is_high]]

    leaves = np.empty(len(features), np.int16)
    for leaf, here in enumerate(members[n_nodes:]):
        leaves[here] = leaf
    return splits, leaves


def _typical_look(features: np.ndarray) -> np.ndarray:
    """The direction that parts a point's usual look from covers and clutter."""
    direction = features.mean(0) - features.mean()
    return np.rint(direction * 127 / (np.abs(direction).max() + 1e-9))


def _new_split(rng: np.random.Generator, kind: int, values: np.ndarray) -> tuple[float, float]:
    """A threshold, and the width of its blend."""
    if kind in _HIDDEN_SPLITS:
        thresholds, width = _HIDDEN_SPLITS[kind]
        return rng.uniform(*thresholds), width
    width = _FEATURE_BLEND * float(values.std()) + 1 if kind == ON_FEATURES else _VIEW_BLEND_RAD
    return float(np.quantile(values, rng.uniform(0.35, 0.65))), width
