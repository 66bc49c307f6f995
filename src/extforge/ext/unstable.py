"""This module has unstable Ext, on which the sphere's stable classes act where they desuspend."""

from functools import cached_property

from extforge.algebra.excess import Excesses
from extforge.algebra.milnor import milnor_basis
from extforge.algebra.profiles import BOCKSTEIN
from extforge.degrees import Bidegree
from extforge.ext.groups import Ext, hopf_letters


class UnstableExt(Ext):
    """This is Ext in the category of unstable modules.

    A class of degree t is a map into the resolution of the sphere S^t. So a stable class acts on it
    if that resolution is the stable one, as far as the class.
    """

    kind, has_chain_maps = "unstable Ext", False

    @cached_property
    def _excesses(self) -> Excesses:
        return Excesses(milnor_basis(self.resolution.module.profile, self.resolution.top))

    def _least_degree(self, y: Bidegree) -> int:
        """Return the least t for which the classes at y are those of S^t."""
        if y.s <= 0 or y.n + 2 > self.resolution.top:
            return 0
        if y.s == 1 and (a := hopf_letters(self.resolution.module.profile, y.t).get(y.t)):
            return 1 if a.power == BOCKSTEIN else y.t // (self.prime - 1)
        # d d of a generator in stem n has coefficients of degree up to n + 2.
        return max(int(self._excesses.in_degree(n).max(initial=0)) for n in range(y.n + 3))

    def why_no_product(self, y: Bidegree, x: Bidegree) -> str | None:
        """Say why a stable class does not act on a group, or None if it does."""
        if x.t >= (least := self._least_degree(y)):
            return None
        return (
            f"a stable class at {y} acts on unstable classes from t = {least} on, and {x} has "
            f"t = {x.t}; use `extforge map` to compose with the unstable S_{self.prime}[{x.t}]"
        )
