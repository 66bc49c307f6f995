"""This module has C-motivic Ext, which is a module over F_2[τ], and its classes.

The basis x_n_s_i of a bidegree is the generators of its cyclic summands, by rising weight. A class
has a weight, and is a sum of those generators, each times the power of τ that lowers it to that
weight. All that needs a map is computed on cocycles, in the same way as classically.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from extforge.algebra.formula import letter_element
from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.classes import Coset, ExtClass, sparse, spell
from extforge.ext.groups import Ext, hopf_letters
from extforge.ext.summands import NO_COCHAINS, Cochains, Splitting, Summands
from extforge.linalg.subspaces import times
from extforge.maps.base import ResolutionView, TooSmall
from extforge.resolution.regions import Region

TAU = "τ"


def spell_tau(power: int, name: str) -> str:
    """Return a power of τ times a class."""
    factor = "" if power == 0 else TAU if power == 1 else f"{TAU}^{power}"
    return f"{factor} {name * (name != '1' or not factor)}".strip()


@dataclass(frozen=True, eq=False)
class MotivicClass(ExtClass):
    """This is a class of motivic Ext. Only a zero that was written as such has no weight."""

    basis_weights: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    @cached_property
    def _value(self) -> tuple[object, ...]:
        return self.bidegree, (*self.vector.tolist(),), self.weight if self else None

    def __add__(self, other: ExtClass) -> "MotivicClass":
        if not isinstance(other, MotivicClass):
            return NotImplemented
        vector, weights = super().__add__(other).vector, {self.weight, other.weight} - {None}
        if len(weights) > 1:
            raise ExtforgeError(
                f"{self} has weight {self.weight} and {other} has weight {other.weight}, so they "
                "cannot be added; τ lowers a weight by 1"
            )
        return replace(self, vector=vector, label="", weight=next(iter(weights), None))

    def __mul__(self, scalar: int) -> "MotivicClass":
        if not isinstance(scalar, int | np.integer):
            return NotImplemented
        return replace(self, vector=self.vector * int(scalar % 2), label="")

    __rmul__ = __mul__

    def spelled(self, name_of: Callable[[int], str]) -> str:
        """Return it as text, given the names of the basis classes."""
        terms = (
            spell_tau(int(self.basis_weights[i]) - weight_of(self), name_of(i))
            for i in sparse(self.vector)
        )
        return " + ".join(terms) or "0"

    def __str__(self) -> str:
        return self.spelled(lambda i: spell(self.bidegree.n, self.bidegree.s, [(i, 1)]))


def weight_of(x: ExtClass) -> int:
    """Return the weight of a motivic class. A zero that has none counts as of weight 0."""
    return x.weight or 0


def _raised(x: ExtClass, by: int) -> int | None:
    return None if x.weight is None else x.weight + by


class MotivicExt(Ext):
    """This is motivic Ext in a region. Its `dimension` counts the summands of a bidegree.

    `cochains` must have the generators of the same degrees t, through one more filtration.
    """

    kind, has_chain_maps = "motivic Ext", False

    def __init__(
        self, resolution: ResolutionView, region: Region, cochains: Mapping[Bidegree, Cochains]
    ) -> None:
        super().__init__(resolution, region)
        self.cochains = Ext(resolution, resolution.region)
        """Its classes are the cochains at τ = 1, on the duals of the generators."""
        self._generators = cochains
        self._splitting = Splitting(self.generators, resolution.module.is_mod_tau)

    def generators(self, at: Bidegree) -> Cochains:
        """Return the generators of a bidegree, which count Ext modulo τ."""
        return self._generators.get(at, NO_COCHAINS)

    def summands(self, at: Bidegree) -> Summands:
        """Return the summands of a bidegree that it `holds`."""
        return self._splitting.summands(at)

    def dimension(self, at: Bidegree) -> int:
        """Return the number of summands."""
        is_known = at in self._generators and self.holds(at)
        return len(self.summands(at).weights) if is_known else 0

    def occupied(self) -> list[Bidegree]:
        """Return the bidegrees of the nonzero groups, in order."""
        return list(filter(self.dimension, super().occupied()))

    def table(self, is_mod_tau: bool) -> dict[tuple[int, ...], int]:
        """Count the summands by (n, s, w, order), or else the generators by (n, s, w)."""
        counts = Counter[tuple[int, ...]]()
        for at in super().occupied():
            columns = self.generators(at)[:1] if is_mod_tau else self.summands(at)[:2]
            counts.update((at.n, at.s, *row) for row in np.column_stack(columns).tolist())
        return dict(counts)

    def up_to(self, at: Bidegree) -> Region:
        """Return the least region in which a map can be lifted to a bidegree."""
        return super().up_to(at).diagonals

    def require(self, at: Bidegree, purpose: str) -> None:
        """Refuse a bidegree outside the region, saying how far to resolve."""
        if not self.holds(at):
            raise TooSmall(
                f"{self.resolution.name} is complete for {self.region}, but {purpose} needs {at}; "
                f"resolve it with --max-t {max(at.t, self.region.max_t)}"
            )

    def in_weight(self, at: Bidegree, vector: Ints, weight: int | None) -> MotivicClass:
        """Return the class of a weight with these coordinates, without the terms that τ kills."""
        summands = self.summands(at)
        alive = 0 if weight is None else summands.are_alive(weight)
        return MotivicClass(
            2, at, vector % 2 * alive, weight=weight, basis_weights=summands.weights
        )

    def element(self, at: Bidegree, vector: Ints) -> MotivicClass:
        """Return the class with these coordinates that has the highest weight."""
        weights = self.summands(at).weights[vector % 2 > 0].tolist()
        return self.in_weight(at, vector, min(weights, default=None))

    def zero(self, at: Bidegree) -> MotivicClass:
        """Return the zero of a bidegree, in any weight."""
        return self.element(at, super().zero(at).vector)

    def basis_class(self, at: Bidegree, index: int) -> MotivicClass:
        """Return the class x_n_s_index."""
        return self.element(at, super().basis_class(at, index).vector)

    def basis_in_weight(self, at: Bidegree, weight: int) -> list[MotivicClass]:
        """Return a basis over F_2 of the classes of one weight."""
        alive = self.summands(at).are_alive(weight)
        return [self.in_weight(at, row, weight) for row in np.diag(alive)[alive > 0]]

    def coset(self, x: ExtClass, others: list[ExtClass]) -> Coset:
        """Return x modulo some classes of its weight."""
        weight = next((y.weight for y in (x, *others) if y.weight is not None), None)
        reduced, basis = self.cochains.coset(x, others)
        return Coset(
            self.in_weight(x.bidegree, reduced.vector, weight),
            [self.in_weight(x.bidegree, y.vector, weight) for y in basis],
        )

    def times_tau(self, power: int, x: ExtClass) -> MotivicClass:
        """Return τ^power·x."""
        return self.in_weight(x.bidegree, x.vector, _raised(x, -power))

    def cocycle(self, x: ExtClass) -> ExtClass:
        """Return the cocycle of a class, as one of the `cochains`."""
        vector = times(2, x.vector, self.summands(x.bidegree).cocycles)
        return ExtClass(2, x.bidegree, vector)

    def class_of(self, at: Bidegree, cocycle: Ints, weight: int) -> MotivicClass:
        """Return the class of a cocycle, in a weight."""
        return self.in_weight(at, self.summands(at).coordinates(cocycle[np.newaxis])[0], weight)

    def hopf_weight(self, h: Bidegree) -> int:
        """Return the weight of the Hopf class at h."""
        return letter_element(hopf_letters(self.resolution.module.profile, h.t)[h.t]).weight

    def hopf_matrix(self, h: Bidegree, source: Bidegree) -> Ints:
        """Return the coordinates of the Hopf class at h times each basis class."""
        own, target = self.summands(source), self.summands(source + h)
        rows = target.coordinates(times(2, own.cocycles, self.cochains.hopf_matrix(h, source)))
        for row, weight in zip(rows, own.weights + self.hopf_weight(h), strict=True):
            row *= target.are_alive(weight)
        return rows

    def hopf_products(self, h: Bidegree, classes: list[ExtClass]) -> list[ExtClass]:
        """Return the Hopf class at h times some classes of one bidegree."""
        at, matrix = classes[0].bidegree + h, self.hopf_matrix(h, classes[0].bidegree)
        return [
            self.in_weight(at, x.vector @ matrix, _raised(x, self.hopf_weight(h))) for x in classes
        ]


def hopf_factor(ext: MotivicExt, h: Bidegree) -> MotivicClass:
    """Return the unit's Hopf class at h, without the unit's resolution."""
    weight = ext.hopf_weight(h)
    return MotivicClass(2, h, np.ones(1, np.int64), weight=weight, basis_weights=np.array([weight]))
