"""This module has the standard names of classes, each as a rule that holds in any basis.

`standard_names.csv` lists those that are in no infinite family. Their bidegrees and products are
from the charts of Isaksen, Wang and Xu, from Weinan Lin's list, and for tmf from Bruner and Rognes.
"""

import csv
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from extforge.algebra.profiles import Profile, named_algebra, whole_algebra
from extforge.degrees import Bidegree
from extforge.ext.groups import hopf_letters
from extforge.ext.syntax import GREEK
from extforge.modules.base import SteenrodModule

_ALGEBRAS = {"A": whole_algebra(2)} | {f"A({n})": named_algebra(2, "A", n) for n in (1, 2)}
_FAMILY_LENGTH = 10
_PERIOD, _LAST_PERIODIC_STEM = Bidegree(n=8, s=4), 380
_PERIODIC = {"h1": 1, "h2": 1, "c0": 1, "d0": 1, "e0": 1, "j": 1, "i": 2}
"""Adams's periodicity operator P acts on these classes, so many times at once."""
_MOTIVIC = {
    "c0": (8, 3, 5), "Ph1": (9, 5, 5), "Ph2": (11, 5, 6), "d0": (14, 4, 8), "Pc0": (16, 7, 9),
    "e0": (17, 4, 10), "P2h1": (17, 9, 9), "c1": (19, 3, 11), "P2h2": (19, 9, 10),
    "τg": (20, 4, 11), "Pd0": (22, 8, 12), "i": (23, 7, 12), "Pe0": (25, 8, 14), "j": (26, 7, 14),
    "k": (29, 7, 16), "n": (31, 5, 17), "d1": (32, 4, 18), "l": (32, 7, 18), "p": (33, 4, 18),
    "m": (35, 7, 20), "t": (36, 6, 20), "u": (39, 9, 21), "c2": (41, 3, 22), "g2": (44, 4, 24),
}  # fmt: skip
"""These classes of the motivic sphere are alone in their (n, s, w)."""


class Rule(NamedTuple):
    """A rule picks the only nonzero class x of a bidegree that satisfies some equations.

    It may do so only modulo some other classes, and at odd p only up to a scalar.
    """

    at: Bidegree
    equations: tuple[tuple[str, str], ...] = ()
    """Each is a pair of expressions y and z, with y·x = z."""
    modulo: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    weight: int | None = None
    """A motivic rule picks the only nonzero class of this weight."""


def _listed(profile: Profile) -> Iterator[tuple[str, Rule]]:
    text = (files(__package__) / "standard_names.csv").read_text(encoding="utf-8")
    for row in csv.DictReader(text.splitlines()):
        if _ALGEBRAS[row["algebra"]] == profile:
            name, at = row["name"], Bidegree(n=int(row["n"]), s=int(row["s"]))
            equations, modulo, aliases = (
                tuple(filter(None, row[column].split("; ")))
                for column in ("equations", "modulo", "aliases")
            )
            sides = (equation.partition(f" {name} = ") for equation in equations)
            yield name, Rule(at, tuple((y, z) for y, _, z in sides), modulo, aliases)


def _periodic(known: dict[str, Rule]) -> Iterator[tuple[str, Rule]]:
    for name, step in _PERIODIC.items():
        at = known[name].at
        for power in range(step, (_LAST_PERIODIC_STEM - at.n) // _PERIOD.n + 1, step):
            place = at + Bidegree(n=power * _PERIOD.n, s=power * _PERIOD.s)
            yield f"P{power if power > 1 else ''}{name}", Rule(place)


def _in_filtration_two(p: int) -> Iterator[tuple[str, Bidegree]]:
    """Yield Liulevicius's indecomposables, at an odd prime."""
    q = 2 * p - 2
    yield f"{GREEK['alpha']}2", Bidegree.at(s=2, t=2 * q + 1)
    for i in range(_FAMILY_LENGTH):
        for letter, multiple in ("b", p), ("g", p + 2), ("k", 2 * p + 1):
            yield f"{letter}{i}", Bidegree.at(s=2, t=q * p**i * multiple)


@cache
def standard_names(profile: Profile) -> dict[str, Rule]:
    """Return the rules for Ext(F_p) over a sub-Hopf algebra, by name."""
    p = profile.prime
    step, powers = 1 if p == 2 else 2 * p - 2, range(_FAMILY_LENGTH)
    places = {f"h{i}": Bidegree.at(s=1, t=step * p**i) for i in powers}
    if p > 2:
        places["a0"] = Bidegree(n=0, s=1)
    # Q_i is a generator only of a subalgebra such as E(n).
    generators = hopf_letters(profile, 2 * p ** powers[-1])
    places |= {
        f"v{i}": Bidegree.at(s=1, t=2 * p**i - 1) for i in powers[1:] if 2 * p**i - 1 in generators
    }
    if p > 2 and profile.is_whole:
        places |= _in_filtration_two(p)
    names = {name: Rule(at) for name, at in places.items()} | dict(_listed(profile))
    return dict(_periodic(names)) | names if profile == _ALGEBRAS["A"] else names


@cache
def motivic_names(profile: Profile) -> dict[str, Rule]:
    """Return the rules for motivic Ext(F_2[τ]) over a sub-Hopf algebra, by name."""
    names = {name: rule for name, rule in standard_names(profile).items() if rule.at.s == 1}
    for name, (n, s, weight) in _MOTIVIC.items() if profile.is_whole else ():
        names[name] = Rule(Bidegree(n=n, s=s), weight=weight)
    return names


def rules_for(module: SteenrodModule) -> dict[str, Rule]:
    """Return the rules of the names in the ring that acts on a module's Ext."""
    return (motivic_names if module.is_motivic else standard_names)(module.profile)
