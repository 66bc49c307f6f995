"""This module lifts maps from a free complex into E ⊗ N, for a Yoneda representative E.

E ⊗ N is not free, but E's homotopy contracts it, so no lift needs an elimination.
"""

from collections.abc import Iterable

import numpy as np

from extforge.algebra.action_terms import ActionTerms, action_terms
from extforge.algebra.diagonal import add_diagonal_action, factor_of
from extforge.algebra.orbits import Orbits
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Bytes, Ints
from extforge.maps.base import Map, ResolutionView, Seeds
from extforge.maps.complexes import FreeComplex, alone
from extforge.maps.evaluation import Values
from extforge.maps.yoneda import Extension, Reserve
from extforge.modules.bases import TensorBasis
from extforge.modules.composite import TensorProduct
from extforge.modules.finite import FiniteModule

Tensors = Ints
"""A row (g, x, y, c) is the term c·x ⊗ y of the value on generator g of one bidegree."""
Level = dict[tuple[int, int], Tensors]
"""These are the values in one filtration of a complex, by part and by degree in the part."""
NO_TENSORS = np.zeros((0, 4), np.int64)
_BYTES_FOR_AN_ENTRY = 4


class TensorComplex:
    """This is E ⊗ N with the diagonal action. By default N is E again."""

    def __init__(
        self, algebra: SteenrodAlgebra, extension: Extension, reserve: Reserve,
        right: ActionTerms | None = None,
    ) -> None:  # fmt: skip
        self.extension, self._algebra, self._values = extension, algebra, Values(algebra)
        self._prime, dims = algebra.prime, np.array([*map(extension.dimension, extension.span)])
        orbits = (d * algebra.basis.dims[: len(dims) - i] @ dims[i:] for i, d in enumerate(dims))
        what = f"a Yoneda representative of dimension {dims.sum()}"
        reserve(_BYTES_FOR_AN_ENTRY * int(max(orbits)), what)
        left = action_terms(algebra, extension, extension.span)
        self.left = factor_of(algebra.basis, left)
        self.right = self.left if right is None else factor_of(algebra.basis, right)
        self._homotopy = extension.homotopy()
        self._starts = np.searchsorted(self._homotopy[:, 0], np.arange(len(left.degrees) + 1))

    def total(self, parts: Iterable[Tensors]) -> Tensors:
        """Return a sum, without repeated or zero terms."""
        terms = np.concatenate([NO_TENSORS, *parts])
        if not len(terms):
            return terms
        terms = terms[np.lexsort(terms.T[2::-1])]
        firsts = np.flatnonzero(np.diff(terms[:, :3], axis=0, prepend=-1).any(axis=1))
        sums, terms = np.add.reduceat(terms[:, 3], firsts) % self._prime, terms[firsts]
        terms[:, 3] = sums
        kept: Tensors = terms[sums > 0]
        return kept

    def contracted(self, z: Tensors, column: int = 1) -> Tensors:
        """Apply E's homotopy to the first factor, or to the one in another column."""
        firsts = self._starts[z[:, column]]
        counts = self._starts[z[:, column] + 1] - firsts
        places = np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        terms = np.repeat(z, counts, axis=0)
        terms[:, column] = self._homotopy[places, 1]
        terms[:, 3] *= self._homotopy[places, 2]
        return terms

    def image(self, f: Map, s: int, t: int, below: dict[int, Tensors]) -> Tensors:
        """Return the values on f(g), for g at (s, t), given those on f's target by degree."""
        (row, degree), basis, right = f.image(s, t), self._algebra.basis, self.right
        below = {u: z for u, z in below.items() if len(z) and u <= degree}
        if not (below and f.is_stored(s, t)):
            return NO_TENSORS
        entries = self._values.from_degree(f, s, t, lowest := min(below)).entries
        sums = np.zeros((len(self.left.degrees), right.ranks.max() + 1, len(entries)), np.int64)
        first = 0
        for u in range(lowest, degree + 1):
            count, dim = f.target.count(row, u), int(basis.dims[degree - u])
            if u in below and dim:
                block = entries[:, first : first + count * dim].T.reshape(count, dim, -1).copy()
                add_diagonal_action(basis, self.left, right, below[u], degree - u, block, sums)
            first += count * dim
        x, rank, g = np.nonzero(sums := sums % self._prime)
        _, old, new, _ = below[lowest][0]
        end = self.left.degrees[old] + right.degrees[new] + degree - lowest
        y = np.searchsorted(right.degrees, end - self.left.degrees[x]) + rank
        return np.column_stack([g, x, y, sums[x, rank, g]])

    def lifted(self, source: FreeComplex, s: int, start: Level, stem: int) -> Level:
        """Lift a cocycle of filtration s with values in M ⊗ N, and return its values in E's end.

        Generators above a stem of the complex are left out, unless the others need them.
        """
        level = {place: self.total([self.contracted(z)]) for place, z in start.items()}
        for row in range(s + 1, s + self.extension.s + 1):
            found: dict[tuple[int, int], list[Tensors]] = {}
            for own, other, sign, f, _ in source.arrows:
                below = {u: z for (part, u), z in level.items() if part == other and len(z)}
                shift = source.parts[own].shift
                last = min(stem + own + row, stem + s + self.extension.s) - shift.t
                for t in range(min(below) + f.shift.t, last + 1) if below else ():
                    z = self.image(f, row - shift.s, t, below)
                    found.setdefault((own, t), []).append(
                        self.contracted(z * np.array([1, 1, 1, sign]))
                    )
            level = {place: self.total(parts) for place, parts in found.items()}
        return level


def _attaching_functionals(f: Map, algebra: SteenrodAlgebra) -> dict[int, Bytes]:
    """Return by degree the coordinates of a cocycle that takes a generator to the bottom class."""
    resolution, module, s = f.source, f.source.module, f.shift.s
    assert isinstance(module, FiniteModule)
    ((t, seed),), orbits, found = f.seeds.items(), Orbits(algebra, module), {}
    orbits.plant(module.bottom, seed)
    for cell in module.classes_by_degree:
        rows = orbits.rows(module.bottom, cell - module.bottom)
        degrees, firsts = resolution.blocks(s, end := cell + f.shift.t)
        first = firsts[np.searchsorted(degrees, t)]
        found[end] = np.zeros((rows.shape[1], resolution.dimension(s, end)), np.uint8)
        found[end][:, first : first + len(rows)] = rows.T
    return found


def tensored_seeds(f: Map, resolution: ResolutionView, reserve: Reserve) -> Seeds:
    """Return the seeds of f ⊗ 1 on a resolution of M ⊗ N, for the attaching map f of M."""
    module, s, prime = resolution.module, f.shift.s, resolution.prime
    assert isinstance(module, TensorProduct)
    (cone, factor), degrees = module.parts, resolution.bottom + np.flatnonzero(resolution.counts(s))
    own = SteenrodAlgebra(cone.profile, f.source.top)
    extension = Extension(f.source, s, _attaching_functionals(f, own), reserve)
    if (last := int(degrees.max(initial=0))) - f.shift.t < module.bottom or not len(degrees):
        return {}
    algebra = SteenrodAlgebra(module.profile, max(last - module.bottom, len(extension.span)))
    basis = TensorBasis(module, last)
    right = action_terms(algebra, basis.parts[1], range(factor.bottom, last - cone.bottom + 1))
    product, start = TensorComplex(algebra, extension, reserve, right), Level()
    for t in (t for t in range(module.bottom, last - s + 1) if resolution.count(0, t)):
        images, terms = resolution.generator_images(t), []
        for u, block in basis.blocks(t).items():
            g, place = np.nonzero(images[:, block])
            x, y = np.divmod(place, basis.parts[1].dimension(t - u))
            numbers = extension.first(-1, u) + x, np.searchsorted(right.degrees, t - u) + y
            terms.append(np.column_stack([g, *numbers, images[:, block][g, place]]))
        start[0, t] = product.total(terms)
    seeds = Seeds()
    for (_, t), z in product.lifted(alone(resolution), 0, start, last - s).items():
        seed = np.zeros((resolution.count(s, t), basis.dimension(t - f.shift.t)), np.int64)
        for g, e, y, c in z.tolist():
            end, n = int(product.left.degrees[e]), int(right.degrees[y])
            value = extension.values[end][e - extension.first(s, end)].astype(np.int64)
            part = seed[g, basis.blocks(t - f.shift.t)[end - f.shift.t]].reshape(len(value), -1)
            part[:, product.right.ranks[y]] += (-1) ** (f.shift.t * n % 2) * c * value
        if (seed % prime).any():
            seeds[t] = (seed % prime).astype(np.uint8)
    return seeds
