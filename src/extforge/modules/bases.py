"""This module finds a basis of any module, with the action on it, as far as a degree."""

from functools import cache, lru_cache, partial
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from extforge.algebra.formula import UNIT, Element, in_slot
from extforge.algebra.profiles import is_generator, letters_up_to
from extforge.arrays import Bytes
from extforge.errors import ExtforgeError
from extforge.linalg.small import add_multiple, product, row_reduce
from extforge.modules.base import GradedBasis, SteenrodModule
from extforge.modules.composite import (
    CompositeModule,
    DirectSum,
    Subquotient,
    TensorProduct,
    Truncation,
)
from extforge.modules.presented import PresentedModule

if TYPE_CHECKING:
    from extforge.modules.actions import Action

_MATRICES_KEPT = 1 << 14
_BYTES_FOR_AN_ENTRY = 16


def basis_through(module: SteenrodModule, degree: int) -> GradedBasis:
    """Return a basis of a module that is right up to a degree."""
    match module:
        case GradedBasis():
            return module
        case PresentedModule():
            # These load the kernels.
            from extforge.algebra.steenrod import SteenrodAlgebra
            from extforge.modules.presentation import Presentation

            top = max(1, degree - module.bottom)
            return Presentation(module, SteenrodAlgebra(module.own_profile, top))
        case DirectSum():
            return _SumBasis(module, degree)
        case TensorProduct():
            return TensorBasis(module, degree)
        case Truncation():
            return _TruncatedBasis(module, degree)
    assert isinstance(module, Subquotient)
    return SubquotientBasis(module, degree)


def action_on(module: SteenrodModule) -> "Action":
    """Return the action on a module, whose basis is found as far as it is asked for."""
    from extforge.modules.actions import Action

    return Action(module, partial(basis_through, module))


class _CompositeBasis(GradedBasis):
    """This is a basis that is made from those of a module's parts."""

    def __init__(self, module: CompositeModule, ends: list[int]) -> None:
        self._module, self._prime = module, module.prime
        self.parts = list(map(basis_through, module.parts, ends))
        self._kept = lru_cache(_MATRICES_KEPT)(self._checked)

    def _operation(self, element: Element, degree: int, end: int) -> Bytes:
        """Compute `operation`, between two degrees that both have classes."""
        return self.parts[0].operation(element, degree)

    def _checked(self, element: Element, degree: int) -> Bytes:
        end = degree + element.degree(self._prime)
        shape = self.dimension(degree), self.dimension(end)
        return np.zeros(shape, np.uint8) if 0 in shape else self._operation(element, degree, end)

    def operation(self, element: Element, degree: int) -> Bytes:
        return self._kept(element, degree)

    def elimination_bytes(self, degree: int) -> int:
        return sum(part.elimination_bytes(degree) for part in self.parts)

    def _name_in(self, part: int, degree: int, place: int) -> str:
        basis = self.parts[part]
        return basis.class_name(degree, place, basis.dimension(degree))


class _TruncatedBasis(_CompositeBasis):
    """This is the part's own basis, in some degrees."""

    def __init__(self, module: Truncation, degree: int) -> None:
        super().__init__(module, [degree if module.top is None else min(degree, module.top)])

    def dimension(self, degree: int) -> int:
        bottom, top = self._module.bottom, self._module.top
        is_inside = bottom <= degree and (top is None or degree <= top)
        return self.parts[0].dimension(degree) if is_inside else 0

    def class_name(self, degree: int, place: int, dimension: int) -> str:
        return self._name_in(0, degree, place)


class _SumBasis(_CompositeBasis):
    """This has the classes of each part in turn."""

    def __init__(self, module: DirectSum, degree: int) -> None:
        super().__init__(module, [degree] * len(module.parts))

    def _firsts(self, degree: int) -> list[int]:
        return [0, *accumulate(part.dimension(degree) for part in self.parts)]

    def dimension(self, degree: int) -> int:
        return self._firsts(degree)[-1]

    def _operation(self, element: Element, degree: int, end: int) -> Bytes:
        rows, columns = self._firsts(degree), self._firsts(end)
        matrix = np.zeros((rows[-1], columns[-1]), np.uint8)
        for i, part in enumerate(self.parts):
            if (block := matrix[rows[i] : rows[i + 1], columns[i] : columns[i + 1]]).size:
                block[:] = part.operation(element, degree)
        return matrix

    def class_name(self, degree: int, place: int, dimension: int) -> str:
        firsts = self._firsts(degree)
        part = int(np.searchsorted(firsts, place, "right")) - 1
        return f"{self._name_in(part, degree, place - firsts[part])}_{part + 1}"


class TensorBasis(_CompositeBasis):
    """This has the classes x ⊗ y, in the order of x and then of y."""

    def __init__(self, module: TensorProduct, degree: int) -> None:
        left, right = module.parts
        super().__init__(module, [degree - right.bottom, degree - left.bottom])
        self.blocks = cache(self._blocks)
        self._factor = lru_cache(8 * _MATRICES_KEPT)(self._nonzero_operation)

    def _blocks(self, degree: int) -> dict[int, slice]:
        """Return where the x ⊗ y of a degree lie, by the degree of x."""
        (left, right), found, first = self._module.parts, {}, 0
        for u in range(left.bottom, degree - right.bottom + 1):
            if size := self.parts[0].dimension(u) * self.parts[1].dimension(degree - u):
                found[u], first = slice(first, first + size), first + size
        return found

    def dimension(self, degree: int) -> int:
        """Count the pairs of classes whose degrees add up to this one."""
        return max((block.stop for block in self.blocks(degree).values()), default=0)

    def elimination_bytes(self, degree: int) -> int:
        left, right = self._module.parts
        ends = zip(self.parts, (degree - right.bottom, degree - left.bottom), strict=True)
        own = _BYTES_FOR_AN_ENTRY * self.dimension(degree) ** 2
        return own + sum(part.elimination_bytes(end) for part, end in ends)

    def _nonzero_operation(self, part: int, element: Element, degree: int) -> Bytes | None:
        matrix = self.parts[part].operation(element, degree)
        return matrix if matrix.any() else None

    def _operation(self, element: Element, degree: int, end: int) -> Bytes:
        """Apply the Cartan formula. The terms have different targets, so none need be added."""
        prime, slot, r = self._prime, max(1, len(element.exponents)), sum(element.exponents)
        terms = [(in_slot(slot, i), in_slot(slot, r - i)) for i in range(r + 1)]
        if element.bocksteins:
            terms = [(element, UNIT), (UNIT, element)]
        matrix = np.zeros((self.dimension(degree), self.dimension(end)), np.uint8)
        targets = self.blocks(end)
        for first, second in terms:
            step = first.degree(prime)
            for u, rows in self.blocks(degree).items():
                left = self._factor(0, first, u) if u + step in targets else None
                if left is not None and (right := self._factor(1, second, degree - u)) is not None:
                    sign = -1 if second.bocksteins and u % 2 else 1
                    block = np.einsum("ij,kl->ikjl", sign * left.astype(np.int32), right)
                    matrix[rows, targets[u + step]] = (
                        block.reshape(rows.stop - rows.start, -1) % prime
                    )
        return matrix

    def class_name(self, degree: int, place: int, dimension: int) -> str:
        """Name x ⊗ y as x.y."""
        u, block = next(item for item in self.blocks(degree).items() if place < item[1].stop)
        x, y = divmod(place - block.start, self.parts[1].dimension(degree - u))
        return f"{self._name_in(0, u, x)}.{self._name_in(1, degree - u, y)}"


class SubquotientBasis(_CompositeBasis):
    """A submodule has its reduced basis, and the quotient has the classes that are no pivots."""

    def __init__(self, module: Subquotient, degree: int) -> None:
        super().__init__(module, [degree])
        self._is_quotient, shift = module.is_quotient, module.spec.shift
        whole = module.parts[0]
        letters = letters_up_to(whole.profile, max(0, degree - whole.bottom))
        self._letters = [a for a in letters if is_generator(whole.profile, a)]
        self._spans: list[tuple[Bytes, list[int]]] = []
        given = [(t + shift, x) for t, x in _evaluated(module, degree - shift)]
        for t in range(module.parts[0].bottom, degree + 1):
            self._spans.append(self._span(t, [x[np.newaxis] for u, x in given if u == t]))

    def _span(self, t: int, rows: list[Bytes]) -> tuple[Bytes, list[int]]:
        dimension = self.parts[0].dimension(t)
        for a in self._letters if dimension else ():
            if len(lower := self.inclusion(t - a.degree)):
                rows.append(
                    product(self._prime, lower, self.parts[0].letter_matrix(a, t - a.degree))
                )
        every = np.concatenate([np.zeros((0, dimension), np.uint8), *rows])
        reduced, pivots = row_reduce(self._prime, every, dimension)
        return reduced[: len(pivots)], pivots

    def _at(self, degree: int) -> tuple[Bytes, list[int]]:
        n = degree - self._module.parts[0].bottom
        return self._spans[n] if n >= 0 else (np.zeros((0, 0), np.uint8), [])

    def inclusion(self, degree: int) -> Bytes:
        """Return the submodule's basis, as vectors of the whole."""
        return self._at(degree)[0]

    def pivots(self, degree: int) -> list[int]:
        """Return the places at which a vector of the submodule has its own coordinates."""
        return self._at(degree)[1]

    def section(self, degree: int) -> Bytes:
        """Return the quotient's basis, as vectors of the whole."""
        rows, pivots = self._at(degree)
        return np.delete(np.eye(rows.shape[1], dtype=np.uint8), pivots, axis=0)

    def projection(self, degree: int) -> Bytes:
        """Return the map from the whole to the quotient."""
        (rows, pivots), matrix = self._at(degree), self.section(degree).T.copy()
        matrix[pivots] = (self._prime - np.delete(rows, pivots, axis=1)) % self._prime
        return matrix

    def dimension(self, degree: int) -> int:
        """Count the classes of the submodule, or of the quotient."""
        count, whole = self.inclusion(degree).shape
        return int(whole - count if self._is_quotient else count)

    def _operation(self, element: Element, degree: int, end: int) -> Bytes:
        matrix = self.parts[0].operation(element, degree)
        if not self._is_quotient:
            return product(self._prime, self.inclusion(degree), matrix[:, self.pivots(end)])
        kept = np.delete(matrix, self.pivots(degree), axis=0)
        return product(self._prime, kept, self.projection(end))

    def class_name(self, degree: int, place: int, dimension: int) -> str:
        """Name a class after its first term, with a prime if it has more."""
        row = (self.section if self._is_quotient else self.inclusion)(degree)[place]
        first, *more = np.flatnonzero(row).tolist()
        return self._name_in(0, degree, first) + "'" * bool(more)


def _evaluated(module: Subquotient, last: int) -> list[tuple[int, Bytes]]:
    """Return the generating elements up to a degree, as vectors of the unshifted part."""
    action, found = action_on(module.unshifted), []
    try:
        for t, element in (item for item in module.elements if item[0] <= last):
            total = np.zeros(action.dimension(t), np.uint8)
            for (number, a), c in element.items():
                x = action.vector(u := module.degrees[number], {module.names[number]: 1})
                total = add_multiple(
                    module.prime, total, c, action.apply(module.unshifted.profile, a, u, x)
                )
            found.append((t, total))
    except ExtforgeError as error:
        raise module.spec.error(str(error)) from error
    return found
