"""This module converts from monomials to the Milnor basis at p = 2.

It is Horner's rule (see `horner_plan`) for the identity map, where most of each node is zero. The
letters after the k-th in the algebra's order span a sub-Hopf algebra. So if the last letter of u is
the k-th, and is not in B, then w_u lies in that subalgebra. An element's *level* is the number of
its first letter, and the subalgebra is the span of the levels above k. A node's row is therefore
only as long as its level needs, and a letter's table has only the inputs of a higher level.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.binary.lanes import add_run, row_words
from extforge.algebra.free import Coefficients, batch_words, dimension, first_element
from extforge.algebra.horner_plan import Alphabet, Plan, plan_of_degree
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.multiplication_tables import LeftTables
from extforge.algebra.profiles import Letter
from extforge.algebra.scratch import Scratch
from extforge.arrays import Bytes, Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.binary.bits import low_bits
from extforge.linalg.simd import VECTOR_WORDS


class _Tables(NamedTuple):
    """These are the letters' tables, whole and cut down to the inputs of a higher level."""

    whole: LeftTables
    first_cut: int
    """Letters before this one are not cut down, and no level is lower."""
    terms: Words
    spans: Ints
    levels: Bytes
    """From starts[n] on, the level of each element of degree n."""
    starts: Ints


def _levels(basis: MilnorBasis, letters: list[Letter]) -> Bytes:
    degrees = np.repeat(np.arange(len(basis.dims)), basis.dims)
    tails = np.arange(len(degrees)) - basis.starts[degrees] + basis.firsts[degrees]
    of_tail = np.full(len(basis.keys), len(letters), np.uint8)
    of_r1 = np.full(len(basis.dims), len(letters), np.uint8)
    for number, (power, slot, _) in reversed(list(enumerate(letters))):
        if slot == 1:
            of_r1[np.arange(len(of_r1)) >> power & 1 > 0] = number
        else:
            of_tail[basis.exponents[:, slot] >> power & 1 > 0] = number
    levels: Bytes = np.minimum(of_tail[tails], of_r1[degrees - basis.weights[tails]])
    return levels


@kernel
def _cut_down(
    whole: LeftTables, degrees: Ints, first: int, levels: Bytes, starts: Ints, terms: Words,
    spans: Ints,
) -> int:  # fmt: skip
    """Count the terms whose input has a higher level than the letter, and list as many as fit."""
    count = 0
    for letter in range(first, len(degrees)):
        for n in range(degrees[letter], spans.shape[1]):
            inputs, spans[letter, n, 0] = levels[starts[n - degrees[letter]] :], count
            for term in whole.words[whole.spans[letter, n, 0] : whole.spans[letter, n, 1]]:
                if count < len(terms):
                    terms[count] = term
                count += inputs[term >> np.uint64(32)] > letter
            spans[letter, n, 1] = count
    return count


class Conversion:
    """This is `backend.MilnorConversion` at p = 2."""

    def __init__(
        self, basis: MilnorBasis, letters: list[Letter], whole: LeftTables, scratch: Scratch
    ) -> None:
        # Letters of the highest powers would keep most of their terms, and so cost much memory.
        first = sum(6 << letter.power > len(basis.dims) for letter in letters)
        levels, spans = _levels(basis, letters).clip(first), np.zeros_like(whole.spans)
        given = whole, np.array([a.degree for a in letters], np.int64), first, levels, basis.starts
        terms = np.empty(_cut_down(*given, np.empty(0, np.uint64), spans), np.uint64)
        _cut_down(*given, terms, spans)
        self._tables = _Tables(whole, first, terms, spans, levels, basis.starts)
        self._scratch = scratch
        runs = np.split(levels, basis.starts[1:-1])
        self._sizes = np.array([np.bincount(run, minlength=len(letters) + 1) for run in runs])
        """[n, level] is the number of elements."""

    def __call__(
        self, rows: Ints, letters: Alphabet, inner: int, counts: Ints, x: Coefficients, low: int,
        high: int,
    ) -> tuple[int, Words]:  # fmt: skip
        given = self._tables, rows, letters, inner, counts, x, low, high
        return self._scratch.run(_to_milnor, *given)

    def room_bytes(self, letters: Alphabet, inner: int, degree: int) -> int:
        return 8 * _room_words(self._sizes, letters, inner, degree)


@helper
def _row_widths(letters: Alphabet, inner: int, degree: int, lanes: int, widths: Ints) -> None:
    """Count the words in a node's rows of each level."""
    before = inner
    for level in range(len(widths)):
        while before < len(letters.numbers) and letters.numbers[before] < level:
            before += 1
        widths[level] = row_words(min(lanes, letters.counts[before, degree]))


@kernel
def _room_words(sizes: Ints, letters: Alphabet, inner: int, top: int) -> int:
    """Count the words of the nodes, and one for each row's start."""
    plan, widths = plan_of_degree(letters, top, np.bool_(False)), np.empty(sizes.shape[1], np.int64)
    words = 0
    for node in plan.nodes:
        _row_widths(letters, inner, node[0], node[1], widths)
        for level in range(len(widths)):
            words += sizes[top - node[0], level] * (widths[level] + 1)
    return words


@kernel
def _row_starts(tables: _Tables, letters: Alphabet, inner: int, plan: Plan, top: int) -> Ints:
    """Return where each row of the nodes begins, in the order of `levels`, and their end."""
    places, used = np.empty(tables.starts[top + 1] + 1, np.int64), 0
    widths = np.empty(len(letters.numbers) + 1, np.int64)
    for node in range(len(plan.nodes) - 1, -1, -1):
        degree = plan.nodes[node, 0]
        _row_widths(letters, inner, degree, plan.nodes[node, 1], widths)
        for at in range(tables.starts[top - degree], tables.starts[top - degree + 1]):
            places[np.uint64(at)], used = used, used + widths[tables.levels[np.uint64(at)]]
    places[-1] = used
    return places


@helper
def _gather(
    tables: _Tables, letters: Alphabet, inner: int, plan: Plan, node: int, top: int, places: Ints,
    words: Words,
) -> None:  # fmt: skip
    """Add P·w_(uP) to w_u, for every letter P and every u of a node."""
    n, whole = top - plan.nodes[node, 0], tables.whole
    for edge in range(plan.edge_starts[node], plan.edge_starts[node + 1]):
        letter, first, bits = plan.edges[edge, 0], plan.edges[edge, 2], plan.edges[edge, 3]
        degree = plan.nodes[plan.edges[edge, 1], 0]
        if letter < tables.first_cut or first < letters.counts[inner, degree]:
            terms = whole.words[whole.spans[letter, n, 0] : whole.spans[letter, n, 1]]
        else:
            terms = tables.terms[tables.spans[letter, n, 0] : tables.spans[letter, n, 1]]
        outputs, inputs = places[tables.starts[n] :], places[tables.starts[top - degree] :]
        add_run(terms, words, outputs, words, inputs, first, bits)


@kernel
def _to_milnor(
    tables: _Tables, rows: Ints, letters: Alphabet, inner: int, counts: Ints, x: Coefficients,
    low: int, high: int, room: Words,
) -> tuple[int, Words, int]:  # fmt: skip
    t, offset, width = x.t, 0, batch_words(x.sizes)
    first = width * dimension(rows, counts, t, low)
    batch = np.zeros(width * dimension(rows, counts, t, high) - first, np.uint64)
    for degree in range(low, high):
        if counts[degree] == 0:
            continue
        top = t - degree
        if not x.words[x.starts[degree] : x.starts[degree + 1]].any():
            offset += counts[degree] * rows[top]
            continue
        plan = plan_of_degree(letters, top, np.bool_(False))
        places = _row_starts(tables, letters, inner, plan, top)
        # Shifted loads reach a little past the last row.
        size, stride = places[-1] + 2 * VECTOR_WORDS, row_words(letters.counts[-1, top])
        if size > len(room):
            return first, batch, size
        for generator in range(counts[degree]):
            room[:size] = 0
            for word in range(stride):
                room[word] = x.words[x.starts[degree] + generator * stride + word]
            for node in range(len(plan.nodes) - 1, -1, -1):
                _gather(tables, letters, inner, plan, node, top, places, room)
                shift, mask = plan.nodes[node, 0], low_bits(plan.nodes[node, 3])
                if mask:
                    word, element = divmod(first_element(x.sizes, shift), 64)
                    n, own = top - shift, batch[offset * width + word :]
                    for i, at in enumerate(places[tables.starts[n] : tables.starts[n + 1]]):
                        entries = room[np.uint64(at)] & mask
                        own[np.uint64(i * width)] ^= entries << np.uint64(element)
            offset += rows[top]
    return first, batch, 0
