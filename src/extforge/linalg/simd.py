"""This module gives kernels operations on words and on vectors of 256 bits.

They are written in LLVM's generic vector type, which LLVM lowers to whatever the CPU has. Arrays
must be C-contiguous, and are indexed as if flat, with no wrap-around for negative indices.
"""

import operator
from collections.abc import Callable
from typing import Any, Protocol

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from extforge.arrays import Words

VECTOR_WORDS = 4

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, VECTOR_WORDS)
_PAIR = ir.VectorType(_WORD, 2)


class Vector(Protocol):
    """A vector is four 64-bit words in a register. Shifts act on each word, by 0 to 63 places."""

    def __xor__(self, other: "Vector") -> "Vector": ...
    def __and__(self, other: "Vector") -> "Vector": ...
    def __lshift__(self, places: int) -> "Vector": ...
    def __rshift__(self, places: int) -> "Vector": ...


class _VectorType(types.Type):  # type: ignore[misc]
    """This is Numba's type for a `Vector`."""


_vector = _VectorType("extforge_vector")
register_model(_VectorType)(lambda manager, type_: models.PrimitiveModel(manager, type_, _VECTOR))


def vector_address(
    context: Any, builder: Any, signature: Any, args: Any, array_at: int = 0, vector: Any = _VECTOR
) -> Any:
    """Emit the address for an intrinsic that has an array argument, and an index after it."""
    array = context.make_array(signature.args[array_at])(context, builder, args[array_at])
    index = args[array_at + 1]
    if numba.config.BOUNDSCHECK:
        for end in (0, vector.count - 1):
            cgutils.do_boundscheck(context, builder, builder.add(index, _WORD(end)), array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), vector.as_pointer())


def _load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(vector_address(context, builder, signature, args), align=8)

    return _vector(array, types.int64), emit


def _store(_: Any, array: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], vector_address(context, builder, signature, args), align=8)

    return types.void(array, types.int64, _vector), emit


def _spread(builder: Any, words: list[Any]) -> Any:
    vector = _VECTOR(None)
    for place, word in enumerate(words):
        vector = builder.insert_element(vector, word, _WORD(place))
    return vector


def _from_words(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    signature = _vector(*[types.uint64] * VECTOR_WORDS)
    return signature, lambda context, builder, signature, args: _spread(builder, args)


def _define(operation: Any, instruction: str, right_type: Any) -> None:
    def lower(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            other = args[1] if right_type == _vector else _spread(builder, [args[1]] * VECTOR_WORDS)
            return getattr(builder, instruction)(args[0], other)

        return _vector(_vector, right_type), emit

    lower.__name__ = instruction
    lowered = intrinsic(lower)

    def choose(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return lowered(left, right)

        return apply if left == _vector else None

    overload(operation, inline="always")(choose)


_define(operator.xor, "xor", _vector)
_define(operator.and_, "and_", _vector)
_define(operator.lshift, "shl", types.int64)
_define(operator.rshift, "lshr", types.int64)


def _counter(instruction: str, *flags: Any) -> Any:
    def lower(_: Any, word: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(args[0], *flags)

        return types.int64(types.uint64), emit

    return intrinsic(lower)


def _row_at(_: Any, rows: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if signature.args[0] == types.int64:
            return builder.mul(*args)
        starts = context.make_array(rows)(context, builder, args[0])
        if numba.config.BOUNDSCHECK:
            cgutils.do_boundscheck(context, builder, args[1], starts.nitems)
        return builder.load(builder.gep(starts.data, [args[1]]))

    return types.uint64(rows if isinstance(rows, types.Array) else types.int64, types.uint64), emit


def _add_pair(_: Any, target: Any, to: Any, source: Any, at: Any, shift: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def pair(low: Any, high: Any) -> Any:
            return builder.insert_element(
                builder.insert_element(_PAIR(None), low, _WORD(0)), high, _WORD(1)
            )

        def address(array_at: int, step: int) -> Any:
            moved = [*args[: array_at + 1], builder.add(args[array_at + 1], _WORD(step))]
            return vector_address(context, builder, signature, moved, array_at, _PAIR)

        low, high = (builder.load(address(2, step), align=8) for step in (0, 1))
        right = pair(args[4], args[4])
        high = builder.shl(builder.add(high, high), builder.sub(_PAIR([63, 63]), right))
        value = builder.and_(builder.or_(builder.lshr(low, right), high), pair(_WORD(-1), args[5]))
        into = address(0, 0)
        builder.store(builder.xor(builder.load(into, align=8), value), into, align=8)

    return types.void(target, types.int64, source, types.int64, types.int64, types.uint64), emit


row_at: Callable[[Any, np.uint64], np.uint64] = intrinsic(_row_at)
"""Return where a row begins, given either the rows' stride or an array of their beginnings."""
add_pair: Callable[[Words, Any, Words, Any, int, np.uint64], None] = intrinsic(_add_pair)
"""(target, to, source, at, shift, mask) adds 128 bits from `shift` on, the second word masked."""
as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Convert to a signed word. In a kernel, `int` leaves an unsigned type as it is."""
load: Callable[[Words, int], Vector] = intrinsic(_load)
store: Callable[[Words, int, Vector], None] = intrinsic(_store)
from_words: Callable[[Any, Any, Any, Any], Vector] = intrinsic(_from_words)
count_ones: Callable[[Any], int] = _counter("ctpop")
trailing_zeros: Callable[[Any], int] = _counter("cttz", ir.IntType(1)(0))
leading_zeros: Callable[[Any], int] = _counter("ctlz", ir.IntType(1)(0))
