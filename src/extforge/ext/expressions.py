"""This module evaluates an expression that a `Vocabulary` has checked.

Every value is a coset, as a Massey product may have an indeterminacy.
"""

from collections import defaultdict
from math import prod
from typing import Protocol

from extforge.degrees import ORIGIN, Bidegree
from extforge.ext import syntax
from extforge.ext.classes import Coset, ExtClass, spell
from extforge.ext.groups import Ext, Solver
from extforge.ext.massey import bracket
from extforge.ext.motivic import MotivicExt
from extforge.ext.names import Vocabulary, cell_of, is_scalar, nonzero_terms
from extforge.ext.products import multiply
from extforge.ext.syntax import BadExpression, Node

CellTerm = tuple[ExtClass, int | None]
"""This is a class of the sphere, and the place of its cell among those of one degree."""


class Scope(Protocol):
    """A scope is an Ext, with what the words of an expression mean in it."""

    ext: Ext
    solver: Solver

    @property
    def vocabulary(self) -> Vocabulary:
        """These are the names that it knows."""

    @property
    def ring(self) -> "Scope":
        """This is the scope of the sphere, which may have to be resolved first."""

    def named(self, word: str) -> ExtClass:
        """Return the class with this name."""

    def d2(self, x: ExtClass) -> ExtClass:
        """Return d₂ of a class, or raise if it is not known."""

    def square(self, i: int, x: ExtClass) -> ExtClass:
        """Return Sq^i of a class."""

    def on_cells(self, degree: int, terms: list[CellTerm]) -> ExtClass:
        """Return the class that is this sum on the cells of one degree."""


def _integer(node: Node, prime: int) -> int:
    match node:
        case syntax.Power(base, exponent):
            return pow(_integer(base, prime), exponent, prime)
        case syntax.Product(factors):
            return prod(_integer(factor, prime) for factor in factors) % prime
        case syntax.Sum(terms):
            return sum(_integer(term, prime) for term in terms) % prime
    assert isinstance(node, syntax.Scalar)
    return node.value % prime


def only_class(coset: Coset) -> ExtClass:
    """Return the one class of a coset, or refuse one that has more."""
    if coset.indeterminacy:
        raise BadExpression(
            f"a class is needed, but a bracket gives {coset.representative} only modulo "
            + " and ".join(map(str, coset.indeterminacy))
        )
    return coset.representative


def _basis_class(ext: Ext, at: Bidegree, number: int) -> ExtClass:
    word = spell(at.n, at.s, [(number, 1)])
    ext.require(at, f"the class {word}")
    if number >= (dimension := ext.dimension(at)):
        raise BadExpression(
            f"there is no {word}: Ext has dimension {dimension} at {at}, and classes count from 0"
        )
    return ext.basis_class(at, number)


def _hopf_bidegree(scope: Scope, node: Node) -> Bidegree | None:
    """Return where a factor lies if it names a Hopf class, which acts without the sphere."""
    if isinstance(node, syntax.Name) and node.word not in scope.vocabulary.sphere_names:
        at = scope.vocabulary.place(node, False)
        return at if at.s == 1 else None
    return None


def _times(scope: Scope, factor: Node, right: Coset) -> Coset:
    base, exponent = factor if isinstance(factor, syntax.Power) else (factor, 1)
    ext, classes = scope.ext, [right.representative, *right.indeterminacy]
    if isinstance(base, syntax.Tau):
        assert isinstance(ext, MotivicExt)
        classes = [ext.times_tau(exponent, x) for x in classes]
    elif h := _hopf_bidegree(scope, base):
        for _ in range(exponent):
            classes = ext.hopf_products(h, classes)
    elif exponent:
        left, unit = evaluate(scope.ring, base), scope.ring.ext
        if left.indeterminacy and (right.indeterminacy or exponent > 1):
            raise BadExpression("only one factor of a product may have an indeterminacy")
        factors = left.representative, *left.indeterminacy
        for _ in range(exponent):
            classes = multiply(ext, unit, [(y, x) for y in factors for x in classes], scope.solver)
    return ext.coset(classes[0], classes[1:])


def _product(scope: Scope, factors: list[Node]) -> Coset:
    ext = scope.ext
    scalar = _integer(syntax.Product([*filter(is_scalar, factors)]), ext.prime)
    lefts = [factor for factor in factors if not is_scalar(factor)]
    value = Coset(ext.basis_class(ORIGIN, 0), []) if ext.is_ring else evaluate(scope, lefts.pop())
    for factor in reversed(lefts):
        value = _times(scope, factor, value)
    return Coset(scalar * value.representative, value.indeterminacy)


def _sum(scope: Scope, at: Bidegree, terms: list[Node]) -> Coset:
    """Add up terms. Those on cells of one degree go together, as only their sum need survive."""
    on_cells, values = defaultdict[int, list[CellTerm]](list), list[Coset]()
    for term in nonzero_terms(terms):
        if isinstance(term, syntax.OnCell):
            degree, place = cell_of(scope.vocabulary.module, term.cell)
            on_cells[degree].append((only_class(evaluate(scope.ring, term.factor)), place))
        else:
            values.append(evaluate(scope, term))
    values += (Coset(scope.on_cells(*part), []) for part in on_cells.items())
    total = sum((value.representative for value in values), scope.ext.zero(at))
    return scope.ext.coset(total, [x for value in values for x in value.indeterminacy])


def evaluate(scope: Scope, node: Node) -> Coset:
    """Return the value of an expression. Outside the range, raise and say how far to resolve."""
    ext = scope.ext
    if isinstance(node, syntax.Coordinates):
        return Coset(_basis_class(ext, *node), [])
    at = scope.vocabulary.place(node, not ext.is_ring)
    ext.require(at, f"the class {node.word}" if isinstance(node, syntax.Name) else "the expression")
    match node:
        case syntax.Name(word):
            return Coset(scope.named(word), [])
        case syntax.Sum(terms):
            return _sum(scope, at, terms)
        case syntax.OnCell() | syntax.Scalar(0):
            return _sum(scope, at, [node])
        case syntax.D2Of(argument):
            value = evaluate(scope, argument)
            return ext.coset(scope.d2(value.representative), [*map(scope.d2, value.indeterminacy)])
        case syntax.Square(i, argument):
            x, others = evaluate(scope, argument)
            return ext.coset(scope.square(i, x), [scope.square(i, y) for y in others])
        case syntax.Bracket([*lefts, last]):
            classes = [only_class(evaluate(scope.ring, left)) for left in lefts]
            x = only_class(evaluate(scope, last))
            return bracket(ext, scope.ring.ext, classes, x, scope.solver)
    return _product(scope, node.factors if isinstance(node, syntax.Product) else [node])
