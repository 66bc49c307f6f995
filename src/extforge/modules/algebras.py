"""This module reads sub-Hopf algebras, given as sseq's `profile` object or a name such as A(2)."""

import re
from collections.abc import Mapping
from typing import Any

from extforge.algebra.formula import letter_element
from extforge.algebra.profiles import (
    BOCKSTEIN,
    UNBOUNDED,
    Letter,
    Profile,
    missing_commutator,
    named_algebra,
    profile_of,
    whole_algebra,
)
from extforge.modules.finite import max_span
from extforge.modules.spec import ModuleSpec, quote

AlgebraSource = str | Mapping[str, Any]

_KEYS = ("p_part", "q_part", "truncated")
_MASK_BITS = 32
_EVERY_Q = (1 << _MASK_BITS) - 1
_LONGEST = 24
_NAME = re.compile(r"([AE])_?(?:(\d{1,9})|\((\d{1,9})\))")
_LIST = re.compile(r"[\[(]?(\d{1,9}(?:,\d{1,9})*)[\])]?")


def read_algebra(spec: ModuleSpec, source: Any) -> Profile:
    """Read a sub-Hopf algebra. Refuse one that is not closed in degrees that can be reached."""
    profile = (
        _from_fields(spec, source) if isinstance(source, Mapping) else _from_name(spec, source)
    )
    closed = _filled_past_limits(profile)
    if letters := missing_commutator(closed):
        left, right, missing = map(letter_element, letters)
        raise spec.error(
            f"{profile} is no sub-Hopf algebra: it has {left} and {right}, "
            f"but not {missing}, which is a term of their product"
        )
    return closed


def _filled_past_limits(profile: Profile) -> Profile:
    """Add to a profile that is not closed the letters that no module or range can reach.

    A mask of 16 bits, say, stands for every further Q_k too.
    """
    prime, top = profile.prime, max_span(profile.prime)
    slots = range(1, top.bit_length() + 1)
    if prime > 2 and missing_commutator(profile):
        reached = sum(Letter(BOCKSTEIN, slot, prime).degree <= top for slot in slots)
        profile = profile._replace(bocksteins=profile.bocksteins | -1 << reached)
    if missing_commutator(profile):
        missing = (Letter(profile.bound(slot), slot, prime) for slot in slots)
        powers = tuple(a.power if a.degree <= top else UNBOUNDED for a in missing)
        profile = profile_of(prime, powers, profile.bocksteins, truncated=False)
    return profile


def _from_name(spec: ModuleSpec, source: Any) -> Profile:
    text = "".join(str(source).upper().split())
    if text == "A":
        return whole_algebra(spec.prime)
    if name := _NAME.fullmatch(text):
        if (n := int(name[2] or name[3])) >= _LONGEST:
            raise spec.error(f"{quote(source)} is past the limit, {name[1]}({_LONGEST - 1})")
        return named_algebra(spec.prime, name[1], n)
    if spec.prime == 2 and (entries := _LIST.fullmatch(text)):
        return _from_fields(spec, {"p_part": entries[1].split(","), "truncated": True})
    raise spec.error(
        f"{quote(source)} names no algebra; write A(n), E(n), A, or at p = 2 a list such as 2,2,1"
    )


def _from_fields(spec: ModuleSpec, given: Mapping[str, Any]) -> Profile:
    fields = {str(key).strip().lower(): value for key, value in given.items() if value is not None}
    for key in fields.keys() - _KEYS:
        raise spec.error(f"the profile's key {quote(key)} is unknown; it has {', '.join(_KEYS)}")
    if "truncated" not in fields:
        raise spec.error(
            'the profile needs "truncated": true if the entries after "p_part" are 0, '
            "and false if they are infinite"
        )
    entries = fields.get("p_part", [])
    if not isinstance(entries, list | tuple) or len(entries) > _LONGEST:
        raise spec.error(f'"p_part" must list at most {_LONGEST} integers, not {quote(entries)}')
    powers = tuple(spec.integer('an entry of "p_part"', entry) for entry in entries)
    mask = spec.integer('"q_part"', fields.get("q_part", _EVERY_Q))
    if min(powers, default=0) < 0 or not 0 <= mask <= _EVERY_Q:
        raise spec.error(f"the profile {quote(fields)} has an entry outside 0 to {_EVERY_Q}")
    # The highest bit stands for all further Q_k.
    mask -= mask >> _MASK_BITS - 1 << _MASK_BITS
    return profile_of(spec.prime, powers, mask, spec.flag('"truncated"', fields["truncated"]))


def profile_fields(profile: Profile) -> dict[str, Any]:
    """Write a profile as the `profile` object of a module file."""
    powers = [_EVERY_Q if power == UNBOUNDED else power for power in profile.powers]
    mask = {"q_part": profile.bocksteins & _EVERY_Q} if profile.prime > 2 else {}
    return {"truncated": profile.truncated, "p_part": powers} | mask
