"""Letters P^s_t, and the finite sub-Hopf algebras that they span."""

from functools import cache
from typing import NamedTuple

Profile = tuple[int, ...]
"""(e₁, e₂, …) stands for the span of the Sq(r₁, r₂, …) with every r_i < 2^e_i."""


class Letter(NamedTuple):
    """P^power_slot, the Milnor element with 2^power in one slot."""

    power: int
    slot: int

    @property
    def degree(self) -> int:
        return ((1 << self.slot) - 1) << self.power


def letters_up_to(top: int) -> list[Letter]:
    places = range(top.bit_length())
    every = (Letter(power, place + 1) for power in places for place in places)
    return [letter for letter in every if letter.degree <= top]


def letters_of(profile: Profile) -> list[Letter]:
    """The letters of a subalgebra, by increasing power."""
    return sorted(
        Letter(power, slot) for slot, bound in enumerate(profile, 1) for power in range(bound)
    )


@cache
def top_degree(profile: Profile) -> int:
    return sum(letter.degree for letter in letters_of(profile))
