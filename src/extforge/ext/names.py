"""This module says which names an expression may use, and where its value lies.

It needs no resolution, so bad text is refused before anything is resolved.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from extforge.algebra.profiles import Profile
from extforge.degrees import ORIGIN, Bidegree
from extforge.errors import ExtforgeError
from extforge.ext import syntax
from extforge.ext.classes import LAMBDA
from extforge.ext.groups import hopf_letters, is_unit
from extforge.ext.motivic import TAU
from extforge.ext.squares import square_degree
from extforge.ext.standard_names import motivic_names, rules_for, standard_names
from extforge.ext.syntax import LONGEST_NAME, BadExpression, Node, name_key
from extforge.maps.base import D2_SHIFT, D_SHIFT
from extforge.modules.base import SteenrodModule
from extforge.modules.finite import FiniteModule
from extforge.modules.spec import quote

_LABEL = re.compile(rf"\s*(\S{{1,{LONGEST_NAME}}}?)\s*=")
_RESERVED = re.compile(r"\d*λ?[xX]_|λ$|cofiber$|.*@top$")
_NAME = re.compile(rf"[^\W\d_][\w']{{0,{LONGEST_NAME - 1}}}")
_CELL = re.compile(r"(-?[0-9]{1,9})(?::([0-9]{1,9}))?")


class ParsedClass(NamedTuple):
    """A parsed class is an expression's tree, with where its value lies."""

    bidegree: Bidegree
    tree: Node
    """Modulo λ², this has only the terms without λ."""
    lambda_tree: Node | None
    label: str
    """Its maps are saved under this name, if it has one."""
    is_definition: bool
    """This says that it was typed as NAME=CLASS."""


@contextmanager
def quoting(text: str) -> Iterator[None]:
    """Name the typed text in the message of a BadExpression."""
    try:
        yield
    except BadExpression as error:
        raise ExtforgeError(f"class {quote(text)}: {error}") from None


def is_name(label: str) -> bool:
    """Tell whether a label can be used as a name in expressions."""
    return bool(_NAME.fullmatch(label))


def check_label(label: str, module: SteenrodModule) -> None:
    """Refuse a label that a user may not give to a class."""
    spellings = _standard_spellings(module.profile, module.is_motivic)
    rule, is_tau = rules_for(module).get(spellings.get(key := name_key(label), "")), key == TAU
    is_taken = (rule and rule.at.s == 1) or (is_tau and module.is_motivic)
    if _RESERVED.match(label) or _RESERVED.match(key) or is_taken:
        raise BadExpression(f"the name {quote(label)} has a meaning of its own; choose another")


def check_name(name: str, module: SteenrodModule) -> None:
    """Refuse a name that expressions could not use."""
    if not is_name(name):
        raise ExtforgeError(
            f"the name {quote(name)} must be a letter, and then at most {LONGEST_NAME - 1} "
            "letters, digits, primes and underscores"
        )
    check_label(name, module)


@cache
def _standard_spellings(profile: Profile, is_motivic: bool) -> dict[str, str]:
    rules = (motivic_names if is_motivic else standard_names)(profile).items()
    return {name_key(word): name for name, rule in rules for word in (name, *rule.aliases)}


def cell_of(module: SteenrodModule, text: str) -> tuple[int, int | None]:
    """Return the degree of a typed cell, and its place in that degree if the text says."""
    if found := _CELL.fullmatch(text):
        return int(found[1]), None if found[2] is None else int(found[2])
    if isinstance(module, FiniteModule) and text in module.names:
        degree = module.degrees[number := module.names.index(text)]
        return degree, number - module.classes(degree).start
    raise BadExpression(f"{quote(text)} is no cell; write its degree, or its name in the module")


def is_scalar(node: Node) -> bool:
    """Tell whether an expression has only integers."""
    match node:
        case syntax.Power(base, _):
            return is_scalar(base)
        case syntax.Product(parts) | syntax.Sum(parts):
            return all(map(is_scalar, parts))
    return isinstance(node, syntax.Scalar)


def _is_written_zero(node: Node) -> bool:
    if isinstance(node, syntax.Product):
        return is_scalar(node) and any(map(_is_written_zero, node.factors))
    return isinstance(node, syntax.Scalar) and node.value == 0


def nonzero_terms(terms: list[Node]) -> list[Node]:
    """Leave out the terms that are written 0 or -0, which have no bidegree."""
    return [term for term in terms if not _is_written_zero(term)]


def _split_lambda(tree: Node) -> tuple[list[Node], list[Node]]:
    """Return the terms without λ, and what λ multiplies in the others."""
    plain, lambdas = list[Node](), list[Node]()
    for term in tree.terms if isinstance(tree, syntax.Sum) else [tree]:
        inner = term.factor if isinstance(term, syntax.OnCell) else term
        factors = inner.factors if isinstance(inner, syntax.Product) else [inner]
        rest = syntax.Product([f for f in factors if not isinstance(f, syntax.Lambda)])
        if len(rest.factors) != len(factors) - 1:
            plain.append(term)
        else:
            lambdas.append(term._replace(factor=rest) if isinstance(term, syntax.OnCell) else rest)
    return plain, lambdas


class Vocabulary(NamedTuple):
    """A vocabulary has the names for one module. A user's own come before the standard ones."""

    module: SteenrodModule
    sphere_names: Mapping[str, Bidegree] = {}
    module_names: Mapping[str, Bidegree] = {}
    has_coefficients: bool = False
    """This says that the classes are not the ring's, even if the module is the unit."""

    def spellings(self, in_module: bool) -> dict[str, str]:
        """Return each name under its `name_key`."""
        own = [*self.sphere_names, *(self.module_names if in_module else ())]
        standard = _standard_spellings(self.module.profile, self.module.is_motivic)
        return standard | {name_key(name): name for name in own}

    def parse(self, text: str, of_sphere: bool, allows_lambda: bool = False) -> ParsedClass:
        """Read a class of the sphere or of the module, or `NAME=CLASS`."""
        is_ring = is_unit(self.module) and not self.has_coefficients
        in_module = not (of_sphere or is_ring)
        spellings, definition, lambda_tree = self.spellings(in_module), _LABEL.match(text), None
        with quoting(text):
            tree = syntax.parse(text[definition.end() if definition else 0 :], spellings)
            label = tree.word if isinstance(tree, syntax.Name) else ""
            if definition:
                check_label(label := definition[1], self.module)
            plain, lambdas = _split_lambda(tree)
            if lambdas and allows_lambda:
                tree, lambda_tree = syntax.Sum(plain), syntax.Sum(lambdas)
                at = self.place(lambda_tree, in_module) - LAMBDA
                _common([at, *(self.place(term, in_module) for term in nonzero_terms(plain))])
            else:
                at = self.place(tree, in_module)
        return ParsedClass(at, tree, lambda_tree, label, bool(definition))

    def place(self, node: Node, in_module: bool) -> Bidegree:
        """Return the bidegree of an expression's value, which is the sphere's or the module's."""
        match node:
            case syntax.Sum(terms):
                places = [self.place(term, in_module) for term in nonzero_terms(terms)]
                return _common(places) if places else self.place(syntax.Scalar(0), in_module)
            case syntax.Scalar(0) if in_module:
                return Bidegree(n=self.module.bottom, s=0)
            case _ if is_scalar(node):
                return self._of_sphere("a number", ORIGIN, in_module)
            case syntax.Coordinates(at, _):
                return at
            case syntax.Name(word):
                return self._place_of_name(word, in_module)
            case syntax.Tau() if self.module.is_motivic:
                return self._of_sphere(TAU, ORIGIN, in_module)
            case syntax.Tau():
                raise BadExpression("τ is a class only of motivic Ext; resolve with --motivic")
            case syntax.Power(base, exponent):
                at = self.place(base, False)
                at = Bidegree(n=exponent * at.n, s=exponent * at.s)
                return self._of_sphere("a power", at, in_module)
            case syntax.Product(factors):
                return self._total([f for f in factors if not is_scalar(f)], in_module)
            case syntax.Bracket(entries):
                at = self._total(entries, in_module) - D_SHIFT
                return at - D_SHIFT if len(entries) == 4 else at
            case syntax.D2Of(argument):
                return self.place(argument, in_module) + D2_SHIFT
            case syntax.Square(i, argument):
                at = self.place(argument, False)
                return self._of_sphere("a square", square_degree(i, at), in_module)
            case syntax.OnCell(factor, cell) if in_module:
                return self.place(factor, False) + Bidegree(n=cell_of(self.module, cell)[0], s=0)
            case syntax.OnCell():
                raise BadExpression("only a module's class, as the last factor, has a cell")
        raise BadExpression("a multiple of λ needs --secondary, and must be a term of its own")

    def _total(self, nodes: list[Node], in_module: bool) -> Bidegree:
        *lefts, last = nodes
        return sum((self.place(left, False) for left in lefts), self.place(last, in_module))

    def _of_sphere(self, what: str, at: Bidegree, in_module: bool) -> Bidegree:
        if in_module:
            cell = f" or with a cell such as [{self.module.bottom}]" * (not self.module.is_motivic)
            raise BadExpression(
                f"{what} is a class of the sphere; for a class of a module, end with x_n_s_i{cell}"
            )
        return at

    def _place_of_name(self, word: str, in_module: bool) -> Bidegree:
        if word in self.module_names and (in_module or word not in self.sphere_names):
            if in_module:
                return self.module_names[word]
            if word not in rules_for(self.module):
                raise BadExpression(f"{word} is a class of the module, and must be the last factor")
        profile = self.module.profile
        at = self.sphere_names.get(word) or rules_for(self.module)[word].at
        if at.s == 1 and word not in self.sphere_names and at.t not in hopf_letters(profile, at.t):
            raise BadExpression(f"{profile} has no generator in degree {at.t}")
        return self._of_sphere(word, at, in_module)


def _common(places: list[Bidegree]) -> Bidegree:
    if others := [at for at in places if at != places[0]]:
        raise BadExpression(f"its terms lie in different bidegrees, {places[0]} and {others[0]}")
    return places[0]
