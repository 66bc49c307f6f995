"""From a module's JSON to the module: its classes, and its actions as people type them."""

import json
import re
from collections import defaultdict
from functools import lru_cache

import numpy as np

from extforge.errors import ModuleError
from extforge.modules.finite import FiniteModule
from extforge.modules.library import FINITE
from extforge.modules.spec import ModuleSpec, quote

MAX_DIMENSION = 4096
MAX_SPAN = 512
MAX_DEGREE = 1_000_000

_SQUARE = re.compile(
    r"\s*(?:(?:sq|p)\s*\^?\s*[({]?\s*(\d{1,9})\s*[)}]?|b|q_?0)[\s*]+", re.IGNORECASE
)
_SIGN = re.compile(r"\s*([-+]?)\s*")
_COEFFICIENT = re.compile(r"(\d{1,18})\s*\*?\s*")


def build_module(spec: ModuleSpec) -> FiniteModule:
    """Refuses what is not a module, and what cannot be resolved yet."""
    return _build(spec.name, json.dumps(spec.fields), spec.basis)


@lru_cache(maxsize=4)
def _build(name: str, fields: str, basis: str) -> FiniteModule:
    """Cached, since a run asks several times and checking a large module takes seconds."""
    spec = ModuleSpec(name, json.loads(fields), basis)
    _check_supported(spec)
    names, degrees = _basis(spec)
    lines = spec.required("actions")
    if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
        raise spec.error('"actions" must be a list of strings such as "Sq2 x0 = x2"')
    reader = _ActionReader(spec, names, degrees)
    stated: dict[tuple[int, int], frozenset[int]] = defaultdict(frozenset)
    for line in lines:
        a, source, targets = reader.read(line)
        stated[a, source] ^= targets
    generating = {
        key: sum_ for key, sum_ in sorted(stated.items()) if key[0].bit_count() == 1 and sum_
    }
    module = FiniteModule(names, degrees, generating)
    try:
        module.check_relations()
    except ModuleError as error:
        raise spec.error(str(error)) from error
    for (a, source), targets in stated.items():
        degree = degrees[source]
        row = module.square(a, degree)[module.classes(degree).index(source)]
        if {module.classes(degree + a)[place] for place in np.flatnonzero(row)} != targets:
            raise spec.error(
                f"Sq{a} {names[source]} follows from the Sq1, Sq2, Sq4, … by the Adem relations, "
                f"which make it {module.spell(row, degree + a)}, not what the actions say"
            )
    return module


def _check_supported(spec: ModuleSpec) -> None:
    if spec.prime != 2:
        raise spec.error(f"p = {spec.prime} is not supported: only p = 2 is")
    if " ".join(str(spec.required("type")).lower().replace("-", " ").split()) != FINITE:
        raise spec.error(
            f'the type {quote(spec.fields["type"])} is not supported: only "{FINITE}" is'
        )
    for key in ("profile", "cofiber"):
        if key in spec.fields:
            raise spec.error(f'"{key}" is not supported')
    if spec.basis != "milnor" or "milnor" not in str(spec.fields.get("algebra", "milnor")).lower():
        raise spec.error("only the Milnor basis is supported, not the Adem basis")


def _basis(spec: ModuleSpec) -> tuple[list[str], list[int]]:
    gens = spec.required("gens")
    if not isinstance(gens, dict):
        raise spec.error('"gens" must map names to degrees, as in {"x0": 0}')
    if len(gens) > MAX_DIMENSION:
        raise spec.error(f"it has {len(gens)} classes, past the limit of {MAX_DIMENSION}")
    degrees, shift = {}, spec.shift
    for name, degree in gens.items():
        if not re.fullmatch(r"\S+", name):
            raise spec.error(f"{quote(name)} cannot name a class: a name is one word")
        degrees[name] = spec.integer(f"the degree of {name}", degree) + shift
        if abs(degrees[name]) > MAX_DEGREE:
            raise spec.error(
                f"{name} is in degree {degrees[name]}, past the limit of ±{MAX_DEGREE}"
            )
    ordered = sorted(degrees.values())
    if ordered and ordered[-1] - ordered[0] > MAX_SPAN:
        raise spec.error(
            f"its degrees span {ordered[-1] - ordered[0]}, past the limit of {MAX_SPAN}"
        )
    return sorted(degrees, key=degrees.__getitem__), ordered


class _ActionReader:
    """Names may hold any sign, so they are recognised, longest first, and not split at signs."""

    def __init__(self, spec: ModuleSpec, names: list[str], degrees: list[int]) -> None:
        self._spec, self._names, self._degrees = spec, names, degrees
        self._numbers = {name: number for number, name in enumerate(names)}
        self._lengths = sorted({len(name) for name in names}, reverse=True)
        self._by_lower_case = defaultdict(list)
        for number, name in enumerate(names):
            self._by_lower_case[name.lower()].append(number)

    def _class_at(self, line: str, at: int) -> tuple[int, int] | None:
        """The class named here, and where its name ends."""
        for length in self._lengths:
            name, end = line[at : at + length], at + length
            if len(name) == length and line[end : end + 1].strip() in ("", "+", "-", "="):
                if name in self._numbers:
                    return self._numbers[name], end
                if len(matches := self._by_lower_case.get(name.lower(), [])) == 1:
                    return matches[0], end
        return None

    def _error(self, line: str, problem: str) -> ModuleError:
        return self._spec.error(f"in the action {quote(line)}, {problem}")

    def _unknown(self, line: str, at: int) -> ModuleError:
        word = re.split(r"[\s=+]", line[at:])[0]
        return self._error(
            line, f'{quote(word)} is not in "gens"' if word else "a class is missing"
        )

    def read(self, line: str) -> tuple[int, int, frozenset[int]]:
        """(a, x, sum) from `Sqa x = sum`."""
        square = _SQUARE.match(line)
        if square is None or "=" not in line:
            raise self._error(
                line, 'expected one square, a class and a sum, as in "Sq2 x0 = x2 + y2"'
            )
        a = int(square[1] or 1)
        found = self._class_at(line, square.end())
        if found is None:
            raise self._unknown(line, square.end())
        source, at = found
        if not line[at:].lstrip().startswith("="):
            raise self._error(line, f"expected = after {self._names[source]}")
        targets: frozenset[int] = frozenset()
        for coefficient, target in self._terms(line, line.index("=", at) + 1):
            if self._degrees[target] != self._degrees[source] + a:
                raise self._error(
                    line,
                    f"{self._names[target]} is in degree {self._degrees[target]}, "
                    f"but the left side is in degree {self._degrees[source] + a}",
                )
            if coefficient % 2:
                targets ^= {target}
        return a, source, targets

    def _terms(self, line: str, start: int) -> list[tuple[int, int]]:
        if line[start:].strip() == "0":
            return []
        terms: list[tuple[int, int]] = []
        at, end = start, len(line.rstrip())
        while at < end or not terms:
            sign = _SIGN.match(line, at)
            assert sign is not None
            if terms and not sign[1]:
                raise self._error(line, f"expected + before {quote(line[sign.end() :])}")
            at, coefficient = sign.end(), 1
            found = self._class_at(line, at)
            if found is None and (number := _COEFFICIENT.match(line, at)):
                at, coefficient = number.end(), int(number[1])
                found = self._class_at(line, at)
            if found is None:
                raise self._unknown(line, at)
            target, at = found
            terms.append((coefficient, target))
        return terms
