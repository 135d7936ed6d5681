"""Small convolutional networks in 16-bit fixed point, for the localiser."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from firstpose._compiling import simd
from firstpose._compiling.jit import helper, kernel
from firstpose.errors import InputError

ACTIVATION_SCALE = 256
_WEIGHT_BITS = 11
CHANNEL_BLOCK = 2 * simd.LANES
_PIXEL_BLOCK = 4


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
    reads, writes = np.empty(n_pixels + _PIXEL_BLOCK, np.int64), np.empty(n_pixels + _PIXEL_BLOCK, np.int64)
    for y in range(height):
        for x in range(width):
            reads[uint64(y * width + x)] = (y * stride + 1 - padding) * pitch + (x * stride + 1 - padding) * n_inputs
            writes[uint64(y * width + x)] = (y + 1) * out_pitch + (x + 1) * n_outputs
    for spare in range(n_pixels, n_pixels + _PIXEL_BLOCK):  # repeats of the last pixel, which is stored after them
        reads[spare], writes[spare] = reads[n_pixels - 1], writes[n_pixels - 1]

    # Four pixels by sixteen channels stay in eight registers while their weights stream past.
    for channel in range(0, n_outputs, CHANNEL_BLOCK):
        for pixel in range(0, n_pixels, _PIXEL_BLOCK):
            a = b = c = d = simd.load(biases, channel), simd.load(biases, channel + simd.LANES)
            of_a, of_b, of_c, of_d = uint64(pixel), uint64(pixel + 1), uint64(pixel + 2), uint64(pixel + 3)
            at_a, at_b, at_c, at_d = reads[of_a], reads[of_b], reads[of_c], reads[of_d]
            for tap in range(len(taps)):
                at, weight = taps[tap], channel * size * run + tap * 2 * CHANNEL_BLOCK
                both = simd.load_pairs(weights, weight), simd.load_pairs(weights, weight + CHANNEL_BLOCK)
                a = _accumulate(a, both, simd.load_splat(source, at_a + at))
                if pixel + 1 < n_pixels:
                    b = _accumulate(b, both, simd.load_splat(source, at_b + at))
                    c = _accumulate(c, both, simd.load_splat(source, at_c + at))
                    d = _accumulate(d, both, simd.load_splat(source, at_d + at))
            for of, sums in ((of_d, d), (of_c, c), (of_b, b), (of_a, a)):
                low, high = sums[0] >> _WEIGHT_BITS, sums[1] >> _WEIGHT_BITS
                simd.store_clamped(target, writes[of] + channel, low, high, lowest)


@helper
def _accumulate(sums: Any, weights: Any, inputs: Any) -> Any:
    return sums[0] + simd.dot_pairs(weights[0], inputs), sums[1] + simd.dot_pairs(weights[1], inputs)
