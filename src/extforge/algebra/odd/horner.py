"""This module is Horner's rule (see `horner_plan`) at an odd prime.

Maps are linear with no sign: f(a·g) = a·f(g).

A node of the plan is a matrix with a row for each Milnor element, and a byte for each lane. Most
nodes are zero, so each of the others passes itself on.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.free import Coefficients, FreeMap, dimension, first_element, row_start
from extforge.algebra.horner_plan import (
    Alphabet,
    Plan,
    node_bytes,
    nodes_up_to,
    plan_of_degree,
    plan_of_terms,
)
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.multiplication_tables import LeftTables
from extforge.algebra.profiles import Letter
from extforge.algebra.scratch import Scratch
from extforge.arrays import Bytes, Ints
from extforge.jit import helper, kernel, routine
from extforge.linalg.odd.residues import LANES, add_vector, padded, reciprocal_of


class _Nodes(NamedTuple):
    """This holds the nodes' matrices, one after another."""

    entries: Bytes
    starts: Ints
    strides: Ints
    live: Ints
    """How many bytes of each node's rows may be nonzero. The Q_k come last, and are rare."""


@kernel
def _coefficient_starts(lanes: Ints, counts: Ints, t: int) -> Ints:
    starts = np.zeros(t + 2, np.int64)
    for degree in range(t + 1):
        length = counts[degree] * padded(lanes[t - degree]) if counts[degree] else 0
        starts[degree + 1] = starts[degree] + length
    return starts


@routine
def zero_coefficients(lanes: Ints, counts: Ints, t: int, sizes: Ints) -> Coefficients:
    """Return zero coefficients, with lanes[n] lanes on a generator n below degree t."""
    starts = _coefficient_starts(lanes, counts, t)
    return Coefficients(sizes, t, starts, np.zeros(starts[-1], np.uint8))


@kernel
def _new_state(dims: Ints, plan: Plan, top: int) -> _Nodes:
    count = nodes_up_to(plan, top)
    starts, strides = np.zeros(count + 1, np.int64), np.empty(count, np.int64)
    for node in range(count):
        strides[node] = padded(plan.nodes[node, 1])
        starts[node + 1] = starts[node] + dims[top - plan.nodes[node, 0]] * strides[node]
    # A run of lanes is loaded in whole vectors, which may pass the last row.
    entries = np.empty(starts[count] + LANES, np.uint8)
    return _Nodes(entries, starts, strides, np.zeros(count, np.int64))


@helper
def _wake(state: _Nodes, node: int, length: int) -> None:
    if not state.live[node]:
        state.entries[state.starts[node] : state.starts[node + 1]] = 0
    state.live[node] = max(state.live[node], length)


@kernel
def _used_rows(plan: Plan, x: Coefficients, counts: Ints) -> Ints:
    """List the rows of x that are not zero.

    Each has its generator's degree and number, its node, where it begins, and its length without
    the zeros at its end.
    """
    used, count = np.empty((counts.sum(), 5), np.int64), 0
    for node in range(nodes_up_to(plan, x.t)):
        degree = x.t - plan.nodes[node, 0]
        for generator in range(counts[degree] if plan.nodes[node, 2] else 0):
            first = row_start(x, degree, generator, counts[degree])
            end = row_start(x, degree, generator + 1, counts[degree])
            while end > first and x.words[end - 1] == 0:
                end -= 1
            row = used[count]
            row[0], row[1], row[2], row[3], row[4] = degree, generator, node, first, end - first
            count += end > first
    return used[:count]


@helper
def _add_row(
    prime: int, state: _Nodes, node: int, row: int, x: Coefficients, used: Ints, factor: int
) -> None:
    """Add a multiple of one of the `_used_rows` to a row of its node."""
    _wake(state, node, used[4])
    to, reciprocal = state.starts[node] + row * state.strides[node], reciprocal_of(prime)
    for done in range(0, used[4], LANES):
        add_vector(
            state.entries, to + done, x.words, used[3] + done, factor, LANES, prime, reciprocal
        )


@helper
def _pass_on(
    prime: int, tables: LeftTables, plan: Plan, node: int, top: int, state: _Nodes
) -> None:
    """Add P·w_(uP) to w_u, for every uP of a node."""
    entries, reciprocal, step = state.entries, reciprocal_of(prime), state.strides[node]
    for edge in range(plan.edge_starts[node], plan.edge_starts[node + 1]):
        letter, parent, first = plan.edges[edge, 0], plan.edges[edge, 1], plan.edges[edge, 2]
        length = min(plan.edges[edge, 3], state.live[node] - first)
        # Edges come in the order of their lanes.
        if length <= 0:
            break
        _wake(state, parent, length)
        n = top - plan.nodes[parent, 0]
        pairs = tables.pairs[tables.spans[letter, n, 0] : tables.spans[letter, n, 1]]
        target = state.starts[parent]
        stride = state.strides[parent]
        source = state.starts[node] + first
        for done in range(0, length, LANES):
            lanes = min(LANES, length - done)
            for i in range(len(pairs)):
                to, at = target + done + pairs[i, 0] * stride, source + done + pairs[i, 1] * step
                add_vector(entries, to, entries, at, pairs[i, 2], lanes, prime, reciprocal)


@helper
def _evaluate(
    prime: int, dims: Ints, tables: LeftTables, plan: Plan, sizes: Ints, top: int, state: _Nodes,
    batch: Bytes,
) -> None:  # fmt: skip
    """Reduce the nodes to the w_1, which are the whole sums; copy those to a batch, and leave all
    zero."""
    for node in range(len(state.live) - 1, -1, -1):
        if state.live[node]:
            _pass_on(prime, tables, plan, node, top, state)
            shift, values = plan.nodes[node, 0], state.entries[state.starts[node] :]
            for element in range(plan.nodes[node, 3]):
                to = first_element(sizes, shift) + element
                for i in range(dims[top - shift]):
                    batch[i, to] = values[i * state.strides[node] + element]
            state.live[node] = 0


def round_lanes(lanes: int) -> int:
    """Return the lanes of a round, which need no padding."""
    return lanes


class Images:
    """This is `backend.BatchImages` at an odd prime, whose nodes are small and need no scratch."""

    def __init__(self, basis: MilnorBasis, tables: LeftTables, _scratch: Scratch) -> None:
        self._prime, self._dims, self._tables = basis.prime, basis.dims, tables

    def __call__(
        self, rows: Ints, letters: Alphabet, f: FreeMap, target: Ints, x: Coefficients, low: int,
        high: int,
    ) -> tuple[int, Bytes]:  # fmt: skip
        return image(self._prime, self._dims, rows, self._tables, letters, f, target, x, low, high)

    def room_bytes(self, letters: Alphabet, degree: int) -> int:
        return node_bytes(self._dims, letters.counts[-1], degree, 1)


@kernel
def image(
    prime: int, dims: Ints, rows: Ints, tables: LeftTables, letters: Alphabet, f: FreeMap,
    target: Ints, x: Coefficients, low: int, high: int,
) -> tuple[int, Bytes]:  # fmt: skip
    """Return where the run of f(x) on generators of degree low … high − 1 begins, and that run."""
    t, offset = x.t, 0
    plan = plan_of_terms(letters, x, t - low, np.bool_(True))
    used, first = _used_rows(plan, x, f.counts), dimension(rows, target, t, low)
    y = np.zeros((dimension(rows, target, t, high) - first, LANES), np.uint8)
    # For each row, where the next target generator begins in the value of its own generator.
    cursors = np.empty(len(used), np.int64)
    for i in range(len(used)):
        cursors[i] = dimension(dims, target, used[i, 0], min(low, used[i, 0] + 1))
    for target_degree in range(low, high):
        if target[target_degree] == 0:
            continue
        top = t - target_degree
        state = _new_state(dims, plan, top)
        for _ in range(target[target_degree]):
            for i in range(len(used)):
                degree, generator, node = used[i, 0], used[i, 1], used[i, 2]
                if degree >= target_degree and cursors[i] < f.lengths[degree]:
                    values = f.planes[
                        f.starts[degree] + generator * f.lengths[degree] + cursors[i] :
                    ]
                    for place in range(dims[degree - target_degree]):
                        if values[place]:
                            _add_row(prime, state, node, place, x, used[i], values[place])
                    cursors[i] += dims[degree - target_degree]
            _evaluate(prime, dims, tables, plan, x.sizes, top, state, y[offset:])
            offset += rows[top]
    return first, y


class Conversion:
    """This is `backend.MilnorConversion` at an odd prime: `Images` for the identity map."""

    def __init__(
        self, basis: MilnorBasis, _letters: list[Letter], tables: LeftTables, _scratch: Scratch
    ) -> None:
        self._basis, self._tables = basis, tables

    def __call__(
        self, rows: Ints, letters: Alphabet, _inner: int, counts: Ints, x: Coefficients, low: int,
        high: int,
    ) -> tuple[int, Bytes]:  # fmt: skip
        basis = self._basis
        return to_milnor(basis.prime, basis.dims, rows, self._tables, letters, counts, x, low, high)

    def room_bytes(self, letters: Alphabet, _inner: int, degree: int) -> int:
        nodes, lanes = (
            plan_of_degree(letters, degree, np.False_).nodes,
            np.zeros(degree + 1, np.int64),
        )
        lanes[nodes[:, 0]] = nodes[:, 1]
        return node_bytes(self._basis.dims, lanes, degree, 1)


@kernel
def to_milnor(
    prime: int, dims: Ints, rows: Ints, tables: LeftTables, letters: Alphabet, counts: Ints,
    x: Coefficients, low: int, high: int,
) -> tuple[int, Bytes]:  # fmt: skip
    """Do what `backend.MilnorConversion` describes."""
    t, plan = x.t, plan_of_terms(letters, x, x.t - low, np.bool_(True))
    used, first = _used_rows(plan, x, counts), dimension(rows, counts, t, low)
    batch = np.zeros((dimension(rows, counts, t, high) - first, LANES), np.uint8)
    for i in range(len(used)):
        degree, top = used[i, 0], t - used[i, 0]
        if degree < high:
            state = _new_state(dims, plan, top)
            _add_row(prime, state, used[i, 2], 0, x, used[i], 1)
            offset = dimension(rows, counts, t, degree) - first + used[i, 1] * rows[top]
            _evaluate(prime, dims, tables, plan, x.sizes, top, state, batch[offset:])
    return first, batch
