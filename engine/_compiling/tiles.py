"""A convolution's tile: the running sums of sixteen channels at several pixels, all held in registers.

A pixel's sums are one AVX-512 register, two of AVX2 or four of NEON, so only
the number of pixels that fit depends on the processor. The results are the same on all.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .quads import CPU_FEATURES, add_dot_of_quads
from .simd import VectorType, address_of, dot_of_pairs, read_elements, select, shuffle

CHANNELS = 16
GROUP_BYTES = 4  # a multiplier takes this much of a pixel's inputs at once: two int16s, or four bytes
PIXELS = 8 if "+avx512bw" in CPU_FEATURES else 4  # eight registers of sums hide the multiplier's latency

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_SUMS = ir.VectorType(_I32, CHANNELS)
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


def _accumulator(add_products: Callable[..., Any]) -> Any:
    @intrinsic
    def accumulate(_: Any, tile: Any, weights: Any, weight: Any, inputs: Any, places: Any, pixel: Any, tap: Any) -> Any:
        """Add the products of sixteen groups of weights with each pixel's group of inputs.

        Both arrays are of bytes. Pixel n's group is at `places[pixel + n] + tap`.
        """

        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            all_sums = cgutils.unpack_tuple(builder, args[0])
            groups = read_elements(context, builder, weights, args[1], args[2], GROUP_BYTES * CHANNELS)
            starts, updated = _places(context, builder, places, args[4], args[5], len(tile)), []
            for sums, start in zip(all_sums, starts, strict=True):
                group = read_elements(context, builder, inputs, args[3], builder.add(start, args[6]), GROUP_BYTES)
                repeated = _splat(builder, _SUMS, builder.bitcast(group, _I32))
                updated.append(add_products(builder, sums, repeated, builder.bitcast(groups, _SUMS)))
            return cgutils.pack_array(builder, updated)

        return tile(tile, weights, types.int64, inputs, places, types.int64, types.int64), emit

    return accumulate


add_bytes = _accumulator(add_dot_of_quads)
add_shorts = _accumulator(lambda builder, sums, *pairs: builder.add(sums, dot_of_pairs(builder, *pairs)))


def _storer(n_bytes: int) -> Any:
    narrow, highest = ir.VectorType(ir.IntType(8 * n_bytes), CHANNELS), 2 ** (8 * n_bytes - 1) - 1

    @intrinsic
    def store(_: Any, tile: Any, shifts: Any, lowest: Any, outputs: Any, places: Any, pixel: Any, channel: Any) -> Any:
        """Shift the sums right, each by its channel's count, and write them clamped from `lowest` to the highest."""

        def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
            all_sums, offset = cgutils.unpack_tuple(builder, args[0]), builder.mul(args[6], _I64(n_bytes))
            counts = read_elements(context, builder, shifts, args[1], args[6], CHANNELS)
            starts = _places(context, builder, places, args[4], args[5], len(tile))
            for sums, start in zip(all_sums, starts, strict=True):
                value = select(builder, ">", builder.ashr(sums, counts), _splat(builder, _SUMS, args[2]))
                value = builder.trunc(select(builder, "<", value, _SUMS(highest)), narrow)
                address = address_of(context, builder, outputs, args[3], builder.add(start, offset), n_bytes * CHANNELS)
                builder.store(value, builder.bitcast(address, narrow.as_pointer()), align=1)

        return types.void(tile, shifts, types.int32, outputs, places, types.int64, types.int64), emit

    return store


store_bytes, store_shorts = _storer(1), _storer(2)
