"""This module finds the direct summands that the bases of a module and of its resolution show.

Classes of the module and generators of the resolution are the nodes of a graph, with an edge for
each term of an action, of the augmentation and of d. Its components are summands. A wedge of many
copies of a few complexes has few distinct ones, and linear algebra on it is done once for each.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from extforge.algebra.orbits import Classes
from extforge.algebra.profiles import Letter, is_generator, letters_up_to
from extforge.arrays import Bytes, Ints
from extforge.maps.base import ResolutionView

MODULE = -1
"""The module's own classes are counted at this filtration."""

NodeCounts = dict[tuple[int, int], int]
"""These are the numbers of nodes by the first two columns of `Summand.nodes`."""


@dataclass(eq=False)
class Summand:
    """This is a summand of the module, with the part of the resolution that resolves it."""

    module: Classes
    dims: Ints
    """The algebra has these dimensions."""
    nodes: Ints
    """Each row is (s, t, place in the whole basis at that bidegree), and they are sorted."""
    edges: Ints
    """Each row is (node, node in its image, label). For d the label is a Milnor basis index."""

    @property
    def shape(self) -> tuple[bytes, bytes]:
        """The shape is a value that only isomorphic summands share."""
        return self.nodes[:, :2].tobytes(), self.edges.tobytes()

    @cached_property
    def _spans(self) -> dict[tuple[int, int], slice]:
        keys, firsts, sizes = np.unique(
            self.nodes[:, :2], axis=0, return_index=True, return_counts=True
        )
        return {
            (s, t): slice(a, a + n)
            for (s, t), a, n in zip(keys.tolist(), firsts, sizes, strict=True)
        }

    def places(self, s: int, t: int) -> Ints:
        """Return the places of its generators at (s, t) among all generators there."""
        return self.nodes[self._spans.get((s, t), slice(0)), 2]

    def degrees(self, s: int) -> list[int]:
        """Return the degrees in which it has generators of filtration s."""
        return [t for row, t in self._spans if row == s]

    def dimension(self, degree: int) -> int:
        """Return the dimension of its part of the module in a degree."""
        return len(self.places(MODULE, degree))

    def letter_matrix(self, letter: Letter, degree: int) -> Bytes:
        """Return the matrix of one P^s_t on its classes of a degree."""
        rows, columns = (self.places(MODULE, degree + n) for n in (0, letter.degree))
        return self.module.letter_matrix(letter, degree)[np.ix_(rows, columns)]

    @cached_property
    def coefficients(self) -> dict[tuple[int, int, int], Bytes]:
        """These are the nonzero blocks of d, by (s, t, u).

        Entry [g, e, a] is the coefficient of a·e in d g, for g at (s, t), e in degree u and a in
        the Milnor basis.
        """
        edges, blocks = self.edges[self.nodes[self.edges[:, 0], 0] > 0], {}
        keys = np.column_stack([self.nodes[edges[:, 0], :2], self.nodes[edges[:, 1], 1]])
        for (s, t, u), (g, e, a) in ((key, own.T) for key, own in _grouped(keys, edges)):
            shape = len(self.places(s, t)), len(self.places(s - 1, u)), self.dims[t - u]
            block = blocks[s, t, u] = np.zeros(shape, np.uint8)
            block[g - self._spans[s, t].start, e - self._spans[s - 1, u].start, a] = 1
        return blocks


def _grouped(keys: Ints, rows: Ints) -> Iterator[tuple[tuple[int, ...], Ints]]:
    """Yield each distinct key with its rows, which keep their order."""
    order = np.lexsort(keys.T[::-1])
    starts = np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1
    for members in np.split(order, starts) if len(order) else ():
        yield tuple(keys[members[0]].tolist()), rows[members]


def _edges(resolution: ResolutionView, module: Classes, groups: NodeCounts) -> Iterator[Ints]:
    firsts = dict(zip(groups, np.cumsum([0, *groups.values()]).tolist(), strict=False))
    profile = resolution.module.profile
    letters = [a for a in letters_up_to(profile, resolution.top) if is_generator(profile, a)]

    def of_matrix(matrix: Bytes, source: int, target: int, label: int) -> Ints:
        rows, columns = np.nonzero(matrix)
        return np.column_stack([source + rows, target + columns, np.full(len(rows), label)])

    for (s, t), first in firsts.items():
        if s == MODULE:
            for a in (a for a in letters if (s, t + a.degree) in groups):
                yield of_matrix(
                    module.letter_matrix(a, t), first, firsts[s, t + a.degree], a.degree
                )
        elif s == 0:
            yield of_matrix(resolution.generator_images(t), first, firsts[MODULE, t], 0)
        else:
            below = np.repeat(
                np.arange(t - resolution.bottom), resolution.counts(s - 1)[: t - resolution.bottom]
            )
            starts = np.cumsum([0, *resolution.dims[t - resolution.bottom - below]])
            rows, columns = np.nonzero(resolution.values(resolution.d, s, t))
            targets = np.searchsorted(starts, columns, side="right") - 1
            lowest = firsts[s - 1, resolution.bottom + below[0]]
            yield np.column_stack([first + rows, lowest + targets, columns - starts[targets]])


def _components(count: int, edges: Ints) -> Ints:
    """Label each node with the first node of its component."""
    labels = np.arange(count)
    while len(edges := edges[labels[edges[:, 0]] != labels[edges[:, 1]]]):
        ends = np.sort(labels[edges[:, :2]], axis=1)
        np.minimum.at(labels, ends[:, 1], ends[:, 0])
        while (labels != labels[labels]).any():
            labels = labels[labels]
    return labels


def summands(resolution: ResolutionView, module: Classes) -> list[list[Summand]]:
    """Split a resolution at p = 2, and its module below its last generator, into summands.

    Those that are copies of each other share a list.
    """
    generators = sorted((at.s, at.t) for at in resolution.occupied())
    degrees = range(resolution.bottom, max(t + (s == 0) for s, t in generators))
    groups = {(MODULE, t): module.dimension(t) for t in degrees if module.dimension(t)}
    groups |= {place: resolution.count(*place) for place in generators}
    nodes = np.array([(*place, i) for place, count in groups.items() for i in range(count)])
    edges = np.concatenate(list(_edges(resolution, module, groups)))
    labels, copies = _components(len(nodes), edges)[:, np.newaxis], defaultdict(list)
    edges_by_label = dict(_grouped(labels[edges[:, 0]], edges))
    for label, members in _grouped(labels, np.arange(len(nodes))):
        own = edges_by_label.get(label, edges[:0])
        own[:, :2] = np.searchsorted(members, own[:, :2])
        summand = Summand(module, resolution.dims, nodes[members], own)
        copies[summand.shape].append(summand)
    return list(copies.values())
