"""All the leaves of all a stage's trees as one ridge regression, solved by conjugate gradients."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from firstpose._cascade.features import N_FEATURES
from firstpose._cascade.trees import N_OUTPUTS
from firstpose._compiling import simd
from firstpose._compiling.jit import kernel

CONSTANT = 60.0  # the value of the extra input that carries a leaf's constant
N_INPUTS = N_FEATURES + 1


class LeafRegression:
    """Weights have the shape (points, leaves, inputs, outputs). Each output has its own sample weights.

    `features` is (points, samples, features) and `leaves` is (points, samples). `penalty` is a matrix between
    the leaves of one tree, so it can pull relatives towards each other as well as towards zero.
    """

    def __init__(
        self, features: np.ndarray, leaves: np.ndarray, penalty: np.ndarray, rough_weights: np.ndarray
    ) -> None:
        self.features, self.leaves, self.penalty = features, leaves, penalty.astype(np.float32)
        self.shape = (len(features), len(penalty), N_INPUTS, N_OUTPUTS)
        # The preconditioner: each leaf solved as if it were alone, then the same for what its siblings share.
        grams = np.empty((*self.shape[:3], N_INPUTS), np.float32)
        for point, leaf in np.ndindex(self.shape[:2]):
            members = np.flatnonzero(leaves[point] == leaf)
            inputs = np.full((len(members), N_INPUTS), CONSTANT, np.float32)
            inputs[:, :-1] = features[point, members]
            inputs *= np.sqrt(rough_weights[members, None])
            grams[point, leaf] = inputs.T @ inputs
        self.inverses = np.linalg.inv(grams + np.diag(self.penalty)[:, None, None] * np.eye(N_INPUTS, dtype=np.float32))

    def predict(self, weights: np.ndarray) -> np.ndarray:
        outputs = np.zeros((self.features.shape[1], N_OUTPUTS), np.float32)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            starts = range(0, len(outputs), 2**15)
            list(pool.map(lambda start: _predict(self.features, self.leaves, weights, start, 2**15, outputs), starts))
        return outputs

    def correlate(self, residuals: np.ndarray) -> np.ndarray:
        """The transpose of `predict`."""
        sums = np.zeros(self.shape, np.float32)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(partial(_correlate, residuals=residuals), self.features, self.leaves, sums))
        return sums

    def improve(self, weights: np.ndarray, targets: np.ndarray, sample_weights: np.ndarray, n_iterations: int) -> None:
        def penalised(values: np.ndarray) -> np.ndarray:
            return (self.penalty @ values.reshape(*self.shape[:2], -1)).reshape(self.shape)

        def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return ((a * b).reshape(-1, N_OUTPUTS).sum(0, np.float64) + 1e-30).astype(np.float32)

        residual = self.correlate(sample_weights * (targets - self.predict(weights))) - penalised(weights)
        direction = self.inverses @ residual
        agreement = dot(residual, direction)
        for _ in range(n_iterations):
            effect = self.correlate(sample_weights * self.predict(direction)) + penalised(direction)
            stride = agreement / dot(direction, effect)
            weights += stride * direction
            residual -= stride * effect
            preconditioned = self.inverses @ residual
            previous, agreement = agreement, dot(residual, preconditioned)
            direction = preconditioned + agreement / previous * direction


@kernel
def _predict(
    features: np.ndarray, leaves: np.ndarray, weights: np.ndarray, start: int, count: int, outputs: np.ndarray
) -> None:
    n_points, n_samples, _ = features.shape
    inputs = np.empty(N_FEATURES, np.float32)
    for point in range(n_points):
        for sample in range(start, min(start + count, n_samples)):
            for f in range(0, N_FEATURES, simd.LANES):
                simd.store(
                    inputs, f, simd.to_floats(simd.load(features, (point * n_samples + sample) * N_FEATURES + f))
                )
            at = (point * weights.shape[1] + leaves[point, sample]) * N_INPUTS * N_OUTPUTS
            a, b = simd.load(outputs, sample * N_OUTPUTS), simd.load(weights, at + N_FEATURES * N_OUTPUTS) * CONSTANT
            c = d = simd.splat(0.0)
            for f in range(0, N_FEATURES, 4):  # four sums hide the latency of one
                a = a + simd.load(weights, at + f * N_OUTPUTS) * simd.load_splat(inputs, f)
                b = b + simd.load(weights, at + (f + 1) * N_OUTPUTS) * simd.load_splat(inputs, f + 1)
                c = c + simd.load(weights, at + (f + 2) * N_OUTPUTS) * simd.load_splat(inputs, f + 2)
                d = d + simd.load(weights, at + (f + 3) * N_OUTPUTS) * simd.load_splat(inputs, f + 3)
            simd.store(outputs, sample * N_OUTPUTS, a + b + c + d)


@kernel
def _correlate(features: np.ndarray, leaves: np.ndarray, sums: np.ndarray, residuals: np.ndarray) -> None:
    inputs = np.full(N_INPUTS, CONSTANT, np.float32)
    for sample in range(len(features)):
        for f in range(0, N_FEATURES, simd.LANES):
            simd.store(inputs, f, simd.to_floats(simd.load(features, sample * N_FEATURES + f)))
        residual, first = simd.load(residuals, sample * N_OUTPUTS), leaves[sample] * N_INPUTS * N_OUTPUTS
        for f in range(N_INPUTS):
            at = first + f * N_OUTPUTS
            simd.store(sums, at, simd.load(sums, at) + residual * simd.load_splat(inputs, f))
