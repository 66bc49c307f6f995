"""This module reads modules that are typed as expressions, such as `tmf * C2 * Ceta`."""

import re
from collections.abc import Callable
from functools import partial, reduce
from typing import NoReturn

from extforge.modules import constructions
from extforge.modules.brown_gitler import brown_gitler
from extforge.modules.library import space_fields
from extforge.modules.spec import (
    LENS,
    PROJECTIVE_OVER,
    ModuleSpec,
    quote,
)

_SPACES = {f"{field.lower()}p": kind for field, kind in PROJECTIVE_OVER.items()} | {"bz": LENS}
_PLUS, _TIMES = "[+⊕∨]", "[*⊗∧]"
_SIGNS = f"{_PLUS[1:-1]}{_TIMES[1:-1]}"
_WORD = rf'"[^"]*"|[^\s()\[\],{_SIGNS}]+'
_ALGEBRA = r"[AaEe]\s*_?\s*(?:\(\s*\d+\s*\)|\d+)|[Aa]\b|\[[\d\s,]*\]"
_ELEMENT = r"(?:[^(),]|\([^()]*\))+"
_INTEGER = r"[-−+]?\s*\d{1,9}(?!\d)"
_DEEPEST = 40


def is_expression(text: str) -> bool:
    """Tell whether text has a sign that no built-in name has."""
    return bool(re.search(rf"[({_SIGNS}]|^\s*[Aa]\s*//", text))


class _Parser:
    """This builds a module by recursive descent. `look_up` finds a file or a built-in one."""

    def __init__(self, text: str, look_up: Callable[[str], ModuleSpec]) -> None:
        self._text, self._look_up, self._at, self._depth = text, look_up, 0, 0
        self._error = ModuleSpec(text, {}).error

    def _take(self, pattern: str) -> str:
        found = re.compile(rf"\s*({pattern})").match(self._text, self._at)
        self._at = found.end() if found else self._at
        return found[1] if found else ""

    def _fail(self, expected: str) -> NoReturn:
        rest = self._text[self._at :].strip()
        raise self._error(f"expected {expected} at {quote(rest) if rest else 'the end'}")

    def _expect(self, pattern: str, what: str) -> str:
        return self._take(pattern) or self._fail(what)

    def _comma(self) -> None:
        self._expect(",", "a comma")

    def _integer(self) -> int:
        return int("".join(self._expect(_INTEGER, "an integer").replace("−", "-").split()))

    def _bounds(self) -> tuple[int, int | None]:
        bottom = self._integer()
        self._comma()
        return bottom, None if self._take("(?i:inf(?:inity)?)|∞") else self._integer()

    def _algebra(self) -> str:
        return self._expect(_ALGEBRA, "an algebra such as A(2)")

    def _prime(self, default: int | None = 2) -> int:
        if self._take(r",\s*[pP]\s*="):
            return self._integer()
        return default or self._fail("the prime, as in p=3,")

    def whole(self) -> ModuleSpec:
        spec = self._sum()
        return self._fail("+ or *") if self._text[self._at :].strip() else spec

    def _sum(self) -> ModuleSpec:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise self._error(f"it is nested more than {_DEEPEST} deep")
        terms = [self._product()]
        while self._take(_PLUS):
            terms.append(self._product())
        self._depth -= 1
        return constructions.direct_sum(*terms) if len(terms) > 1 else terms[0]

    def _product(self) -> ModuleSpec:
        factors = [self._shifted()]
        while self._take(_TIMES):
            factors.append(self._shifted())
        return reduce(constructions.tensor, factors)

    def _shifted(self) -> ModuleSpec:
        spec = self._atom()
        while self._take(r"\["):
            spec = spec.shifted(self._integer())
            self._expect(r"\]", "]")
        return spec

    def _atom(self) -> ModuleSpec:
        if self._take(r"[Aa]\s*//"):
            sphere = self._look_up("S_2")
            return constructions.induced(constructions.restricted(sphere, self._algebra()))
        word = "" if self._take(r"\(") else self._expect(_WORD, "a module")
        if word and not self._take(r"\("):
            return self._look_up(word.strip('"'))
        spec = self._call(word.lower()) if word else self._sum()
        self._expect(r"\)", ")")
        return spec

    def _call(self, function: str) -> ModuleSpec:
        if function in _SPACES:
            bounds, prime = self._bounds(), self._prime(None if function == "bz" else 2)
            return ModuleSpec(self._text, space_fields(_SPACES[function], prime, *bounds))
        if function == "bg":
            k, algebra = self._integer(), self._take(r",\s*[Aa]\s*_?(?:\(\s*\d\s*\)|\d)")
            n = int(re.sub(r"\D", "", algebra)) if algebra else None
            return brown_gitler(self._text, self._prime(), k, n)
        functions: dict[str, Callable[[ModuleSpec], ModuleSpec]] = {
            "dual": constructions.dual,
            "d": constructions.dual,
            "sub": partial(self._with_elements, constructions.submodule),
            "quotient": partial(self._with_elements, constructions.quotient),
            "skeleton": self._skeleton,
            "cells": self._cells,
            "over": self._over,
            "induced": self._induced,
        }
        if function not in functions:
            listed = ", ".join([*functions, "RP", "CP", "HP", "BZ", "BG"])
            raise self._error(f"it is no file, and {quote(function)} is none of {listed}")
        return functions[function](self._sum())

    def _with_elements(
        self, make: Callable[[ModuleSpec, list[str]], ModuleSpec], spec: ModuleSpec
    ) -> ModuleSpec:
        elements = list[str]()
        while self._take(","):
            elements.append(self._expect(_ELEMENT, "an element").strip())
        return make(spec, elements or self._fail("a comma and an element"))

    def _skeleton(self, spec: ModuleSpec) -> ModuleSpec:
        self._comma()
        return constructions.truncation(spec, None, self._integer())

    def _cells(self, spec: ModuleSpec) -> ModuleSpec:
        self._comma()
        return constructions.truncation(spec, *self._bounds())

    def _over(self, spec: ModuleSpec) -> ModuleSpec:
        self._comma()
        return constructions.restricted(spec, self._algebra())

    def _induced(self, spec: ModuleSpec) -> ModuleSpec:
        return constructions.induced(spec, self._algebra() if self._take(",") else "A")


def read_expression(text: str, look_up: Callable[[str], ModuleSpec]) -> ModuleSpec:
    """Return the module that an expression stands for."""
    return _Parser(text, look_up).whole()


def words_of(text: str) -> list[str]:
    """List the words of an expression that may name files."""
    return [word.strip('"') for word in re.findall(_WORD, text)]
