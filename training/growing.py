"""The shape of a stage's trees: where each node splits, and which leaf each sample trains."""

import math
from typing import NamedTuple

import numpy as np

from firstpose.features import N_FEATURES

VIEW_LEVELS, FEATURE_LEVELS = 4, 1
N_VIEWS, N_LEAVES = 2**VIEW_LEVELS, 2 ** (VIEW_LEVELS + FEATURE_LEVELS)
_VIEW_BLEND_RAD = math.radians(12)
_FEATURE_BLEND = 1.2  # standard deviations
_MOST_FOR_DIRECTION = 4000


class Grown(NamedTuple):
    thresholds: np.ndarray
    blend_widths: np.ndarray
    directions: np.ndarray
    leaves: np.ndarray  # of each sample


def grow_tree(rng: np.random.Generator, features: np.ndarray, views_rad: np.ndarray, is_face: np.ndarray) -> Grown:
    """One point's tree. Splits fall at random quantiles, so that the trees of a stage do not all switch together.

    A sample in a blend goes to one child, by chance in proportion to the share that the engine would give it.
    """
    thresholds, widths = np.zeros(N_LEAVES - 1, np.float32), np.ones(N_LEAVES - 1, np.float32)
    directions = np.zeros((N_LEAVES - N_VIEWS, N_FEATURES), np.int8)
    members = [np.arange(len(features))]
    for node in range(N_LEAVES - 1):
        level, here = (node + 1).bit_length() - 1, members[node]
        faces = is_face[here]
        if faces.sum() < 4:
            members += [here, here[:0]]
            thresholds[node] = 1e9
            continue
        if level < VIEW_LEVELS:
            values, widths[node] = views_rad[here, level % 2], _VIEW_BLEND_RAD
        else:
            some = features[rng.permutation(here[faces])[:_MOST_FOR_DIRECTION]].astype(np.float32)
            direction = some.mean(0) - some.mean()  # parts the typical look of this point from occlusion and clutter
            directions[node - N_VIEWS + 1] = np.rint(direction * 127 / (np.abs(direction).max() + 1e-9))
            values = features[here].astype(np.float32) @ directions[node - N_VIEWS + 1].astype(np.float32)
            widths[node] = _FEATURE_BLEND * values[faces].std() + 1
        thresholds[node] = np.quantile(values[faces], rng.uniform(0.35, 0.65))
        is_high = values + widths[node] * rng.uniform(-0.5, 0.5, len(here)) > thresholds[node]
        members += [here[~is_high], here[is_high]]

    leaves = np.empty(len(features), np.int16)
    for leaf, here in enumerate(members[N_LEAVES - 1 :]):
        leaves[here] = leaf
    return Grown(thresholds, widths, directions, leaves)
