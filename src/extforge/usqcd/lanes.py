"""SHA-256 (FIPS 180-4) of many sites at once, with one site in each lane of a vector.

A site's message is a block or a few, so a library call for each would cost far more than its hash.
"""

from functools import reduce
from math import isqrt
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from extforge.arrays import Indices, Ints
from extforge.jit import kernel
from extforge.linalg.simd import vector_address
from extforge.usqcd.kinds import Array
from extforge.usqcd.lattice import Box

_LANES = 8
_BLOCK_WORDS = 16
_STATE_WORDS = 8

_WORD = ir.IntType(32)
_VECTOR = ir.VectorType(_WORD, _LANES)

_PRIMES = [p for p in range(2, 312) if all(p % d for d in range(2, isqrt(p) + 1))]
_INITIAL = np.array([int(p ** (1 / 2) % 1 * 2**32) for p in _PRIMES[:_STATE_WORDS]], np.uint32)
_ROUND_CONSTANTS = [int(p ** (1 / 3) % 1 * 2**32) for p in _PRIMES]


def _emit_rounds(builder: Any, state: list[Any], block: list[Any]) -> list[Any]:
    def spread(number: int) -> Any:
        return _VECTOR([_WORD(number)] * _LANES)

    def add(*terms: Any) -> Any:
        return reduce(builder.add, terms)

    def mix(x: Any, *turns: int, shift: int = 0) -> Any:
        parts = [
            builder.or_(builder.lshr(x, spread(k)), builder.shl(x, spread(32 - k))) for k in turns
        ]
        return reduce(builder.xor, [*parts, builder.lshr(x, spread(shift))] if shift else parts)

    def choose(mask: Any, ones: Any, zeros: Any) -> Any:
        return builder.xor(zeros, builder.and_(mask, builder.xor(ones, zeros)))

    a, b, c, d, e, f, g, h = state
    w = list(block)
    for i, constant in enumerate(_ROUND_CONSTANTS):
        if i >= _BLOCK_WORDS:
            early, late = mix(w[i - 15], 7, 18, shift=3), mix(w[i - 2], 17, 19, shift=10)
            w.append(add(w[i - 16], w[i - 7], early, late))
        first = add(h, spread(constant), w[i], choose(e, f, g), mix(e, 6, 11, 25))
        second = add(choose(builder.xor(a, b), c, b), mix(a, 2, 13, 22))
        a, b, c, d, e, f, g, h = add(first, second), a, b, c, add(d, first), e, f, g
    return list(map(add, state, (a, b, c, d, e, f, g, h)))


def _lower_compress(_: Any, state: Any, message: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def address(array: int, row: Any) -> Any:
            at = builder.mul(row, row.type(_LANES))
            return vector_address(
                context, builder, signature, [*args[: array + 1], at], array, _VECTOR
            )

        swap = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.bswap.v{_LANES}i32"
        )
        number = args[2].type
        homes = [address(0, number(i)) for i in range(_STATE_WORDS)]
        rows = [address(1, builder.add(args[2], number(i))) for i in range(_BLOCK_WORDS)]
        block = [builder.call(swap, [builder.load(row, align=4)]) for row in rows]
        after = _emit_rounds(builder, [builder.load(home, align=4) for home in homes], block)
        for home, word in zip(homes, after, strict=True):
            builder.store(word, home, align=4)

    return types.void(state, message, types.int64), emit


_compress = intrinsic(_lower_compress)
"""Takes each lane's state through the block that begins at a row of little-endian words."""


@kernel
def _xor_sites(sites: Indices, start: Ints, shape: Ints, message: Indices) -> Indices:
    """`message` has a row for each word and a column for each lane, with its fixed words set."""
    axes, count = len(shape), len(sites)
    total = np.zeros((_STATE_WORDS, _LANES), np.uint32)
    state, place = total.copy(), start.copy()
    body = message[2 * axes + 2 :]
    for first in range(0, count, _LANES):
        lanes = min(_LANES, count - first)
        for lane in range(lanes):
            for axis in range(axes):
                message[2 * axis + 2, lane] = place[axis]
            for axis in range(axes - 1, -1, -1):
                place[axis] += 1
                if place[axis] < start[axis] + shape[axis]:
                    break
                place[axis] = start[axis]
            for word in range(sites.shape[1]):
                body[word, lane] = sites[first + lane, word]
        for word in range(_STATE_WORDS):
            for lane in range(_LANES):
                state[word, lane] = _INITIAL[word]
        for row in range(0, len(message), _BLOCK_WORDS):
            _compress(state, message, row)
        for word in range(_STATE_WORDS):
            for lane in range(_LANES):
                total[word, lane] ^= state[word, lane] if lane < lanes else np.uint32(0)
    return total


def xor_site_digests(box: Box, sites: Array) -> bytes:
    """The XOR of SHA-256(axes, coordinates, row) over a box, whose sites are the encoded rows."""
    words = sites.view("<u4").astype(np.uint32, copy=False)
    # A kernel takes one set of types, and Numba counts a read-only array as another.
    words.flags.writeable = False
    axes = len(box.shape)
    length = 8 * (axes + 1) + 4 * words.shape[1]
    padding = b"\x80" + bytes(-(length + 9) % 64) + (8 * length).to_bytes(8)
    fixed = np.frombuffer(axes.to_bytes(length, "little") + padding, "<u4").astype(np.uint32)
    message = np.repeat(fixed[:, np.newaxis], _LANES, axis=1)
    total = _xor_sites(words, np.array(box.start, np.int64), np.array(box.shape, np.int64), message)
    return bytes(np.bitwise_xor.reduce(total, axis=1).astype(">u4"))
