"""This module answers what users ask about a saved Ext, with tables and lines."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from extforge.errors import ExtforgeError
from extforge.ext.classes import Coset, ExtClass
from extforge.ext.cochain_products import PURPOSE
from extforge.ext.d2 import D2
from extforge.ext.massey import bracket, check_bracket, every_bracket
from extforge.ext.mod_lambda2 import ExtModLambda2, SecondaryProducts
from extforge.ext.motivic import MotivicExt, hopf_factor
from extforge.ext.product_tables import Products, ProductTable, hopf_products
from extforge.ext.products import is_small, multiplication, multiply
from extforge.ext.secondary_massey import every_secondary_bracket, one_secondary_bracket
from extforge.ext.spelling import BY_COORDINATES, Speller, spell_coset
from extforge.operations.structure import Structure
from extforge.render import tables
from extforge.render.table import Table
from extforge.render.tables import Spellers


def _speller(structure: Structure, by_name: bool) -> Speller:
    return structure.algebra.speller(structure.ext.region) if by_name else BY_COORDINATES


class Answers(NamedTuple):
    """These are the answers about one Ext, by name or as x_n_s_i. All are collective."""

    structure: Structure
    by_name: bool = False

    def _spellers(self) -> Spellers:
        own = _speller(self.structure, self.by_name)
        return Spellers(_speller(self.structure.sphere, True) if self.by_name else own, own)

    def _mod_lambda2(self) -> tuple[ExtModLambda2, ExtModLambda2]:
        structure = self.structure
        own = ExtModLambda2(structure.ext, structure.started_d2())
        if structure.ext.is_ring:
            return own, own
        return own, ExtModLambda2(unit := structure.sphere.ext, D2(unit, ()))

    def _product_table(self) -> ProductTable:
        return ProductTable(self.structure.algebra.presentation(self.structure.ext.region))

    def _save_maps_of(self, factors: list[ExtClass]) -> None:
        unit = self.structure.sphere.ext
        requests = [request for y in factors for request in unit.requests(y, unit, unit.region)]
        self.structure.solver.compute(requests, PURPOSE)

    def _products_by(self, factors: list[ExtClass]) -> Products:
        """Compute them. A module's large factors go through its presentation."""
        ext, unit, solver = self.structure.ext, self.structure.sphere.ext, self.structure.solver
        if solver.saves_all:
            self._save_maps_of(factors)
        table = cache(self._product_table)
        direct = {
            y: multiplication(ext, unit, y, solver)
            for y in factors
            if ext.is_ring
            or not ext.has_chain_maps
            or (is_small(unit, y.bidegree) and not solver.saves_all)
        }
        if any(y not in direct for y in factors):
            table()
        return Products(
            factors,
            lambda y, known: direct[y].images(known) if y in direct else table().images(y, known),
        )

    def products(
        self, by: Sequence[str], is_all: bool, is_secondary: bool, in_range: bool
    ) -> Table:
        """Return the products by typed classes, by all classes, or else by the Hopf classes."""
        structure, ext = self.structure, self.structure.ext
        if is_all and (by or is_secondary):
            raise ExtforgeError("all products go with neither a multiplier nor the secondary ones")
        groups = self._mod_lambda2() if is_secondary else None
        ys = [structure.sphere.read(text, is_secondary) for text in by]
        if groups:
            secondary = SecondaryProducts(*groups, ys, structure.solver)
            return tables.secondary_product_table(self._spellers(), secondary, in_range)
        if isinstance(ext, MotivicExt):
            return self._motivic_products(ext, ys, is_all, in_range)
        if is_all:
            unit, what = structure.sphere.ext, "all products"
            factors = [y for at in unit.occupied()[1:] for y in unit.basis(at)]
            if ext.has_chain_maps:
                found = Products(factors, self._product_table().images)
            else:
                found = self._products_by(factors)
            if structure.solver.saves_all:
                generators = structure.sphere.algebra.presentation(unit.region).generators.values()
                self._save_maps_of([y for _, y in generators if y.bidegree.s > 1])
        elif ys:
            found, what = self._products_by(ys), "products"
        else:
            found, what = hopf_products(ext), "products by filtration one"
        if structure.complex.module.is_unstable:
            what += ", where they are defined,"
        return tables.product_table(self._spellers(), found, what, ext.region, in_range)

    def _motivic_products(
        self, ext: MotivicExt, factors: list[ExtClass], is_all: bool, in_range: bool
    ) -> Table:
        structure, what = self.structure, "products"
        classes = [x for at in ext.occupied() for x in ext.basis(at)]
        if is_all:
            unit, what = structure.sphere.ext, "all products"
            factors = [y for at in unit.occupied()[1:] for y in unit.basis(at)]
        found = dict[tuple[ExtClass, ExtClass], ExtClass]()
        if factors:
            pairs = [(y, x) for y in factors for x in classes if ext.holds(y.bidegree + x.bidegree)]
            products = multiply(ext, structure.sphere.ext, pairs, structure.solver)
            found |= zip(pairs, products, strict=True)
        else:
            what = "products by filtration one"
            factors = [hopf_factor(ext, h) for h in ext.hopf_bidegrees]
            for y, at in product(factors, ext.occupied()):
                if ext.holds(at + y.bidegree):
                    products = ext.hopf_products(y.bidegree, basis := list(ext.basis(at)))
                    found |= zip(((y, x) for x in basis), products, strict=True)
        return tables.class_product_table(
            self._spellers(), factors, classes, found, what, ext.region, in_range
        )

    def massey(self, first: str, second: str, third: str | None, is_secondary: bool) -> Table:
        """Return the bracket of three typed classes, or those of two with every class."""
        structure, ext, solver = self.structure, self.structure.ext, self.structure.solver
        check_bracket(ext, [])
        groups = self._mod_lambda2() if is_secondary else None
        a, b = (structure.sphere.read(text, is_secondary) for text in (first, second))
        check_bracket(ext, [a, b])
        if third is not None:
            x = structure.read(third, is_secondary)
            if groups:
                coset = one_secondary_bracket(*groups, a, b, x, solver)
            else:
                coset = bracket(ext, structure.sphere.ext, [a, b], x, solver)
            return tables.bracket_table(self._spellers(), a, b, x, coset, ext.region)
        if not groups:
            listing = every_bracket(ext, structure.sphere.ext, a, b, solver)
        elif ext.is_ring:
            listing = every_secondary_bracket(groups[0], a, b, solver)
        else:
            raise ExtforgeError("a secondary bracket in a module needs all three classes")
        return tables.brackets_table(self._spellers(), a, b, listing, ext.region, is_secondary)

    def d2(self) -> Table:
        """Return d₂ on every basis class."""
        d2 = self.structure.computed_d2()
        return tables.d2_table(_speller(self.structure, self.by_name), d2)

    def ring(self, has_relations: bool) -> Table:
        """Return the generators of the ring or the module, or their relations."""
        region = self.structure.ext.region
        return tables.ring_table(self.structure.algebra.presentation(region), region, has_relations)

    def names(self) -> Table:
        """Return the classes that the user's names and the standard ones stand for."""
        region = self.structure.ext.region
        return tables.names_table(BY_COORDINATES, self.structure.algebra.names_in(region), region)

    def value(self, text: str) -> str:
        """Return the value of an expression, as text."""
        structure = self.structure
        if structure.algebra.parse(text).is_definition:
            coset = Coset(x := structure.read(text), [])
            structure.name(x.label, x)
        else:
            coset = structure.algebra.coset(text)
        at = coset.representative.bidegree
        return spell_coset(
            structure.algebra.speller_at(at) if self.by_name else BY_COORDINATES, coset
        )

    def speller_of(self, structure: Structure) -> Speller:
        """Return what writes the classes of this or another Ext."""
        if structure is self.structure:
            return _speller(structure, self.by_name)
        with structure.at_work(structure.solver.stop):
            return _speller(structure, self.by_name)

    def squares(self, i: int) -> Table:
        """Return Sq^i of every basis class."""
        structure = self.structure
        images = list(structure.squares.images(i))
        return tables.squares_table(self.speller_of(structure), i, images, structure.ext.region)

    def root_invariants(self, texts: Sequence[str]) -> Table:
        """Return the root invariants of some typed classes, or else of every basis class."""
        structure, ext, roots = self.structure, self.structure.ext, self.structure.root_invariants
        typed = [structure.read(text) for text in texts]
        classes = typed or [x for at in ext.occupied() for x in ext.basis(at)]
        find = roots.of if typed else roots.find
        found = structure.solver.once(lambda: [(x, find(x)) for x in classes])
        return tables.root_invariant_table(self.speller_of(structure), found, ext.region)
