"""This module names the classes of a module's Ext by its cells.

The k-*skeleton* is the module's quotient by its classes above degree k. A class y[k] comes from the
skeleton's Ext, where it is the sphere's class y on the cell of degree k. That fixes it modulo the
classes from lower skeleta, and its reduced representative is taken.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.errors import ModuleError
from extforge.ext.classes import ExtClass, sparse
from extforge.ext.expressions import CellTerm
from extforge.ext.groups import Ext, Solver
from extforge.ext.presentation import Named
from extforge.ext.spelling import NamedBasis, spell_sum
from extforge.ext.syntax import BadExpression
from extforge.linalg.subspaces import kernel, modulo, solve, span, tracked
from extforge.maps.definitions import Request, chain_map
from extforge.modules.actions import NoMap
from extforge.modules.bases import action_on
from extforge.modules.constructions import written_out
from extforge.modules.spec import ModuleSpec
from extforge.resolution.regions import Region

_PURPOSE = "the names by cells"
MOST_NAMED_CELLS = 16
"""Classes are printed by cells only on a skeleton with so many, as each degree is a resolution."""
_STEMS_AT_A_TIME, _FILTRATIONS_AT_A_TIME = 16, 8


class Memory(Protocol):
    """This keeps resolutions and maps in memory, where they leave no trace in a store."""

    def resolved(self, spec: ModuleSpec, region: Region) -> Ext:
        """Resolve a module through a range."""

    def copy_of(self, ext: Ext) -> Ext:
        """Return the same Ext, with maps of its own."""


class _Skeleton(NamedTuple):
    """These are the maps out of a skeleton's Ext, by bidegree."""

    region: Region
    to_module: Callable[[Bidegree], Ints]
    to_cells: Callable[[Bidegree], Ints]
    """This has the columns of each of its top cells in turn."""


def _identity(ext: Ext, at: Bidegree) -> Ints:
    return np.eye(ext.dimension(at), dtype=np.int64)


class Cells:
    """These are the cells of a module, with the classes of its Ext that lie on them."""

    def __init__(
        self, spec: ModuleSpec, ext: Ext, unit: Ext, solver: Solver, memory: Memory
    ) -> None:
        self._spec = spec
        self._ext, self._unit, self._solver, self._memory = ext, unit, solver, memory
        self._module, self._prime = ext.resolution.module, ext.prime
        self._action, self._skeleta = action_on(self._module), dict[int, _Skeleton]()

    def _bottom_skeleton(self, region: Region) -> _Skeleton:
        """Return that of the bottom cells, whose classes are multiples of those in filtration 0."""
        ext, unit, at = self._ext, self._unit, Bidegree(n=region.bottom, s=0)
        duals = [
            ext.element(at, row.astype(np.int64)) for row in ext.resolution.generator_images(at.t).T
        ]
        self._solver.lift([r for x in duals for r in ext.requests(x, unit, region)], _PURPOSE)
        return _Skeleton(
            region,
            lambda end: np.concatenate([ext.times(x, unit, end - at) for x in duals]),
            lambda end: np.eye(len(duals) * unit.dimension(end - at), dtype=np.int64),
        )

    def _higher_skeleton(self, top: int, region: Region) -> _Skeleton:
        own, requests = self._memory.copy_of(self._ext), list[Request]()
        source = target = own.resolution
        to_module: Callable[[Bidegree], Ints] = partial(_identity, own)
        if self._module.top is None or top < self._module.top:
            target = self._memory.resolved(written_out(self._spec, top), region).resolution
            degrees = (t for t in range(region.bottom, top + 1) if source.count(0, t))
            seeds = {t: source.generator_images(t) for t in degrees}
            quotient = chain_map("skeleton", source, target, Bidegree(n=0, s=0), seeds)
            to_module, requests = quotient.induced, [(quotient, region)]
        sphere, shift = self._memory.copy_of(self._unit).resolution, Bidegree(n=-top, s=0)
        cells = [
            chain_map(f"cell {place}", sphere, target, shift, {0: row[np.newaxis]})
            for place, row in enumerate(np.eye(self._action.dimension(top), dtype=np.uint8))
        ]
        lowered = region.moved(0, 0, top)
        self._solver.compute(requests + [(f, lowered) for f in cells if lowered], _PURPOSE)
        return _Skeleton(region, to_module, lambda at: np.hstack([f.induced(at) for f in cells]))

    def _skeleton(self, top: int, region: Region) -> _Skeleton:
        known = self._skeleta.get(top)
        if known is None or not known.region.covers(region):
            # A little more than is needed, which will serve the next question too.
            stem = region.stem + (region.bottom - region.stem) % _STEMS_AT_A_TIME
            max_s = region.max_s + -region.max_s % _FILTRATIONS_AT_A_TIME
            region = Region(region.bottom, stem, stem + max_s, max_s)
            region = region.joined(known.region if known else region).within(self._ext.region)
            find = (
                self._bottom_skeleton
                if top == region.bottom
                else partial(self._higher_skeleton, top)
            )
            known = self._skeleta[top] = find(region)
        return known

    def _reduced(self, skeleton: _Skeleton, at: Bidegree) -> tuple[Ints, Ints]:
        """Return a skeleton's two matrices, the second modulo the classes of lower skeleta."""
        to_cells, to_module = skeleton.to_cells(at), skeleton.to_module(at)
        return to_cells, modulo(self._prime, to_module, kernel(self._prime, to_cells) @ to_module)

    def class_on(self, degree: int, terms: list[CellTerm]) -> ExtClass:
        """Return the class that is a sum of the sphere's classes on the cells of one degree."""
        at, count = terms[0][0].bidegree + Bidegree(n=degree, s=0), self._action.dimension(degree)
        wanted = np.zeros((count, len(terms[0][0].vector)), np.int64)
        for y, place in terms:
            if (place or 0) >= count or (place is None and count > 1):
                hint = f"; write one of [{degree}:0] to [{degree}:{count - 1}]" * (count > 0)
                raise BadExpression(f"the module has {count} cell(s) in degree {degree}{hint}")
            wanted[place or 0] += y.vector
        if not (wanted % self._prime).any():
            return self._ext.zero(at)
        to_cells, to_module = self._reduced(self._skeleton(degree, self._ext.up_to(at)), at)
        if (found := solve(self._prime, to_cells, wanted.ravel() % self._prime)) is None:
            raise BadExpression(
                f"no class at {at} is this on the cells of degree {degree}: its product with the "
                "attaching map is not zero"
            )
        return self._ext.element(at, found @ to_module)

    def _named_skeleta(self, region: Region) -> Iterator[tuple[int, _Skeleton]]:
        cells = 0
        # A skeleton may be past the limits of a finite module.
        with suppress(ModuleError, NoMap):
            for top in range(region.bottom, region.stem + 1):
                if (cells := cells + (count := self._action.dimension(top))) > MOST_NAMED_CELLS:
                    return
                if count:
                    yield top, self._skeleton(top, region)

    def _names_on(
        self, top: int, skeleton: _Skeleton, at: Bidegree, sphere: NamedBasis
    ) -> Iterator[Named]:
        prime, count = self._prime, self._action.dimension(top)
        to_cells, to_module = self._reduced(skeleton, at)
        in_names = to_cells @ np.kron(np.eye(count, dtype=np.int64), sphere.coordinates)
        rows, combinations, pivots = tracked(prime, in_names)
        values = combinations[: len(pivots)] @ to_module % prime
        for number in span(prime, values.T)[1]:
            parts = []
            for place, row in enumerate(rows[number].reshape(count, -1)):
                if text := spell_sum((sphere.names[i], c) for i, c in sparse(row).items()):
                    cell = f"[{top}:{place}]" if count > 1 else f"[{top}]"
                    parts.append(f"({text}){cell}" if "+" in text or "*" in text else text + cell)
            name = parts[0] if len(parts) == 1 else f"({' + '.join(parts)})"
            yield name, self._ext.element(at, values[number])

    def names(
        self, region: Region, sphere: Callable[[Bidegree], NamedBasis | None]
    ) -> dict[Bidegree, list[Named]]:
        """Return independent classes of each group of a range, with their names by cells."""
        skeleta, found = list(self._named_skeleta(region)), dict[Bidegree, list[Named]]()
        for at in (at for at in self._ext.occupied() if region.holds(at.n, at.s)):
            own = found[at] = []
            for top, skeleton in skeleta:
                basis = sphere(at - Bidegree(n=top, s=0))
                if basis and len(own) < self._ext.dimension(at):
                    own += self._names_on(top, skeleton, at, basis)
        return found
