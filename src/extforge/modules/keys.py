"""This module sorts the keys of a module file into those that are read, labels, and mistakes."""

import re
from difflib import get_close_matches
from typing import Any

from extforge.modules.parsing import RESTRICTION_KEY
from extforge.modules.spec import (
    BASES,
    COMPLEX,
    FINITE,
    LENS,
    MOD_TAU_KEY,
    MOTIVIC_KEY,
    PRESENTED,
    PROJECTIVE,
    QUATERNIONIC,
    QUOTIENT,
    SUBMODULE,
    SUM,
    TENSOR,
    TRUNCATION,
    UNSTABLE_KEY,
    WEIGHTS_KEY,
    ModuleSpec,
    quote,
)

OVER_KEY = "over"

_COMMON_KEYS = (
    "p",
    "type",
    "algebra",
    "profile",
    "shift",
    "cofiber",
    OVER_KEY,
    UNSTABLE_KEY,
    MOTIVIC_KEY,
)
_KEYS = {
    FINITE: ("gens", "actions", WEIGHTS_KEY, MOD_TAU_KEY),
    PRESENTED: ("gens", "milnor_relations", "adem_relations", RESTRICTION_KEY),
    PROJECTIVE: ("min", "max", "clear_bottom"),
    **dict.fromkeys((COMPLEX, QUATERNIONIC, LENS), ("min", "max")),
    **dict.fromkeys((SUM, TENSOR), ("of",)),
    TRUNCATION: ("of", "min", "max"),
    **dict.fromkeys((SUBMODULE, QUOTIENT), ("of", "by")),
}
_LABEL = re.compile(
    r"[_$#/].*|products|self_maps|(.*[\W_])?(name|label|title|comment|description|note|author"
    r"|source|reference|citation|url|doi|license|date|year|version|id|tag|keyword|meta|metadata)s?"
)
_UNSUPPORTED = {
    "secondary_actions": "d2 is given where it is the same for every choice of them",
}
_MATHEMATICAL_KEY = re.compile(
    r"action|relation|algebra|profile|basis|prime|coefficient|tensor|smash|wedge|dual|suspen"
    r"|shift|cofib|quotient|truncat|skelet|restrict|stable|motiv|weight|secondary|(^|[\W_])(over|mod|sum)$"
)
_MATHEMATICAL_TEXT = re.compile(
    r"[-+]?\d+|true|yes|milnor|adem|[ae]_?\(?\d+\)?|(sq|p|q|b)[\d\s^_(].*=.*|.*\.json", re.I
)


def _says_nothing(spec: ModuleSpec, key: str, value: Any) -> bool:
    if key == "generic":
        return spec.flag('"generic"', value) == (spec.prime > 2)
    return value in ([], {}, "") or (key == "clear_bottom" and value is False)


def _is_prose(key: str, value: Any) -> bool:
    return isinstance(value, str) and not (
        _MATHEMATICAL_KEY.search(key) or _MATHEMATICAL_TEXT.fullmatch(value.strip())
    )


def check_keys(spec: ModuleSpec) -> None:
    """Refuse a key that is not read, unless it is a label: it may be meant to change the answer."""
    kind = spec.kind if "type" in spec.fields else FINITE
    read = {*_COMMON_KEYS, *_KEYS[kind]}
    for key, value in spec.fields.items():
        if key in read or _LABEL.fullmatch(key):
            continue
        is_foreign = any(key in keys for keys in _KEYS.values())
        absent, cutoff = (
            read - {*spec.fields, OVER_KEY, UNSTABLE_KEY, MOTIVIC_KEY},
            0.75 if kind == FINITE else 0.6,
        )
        if not is_foreign and key not in (*_UNSUPPORTED, "generic"):
            for meant in get_close_matches(key, absent, 1, cutoff):
                raise spec.error(f'the key {quote(key)} is unknown; did you mean "{meant}"?')
        if (kind == FINITE or not is_foreign) and _says_nothing(spec, key, value):
            continue
        if key in _UNSUPPORTED:
            raise spec.error(f'the key "{key}" is not supported: {_UNSUPPORTED[key]}')
        if is_foreign and "type" in spec.fields:
            raise spec.error(f"the key {quote(key)} has no meaning for a {kind}")
        if not is_foreign and not _is_prose(key, value):
            raise spec.error(
                f"the key {quote(key)} is unknown, and may be meant to change the module; "
                f"if it is only a label, call it {quote('_' + key)}"
            )
    listed = spec.fields.get("algebra", [])
    if set(re.findall(r"\w+", str(listed).lower())) - {*BASES}:
        raise spec.error(
            f'"algebra" must list milnor or adem, not {quote(listed)}; '
            f'a subalgebra goes under "{OVER_KEY}"'
        )


def unread_keys(spec: ModuleSpec) -> list[str]:
    """List the keys that would change a module here, but that sseq passes over."""
    keys = (OVER_KEY, "unstable", "motivic", MOD_TAU_KEY, *_UNSUPPORTED)
    return [key for key in keys if spec.fields.get(key)]
