"""This module is Horner's rule (see `horner_plan`) at p = 2.

A node of the plan is a matrix with a row for each Milnor element, and a bit for each lane.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from extforge.algebra.binary.planes import PLANE
from extforge.algebra.free import Coefficients, FreeMap, dimension, first_element
from extforge.algebra.horner_plan import Alphabet, Plan, nodes_up_to, plan_of_terms
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.multiplication_tables import LeftTables
from extforge.algebra.scratch import Scratch
from extforge.arrays import Bytes, Flags, Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.binary.bits import low_bits
from extforge.linalg.simd import VECTOR_WORDS, as_int, bit_adder, load, row_at, store

_VECTOR_BITS = 64 * VECTOR_WORDS


class _State(NamedTuple):
    """This holds the nodes' matrices, one after another, and which of them may be nonzero."""

    words: Words
    starts: Ints
    strides: Ints
    live: Flags


@helper
def row_words(bits: int) -> int:
    """Count a row's words: short rows are tight for the cache, and long ones whole vectors."""
    if bits <= 128:
        return (bits + 63) >> 6
    return (bits + _VECTOR_BITS - 1) // _VECTOR_BITS * VECTOR_WORDS


@kernel
def _coefficient_starts(lanes: Ints, counts: Ints, t: int) -> Ints:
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
    starts = _coefficient_starts(lanes, counts, t)
    return Coefficients(sizes, t, starts, np.zeros(starts[-1] + 1, np.uint64))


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


_add_word, _add_shifted_word = _run_adder(1, 1), _run_adder(1, 2)
_add_pair, _add_shifted_pair = _run_adder(2, 1), _run_adder(2, 2)
_add_vector = _run_adder(VECTOR_WORDS, 1)
_add_vectors, _add_shifted_vectors = (_run_adder(VECTOR_WORDS, n, is_long=True) for n in (1, 2))


@helper
def add_run(
    terms: Words, target: Words, outputs: Any, source: Words, inputs: Any, first: int, bits: int
) -> None:
    """For each term of a table, add `bits` lanes of its input, from `first` on, to its output.

    `outputs` and `inputs` place the rows, as `row_at` does. Runs that begin at a byte are fastest.
    """
    if (first & 7) + bits <= 64:
        _add_word(terms, target, outputs, source, inputs, first, bits)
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
    else:
        _add_vectors(terms, target, outputs, source, inputs, first, bits)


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
            _add_word(terms, target, 1, source, 1, first, bits)
        else:
            add_run(terms, target, stride, source, step, first, bits)


@kernel
def _planes_met(counts: Ints, x: Coefficients) -> tuple[Ints, Ints]:
    """List by degree the planes of generators on which x is not zero. A wide module's are few."""
    starts = np.zeros(x.t + 2, np.int64)
    planes, found = np.empty(counts[: x.t + 1].sum() // PLANE + x.t + 1, np.int64), 0
    for degree in range(x.t + 1):
        first, end = x.starts[degree], x.starts[degree + 1]
        size = PLANE * (end - first) // max(1, counts[degree])
        for plane in range((counts[degree] + PLANE - 1) // PLANE):
            for at in range(first + plane * size, min(end, first + (plane + 1) * size)):
                if x.words[at]:
                    planes[found], found = plane, found + 1
                    break
        starts[degree + 1] = found
    return starts, planes


@kernel
def _subset_sums(counts: Ints, x: Coefficients, met_starts: Ints, met: Ints) -> tuple[Ints, Words]:
    """Return, for each plane that x meets, the sums of all subsets of its coefficient rows."""
    starts = np.zeros(x.t + 2, np.int64)
    for degree in range(x.t + 1):
        stride = (x.starts[degree + 1] - x.starts[degree]) // max(1, counts[degree])
        entries = met_starts[degree + 1] - met_starts[degree] << min(PLANE, counts[degree])
        starts[degree + 1] = starts[degree] + (entries * stride + VECTOR_WORDS - 1 & -VECTOR_WORDS)
    sums = np.zeros(starts[-1], np.uint64)
    for degree in range(x.t + 1):
        stride = (x.starts[degree + 1] - x.starts[degree]) // max(1, counts[degree])
        for i, plane in enumerate(met[met_starts[degree] : met_starts[degree + 1]]):
            table = starts[degree] + (i << PLANE) * stride
            for generator in range(min(PLANE, counts[degree] - plane * PLANE)):
                row = x.starts[degree] + (plane * PLANE + generator) * stride
                half = stride << generator
                for entry in range(table, table + half, max(1, stride)):
                    for word in range(stride):
                        sums[entry + half + word] = sums[entry + word] ^ x.words[row + word]
    return starts, sums


@helper
def _look_up(plane: Bytes, table: Words, stride: int, rows: Words, add: bool) -> None:
    """Set row i to the entry plane[i] of the table, or add that entry to it."""
    if stride < VECTOR_WORDS:
        for word in range(stride):
            if add:
                for i in range(len(plane)):
                    rows[np.uint64(i * stride + word)] ^= table[np.uint64(plane[i] * stride + word)]
            else:
                for i in range(len(plane)):
                    rows[np.uint64(i * stride + word)] = table[np.uint64(plane[i] * stride + word)]
        return
    for i in range(len(plane)):
        to, at = i * stride, plane[i] * stride
        end = at + stride
        while at < end:
            store(rows, to, load(table, at) ^ load(rows, to) if add else load(table, at))
            to, at = to + VECTOR_WORDS, at + VECTOR_WORDS


class Images:
    """This is `backend.BatchImages` at p = 2."""

    def __init__(self, basis: MilnorBasis, tables: LeftTables, scratch: Scratch) -> None:
        self._dims, self._tables, self._scratch = basis.dims, tables, scratch

    def __call__(
        self, rows: Ints, letters: Alphabet, f: FreeMap, target: Ints, x: Coefficients, low: int,
        high: int,
    ) -> tuple[int, Words]:  # fmt: skip
        given = self._dims, rows, self._tables, letters, f, target, x, low, high
        return self._scratch.run(_image, *given)


@kernel
def _image(
    dims: Ints, rows: Ints, tables: LeftTables, letters: Alphabet, f: FreeMap, target: Ints,
    x: Coefficients, low: int, high: int, room: Words,
) -> tuple[int, Words, int]:  # fmt: skip
    t, offset = x.t, 0
    first = dimension(rows, target, t, low)
    y = np.zeros(dimension(rows, target, t, high) - first, np.uint64)
    while low < high and (target[low] == 0 or rows[t - low] == 0):
        low += 1
    if low == high:
        return first, y, 0
    plan = plan_of_terms(letters, x, t - low, np.bool_(False))
    state, wanted = _new_state(dims, plan, target[low:high], t - low, room)
    if wanted > len(room):
        return first, y, wanted
    met_starts, met = _planes_met(f.counts, x)
    sum_starts, sums = _subset_sums(f.counts, x, met_starts, met)
    # Where the target generators of the current degree begin, in the planes of each degree.
    cursors = np.zeros(t + 1, np.int64)
    for degree in range(low, t + 1):
        if f.counts[degree]:
            cursors[degree] = dimension(dims, target, degree, low)
    for target_degree in range(low, high):
        if target[target_degree] == 0:
            continue
        top = t - target_degree
        count = _lay_out(dims, plan, top, state.starts, state.strides)
        state.live[count:] = False
        for generator in range(target[target_degree] if rows[top] else 0):
            for node in range(count - 1, -1, -1):
                degree, n = t - plan.nodes[node, 0], top - plan.nodes[node, 0]
                state.live[node] = False
                if plan.nodes[node, 2] and f.counts[degree] and cursors[degree] < f.lengths[degree]:
                    cursor = cursors[degree] + generator * dims[n]
                    planes = met[met_starts[degree] : met_starts[degree + 1]]
                    table = sums[sum_starts[degree] :]
                    _fill(f, degree, planes, cursor, dims[n], table, node, state)
                _gather(tables, plan, node, n, state)
                _collect(plan, x.sizes, node, state, y[offset : offset + dims[n]])
            offset += rows[top]
        for n in range(top + 1):
            cursors[target_degree + n] += target[target_degree] * dims[n]
    return first, y, wanted


@helper
def _fill(
    f: FreeMap, degree: int, planes: Ints, cursor: int, rows: int, sums: Words, node: int,
    state: _State,
) -> None:  # fmt: skip
    """Set a node to its w_u, from these planes of the generators of one degree."""
    stride = state.strides[node]
    for i, plane in enumerate(planes):
        first = f.starts[degree] + plane * f.lengths[degree] + cursor
        table = sums[(i << PLANE) * stride :]
        values = state.words[state.starts[node] :]
        _look_up(f.planes[first : first + rows], table, stride, values, state.live[node])
        state.live[node] = True


@helper
def _collect(plan: Plan, sizes: Ints, node: int, state: _State, batch: Words) -> None:
    """Add to a batch the elements whose w_1, which is their whole sum, is in this node."""
    if plan.nodes[node, 3] and state.live[node]:
        mask, first = low_bits(plan.nodes[node, 3]), first_element(sizes, plan.nodes[node, 0])
        values, stride = state.words[state.starts[node] :], state.strides[node]
        for i in range(len(batch)):
            batch[i] ^= (values[np.uint64(i * stride)] & mask) << np.uint64(first)
