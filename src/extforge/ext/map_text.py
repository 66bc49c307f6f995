"""This module reads maps as people type them, such as `x0 -> y0; x4 -> 0`, with no resolution."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from extforge.algebra.formula import collect
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.names import Vocabulary
from extforge.modules.base import SteenrodModule
from extforge.modules.presented import PresentedModule
from extforge.modules.spec import ModuleSpec, quote
from extforge.modules.syntax import LineReader

_ARROW = re.compile(r"\|?->|=>?|↦|→")
_BETWEEN_PARTS = re.compile(r";|,(?![\s\d,]*\))(?![^<=|;-]*[>⟩])")
_PERIODICITY = re.compile(r"(?<![a-z])p(?=[\d\s^{}]*[a-z])")


class Combination(NamedTuple):
    """A combination is a sum of a module's named classes, in one degree."""

    degree: int
    terms: dict[str, int]


class ParsedMap(NamedTuple):
    """A parsed map takes classes of the source, or of its Ext if it is a cocycle, to the target."""

    is_cocycle: bool
    shift: Bidegree
    parts: list[tuple[str, Combination | None]]
    source_degrees: dict[str, int]


def map_error(text: str, problem: str) -> ExtforgeError:
    """Return the error for a problem with a typed map."""
    return ExtforgeError(f"map {quote(text)}: {problem}")


def _without_comment(line: str, names: set[str], spans: set[tuple[int, int]]) -> str:
    """Cut a line at its first # outside the names, which reach `spans` either side of theirs."""
    for at in (mark.start() for mark in re.finditer("#", line)):
        if not any(
            line[at - before : at + rest].lower() in names
            and not line[at + rest : at + rest + 1].isalnum()
            for before, rest in spans
        ):
            return line[:at]
    return line


def _pairs(text: str, names: list[str]) -> list[list[str]]:
    """Return the parts, each split at its arrow."""
    marked = {name.lower() for name in names if "#" in name}
    spans = {(i, len(name) - i) for name in marked for i, sign in enumerate(name) if sign == "#"}
    lines = (
        _without_comment(line, marked, spans) for line in text.removeprefix("\ufeff").splitlines()
    )
    parts = [part for line in lines for part in _BETWEEN_PARTS.split(line) if part.strip()]
    if not parts:
        raise map_error(text, 'expected lines such as "x0 -> y0", or a class')
    pairs = [[side.strip() for side in _ARROW.split(part, maxsplit=1)] for part in parts]
    if len(pairs) > 1 and min(map(len, pairs)) == 1:
        raise map_error(text, 'each part must have an arrow, as in "x0 -> y0"')
    return pairs


def _ext_class(source: Vocabulary, typed: str) -> tuple[str, Bidegree]:
    """Return a class of the source's Ext in its proper letter case, and its bidegree."""
    try:
        return typed, source.parse(typed, of_sphere=False).bidegree
    except ExtforgeError:
        folded = _PERIODICITY.sub("P", typed.lower())
        with suppress(ExtforgeError):
            return folded, source.parse(folded, of_sphere=False).bidegree
        raise


def _left_sides(
    text: str, source: Vocabulary, own: dict[str, int], typed: list[str]
) -> tuple[bool, list[tuple[str, Bidegree]]]:
    """Return whether the left sides are classes of Ext, and each with its bidegree."""
    by_lower_case = defaultdict(list)
    for name in own:
        by_lower_case[name.lower()].append(name)
    found = [[word] if word in own else by_lower_case[word.lower()] for word in typed]
    if typed[0] not in own:
        try:
            _ext_class(source, typed[0])
        except ExtforgeError as error:
            if not found[0]:
                problem = f"{quote(typed[0])} is no class of the source, nor of its Ext ({error})"
                raise map_error(text, problem) from error
        else:
            return True, [_ext_class(source, word) for word in typed]
    for word, names in zip(typed, found, strict=True):
        if len(names) != 1:
            problem = f"may be {' or '.join(names)}" if names else "is no class of the source"
            raise map_error(text, f"{quote(word)} {problem}")
    if len({name for (name,) in found}) < len(found):
        raise map_error(text, "a class is given twice")
    return False, [(name, Bidegree(n=own[name], s=0)) for (name,) in found]


def _combination(text: str, reader: LineReader, typed: str) -> Combination | None:
    if not typed:
        raise map_error(text, "an arrow needs a class on each side")
    terms = reader.relation(typed)
    degrees = {reader.degrees[term.number] for term in terms}
    if any(term.word for term in terms) or len(degrees) > 1:
        raise map_error(text, f"{quote(typed)} must be a sum of classes of one degree")
    named = ((reader.names[term.number], term.coefficient) for term in terms)
    return Combination(degrees.pop(), collect(reader.profile.prime, named)) if terms else None


def parse_map(text: str, source: Vocabulary, target: SteenrodModule, label: str) -> ParsedMap:
    """Read a map, whose classes may lie in any degree. `label` names the target in messages."""
    own, others = source.module.named_classes(text), target.named_classes(text)
    pairs = _pairs(text, [*own, *others])
    if len(pairs[0]) == 1:
        named = target.names if isinstance(target, PresentedModule) else others
        bottom = [name for name in named if others[name] == target.bottom]
        if len(bottom) != 1:
            raise map_error(text, f"{label} has no single bottom class; add -> and its image")
        pairs[0] += bottom
    is_cocycle, lefts = _left_sides(text, source, own, [left for left, _ in pairs])
    reader = LineReader(ModuleSpec(f"in {label}", {}), target.profile, others, "image")
    values = [_combination(text, reader, right) for _, right in pairs]
    both = list(zip(lefts, values, strict=True))
    shifts = {at - Bidegree(n=value.degree, s=0) for (_, at), value in both if value}
    if len(shifts) != 1:
        raise map_error(text, "its parts change degrees differently" if shifts else "it is zero")
    return ParsedMap(is_cocycle, shifts.pop(), [(name, value) for (name, _), value in both], own)
