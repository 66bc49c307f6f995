"""This module checks the notes of a checkpoint that comes from outside."""

from typing import Any

from extforge.maps.base import MapKind
from extforge.modules.base import SteenrodModule, max_stem_span
from extforge.records import class_names
from extforge.records.cofibres import COFIBRE_NOTE
from extforge.records.saved import IMPORTED_NOTE, MAPS_NOTE, REQUESTS_NOTE, RULES_NOTE
from extforge.resolution.regions import MAX_FILTRATION, Region


def _is_list(value: Any, kind: type) -> bool:
    return isinstance(value, list) and all(type(item) is kind for item in value)


def _is_range(bounds: Any) -> bool:
    if not _is_list(bounds, int) or len(bounds) != len(Region._fields):
        return False
    region = Region(*bounds)
    is_tight = region.within(region) == region
    return is_tight and region.stem >= region.bottom and 0 <= region.max_s <= MAX_FILTRATION


def _is_binding(array: str, note: Any) -> bool:
    match note:
        case {"definition": [int(), int(), list(), *_], "targets": list(targets)}:
            pass
        case {"definition": _, "targets": list(targets)} if not array.endswith(MapKind.CHAIN_MAP):
            pass
        case _:
            return False
    return _is_list(targets, list) and all(len(e) == 2 and _is_range(e[0]) for e in targets)


def malformed_note(notes: Any, module: SteenrodModule) -> str | None:
    """Return the name of a note that no store of this module could have, or None."""
    if not isinstance(notes, dict) or REQUESTS_NOTE not in notes:
        return REQUESTS_NOTE
    stems = range(module.bottom, module.bottom + max_stem_span(module) + 1)

    def are_ranges(value: Any) -> bool:
        return isinstance(value, list) and all(
            _is_range(bounds) and bounds[0] == module.bottom and bounds[1] in stems
            for bounds in value
        )

    maps = notes.get(MAPS_NOTE, {})
    verdicts = {
        REQUESTS_NOTE: are_ranges(notes[REQUESTS_NOTE]),
        COFIBRE_NOTE: are_ranges(notes.get(COFIBRE_NOTE, [])),
        RULES_NOTE: _is_list(notes.get(RULES_NOTE, []), int),
        IMPORTED_NOTE: _is_list(notes.get(IMPORTED_NOTE, []), str),
        class_names.NAMES_NOTE: class_names.is_sound(notes.get(class_names.NAMES_NOTE, {})),
        MAPS_NOTE: isinstance(maps, dict) and all(_is_binding(*item) for item in maps.items()),
    }
    return next((name for name, is_sound in verdicts.items() if not is_sound), None)
