"""This module predicts what each bidegree costs, from a model of the number of generators.

The sizes follow from those numbers exactly. The times are linear in a few operation counts, with
rates that are fitted to a run log. Stems count from the module's bottom class.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.profiles import Profile, dimensions, quotient_gap, slot_degree
from extforge.arrays import Flags, Floats
from extforge.modules.base import SteenrodModule
from extforge.resolution.rules import Rules

_DIMENSION_FOR_A_THREAD = 8000
_LARGE_QUOTIENT = 640
_LIGHT_QUOTIENT = 192
_WIDEST_BLOCK = 16
_CORES_FOR_BANDS = 4
_MOST_CACHED_BYTES = 1 << 29
SWEEP_SECONDS = 0.01
"""A sweep of light bidegrees lasts this long, and then lets more urgent tasks in."""
BATCH_AT_TWO = 256
_BATCH = {True: BATCH_AT_TWO, False: 16}
"""At p = 2 and at odd primes, as the kernels have it. A plan does not wait to import them."""


def widest_block(prime: int) -> int:
    """Return the most degrees in a block."""
    return max(1, _WIDEST_BLOCK * slot_degree(prime, 1))


def wants_bands(cores: int) -> bool:
    """Tell whether so many cores gain more by bands than the short last blocks cost them."""
    return cores >= _CORES_FOR_BANDS


def wants_early_starts(ranks: int, cores: int) -> bool:
    """Tell whether idle threads should begin blocks early. A shared core is never idle."""
    return cores >= ranks and cores > 1


def threads_worth(dimension: float) -> int:
    """Return how many threads a correction in this dimension is worth, or 0 if it is brief."""
    return int(dimension // _DIMENSION_FOR_A_THREAD)


def relative_work(dimension: int) -> float:
    """Estimate the cost of a lift or a check in this dimension, beside those in others."""
    return float(1000 + dimension**1.5 / 10)


def is_large(quotient: float) -> bool:
    """Tell whether a matrix with this many columns is worth a thread."""
    return quotient > _LARGE_QUOTIENT


def is_light(dimension: float, quotient: float, shares_rank: bool) -> bool:
    """Tell whether a filtration should do a bidegree alone, which takes fewer tasks and messages.

    Unless the next filtration is on the same rank, they then both eliminate one matrix.
    """
    is_small = not is_large(quotient) if shares_rank else quotient <= _LIGHT_QUOTIENT
    return is_small and not threads_worth(dimension)


def elimination_bytes(rows: float) -> float:
    """Estimate what an eliminated matrix takes, by a fit at p = 2 to 500 to 4,000 rows."""
    return float(0.45 * rows**1.7)


def inverse_bytes(rows: float) -> float:
    """Estimate what its quasi-inverse takes, likewise."""
    return 0.6 * elimination_bytes(rows)


def block_bytes(dimension: float, elements: float) -> float:
    """Estimate a batch's vectors, their saved state and its products, by a fit at p = 2."""
    return float(dimension * (130 + 48 * np.ceil(elements / 64)))


def table_bytes(algebra: Profile, top: int) -> int:
    """Estimate the algebra's tables to a degree, by a fit at p = 2 in degrees 140 to 260."""
    return int(14e6 * (dimensions(algebra, top).sum() / 124e3) ** 1.28)


def coproduct_bytes(algebra: Profile, top: int) -> int:
    """Estimate the coproducts that a rank keeps at p = 2, likewise."""
    fitted = 27e6 * (dimensions(algebra, top).sum() / 150e3) ** 1.75
    return int(min(_MOST_CACHED_BYTES, fitted)) * (algebra.prime == 2)


def _convolve(row: Floats, sizes: Floats, length: int) -> Floats:
    """Long rows go by the Fourier transform, whose error is far below the model's."""
    row, sizes = row[:length], sizes[:length]
    if length < 500:
        direct: Floats = np.convolve(row, sizes)
        return direct[:length]
    n = 1 << (2 * length).bit_length()
    total: Floats = np.fft.irfft(np.fft.rfft(row, n) * np.fft.rfft(sizes, n)).round(6).clip(0)
    return total[:length]


def sphere_counts(algebra: Profile, s: int, stems: int) -> Floats:
    """Estimate the generators in each stem, by a fit to the sphere at p = 2 through stem 256.

    It is stretched for odd primes, and has no hump of high dimensions over a finite algebra.
    """
    stretch = algebra.prime - 1
    n = np.arange(1, stems) / stretch
    floor = np.interp(s / n, [0, 0.04, 0.1, 0.5], [0, 0.1, 0.55, 0.55])
    slopes = [0, 0.02, 0.05, 0.07, 0.09, 0.12, 0.18, 0.25, 0.35, 0.45]
    late = np.maximum(1, n / 200)
    hump = np.interp(
        s / n * np.where(s < n / 10, late**1.5, 1),
        slopes,
        [0, 0.02, 0.15, 0.6, 1, 1, 0.8, 0.55, 0.2, 0],
    )
    height = 0 if algebra.is_finite else 2.3 * (n / 120) ** np.where(n < 120, 3, 1.7) * late**0.9
    positive = (floor + height * hump) * (n >= 2 * s - 3) * (s > 0) / stretch**2
    return np.concatenate([[float(s >= 0)], positive])


def motivic_counts(algebra: Profile, s: int, stems: int) -> Floats:
    """Estimate the motivic generators in each stem, by a fit to the sphere for t ≤ 190."""
    n = np.arange(1, stems)
    slopes = [0, 0.02, 0.06, 0.1, 0.16, 0.2, 0.25, 0.3, 0.35, 0.45, 0.5, 0.6, 0.8, 1]
    hump = np.interp(s / n, slopes, [0, 0.2, 3, 8, 11, 14, 25, 31, 33, 29, 25, 16, 4.5, 0], right=0)
    height = 0.1 * n / 120 if algebra.is_finite else (n / 120) ** 2.5
    positive = (0.3 * (s / n > 0.04) + height * hump) * (n >= s) * (s > 0)
    return np.concatenate([[float(s >= 0)], positive])


class Rates(NamedTuple):
    """Rates are the seconds for each of the operation counts in a `RowForecast`."""

    eliminate: tuple[float, ...]
    solve: tuple[float, ...]
    multiply: tuple[float, ...]


RATES = Rates((3.2e-4, 5.5e-10, 1.9e-10, 0), (5.8e-4, 7.2e-5, 1.8e-8), (5.8e-5, 9e-8, 0, 8.5e-12))
"""Fitted to the sphere through stem 280, on the machine of docs/benchmarks.md."""
_SLOWDOWN = (160, 300), (1.0, 1.6)
"""Matrices and products cost this much more for each operation, by stem, as they outgrow caches."""
ROUTING_SECONDS = 7e-5
"""For each bidegree, searched or not."""


class RowForecast(NamedTuple):
    """A forecast has the sizes of a filtration s by stem, and a column of counts for each rate."""

    counts: Floats
    searched: Flags
    subalgebras: list[Profile]
    widths: Floats
    """Of its block, in degrees."""
    rounds: Floats
    """Of its block."""
    dimension: Floats
    """Of F_(s−1), in which the differentials lie."""
    rows: Floats
    columns: Floats
    """Of the quotient's matrix out of F_s."""
    lowest_share: Floats
    """Of the products, on the lowest target generator, whose work cannot be divided."""
    eliminate: Floats
    solve: Floats
    multiply: Floats

    def seconds(self, rates: Rates) -> tuple[Floats, Floats, Floats]:
        """Return the time of eliminating, of solving and of multiplying, in each stem."""
        return (
            self.eliminate @ rates.eliminate,
            self.solve @ rates.solve,
            self.multiply @ rates.multiply,
        )


class CostModel:
    """The model is of one module, up to a number of stems, with blocks up to a width."""

    def __init__(self, module: SteenrodModule, stems: int, widest: int) -> None:
        self._algebra, self._rules, length = module.profile, Rules(module, stems), stems + 2
        self._spheres, self._cells = (
            np.bincount(np.array(degrees, np.int64), minlength=length)[:length].astype(np.float64)
            for degrees in (module.spheres(length), module.cells(length))
        )
        self._dims = dims = dimensions(module.profile, length - 1)
        self._visits, self._pairs = np.cumsum(dims), _convolve(dims, dims, length)
        profiles = [candidate.profile for candidate in self._rules.candidates]
        self._quotients = [dimensions(module.profile, length - 1, profile) for profile in profiles]
        self._terms = [_convolve(quotient, dims, length) for quotient in self._quotients]
        self._signature_degrees = [np.count_nonzero(dimensions(b, length)) for b in profiles]
        self._gaps = [quotient_gap(module.profile, b, widest) for b in profiles]
        has_tower = module.prime == 2 and module.profile.is_whole and self._spheres[0] == 1
        self._first_stem_without_tower = (
            self._rules.first_stem_without_tower if has_tower else length
        )
        self._counts_of = motivic_counts if module.is_motivic else sphere_counts
        self._batch = _BATCH[module.prime == 2]
        self._is_binary = module.prime == 2 and not module.profile.is_finite

    def expected_counts(self, s: int) -> Floats:
        """Estimate the generators as if each class were a sphere, which is an upper bound."""
        length = len(self._dims)
        return _convolve(self._counts_of(self._algebra, s, length), self._spheres, length)

    def row(self, s: int, counts: list[Floats]) -> RowForecast:
        """Forecast filtration s from the counts of s − 2, s − 1 and s, known two stems further."""
        lower, below, own = counts
        stems, rules = len(own) - 2, self._rules

        def weighted(row: Floats, sizes: Floats, lift: int) -> Floats:
            """Σ over the generators of a row of sizes[degree of the coefficient]."""
            return _convolve(row, sizes, stems + lift)[lift:]

        n = np.arange(stems)
        searched = ((n >= rules.first_stem(s)) | (self._cells[:stems] > 0)) & (s > 0)
        chosen = np.zeros(stems, np.int64)
        for number, candidate in enumerate(rules.candidates):
            first = max(candidate.first_stem, min(stems, rules.first_bounded(candidate, s) - s))
            chosen[first : min(stems, rules.last_stem(candidate)) + 1] = number
        rounds, rows, columns, terms = np.zeros((4, stems))
        new, widths = own[:stems] * searched, np.ones(stems)
        for number in set(chosen[searched].tolist()):
            where, quotient = searched & (chosen == number), self._quotients[number]
            widths[where] = (self._batch // new[where].clip(1e-9)).clip(1, self._gaps[number])
            rounds[where] = self._signature_degrees[number] + widths[where] - 1
            rows[where] = weighted(own, quotient, 0)[where]
            columns[where] = weighted(below, quotient, 1)[where]
            terms[where] = weighted(below, self._terms[number], 1)[where]
            late = where & (n >= self._first_stem_without_tower)
            columns[late] -= below[0] * quotient[1 : stems + 1][late]
            terms[late] -= below[0] * self._terms[number][1 : stems + 1][late]
        # A bidegree's share of the searches, of which a block with no generators has none.
        searches = (1 - np.exp(-new * widths)) / widths
        passes, area = searches * rounds, rows * columns
        dimension, lowest = weighted(below, self._dims, 1), self._visits[2 : stems + 2]
        visits, bits = weighted(lower, self._visits, 2), weighted(lower, self._pairs, 2)
        slower = np.interp(n, *_SLOWDOWN)[:, np.newaxis] if self._is_binary else 1
        return RowForecast(
            own[:stems], searched, [rules.candidates[i].profile for i in chosen.tolist()], widths,
            rounds, dimension, rows, columns, lowest / np.maximum(visits, lowest),
            slower * np.stack([searched, terms, area, area * (rows + columns)], axis=1),
            np.stack([searched, passes, new * dimension], axis=1),
            slower * np.stack([passes, passes * dimension, searches * visits, new * bits], axis=1),
        )  # fmt: skip


def forecast(module: SteenrodModule, ends: list[int], widest: int) -> list[RowForecast]:
    """Forecast every filtration of a range, which has `ends[s]` stems in filtration s."""
    model = CostModel(module, max(ends), widest)
    counts = [model.expected_counts(s) for s in range(-2, len(ends))]
    return [
        model.row(s, [row[: end + 2] for row in counts[s : s + 3]]) for s, end in enumerate(ends)
    ]
