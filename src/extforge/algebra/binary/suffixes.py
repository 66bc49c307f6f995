"""This module moves the last letters of monomials onto the generators, at p = 2.

A *suffix* is a monomial v in the last few letters. As f(u·v·g) = u·(v·f(g)), the *multiples* v·g
can stand in for the generators, and Horner's rule needs only the letters before. Its nodes are then
smaller by up to a factor of two for each letter, and there are that many more generators.

The multiples of one degree are listed by their suffixes, with the rightmost letter least
significant. So those that begin with a letter are that letter times the first of a lower degree.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.binary.lanes import coefficient_starts, row_words
from extforge.algebra.binary.planes import PLANE
from extforge.algebra.free import Coefficients, FreeMap
from extforge.algebra.horner_plan import Alphabet
from extforge.algebra.multiplication_tables import LeftTables
from extforge.arrays import Bytes, Ints, Words
from extforge.jit import helper, routine
from extforge.linalg.binary.bits import low_bits
from extforge.linalg.simd import bit_adder

_add_bits = bit_adder(1, 2)


class Suffixes(NamedTuple):
    """These are the letters that are moved, from the right, with the numbers of multiples."""

    numbers: Ints
    degrees: Ints
    counts: Ints
    """[j, degree] is the number of multiples whose suffixes are in the first j of these letters."""


class Values(NamedTuple):
    """These are the v·f(g) on one generator of the target.

    From starts[degree] on, each Milnor element has a row of words, with a bit for each multiple.
    """

    words: Words
    planes: Bytes
    """The same memory, as bytes."""
    starts: Ints


@routine
def suffixes_of(letters: Alphabet, moved: int, counts: Ints, t: int) -> Suffixes:
    """Return the suffixes in so many letters, for the generators through degree t."""
    numbers, degrees = np.empty(moved, np.int64), np.empty(moved, np.int64)
    multiples = np.empty((moved + 1, t + 1), np.int64)
    for degree in range(t + 1):
        multiples[0, degree] = counts[degree]
    for j in range(moved):
        numbers[j], degrees[j] = letters.numbers[-1 - j], letters.degrees[-1 - j]
        for degree in range(t + 1):
            lower = multiples[j, degree - degrees[j]] if degree >= degrees[j] else 0
            multiples[j + 1, degree] = multiples[j, degree] + lower
    return Suffixes(numbers, degrees, multiples)


@routine
def prefixes_of(letters: Alphabet, moved: int) -> Alphabet:
    """Return an alphabet without its last letters."""
    kept = len(letters.numbers) - moved
    return Alphabet(
        letters.numbers[:kept], letters.degrees[:kept], letters.counts[: kept + 1], letters.width,
        letters.letter_of_bit,
    )  # fmt: skip


@helper
def _copy_lanes(target: Words, to: int, source: Words, at: int, first: int, lanes: int) -> None:
    for word in range((lanes + 63) >> 6):
        _add_bits(target, to + word, source, at + word, first, lanes - 64 * word)


@routine
def on_multiples(letters: Alphabet, suffixes: Suffixes, x: Coefficients, low: int) -> Coefficients:
    """Rewrite x on the multiples, without its terms on generators of degree less than `low`."""
    for j in range(len(suffixes.numbers)):
        last, step = len(letters.numbers) - j, suffixes.degrees[j]
        before, after = letters.counts[last], letters.counts[last - 1]
        starts = coefficient_starts(after, suffixes.counts[j + 1], x.t)
        words = np.zeros(starts[-1] + 1, np.uint64)
        for degree in range(low, x.t + 1):
            n, count = x.t - degree, suffixes.counts[j, degree]
            for generator in range(count):
                at = x.starts[degree] + generator * row_words(before[n])
                to = starts[degree] + generator * row_words(after[n])
                _copy_lanes(words, to, x.words, at, 0, after[n])
                if n >= step:
                    place = suffixes.counts[j, degree + step] + generator
                    to = starts[degree + step] + place * row_words(after[n - step])
                    # A round's padding is left behind.
                    lanes = min(before[n] - after[n], after[n - step])
                    _copy_lanes(words, to, x.words, at, after[n], lanes)
        x = Coefficients(x.sizes, x.t, starts, words)
    return x


@helper
def value_words(suffixes: Suffixes, degree: int) -> int:
    """Count the words in a row of `Values`."""
    return int(suffixes.counts[-1, degree] + 63) >> 6


@helper
def lay_out_values(dims: Ints, suffixes: Suffixes, low: int, high: int, starts: Ints) -> int:
    """Place the values in these degrees, on a generator of the lowest, and count their words."""
    starts[low] = 0
    for degree in range(low, high):
        starts[degree + 1] = starts[degree] + dims[degree - low] * value_words(suffixes, degree)
    return int(starts[max(low, high)])


@helper
def _add_shifted(
    terms: Words, target: Words, stride: int, to: int, source: Words, step: int, bits: int
) -> None:
    """For each term of a table, add the first bits of its input to its output, from bit `to` on."""
    done = 0
    while done < bits:
        size = min(bits - done, 64 - (done & 63), 64 - (to + done & 63))
        right, left, mask = np.uint64(done & 63), np.uint64(to + done & 63), low_bits(size)
        outputs, inputs = target[to + done >> 6 :], source[done >> 6 :]
        for term in terms:
            value = inputs[(term >> np.uint64(32)) * np.uint64(step)] >> right & mask
            outputs[(term & np.uint64(0xFFFFFFFF)) * np.uint64(stride)] ^= value << left
        done += size


@helper
def make_values(
    dims: Ints, tables: LeftTables, suffixes: Suffixes, f: FreeMap, cursors: Ints,
    target_degree: int, degree: int, values: Values,
) -> None:  # fmt: skip
    """Make the values of one degree from the lower ones, and from f's planes at the cursor."""
    stride, start, n = value_words(suffixes, degree), values.starts[degree], degree - target_degree
    target = values.words[start : values.starts[degree + 1]]
    target[:] = 0
    if cursors[degree] < f.lengths[degree]:
        for plane in range((f.counts[degree] + PLANE - 1) // PLANE):
            own = f.planes[f.starts[degree] + plane * f.lengths[degree] + cursors[degree] :]
            for i in range(dims[n]):
                values.planes[np.uint64(8 * (start + i * stride) + plane)] = own[np.uint64(i)]
    for j in range(len(suffixes.numbers)):
        letter, lower = suffixes.numbers[j], degree - suffixes.degrees[j]
        if n >= suffixes.degrees[j]:
            terms = tables.words[tables.spans[letter, n, 0] : tables.spans[letter, n, 1]]
            source, step = values.words[values.starts[lower] :], value_words(suffixes, lower)
            to, bits = suffixes.counts[j, degree], suffixes.counts[j, lower]
            _add_shifted(terms, target, stride, to, source, step, bits)
