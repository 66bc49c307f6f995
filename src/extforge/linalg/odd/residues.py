"""This module works on sixteen residues modulo an odd prime at a time, in LLVM's vectors.

Arrays must be C-contiguous, and are indexed as if flat. Rows are padded to whole vectors.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from extforge.arrays import Bytes
from extforge.jit import helper
from extforge.linalg.simd import vector_address

LANES = 16

_BYTES, _SHORTS, _LONGS = (ir.VectorType(ir.IntType(bits), LANES) for bits in (8, 16, 32))


def _spread(builder: Any, number: Any, vector: Any) -> Any:
    first = ir.IntType(32)(0)
    single = builder.insert_element(vector(None), builder.trunc(number, vector.element), first)
    return builder.shuffle_vector(single, single, _LONGS(None))


def _add_multiple(
    _: Any, target: Any, to: Any, source: Any, at: Any, factor: Any, lanes: Any, prime: Any,
    reciprocal: Any,
) -> Any:  # fmt: skip
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into, out_of = (
            vector_address(context, builder, signature, args, i, _BYTES) for i in (0, 2)
        )
        factor, lanes, prime, reciprocal = (_spread(builder, arg, _SHORTS) for arg in args[4:])
        is_used = builder.icmp_signed("<", _SHORTS(list(range(LANES))), lanes)
        old, new = (builder.zext(builder.load(row, align=1), _SHORTS) for row in (into, out_of))
        total = builder.add(old, builder.mul(new, builder.select(is_used, factor, _SHORTS(None))))
        # Barrett's estimate of the quotient is short by at most one.
        scaled = builder.mul(builder.zext(total, _LONGS), builder.zext(reciprocal, _LONGS))
        quotient = builder.trunc(builder.lshr(scaled, _LONGS([16] * LANES)), _SHORTS)
        rest = builder.sub(total, builder.mul(quotient, prime))
        less = builder.sub(rest, prime)
        reduced = builder.select(builder.icmp_unsigned("<", less, rest), less, rest)
        builder.store(builder.trunc(reduced, _BYTES), into, align=1)

    return types.void(target, types.int64, source, *[types.int64] * 5), emit


def _subtract(_: Any, target: Any, to: Any, source: Any, at: Any, prime: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into, out_of = (
            vector_address(context, builder, signature, args, i, _BYTES) for i in (0, 2)
        )
        old, new = builder.load(into, align=1), builder.load(out_of, align=1)
        is_short = builder.icmp_unsigned("<", old, new)
        borrowed = builder.select(is_short, _spread(builder, args[4], _BYTES), _BYTES(None))
        builder.store(builder.add(builder.sub(old, new), borrowed), into, align=1)

    return types.void(target, types.int64, source, types.int64, types.int64), emit


add_vector: Callable[[Bytes, int, Bytes, int, int, int, int, int], None] = intrinsic(_add_multiple)
"""(target, to, source, at, factor, lanes, prime, ⌊2¹⁶ / prime⌋), on the first `lanes` only."""
subtract_vector: Callable[[Bytes, int, Bytes, int, int], None] = intrinsic(_subtract)
"""(target, to, source, at, prime)."""


@helper
def padded(length: int) -> int:
    """Round a length up to whole vectors."""
    return length + LANES - 1 & -LANES


@helper
def reciprocal_of(prime: int) -> int:
    """Return the fixed-point reciprocal that `add_vector` needs."""
    return (1 << 16) // prime


@helper
def add_row(target: Bytes, source: Bytes, factor: int, prime: int) -> None:
    """Add a multiple of a row of whole vectors."""
    reciprocal = reciprocal_of(prime)
    for at in range(0, len(source), LANES):
        add_vector(target, at, source, at, factor, LANES, prime, reciprocal)


@helper
def divide(dividend: int, divisor: int, prime: int) -> int:
    """Return a quotient modulo p. With p = k·d + r, 1/d is −k/r, and r is smaller than d."""
    while dividend and divisor > 1:
        dividend, divisor = dividend * (prime - prime // divisor) % prime, prime % divisor
    return dividend
