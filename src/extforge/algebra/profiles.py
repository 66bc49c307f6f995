"""This module has letters, the P^s_t and the Q_k, and the sub-Hopf algebras that they span."""

from functools import cache, lru_cache
from itertools import count, product, takewhile
from typing import NamedTuple

import numpy as np

from extforge.arrays import Floats

UNBOUNDED = 32
"""As an entry of a profile. No degree that can be reached tells it from infinity."""
BOCKSTEIN = -1


def slot_degree(prime: int, slot: int) -> int:
    """Return the degree of ξ_slot."""
    return int(prime**slot - 1) * (1 if prime == 2 else 2)


class Letter(NamedTuple):
    """A letter is P^power_slot, the Milnor element with p^power in one slot.

    Q_k has the power `BOCKSTEIN` and the slot k + 1. At p = 2 there are none: P^0_(k+1) is Q_k.
    """

    power: int
    slot: int
    prime: int

    @property
    def degree(self) -> int:
        """Return the letter's degree."""
        if self.power == BOCKSTEIN:
            return slot_degree(self.prime, self.slot - 1) + 1
        return int(slot_degree(self.prime, self.slot) * self.prime**self.power)

    @property
    def height(self) -> int:
        """Return the bound that its exponent in a monomial is below."""
        return 2 if self.power == BOCKSTEIN else self.prime


class Profile(NamedTuple):
    """A profile names the span of the Q(E)·P(R) with E among the `bocksteins` and r_i < p^e_i.

    Make one with `profile_of`, so that equal algebras compare equal.
    """

    prime: int
    powers: tuple[int, ...]
    """(e₁, e₂, …). Further entries are 0 if it is truncated, and otherwise unbounded."""
    bocksteins: int
    """Bit k is set for Q_k. It is negative if there are infinitely many."""
    truncated: bool

    def bound(self, slot: int) -> int:
        """Return e_slot."""
        if slot <= len(self.powers):
            return self.powers[slot - 1]
        return 0 if self.truncated else UNBOUNDED

    def keeps(self, letter: Letter) -> bool:
        """Say whether the algebra has this letter."""
        if letter.power == BOCKSTEIN:
            return bool(self.bocksteins >> letter.slot - 1 & 1)
        return letter.power < self.bound(letter.slot) or self.bound(letter.slot) == UNBOUNDED

    @property
    def is_trivial(self) -> bool:
        """Say whether the algebra is F_p."""
        return self.truncated and not self.powers and not self.bocksteins

    @property
    def is_whole(self) -> bool:
        """Say whether it is the whole Steenrod algebra."""
        return self == whole_algebra(self.prime)

    @property
    def is_finite(self) -> bool:
        """Say whether the algebra has finite dimension."""
        return self.truncated and self.bocksteins >= 0 and UNBOUNDED not in self.powers

    @property
    def key(self) -> tuple[int, ...]:
        """Return the name that a store gives a finite profile."""
        return self.powers if self.prime == 2 else (self.bocksteins, *self.powers)

    def __and__(self, other: "Profile") -> "Profile":
        slots = range(1, 1 + max(len(self.powers), len(other.powers)))
        return profile_of(
            self.prime,
            tuple(min(self.bound(slot), other.bound(slot)) for slot in slots),
            self.bocksteins & other.bocksteins,
            self.truncated or other.truncated,
        )

    def lies_in(self, other: "Profile") -> bool:
        """Say whether it is a subalgebra of another."""
        return self & other == self

    def __str__(self) -> str:
        for family, n in product("AE", range(8)):
            if self == named_algebra(self.prime, family, n):
                return f"{family}({n})"
        if self.is_whole:
            return "A"
        entries = ["∞" if power == UNBOUNDED else str(power) for power in self.powers]
        text = f"({', '.join(entries + ['∞', '…'] * (not self.truncated))})"
        mask = self.bocksteins if self.bocksteins >= 0 else ~self.bocksteins
        named = ", ".join(f"Q_{k}" for k in range(mask.bit_length()) if mask >> k & 1)
        if self.bocksteins < 0:
            named = f"every Q_k but {named}" if named else "every Q_k"
        return f"the profile {text}" + (f" with {named or 'no Q_k'}" if self.prime > 2 else "")


def profile_of(
    prime: int, powers: tuple[int, ...] = (), bocksteins: int = 0, truncated: bool = True
) -> Profile:
    """Return a profile in its normal form."""
    powers = tuple(min(power, UNBOUNDED) for power in powers)
    while powers and powers[-1] == (0 if truncated else UNBOUNDED):
        powers = powers[:-1]
    return Profile(prime, powers, 0 if prime == 2 else bocksteins, truncated)


def profile_from_key(prime: int, key: tuple[int, ...]) -> Profile:
    """Return the finite profile that has this `key`."""
    return profile_of(prime, key) if prime == 2 else profile_of(prime, key[1:], key[0])


@cache
def whole_algebra(prime: int) -> Profile:
    """Return the profile of the whole Steenrod algebra."""
    return profile_of(prime, (), -1, truncated=False)


def named_algebra(prime: int, family: str, n: int) -> Profile:
    """Return A(n), or E(n), which is exterior on Q_0, …, Q_n."""
    length = n + (prime == 2)
    powers = tuple(range(length, 0, -1)) if family == "A" else (1,) * length * (prime == 2)
    return profile_of(prime, powers, (2 << n) - 1)


@cache
def letters_up_to(profile: Profile, top: int) -> list[Letter]:
    """List an algebra's letters up to a degree, by increasing power, with the Q_k first."""
    prime, letters = profile.prime, list[Letter]()
    for power in range(0 if prime == 2 else BOCKSTEIN, top.bit_length()):
        every = (Letter(power, slot, prime) for slot in count(1))
        letters += takewhile(lambda letter: letter.degree <= top, every)
    return list(filter(profile.keeps, letters))


@cache
def letters_of(finite: Profile) -> list[Letter]:
    """List all the letters of a finite algebra, by increasing power."""
    prime, bocksteins = finite.prime, finite.bocksteins
    exterior = [(BOCKSTEIN, k + 1) for k in range(bocksteins.bit_length()) if bocksteins >> k & 1]
    powers = [(power, slot) for slot, e in enumerate(finite.powers, 1) for power in range(e)]
    return [Letter(*place, prime) for place in sorted(exterior + powers)]


@cache
def top_degree(finite: Profile) -> int:
    """Return the highest degree in which a finite algebra is not zero."""
    return sum(letter.degree * (letter.height - 1) for letter in letters_of(finite))


@cache
@cache
def quotient_gap(algebra: Profile, b: Profile, most: int) -> int:
    """Return the least positive degree of the quotient by B, or `most` if that is less."""
    return min((a.degree for a in letters_up_to(algebra, most) if not b.keeps(a)), default=most)


def reach(profile: Profile, top: int) -> int:
    """Return the highest degree up to `top` that matters in this algebra."""
    return min(top, top_degree(profile)) if profile.is_finite else top


@lru_cache(maxsize=64)
def dimensions(profile: Profile, top: int, modulo: Profile | None = None) -> Floats:
    """Count the monomials in each degree, of the algebra or of its quotient by a subalgebra."""
    dims = np.zeros(top + 1)
    dims[0] = 1
    for letter in letters_up_to(profile, top):
        if modulo is None or not modulo.keeps(letter):
            before = dims.copy()
            for shift in range(letter.degree, top + 1, letter.degree)[: letter.height - 1]:
                dims[shift:] += before[:-shift]
    return dims


def commutators(letter: Letter) -> list[tuple[Letter, Letter]]:
    """Return the pairs of letters whose commutator has this one as a term that is no product."""
    power, slot, prime = letter
    return [(Letter(power + j, slot - j, prime), Letter(power, j, prime)) for j in range(1, slot)]


def is_generator(profile: Profile, letter: Letter) -> bool:
    """Say whether the algebra has this letter, and it is not a polynomial in lower ones."""
    return profile.keeps(letter) and not _kept_commutator(profile, letter)


def _kept_commutator(profile: Profile, letter: Letter) -> tuple[Letter, Letter] | None:
    return next((pair for pair in commutators(letter) if all(map(profile.keeps, pair))), None)


def missing_commutator(profile: Profile) -> tuple[Letter, Letter, Letter] | None:
    """Return two letters that a profile keeps, and a term of their commutator that it does not.

    There are none exactly when it is a sub-Hopf algebra (Adams and Margolis, "Sub-Hopf-algebras of
    the Steenrod algebra"). In each slot only the lowest missing power need be tried.
    """
    longest = max(len(profile.powers), profile.bocksteins.bit_length())
    for slot in range(2, 2 * longest + 3):
        for power in [profile.bound(slot), *[BOCKSTEIN] * (profile.prime > 2)]:
            letter = Letter(power, slot, profile.prime)
            if not profile.keeps(letter) and (pair := _kept_commutator(profile, letter)):
                return *pair, letter
    return None
