"""Horner's rule (see `words`) at an odd prime. Maps are linear with no sign: f(a·g) = a·f(g).

A node of the plan is a matrix with a row for each Milnor element, whose bytes are (lane, element of
the batch).
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.free import Coefficients, FreeMap, dimension, row_start
from extforge.algebra.letters import LeftTables
from extforge.algebra.words import Plan, nodes_up_to
from extforge.arrays import Bytes, Flags, Ints
from extforge.jit import helper, kernel
from extforge.linalg.odd.residues import LANES, add_vector, padded, reciprocal_of


class _State(NamedTuple):
    """The nodes' matrices, one after another, and which of them may be nonzero."""

    entries: Bytes
    starts: Ints
    strides: Ints
    live: Flags


@kernel
def _coefficient_starts(lanes: Ints, counts: Ints, t: int, size: int) -> Ints:
    starts = np.zeros(t + 2, np.int64)
    for degree in range(t + 1):
        length = counts[degree] * padded(lanes[t - degree] * size) if counts[degree] else 0
        starts[degree + 1] = starts[degree] + length
    return starts


def zero_coefficients(plan: Plan, counts: Ints, t: int, size: int) -> Coefficients:
    starts = _coefficient_starts(plan.lanes, counts, t, size)
    return Coefficients(size, t, starts, np.zeros(starts[-1], np.uint8))


@kernel
def state_bytes(dims: Ints, plan: Plan, size: int, top: int) -> int:
    """What the nodes take, for values of degree `top`."""
    total = 0
    for node in range(nodes_up_to(plan, top)):
        total += dims[top - plan.nodes[node, 0]] * padded(plan.nodes[node, 1] * size)
    return total


@kernel
def _new_state(dims: Ints, plan: Plan, size: int, top: int) -> _State:
    count = nodes_up_to(plan, top)
    starts, strides = np.zeros(count + 1, np.int64), np.empty(count, np.int64)
    for node in range(count):
        strides[node] = padded(plan.nodes[node, 1] * size)
        starts[node + 1] = starts[node] + dims[top - plan.nodes[node, 0]] * strides[node]
    # A run of lanes is loaded in whole vectors, which may pass the last row.
    entries = np.empty(starts[count] + LANES, np.uint8)
    return _State(entries, starts, strides, np.zeros(len(plan.nodes), np.bool_))


@helper
def _wake(state: _State, node: int) -> None:
    if not state.live[node]:
        state.live[node] = True
        state.entries[state.starts[node] : state.starts[node + 1]] = 0


@helper
def _gather(
    prime: int, tables: LeftTables, plan: Plan, size: int, node: int, n: int, state: _State
) -> None:
    """Add P·w_(uP) to w_u, for every letter P and every u of a node whose values have degree n."""
    entries, reciprocal = state.entries, reciprocal_of(prime)
    for edge in range(plan.edge_starts[node], plan.edge_starts[node + 1]):
        letter, child = plan.edges[edge, 0], plan.edges[edge, 1]
        pairs = tables.pairs[tables.spans[letter, n, 0] : tables.spans[letter, n, 1]]
        if not state.live[child] or len(pairs) == 0:
            continue
        _wake(state, node)
        target, stride = state.starts[node], state.strides[node]
        source, step = state.starts[child] + plan.edges[edge, 2] * size, state.strides[child]
        length = plan.edges[edge, 3] * size
        for i in range(len(pairs)):
            to, at, factor = target + pairs[i, 0] * stride, source + pairs[i, 1] * step, pairs[i, 2]
            for done in range(0, length, LANES):
                lanes = min(LANES, length - done)
                add_vector(entries, to + done, entries, at + done, factor, lanes, prime, reciprocal)


@helper
def _fill(
    prime: int, f: FreeMap, degree: int, cursor: int, rows: int, x: Coefficients, node: int,
    state: _State,
) -> None:  # fmt: skip
    """Set a node to its w_u, from the generators of one degree."""
    stride, reciprocal = state.strides[node], reciprocal_of(prime)
    for generator in range(f.counts[degree]):
        values = f.starts[degree] + generator * f.lengths[degree] + cursor
        at = x.starts[degree] + generator * stride
        for i in range(rows):
            factor = f.planes[values + i]
            if factor:
                _wake(state, node)
                to = state.starts[node] + i * stride
                for done in range(0, stride, LANES):
                    add_vector(
                        state.entries,
                        to + done,
                        x.words,
                        at + done,
                        factor,
                        LANES,
                        prime,
                        reciprocal,
                    )


@helper
def _collect(state: _State, batch: Bytes) -> None:
    """Copy w_1, which is the whole sum, to a batch."""
    if len(state.live) and state.live[0]:
        for i in range(len(batch)):
            for lane in range(LANES):
                batch[i, lane] = state.entries[i * LANES + lane]


@kernel
def image(
    prime: int, dims: Ints, tables: LeftTables, plan: Plan, f: FreeMap, target: Ints,
    x: Coefficients, low: int, high: int,
) -> tuple[int, Bytes]:  # fmt: skip
    """The run of the batch f(x) on the generators of degree low … high − 1, and where it begins."""
    t, offset = x.t, 0
    first = dimension(dims, target, t, low)
    y = np.zeros((dimension(dims, target, t, high) - first, LANES), np.uint8)
    # Where the target generators of the current degree begin, in the planes of each degree.
    cursors = np.zeros(t + 1, np.int64)
    for degree in range(low, t + 1):
        if f.counts[degree]:
            cursors[degree] = dimension(dims, target, degree, low)
    for target_degree in range(low, high):
        count, top = target[target_degree], t - target_degree
        if count and dims[top]:
            state = _new_state(dims, plan, x.size, top)
            for generator in range(count):
                for node in range(len(state.strides) - 1, -1, -1):
                    degree, n = t - plan.nodes[node, 0], top - plan.nodes[node, 0]
                    state.live[node] = False
                    if plan.nodes[node, 2] and cursors[degree] < f.lengths[degree]:
                        cursor = cursors[degree] + generator * dims[n]
                        _fill(prime, f, degree, cursor, dims[n], x, node, state)
                    _gather(prime, tables, plan, x.size, node, n, state)
                _collect(state, y[offset : offset + dims[top]])
                offset += dims[top]
        for n in range(top + 1 if count else 0):
            cursors[target_degree + n] += count * dims[n]
    return first, y


@kernel
def to_milnor(
    prime: int, dims: Ints, tables: LeftTables, plan: Plan, counts: Ints, x: Coefficients,
    low: int, high: int,
) -> tuple[int, Bytes]:  # fmt: skip
    """As `image`, for the identity map and an unweighted plan."""
    t, offset = x.t, 0
    first = dimension(dims, counts, t, low)
    batch = np.zeros((dimension(dims, counts, t, high) - first, LANES), np.uint8)
    for degree in range(low, high):
        top = t - degree
        if counts[degree] == 0 or dims[top] == 0:
            continue
        state = _new_state(dims, plan, x.size, top)
        last = len(state.strides) - 1
        for generator in range(counts[degree]):
            at = row_start(x, degree, generator, counts[degree])
            for lane in range(state.strides[last]):
                state.entries[state.starts[last] + lane] = x.words[at + lane]
            state.live[last] = True
            for node in range(last - 1, -1, -1):
                state.live[node] = False
                _gather(prime, tables, plan, x.size, node, top - plan.nodes[node, 0], state)
            _collect(state, batch[offset : offset + dims[top]])
            offset += dims[top]
    return first, batch
