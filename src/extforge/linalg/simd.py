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

from extforge.arrays import Bytes, Words

VECTOR_WORDS = 4
VECTOR_BYTES = 8 * VECTOR_WORDS

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, VECTOR_WORDS)


class Vector(Protocol):
    """A vector is four 64-bit words in a register."""

    def __xor__(self, other: "Vector") -> "Vector": ...

    def __and__(self, other: "Vector") -> "Vector": ...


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
        entries = vector.count * vector.element.width // signature.args[array_at].dtype.bitwidth
        for end in (0, entries - 1):
            cgutils.do_boundscheck(context, builder, builder.add(index, _WORD(end)), array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), vector.as_pointer())


def _load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(vector_address(context, builder, signature, args), align=1)

    return _vector(array, types.int64), emit


def _store(_: Any, array: Any, at: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], vector_address(context, builder, signature, args), align=1)

    return types.void(array, types.int64, _vector), emit


def _zero(_: Any) -> Any:
    return _vector(), lambda *_: _VECTOR(None)


def _define(operation: Any, instruction: str) -> None:
    """Let an operator of Python's act on vectors."""

    def lower(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args)

        return _vector(_vector, _vector), emit

    def choose(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return lowered(left, right)

        return apply if left == _vector else None

    lowered = intrinsic(lower)
    overload(operation, inline="always")(choose)


_define(operator.xor, "xor")
_define(operator.and_, "and_")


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


def _spread(builder: Any, words: list[Any]) -> Any:
    vector = ir.VectorType(_WORD, len(words))(None)
    for place, word in enumerate(words):
        vector = builder.insert_element(vector, word, _WORD(place))
    return vector


def _low_bits(builder: Any, count: Any, words: int) -> Any:
    masks = []
    for word in range(words):
        rest = builder.sub(count, _WORD(64 * word))
        rest = builder.select(builder.icmp_signed("<", rest, _WORD(0)), _WORD(0), rest)
        mask = builder.sub(builder.shl(_WORD(1), rest), _WORD(1))
        masks.append(builder.select(builder.icmp_signed("<", rest, _WORD(64)), mask, _WORD(-1)))
    return _spread(builder, masks)


def bit_adder(words: int, loads: int) -> Callable[[Words, Any, Words, Any, int, int], None]:
    """Return `add(target, to, source, at, first, count)`, which adds to so many words at `to`.

    It adds at most `count` bits, which begin `first` bits after the word `at`. With one of `loads`,
    each word's bits must lie in the eight bytes from its first, and with two they need not.
    """
    vector = ir.VectorType(_WORD, words)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first, count = args[4:]
        row = vector_address(context, builder, signature, args, 2, vector)
        start = builder.gep(
            builder.bitcast(row, cgutils.voidptr_t), [builder.lshr(first, _WORD(3))]
        )
        low, high = (builder.bitcast(builder.gep(start, [_WORD(i)]), row.type) for i in (0, 1))
        value, shift = builder.load(low, align=1), builder.and_(first, _WORD(7))
        if words == 1 or loads == 2:
            value = builder.lshr(value, _spread(builder, [shift] * words))
        if loads == 2:
            left = _spread(builder, [builder.sub(_WORD(8), shift)] * words)
            value = builder.or_(value, builder.shl(builder.load(high, align=1), left))
        value = builder.and_(value, _low_bits(builder, count, words))
        into = vector_address(context, builder, signature, args, 0, vector)
        builder.store(builder.xor(builder.load(into, align=8), value), into, align=8)

    def lower(_: Any, target: Any, to: Any, source: Any, at: Any, first: Any, count: Any) -> Any:
        return types.void(target, types.int64, source, *[types.int64] * 3), emit

    adder: Callable[[Words, Any, Words, Any, int, int], None] = intrinsic(lower)
    return adder


def row_copier(words: int, is_added: bool) -> Callable[[Words, Any, Words, Any], None]:
    """Return `copy(target, to, source, at)`, which copies so many words, or else adds them."""
    vector = ir.VectorType(_WORD, words)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into, row = (vector_address(context, builder, signature, args, i, vector) for i in (0, 2))
        value = builder.load(row, align=8)
        if is_added:
            value = builder.xor(builder.load(into, align=8), value)
        builder.store(value, into, align=8)

    def lower(_: Any, target: Any, to: Any, source: Any, at: Any) -> Any:
        return types.void(target, types.int64, source, types.int64), emit

    copier: Callable[[Words, Any, Words, Any], None] = intrinsic(lower)
    return copier


row_at: Callable[[Any, np.uint64], np.uint64] = intrinsic(_row_at)
"""Return where a row begins, given either the rows' stride or an array of their beginnings."""
as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Convert to a signed word. In a kernel, `int` leaves an unsigned type as it is."""
load: Callable[[Words | Bytes, int], Vector] = intrinsic(_load)
store: Callable[[Words | Bytes, int, Vector], None] = intrinsic(_store)
zero: Callable[[], Vector] = intrinsic(_zero)
count_ones: Callable[[Any], int] = _counter("ctpop")
trailing_zeros: Callable[[Any], int] = _counter("cttz", ir.IntType(1)(0))
leading_zeros: Callable[[Any], int] = _counter("ctlz", ir.IntType(1)(0))
