"""What each bidegree should cost, from a model of the number of generators.

The sizes follow from those numbers exactly. The times are linear in a few operation counts, with
rates that are fitted to a run log. Stems count from the module's bottom class.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extforge.algebra.profiles import Profile, letters_of, letters_up_to
from extforge.resolution.rules import must_vanish, subalgebra_for

Floats = NDArray[np.float64]

_DIMENSION_FOR_A_RANK = 12_000


def ranks_worth(dimension: float) -> int:
    """How many ranks a search in a free module of this dimension is worth; 0 if it is brief."""
    return 0 if dimension < _DIMENSION_FOR_A_RANK else 1 + int(dimension // _DIMENSION_FOR_A_RANK)


@cache
def quotient_dims(profile: Profile, top: int) -> Floats:
    """Of A modulo B, which has a basis of the monomials in the letters outside B."""
    dims = np.zeros(top + 1)
    dims[0] = 1
    for letter in set(letters_up_to(top)) - set(letters_of(profile)):
        dims[letter.degree :] += dims[: top + 1 - letter.degree].copy()
    return dims


def table_bytes(top: int) -> int:
    """Of the algebra's tables to this degree. A fit to their sizes at degrees 140 to 260."""
    return int(14e6 * (quotient_dims((), top).sum() / 124e3) ** 1.28)


def expected_counts(cells: list[int], s: int, stems: int) -> Floats:
    """The generators in each stem, as if each class were a sphere: for a module, an upper bound.

    The sphere's are a smooth fit to its table for t ≤ 140, by the stem and the slope s/n.
    """
    n = np.arange(1, stems)
    floor = np.interp(s / n, [0, 0.04, 0.1, 0.5], [0, 0.1, 0.55, 0.55])
    slopes = [0, 0.02, 0.05, 0.07, 0.09, 0.12, 0.18, 0.25, 0.35, 0.45]
    hump = np.interp(s / n, slopes, [0, 0.02, 0.15, 0.6, 1, 1, 0.8, 0.55, 0.2, 0])
    sphere = np.concatenate(
        [[1], (floor + 2.42 * hump * (n / 120) ** 3) * (n >= 2 * s - 3) * (s > 0)]
    )
    classes = np.bincount(np.array(cells, np.int64), minlength=1)
    return np.convolve(sphere, classes)[:stems] * (s >= 0)


class Rates(NamedTuple):
    """Seconds for each of the operation counts in a `RowForecast`."""

    eliminate: tuple[float, ...]
    solve: tuple[float, ...]
    multiply: tuple[float, ...]


RATES = Rates((1.5e-4, 1.2e-9, 1.2e-12), (2.0e-4, 1.1e-5, 4.6e-8), (3.0e-5, 5.0e-9, 8.5e-11))
"""Fitted to the sphere for t ≤ 140, on the machine of docs/benchmarks.md."""
ROUTING_SECONDS = 7e-5
"""For each bidegree, searched or not."""


class RowForecast(NamedTuple):
    """For one filtration s, by stem. The operation counts have a column for each rate."""

    counts: Floats
    searched: NDArray[np.bool_]
    rounds: Floats
    dimension: Floats
    """Of F_(s−1), in which the differentials lie."""
    rows: Floats
    columns: Floats
    """Of the quotient's matrix out of F_s."""
    lowest_share: Floats
    """Of the products, on the lowest target generator, whose work cannot be divided."""
    state_bits: Floats
    """Of one element's products."""
    eliminate: Floats
    solve: Floats
    multiply: Floats

    def seconds(self, rates: Rates) -> tuple[Floats, Floats, Floats]:
        return (
            self.eliminate @ rates.eliminate,
            self.solve @ rates.solve,
            self.multiply @ rates.multiply,
        )


def forecast_row(
    cells: list[int], s: int, counts: list[Floats], exact: bool = False
) -> RowForecast:
    """`counts` has those of s − 2, s − 1 and s, by stem, each two stems further than the result."""
    lower, below, own = counts
    stems = len(own) - 2
    top = stems + 1

    def weighted(row: Floats, sizes: Floats, lift: int) -> Floats:
        """Σ over the generators of a row of sizes[degree of the coefficient]."""
        return np.convolve(row, sizes)[lift : lift + stems]

    searched = np.array(
        [s > 0 and not must_vanish(s, n + s, cells) for n in range(stems)], np.bool_
    )
    rounds, rows, columns, terms = np.zeros((4, stems))
    dims = quotient_dims((), top)
    profiles = {n: subalgebra_for(s, n + s, cells[-1]) for n in np.flatnonzero(searched).tolist()}
    for profile in set(profiles.values()):
        where, quotient = (
            [n for n in profiles if profiles[n] == profile],
            quotient_dims(profile, top),
        )
        rounds[where] = 2 + sum(letter.slot for letter in letters_of(profile))
        rows[where], columns[where] = (
            weighted(own, quotient, 0)[where],
            weighted(below, quotient, 1)[where],
        )
        terms[where] = weighted(below, np.convolve(quotient, dims)[: top + 1], 1)[where]
    new = own[:stems] * searched
    chance = (new > 0) * 1.0 if exact else 1 - np.exp(-new)
    dimension, pairs = weighted(below, dims, 1), np.convolve(dims, dims)[: top + 1]
    visits, bits = weighted(lower, np.cumsum(dims), 2), weighted(lower, pairs, 2)
    return RowForecast(
        own[:stems], searched, rounds, dimension, rows, columns,
        np.cumsum(dims)[2:] / np.maximum(visits, np.cumsum(dims)[2:]), pairs[2:],
        np.stack([searched, terms, rows * columns * (rows + columns)], axis=1),
        np.stack([searched, chance * rounds**2, new * dimension], axis=1),
        np.stack([chance * rounds, chance * rounds * visits, new * bits], axis=1),
    )  # fmt: skip


def forecast(cells: list[int], ends: list[int]) -> list[RowForecast]:
    """`cells` has the degree of each of the module's classes, in order."""
    counts = [expected_counts(cells, s, max(ends) + 2) for s in range(-2, len(ends))]
    return [
        forecast_row(cells, s, [row[: end + 2] for row in counts[s : s + 3]])
        for s, end in enumerate(ends)
    ]
