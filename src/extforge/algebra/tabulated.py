"""This module has the kernels of short maps, which multiply by a table of structure constants.

A coefficient is a word. At p = 2 its bits belong to 64 maps, and at odd p it is one map's integer,
which is reduced only where that is said. Degrees count from the shift of the maps, and bases are in
sseq's order.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.structure_constants import StructureConstants
from extforge.arrays import Bytes, Indices, Ints, Words
from extforge.jit import helper, kernel, routine


class WordRows(NamedTuple):
    """These are values on generators: counts[t] rows of dims[t] words each, from starts[t] on."""

    counts: Ints
    dims: Ints
    starts: Ints
    words: Words


class Tails(NamedTuple):
    """These are the ends of elements of a free module, which hold their coefficients of low degree.

    Those of degree t are rows of widths[t] entries, from starts[t] on.
    """

    counts: Ints
    """The free module has so many generators in each degree."""
    widths: Ints
    starts: Ints
    entries: Bytes


class SparseMatrices(NamedTuple):
    """These are matrices, one for each degree t, whose rows are numbered from firsts[t] on."""

    firsts: Ints
    spans: Ints
    """The entries of row i run from spans[i] to spans[i + 1]."""
    entries: Indices
    """A row has a column and a coefficient."""


@routine
def _zero_rows(counts: Ints, dims: Ints) -> WordRows:
    starts = np.zeros(len(counts) + 1, np.int64)
    for t in range(len(counts)):
        starts[t + 1] = starts[t] + counts[t] * dims[t]
    return WordRows(counts, dims, starts, np.zeros(starts[-1], np.uint64))


@kernel
def zero_rows(counts: Ints, dims: Ints) -> WordRows:
    """Return values that are zero."""
    return _zero_rows(counts, dims)


@routine
def _row(rows: WordRows, t: int, generator: int) -> Words:
    first = rows.starts[t] + generator * rows.dims[t]
    return rows.words[first : first + rows.dims[t]]


@helper
def _sum_rows(
    prime: int, factor: int, f: WordRows, u: int, z: Tails, first: int, step: int, total: Words
) -> bool:
    """Combine f's rows of degree u by every `step`th entry of z. Tell whether any is taken."""
    length, is_any = f.dims[u], False
    for e in range(f.counts[u]):
        entry = z.entries[np.uint64(first + e * step)]
        if entry:
            c, start = np.uint64(factor * entry), f.starts[u] + e * length
            if not is_any:
                for i in range(length):
                    total[i] = c * f.words[np.uint64(start + i)]
            elif prime == 2:
                for i in range(length):
                    total[i] ^= f.words[np.uint64(start + i)]
            else:
                for i in range(length):
                    total[i] += c * f.words[np.uint64(start + i)]
            is_any = True
    return is_any


@helper
def _add_product(
    table: StructureConstants, degrees: Ints, a: int, z: Words, u: int, total: Words, t: int
) -> None:
    """Add a·z, for z of degree u in the free module whose generators have these degrees."""
    source = target = np.uint64(0)
    terms = table.terms
    for degree in degrees:
        if degree > u:
            break
        first, end = table.spans[t - degree, a], table.spans[t - degree, a + 1]
        if table.prime == 2:
            for i in range(first, end):
                total[target + terms[i, 1]] ^= z[source + terms[i, 0]]
        else:
            for i in range(first, end):
                total[target + terms[i, 1]] += terms[i, 2] * z[source + terms[i, 0]]
        source += np.uint64(table.dims[u - degree])
        target += np.uint64(table.dims[t - degree])


@kernel
def add_images(
    table: StructureConstants, degrees: Ints, f: WordRows, z: Tails, factor: int, total: WordRows
) -> None:
    """Add factor·f(z), where f has reduced values in a free module with these degrees."""
    summed = np.empty(f.dims.max(), np.uint64)
    for t in range(len(total.counts)):
        for generator in range(total.counts[t] if total.dims[t] else 0):
            image = _row(total, t, generator)
            first = z.starts[t] + (generator + 1) * z.widths[t]
            for u in range(t, degrees[0] - 1, -1):
                size = table.dims[t - u]
                first -= z.counts[u] * size
                if u >= len(f.counts) or not f.counts[u] * f.dims[u]:
                    continue
                # The generators with one coefficient a are summed first, and multiplied once.
                for a in range(size):
                    if _sum_rows(table.prime, factor, f, u, z, first + a, size, summed):
                        _add_product(table, degrees, table.starts[t - u] + a, summed, u, image, t)


@kernel
def matrix_of(
    table: StructureConstants, degrees: Ints, f: WordRows, t: int, matrix: Bytes, first_row: int
) -> None:
    """Fill in the matrix in degree t of one map f, from the row of its generators of degree 0."""
    image, row = np.empty(matrix.shape[1], np.uint64), first_row
    for u in range(min(t + 1, len(f.counts))):
        for e in range(f.counts[u]):
            for a in range(table.dims[t - u]):
                image[:] = 0
                _add_product(table, degrees, table.starts[t - u] + a, _row(f, u, e), u, image, t)
                for column in range(len(image)):
                    if image[column]:
                        matrix[row, column] = image[column] % np.uint64(table.prime)
                row += 1


@kernel
def add_matrix_products(
    prime: int, matrices: SparseMatrices, z: WordRows, drop: int, factor: int, total: WordRows
) -> None:
    """Add factor·z·M, where the matrix of degree t takes z's rows of degree t + drop."""
    modulus, entries = np.uint64(prime), matrices.entries
    for t in range(len(total.counts)):
        for generator in range(total.counts[t] if total.dims[t] else 0):
            image, words = (
                _row(total, t, generator),
                _row(z, t + drop, generator),
            )
            for place in range(len(words)):
                word = words[place]
                if word:
                    row = matrices.firsts[t] + place
                    if prime == 2:
                        for i in range(matrices.spans[row], matrices.spans[row + 1]):
                            image[entries[i, 0]] ^= word
                    else:
                        word = word % modulus * np.uint64(factor)
                        for i in range(matrices.spans[row], matrices.spans[row + 1]):
                            image[entries[i, 0]] += entries[i, 1] * word


@kernel
def last_entries(z: WordRows, dims: Ints) -> WordRows:
    """Return the last dims[t] words of each row of degree t."""
    ends = _zero_rows(z.counts, dims)
    for t in range(len(z.counts)):
        for generator in range(z.counts[t]):
            end, words = _row(ends, t, generator), _row(z, t, generator)
            for i in range(dims[t]):
                end[i] = words[len(words) - dims[t] + i]
    return ends
