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
from numba import uint64

from firstpose._compiling import simd
from firstpose._compiling.jit import helper, inlined, kernel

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
_VISIT = np.dtype([("tree", np.uint32), ("node", np.uint32), ("share", np.float32)])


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
    n_trees, n_points = trees.thresholds.shape[1], len(features)
    readings = np.zeros(N_READINGS)
    inputs, hidden = np.empty((n_trees, N_FEATURES), np.int16), np.zeros(n_trees, np.float32)
    for at in range(0, features.size, simd.LANES):
        simd.store(inputs, at, simd.load(features, at))
    if n_trees > n_points:
        summary, heads, hidden_shares = read_context(trees.context, stage, features, yaw_rad, pitch_rad)
        for at in range(0, N_FEATURES, simd.LANES):
            simd.store(inputs, features.size + at, simd.load(summary, at))
        for point in range(n_points):
            hidden[point] = hidden_shares[point]
            readings[HIDDEN_SHARE] += hidden[point] / n_points
        hidden[n_points] = readings[HIDDEN_SHARE]
        readings[FACE_LOGIT] = heads[FACE_HEAD]
        readings[CLOSE_LOGIT] = heads[CLOSE_HEAD]

    n_leaves = trees.weights.shape[2]
    reached = _reached_leaves(trees, stage, inputs, (yaw_rad, pitch_rad, readings[HIDDEN_SHARE]), hidden)
    outputs = simd.splat(0.0)
    for slot in range(len(reached)):
        tree, node, share = reached[slot].tree, reached[slot].node, reached[slot].share
        leaf = ((stage * n_trees + tree) * n_leaves + node + 1 - n_leaves) * N_OUTPUTS
        sums = weighted_sums(trees.weights, leaf * N_FEATURES, inputs, tree * N_FEATURES, N_FEATURES)
        outputs = outputs + (sums * simd.load(trees.scales, leaf) + simd.load(trees.constants, leaf)) * share

    stored = np.empty(N_OUTPUTS, np.float32)
    simd.store(stored, 0, outputs)
    for output in range(N_OUTPUTS):
        readings[output] = stored[output]
    return readings


@helper
def _reached_leaves(
    trees: Trees, stage: int, inputs: np.ndarray, of_face: tuple[float, float, float], hidden: np.ndarray
) -> np.ndarray:
    """The leaves that have a share in this sample. `of_face` holds the values of the first three kinds of split.

    All trees go down together, a level at a time, so that the processor need not wait for one split to begin the next.
    """
    _, n_trees, n_nodes = trees.thresholds.shape
    n_directions = trees.directions.shape[2]
    queue = np.empty(n_trees * 2 * (n_nodes + 1), _VISIT)  # those from `first` to `end` are yet to be split
    for tree in range(n_trees):
        queue[tree].tree, queue[tree].node, queue[tree].share = tree, 0, 1.0
    first, end = uint64(0), uint64(n_trees)
    while queue[first].node < n_nodes:
        tree, node, share = queue[first].tree, queue[first].node, queue[first].share
        kind = trees.split_kinds[node]
        if kind == ON_FEATURES:
            direction = (stage * n_trees + tree + 1) * n_directions + node - n_nodes
            value = _dot(trees.directions, direction * N_FEATURES, inputs, tree * N_FEATURES)
        else:
            value = hidden[tree] if kind == ON_POINT_HIDDEN else of_face[kind]
        high = 0.5 + (value - trees.thresholds[stage, tree, node]) / trees.blend_widths[stage, tree, node]
        high = min(high, 1.0) if high > 0 else 0.0
        # Both children are written, and only one with a share is kept. That spares a branch on random data.
        queue[end].tree, queue[end].node, queue[end].share = tree, 2 * node + 1, share * (1 - high)
        end += uint64(high < 1)
        queue[end].tree, queue[end].node, queue[end].share = tree, 2 * node + 2, share * high
        end += uint64(high > 0)
        first += uint64(1)
    return queue[first:end]


@inlined
def _dot(directions: np.ndarray, first_weight: int, inputs: np.ndarray, first_input: int) -> Any:
    products = simd.splat(0)
    for index in range(0, N_FEATURES, simd.LANES):
        products = products + simd.load(directions, first_weight + index) * simd.load(inputs, first_input + index)
    return float(simd.total(products))
