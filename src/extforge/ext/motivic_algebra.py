"""This module has the names of motivic classes: the standard ones, and their Hopf multiples."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from extforge.degrees import ORIGIN, Bidegree
from extforge.ext.algebra import ExtAlgebra
from extforge.ext.classes import Coset, ExtClass, spell
from extforge.ext.motivic import MotivicExt
from extforge.ext.spelling import NamedBasis
from extforge.ext.standard_names import rules_for
from extforge.ext.syntax import BadExpression
from extforge.resolution.regions import Region

_Monomial = tuple[str, tuple[int, ...]]
"""A monomial is a named class or none, times a power of each Hopf class."""


class MotivicAlgebra(ExtAlgebra):
    """This is motivic Ext with its names. A basis class is written by name if it is a monomial."""

    ext: MotivicExt

    def _solve(self, word: str) -> Coset:
        ext, (at, *_, weight) = self.ext, self._rules[word]
        ext.require(at, f"the class {word}")
        found = list(ext.basis(at)) if weight is None else ext.basis_in_weight(at, weight)
        if len(found) != 1:
            raise BadExpression(f"there is no single class {word} at {at}; write x_n_s_i")
        return Coset(found[0], [])

    @cached_property
    def _hopf_names(self) -> dict[Bidegree, str]:
        names = {rule.at: name for name, rule in rules_for(self.ext.resolution.module).items()}
        return {h: names[h] for h in self.ext.hopf_bidegrees if h in names}

    def _spelled(self, monomial: _Monomial) -> str:
        name, powers = monomial
        factors = zip(self._hopf_names.values(), powers, strict=True)
        hopf = (h if power == 1 else f"{h}^{power}" for h, power in factors if power)
        return " ".join([*hopf, name]).strip() or "1"

    def _multiples(
        self, at: Bidegree, known: dict[Bidegree, dict[ExtClass, _Monomial]]
    ) -> dict[ExtClass, _Monomial]:
        """Return the products at a bidegree of the Hopf classes and the known monomials."""
        found = dict[ExtClass, _Monomial]()
        for number, h in enumerate(self._hopf_names):
            if lower := known.get(at - h):
                products = self.ext.hopf_products(h, list(lower))
                for x, (name, powers) in zip(products, lower.values(), strict=True):
                    raised = tuple(power + (i == number) for i, power in enumerate(powers))
                    found.setdefault(x, (name, raised))
        return found

    def named_bases(self, region: Region) -> Callable[[Bidegree], NamedBasis | None]:
        """Return what gives each nonzero group of a range its basis, by name where it has one."""
        ext, none = self.ext, (0,) * len(self._hopf_names)
        named = {
            x: (name, none)
            for name, (x, _) in self.names_in(region).items()
            if name not in self._hopf_names.values()
        }
        if ext.is_ring:
            named[ext.basis_class(ORIGIN, 0)] = "", none
        known, bases = dict[Bidegree, dict[ExtClass, _Monomial]](), dict[Bidegree, NamedBasis]()
        for at in (at for at in ext.occupied() if region.holds(at.n, at.s)):
            basis, multiples = list(ext.basis(at)), self._multiples(at, known)
            known[at] = own = {x: m for x in basis if (m := named.get(x) or multiples.get(x))}
            names = [
                self._spelled(own[x]) if x in own else spell(at.n, at.s, [(i, 1)])
                for i, x in enumerate(basis)
            ]
            bases[at] = NamedBasis(names, np.eye(len(basis), dtype=np.int64))
        return bases.get

    def printed_part(self, region: Region) -> Region:
        """Return the whole of a range, as its names need no maps."""
        return region
