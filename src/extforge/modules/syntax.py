"""This module reads actions and relations as people type them."""

import re
from collections import defaultdict
from typing import NamedTuple

from extforge.algebra.adem import spell_word
from extforge.algebra.formula import UNIT, Element, Sum, Word, element_of, expand, in_slot
from extforge.algebra.profiles import Profile, slot_degree
from extforge.errors import ModuleError
from extforge.modules.spec import WEIGHTS_KEY, ModuleSpec, quote

MAX_FACTORS = 32
_LONGEST_PRODUCT = 128
"""This is in multiples of the degree of ξ₁. Past it, multiplying out takes minutes."""

_FACTOR = re.compile(
    r"""\s*(?:
        (?:sq|p)\s*\^?\s*[({]?\s*(?P<exponents>\d{1,9}(?:\s*,\s*\d{1,9}){0,31})(?!\d)\s*[)}]?
        | q_?[({]?(?P<index>\d{1,2})(?!\d)[)}]?
        | (?:\\?beta|β|b)(?=[\s*]|p[\d^(])
        | (?P<unit>1)(?=[\s*])
    )[\s*·]*""",
    re.IGNORECASE | re.VERBOSE,
)
_SIGN = re.compile(r"\s*([-+−]?)\s*")
_COEFFICIENT = re.compile(r"(\d{1,18})\s*\*?\s*")
_TAU = re.compile(r"(?:\\?tau|τ)(?:\s*\^\s*\{?(\d{1,9})\}?)?[\s*·]*", re.IGNORECASE)
_BREAK = re.compile(r"\s|[-+−=]|\Z")
_TERM_END = re.compile(r"\s*(?:[-+−=]|\Z)")
_ZERO = re.compile(r"\s*0\s*(?==|\Z)")


class WrittenTerm(NamedTuple):
    """A term is a coefficient times a word of operations, on the class of this number."""

    coefficient: int
    word: Word
    number: int
    tau: int | None = None
    """A motivic action may spell out the power of τ."""


class LineReader:
    """A line reader parses actions or relations among the classes of one module.

    Names may hold any sign, so they are recognised, longest first, and not split at signs.
    """

    def __init__(
        self, spec: ModuleSpec, profile: Profile, gens: dict[str, int], line_kind: str
    ) -> None:
        self.profile, self._spec, self._line_kind = profile, spec, line_kind
        self.names, self.degrees = sorted(gens, key=gens.__getitem__), sorted(gens.values())
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self._lengths = sorted({len(name) for name in gens}, reverse=True)
        self._by_lower_case = defaultdict(list)
        for number, name in enumerate(self.names):
            self._by_lower_case[name.lower()].append(number)

    def error(self, line: str, problem: str) -> ModuleError:
        """Return an error that names the module and quotes the line."""
        return self._spec.error(f"in the {self._line_kind} {quote(line)}, {problem}")

    def degree(self, word: Word) -> int:
        """Return the degree of a product of operations."""
        return sum(factor.degree(self.profile.prime) for factor in word)

    def expand(self, line: str, word: Word) -> Sum:
        """Multiply a word out in the Milnor basis, and refuse it if it is not in the algebra."""
        prime = self.profile.prime
        limit = _LONGEST_PRODUCT * slot_degree(prime, 1)
        if len(word) > 1 and self.degree(word) > limit:
            raise self.error(
                line, f"a product has degree {self.degree(word)}, past the limit of {limit}"
            )
        terms = {word[0]: 1} if len(word) == 1 else expand(prime, word)
        if not all(element.is_in(self.profile) for element in terms):
            raise self.error(line, f"{spell_word(prime, word)} is not in {self.profile}")
        return terms

    def action(self, line: str) -> tuple[Word, int, list[WrittenTerm]]:
        """Read `word x = sum` as the word, the number of x, and the terms of the sum."""
        first = _FACTOR.match(line)
        if first is None or "=" not in line:
            example = "Sq2 x0 = x2 + y2" if self.profile.prime == 2 else "b x0 = x1 + 2 y1"
            raise self.error(line, f'expected an operation, a class and a sum, as in "{example}"')
        word, source, at = self._operand(line, first.end(), (self._factor(first),))
        if not line[at:].lstrip().startswith("="):
            raise self.error(line, f"expected = after {self.names[source]}")
        terms, end = self._sum(line, line.index("=", at) + 1, has_words=False)
        self._expect_end(line, end)
        return word, source, terms

    def relation(self, line: str) -> list[WrittenTerm]:
        """Read a sum, or an equation of two sums, as terms that add up to zero."""
        terms, end = self._sum(line, 0, has_words=True)
        if line[end:].lstrip().startswith("="):
            right, end = self._sum(line, line.index("=", end) + 1, has_words=True)
            terms += [term._replace(coefficient=-term.coefficient) for term in right]
        self._expect_end(line, end)
        return terms

    def _expect_end(self, line: str, at: int) -> None:
        if line[at:].strip():
            raise self.error(line, f"expected + before {quote(line[at:].strip())}")

    def _factor(self, match: re.Match[str]) -> Element:
        if match["exponents"]:
            return element_of(map(int, match["exponents"].split(",")))
        if match["unit"]:
            return UNIT
        k = int(match["index"] or 0)
        return in_slot(k + 1, 1) if self.profile.prime == 2 else Element((), 1 << k)

    def _class_at(self, line: str, at: int, then: re.Pattern[str]) -> tuple[int, int] | None:
        """Return the class that is named here, and where its name ends."""
        for length in self._lengths:
            name, end = line[at : at + length], at + length
            if len(name) == length and then.match(line, end):
                if name in self._numbers:
                    return self._numbers[name], end
                if len(matches := self._by_lower_case.get(name.lower(), [])) == 1:
                    return matches[0], end
        return None

    def _named(self, line: str, at: int) -> tuple[int, int]:
        if found := self._class_at(line, at, _BREAK):
            return found
        word = re.split(r"[\s=+]", line[at:], maxsplit=1)[0]
        raise self.error(line, f'{quote(word)} is not in "gens"' if word else "a class is missing")

    def _operand(self, line: str, at: int, word: Word) -> tuple[Word, int, int]:
        """Read more factors, and then a class. A class may be named like a factor."""
        while not self._class_at(line, at, _TERM_END) and (match := _FACTOR.match(line, at)):
            if _TERM_END.match(line, match.end()):
                break
            word, at = (*word, self._factor(match)), match.end()
            if len(word) > MAX_FACTORS:
                raise self.error(line, f"a product is past the limit of {MAX_FACTORS} factors")
        return tuple(factor for factor in word if factor != UNIT), *self._named(line, at)

    def _sum(self, line: str, at: int, has_words: bool) -> tuple[list[WrittenTerm], int]:
        if zero := _ZERO.match(line, at):
            return [], zero.end()
        terms: list[WrittenTerm] = []
        while (sign := _SIGN.match(line, at)) and (sign[1] or not terms):
            at, coefficient = sign.end(), 1 if sign[1] in "+" else -1
            is_class = self._class_at(line, at, _TERM_END if has_words else _BREAK)
            if not is_class and (number := _COEFFICIENT.match(line, at)):
                at, coefficient = number.end(), coefficient * int(number[1])
            tau = None
            if not (has_words or self._class_at(line, at, _BREAK)) and (
                power := _TAU.match(line, at)
            ):
                at, tau = power.end(), int(power[1] or 1)
                if WEIGHTS_KEY not in self._spec.fields:
                    raise self.error(line, f'τ needs the classes\' "{WEIGHTS_KEY}"')
            word, named, at = (
                self._operand(line, at, ()) if has_words else ((), *self._named(line, at))
            )
            terms.append(WrittenTerm(coefficient, word, named, tau))
        return terms, at
