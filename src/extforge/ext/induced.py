"""This module finds the map Ext(N) → Ext(M) that a map M → N, or a class of Ext(M, N), induces."""

import hashlib
import json
from functools import cache, partial

import numpy as np

from extforge.arrays import Bytes, Ints
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.actions import Action, NoMap
from extforge.ext.algebra import ExtAlgebra
from extforge.ext.classes import ExtClass
from extforge.ext.groups import Ext, ExtMap
from extforge.ext.homomorphisms import (
    check_cocycle,
    check_relations,
    extend_by_degree,
    image_of_sum,
)
from extforge.ext.map_text import Combination, ParsedMap, map_error, parse_map
from extforge.linalg.small import product
from extforge.linalg.subspaces import tracked
from extforge.maps.base import Seeds
from extforge.maps.definitions import chain_map
from extforge.modules.presented import PresentedModule


class _Assignments:
    """These are the parts of a typed map, which are checked over the whole of both modules."""

    def __init__(
        self, source: Ext, target: Ext, parsed: ParsedMap, classes: list[ExtClass]
    ) -> None:
        """A cocycle has one of the `classes` for each part."""
        ours, theirs = source.resolution, target.resolution
        self._ext, self._resolution = source, ours
        self._source, self._target = Action(ours.module), Action(theirs.module)
        self._parsed, self._classes = parsed, classes
        self._drop = self._parsed.shift.t
        self._last = min(ours.region.stem, theirs.region.stem + self._drop)
        """Both resolutions reach this degree of M."""

    def seeds(self) -> tuple[Bidegree, Seeds]:
        shift = self._parsed.shift
        if not self._parsed.is_cocycle:
            return shift, self._module_map(dict(self._parsed.parts), self._parsed.source_degrees)
        seeds = self._cocycle()
        if shift.s:
            check_cocycle(self._resolution, self._target, shift, seeds)
        else:
            self._module_map(*self._on_classes(seeds))
        return shift, seeds

    def _cocycle(self) -> dict[int, Bytes]:
        """Return the seeds of a sum of classes x, each times an element of N."""
        seeds: dict[int, Ints] = {}
        for x, (_, value) in zip(self._classes, self._parsed.parts, strict=True):
            if value is not None:
                t = x.bidegree.t
                seeds[t] = np.outer(x.vector, self._target.vector(value)) + seeds.get(t, 0)
        return {t: (rows % self._ext.prime).astype(np.uint8) for t, rows in seeds.items()}

    def _on_classes(
        self, seeds: dict[int, Bytes]
    ) -> tuple[dict[str, Combination | None], dict[str, int]]:
        """Return a map from F_0 as the images and the degrees of classes of M."""
        values, degrees, prime = dict[str, Combination | None](), {}, self._ext.prime
        for t, rows in seeds.items():
            images = self._resolution.generator_images(t)
            _, combinations, pivots = tracked(prime, images.astype(np.int64))
            for place, row in zip(pivots, combinations @ rows % prime, strict=True):
                name = self._source.module.class_name(t, place, images.shape[1])
                spell = partial(self._target.module.class_name, t - self._drop, dimension=len(row))
                terms = {spell(i): int(row[i]) for i in np.flatnonzero(row).tolist()}
                values[name], degrees[name] = Combination(t - self._drop, terms), t
        return values, degrees

    def _module_map(
        self, values: dict[str, Combination | None], degrees: dict[str, int]
    ) -> dict[int, Bytes]:
        module, prime = self._source.module, self._ext.prime
        if isinstance(module, PresentedModule) and module.own_profile == module.profile:
            self._check_presented(module, values)
            near = {name: value for name, value in values.items() if degrees[name] <= self._last}
            stated = self._stated(near, degrees)
        else:
            self._check_by_degree(values, degrees, stated := self._stated(values, degrees))
        seeds = {
            t: product(prime, self._resolution.generator_images(t), rows)
            for t, rows in stated.items()
            if t <= self._last
        }
        return {t: rows for t, rows in seeds.items() if rows.any()}

    def _stated(
        self, values: dict[str, Combination | None], degrees: dict[str, int]
    ) -> dict[int, Bytes]:
        """Return by degree a row for each class of M, which is zero unless the class is listed."""
        stated: dict[int, Bytes] = {}
        for name, value in values.items():
            if value and (place := self._source.place(name, t := degrees[name])) is not None:
                row = self._target.vector(value)
                if t not in stated:
                    stated[t] = np.zeros((self._source.dimension(t), len(row)), np.uint8)
                stated[t][place] = row
        return stated

    def _compare(self, name: str, t: int, value: Combination | None, derived: Bytes | None) -> None:
        """Refuse a stated image of a decomposable class that differs from the derived one."""
        given = "0" if value is None else self._target.spell(t, self._target.vector(value))
        if (spelled := "0" if derived is None else self._target.spell(t, derived)) != given:
            raise NoMap(f"the images of the generators make that of {name} {spelled}")

    def _check_by_degree(
        self,
        values: dict[str, Combination | None],
        degrees: dict[str, int],
        stated: dict[int, Bytes],
    ) -> None:
        source, last = self._source, max([self._last, *(degrees[name] for name in values)])
        matrices = extend_by_degree(
            self._resolution, source, self._target, self._drop, stated, last
        )
        for name, value in values.items():
            t, derived = degrees[name], None
            if t in matrices:
                vector = source.vector(Combination(t, {name: 1}))
                places = np.flatnonzero(vector)
                derived = product(source.prime, vector[places], matrices[t][places])
            self._compare(name, t - self._drop, value, derived)

    def _check_presented(
        self, module: PresentedModule, values: dict[str, Combination | None]
    ) -> None:
        for name in sorted(values.keys() - {*module.names, *module.redundant}):
            raise NoMap(f"{name} is decomposable; give the images of generators only")
        derived: dict[str, Bytes | None] = {}

        @cache
        def image(name: str) -> Bytes | None:
            if name in module.redundant:
                return derived[name]
            return self._target.vector(value) if (value := values.get(name)) else None

        check_relations(module, self._target, self._drop, image)
        listed = [module.redundant[name][0] for name in values if name in module.redundant]
        highest = max(listed, default=module.bottom - 1)
        for name, (t, terms) in reversed(module.redundant.items()):
            if t <= highest:
                derived[name] = image_of_sum(module, self._target, t - self._drop, terms, image)
                if name in values:
                    self._compare(name, t - self._drop, values[name], derived[name])


def _seeds(algebra: ExtAlgebra, target: Ext, text: str) -> tuple[Bidegree, Seeds]:
    parsed = parse_map(text, algebra.vocabulary, target.resolution.module, target.resolution.name)
    classes = [algebra.read(part) for part, _ in parsed.parts if parsed.is_cocycle]
    try:
        return algebra.solver.once(_Assignments(algebra.ext, target, parsed, classes).seeds)
    except NoMap as error:
        raise map_error(text, str(error)) from error


def induced_map(algebra: ExtAlgebra, target: Ext, text: str, name: str | None) -> ExtMap:
    """Check and compute the map that the text defines. Its lifts are saved under `name`."""
    source, solver = algebra.ext, algebra.solver
    ours, theirs = source.resolution, target.resolution
    if ours.module.profile != theirs.module.profile:
        algebras = (f"{c.name} is over {c.module.profile} at p = {c.prime}" for c in (ours, theirs))
        raise ExtforgeError(f"the algebras differ: {', and '.join(algebras)}")
    shift, seeds = _seeds(algebra, target, text)
    f = chain_map("", ours, theirs, shift, seeds)
    content = json.dumps([f.definition, theirs.module.identity()]).encode()
    # A map into its own store is saved apart from the same map into a copy.
    prefix = "self_map" if theirs is ours else "map"
    f.names = (name or f"{prefix}_{hashlib.sha256(content).hexdigest()[:12]}",)
    reachable = target.region.moved(ours.bottom, -shift.s, -shift.t)
    solver.compute([(f, source.region.within(reachable))] if reachable else [], "the map")
    return ExtMap(target, source, shift, f.induced)
