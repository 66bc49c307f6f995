"""The map Ext(N) → Ext(M) that a map of modules M → N, or a class of Ext(M, N), induces."""

import hashlib
import json
import re
from functools import partial

import numpy as np

from extforge.algebra.profiles import is_generator, letters_up_to
from extforge.arrays import Bytes, Ints
from extforge.errors import ExtforgeError
from extforge.ext.chains import Bidegree, Chain
from extforge.ext.groups import Ext, Solver
from extforge.ext.names import read_class
from extforge.ext.recipes import chain_map
from extforge.ext.tables import Table, coverage, image_rows
from extforge.ext.vectors import solve
from extforge.modules.finite import FiniteModule, spell_sum
from extforge.modules.projective import ProjectiveSpace
from extforge.modules.spec import ModuleSpec, quote
from extforge.modules.syntax import LineReader

_ARROW = re.compile(r"\|?->|=>?|↦|→")
Seeds = tuple[Bidegree, dict[int, Bytes]]
"""A shift, and the images in N of the generators of one filtration."""


def _classes(chain: Chain) -> dict[str, tuple[int, int]]:
    """The (degree, place) of each of the module's classes that has a name, as far as is known."""
    named, region = dict[str, tuple[int, int]](), chain.region
    for t in range(chain.bottom, region.stem + 1):
        dimension = chain.generator_images(t).shape[1]
        named |= {chain.module.class_name(t, i, dimension): (t, i) for i in range(dimension)}
    return named


class _Assignments:
    def __init__(self, source: Ext, target: Ext, text: str) -> None:
        self._source, self._target, self._text = source, target.chain, text
        self._own, self._others = _classes(source.chain), _classes(target.chain)
        degrees = {name: degree for name, (degree, _) in self._others.items()}
        label = ModuleSpec(f"in {target.chain.name}", {})
        self._reader = LineReader(label, target.chain.module.profile, degrees, "image")

    def error(self, problem: str) -> ExtforgeError:
        return ExtforgeError(f"map {quote(self._text)}: {problem}")

    def _value(self, text: str) -> tuple[int, Ints] | None:
        terms = self._reader.relation(text)
        places = [self._others[self._reader.names[term.number]] for term in terms]
        if any(term.word for term in terms) or len({degree for degree, _ in places}) > 1:
            raise self.error(f"{quote(text.strip())} must be a sum of classes of one degree")
        if not terms:
            return None
        value = np.zeros(self._target.generator_images(places[0][0]).shape[1], np.int64)
        np.add.at(value, [place for _, place in places], [term.coefficient for term in terms])
        return places[0][0], value % self._target.prime

    def seeds(self) -> Seeds:
        lines = [line for line in re.split(r"[;\n]|,(?![\s\d,]*\))", self._text) if line.strip()]
        pairs = [[side.strip() for side in _ARROW.split(line, maxsplit=1)] for line in lines]
        if not pairs:
            raise self.error('expected lines such as "x0 -> y0", or a class')
        if len(pairs) == len(pairs[0]) == 1:
            bottom = [name for name, (t, _) in self._others.items() if t == self._target.bottom]
            if len(bottom) != 1:
                raise self.error(
                    f"{self._target.name} has no single bottom class; add -> and its image"
                )
            pairs[0] += bottom
        if min(map(len, pairs)) == 1:
            raise self.error('each part must have an arrow, as in "x0 -> y0"')
        if pairs[0][0] in self._own:
            return self._module_map({name: self._value(text) for name, text in pairs}, len(pairs))
        return self._cocycle(pairs)

    def _shift(self, shifts: set[Bidegree]) -> Bidegree:
        if len(shifts) != 1:
            raise self.error("its parts change degrees differently" if shifts else "it is zero")
        return next(iter(shifts))

    def _cocycle(self, pairs: list[list[str]]) -> Seeds:
        """A sum of classes x, each times an element of N."""
        seeds: dict[int, Ints] = {}
        shifts = set()
        for name, text in pairs:
            x, found = read_class(self._source, name), self._value(text)
            if found is not None:
                shifts.add((x.s, x.t - found[0]))
                self._shift(shifts)
                seeds[x.t] = np.outer(x.vector, found[1]) + seeds.get(x.t, 0)
        prime = self._source.prime
        return self._shift(shifts), {
            t: (rows % prime).astype(np.uint8) for t, rows in seeds.items()
        }

    def _module_map(self, values: dict[str, tuple[int, Ints] | None], count: int) -> Seeds:
        for name in values.keys() - self._own.keys():
            raise self.error(f"{quote(name)} is no class of {self._source.chain.name} in its range")
        if len(values) < count:
            raise self.error("a class is given twice")
        given = {self._own[name]: found for name, found in values.items() if found}
        _, drop = self._shift({(0, t - found[0]) for (t, _), found in given.items()})
        seeds, matrices = {}, dict[int, Ints]()
        for t in sorted({t for t, _ in self._own.values()}):
            if t - drop > self._target.region.stem:
                break
            images = self._source.chain.generator_images(t).astype(np.int64)
            stated = np.zeros((images.shape[1], self._dimension(t - drop)), np.int64)
            for (_, place), (_, value) in (item for item in given.items() if item[0][0] == t):
                stated[place] = value
            if (rows := images @ stated).any():
                seeds[t] = rows.astype(np.uint8)
            listed = {
                name: place for name, (u, place) in self._own.items() if u == t and name in values
            }
            self._check(t, drop, images, stated, listed, matrices)
        return (0, drop), seeds

    def _dimension(self, t: int) -> int:
        return self._target.generator_images(t).shape[1] if t >= self._target.bottom else 0

    def _check(
        self,
        t: int,
        drop: int,
        images: Ints,
        stated: Ints,
        listed: dict[str, int],
        matrices: dict[int, Ints],
    ) -> None:
        """The images of decomposable classes follow from the others, and must agree if stated."""
        source, target, prime = self._source.chain.module, self._target.module, self._source.prime
        explicit = FiniteModule | ProjectiveSpace
        if not (isinstance(source, explicit) and isinstance(target, explicit)):
            for name in (name for name, place in listed.items() if not images[:, place].any()):
                raise self.error(f"{name} is decomposable; give the images of generators only")
            return
        classes, values = [images], [images @ stated]
        for a in letters_up_to(source.profile, t - source.bottom):
            if is_generator(source.profile, a) and t - a.degree in matrices:
                classes.append(source.letter_matrix(a, t - a.degree).astype(np.int64))
                values.append(matrices[t - a.degree] @ target.letter_matrix(a, t - a.degree - drop))
        units = np.eye(images.shape[1], dtype=np.int64)
        combinations = np.array([solve(prime, np.concatenate(classes), unit) for unit in units])
        matrices[t] = combinations @ np.concatenate(values) % prime
        for name, place in listed.items():
            if not np.array_equal(row := matrices[t][place], stated[place]):
                terms = {
                    target.class_name(t - drop, i, len(row)): c for i, c in enumerate(row) if c
                }
                raise self.error(
                    f"the images of the generators make that of {name} {spell_sum(terms)}"
                )


def induced_map(source: Ext, target: Ext, text: str, name: str | None, solver: Solver) -> Table:
    ours, theirs = source.chain, target.chain
    if ours.module.profile != theirs.module.profile:
        algebras = (f"{c.name} is over {c.module.profile} at p = {c.prime}" for c in (ours, theirs))
        raise ExtforgeError(f"the algebras differ: {', and '.join(algebras)}")
    shift, seeds = solver.once(lambda: _Assignments(source, target, text).seeds())
    f = chain_map("", ours, theirs, shift, seeds)
    content = json.dumps([f.definition, theirs.module.identity()]).encode()
    f.names = (name or f"map_{hashlib.sha256(content).hexdigest()[:12]}",)
    reachable = target.region.moved(ours.bottom, -shift[0], -shift[1])
    known = Ext(ours, source.region.within(reachable) if reachable else source.region)
    solver.compute([(f, known.region)] * bool(reachable), "the map")
    rows = partial(
        image_rows, target, shift, source, lambda s, t: f.pairing(s + shift[0], t + shift[1]).T
    )
    return Table(
        ("class", "image"), coverage(f"the classes of {target.region} with images", source), rows
    )
