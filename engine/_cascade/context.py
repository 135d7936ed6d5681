"""A stage's context network, which sees every point at once and tells the trees which of them are hidden.

One point's features cannot tell a book's edge from a profile's outline, but the whole face's can.

    each point's 72 features -> 16 units each -> the summary, 72 units -> the heads, and each point's hidden share

The summary is read by one more tree, as if it were a point's features. Units are stored in groups of eight, layer
after layer, and each also has a weight for the view's yaw and one for its pitch.
"""

from typing import Any, NamedTuple

import numpy as np

from firstpose._compiling import simd
from firstpose._compiling.jit import helper, kernel

from .features import N_FEATURES
from .linear import weighted_sums

N_POINT_UNITS = 2 * simd.LANES
MOST_POINT_UNIT, MOST_SUMMARY_UNIT = 4095, 127  # so that sums fit in 32 bits, and the summary in bytes
# The first heads. The other six are a step, which only serves to train the summary.
FACE_HEAD, CLOSE_HEAD = range(2)
N_HEADS = simd.LANES


class Context(NamedTuple):
    """The leading axis is the stage. Trees without a network have no groups."""

    weights: np.ndarray  # (stages, weights) int8: each group's, laid out as in linear.py
    scales: np.ndarray  # (stages, groups, 8)
    biases: np.ndarray  # (stages, groups, 3, 8): a constant, and the weights of yaw and pitch


def no_context(n_stages: int) -> Context:
    groups = n_stages, 0
    return Context(
        np.empty(groups, np.int8),
        np.empty((*groups, simd.LANES), np.float32),
        np.empty((*groups, 3, simd.LANES), np.float32),
    )


def context_size(n_points: int) -> tuple[int, int]:
    """How many weights and how many units a network has."""
    n_point_units, n_outputs = n_points * N_POINT_UNITS, N_HEADS + n_points
    return N_FEATURES * (2 * n_point_units + n_outputs), n_point_units + N_FEATURES + n_outputs


@kernel
def read_context(
    context: Context, stage: int, features: np.ndarray, yaw_rad: float, pitch_rad: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The summary, the heads, and for each point the share of its surroundings that is hidden."""
    n_points = len(features)
    point_units = np.empty(n_points * N_POINT_UNITS, np.int16)
    summary = np.empty(N_FEATURES, np.int16)
    outputs = np.empty(N_HEADS + n_points, np.float32)
    group, weight = stage * context.scales.shape[1], stage * context.weights.shape[1]

    for unit in range(0, len(point_units), simd.LANES):
        sums = weighted_sums(context.weights, weight, features, unit // N_POINT_UNITS * N_FEATURES, N_FEATURES)
        values = _scaled(context, group, sums, yaw_rad, pitch_rad)
        simd.store(point_units, unit, simd.to_ints(simd.at_most(simd.at_least(values, 0), MOST_POINT_UNIT)))
        group += 1
        weight += simd.LANES * N_FEATURES
    for unit in range(0, len(summary), simd.LANES):
        sums = weighted_sums(context.weights, weight, point_units, 0, len(point_units))
        values = _scaled(context, group, sums, yaw_rad, pitch_rad)
        simd.store(summary, unit, simd.to_ints(simd.at_most(simd.at_least(values, 0), MOST_SUMMARY_UNIT)))
        group += 1
        weight += simd.LANES * len(point_units)
    for unit in range(0, len(outputs), simd.LANES):
        sums = weighted_sums(context.weights, weight, summary, 0, N_FEATURES)
        values = _scaled(context, group, sums, yaw_rad, pitch_rad)
        simd.store(outputs, unit, values if unit < N_HEADS else simd.at_most(simd.at_least(values, 0), 1))
        group += 1
        weight += simd.LANES * N_FEATURES
    return summary, outputs[:N_HEADS], outputs[N_HEADS:]


@helper
def _scaled(context: Context, group: int, sums: Any, yaw_rad: float, pitch_rad: float) -> Any:
    first = 3 * group * simd.LANES
    of_view = simd.load(context.biases, first + simd.LANES) * yaw_rad
    of_view = of_view + simd.load(context.biases, first + 2 * simd.LANES) * pitch_rad
    return sums * simd.load(context.scales, group * simd.LANES) + simd.load(context.biases, first) + of_view
