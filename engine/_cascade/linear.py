"""Eight linear functions of the same inputs: a tree's leaf, or eight units of the context network.

Weights are bytes. One load fetches two inputs' weights for all eight outputs, as the multiplier wants them:

    | inputs 0 and 1                          | inputs 2 and 3                          |
    | o0i0 o0i1  o1i0 o1i1  ...  o7i0 o7i1    | o0i2 o0i3  o1i2 o1i3  ...  o7i2 o7i3    | ...
"""

from typing import Any

import numpy as np

from firstpose._compiling import simd
from firstpose._compiling.jit import inlined


@inlined
def weighted_sums(weights: np.ndarray, first_weight: int, inputs: np.ndarray, first_input: int, n_inputs: int) -> Any:
    """A vector of floats, from int16 inputs whose count is a multiple of four."""
    even = odd = simd.splat(0)  # two sums hide the latency of one
    for index in range(0, n_inputs, 4):
        weight, source = first_weight + index * simd.LANES, first_input + index
        even = even + simd.dot_pairs(simd.load_pairs(weights, weight), simd.load_splat(inputs, source))
        odd = odd + simd.dot_pairs(
            simd.load_pairs(weights, weight + 2 * simd.LANES), simd.load_splat(inputs, source + 2)
        )
    return simd.to_floats(even + odd)
