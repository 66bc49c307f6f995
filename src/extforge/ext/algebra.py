"""This module has Ext as something to compute in: with names, expressions and a presentation."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.ext import syntax
from extforge.ext.classes import Coset, ExtClass
from extforge.ext.d2 import D2
from extforge.ext.expressions import CellTerm, evaluate, only_class
from extforge.ext.groups import Ext, Solver
from extforge.ext.names import ParsedClass, Vocabulary, quoting
from extforge.ext.presentation import Named, Presentation
from extforge.ext.products import matrices
from extforge.ext.spelling import NamedBasis, Speller, spell_monomial
from extforge.ext.squares import Squares
from extforge.ext.standard_names import Rule, rules_for
from extforge.ext.syntax import BadExpression
from extforge.linalg.subspaces import kernel, modulo, solve, span, tracked
from extforge.maps.base import TooSmall
from extforge.maps.short_plan import last_short_stem
from extforge.resolution.regions import Region

if TYPE_CHECKING:
    from extforge.ext.cells import Cells


class Sphere(NamedTuple):
    """This is what a module's Ext needs of the sphere, which is resolved only if it is used."""

    names: Mapping[str, Bidegree]
    """These are the user's."""
    algebra: Callable[[], "ExtAlgebra"]
    cells: Callable[[], "Cells"]


class ExtAlgebra:
    """This is the Ext of the unit or a module, with the user's names. All is collective."""

    def __init__(
        self,
        ext: Ext,
        solver: Solver,
        own_names: Mapping[str, ExtClass],
        started_d2: Callable[[], D2],
        squares: Callable[[], Squares],
        sphere: Sphere | None = None,
    ) -> None:
        self.ext, self.solver, self.own_names = ext, solver, own_names
        self._started_d2, self._squares, self._sphere = started_d2, squares, sphere
        module, places = ext.resolution.module, {k: x.bidegree for k, x in own_names.items()}
        names = (sphere.names, places) if sphere else (places, {})
        self.vocabulary = Vocabulary(module, *names, not ext.is_ring)
        self._rules = rules_for(module) if sphere is None else {}
        self._solved = cache(self._solve)

    @cached_property
    def ring(self) -> "ExtAlgebra":
        """This is the Ext of the unit."""
        return self._sphere.algebra() if self._sphere else self

    @cached_property
    def _cells(self) -> "Cells":
        assert self._sphere is not None
        return self._sphere.cells()

    @cached_property
    def standard(self) -> "ExtAlgebra":
        """This is the same Ext without the user's names, which may hide standard ones."""
        if not self.own_names:
            return self
        return type(self)(self.ext, self.solver, {}, self._started_d2, self._squares)

    def parse(self, text: str, allows_lambda: bool = False) -> ParsedClass:
        """Read an expression, without evaluating it."""
        return self.vocabulary.parse(text, self.ext.is_ring, allows_lambda)

    def coset(self, text: str) -> Coset:
        """Return the value of an expression."""
        with quoting(text):
            return evaluate(self, self.parse(text).tree)

    def read(self, text: str, allows_lambda: bool = False) -> ExtClass:
        """Return the one class that an expression stands for, with its label."""
        at, tree, lambda_tree, label, _ = self.parse(text, allows_lambda)
        with quoting(text):
            if lambda_tree is None:
                return replace(only_class(evaluate(self, tree)), label=label)
            lambdas = only_class(evaluate(self, lambda_tree))
            assert isinstance(tree, syntax.Sum)
            x = (tree.terms and only_class(evaluate(self, tree))) or self.ext.zero(at)
        return replace(x, lambda_part=lambdas.vector, label=label)

    def named(self, word: str) -> ExtClass:
        """Return the class with a name of the user's, or else a standard one."""
        if word in self.own_names:
            return self.own_names[word]
        return self.standard._solved(word).representative

    def d2(self, x: ExtClass) -> ExtClass:
        """Return d₂ of a class, or raise if it is outside the range or depends on the spectrum."""
        if (value := self._started_d2().of_class(x, self.solver)) is None:
            raise BadExpression(f"spectra with this cohomology may differ in d2 of {x}")
        return value

    def square(self, i: int, x: ExtClass) -> ExtClass:
        """Return Sq^i of a class."""
        return self._squares().of(i, x)

    def on_cells(self, degree: int, terms: list[CellTerm]) -> ExtClass:
        """Return the class that is this sum on the cells of one degree."""
        if self.ext.kind:
            raise BadExpression(
                f"the classes of {self.ext.kind} have no names by cells; write x_n_s_i"
            )
        return self._cells.class_on(degree, terms)

    def _equations(self, rule: Rule) -> tuple[Ints, Ints]:
        """Return the matrix and the right side of a rule's equations."""
        ext = self.ext
        columns, values = [np.zeros((ext.dimension(rule.at), 0), np.int64)], [np.zeros(0, np.int64)]
        for factor, product in rule.equations:
            y = self.read(factor)
            ext.require(end := y.bidegree + rule.at, "the rule of a standard name")
            columns.append(matrices(ext, ext, y, [rule.at], self.solver)[rule.at])
            values.append((self.read(product) or ext.zero(end)).vector)
        return np.hstack(columns), np.concatenate(values)

    def _solve(self, word: str) -> Coset:
        """Return the classes that a standard name's rule allows."""
        ext, rule = self.ext, self._rules[word]
        ext.require(at := rule.at, f"the class {word}")
        there = f"Ext has dimension {ext.dimension(at)} at {at}"
        if not ext.dimension(at):
            raise BadExpression(f"there is no {word}: {there}")
        if at.s == 1:
            return Coset(ext.hopf_class(at), [])
        matrix, values = self._equations(rule)
        others = [self.read(text) for text in rule.modulo]
        allowed = np.array([x.vector for x in others], np.int64).reshape(-1, len(matrix))
        free, _ = span(ext.prime, modulo(ext.prime, kernel(ext.prime, matrix), allowed))
        particular = solve(ext.prime, matrix, values)
        if particular is None or len(free) != (not values.any()):
            raise BadExpression(f"{word} is ambiguous, as {there}; write x_{at.n}_{at.s}_i")
        return ext.coset(ext.element(at, particular if values.any() else free[0]), others)

    def names_in(self, region: Region) -> dict[str, Coset]:
        """Return the user's names in a range, and the standard ones that can be settled in it."""
        found = {name: Coset(x, []) for name, x in self.own_names.items()}
        hidden = set(map(syntax.name_key, found))
        for name, rule in self._rules.items():
            if region.holds(rule.at.n, rule.at.s) and syntax.name_key(name) not in hidden:
                with suppress(BadExpression, TooSmall):
                    found[name] = self.standard._solved(name)
        places = {name: x.bidegree for name, (x, _) in found.items()}
        return {name: found[name] for name, at in places.items() if region.holds(at.n, at.s)}

    def printed_part(self, region: Region) -> Region:
        """Return the part of a range that is printed by name. Short maps give its products."""
        stem = region.bottom + 2 * last_short_stem(self.ext.resolution.module.profile)
        return region.within(region._replace(stem=stem))

    def _named_classes(self, region: Region) -> dict[Bidegree, list[Named]]:
        found: dict[Bidegree, list[Named]] = {}
        for name, (x, _) in self.names_in(region).items():
            found.setdefault(x.bidegree, []).append((name, x))
        if self._sphere and not self.ext.kind:
            part = self.printed_part(region)
            sphere = self.ring.named_bases(part.moved(0, 0, part.bottom) or part)
            for at, named in self._cells.names(part, sphere).items():
                found.setdefault(at, []).extend(named)
        return found

    @cached_property
    def _presentation(self) -> Presentation:
        self.ext.require_chain_maps("generators and relations are")
        ring = self.ring._presentation if self._sphere else None
        return Presentation(self.ext, ring, self.solver, self._named_classes)

    def presentation(self, region: Region) -> Presentation:
        """Return the presentation, found at least through a range."""
        self._presentation.extend(region)
        return self._presentation

    def named_bases(self, region: Region) -> Callable[[Bidegree], NamedBasis | None]:
        """Return what gives each nonzero group of a range its named basis, on any one rank."""
        ext = self.ext
        if self._sphere:
            named = self._named_classes(region)
            return lambda at: _completed(ext, at, named[at]) if at in named else None
        presentation = self.presentation(region)

        def basis(at: Bidegree) -> NamedBasis | None:
            if not (region.holds(at.n, at.s) and (group := presentation.groups[at]).monomials):
                return None
            names = [spell_monomial(presentation, monomial) for monomial in group.monomials]
            return NamedBasis(names, group.coordinates)

        return basis

    def speller(self, region: Region) -> Speller:
        """Return what writes the classes of a range by name."""
        bases = self.named_bases(self.printed_part(region))
        return Speller(self.ext.prime, bases, self.own_names.items())

    def speller_at(self, at: Bidegree) -> Speller:
        """Return what writes the classes of one group by name, with the least work."""
        if self.ext.dimension(at) and self.printed_part(region := self.ext.up_to(at)) == region:
            return self.speller(region)
        return Speller(self.ext.prime, lambda _: None, self.own_names.items())


def _completed(ext: Ext, at: Bidegree, named: list[Named]) -> NamedBasis:
    """Return the basis of the first independent classes among these and the x_n_s_i."""
    named = [*named, *((str(x), x) for x in ext.basis(at))]
    vectors = np.stack([x.vector for _, x in named])
    _, chosen = span(ext.prime, vectors.T)
    return NamedBasis([named[i][0] for i in chosen], tracked(ext.prime, vectors[chosen])[1])
