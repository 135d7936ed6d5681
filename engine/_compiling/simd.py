"""Eight-lane vectors for kernels.

LLVM does not vectorise gathers or 16-bit dot products from plain loops, so kernels spell them out. The operations
are portable LLVM IR: they become AVX2 or NEON where those exist, and narrower code elsewhere.

Arrays must be C-contiguous and are indexed flat. `NUMBA_BOUNDSCHECK=1` checks these accesses too.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_INTS, _FLOATS = ir.VectorType(_I32, LANES), ir.VectorType(ir.FloatType(), LANES)


class VectorType(types.Type):
    def __init__(self, scalar: Any, lowered: Any) -> None:
        self.scalar, self.lowered = scalar, lowered
        super().__init__(f"{scalar}x{lowered.count}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.lowered)


_floats, _ints = VectorType(types.float32, _FLOATS), VectorType(types.int32, _INTS)


def _vector_for(kind: Any) -> VectorType:
    return kind if isinstance(kind, VectorType) else _floats if isinstance(kind, types.Float) else _ints


def shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_I32, len(lanes)), lanes))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    scalar = context.cast(builder, value, kind, vector.scalar)
    return shuffle(builder, builder.insert_element(vector.lowered(None), scalar, _I32(0)), [0] * LANES)


def select(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    compare = builder.fcmp_ordered if a.type == _FLOATS else builder.icmp_signed
    return builder.select(compare(comparison, a, b), a, b)


def address_of(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int) -> Any:
    """A pointer to `count` elements from a flat index."""
    fields = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, _I64(count - 1))):
            cgutils.do_boundscheck(context, builder, end, fields.nitems)
    elements = ir.VectorType(context.get_data_type(array_type.dtype), count)
    return builder.bitcast(builder.gep(fields.data, [index]), elements.as_pointer())


def read_elements(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int) -> Any:
    return builder.load(address_of(context, builder, array_type, array, index, count), align=1)


def dot_of_pairs(builder: Any, left: Any, right: Any) -> Any:
    """The pattern that LLVM turns into a multiply-add of 16-bit pairs, for int32 vectors of any width."""
    n_shorts = 2 * left.type.count
    shorts, wide = ir.VectorType(_I16, n_shorts), ir.VectorType(_I32, n_shorts)
    products = builder.mul(*(builder.sext(builder.bitcast(side, shorts), wide) for side in (left, right)))
    return builder.add(*(shuffle(builder, products, list(range(first, n_shorts, 2))) for first in (0, 1)))


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """The scalar in every lane."""
    vector = _vector_for(scalar)
    return vector(scalar), lambda context, builder, _, args: _broadcast(context, builder, args[0], scalar, vector)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Eight float32s, or eight signed integers widened to 32 bits."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = read_elements(context, builder, array, args[0], args[1], LANES)
        return value if array.dtype.bitwidth == 32 else builder.sext(value, _INTS)

    return _vector_for(array.dtype)(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write eight elements. Integers are truncated to the array's width, so clamp them first."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = address_of(context, builder, array, args[0], args[1], LANES)
        narrow = ir.VectorType(context.get_data_type(array.dtype), LANES)
        builder.store(args[2] if array.dtype.bitwidth == 32 else builder.trunc(args[2], narrow), address, align=1)

    return types.void(array, types.int64, vector), emit


@intrinsic
def load_splat(_: Any, array: Any, index: Any) -> Any:
    """The 32 bits at an index in every lane: one float32, or a pair of int16s."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits = read_elements(context, builder, array, args[0], args[1], 32 // array.dtype.bitwidth)
        return _broadcast(context, builder, builder.bitcast(bits, vector.lowered.element), vector.scalar, vector)

    vector = _vector_for(array.dtype)
    return vector(array, types.int64), emit


@intrinsic
def load_pairs(_: Any, array: Any, index: Any) -> Any:
    """Sixteen int8s or int16s, as a pair of int16s in each lane."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value = read_elements(context, builder, array, args[0], args[1], 2 * LANES)
        wide = value if array.dtype.bitwidth == 16 else builder.sext(value, ir.VectorType(_I16, 2 * LANES))
        return builder.bitcast(wide, _INTS)

    return _ints(array, types.int64), emit


@intrinsic
def gather_pairs(_: Any, array: Any, indices: Any) -> Any:
    """In each lane, the 16-bit element at that lane's index (low half) and the next one (high half)."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        result = _INTS(None)
        for lane in range(LANES):
            index = builder.zext(builder.extract_element(args[1], _I32(lane)), _I64)
            pair = builder.bitcast(read_elements(context, builder, array, args[0], index, 2), _I32)
            result = builder.insert_element(result, pair, _I32(lane))
        return result

    return _ints(array, _ints), emit


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start fetching a cache line. It never faults, so any address is safe."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [pointer, _I32(0), _I32(2), _I32(1)])

    return types.void(types.intp), emit


@intrinsic
def dot_pairs(_: Any, left: Any, right: Any) -> Any:
    """In each lane, the dot product of two pairs of int16s. One instruction on x86 (pmaddwd)."""

    return _ints(_ints, _ints), lambda context, builder, _, args: dot_of_pairs(builder, *args)


@intrinsic
def to_floats(_: Any, vector: Any) -> Any:
    return _floats(_ints), lambda context, builder, _, args: builder.sitofp(args[0], _FLOATS)


@intrinsic
def to_ints(_: Any, vector: Any) -> Any:
    """Round towards zero. The lanes must be finite and in range."""
    return _ints(_floats), lambda context, builder, _, args: builder.fptosi(args[0], _INTS)


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        signature = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, "llvm.sqrt.v8f32"), args)

    return _floats(_floats), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value, add = args[0], builder.fadd if vector == _floats else builder.add
        for shift in (4, 2, 1):
            value = add(value, shuffle(builder, value, [lane ^ shift for lane in range(LANES)]))
        return builder.extract_element(value, _I32(0))

    return vector.scalar(vector), emit


def _lanewise(on_floats: Callable[..., Any] | None, on_ints: Callable[..., Any]) -> Any:
    """A binary operation on a vector and either a vector of its type or a scalar."""

    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        lower = on_floats if left == _floats else on_ints
        if lower is None or (isinstance(right, VectorType) and right != left):
            return None
        return left(left, right), lambda context, builder, _, args: lower(
            builder, args[0], _broadcast(context, builder, args[1], right, left)
        )

    return operation


def _bound(comparison: str) -> Any:
    return _lanewise(*[lambda builder, a, b: select(builder, comparison, a, b)] * 2)


# A NaN in the first argument gives the second.
at_least, at_most = _bound(">"), _bound("<")


def _define(symbol: Any, on_floats: str | None, on_ints: str) -> None:
    fused = (lambda builder, a, b: getattr(builder, on_floats)(a, b, flags=["contract"])) if on_floats else None
    operation = _lanewise(fused, lambda builder, a, b: getattr(builder, on_ints)(a, b))

    @overload(symbol)
    def _(left, right):  # type: ignore[no-untyped-def]  # numba wants the lambda's exact signature
        return (lambda left, right: operation(left, right)) if isinstance(left, VectorType) else None


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.and_, None, "and_")
_define(operator.rshift, None, "ashr")
