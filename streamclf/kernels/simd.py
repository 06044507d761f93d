"""Processor operations that Numba has no name for. LLVM lowers them for any CPU.

Loads and stores move a whole vector, so arrays need that many floats or `WINDOW` bytes of slack.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from streamclf.kernels.jit import if_supported

VECTOR_SIZE = 16  # floats in a vector
WINDOW = 64  # bytes compared at once

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_FLOATS = ir.VectorType(ir.FloatType(), VECTOR_SIZE)
_INTEGERS = ir.VectorType(_I32, VECTOR_SIZE)
_BYTES = ir.VectorType(ir.IntType(8), WINDOW)


class Vector(types.Type):
    """`VECTOR_SIZE` float32 values in registers. Supports +, -, * and /."""

    def __init__(self) -> None:
        super().__init__("Vector")


vector = Vector()
register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _pointer(context: Any, builder: Any, signature: Any, args: Any, to: Any, count: int) -> Any:
    """The address of `args[0][args[1]]`, as a pointer to `count` items of LLVM type `to`."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    if context.enable_boundscheck and count:
        last = builder.add(args[1], _I64(count - 1))
        cgutils.do_boundscheck(context, builder, last, array.nitems)
    return builder.bitcast(builder.gep(array.data, [args[1]]), to.as_pointer())


def _broadcast(builder: Any, value: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(ir.Undefined), value, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, kind.count)(None))


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _pointer(context, builder, signature, args, ir.IntType(8), 0)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])

    return types.void(array, types.int64), emit


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """`array[index : index + VECTOR_SIZE]` of a float32 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            _pointer(context, builder, signature, args, _FLOATS, VECTOR_SIZE), align=4
        )

    return vector(array, types.int64), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index : index + VECTOR_SIZE] = value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _pointer(context, builder, signature, args, _FLOATS, VECTOR_SIZE)
        builder.store(args[2], address, align=4)

    return types.void(array, types.int64, vector), emit


def _first_places(builder: Any, count: Any) -> Any:
    limit = _broadcast(builder, count, _INTEGERS)
    return builder.icmp_signed("<", _INTEGERS(list(range(VECTOR_SIZE))), limit)


@intrinsic
def store_first(typing: Any, array: Any, index: Any, value: Any, count: Any) -> Any:
    """As `store`, of the first `count` items. What follows them may be another thread's."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _pointer(context, builder, signature, args, _FLOATS, VECTOR_SIZE)
        operands = [args[2], address, _I32(4), _first_places(builder, args[3])]
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in operands])
        name = f"llvm.masked.store.v{VECTOR_SIZE}f32.p0"
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

    return types.void(array, types.int64, vector, types.int32), emit


@intrinsic
def to_integers(typing: Any, value: Any, limit: Any) -> Any:
    """Cut to ±limit and rounded towards zero. The result holds int32s, for `add_integers`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cut = args[0]
        for side, bound in [("<", args[1]), (">", builder.fneg(args[1]))]:
            bound = _broadcast(builder, bound, _FLOATS)
            cut = builder.select(builder.fcmp_ordered(side, cut, bound), cut, bound)
        return builder.bitcast(builder.fptosi(cut, _INTEGERS), _FLOATS)

    return vector(vector, types.float32), emit


@intrinsic
def add_integers(typing: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = builder.add(*(builder.bitcast(each, _INTEGERS) for each in args))
        return builder.bitcast(total, _FLOATS)

    return vector(vector, vector), emit


@intrinsic
def from_integers(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(builder.bitcast(args[0], _INTEGERS), _FLOATS)

    return vector(vector), emit


@intrinsic
def publish(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index] = value` in int64. A thread that observes it sees all earlier writes too."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _pointer(context, builder, signature, args, _I64, 1)
        builder.store_atomic(args[2], address, "release", 8)

    return types.void(array, types.int64, types.int64), emit


@intrinsic
def observe(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]`, as another thread may have published it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _pointer(context, builder, signature, args, _I64, 1)
        return builder.load_atomic(address, "acquire", 8)

    return types.int64(array, types.int64), emit


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """A vector with `value` in every place."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _broadcast(builder, args[0], _FLOATS)

    return vector(types.float32), emit


def _define_arithmetic(symbol: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])

        return vector(vector, vector), emit

    @overload(symbol, jit_options={"forceinline": True, **if_supported(_nrt=False)})
    def resolve(left, right):  # type: ignore[no-untyped-def]  # Numba compares the annotations
        return (lambda left, right: apply(left, right)) if left == right == vector else None


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")


@intrinsic
def square_root(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, name = ir.FunctionType(_FLOATS, [_FLOATS]), f"llvm.sqrt.v{VECTOR_SIZE}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return vector(vector), emit


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    """Item by item. A NaN in `right` stays."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args), *args)

    return vector(vector, vector), emit


@intrinsic
def first_items(typing: Any, value: Any, count: Any, padding: Any) -> Any:
    """The first `count` items of a vector, and `padding` in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kept = _first_places(builder, args[1])
        return builder.select(kept, args[0], _broadcast(builder, args[2], _FLOATS))

    return vector(vector, types.int32, types.float32), emit


def _reduction(name: str, *start: Any) -> Any:
    @intrinsic
    def reduce(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind = ir.FunctionType(ir.FloatType(), [*(each.type for each in start), _FLOATS])
            full_name = f"llvm.vector.reduce.{name}.v{VECTOR_SIZE}f32"
            function = cgutils.get_or_insert_function(builder.module, kind, full_name)
            return builder.call(function, [*start, *args], fastmath=["reassoc"])

        return types.float32(vector), emit

    return reduce


largest_item = _reduction("fmax")
sum_of_items = _reduction("fadd", ir.FloatType()(0))


@intrinsic
def split_power(typing: Any, value: Any) -> Any:
    """(2 ** n, x - n), where n is x rounded towards zero. For |x| < 126."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = builder.fptosi(args[0], _INTEGERS)
        bits = builder.shl(
            builder.add(whole, _INTEGERS([127] * VECTOR_SIZE)), _INTEGERS([23] * VECTOR_SIZE)
        )
        parts = (
            builder.bitcast(bits, _FLOATS),
            builder.fsub(args[0], builder.sitofp(whole, _FLOATS)),
        )
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector), emit


@intrinsic
def not_below(typing: Any, left: Any, right: Any) -> Any:
    """Bit i is set unless `left[i] < right[i]`, so also where either is NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered(">=", *args), ir.IntType(VECTOR_SIZE))
        return builder.zext(bits, _I64)

    return types.int64(vector, vector), emit


def _compare_bytes(relation: str, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = _pointer(context, builder, signature, args, _BYTES, WINDOW)
    window = builder.load(address, align=1)
    wanted = _broadcast(builder, args[2], _BYTES)
    return builder.bitcast(builder.icmp_unsigned(relation, window, wanted), _I64)


@intrinsic
def bytes_equal(typing: Any, data: Any, index: Any, byte: Any) -> Any:
    """Bit i is set where `data[index + i] == byte`, for i below `WINDOW`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _compare_bytes("==", context, builder, signature, args)

    return types.int64(data, types.int64, types.uint8), emit


@intrinsic
def bytes_from(typing: Any, data: Any, index: Any, least: Any) -> Any:
    """Bit i is set where `data[index + i] >= least`, for i below `WINDOW`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _compare_bytes(">=", context, builder, signature, args)

    return types.int64(data, types.int64, types.uint8), emit


@intrinsic
def copy_window(typing: Any, target: Any, at: Any, source: Any, index: Any) -> Any:
    """`target[at : at + WINDOW] = source[index : index + WINDOW]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        reading = signature.replace(args=signature.args[2:])
        window = builder.load(
            _pointer(context, builder, reading, args[2:], _BYTES, WINDOW), align=1
        )
        builder.store(window, _pointer(context, builder, signature, args, _BYTES, WINDOW), align=1)

    return types.void(target, types.int64, source, types.int64), emit


@intrinsic
def load_word(typing: Any, data: Any, index: Any) -> Any:
    """`data[index : index + 8]` as a little-endian uint64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, _I64, 8), align=1)

    return types.uint64(data, types.int64), emit


@intrinsic
def store_word(typing: Any, data: Any, index: Any, word: Any) -> Any:
    """The inverse of `load_word`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args, _I64, 8), align=1)

    return types.void(data, types.int64, types.uint64), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit; 64 if there is none."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), emit
