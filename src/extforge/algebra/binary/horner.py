"""This module is Horner's rule (see `horner_plan`) at p = 2.

A node of the plan is a matrix with a row for each Milnor element, and a bit for each lane.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.binary.lanes import add_run, add_word_run, row_words
from extforge.algebra.binary.subset_sums import SubsetSums, subset_sums, sum_rows
from extforge.algebra.binary.suffixes import (
    STRIP_WORDS,
    Walk,
    fill_node,
    new_path,
    prefix_terms,
    prefixes_of,
    walk_words,
)
from extforge.algebra.free import Coefficients, FreeMap, batch_words, dimension, first_element
from extforge.algebra.horner_plan import (
    Alphabet,
    Plan,
    degrees_with_terms,
    make_plan,
    node_bytes,
    nodes_up_to,
)
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.multiplication_tables import LeftTables
from extforge.algebra.scratch import Scratch
from extforge.arrays import Flags, Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.binary.bits import low_bits
from extforge.linalg.simd import VECTOR_WORDS

_LARGE_BYTES = 1 << 22
"""Nodes that would take more than this leave their last letters to `suffixes`."""
_PREFIX_STEP = 8
"""The letters that they keep have degrees that are multiples of this."""


class _State(NamedTuple):
    """This holds the nodes' matrices, one after another, and which of them may be nonzero."""

    words: Words
    starts: Ints
    strides: Ints
    live: Flags


@helper
def _lay_out(dims: Ints, plan: Plan, top: int, starts: Ints, strides: Ints) -> int:
    """Place the nodes for values of degree `top`, and return how many there are."""
    count = nodes_up_to(plan, top)
    starts[0] = 0
    for node in range(count):
        strides[node] = row_words(plan.nodes[node, 1])
        words = dims[top - plan.nodes[node, 0]] * strides[node]
        starts[node + 1] = starts[node] + (words + VECTOR_WORDS - 1 & -VECTOR_WORDS)
    return count


@kernel
def _new_state(dims: Ints, plan: Plan, target: Ints, t: int, room: Words) -> tuple[_State, int]:
    """Return a state in this room, and the most words that any of the target's generators needs."""
    count, wanted = len(plan.nodes), 0
    starts, strides = np.empty(count + 1, np.int64), np.empty(count, np.int64)
    for degree in range(len(target)):
        if target[degree]:
            wanted = max(wanted, starts[_lay_out(dims, plan, t - degree, starts, strides)])
    # Shifted loads reach a little past the last row.
    return _State(room, starts, strides, np.zeros(count, np.bool_)), wanted + 2 * VECTOR_WORDS


@helper
def _gather(tables: LeftTables, plan: Plan, node: int, n: int, state: _State) -> None:
    """Add P·w_(uP) to w_u, for every letter P and every u of a node whose values have degree n."""
    target, stride = state.words[state.starts[node] :], state.strides[node]
    for edge in range(plan.edge_starts[node], plan.edge_starts[node + 1]):
        letter, child = plan.edges[edge, 0], plan.edges[edge, 1]
        if not state.live[child]:
            continue
        if not state.live[node]:
            state.live[node] = True
            target[: state.starts[node + 1] - state.starts[node]] = 0
        terms = tables.words[tables.spans[letter, n, 0] : tables.spans[letter, n, 1]]
        first, bits = plan.edges[edge, 2], plan.edges[edge, 3]
        source, step = state.words[state.starts[child] :], state.strides[child]
        if stride == 1 and step == 1:
            # The most common case, and a third faster without the strides.
            add_word_run(terms, target, 1, source, 1, first, bits)
        else:
            add_run(terms, target, stride, source, step, first, bits)


class Images:
    """This is `backend.BatchImages` at p = 2."""

    def __init__(self, basis: MilnorBasis, tables: LeftTables, scratch: Scratch) -> None:
        self._dims, self._tables, self._scratch = basis.dims, tables, scratch

    def __call__(
        self, rows: Ints, letters: Alphabet, f: FreeMap, target: Ints, x: Coefficients, low: int,
        high: int,
    ) -> tuple[int, Words]:  # fmt: skip
        given = _image, self._dims, rows, self._tables, letters, f, target, x
        middle = _end_of_large(self._dims, letters.counts, target, x.t, low, high, _LARGE_BYTES)
        first, y = self._scratch.run(*given, middle, high, len(letters.numbers))
        if middle == low:
            return first, y
        first, lower = self._scratch.run(*given, low, middle, _kept(letters))
        return first, np.concatenate([lower, y])

    def room_bytes(self, letters: Alphabet, degree: int) -> int:
        if (whole := node_bytes(self._dims, letters.counts[-1], degree, 1 / 8)) <= _LARGE_BYTES:
            return whole
        kept = _kept(letters)
        walk = 8 * walk_words(self._dims, letters, kept, degree)
        return walk + node_bytes(self._dims, letters.counts[kept], degree, 1 / 8)


def _kept(letters: Alphabet) -> int:
    return len(np.trim_zeros(letters.degrees % _PREFIX_STEP == 0, "b"))


@kernel
def _end_of_large(
    dims: Ints, lanes: Ints, target: Ints, t: int, low: int, high: int, most_bytes: int
) -> int:
    """Return the degree from which the nodes for the target's generators take at most so much."""
    end = low
    for degree in range(low, high):
        if target[degree]:
            bits, top = 0, t - degree
            for n in range(max(0, top + 1 - lanes.shape[1]), min(top + 1, len(dims))):
                bits += dims[n] * lanes[-1, top - n]
            if bits <= 8 * most_bytes:
                break
            end = degree + 1
    return end


@kernel
def _image(
    dims: Ints, rows: Ints, tables: LeftTables, letters: Alphabet, f: FreeMap, target: Ints,
    x: Coefficients, low: int, high: int, kept: int, room: Words,
) -> tuple[int, Words, int]:  # fmt: skip
    """Apply f for some of the target's degrees, with nodes for so many first letters."""
    t, offset, width = x.t, 0, batch_words(x.sizes)
    first = width * dimension(rows, target, t, low)
    y = np.zeros(width * dimension(rows, target, t, high) - first, np.uint64)
    while low < high and (target[low] == 0 or rows[t - low] == 0):
        low += 1
    if low == high:
        return first, y, 0
    has_terms, has_suffixes = degrees_with_terms(letters, x, t - low), kept < len(letters.numbers)
    prefixes = prefixes_of(letters, kept)
    plan = make_plan(prefixes, prefix_terms(letters, kept, has_terms), np.bool_(False))
    state, used = _new_state(dims, plan, target[low:high], t - low, room)
    used = used + STRIP_WORDS - 1 & -STRIP_WORDS
    wanted = used + (walk_words(dims, letters, kept, t - low) if has_suffixes else 0)
    if wanted > len(room):
        return first, y, wanted
    # A walk makes its own sums, and generators below the target's have no values on them.
    summed = f.counts.copy()
    summed[: len(summed) if has_suffixes else low] = 0
    sums = subset_sums(summed, x)
    # Where the current generator of the target begins, in the planes of each degree.
    cursors = np.zeros(t + 1, np.int64)
    for degree in range(low, t + 1):
        if f.counts[degree]:
            cursors[degree] = dimension(dims, target, degree, low)
    path = new_path(letters, kept)
    walk = Walk(dims, tables, letters, kept, f, cursors, x, has_terms, room, used, path)
    for target_degree in range(low, high):
        if target[target_degree] == 0:
            continue
        top = t - target_degree
        count = _lay_out(dims, plan, top, state.starts, state.strides)
        state.live[count:] = False
        for _ in range(target[target_degree]):
            for node in range(count - 1 if rows[top] else -1, -1, -1):
                degree, lanes = plan.nodes[node, 0], plan.nodes[node, 1]
                n, start, stride = top - degree, state.starts[node], state.strides[node]
                if not plan.nodes[node, 2]:
                    state.live[node] = False
                elif has_suffixes:
                    state.live[node] = fill_node(walk, top, degree, lanes, start, stride)
                else:
                    words = room[start : start + dims[n] * stride]
                    state.live[node] = _fill(f, cursors, sums, t - degree, words, stride)
                _gather(tables, plan, node, n, state)
                _collect(plan, x.sizes, node, state, dims[n], y[offset * width :])
            offset += rows[top]
            for n in range(top + 1):
                cursors[target_degree + n] += dims[n]
    return first, y, wanted


@helper
def _fill(
    f: FreeMap, cursors: Ints, sums: SubsetSums, degree: int, rows: Words, stride: int
) -> bool:
    """Set a node to its w_u, from the generators of one degree. Tell whether it was written."""
    if cursors[degree] >= f.lengths[degree]:
        return False
    choices = f.planes[f.starts[degree] + cursors[degree] :]
    sum_rows(sums, degree, choices, f.lengths[degree], rows, stride)
    return True


@helper
def _collect(plan: Plan, sizes: Ints, node: int, state: _State, rows: int, batch: Words) -> None:
    """Add to a batch the elements whose w_1, which is their whole sum, is in this node."""
    if plan.nodes[node, 3] and state.live[node]:
        word, first = divmod(first_element(sizes, plan.nodes[node, 0]), 64)
        mask, width = low_bits(plan.nodes[node, 3]), batch_words(sizes)
        values, stride = state.words[state.starts[node] :], state.strides[node]
        for i in range(rows):
            entries = values[np.uint64(i * stride)] & mask
            batch[np.uint64(i * width + word)] ^= entries << np.uint64(first)
