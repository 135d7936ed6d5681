"""Model trees: one for each model point and stage, whose summed leaves give a step and a verdict.

Trees are complete and stored in heap order, so a model file holds no index that could be wrong. The top levels
split on the view's yaw and pitch in turn, the rest on a direction in feature space. Near a threshold both
children are blended, which keeps the pose a continuous function of the image.
"""

from typing import NamedTuple

import numpy as np

from firstpose._compiling import simd
from firstpose._compiling.jit import kernel

from .features import N_FEATURES

N_OUTPUTS = simd.LANES  # six for the step, then:
LOG_ERROR = 6  # the log of the point error in mm
FACENESS = 7  # near 1 on a face and -1 elsewhere


class Trees(NamedTuple):
    """The leading axes of the last six arrays are (stage, point)."""

    points_mm: np.ndarray  # (points, 3), from the pivot
    patch_px: np.ndarray  # (stages,)
    cell_mm: np.ndarray  # (stages,)
    radius_mm: np.ndarray  # (stages,): the size of step that each stage learned from
    thresholds: np.ndarray  # (..., nodes)
    blend_widths: np.ndarray  # (..., nodes)
    directions: np.ndarray  # (..., feature nodes, features) int8; the feature nodes are the last nodes
    weights: np.ndarray  # (..., leaves, features / 2, outputs, 2) int8
    scales: np.ndarray  # (..., leaves, outputs)
    constants: np.ndarray  # (..., leaves, outputs)


@kernel
def evaluate_trees(trees: Trees, stage: int, features: np.ndarray, yaw_rad: float, pitch_rad: float) -> np.ndarray:
    """The eight outputs of one stage."""
    _, n_points, n_nodes = trees.thresholds.shape
    n_feature_nodes = trees.directions.shape[2]
    n_view_nodes = n_nodes - n_feature_nodes
    nodes, shares = np.empty(2 * n_nodes + 2, np.int64), np.empty(2 * n_nodes + 2, np.float32)
    outputs = simd.splat(0.0)
    for point in range(n_points):
        tree, own = stage * n_points + point, point * N_FEATURES
        # A queue of the nodes that have a share in this sample, walked level by level.
        nodes[0], shares[0], first, end, level = 0, 1.0, 0, 1, 0
        while nodes[first] < n_nodes:
            level_end = end
            for slot in range(first, level_end):
                node = nodes[slot]
                if node < n_view_nodes:
                    value = pitch_rad if level % 2 else yaw_rad
                else:
                    at, products = (tree * n_feature_nodes + node - n_view_nodes) * N_FEATURES, simd.splat(0)
                    for f in range(0, N_FEATURES, simd.LANES):
                        products = products + simd.load(trees.directions, at + f) * simd.load(features, own + f)
                    value = float(simd.total(products))
                high = 0.5 + (value - trees.thresholds[stage, point, node]) / trees.blend_widths[stage, point, node]
                high = min(high, 1.0) if high > 0 else 0.0
                nodes[end], shares[end] = 2 * node + 1, shares[slot] * (1 - high)
                end += high < 1
                nodes[end], shares[end] = 2 * node + 2, shares[slot] * high
                end += high > 0
            first, level = level_end, level + 1

        for slot in range(first, end):
            leaf, sums = (tree * (n_nodes + 1) + nodes[slot] - n_nodes) * N_OUTPUTS, simd.splat(0)
            for f in range(0, N_FEATURES, 2):
                weights = simd.load_pairs(trees.weights, leaf * N_FEATURES + f * N_OUTPUTS)
                sums = sums + simd.dot_pairs(weights, simd.load_splat(features, own + f))
            linear = simd.to_floats(sums) * simd.load(trees.scales, leaf) + simd.load(trees.constants, leaf)
            outputs = outputs + linear * shares[slot]

    stored = np.empty(N_OUTPUTS, np.float32)
    simd.store(stored, 0, outputs)
    return stored.astype(np.float64)
