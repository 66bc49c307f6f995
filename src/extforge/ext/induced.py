"""This module finds the map Ext(N) → Ext(M) that a map M → N, or a class of Ext(M, N), induces."""

import operator
from functools import cache, partial, reduce

import numpy as np

from extforge.arrays import Bytes, Ints
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.algebra import ExtAlgebra
from extforge.ext.classes import ExtClass
from extforge.ext.cochains import CochainExt
from extforge.ext.groups import Ext, ExtMap, Solver
from extforge.ext.homomorphisms import (
    check_cocycle,
    check_relations,
    extend_by_degree,
    image_of_sum,
)
from extforge.ext.map_text import Combination, ParsedMap, map_error, parse_map
from extforge.linalg.small import product
from extforge.linalg.subspaces import tracked
from extforge.maps.base import Map, Seeds
from extforge.maps.definitions import named_by_content
from extforge.modules.actions import NoMap
from extforge.modules.base import SteenrodModule
from extforge.modules.bases import action_on
from extforge.modules.presented import PresentedModule
from extforge.resolution.regions import Region


class _Assignments:
    """These are the parts of a typed map, which are checked over the whole of both modules."""

    def __init__(
        self, source: Ext, target: Ext, parsed: ParsedMap, classes: list[ExtClass]
    ) -> None:
        """A cocycle has one of the `classes` for each part."""
        ours, theirs = source.resolution, target.resolution
        self._ext, self._resolution = source, ours
        self._source, self._target = action_on(ours.module), action_on(theirs.module)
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
                seeds[t] = np.outer(x.vector, self._target.vector(*value)) + seeds.get(t, 0)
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
                row = self._target.vector(*value)
                if t not in stated:
                    stated[t] = np.zeros((self._source.dimension(t), len(row)), np.uint8)
                stated[t][place] = row
        return stated

    def _compare(self, name: str, t: int, value: Combination | None, derived: Bytes | None) -> None:
        """Refuse a stated image of a decomposable class that differs from the derived one."""
        given = "0" if value is None else self._target.spell(t, self._target.vector(*value))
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
                vector = source.vector(t, {name: 1})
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
            return self._target.vector(*value) if (value := values.get(name)) else None

        check_relations(module, self._target, self._drop, image)
        listed = [module.redundant[name][0] for name in values if name in module.redundant]
        highest = max(listed, default=module.bottom - 1)
        for name, (t, terms) in reversed(module.redundant.items()):
            if t <= highest:
                derived[name] = image_of_sum(module, self._target, t - self._drop, terms, image)
                if name in values:
                    self._compare(name, t - self._drop, values[name], derived[name])


def check_pair(source: SteenrodModule, target: SteenrodModule) -> None:
    """Refuse two kinds of resolution between which no typed map is lifted."""
    if source.is_motivic or target.is_motivic:
        raise ExtforgeError("maps of modules are not supported for motivic Ext")
    if source.is_unstable and not target.is_unstable:
        raise ExtforgeError("an unstable resolution maps only to another unstable one")
    if source.cofiber and target.cofiber:
        raise ExtforgeError('only one side of a map may be a "cofiber"')


def lifted_map(
    source: Ext, target: Ext, shift: Bidegree, seeds: Seeds, solver: Solver, name: str | None = None
) -> tuple[Map, Region | None]:
    """Compute the chain map of some seeds, and return it with the range in which it is known."""
    ours, theirs = source.resolution, target.resolution
    if ours.module.is_unstable and shift.t < 0:
        raise ExtforgeError("a map of unstable resolutions cannot raise degrees")
    f = named_by_content(ours, theirs, shift, seeds)
    if name:
        f.names = (name,)
    reachable = target.region.moved(ours.bottom, -shift.s, -shift.t)
    region = reachable and source.region.within(reachable)
    solver.compute([(f, region)] if region else [], "the map")
    return f, region


def induced_by(
    source: Ext, target: Ext, shift: Bidegree, seeds: Seeds, solver: Solver, name: str | None = None
) -> ExtMap:
    """Return the map from the target's Ext to the source's that some seeds induce."""
    f, _ = lifted_map(source, target, shift, seeds, solver, name)
    return ExtMap(target, source, shift, f.induced)


def check_algebras(source: Ext, target: Ext) -> None:
    """Refuse two Exts between which there are no maps."""
    ours, theirs = source.resolution, target.resolution
    if ours.module.profile != theirs.module.profile:
        algebras = (f"{c.name} is over {c.module.profile} at p = {c.prime}" for c in (ours, theirs))
        raise ExtforgeError(f"the algebras differ: {', and '.join(algebras)}")
    for ext in (ext for ext in (source, target) if isinstance(ext, CochainExt)):
        ext.require_chain_maps("maps are")
    check_pair(ours.module, theirs.module)


def _parsed(algebra: ExtAlgebra, target: Ext, text: str) -> tuple[ParsedMap, list[ExtClass]]:
    check_algebras(algebra.ext, target)
    parsed = parse_map(text, algebra.vocabulary, target.resolution.module, target.resolution.name)
    return parsed, [algebra.read(part) for part, _ in parsed.parts if parsed.is_cocycle]


def typed_seeds(algebra: ExtAlgebra, target: Ext, text: str) -> tuple[Bidegree, Seeds]:
    """Check the map that a text defines, and return its shift and its seeds."""
    assignments = _Assignments(algebra.ext, target, *_parsed(algebra, target, text))
    try:
        return algebra.solver.once(assignments.seeds)
    except NoMap as error:
        raise map_error(text, str(error)) from error


def _of_module(ext: Ext) -> Ext:
    """Return the Ext of a cofibre's module, or any other Ext itself."""
    return Ext(ext.resolution, ext.resolution.region) if isinstance(ext, CochainExt) else ext


def _by_class_of_cofibre(algebra: ExtAlgebra, target: Ext, text: str) -> ExtMap:
    """Return y ↦ y·x, for a typed class x of a cofibre."""
    source, (parsed, classes) = algebra.ext, _parsed(algebra, target, text)
    if not target.is_ring:
        raise map_error(text, 'a class of a "cofiber" is a map only to the sphere')
    factors = (sum(value.terms.values()) if value else 0 for _, value in parsed.parts)
    x = reduce(operator.add, (c * y for c, y in zip(factors, classes, strict=True) if c))
    if reachable := target.region.moved(source.region.bottom, -x.bidegree.s, -x.bidegree.t):
        algebra.solver.lift(source.requests(x, target, source.region.within(reachable)), "the map")
    return ExtMap(target, source, x.bidegree, partial(source.times, x, target))


def induced_map(algebra: ExtAlgebra, target: Ext, text: str, name: str | None) -> ExtMap:
    """Check and compute the map that the text defines. Its lifts are saved under `name`.

    A map of modules goes out of a cofibre's bottom copy, and into its top copy.
    """
    source = algebra.ext
    if isinstance(source, CochainExt) and _parsed(algebra, target, text)[0].is_cocycle:
        return _by_class_of_cofibre(algebra, target, text)
    shift, seeds = typed_seeds(algebra, target, text)
    f = induced_by(_of_module(source), _of_module(target), shift, seeds, algebra.solver, name)
    if isinstance(source, CochainExt):
        return f.then(source.from_first_part(f.target))
    return target.to_second_part(f.source).then(f) if isinstance(target, CochainExt) else f
