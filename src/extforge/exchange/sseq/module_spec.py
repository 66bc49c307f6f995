"""This module writes a module's JSON as sseq's Nassau algorithm must be given it.

sseq reopens a store only for the very JSON that it records. It reads less than extforge does, and
its Nassau algorithm needs the lowest of the "gens" in degree 0, whatever the "shift".
"""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from extforge.modules.constructions import as_finite
from extforge.modules.finite import FiniteModule, spell_sum
from extforge.modules.library import built_in
from extforge.modules.spec import FINITE, ModuleSpec


class _Labels(NamedTuple):
    """Labels are sseq's names for a module's classes, in basis order, and its further keys."""

    names: str
    more: Mapping[str, Any] = MappingProxyType({})


# Where the file of that name in sseq's steenrod_modules differs from the built-in module.
_LIBRARY_LABELS = {
    "c2": _Labels(
        "x0 x1", {"self_maps": [{"hom_deg": 4, "int_deg": 12, "map_data": [[1]], "name": "v_1^4"}]}
    ),
    "c2_sm_ceta": _Labels("x0*x0 x1*x0 x0*x2 x1*x2"),
    "da1": _Labels("x0 x2 x4 x61 x62 x8 x10 x12"),
    "joker": _Labels("x0 x1 x2 x3 x4"),
}
_ACTION = re.compile(r"(?:(?:Sq|P)([0-9]+)|P\(([0-9]+)\)) (\S+) = (.+)")


def _is_readable(fields: dict[str, Any]) -> bool:
    def is_plain(line: str) -> bool:
        match = _ACTION.fullmatch(line)
        if match is None or int(match[1] or match[2]).bit_count() != 1:
            return False
        terms = [] if match[4] == "0" else match[4].split(" + ")
        return {match[3], *(term.removeprefix("1 ") for term in terms)} <= gens.keys()

    gens: dict[str, Any] = fields.get("gens", {})
    return (
        all(type(value) is int for value in (fields["p"], fields.get("shift", 0), *gens.values()))
        and fields["type"] == FINITE
        and "profile" not in fields
        and min(gens.values(), default=0) == 0
        and all(map(is_plain, fields["actions"]))
    )


def _written_out(module: FiniteModule, names: list[str]) -> dict[str, Any]:
    actions = [
        f"Sq{a.degree(2)} {names[source]} = {spell_sum({names[i]: 1 for i in sorted(value)})}"
        for (a, source), value in sorted(module.actions.items(), key=lambda item: item[0][::-1])
    ]
    gens = {
        name: degree - module.bottom for name, degree in zip(names, module.degrees, strict=True)
    }
    return {"p": 2, "type": FINITE, "gens": gens, "actions": actions}


def sseq_fields(spec: ModuleSpec) -> dict[str, Any]:
    """Return sseq's JSON for a finite module or projective space over the whole algebra at 2."""
    name = re.split(r"[\[@]", spec.name)[0].strip().lower()
    unshifted = {key: value for key, value in spec.fields.items() if key != "shift"}
    labels = _LIBRARY_LABELS.get(name) if built_in(name) == unshifted else None
    if labels is None and _is_readable(spec.fields):
        return spec.fields
    module = as_finite(spec)
    fields = _written_out(module, labels.names.split() if labels else module.names)
    fields |= labels.more if labels else {}
    return fields | {"shift": module.bottom} if module.bottom else fields
