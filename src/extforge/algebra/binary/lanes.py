"""This module has rows of lanes (see `horner_plan`) at p = 2, where a lane is a bit."""

from collections.abc import Callable
from typing import Any

import numpy as np

from extforge.algebra.free import Coefficients
from extforge.arrays import Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.simd import VECTOR_WORDS, as_int, bit_adder, row_at

_VECTOR_BITS = 64 * VECTOR_WORDS


@helper
def row_words(bits: int) -> int:
    """Count a row's words: short rows are tight for the cache, and long ones whole vectors."""
    if bits <= 128:
        return (bits + 63) >> 6
    return (bits + _VECTOR_BITS - 1) // _VECTOR_BITS * VECTOR_WORDS


@kernel
def coefficient_starts(lanes: Ints, counts: Ints, t: int) -> Ints:
    """Return where the rows of each degree's generators begin."""
    starts = np.zeros(t + 2, np.int64)
    for degree in range(t + 1):
        words = counts[degree] * row_words(lanes[t - degree]) if counts[degree] else 0
        starts[degree + 1] = starts[degree] + words
    return starts


def round_lanes(lanes: int) -> int:
    """Pad the lanes of a round, unless they are few, so that each run of them begins at a byte."""
    return lanes if lanes < 24 else lanes + 7 & -8


def zero_coefficients(lanes: Ints, counts: Ints, t: int, sizes: Ints) -> Coefficients:
    """Return zero coefficients, with lanes[n] lanes on a generator n below degree t."""
    starts = coefficient_starts(lanes, counts, t)
    return Coefficients(sizes, t, starts, np.zeros(starts[-1] + 1, np.uint64))


def _run_adder(words: int, loads: int, is_long: bool = False) -> Callable[..., None]:
    """Return a loop for `add_run`, which adds so many words at a time, with a `bit_adder`."""
    add = bit_adder(words, loads)

    @helper
    def add_terms(
        terms: Words, target: Words, outputs: Any, source: Words, inputs: Any, first: int, bits: int
    ) -> None:
        whole = (bits - 1) // (64 * words) * words if is_long else 0
        for term in terms:
            to = as_int(row_at(outputs, term & np.uint64(0xFFFFFFFF)))
            at = as_int(row_at(inputs, term >> np.uint64(32)))
            for word in range(0, whole, words):
                add(target, to + word, source, at + word, first, 64 * words)
            add(target, to + whole, source, at + whole, first, bits - 64 * whole)

    return add_terms


add_word_run, _add_shifted_word = _run_adder(1, 1), _run_adder(1, 2)
_add_pair, _add_shifted_pair = _run_adder(2, 1), _run_adder(2, 2)
_add_vector, _add_two, _add_three = (_run_adder(n * VECTOR_WORDS, 1) for n in (1, 2, 3))
_add_vectors, _add_shifted_vectors = (_run_adder(VECTOR_WORDS, n, is_long=True) for n in (1, 2))


@helper
def add_run(
    terms: Words, target: Words, outputs: Any, source: Words, inputs: Any, first: int, bits: int
) -> None:
    """For each term of a table, add `bits` lanes of its input, from `first` on, to its output.

    `outputs` and `inputs` place the rows, as `row_at` does. Runs that begin at a byte are fastest.
    """
    if (first & 7) + bits <= 64:
        add_word_run(terms, target, outputs, source, inputs, first, bits)
    elif bits <= 64:
        _add_shifted_word(terms, target, outputs, source, inputs, first, bits)
    elif first & 7 and bits <= 128:
        _add_shifted_pair(terms, target, outputs, source, inputs, first, bits)
    elif first & 7:
        _add_shifted_vectors(terms, target, outputs, source, inputs, first, bits)
    elif bits <= 128:
        _add_pair(terms, target, outputs, source, inputs, first, bits)
    elif bits <= _VECTOR_BITS:
        _add_vector(terms, target, outputs, source, inputs, first, bits)
    # A loop over so few vectors would take longer than their additions.
    elif bits <= 2 * _VECTOR_BITS:
        _add_two(terms, target, outputs, source, inputs, first, bits)
    elif bits <= 3 * _VECTOR_BITS:
        _add_three(terms, target, outputs, source, inputs, first, bits)
    else:
        _add_vectors(terms, target, outputs, source, inputs, first, bits)
