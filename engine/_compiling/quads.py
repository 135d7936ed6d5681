"""Dot products of four bytes. LLVM finds no processor's instruction for them by itself, so here they are named.

Every way gives the same sums, since inputs of at most 127 cannot saturate any of them.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config
from numba.core import cgutils, codegen

from .simd import dot_of_pairs, shuffle

CPU_FEATURES = (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
MOST_INPUT = 127
_I8, _I16, _I32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)


def add_dot_of_quads(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    """Sixteen int32 lanes. Each gains the products of its four inputs, from 0 to 127, and four signed weights."""
    if "+avx512vnni" in CPU_FEATURES:
        return _call(builder, "llvm.x86.avx512.vpdpbusd.512", sums.type, sums, inputs, weights)
    if "+avxvnni" in CPU_FEATURES:
        return _by_halves(builder, _vnni_sums, sums, inputs, weights)
    if "+avx2" in CPU_FEATURES:
        return _by_halves(builder, _avx2_sums, sums, inputs, weights)
    return _portable_sums(builder, sums, inputs, weights)


def _vnni_sums(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    return _call(builder, "llvm.x86.avx512.vpdpbusd.256", sums.type, sums, inputs, weights)


def _avx2_sums(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    as_bytes = (builder.bitcast(side, ir.VectorType(_I8, 32)) for side in (inputs, weights))
    return _add_pairs(builder, sums, _call(builder, "llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(_I16, 16), *as_bytes))


def _portable_sums(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    shorts = ir.VectorType(_I16, 2 * sums.type.count)
    inputs, weights = builder.bitcast(inputs, shorts), builder.bitcast(weights, shorts)
    low_weights = builder.ashr(builder.shl(weights, shorts(8)), shorts(8))
    low = builder.mul(builder.and_(inputs, shorts(255)), low_weights)
    high = builder.mul(builder.lshr(inputs, shorts(8)), builder.ashr(weights, shorts(8)))
    return _add_pairs(builder, sums, builder.add(low, high))


def _add_pairs(builder: Any, sums: Any, shorts: Any) -> Any:
    return builder.add(sums, dot_of_pairs(builder, builder.bitcast(shorts, sums.type), sums.type(0x10001)))


def _by_halves(builder: Any, operation: Callable[..., Any], *vectors: Any) -> Any:
    lanes = list(range(vectors[0].type.count))
    halves = lanes[: len(lanes) // 2], lanes[len(lanes) // 2 :]
    low, high = (operation(builder, *(shuffle(builder, vector, half) for vector in vectors)) for half in halves)
    return builder.shuffle_vector(low, high, ir.VectorType(_I32, len(lanes))(lanes))


def _call(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)
