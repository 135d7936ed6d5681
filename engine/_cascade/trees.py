"""Model trees: one for each model point and stage, whose summed leaves give a step and a verdict.

Trees are complete and stored in heap order, so a model file holds no index that could be wrong: node n has the
children 2n + 1 and 2n + 2, and the leaves follow the last node. The shipped trees ask:

    node  0              yaw?
    nodes 1, 2           pitch?
    nodes 3 to 14        yaw again, and pitch again: 16 views
    nodes 15 to 30                    is much of the face hidden?
                                     no /                    \\ yes
    nodes 31 to 62       does this point look typical?    is this point hidden?
                             /        \\                      /        \\
    64 leaves             linear     linear               linear     linear

Near a threshold both children are blended, which keeps the pose a continuous function of the image.
"""

from typing import Any, NamedTuple

import numpy as np

from firstpose._compiling import simd
from firstpose._compiling.jit import helper, kernel

from .context import CLOSE_HEAD, FACE_HEAD, Context, read_context
from .features import N_FEATURES
from .linear import weighted_sums

N_OUTPUTS = simd.LANES  # of a leaf: six for the step, then:
LOG_ERROR = 6  # the log of the point error in mm
FACENESS = 7  # near 1 on a face and -1 elsewhere
# A stage's readings are those outputs and then the context network's, which are zero without one:
HIDDEN_SHARE = 8  # of the face
FACE_LOGIT = 9
CLOSE_LOGIT = 10  # that the rotation is right after this step
N_READINGS = 11

# What a node splits on.
ON_YAW, ON_PITCH, ON_FACE_HIDDEN, ON_POINT_HIDDEN, ON_FEATURES = range(5)


class Trees(NamedTuple):
    """The leading axes of the last six arrays are (stage, tree). The context network's tree, if any, comes last."""

    points_mm: np.ndarray  # (points, 3), from the pivot
    patch_px: np.ndarray  # (stages,)
    cell_mm: np.ndarray  # (stages,)
    radius_mm: np.ndarray  # (stages,): the size of step that each stage learned from
    context: Context
    split_kinds: np.ndarray  # (nodes,), the same in every tree
    thresholds: np.ndarray  # (..., nodes)
    blend_widths: np.ndarray  # (..., nodes)
    directions: np.ndarray  # (..., last nodes, features) int8; only the last nodes may split on features
    weights: np.ndarray  # (..., leaves, features / 2, outputs, 2) int8, as in linear.py
    scales: np.ndarray  # (..., leaves, outputs)
    constants: np.ndarray  # (..., leaves, outputs)


@kernel
def evaluate_trees(trees: Trees, stage: int, features: np.ndarray, yaw_rad: float, pitch_rad: float) -> np.ndarray:
    """One stage's readings."""
    _, n_trees, n_nodes = trees.thresholds.shape
    n_points = len(features)
    readings = np.zeros(N_READINGS)
    summary, hidden = features[0], np.zeros(n_points, np.float32)
    if n_trees > n_points:
        summary, heads, hidden = read_context(trees.context, stage, features, yaw_rad, pitch_rad)
        for point in range(n_points):
            readings[HIDDEN_SHARE] += hidden[point] / n_points
        readings[FACE_LOGIT] = heads[FACE_HEAD]
        readings[CLOSE_LOGIT] = heads[CLOSE_HEAD]

    asked = np.empty(ON_FEATURES)  # the value for each kind of split
    asked[ON_YAW], asked[ON_PITCH] = yaw_rad, pitch_rad
    asked[ON_FACE_HIDDEN] = readings[HIDDEN_SHARE]
    nodes = np.empty(2 * n_nodes + 2, np.int64)
    shares = np.empty(2 * n_nodes + 2, np.float32)
    first_with_direction = n_nodes - trees.directions.shape[2]
    all_features = features.ravel()
    outputs = simd.splat(0.0)
    for index in range(n_trees):
        tree = stage * n_trees + index
        inputs, first_input = (all_features, index * N_FEATURES) if index < n_points else (summary, 0)
        asked[ON_POINT_HIDDEN] = hidden[index] if index < n_points else readings[HIDDEN_SHARE]

        # A queue of the nodes that have a share in this sample. Those from `first` to `end` are yet to be split.
        nodes[0], shares[0] = 0, 1.0
        first, end = 0, 1
        while nodes[first] < n_nodes:
            node = nodes[first]
            if trees.split_kinds[node] == ON_FEATURES:
                direction = tree * trees.directions.shape[2] + node - first_with_direction
                value = _dot(trees.directions, direction * N_FEATURES, inputs, first_input)
            else:
                value = asked[trees.split_kinds[node]]
            high = 0.5 + (value - trees.thresholds[stage, index, node]) / trees.blend_widths[stage, index, node]
            high = min(high, 1.0) if high > 0 else 0.0
            # Both children are written, and only one with a share is kept. That spares a branch on random data.
            nodes[end], shares[end] = 2 * node + 1, shares[first] * (1 - high)
            end += high < 1
            nodes[end], shares[end] = 2 * node + 2, shares[first] * high
            end += high > 0
            first += 1

        for slot in range(first, end):
            leaf = (tree * (n_nodes + 1) + nodes[slot] - n_nodes) * N_OUTPUTS
            sums = weighted_sums(trees.weights, leaf * N_FEATURES, inputs, first_input, N_FEATURES)
            outputs = outputs + (sums * simd.load(trees.scales, leaf) + simd.load(trees.constants, leaf)) * shares[slot]

    stored = np.empty(N_OUTPUTS, np.float32)
    simd.store(stored, 0, outputs)
    for output in range(N_OUTPUTS):
        readings[output] = stored[output]
    return readings


@helper
def _dot(directions: np.ndarray, first_weight: int, inputs: np.ndarray, first_input: int) -> Any:
    products = simd.splat(0)
    for index in range(0, N_FEATURES, simd.LANES):
        products = products + simd.load(directions, first_weight + index) * simd.load(inputs, first_input + index)
    return float(simd.total(products))
