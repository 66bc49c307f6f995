"""This module has the classes and the cosets that Python programs compute with."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, SupportsIndex

import numpy as np

from extforge.api.calculator import Calculator
from extforge.api.extensions import Extension, extension_for
from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext import classes as values
from extforge.ext.cochain_products import compose
from extforge.ext.groups import is_unit
from extforge.ext.massey import bracket
from extforge.ext.motivic import MotivicExt
from extforge.ext.products import matrices, multiply
from extforge.ext.spelling import class_as_tex, spell_coset, spell_polynomial
from extforge.linalg.subspaces import kernel, modulo, solve, span
from extforge.operations.structure import Structure
from extforge.records.complexes import complex_of, composite_complex


class Resolved(Protocol):
    """This is a `Resolution`, as its classes see it."""

    @property
    def _calculator(self) -> Calculator: ...


def bidegree(n: SupportsIndex, s: SupportsIndex) -> Bidegree:
    """Return the bidegree of two integers of any type."""
    return Bidegree(n=operator.index(n), s=operator.index(s))


class ExtClass:
    """A class is an element of Ext. Get one from `S["d0 g"]` or `S.basis(n, s)`.

    Classes have +, −, ==, * and **, multiples by integers, and `x / y`, which is the coset of the z
    with y·z = x. A class of the sphere multiplies those of any module over the same algebra.
    `g @ f` is the composite of f in Ext(M, N) and g in Ext(N, L). A class is true unless it is
    zero, and prints by name. A result outside the range raises ExtforgeError, which says how far to
    resolve.

    Attributes:
        n, s, t: Its stem, filtration and internal degree.
        w: Its weight if it is motivic, and otherwise None.
        vector: Its coordinates in the basis x_n_s_i, as a NumPy array.

    >>> S = extforge.resolve("S_2", stem=8)
    >>> S["h1"] ** 3 == S["h0"] ** 2 * S["h2"], S["h0"] * S["h1"], S["c0"].n
    (True, 0, 8)
    """

    # NumPy's integers then leave their products with a class to it.
    __array_ufunc__ = None

    def __init__(self, calculator: Calculator, value: values.ExtClass) -> None:
        self._calculator, self._value = calculator, replace(value, label="")
        self.n, self.s, self.t = value.bidegree.n, value.bidegree.s, value.bidegree.t
        self.w = value.weight

    @property
    def vector(self) -> Ints:
        """These are its coordinates."""
        return self._value.vector.copy()

    def _in(self, calculator: Calculator) -> values.ExtClass:
        """Return it as a class of another resolution, which must hold it in the same basis."""
        calculator.require_basis_of(self._calculator, self._value.bidegree)
        return self._value

    def __bool__(self) -> bool:
        return bool(self._value)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, ExtClass):
            if not (self and other):
                return not (self or other)
            at = self._value.bidegree
            return self._value == other._value and self._calculator.has_basis_of(
                other._calculator, at
            )
        return not self if isinstance(other, int) and other == 0 else NotImplemented

    def __hash__(self) -> int:
        return hash(self._value) if self else 0

    def __add__(self, other: "ExtClass | int") -> "ExtClass":
        if not isinstance(other, ExtClass):
            # sum() begins with 0.
            return self if isinstance(other, int) and other == 0 else NotImplemented
        return ExtClass(self._calculator, self._value + other._in(self._calculator))

    __radd__ = __add__

    def __neg__(self) -> "ExtClass":
        return -1 * self

    def __sub__(self, other: "ExtClass") -> "ExtClass":
        return self + -other

    def __rmul__(self, scalar: int) -> "ExtClass":
        if not isinstance(scalar, int | np.integer):
            return NotImplemented
        return ExtClass(self._calculator, self._value * scalar)

    def _acting(
        self, calculator: Calculator, question: Callable[[Structure, Structure], Any]
    ) -> Any:
        """Ask about the action of this class of the sphere on an Ext."""
        if self._calculator.module.is_motivic != calculator.module.is_motivic:
            raise ExtforgeError("a motivic class and a classical one cannot be multiplied")
        if is_unit(calculator.module) and self._calculator.is_ring:
            self._in(calculator.on(complex_of(calculator.workspace.saved)))
        return calculator.ask_with(self._calculator, question)

    def __mul__(self, other: "ExtClass | int") -> "ExtClass":
        if not isinstance(other, ExtClass):
            return self.__rmul__(other)

        def product(own: Structure, unit: Structure) -> values.ExtClass:
            return multiply(own.ext, unit.ext, [(self._value, other._value)], own.solver)[0]

        return ExtClass(other._calculator, self._acting(other._calculator, product))

    def __matmul__(self, first: "ExtClass") -> "ExtClass":
        if not isinstance(first, ExtClass):
            return NotImplemented
        outer, inner = self._calculator, first._calculator
        result = inner.on(composite_complex(outer.complex, inner.complex))

        def value(own: Structure, before: Structure, after: Structure) -> values.ExtClass:
            before.ext.require(first._value.bidegree, "the class")
            after.ext.require(self._value.bidegree, "the class")
            return compose(
                (after.ext, self._value), (before.ext, first._value), own.ext, own.solver
            )

        return ExtClass(
            result,
            result.ask(lambda own: inner.ask(lambda one: outer.ask(partial(value, own, one)))),
        )

    def __pow__(self, exponent: int) -> "ExtClass":
        if (exponent := operator.index(exponent)) < 0:
            raise ExtforgeError(f"a class has no power {exponent}")
        power = basis(self._calculator, Bidegree(n=0, s=0))
        if not self._calculator.is_ring:
            raise ExtforgeError(f"the classes of {self._calculator.name} have no powers")
        basis(self._calculator, Bidegree(n=exponent * self.n, s=exponent * self.s), "the power")
        if self.s == 0 and self.w is None:
            return pow(int(self.vector.sum()), exponent, self._value.prime) * power[0]
        for _ in range(exponent):
            power = [self * power[0]]
        return power[0]

    def _matrix(self, calculator: Calculator, at: Bidegree) -> Ints:
        def matrix(own: Structure, unit: Structure) -> Ints:
            if own.ext.resolution.module.is_motivic:
                own.ext.require_plain("matrices, kernels, images and quotients are")
            own.ext.require(end := at + self._value.bidegree, "the product")
            found = matrices(own.ext, unit.ext, self._value, [at], own.solver)
            return found.get(at, np.zeros((0, own.ext.dimension(end)), np.int64))

        found: Ints = self._acting(calculator, matrix)
        return found

    def _target(self, on: Resolved | None) -> Calculator:
        return self._calculator if on is None else on._calculator

    def matrix(self, n: int, s: int, on: Resolved | None = None) -> Ints:
        """Return the matrix of multiplication by this class, with a row for each class at (n, s).

        It acts `on` the sphere unless a module's resolution is given.

        >>> extforge.resolve("S_2", stem=8)["h1"].matrix(7, 1).tolist()
        [[1]]
        """
        return self._matrix(self._target(on), bidegree(n, s))

    def kernel(self, n: int, s: int, on: Resolved | None = None) -> list["ExtClass"]:
        """Return a basis of the classes at (n, s) that this class kills. `on` is as for `matrix`.

        >>> extforge.resolve("S_2", stem=8)["h0"].kernel(3, 3)
        [h0^2 h2]
        """
        return kernel_of(self._target(on), bidegree(n, s), self.matrix(n, s, on))

    def image(self, n: int, s: int, on: Resolved | None = None) -> list["ExtClass"]:
        """Return a basis of its multiples by the classes at (n, s). `on` is as for `matrix`.

        >>> extforge.resolve("S_2", stem=8)["h1"].image(7, 1)
        [h1 h3]
        """
        end = bidegree(n, s) + self._value.bidegree
        return image_of(self._target(on), end, self.matrix(n, s, on))

    def __truediv__(self, other: "ExtClass") -> "Coset":
        if not isinstance(other, ExtClass):
            return NotImplemented
        at, prime = self._value.bidegree - other._value.bidegree, self._value.prime
        matrix = other._matrix(self._calculator, at)
        if (quotient := solve(prime, matrix, self._value.vector)) is None:
            raise ExtforgeError(f"{self} is no multiple of {other}")
        rows = kernel(prime, matrix)
        found, *others = (
            values.ExtClass(prime, at, v) for v in (modulo(prime, quotient, rows), *rows)
        )
        return Coset(self._calculator, values.Coset(found, others))

    def d2(self) -> "ExtClass":
        """Return its Adams differential d2, at p = 2.

        ExtforgeError is raised if spectra with this cohomology may differ in it.

        >>> extforge.resolve("S_2", stem=15, max_s=4)["h4"].d2()
        h0 h3^2
        """

        def value(own: Structure) -> values.ExtClass:
            own.ext.require(self._value.bidegree, "d2")
            return own.algebra.d2(self._value)

        return ExtClass(self._calculator, self._calculator.ask(value))

    def Sq(self, i: int) -> "ExtClass":
        """Return its Steenrod square Sq^`i`, which lies at (s + i, 2t), for the Ext of F_2.

        >>> S = extforge.resolve("S_2", stem=23, max_s=6)
        >>> S["c0"].Sq(0), S["c0"].Sq(2)
        (c1, h0 e0)
        """
        i = operator.index(i)
        return ExtClass(
            self._calculator, self._calculator.ask(lambda own: own.squares.of(i, self._value))
        )

    def root_invariant(self) -> "Coset":
        """Return its algebraic root invariant, for the sphere at p = 2.

        >>> extforge.resolve("S_2", stem=8)["h0^4"].root_invariant()
        h0^3 h3
        """
        found = self._calculator.ask(lambda own: own.root_invariants.of(self._value))
        return Coset(self._calculator, found)

    def yoneda(self) -> Extension:
        """Return a small exact sequence of modules that represents this class of a finite module.

        >>> extforge.resolve("S_2", stem=8)["h1"].yoneda().maps
        ['x0 -> x0', 'x2 -> x2']
        """
        return self._calculator.ask(lambda own: extension_for(own, self._value))

    def decompose(self) -> str:
        """Write it in the generators that `Resolution.ring` lists, as text that `S[...]` reads.

        >>> extforge.resolve("S_2", stem=9)["x_9_3_0"].decompose()
        'h1^2 h3'
        """

        def text(own: Structure) -> str:
            own.ext.require(at := self._value.bidegree, "the class")
            presentation = own.algebra.presentation(own.ext.up_to(at))
            return spell_polynomial(presentation, presentation.polynomial(self._value))

        return self._calculator.ask(text) if self else "0"

    def __repr__(self) -> str:
        return repr(Coset(self._calculator, values.Coset(self._value, [])))

    def _repr_latex_(self) -> str:
        return f"${class_as_tex(repr(self))}$"


class Coset:
    """A coset is the value of a bracket or of a division. `x in coset` tells if it holds a class.

    Attributes:
        representative: One of its classes.
        indeterminacy: A basis of the differences of its classes, as a list.

    >>> S = extforge.resolve("S_2", stem=8)
    >>> coset = S.bracket("h0", "h0^2 h2", "h2")
    >>> coset, S["h0^3 h3"] in coset
    (0 + {h0^3 h3}, True)
    """

    def __init__(self, calculator: Calculator, value: values.Coset) -> None:
        self._calculator, self._value = calculator, value
        self.representative = ExtClass(calculator, value.representative)
        self.indeterminacy = [ExtClass(calculator, x) for x in value.indeterminacy]

    def __contains__(self, x: ExtClass | int) -> bool:
        own, others = self._value
        if x == 0:
            # The representative is reduced.
            return not own
        if not isinstance(x, ExtClass) or (x._value.bidegree, x.w) != (own.bidegree, own.weight):
            return False
        rows = np.array([y.vector for y in others], np.int64).reshape(-1, len(own.vector))
        return not modulo(own.prime, x._in(self._calculator).vector - own.vector, rows).any()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Coset):
            return NotImplemented
        return (self.representative, self.indeterminacy) == (
            other.representative,
            other.indeterminacy,
        )

    def __hash__(self) -> int:
        return hash((self.representative, *self.indeterminacy))

    def __repr__(self) -> str:
        def text(own: Structure) -> str:
            own.ext.require(at := self._value.representative.bidegree, "the class")
            return spell_coset(own.algebra.speller_at(at), self._value)

        return self._calculator.ask(text) if self.representative or self.indeterminacy else "0"

    def _repr_latex_(self) -> str:
        return f"${class_as_tex(repr(self))}$"


def basis(
    calculator: Calculator, at: Bidegree, purpose: str = "the basis", weight: int | None = None
) -> list[ExtClass]:
    """Return the basis of a group, or of one weight of it."""

    def classes(own: Structure) -> list[values.ExtClass]:
        own.ext.require(at, purpose)
        if weight is None:
            return list(own.ext.basis(at))
        if not isinstance(own.ext, MotivicExt):
            raise ExtforgeError(f"{calculator.name} is not motivic, so it has no weights")
        return list(own.ext.basis_in_weight(at, operator.index(weight)))

    return [ExtClass(calculator, x) for x in calculator.ask(classes)]


def _classes(calculator: Calculator, at: Bidegree, rows: Ints) -> list[ExtClass]:
    if calculator.module.is_motivic:
        found = calculator.ask(lambda own: [own.ext.element(at, v) for v in rows])
    else:
        found = [values.ExtClass(calculator.module.prime, at, v) for v in rows]
    return [ExtClass(calculator, x) for x in found]


def kernel_of(calculator: Calculator, at: Bidegree, matrix: Ints) -> list[ExtClass]:
    """Return a basis of the kernel of a matrix out of a group."""
    return _classes(calculator, at, kernel(calculator.module.prime, matrix))


def image_of(calculator: Calculator, at: Bidegree, matrix: Ints) -> list[ExtClass]:
    """Return a basis of the image of a matrix into a group."""
    return _classes(calculator, at, span(calculator.module.prime, matrix)[0])


def value_in(calculator: Calculator, x: ExtClass | str, own: Structure) -> values.ExtClass:
    """Return a class or an expression as a class of this Ext, in whose range it must lie."""
    if isinstance(x, str):
        return replace(own.read(x), label="")
    if not isinstance(x, ExtClass):
        raise TypeError(f"expected a class or text, not {x!r}")
    own.ext.require(x._value.bidegree, "the class")
    return x._in(calculator)


def bracket_of(calculator: Calculator, entries: Sequence[ExtClass | str]) -> Coset:
    """Return the Massey product of some classes of the sphere and, last, one of this Ext."""
    if len(entries) not in (3, 4):
        raise ExtforgeError(f"a bracket has three or four classes, not {len(entries)}")
    *lefts, last = entries
    spheres = [y._calculator for y in lefts if isinstance(y, ExtClass)]
    sphere = spheres[0] if spheres and not calculator.is_ring else calculator

    def coset(own: Structure, unit: Structure) -> values.Coset:
        classes = [value_in(sphere, y, unit) for y in lefts]
        return bracket(own.ext, unit.ext, classes, value_in(calculator, last, own), own.solver)

    if spheres:
        return Coset(calculator, calculator.ask_with(sphere, coset))
    return Coset(calculator, calculator.ask(lambda own: coset(own, own.sphere)))
