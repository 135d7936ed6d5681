"""The shape of a stage's trees: where each node splits, and which leaf each sample trains."""

import math
from typing import NamedTuple

import numpy as np

from firstpose._cascade.features import N_FEATURES

_VIEW_BLEND_RAD = math.radians(12)
_FEATURE_BLEND = 1.2  # standard deviations
_MOST_FOR_DIRECTION = 4000


class Splits(NamedTuple):
    """One tree's, as in `firstpose._cascade.trees.Trees`."""

    thresholds: np.ndarray
    blend_widths: np.ndarray
    directions: np.ndarray


def grow_tree(
    rng: np.random.Generator, features: np.ndarray, views_rad: np.ndarray, is_face: np.ndarray, plan: Splits | int
) -> tuple[Splits, np.ndarray]:
    """One point's splits, and each sample's leaf. `plan` is the splits, or how many levels should split on the view.

    New splits fall at random quantiles, so that the trees of a stage do not all switch together, and end in one level
    on the features. A sample in a blend goes to one child, by chance in proportion to its share in the engine.
    """
    if isinstance(plan, int):
        n_nodes, directions = 2 ** (plan + 1) - 1, np.zeros((2**plan, N_FEATURES), np.int8)
        splits = Splits(np.full(n_nodes, 1e9, np.float32), np.ones(n_nodes, np.float32), directions)
    else:
        splits = plan
    thresholds, widths, directions = splits
    n_view_nodes, members = len(thresholds) - len(directions), [np.arange(len(features))]
    for node in range(len(thresholds)):
        level, here = (node + 1).bit_length() - 1, members[node]
        faces = is_face[here]
        is_new = splits is not plan and faces.sum() >= 4
        if node < n_view_nodes:
            values = views_rad[here, level % 2]
        else:
            if is_new:
                some = features[rng.permutation(here[faces])[:_MOST_FOR_DIRECTION]].astype(np.float32)
                direction = (
                    some.mean(0) - some.mean()
                )  # parts the typical look of this point from occlusion and clutter
                directions[node - n_view_nodes] = np.rint(direction * 127 / (np.abs(direction).max() + 1e-9))
            values = features[here].astype(np.float32) @ directions[node - n_view_nodes].astype(np.float32)
        if is_new:
            widths[node] = _VIEW_BLEND_RAD if node < n_view_nodes else _FEATURE_BLEND * values[faces].std() + 1
            thresholds[node] = np.quantile(values[faces], rng.uniform(0.35, 0.65))
        is_high = values + widths[node] * rng.uniform(-0.5, 0.5, len(here)) > thresholds[node]
        members += [here[~is_high], here[is_high]]

    leaves = np.empty(len(features), np.int16)
    for leaf, here in enumerate(members[len(thresholds) :]):
        leaves[here] = leaf
    return splits, leaves
