"""The localiser's layers, and their fixed-point form.

A layer multiplies either int16s or, twice as fast, bytes. Activations are (row, column, channel), so a row of a window
is one run of memory, which is read in groups of four bytes. A layer's weights lie in the order in which they are used:

    channels 0 to 15                                                     channels 16 to 31
    | group 0: c0 c1 ... c15 | group 1: c0 c1 ... c15 | ... |            | group 0: ... | ...

where each c is that channel's four bytes of weights for the group's inputs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from firstpose._compiling.quads import MOST_INPUT
from firstpose._compiling.tiles import CHANNELS, GROUP_BYTES
from firstpose.errors import InputError

ACTIVATION_SCALE = 256  # of int16s, which a network's image and outputs always are
_SCALE_BITS = {1: 5, 2: 8}  # of an activation, by its bytes
MOST_BYTE_ACTIVATION = MOST_INPUT / 2 ** _SCALE_BITS[1]
_SHORT_WEIGHT_BITS = 11
_BYTE_WEIGHT_BITS = 3, 14  # the least keeps shifts positive, and the most keeps biases within 32 bits


class Layer(NamedTuple):
    """A convolution, followed by a ReLU unless it is the last. Before a layer of bytes, that also has a ceiling."""

    weights: np.ndarray  # (size, size, inputs, outputs)
    biases: np.ndarray  # (outputs,)
    stride: int
    padding: int  # 0 or 1
    n_bytes: int  # of a weight and of an input: 1 or 2, and 2 in the first layer


class Network(NamedTuple):
    """Layers packed in the order in which the kernel reads them."""

    shapes: np.ndarray  # a row for each layer: size, stride, padding, outputs, bytes of an input, bytes of an output
    weights: np.ndarray  # as bytes
    biases: np.ndarray
    shifts: np.ndarray  # from each channel's sum to its output


def pack_network(layers: Sequence[Layer]) -> Network:
    for index, layer in enumerate(layers):
        if not _fits(layer, layers[index - 1].biases.size if index else 1):
            raise InputError(f"network layer {index} does not fit the one before it")
    shapes, weights, biases, shifts = [], [], [], []
    for index, layer in enumerate(layers):
        n_outputs, output_bytes = layer.biases.size, layers[index + 1].n_bytes if index + 1 < len(layers) else 2
        weight_bits, most = _weight_bits(layer), 2 ** (8 * layer.n_bytes - 1) - 1
        fixed = np.rint(layer.weights * 2.0**weight_bits).clip(-most, most).astype(f"i{layer.n_bytes}")
        grouped = fixed.reshape(-1, GROUP_BYTES // layer.n_bytes, n_outputs // CHANNELS, CHANNELS)
        weights.append(grouped.transpose(2, 0, 3, 1).ravel().view(np.int8))

        output_bits = _SCALE_BITS[output_bytes]
        shifts.append(weight_bits + _SCALE_BITS[layer.n_bytes] - output_bits)
        rounding_biases = layer.biases.ravel().clip(-127, 127) * 2**output_bits + 0.5
        biases.append(np.rint(rounding_biases * 2.0 ** shifts[-1]))
        shapes.append((len(layer.weights), layer.stride, layer.padding, n_outputs, layer.n_bytes, output_bytes))
    by_channel = (np.concatenate(values).astype(np.int32) for values in (biases, shifts))
    return Network(np.array(shapes, np.int64), np.concatenate(weights), *by_channel)


def _fits(layer: Layer, n_inputs: int) -> bool:
    size, n_outputs = len(layer.weights), layer.biases.size
    return (
        layer.weights.shape == (size, size, n_inputs, n_outputs)
        and min(size, n_outputs) > 0
        and layer.n_bytes in ((2,) if n_inputs == 1 else (1, 2))
        and size * n_inputs * layer.n_bytes % GROUP_BYTES == 0
        and n_outputs % CHANNELS == 0
        and layer.stride in (1, 2)
        and layer.padding in (0, 1)
    )


def _weight_bits(layer: Layer) -> np.ndarray:
    """For each channel, how many bits of its weights follow the point. Bytes have none to spare."""
    if layer.n_bytes == 2:
        return np.full(layer.biases.size, _SHORT_WEIGHT_BITS)
    largest = np.abs(layer.weights).max((0, 1, 2)).astype(float) + 1e-9
    return np.floor(np.log2(127.4 / largest)).clip(*_BYTE_WEIGHT_BITS).astype(int)


def unpack_network(network: Network) -> list[Layer]:
    """Layers that pack to this very network."""
    layers, n_inputs = [], 1
    _, weights, biases, shifts = network
    for size, stride, padding, n_outputs, n_bytes, output_bytes in network.shapes.tolist():
        own_weights, weights = np.split(weights, [size * size * n_inputs * n_outputs * n_bytes])
        (own_biases, biases), (own_shifts, shifts) = np.split(biases, [n_outputs]), np.split(shifts, [n_outputs])
        grouped = own_weights.view(f"i{n_bytes}").reshape(n_outputs // CHANNELS, -1, CHANNELS, GROUP_BYTES // n_bytes)
        fixed = grouped.transpose(1, 3, 0, 2).reshape(size, size, n_inputs, n_outputs)
        weight_bits = own_shifts + _SCALE_BITS[output_bytes] - _SCALE_BITS[n_bytes]
        real_biases = (own_biases / 2.0**own_shifts - 0.5) / 2 ** _SCALE_BITS[output_bytes]
        layers.append(Layer((fixed / 2.0**weight_bits).astype(np.float32), real_biases, stride, padding, n_bytes))
        n_inputs = n_outputs
    return layers
