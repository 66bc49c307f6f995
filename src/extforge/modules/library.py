"""This module has the built-in modules, under sseq's names."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from extforge.algebra.profiles import Profile, named_algebra, profile_of
from extforge.modules.algebras import profile_fields
from extforge.modules.constructions import tensor
from extforge.modules.spec import (
    COMPLEX,
    FINITE,
    LENS,
    MOTIVIC_KEY,
    PRESENTED,
    PROJECTIVE,
    PROJECTIVE_OVER,
    QUATERNIONIC,
    ModuleSpec,
)

Fields = dict[str, Any]


class BuiltIn(NamedTuple):
    """A built-in module has a line for `extforge module list`, and a function for its JSON."""

    about: str
    make: Callable[[], Fields]


def _cells(prime: int, degrees: list[int], *actions: str) -> Fields:
    gens = {f"x{degree}": degree for degree in degrees}
    return {"p": prime, "type": FINITE, "gens": gens, "actions": list(actions)}


def _sphere(prime: int) -> Fields:
    return _cells(prime, [0])


def _chain(prime: int, *operations: tuple[str, int]) -> Fields:
    """Each operation, given with its degree, takes the last class to a new one."""
    degrees, actions = [0], []
    for operation, degree in operations:
        actions.append(f"{operation} x{degrees[-1]} = x{degrees[-1] + degree}")
        degrees.append(degrees[-1] + degree)
    return _cells(prime, degrees, *actions)


def _squares(*degrees: int) -> Fields:
    return _chain(2, *((f"Sq{degree}", degree) for degree in degrees))


def _toda_smith(prime: int) -> Fields:
    return _chain(prime, ("b", 1), ("P1", 2 * prime - 2), ("b", 1))


def _joker() -> Fields:
    """Sq2 steps up by two, and Sq1 joins the two lowest and the two highest."""
    steps = [(2, 0), (2, 1), (2, 2), (1, 0), (1, 3)]
    return _cells(2, list(range(5)), *(f"Sq{a} x{j} = x{j + a}" for a, j in steps))


def _projective_four_space() -> Fields:
    """Sq^a x^j = C(j, a)·x^(j+a), and for a power of 2 that coefficient is a digit of j."""
    steps = [(a, j) for j in range(1, 5) for a in (1, 2) if j & a and j + a <= 4]
    return _cells(2, [1, 2, 3, 4], *(f"Sq{a} x{j} = x{j + a}" for a, j in steps))


def _double_of_a1(*higher: str) -> Fields:
    """Describe A(1) with degrees doubled. With a = Sq2 and b = Sq4, a² = 0 and b² = aba."""
    degrees = {"x": 0, "a": 2, "b": 4, "ba": 6, "ab": 6, "aba": 8, "bab": 10, "abab": 12}
    by_a = {"x": "a", "b": "ab", "ba": "aba", "bab": "abab"}
    by_b = {"x": "b", "a": "ba", "b": "aba", "ab": "bab", "aba": "abab"}
    actions = [f"Sq{n} {x} = {y}" for n, by in ((2, by_a), (4, by_b)) for x, y in by.items()]
    return {"p": 2, "type": FINITE, "gens": degrees, "actions": [*actions, *higher]}


def _smash(left: int, right: int) -> Fields:
    return tensor(ModuleSpec("", _squares(left)), ModuleSpec("", _squares(right))).fields


def _presented(gens: dict[str, int], *relations: str) -> Fields:
    return {"p": 2, "type": PRESENTED, "gens": gens, "adem_relations": list(relations)}


def _modulo_a(n: int) -> Fields:
    return _presented({"x0": 0}, *(f"Sq{1 << k} x0" for k in range(n + 1)))


def _image_of_j() -> Fields:
    """Present H^*j as in Davis, "The cohomology of the spectrum bJ"."""
    joining = ["Sq8 x0 + Sq1 x7", "Sq7 x7", "Sq4 Sq6 x7 + Sq7 Sq3 x7"]
    return _presented({"x0": 0, "x7": 7}, *_modulo_a(2)["adem_relations"], *joining)


def space_fields(kind: str, prime: int, bottom: int, top: int | None) -> Fields:
    """Describe a stunted projective or lens space."""
    return {"p": prime, "type": kind, "min": bottom} | ({} if top is None else {"max": top})


def _projective(lowest: int, **more: Any) -> Fields:
    return space_fields(PROJECTIVE, 2, lowest, None) | more


def _over(profile: Profile, make: Callable[[], Fields] | None = None) -> Callable[[], Fields]:
    """Put a module, by default F_p, over a subalgebra."""
    make = make or partial(_sphere, profile.prime)
    return lambda: make() | {"profile": profile_fields(profile)}


def _cone(make: Callable[[], Fields], s: int, t: int) -> Callable[[], Fields]:
    return lambda: make() | {"cofiber": {"s": s, "t": t, "idx": 0}}


def _motivic(make: Callable[[], Fields], **more: Any) -> Callable[[], Fields]:
    return lambda: make() | {MOTIVIC_KEY: True} | more


def _without_first(prime: int, slots: int, bocksteins: int) -> Callable[[], Fields]:
    return _over(profile_of(prime, (0,) * slots, -1 << bocksteins, truncated=False))


_ko = partial(_over, named_algebra(2, "A", 1))
_tmf = partial(_over, named_algebra(2, "A", 2))

LIBRARY = {
    **{f"S_{p}": BuiltIn(f"the sphere at p = {p}", partial(_sphere, p)) for p in (2, 3, 5, 7)},
    "C2": BuiltIn("the cofibre of 2", partial(_squares, 1)),
    "Ceta": BuiltIn("the cofibre of η", partial(_squares, 2)),
    "Cnu": BuiltIn("the cofibre of ν", partial(_squares, 4)),
    "Csigma": BuiltIn("the cofibre of σ", partial(_squares, 8)),
    "Ctau": BuiltIn("the motivic cofibre of τ", _motivic(partial(_sphere, 2), mod_tau=True)),
    "C2_eta": BuiltIn("the question mark complex", partial(_squares, 1, 2)),
    "C2_sm_Ceta": BuiltIn("Y, the smash product of C2 and Ceta", partial(_smash, 2, 1)),
    "Joker": BuiltIn("the Joker, A(1)/Sq3, with Sq4 acting as zero", _joker),
    "DA1": BuiltIn("the double of A(1)", partial(_double_of_a1, "Sq8 a = bab")),
    "C3": BuiltIn("the cofibre of 3", partial(_chain, 3, ("b", 1))),
    "Calpha": BuiltIn("the cofibre of α1 at p = 3", partial(_chain, 3, ("P1", 4))),
    "X3": BuiltIn("three cells joined by α1 at p = 3", partial(_chain, 3, ("P1", 4), ("P1", 4))),
    "C3v1": BuiltIn("V(1) at p = 3", partial(_toda_smith, 3)),
    "C5v1": BuiltIn("V(1) at p = 5", partial(_toda_smith, 5)),
    "C4": BuiltIn("the cofibre of 4", _cone(partial(_sphere, 2), 2, 2)),
    "Ceta2": BuiltIn("the cofibre of η²", _cone(partial(_sphere, 2), 2, 4)),
    "C2v14": BuiltIn("the cofibre of v1⁴ on C2", _cone(partial(_squares, 1), 4, 12)),
    "C9": BuiltIn("the cofibre of 9", _cone(partial(_sphere, 3), 2, 2)),
    "C3v1b1": BuiltIn("the cofibre of β1 on V(1) at p = 3", _cone(partial(_toda_smith, 3), 2, 12)),
    "RP4": BuiltIn("real projective 4-space", _projective_four_space),
    "RP_inf": BuiltIn("infinite real projective space", partial(_projective, 1)),
    "RP_-4_inf": BuiltIn("the same from the cell in degree −4", partial(_projective, -4)),
    "CP_inf": BuiltIn("the complex one", partial(space_fields, COMPLEX, 2, 1, None)),
    "HP_inf": BuiltIn("the quaternionic one", partial(space_fields, QUATERNIONIC, 2, 1, None)),
    "BZ/3": BuiltIn("the classifying space of Z/3", partial(space_fields, LENS, 3, 1, None)),
    "A-mod-Sq1-Sq2": BuiltIn("ko, as A//A(1)", partial(_modulo_a, 1)),
    "A-mod-Sq1-Sq2-Sq4": BuiltIn("tmf, as A//A(2)", partial(_modulo_a, 2)),
    "tmf": BuiltIn("the same", partial(_modulo_a, 2)),
    "j": BuiltIn("the connective image of J", _image_of_j),
    "ko": BuiltIn("ko, over A(1)", _ko()),
    "ksp": BuiltIn("ksp, as A/(Sq1, Sq5)", partial(_presented, {"x0": 0}, "Sq1 x0", "Sq2 Sq3 x0")),
    "ko_sm_RP_inf": BuiltIn("ko ∧ RP_inf, over A(1)", _ko(partial(_projective, 1))),
    "tmf2": BuiltIn("tmf, over A(2)", _tmf()),
    "mmf": BuiltIn("motivic modular forms, over A(2)", _motivic(_tmf())),
    "tmf-mod-eta": BuiltIn("tmf ∧ Ceta, over A(2)", _tmf(partial(_squares, 2))),
    "tmf-mod-nu": BuiltIn("tmf ∧ Cnu, over A(2)", _tmf(partial(_squares, 4))),
    "tmf-mod-eta-nu": BuiltIn("tmf ∧ Ceta ∧ Cnu, over A(2)", _tmf(partial(_smash, 2, 4))),
    "tmf2_sm_DA1": BuiltIn("tmf ∧ DA1, over A(2)", _tmf(_double_of_a1)),
    "tmf_sm_RP_inf": BuiltIn("tmf ∧ RP_inf, over A(2)", _tmf(partial(_projective, 1))),
    "tmf_RP": BuiltIn(
        "the cells −9 to −1 of RP with the bottom cleared, over A(2)",
        _tmf(partial(_projective, -16, max=-1, clear_bottom=True)),
    ),
    **{
        f"y{n}_{p}": BuiltIn(f"Mahowald's y({n}) at p = {p}, by a profile", _without_first(p, n, n))
        for p in (2, 3)
        for n in (1, 2)
    },
    "t1": BuiltIn("Ravenel's T(1) at p = 5, by a profile", _without_first(5, 1, 0)),
    "l": BuiltIn("T(1) ∧ V(1) at p = 5, by a profile", _without_first(5, 1, 2)),
}


_GREEK = str.maketrans({"η": "eta", "ν": "nu", "σ": "sigma", "α": "alpha", "τ": "tau"})
_SPACE = re.compile(r"([rch])p_?(?:(-?\d{1,9})_)?(-?\d{1,9}|inf)")


def built_in(name: str) -> Fields | None:
    """Return the JSON of a built-in module, named in any case. Some names have numbers in them."""
    name = name.lower().translate(_GREEK)
    if sphere := re.fullmatch(r"s_(\d{1,9})", name):
        return _sphere(int(sphere[1]))
    if listed := next((entry for key, entry in LIBRARY.items() if key.lower() == name), None):
        return listed.make()
    if lens := re.fullmatch(r"bz[/_]?(\d{1,9})", name):
        return space_fields(LENS, int(lens[1]), 1, None)
    if space := _SPACE.fullmatch(name):
        top = None if space[3] == "inf" else int(space[3])
        return space_fields(PROJECTIVE_OVER[space[1].upper()], 2, int(space[2] or 1), top)
    return None
