"""This module holds an algebra's tables, those of each B in use, and those of a batch."""

import threading
from contextlib import nullcontext
from functools import cached_property, lru_cache, partial
from typing import Any, TypeVar

import numpy as np

from extforge.algebra.backend import BatchImages, MilnorConversion, QuotientMatrices, backend_of
from extforge.algebra.binary.shears import Shears, shears_of
from extforge.algebra.binary.tower import divide_by_sq1
from extforge.algebra.excess import Excesses
from extforge.algebra.free import (
    Coefficients,
    FreeMap,
    batch_words,
    dimension_with_generators,
    first_element,
)
from extforge.algebra.horner_plan import (
    Alphabet,
    alphabet,
    counts_of_round,
    for_batch,
)
from extforge.algebra.layers import layers_of_round, signatures_in_monomials
from extforge.algebra.milnor import milnor_basis
from extforge.algebra.monomials import Expansions, expansion_steps, make_room, no_expansions
from extforge.algebra.multiplication_tables import LeftTables, left_tables, room_for_moves
from extforge.algebra.profiles import Letter, Profile, letters_of, letters_up_to
from extforge.algebra.quotient import quotient_basis
from extforge.algebra.scratch import Scratch
from extforge.algebra.weights import quotient_weights
from extforge.arrays import Ints, Rows, Words
from extforge.linalg.echelon import QuasiInverse
from extforge.linalg.field import field_of

_EXPANSION_STEP = 8
_BATCHES_KEPT = 24

Table = TypeVar("Table")


class made_once(cached_property[Table]):
    """This is a cached property that only one thread computes, under its owner's `_lock`."""

    def __get__(self, owner: Any, kind: Any = None) -> Table:  # type: ignore[override]
        with owner._lock if owner else nullcontext():
            table: Table = super().__get__(owner, kind)
        return table


class SteenrodAlgebra:
    """This is a sub-Hopf algebra of the Steenrod algebra, up to the degree `top`.

    Threads may share it, and its subalgebras and batches.
    """

    def __init__(self, profile: Profile, top: int) -> None:
        self.profile, self.prime, self.top = profile, profile.prime, top
        self.field, self.backend = field_of(self.prime), backend_of(self.prime)
        self.basis = milnor_basis(profile, top)
        # This order decides how the quotient is lifted, so it is one of the canonical rules. The
        # rightmost letters act most often, and those of low power have the fewest terms.
        self.letters = letters_up_to(profile, top)[::-1]
        self.cache_bytes = 1 << 29
        """The most that `matrices` keeps for itself. Lower it before the first use."""
        self.scratch, self.excesses = Scratch(), Excesses(self.basis)
        self._subalgebras: dict[Profile, Subalgebra] = {}
        self._lock = threading.RLock()

    @made_once
    def tables(self) -> LeftTables:
        """Return the tables of left multiplication by each letter."""
        return left_tables(self.profile, self.basis, self.letters)

    @made_once
    def matrices(self) -> QuotientMatrices:
        """Return what makes the matrices of maps on the quotients."""
        return self.backend.Matrices(self.basis, self.cache_bytes)

    @made_once
    def images(self) -> BatchImages:
        """Return what applies maps to batches."""
        return self.backend.Images(self.basis, self.tables, self.scratch)

    @made_once
    def conversion(self) -> MilnorConversion:
        """Return what converts from monomials to the Milnor basis."""
        return self.backend.Conversion(self.basis, self.letters, self.tables, self.scratch)

    @made_once
    def shears(self) -> Shears:
        """Return what multiplies in the Milnor basis, if this is the whole algebra at p = 2."""
        return shears_of(self.basis)

    def subalgebra(self, profile: Profile) -> "Subalgebra":
        """Return the tables for working modulo B."""
        if profile not in self._subalgebras:
            with self._lock:
                if profile not in self._subalgebras:
                    self._subalgebras[profile] = Subalgebra(self, profile)
        return self._subalgebras[profile]


class Subalgebra:
    """This holds the tables for working modulo B.

    Monomials have B's *inner* letters left of the *outer* ones.
    """

    def __init__(self, algebra: SteenrodAlgebra, profile: Profile) -> None:
        self.algebra = algebra
        self.profile = profile
        self.quotient = quotient_basis(algebra.basis, profile)
        self.inner = [letter for letter in letters_of(profile) if letter in algebra.letters]
        self._outer = [letter for letter in algebra.letters if letter not in self.inner]
        self.letters = self._alphabet(self.inner + self._outer)
        self.outer_letters = self._alphabet(self._outer)
        self._expansions = no_expansions(algebra.field.zero_rows(0, 0).ravel())
        self._product_bytes: dict[tuple[int, int], int] = {}
        self._lock = threading.Lock()
        self.batch = lru_cache(_BATCHES_KEPT)(partial(Batch, self))

    def _alphabet(self, letters: list[Letter]) -> Alphabet:
        numbers = [self.algebra.letters.index(letter) for letter in letters]
        return alphabet(self.algebra.prime, letters, numbers, self.algebra.top)

    def _strides(self, degree: int) -> Ints:
        """Return the strides of the expansions, which go a little further than is asked."""
        top = degree + _EXPANSION_STEP * self.algebra.basis.step
        return self.algebra.backend.expansion_strides(self.quotient.dims[: top + 1])

    def expansions(self, degree: int) -> Expansions:
        """Return the quotient's monomials in its Milnor basis, at least up to a degree.

        They are made only as far as asked: a small B is used in low stems, and is dear in high
        ones.
        """
        if degree >= len(self._expansions.layout.strides):
            with self._lock:
                if degree >= len(self._expansions.layout.strides):
                    self._expansions = self._grown_expansions(degree)
        return self._expansions

    def _grown_expansions(self, degree: int) -> Expansions:
        algebra, made = self.algebra, len(self._expansions.layout.strides)
        grown = make_room(self._expansions, self.quotient, self._strides(degree))
        outer, moves = self.outer_letters, room_for_moves()
        letters = np.array([letter[:2] for letter in self._outer], np.int64).reshape(-1, 2)
        for n in filter(self.quotient.dims.__getitem__, range(made, len(grown.layout.strides))):
            steps = expansion_steps(
                grown.layout, algebra.basis, self.quotient, outer, letters, n, moves
            )
            algebra.backend.take_steps(algebra.prime, grown.words, steps)
        return grown

    def expansion_bytes(self, degree: int) -> int:
        """Return the memory that `expansions(degree)` would newly take."""
        if degree < len(self._expansions.layout.strides):
            return 0
        strides = self._strides(degree)
        row_bytes = strides * self._expansions.words.itemsize + 16
        return int(self.quotient.dims[: len(strides)] @ row_bytes)

    def product_bytes(self, size: int, degree: int) -> int:
        """Estimate the memory of the products for a batch with values of this degree."""
        if (size, degree) not in self._product_bytes:
            self._product_bytes[size, degree] = self.batch((size,)).product_bytes(degree)
        return self._product_bytes[size, degree]

    def image_bytes(self, degree: int) -> int:
        """Return the memory that it would newly take to apply a map to coefficients of a degree."""
        top = min(degree, self.algebra.top - 1)
        return self.expansion_bytes(top) + self.product_bytes(self.algebra.backend.batch, top + 1)

    @made_once
    def weights(self) -> Ints:
        """Return the motivic weight of each element of the quotient's basis, at p = 2."""
        return quotient_weights(self.algebra.basis, self.quotient)

    @made_once
    def signatures(self) -> Ints:
        """Return B's Milnor elements as sums of monomials."""
        return signatures_in_monomials(self.algebra.basis, self.inner, self.letters.width)


BatchSegment = tuple[int, Rows]
"""A run of a batch in the Milnor basis, and where it begins."""


class Batch:
    """A batch is some elements side by side, of which sizes[δ] lie δ below the highest.

    A round's coefficients are on the lanes of one drop (see `layers`), and *whole* ones on all.
    """

    def __init__(self, b: Subalgebra, sizes: tuple[int, ...]) -> None:
        self._b, self._algebra, self._kernels = b, b.algebra, b.algebra.backend
        self.sizes, dims = np.array(sizes, np.int64), b.algebra.basis.dims
        self.rows = np.zeros_like(dims)
        """For a generator that is n below the batch's degree."""
        for shift in np.flatnonzero(self.sizes).tolist():
            self.rows[shift:] = np.maximum(self.rows[shift:], dims[: len(dims) - shift])
        self._words = batch_words(self.sizes)
        self._whole = for_batch(b.letters, self.sizes)
        self._lanes = self._whole.counts[len(b.inner)]
        self.drops: list[int] = np.flatnonzero(self._lanes).tolist()
        """Of its rounds, in order."""
        self._last_round = (-1, -1), self._whole

    def _round_lanes(self, drop: int) -> int:
        lanes = int(self._lanes[drop])
        return lanes if self.drops == [0] else self._kernels.round_lanes(lanes)

    def _letters(self, drop: int | None, t: int) -> Alphabet:
        if drop is None or self.drops == [0]:
            return self._whole
        # Another thread may replace it at any moment.
        key, letters = self._last_round
        if key != (drop, t):
            outer, top = self._b.outer_letters.counts, min(t, self._algebra.top)
            counts = counts_of_round(self._whole.counts, outer, drop, self._round_lanes(drop), top)
            letters = self._whole._replace(counts=counts)
            self._last_round = (drop, t), letters
        return letters

    def zero(self, drop: int | None, counts: Ints, t: int) -> Coefficients:
        """Return zero coefficients for a round, or with None whole ones."""
        lanes = self._letters(drop, t).counts[-1]
        return self._kernels.zero_coefficients(lanes, counts, t, self.sizes)

    def zero_values(self, counts: Ints, t: int) -> Rows:
        """Return a zero batch in the Milnor basis."""
        rows = dimension_with_generators(self.rows, counts, t)
        return self._kernels.zero_batch(rows * self._words)

    def zero_preimages(self, drop: int, counts: Ints, t: int) -> Rows:
        """Return a zero row of the quotient for each lane of a round.

        Those of the monomial 1 come first.
        """
        dimension = dimension_with_generators(self._b.quotient.dims, counts, t - drop)
        return self._algebra.field.zero_rows(self._round_lanes(drop), dimension)

    def solve(
        self, drop: int, target: Ints, t: int, y: Rows, inverse: QuasiInverse, preimages: Rows
    ) -> None:
        """Write into zeroed rows the z whose b·z̃ cancel the layers of y in one round.

        The quasi-inverse must be that of the map on the quotient in degree t − drop.
        """
        layers = layers_of_round(self._b.signatures, self.sizes, self._whole, drop)
        self._kernels.solve_layers(
            self._algebra.basis, self._b.quotient, layers, drop, self.sizes, self.rows, target, t,
            y, inverse, preimages,
        )  # fmt: skip

    def add_lifts(
        self, drop: int, counts: Ints, preimages: Rows, total: Coefficients
    ) -> Coefficients:
        """Add the elements b·z̃ of a round to whole coefficients, and return them as the round's."""
        b, part = self._b, self.zero(drop, counts, total.t)
        degree = total.t - drop - int((counts > 0).argmax())
        if b.expansion_bytes(degree):
            degree = self._highest_coefficient(counts, total.t - drop, preimages)
        expansions = b.expansions(degree)
        self._kernels.add_lifts(
            self._algebra.prime, b.quotient, expansions, self._whole, len(b.inner), drop, counts,
            preimages, part, total,
        )  # fmt: skip
        return part

    def _highest_coefficient(self, counts: Ints, t: int, z: Rows) -> int:
        """Return the highest degree of a coefficient in some rows of the quotient in degree t."""
        degrees = np.flatnonzero(counts[: t + 1])
        ends = np.cumsum(counts[degrees] * self._b.quotient.dims[t - degrees])
        if not z.any():
            return 0
        entries = self._algebra.field.entries(np.bitwise_or.reduce(z)[np.newaxis], int(ends[-1]))
        return int(t - degrees[np.searchsorted(ends, (entries > 0).argmax(), "right")])

    def layers(self, drop: int, counts: Ints, t: int, y: Rows) -> Rows:
        """Return the z whose b·z̃ themselves cancel the layers of y in one round."""
        z = self.zero_preimages(drop, counts, t)
        dimension = dimension_with_generators(self._b.quotient.dims, counts, t - drop)
        self.solve(drop, counts, t, y, self._algebra.field.identity(dimension), z)
        return z

    def coefficients(self, counts: Ints, t: int, rows: Rows) -> Coefficients:
        """Return the coefficients of rows in sseq's order, modulo the trivial subalgebra."""
        return self.add_lifts(0, counts, rows, self.zero(None, counts, t))

    def image(
        self, drop: int | None, f: FreeMap, target: Ints, x: Coefficients, degrees: range
    ) -> BatchSegment:
        """Return f(x) on the target's generators of these degrees."""
        letters = self._letters(drop, x.t)
        return self._algebra.images(self.rows, letters, f, target, x, degrees.start, degrees.stop)

    def to_milnor(
        self, drop: int | None, counts: Ints, x: Coefficients, degrees: range
    ) -> BatchSegment:
        """Convert coefficients to the Milnor basis, on their generators of these degrees."""
        letters, inner = self._letters(drop, x.t), len(self._b.inner)
        return self._algebra.conversion(
            self.rows, letters, inner, counts, x, degrees.start, degrees.stop
        )

    def divide_by_sq1(self, n: int, y: Rows, x: Rows) -> None:
        """Clear y's first generator by adding to x's, where d is Sq(1) and x has degree n."""
        divide_by_sq1(self._algebra.basis, n, self.sizes, y, x)

    def to_file_order(
        self,
        counts: Ints,
        t: int,
        values: Rows,
        shift: int,
        vectors: Words,
        has_units: bool = False,
    ) -> None:
        """Write the elements of degree t − shift into zeroed packed vectors.

        Those have entries for the generators of that very degree only with `has_units`.
        """
        word, first = divmod(first_element(self.sizes, shift), 64)
        values = np.ascontiguousarray(values[word :: self._words])
        basis, rows, t = self._algebra.basis, self.rows[shift:], t - shift
        self._kernels.to_file_order(basis, rows, counts, t, t + has_units, values, first, vectors)

    def product_bytes(self, degree: int) -> int:
        """Estimate the memory of a round's image or of the Milnor form, in this degree."""
        fullest = self._letters(int(self._lanes.argmax()), degree)
        image = self._algebra.images.room_bytes(fullest, degree)
        inner = len(self._b.inner)
        return max(image, self._algebra.conversion.room_bytes(self._whole, inner, degree))
