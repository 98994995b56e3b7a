"""Vectors of numbers as values in kernels, so that code for one row serves many at once.

Numba vectorises loops only at times, and never with masks. These few operations always become
vector instructions, of whatever width the processor has. A *mask* is an unsigned integer with one
bit per lane. Vectors add, subtract and multiply, with one another or with a number. Indices are
tuples that name the first element; they are not checked, and the array's last axis must be contiguous.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

ROWS = 64  # lanes of a vector that holds one number for each of several rows
FEW = 16  # the same, but short enough that a few such vectors stay in registers
CELLS = 8  # lanes of a vector that holds several numbers of one row

Vector = Any


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


extending.register_model(_Lanes)(_Model)


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    made: Callable[..., Any] = extending.intrinsic(definition)
    return made


def _pointer(context: Any, builder: Any, kinds: Any, values: Any, lanes: _Lanes) -> Any:
    array = context.make_array(kinds[0])(context, builder, values[0])
    parts = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
    first = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return builder.bitcast(first, context.get_value_type(lanes).as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: _Lanes) -> Any:
    """A vector as it is, or a number in every lane."""
    if isinstance(kind, _Lanes):
        return value
    empty, int32 = context.get_value_type(lanes)(ir.Undefined), ir.IntType(32)
    first = builder.insert_element(empty, context.cast(builder, value, kind, lanes.dtype), int32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(int32, lanes.count)(None))


def _widest(*kinds: Any) -> _Lanes:
    return next((kind for kind in kinds if isinstance(kind, _Lanes)), _Lanes(types.float64, ROWS))


def _loader(count: int) -> Callable[..., Any]:
    def load(typing: Any, array: Any, index: Any) -> Any:
        lanes = _Lanes(array.dtype, count)

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(_pointer(context, builder, signature.args, values, lanes), align=1)

        return lanes(array, index), build

    return _intrinsic(load)


rows_at = _loader(ROWS)
few_at = _loader(FEW)
cells_at = _loader(CELLS)


@_intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector into an array."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, signature.args, values, vector), align=1)

    return (types.void(array, index, vector), build) if vector.dtype == array.dtype else None


@_intrinsic
def add_to(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Add a vector of floats into an array."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = _pointer(context, builder, signature.args, values, vector)
        builder.store(
            builder.fadd(builder.load(place, align=1), values[2], flags=["contract"]), place, align=1
        )

    return (types.void(array, index, vector), build) if vector.dtype == array.dtype else None


@_intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    """Choose by a mask, lane by lane. Two numbers give a vector of ``ROWS`` floats."""
    lanes = _widest(yes, no)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.trunc(context.cast(builder, values[0], mask, types.uint64), ir.IntType(lanes.count))
        flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), lanes.count))
        options = (_spread(context, builder, values[k], signature.args[k], lanes) for k in (1, 2))
        return builder.select(flags, *options)

    return lanes(mask, yes, no), build


@_intrinsic
def like(typing: Any, vector: Any, number: Any) -> Any:
    """A vector of the same kind, with the number in every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[1], number, vector)

    return vector(vector, number), build


def _mask(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(64))


def _comparer(relation: str) -> Callable[..., Any]:
    def compare(typing: Any, vector: Any, number: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            flags = builder.fcmp_ordered(
                relation, values[0], _spread(context, builder, values[1], number, vector)
            )
            return _mask(builder, flags)

        return types.uint64(vector, number), build

    return _intrinsic(compare)


# The mask of the lanes that compare so with a number. NaN is in neither.
at_most = _comparer("<=")
above = _comparer(">")


@_intrinsic
def lacking(typing: Any, vector: Any, bits: Any) -> Any:
    """The mask of the lanes of whole numbers that have none of these bits."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = builder.and_(values[0], _spread(context, builder, values[1], bits, vector))
        return _mask(builder, builder.icmp_unsigned("==", common, common.type(None)))

    return types.uint64(vector, bits), build


@_intrinsic
def lane_sum(typing: Any, vector: Any) -> Any:
    """The sum of a vector's floats, in the same order on every processor."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, int32 = values[0], ir.IntType(32)
        while half := total.type.count // 2:
            sides = (ir.VectorType(int32, half)(list(range(k, k + half))) for k in (0, half))
            total = builder.fadd(*(builder.shuffle_vector(total, total, side) for side in sides))
        return builder.extract_element(total, int32(0))

    return vector.dtype(vector), build


@_intrinsic
def count_bits(typing: Any, mask: Any) -> Any:
    """The number of set bits of a 64-bit mask."""
    return types.int64(types.uint64), lambda context, builder, signature, values: builder.ctpop(values[0])


@_intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The position of the lowest set bit of a 64-bit mask that is not zero."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.uint64), build


def _define(symbol: Callable[..., Any], for_integers: str, for_floats: str) -> None:
    def result(first: Any, second: Any) -> Any:
        return _widest(first, second) if isinstance(first, _Lanes) or isinstance(second, _Lanes) else None

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = signature.return_type
        both = [_spread(context, builder, *pair, lanes) for pair in zip(values, signature.args, strict=True)]
        if isinstance(lanes.dtype, types.Integer):
            return getattr(builder, for_integers)(*both)
        return getattr(builder, for_floats)(*both, flags=["contract"])

    extending.type_callable(symbol)(lambda typing: result)
    for pair in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        extending.lower_builtin(symbol, *pair)(build)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.or_, "or_", "")
