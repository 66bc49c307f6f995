"""This module parses expressions such as `e0^2 + d0 g`, `<h1, h0^4, h3>` and `d2(h4)` into trees.

TeX's marks and Unicode's sub- and superscripts are read too, so `h_{0} h₃²` is `h0 h3^2`.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.modules.spec import quote

LONGEST_NAME = 40
_DEEPEST = 40
GREEK = {"Delta": "Δ", "alpha": "\N{GREEK SMALL LETTER ALPHA}", "beta": "β", "delta": "δ",
         "gamma": "\N{GREEK SMALL LETTER GAMMA}", "lambda": "λ", "tau": "τ"}  # fmt: skip
_WORDS = GREEK | {"cdot": "*", "langle": "<", "rangle": ">", "prime": "'"}
_WORD = re.compile(rf"\\?({'|'.join(GREEK)})|\^?\{{?\\(prime)|\\(cdot|langle|rangle)")
_SUPERSCRIPT = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_SIGNS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉⟨⟩·−′}$\ufeff", "01234567890123456789<>*-'   ", "{")
_INTEGER = r"\s*(-?[0-9]{1,9})\s*"
_COORDINATES = re.compile(
    rf"[xX]_?(\()?{_INTEGER}[_,]\s*([0-9]{{1,9}})\s*[_,]\s*([0-9]{{1,9}})(?(1)\s*\))(?![0-9])"
)
_NAME_LIKE = re.compile(r"[^\W\d_]+(?:_?[0-9]+)?'*")
_GOES_ON = {True: re.compile(r"[0-9_']"), False: re.compile(r"[\w']")}
"""A name cannot stop before these, if it ends in a digit and if it does not."""
_OPERATORS = ("P", "Δ", "M", "τ")
"""These are no classes, so a name that begins with one may have spaces inside."""


class Scalar(NamedTuple):
    """A scalar is an integer."""

    value: int


class Lambda(NamedTuple):
    """This is λ, which is a factor only modulo λ²."""


class Tau(NamedTuple):
    """This is τ, which is a factor only in motivic Ext."""


class Coordinates(NamedTuple):
    """This is x_n_s_i."""

    bidegree: Bidegree
    number: int


class Name(NamedTuple):
    """This is a known name, in its proper spelling."""

    word: str


class OnCell(NamedTuple):
    """This is a class of the sphere on a cell of the module, as in h1[1]."""

    factor: "Node"
    cell: str


class Power(NamedTuple):
    """This is a power."""

    base: "Node"
    exponent: int


class Product(NamedTuple):
    """This is a product, of which only the last class can be a module's."""

    factors: list["Node"]


class Sum(NamedTuple):
    """This is a sum. A sign is a factor of its term."""

    terms: list["Node"]


class Bracket(NamedTuple):
    """This is a Massey product of three or four classes."""

    entries: list["Node"]


class D2Of(NamedTuple):
    """This is the Adams d₂ of a class."""

    argument: "Node"


class Square(NamedTuple):
    """This is a Steenrod square of a class."""

    number: int
    argument: "Node"


Node = (
    Scalar
    | Lambda
    | Tau
    | Coordinates
    | Name
    | OnCell
    | Power
    | Product
    | Sum
    | Bracket
    | D2Of
    | Square
)


class BadExpression(ExtforgeError):
    """An expression has no value. Whoever catches this says which expression it was."""


def _plain(text: str) -> str:
    text = _SUPERSCRIPT.sub(r"^\g<0>", text.replace("**", "^"))
    return _WORD.sub(lambda found: _WORDS[found[found.lastindex or 0]], text).translate(_SIGNS)


def name_key(name: str) -> str:
    """Return what all spellings of a name have in common."""
    name = _plain(name).rstrip()
    if name.startswith(_OPERATORS):
        name = "".join(name.split())
    return re.sub(r"_(?=[0-9])|(?<=^P)\^", "", name)


def _negated(node: Node) -> Node:
    if isinstance(node, OnCell):
        return OnCell(_negated(node.factor), node.cell)
    return Product([Scalar(-1), *(node.factors if isinstance(node, Product) else [node])])


class _Parser:
    """This reads one expression by recursive descent."""

    def __init__(self, text: str, names: Mapping[str, str]) -> None:
        self._text, self._names, self._at, self._depth = _plain(text), names, 0, 0

    def _next(self) -> str:
        """Skip spaces, and return the next character if there is one."""
        while self._text[self._at : self._at + 1].isspace():
            self._at += 1
        return self._text[self._at : self._at + 1]

    def _take(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        self._next()
        if found := re.compile(pattern).match(self._text, self._at):
            self._at = found.end()
        return found

    def _fail(self, expected: str) -> NoReturn:
        rest = self._text[self._at :].strip()
        raise BadExpression(f"expected {expected} at {quote(rest) if rest else 'the end'}")

    def _expect(self, sign: str) -> None:
        if not self._take(re.escape(sign)):
            self._fail(quote(sign))

    def whole(self) -> Node:
        node = self._sum()
        if self._next():
            self._fail("+ or a factor")
        return node

    def _sum(self) -> Node:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise BadExpression(f"it is nested more than {_DEEPEST} deep")
        terms = list[Node]()
        while (sign := self._take("[-+]")) or not terms:
            term = self._product()
            terms.append(_negated(term) if sign and sign[0] == "-" else term)
        self._depth -= 1
        return terms[0] if len(terms) == 1 else Sum(terms)

    def _product(self) -> Node:
        factors = self._side_by_side()
        while self._take(r"\*"):
            factors += self._side_by_side()
        return factors[0] if len(factors) == 1 else Product(factors)

    def _side_by_side(self) -> list[Node]:
        """Read factors with no sign between them. A cell takes them all."""
        factors = list[Node]()
        while atom := self._atom():
            factors.append(self._raised(atom[0]))
        if self._take(r"\["):
            cell = self._take(r"[^\s\]]+") or self._fail("a cell")
            self._expect("]")
            return [OnCell(Product(factors), cell[0])]
        return factors or self._fail("a class such as x_14_4_0")

    def _raised(self, base: Node) -> Node:
        if not self._take(r"\^"):
            return base
        exponent = self._take(r"[0-9]{1,4}(?![0-9])") or self._fail("a power from 0 to 9999")
        return Power(base, int(exponent[0]))

    def _atom(self) -> list[Node]:
        """Return the next factor without its power, if there is one."""
        if found := self._take(r"[0-9]{1,9}(?![0-9])"):
            return [Scalar(int(found[0]))]
        if found := self._take(_COORDINATES):
            n, s, number = map(int, found.groups()[1:])
            return [Coordinates(Bidegree(n=n, s=s), number)]
        if found := self._take(r"(?:(d_?2)|(?i:sq)\s*\^?\s*([0-9]{1,4}))?\s*\("):
            inside = self._sum()
            self._expect(")")
            if found[2]:
                return [Square(int(found[2]), inside)]
            return [D2Of(inside) if found[1] else inside]
        if self._take("<"):
            return [self._bracket()]
        if name := self._name():
            if name.word.startswith("τ") and self._next() == "^":
                # Charts write τ·g² as τg^2.
                raise BadExpression(f"a power of {name.word} is ambiguous; write ({name.word})^2")
            return [name]
        if self._take("λ"):
            return [Lambda()]
        if self._take("τ"):
            return [Tau()]
        if found := self._take(_NAME_LIKE):
            hint = "write x_n_s_i, or see `extforge names`"
            raise BadExpression(f"{quote(found[0])} is no name; {hint}")
        return []

    def _bracket(self) -> Bracket:
        entries = [self._sum()]
        while self._take(","):
            entries.append(self._sum())
        self._expect(">")
        if len(entries) not in (3, 4):
            raise BadExpression(f"a bracket has three or four classes, not {len(entries)}")
        return Bracket(entries)

    def _name(self) -> Name | None:
        """Read the longest known name, so that Δh1d0 is no product."""
        if not self._next().isalpha():
            return None
        rest = self._text[self._at : self._at + 2 * LONGEST_NAME]
        for end in range(len(rest), 0, -1):
            last = rest[end - 1]
            is_end = not (last.isspace() or _GOES_ON[last.isdigit()].match(rest, end))
            if is_end and (word := self._names.get(name_key(rest[:end]))):
                first, *more = rest[:end].split()
                # A user may have given the name P or M to a class.
                if not (more and name_key(first) in self._names):
                    self._at += end
                    return Name(word)
        return None


def parse(text: str, names: Mapping[str, str]) -> Node:
    """Return the tree of an expression. `names` has each known name under its `name_key`."""
    return _Parser(text, names).whole()
