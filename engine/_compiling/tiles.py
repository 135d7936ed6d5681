"""A convolution's tile: the running sums of sixteen channels at several pixels, all held in registers.

Like simd.py this is portable LLVM IR. A pixel's sums are one AVX-512 register, two of AVX2 or four of NEON, so only
the number of pixels that fit depends on the processor. The results are the same on all.
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

from .simd import VectorType, address_of, dot_of_pairs, read_elements, select, shuffle

CHANNELS = 16
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
PIXELS = 8 if "+avx512bw" in _FEATURES else 4  # eight registers of sums hide the multiplier's latency

_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_SUMS, _SHORTS = ir.VectorType(_I32, CHANNELS), ir.VectorType(_I16, CHANNELS)
_sums = VectorType(types.int32, _SUMS)


def _starter(n_pixels: int) -> Any:
    @intrinsic
    def start(_: Any, biases: Any, index: Any) -> Any:
        """A tile in which every pixel holds the sixteen int32s at the index."""

        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            sums = read_elements(context, builder, biases, args[0], args[1], CHANNELS)
            return cgutils.pack_array(builder, [sums] * n_pixels)

        return types.UniTuple(_sums, n_pixels)(biases, types.int64), emit

    return start


start, start_one_pixel = _starter(PIXELS), _starter(1)


def _places(context: Any, builder: Any, table_type: Any, table: Any, first: Any, count: int) -> list[Any]:
    entries = (read_elements(context, builder, table_type, table, builder.add(first, _I64(n)), 1) for n in range(count))
    return [builder.bitcast(entry, _I64) for entry in entries]


def _splat(builder: Any, vector_type: Any, value: Any) -> Any:
    return shuffle(builder, builder.insert_element(vector_type(None), value, _I32(0)), [0] * CHANNELS)


@intrinsic
def accumulate(_: Any, tile: Any, weights: Any, weight: Any, inputs: Any, places: Any, pixel: Any, offset: Any) -> Any:
    """Add the products of sixteen pairs of weights with each pixel's pair of inputs, all int16.

    Pixel n's pair is at `places[pixel + n] + offset`.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        all_sums = cgutils.unpack_tuple(builder, args[0])
        pairs = builder.bitcast(read_elements(context, builder, weights, args[1], args[2], 2 * CHANNELS), _SUMS)
        updated = []
        for sums, place in zip(all_sums, _places(context, builder, places, args[4], args[5], len(tile)), strict=True):
            pair = read_elements(context, builder, inputs, args[3], builder.add(place, args[6]), 2)
            products = dot_of_pairs(builder, pairs, _splat(builder, _SUMS, builder.bitcast(pair, _I32)))
            updated.append(builder.add(sums, products))
        return cgutils.pack_array(builder, updated)

    return tile(tile, weights, types.int64, inputs, places, types.int64, types.int64), emit


@intrinsic
def store(_: Any, tile: Any, shift: Any, lowest: Any, outputs: Any, places: Any, pixel: Any, offset: Any) -> Any:
    """Shift the sums right, and write them as int16s that saturate and are no lower than `lowest`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        all_sums = cgutils.unpack_tuple(builder, args[0])
        for sums, place in zip(all_sums, _places(context, builder, places, args[4], args[5], len(tile)), strict=True):
            value = builder.ashr(sums, _splat(builder, _SUMS, args[1]))
            value = select(builder, ">", select(builder, "<", value, _SUMS(32767)), _SUMS(-32768))
            value = select(builder, ">", builder.trunc(value, _SHORTS), _splat(builder, _SHORTS, args[2]))
            address = address_of(context, builder, outputs, args[3], builder.add(place, args[6]), CHANNELS)
            builder.store(value, address, align=1)

    return types.void(tile, types.int32, types.int16, outputs, places, types.int64, types.int64), emit
