"""Running the localiser's small convolutional networks. Between layers all is bytes, laid out as layers.py says."""

from typing import Any

import numpy as np
from numba import int64, uint64

from firstpose._compiling import simd, tiles
from firstpose._compiling.jit import helper, inlined, kernel

from .layers import Network

_BLOCK_BYTES = tiles.CHANNELS * tiles.GROUP_BYTES  # the weights of one step


@kernel
def run_network(network: Network, image: np.ndarray) -> np.ndarray:
    """Map an int16 image to int16 (rows, columns, outputs), both times `ACTIVATION_SCALE`.

    The image is padded with its own edge, and later layers with zeros. The result keeps a rim of one zero cell.
    """
    height, width = image.shape
    source = _with_own_edge(image).view(np.int8)
    first_weight = first_channel = int64(0)  # a plain 0 would have a type of its own, and compile `_convolve` twice
    for index in range(len(network.shapes)):
        size, stride, padding, n_outputs, _, output_bytes = network.shapes[index]
        height = max(0, (height + 2 * padding - size) // stride + 1)
        width = max(0, (width + 2 * padding - size) // stride + 1)
        target = _with_zero_rim(height + 2, width + 2, n_outputs * output_bytes)
        _convolve(network, index, first_weight, first_channel, source, target)
        first_weight += size * size * source.shape[2] * n_outputs
        first_channel += n_outputs
        source = target
    return source.view(np.int16)


@helper
def _with_own_edge(image: np.ndarray) -> np.ndarray:
    height, width = image.shape
    padded = np.empty((height + 2, width + 2, 1), np.int16)
    for y in range(height + 2):
        inside = min(max(y - 1, 0), height - 1)
        for x in range(0, width - simd.LANES + 1, simd.LANES):
            simd.store(padded, y * (width + 2) + x + 1, simd.load(image, inside * width + x))
        for x in range(width - width % simd.LANES, width + 1):
            padded[y, x + 1, 0] = image[inside, min(x, width - 1)]
        padded[y, 0, 0] = image[inside, 0]
    return padded


@helper
def _with_zero_rim(height: int, width: int, n_bytes: int) -> np.ndarray:
    cells = np.empty((height, width, n_bytes), np.int8)
    for y in range(height):
        for x in range(0, width, width - 1 if 0 < y < height - 1 else 1):
            for byte in range(0, n_bytes, simd.LANES):
                simd.store(cells, (y * width + x) * n_bytes + byte, simd.splat(0))
    return cells


@helper
def _convolve(
    network: Network, index: int, first_weight: int, first_channel: int, source: np.ndarray, target: np.ndarray
) -> None:
    size, stride, padding, n_outputs, input_bytes, output_bytes = network.shapes[index]
    height, width, n_pixels = target.shape[0] - 2, target.shape[1] - 2, (target.shape[0] - 2) * (target.shape[1] - 2)
    cell, pitch = source.shape[2], source.shape[1] * source.shape[2]
    n_groups = size * cell // tiles.GROUP_BYTES  # in a row of a window
    taps = np.empty(size * n_groups, np.int64)  # where each group lies from the window's corner
    for line in range(size):
        for group in range(n_groups):
            taps[line * n_groups + group] = line * pitch + group * tiles.GROUP_BYTES
    # Where each pixel's window and outputs lie. A last tile is filled up with repeats of the last pixel.
    reads, writes = np.empty(n_pixels + tiles.PIXELS, np.int64), np.empty(n_pixels + tiles.PIXELS, np.int64)
    for y in range(height):
        for x in range(width):
            reads[uint64(y * width + x)] = (y * stride + 1 - padding) * pitch + (x * stride + 1 - padding) * cell
            writes[uint64(y * width + x)] = ((y + 1) * (width + 2) + x + 1) * target.shape[2]
    for spare in range(n_pixels, n_pixels + tiles.PIXELS):
        reads[spare], writes[spare] = reads[n_pixels - 1], writes[n_pixels - 1]

    weights, biases, shifts = network.weights, network.biases[first_channel:], network.shifts[first_channel:]
    lowest = -32767 if index == len(network.shapes) - 1 else 0
    for channel in range(0, n_outputs, tiles.CHANNELS):
        weight = first_weight + channel * len(taps) * tiles.GROUP_BYTES
        if n_pixels == 1:
            sums = _summed(tiles.start_one_pixel(biases, channel), input_bytes, weights, weight, source, reads, 0, taps)
            _store(sums, output_bytes, shifts, lowest, target, writes, 0, channel)
            continue
        for pixel in range(0, n_pixels, tiles.PIXELS):
            tile = _summed(tiles.start(biases, channel), input_bytes, weights, weight, source, reads, pixel, taps)
            _store(tile, output_bytes, shifts, lowest, target, writes, pixel, channel)


@inlined
def _summed(
    tile: Any,
    n_bytes: int,
    weights: np.ndarray,
    first_weight: int,
    source: np.ndarray,
    reads: np.ndarray,
    pixel: int,
    taps: np.ndarray,
) -> Any:
    """The tile stays in registers while its channels' weights stream past."""
    if n_bytes == 1:
        for tap in range(len(taps)):
            tile = tiles.add_bytes(tile, weights, first_weight + tap * _BLOCK_BYTES, source, reads, pixel, taps[tap])
    else:
        for tap in range(len(taps)):
            tile = tiles.add_shorts(tile, weights, first_weight + tap * _BLOCK_BYTES, source, reads, pixel, taps[tap])
    return tile


@inlined
def _store(
    tile: Any,
    n_bytes: int,
    shifts: np.ndarray,
    lowest: int,
    target: np.ndarray,
    writes: np.ndarray,
    pixel: int,
    channel: int,
) -> None:
    if n_bytes == 1:
        tiles.store_bytes(tile, shifts, lowest, target, writes, pixel, channel)
    else:
        tiles.store_shorts(tile, shifts, lowest, target, writes, pixel, channel)
