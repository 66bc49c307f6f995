"""This module lists the products of classes of the unit with a whole basis.

All products follow from a presentation, by reducing monomials with its Gröbner basis.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from extforge.algebra.formula import collect
from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.ext.classes import BasisKey, ExtClass, Images, commutation_sign, sparse
from extforge.ext.groups import Ext
from extforge.ext.presentation import Monomial, Polynomial, Presentation
from extforge.linalg.spans import Sparse, combination

_NORMAL_FORMS_KEPT = 1 << 20


class Products(NamedTuple):
    """These are the products of some classes y of the unit with the basis of an Ext."""

    factors: list[ExtClass]
    images: Callable[[ExtClass, bool], Images]
    """`images(y, known_only)` yields the products with one of the factors, as they are taken."""


def hopf_products(ext: Ext) -> Products:
    """Return the products by the Hopf classes, which need no maps."""
    factors = [ExtClass(ext.prime, h, np.ones(1, np.int64)) for h in ext.hopf_bidegrees]
    return Products(factors, lambda y, known_only: ext.hopf_map(y.bidegree).images(known_only))


class _IndexedBasis:
    """This is the basis of an Ext, indexed so as to find at once where its multiples lie."""

    def __init__(self, ext: Ext) -> None:
        region, resolution, groups = ext.region, ext.resolution, ext.occupied()
        self.keys = [(at.s, at.t, index) for at in groups for index in range(ext.dimension(at))]
        self._s, degrees, _ = np.array(self.keys, np.int64).reshape(-1, 3).T
        self._stems = degrees - self._s - region.bottom
        # Twice the size, so that every product has a place. Outside the range it holds −1.
        shape = 2 * resolution.region.max_s + 3, 2 * resolution.top
        self._dimensions = np.full(shape, -1, np.int32)
        for s, width in enumerate(region.widths):
            self._dimensions[s, :width] = 0
        for at in groups:
            self._dimensions[at.s, at.n - region.bottom] = ext.dimension(at)

    def targets(self, shift: Bidegree) -> Ints:
        """Return, for each class, the dimension of Ext this far above it, or −1 if unknown."""
        found: Ints = self._dimensions[self._s + shift.s, self._stems + shift.n]
        return found


class BasisProducts:
    """This multiplies basis classes, in the range for which a presentation has been found."""

    def __init__(self, presentation: Presentation) -> None:
        self._presentation, self._prime = presentation, presentation.ext.prime
        self._vector = cache(lambda monomial: sparse(presentation.standard[monomial].vector))
        self._times = lru_cache(_NORMAL_FORMS_KEPT)(self._normal_form)
        self.of_basis_classes = lru_cache(_NORMAL_FORMS_KEPT)(self._of_basis_classes)
        self._polynomial = cache(self._basis_polynomial)

    def _place(self, generator: int) -> Bidegree:
        return self._presentation.generator(generator)[1].bidegree

    def _merged(self, left: Monomial, right: Monomial) -> tuple[Monomial, int]:
        """Return the product of two monomials, and the sign of sorting it."""
        sign = 1
        for u in left if self._prime > 2 else ():
            for v in (v for v in right if v < u):
                sign *= commutation_sign(self._place(u), self._place(v))
        return tuple(sorted(left + right)), sign

    def _leading_term_in(self, monomial: Monomial) -> tuple[Monomial, Monomial]:
        """Split a monomial that is not standard into a rest, and a least such divisor."""
        rest, place = list[int](), 0
        while place < len(monomial):
            if self._presentation.is_standard(shorter := monomial[:place] + monomial[place + 1 :]):
                place += 1
            else:
                rest.append(monomial[place])
                monomial = shorter
        return tuple(rest), monomial

    def _normal_form(self, left: Monomial, right: Monomial) -> Polynomial:
        own, ring = self._presentation, self._presentation.ring
        waiting, normal = dict([self._merged(left, right)]), Polynomial()
        while waiting:
            if not (c := waiting.pop(monomial := max(waiting)) % self._prime):
                continue
            if own.is_standard(monomial):
                normal[monomial] = c
                continue
            rest, leading = self._leading_term_in(monomial)
            # The square of a class in an odd stem is zero without a relation.
            value = own.relations.get(leading) or ring.relations.get(leading, {})
            c *= self._merged(rest, leading)[1]
            for lower, d in value.items():
                term, sign = self._merged(rest, lower)
                waiting[term] = waiting.get(term, 0) + c * d * sign
        return normal

    def _basis_polynomial(self, of_ring: bool, n: int, s: int, index: int) -> Polynomial:
        presentation = self._presentation.ring if of_ring else self._presentation
        return presentation.polynomial(presentation.ext.basis_class(Bidegree(n=n, s=s), index))

    def _of_basis_classes(self, m: int, r: int, i: int, n: int, s: int, j: int) -> Sparse:
        """Return the unit's x_m_r_i times x_n_s_j, which must lie in the range."""
        left, right = self._polynomial(True, m, r, i), self._polynomial(False, n, s, j)
        terms = (
            (a * b * c, self._vector(monomial))
            for (y, a), (x, b) in product(left.items(), right.items())
            for monomial, c in self._times(y, x).items()
        )
        return combination(self._prime, terms)


class ProductTable(BasisProducts):
    """This multiplies by any class of the unit, given a presentation of the whole range."""

    def __init__(self, presentation: Presentation) -> None:
        super().__init__(presentation)
        self._basis, groups = _IndexedBasis(presentation.ext), presentation.groups
        self._monomials: list[Monomial] = []
        self._classes: list[list[tuple[int, int]]] = []
        """For each standard monomial, these basis classes have it with these coefficients."""
        for at in presentation.ext.occupied():
            first = len(self._monomials)
            self._monomials += groups[at].monomials
            columns = map(sparse, groups[at].coordinates.T)
            self._classes += ([(first + i, c) for i, c in column.items()] for column in columns)

    def _multiples(self, y: ExtClass, targets: Ints) -> dict[int, Sparse]:
        """Return y·z by the number of the basis class z, where that may be nonzero."""
        # A cofibre's sphere goes further than the presentation, which has only what it needs.
        if not (targets > 0).any():
            return {}
        own, is_ring = self._presentation.ring.polynomial(y), self._presentation.ext.is_ring
        found: dict[Monomial, Polynomial] = {(): own}
        totals = defaultdict[int, list[tuple[int, int]]](list)
        for number in np.flatnonzero(targets > 0).tolist():
            if len(z := self._monomials[number]) > (not is_ring):
                if not (inner := found.get(z[1:])):
                    continue
                # y·w·z′ = ±w·(y·z′), and the last is known by now.
                sign = commutation_sign(y.bidegree, self._place(z[0]))
                parts = [(sign * c, self._times(z[:1], m)) for m, c in inner.items()]
            else:
                parts = [(c, self._times(m, z)) for m, c in own.items()]
            terms = [(m, c * d) for c, part in parts for m, d in part.items()]
            found[z] = value = collect(self._prime, terms) if terms else {}
            vector = [(i, c * d) for m, c in value.items() for i, d in self._vector(m).items()]
            for basis_class, c in self._classes[number] if vector else ():
                totals[basis_class] += [(i, c * d) for i, d in vector]
        return {number: collect(self._prime, terms) for number, terms in totals.items()}

    def images(self, y: ExtClass, known_only: bool) -> Images:
        """Yield the products of y with the basis classes, in order."""
        targets, keys = self._basis.targets(y.bidegree), self._basis.keys
        found: dict[int, Sparse | None] = {
            n: v for n, v in self._multiples(y, targets).items() if v
        }
        if not known_only:
            found |= dict.fromkeys(np.flatnonzero(targets < 0).tolist())
        listed: list[tuple[BasisKey, Sparse | None]] = [(keys[n], found[n]) for n in sorted(found)]
        return iter(listed)
