"""Small convolutional networks in 16-bit fixed point, for the localiser.

Activations are (row, column, channel), so a row of a window is one run of memory, which is read in pairs. A layer's
weights lie in the order in which they are used:

    channels 0 to 15                                                    channels 16 to 31
    | pair 0: c0a c0b  c1a c1b ... c15a c15b | pair 1: ... | ... |      | pair 0: ... | ...

where a and b are the pair's two inputs.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from firstpose._compiling import simd, tiles
from firstpose._compiling.jit import helper, kernel
from firstpose.errors import InputError

ACTIVATION_SCALE = 256
_WEIGHT_BITS = 11
CHANNEL_BLOCK = tiles.CHANNELS


class Layer(NamedTuple):
    """A convolution, followed by a ReLU unless it is the last."""

    weights: np.ndarray  # (size, size, inputs, outputs)
    biases: np.ndarray  # (outputs,)
    stride: int
    padding: int  # 0 or 1


class Network(NamedTuple):
    """Layers packed in the order in which the kernel reads them."""

    shapes: np.ndarray  # a row for each layer: size, stride, padding, outputs
    weights: np.ndarray
    biases: np.ndarray


def pack_network(layers: Sequence[Layer]) -> Network:
    shapes: list[tuple[int, int, int, int]] = []
    weights, n_inputs = [], 1
    for layer in layers:
        size, n_outputs = len(layer.weights), layer.biases.size
        if (
            layer.weights.shape != (size, size, n_inputs, n_outputs)
            or min(size, n_outputs) == 0
            or (size * n_inputs) % 2
            or n_outputs % CHANNEL_BLOCK
            or layer.stride not in (1, 2)
            or layer.padding not in (0, 1)
        ):
            raise InputError(f"network layer {len(shapes)} does not fit the one before it")
        fixed = np.clip(np.rint(layer.weights * 2**_WEIGHT_BITS), -32767, 32767).astype(np.int16)
        weights.append(fixed.reshape(-1, 2, n_outputs // CHANNEL_BLOCK, CHANNEL_BLOCK).transpose(2, 0, 3, 1).ravel())
        shapes.append((size, layer.stride, layer.padding, n_outputs))
        n_inputs = n_outputs
    biases = np.concatenate([layer.biases.ravel() for layer in layers]).clip(-127, 127)
    rounding_biases = np.rint((biases * ACTIVATION_SCALE + 0.5) * 2**_WEIGHT_BITS).astype(np.int32)
    return Network(np.array(shapes, np.int64), np.concatenate(weights), rounding_biases)


def unpack_network(network: Network) -> list[Layer]:
    """Layers that pack to this very network."""
    layers = []
    weights, biases, n_inputs = network.weights, network.biases, 1
    for size, stride, padding, n_outputs in network.shapes.tolist():
        own_weights, weights = np.split(weights, [size * size * n_inputs * n_outputs])
        own_biases, biases = np.split(biases, [n_outputs])
        fixed = own_weights.reshape(n_outputs // CHANNEL_BLOCK, -1, CHANNEL_BLOCK, 2).transpose(1, 3, 0, 2)
        real_weights = fixed.reshape(size, size, n_inputs, n_outputs) / np.float32(2**_WEIGHT_BITS)
        real_biases = (own_biases / 2**_WEIGHT_BITS - 0.5) / ACTIVATION_SCALE
        layers.append(Layer(real_weights, real_biases, stride, padding))
        n_inputs = n_outputs
    return layers


@kernel
def run_network(network: Network, image: np.ndarray) -> np.ndarray:
    """Map an int16 image to (rows, columns, outputs), both times `ACTIVATION_SCALE`.

    The image is padded with its own edge, and later layers with zeros. The result keeps a rim of one zero cell.
    """
    height, width = image.shape
    source = np.empty((height + 2, width + 2, 1), np.int16)
    for y in range(height + 2):
        inside = min(max(y - 1, 0), height - 1)
        for x in range(0, width - simd.LANES + 1, simd.LANES):
            simd.store(source, y * (width + 2) + x + 1, simd.load(image, inside * width + x))
        for x in range(width - width % simd.LANES, width + 1):
            source[y, x + 1, 0] = image[inside, min(x, width - 1)]
        source[y, 0, 0] = image[inside, 0]

    first_weight = first_bias = 0
    for index in range(len(network.shapes)):
        size, stride, padding, n_outputs = network.shapes[index]
        height = max(0, (height + 2 * padding - size) // stride + 1)
        width = max(0, (width + 2 * padding - size) // stride + 1)
        target = _with_zero_rim(height + 2, width + 2, n_outputs)
        lowest = -32767 if index == len(network.shapes) - 1 else 0
        weights, biases = network.weights[first_weight:], network.biases[first_bias:]
        _convolve(source, weights, biases, size, stride, padding, lowest, target)
        first_weight, first_bias = first_weight + size * size * source.shape[2] * n_outputs, first_bias + n_outputs
        source = target
    return source


@helper
def _with_zero_rim(height: int, width: int, n_channels: int) -> np.ndarray:
    cells = np.empty((height, width, n_channels), np.int16)
    for y in range(height):
        for x in range(0, width, width - 1 if 0 < y < height - 1 else 1):
            for channel in range(0, n_channels, simd.LANES):
                simd.store(cells, (y * width + x) * n_channels + channel, simd.splat(0))
    return cells


@helper
def _convolve(
    source: np.ndarray,
    weights: np.ndarray,
    biases: np.ndarray,
    size: int,
    stride: int,
    padding: int,
    lowest: int,
    target: np.ndarray,
) -> None:
    height, width, n_outputs = target.shape[0] - 2, target.shape[1] - 2, target.shape[2]
    n_inputs, n_pixels = source.shape[2], height * width
    pitch, run = source.shape[1] * n_inputs, size * n_inputs
    taps = np.empty(size * run // 2, np.int64)  # where each pair of inputs lies from the window's corner
    for line in range(size):
        for pair in range(run // 2):
            taps[line * (run // 2) + pair] = line * pitch + 2 * pair
    out_pitch = (width + 2) * n_outputs
    # Where each pixel's window and outputs lie. A last tile is filled up with repeats of the last pixel.
    reads, writes = np.empty(n_pixels + tiles.PIXELS, np.int64), np.empty(n_pixels + tiles.PIXELS, np.int64)
    for y in range(height):
        for x in range(width):
            reads[uint64(y * width + x)] = (y * stride + 1 - padding) * pitch + (x * stride + 1 - padding) * n_inputs
            writes[uint64(y * width + x)] = (y + 1) * out_pitch + (x + 1) * n_outputs
    for spare in range(n_pixels, n_pixels + tiles.PIXELS):
        reads[spare], writes[spare] = reads[n_pixels - 1], writes[n_pixels - 1]

    for channel in range(0, n_outputs, CHANNEL_BLOCK):
        first_weight = channel * size * run
        if n_pixels == 1:
            sums = _summed(tiles.start_one_pixel(biases, channel), weights, first_weight, source, reads, 0, taps)
            tiles.store(sums, _WEIGHT_BITS, lowest, target, writes, 0, channel)
            continue
        for pixel in range(0, n_pixels, tiles.PIXELS):
            tile = _summed(tiles.start(biases, channel), weights, first_weight, source, reads, pixel, taps)
            tiles.store(tile, _WEIGHT_BITS, lowest, target, writes, pixel, channel)


@helper
def _summed(
    tile: Any,
    weights: np.ndarray,
    first_weight: int,
    source: np.ndarray,
    reads: np.ndarray,
    pixel: int,
    taps: np.ndarray,
) -> Any:
    """The tile stays in registers while its channels' weights stream past."""
    for tap in range(len(taps)):
        tile = tiles.accumulate(tile, weights, first_weight + tap * 2 * CHANNEL_BLOCK, source, reads, pixel, taps[tap])
    return tile
