"""This module has what the secondary Steenrod algebra adds to A, on free modules in tail order.

See Chua, "Adams differentials via the secondary Steenrod algebra" (arXiv:2105.07628). The
*contraction* D_i^k takes Sq(R) to Sq(R − 2^k e_i), or to zero; for i = 0 it is the identity.
These kernels are for the whole algebra, where an element's place is its tail.
"""

import numpy as np

from extforge.algebra.binary.planes import PLANE
from extforge.algebra.free import FreeMap, dimension
from extforge.algebra.milnor import KEY_BITS, KEY_MASK, MilnorBasis
from extforge.algebra.multiplication_tables import LeftTables, exponent
from extforge.arrays import Bytes, Ints
from extforge.jit import helper, kernel
from extforge.linalg.simd import count_ones, trailing_zeros


@helper
def _drop(i: int, k: int) -> int:
    """Return the degree that D_i^k takes away."""
    return ((1 << i) - 1) << k


@helper
def _contract(
    basis: MilnorBasis, n: int, i: int, k: int, j: int, l: int, source: Bytes, target: Bytes
) -> None:
    """Set `target`, of degree n, to D_i^k D_j^l of `source`."""
    change = (basis.strides[i] << k) + (basis.strides[j] << l)
    for tail in range(basis.dims[n]):
        target[tail] = source[basis.tail_of_key[basis.keys[tail] + change]]


@kernel
def contracted(
    basis: MilnorBasis, counts: Ints, t: int, entries: Bytes, i: int, k: int, j: int, l: int
) -> Bytes:
    """Return D_i^k D_j^l of each coefficient of vectors of degree t."""
    lower = t - _drop(i, k) - _drop(j, l)
    result = np.empty((len(entries), dimension(basis.dims, counts, lower, lower + 1)), np.uint8)
    for row in range(len(entries)):
        at = to = 0
        for degree in range(lower + 1):
            for _ in range(counts[degree]):
                _contract(basis, lower - degree, i, k, j, l, entries[row, at:], result[row, to:])
                at, to = at + basis.dims[t - degree], to + basis.dims[lower - degree]
    return result


@helper
def _add_product(tables: LeftTables, letter: int, n: int, source: Bytes, target: Bytes) -> None:
    pairs = tables.pairs[tables.spans[letter, n, 0] : tables.spans[letter, n, 1]]
    for at in range(len(pairs)):
        target[pairs[at, 0]] ^= source[pairs[at, 1]]


@helper
def _add_alpha(
    basis: MilnorBasis, tables: LeftTables, numbers: Ints, k: int, l: int, n: int, source: Bytes,
    target: Bytes, scratch: Bytes,
) -> None:  # fmt: skip
    """Sq(e_a + e_b) is P^0_a·P^0_b, or P^1_a if a = b."""
    top = n + (1 << k) + (1 << l) - 2
    for j in range(len(basis.strides)):
        for i in range(l + j - k, len(basis.strides)):
            rest, a, b = n - _drop(i, k) - _drop(j, l), k + i, l + j
            if rest >= 0:
                _contract(basis, rest, i, k, j, l, source, scratch[0])
                if a == b:
                    _add_product(tables, numbers[1, a], top, scratch[0], target)
                else:
                    scratch[1, : basis.dims[rest + _drop(b, 0)]] = 0
                    _add_product(tables, numbers[0, b], rest + _drop(b, 0), scratch[0], scratch[1])
                    _add_product(tables, numbers[0, a], top, scratch[1], target)


@kernel
def alpha(
    basis: MilnorBasis, tables: LeftTables, numbers: Ints, counts: Ints, t: int, entries: Bytes,
    k: int, l: int,
) -> Bytes:  # fmt: skip
    """Apply α_(k,l) = Σ Sq(e_(k+i) + e_(l+j))·D_i^k D_j^l, over k + i ≥ l + j, to each coefficient.

    `numbers[power, slot]` is that letter's number in the tables.
    """
    higher = t + (1 << k) + (1 << l) - 2
    result = np.zeros((len(entries), dimension(basis.dims, counts, higher, higher + 1)), np.uint8)
    scratch = np.empty((2, basis.dims[-1]), np.uint8)
    for row in range(len(entries)):
        at = to = 0
        for degree in range(t + 1):
            for _ in range(counts[degree]):
                source, target = entries[row, at:], result[row, to:]
                _add_alpha(basis, tables, numbers, k, l, t - degree, source, target, scratch)
                at, to = at + basis.dims[t - degree], to + basis.dims[higher - degree]
    return result


@helper
def _factor(basis: MilnorBasis, n: int, j: int, power: int) -> int:
    """Return (ξ_(n−j)^(2^j) ⊗ ξ_j)^power, as (right degree, left key, right key) in one integer."""
    packed = power * _drop(j, 0) << KEY_BITS | (power << j) * basis.strides[n - j]
    return int(packed << KEY_BITS | power * basis.strides[j])


@helper
def _term_counts(basis: MilnorBasis, tail: int, degree: int) -> int:
    odd, even = 1, 0
    for n in range(1, len(basis.strides)):
        for _ in range(count_ones(exponent(basis, tail, degree, n))):
            odd, even = odd * (n + 1), even * (n + 1) + odd * (n * (n + 1) // 2)
    return max(odd, even)


@helper
def _repeat(terms: Ints, count: int, factor: int, into: Ints) -> None:
    for i in range(count):
        into[np.uint64(i)] = terms[np.uint64(i)] + factor


@helper
def _coproduct_mod_4(
    basis: MilnorBasis, tail: int, degree: int, odd: Ints, even: Ints
) -> tuple[int, int]:
    """List the terms of Δξ^T that count once and those that count twice. Some may be equal.

    Modulo 4, (Σ y_j)^(2h) is Σ y_j^(2h) + 2 Σ_(i<j) y_i^h y_j^h, for h a power of 2.
    """
    odd[0] = 0
    odds, evens = 1, 0
    for n in range(1, len(basis.strides)):
        digits = exponent(basis, tail, degree, n)
        while digits:
            digit = 1 << trailing_zeros(digits)
            digits ^= digit
            for j in range(n, -1, -1):
                _repeat(even, evens, _factor(basis, n, j, digit), even[j * evens :])
            evens *= n + 1
            for j in range(n + 1 if digit > 1 else 0):
                for i in range(j):
                    factor = _factor(basis, n, i, digit >> 1) + _factor(basis, n, j, digit >> 1)
                    _repeat(odd, odds, factor, even[evens:])
                    evens += odds
            for j in range(n, -1, -1):
                _repeat(odd, odds, _factor(basis, n, j, digit), odd[j * odds :])
            odds *= n + 1
    return odds, evens


@helper
def _locate(basis: MilnorBasis, terms: Ints, starts: Ints) -> int:
    """Keep the terms whose right degree has `starts`, each as its two factors' positions."""
    count = np.uint64(0)
    for term in terms:
        terms[count] = term
        count += np.uint64(starts[np.uint64(term >> 2 * KEY_BITS)] >= 0)
    for at in range(count):
        term = terms[np.uint64(at)]
        left = np.int64(basis.tail_of_key[np.uint64(term >> KEY_BITS & KEY_MASK)])
        right = basis.tail_of_key[np.uint64(term & KEY_MASK)]
        terms[np.uint64(at)] = starts[np.uint64(term >> 2 * KEY_BITS)] + (left << 32) + right
    return np.int64(count)  # type: ignore[return-value]


@helper
def _pairing(terms: Ints, lefts: Bytes, rights: Bytes) -> int:
    total = 0
    for term in terms:
        total += count_ones(lefts[np.uint64(term >> 32)] & rights[np.uint64(term & 0xFFFFFFFF)])
    return total


@kernel
def _nonzero_rows(entries: Bytes) -> Ints:
    rows, found = np.empty(len(entries), np.int64), 0
    for row in range(len(entries)):
        for entry in entries[row]:
            if entry:
                rows[found], found = row, found + 1
                break
    return rows[:found]


@kernel
def add_products_mod_4(
    basis: MilnorBasis, f: FreeMap, counts: Ints, target: Ints, t: int, entries: Bytes,
    target_degree: int, plane: int, factor: int, total: Bytes,
) -> None:  # fmt: skip
    """Add a multiple of part of Σ a_g ∗ f(g), for vectors Σ a_g·g; ∗ is Milnor's formula mod 4.

    This is the part on the target's generators of one degree, from one plane of each degree of f.
    """
    top, size, width = t - target_degree, len(entries), target[target_degree]
    # The factors, by the degree of the right one, with a plane's generators in the bits of a byte.
    lefts = np.zeros((size, basis.starts[top + 1]), np.uint8)
    rights = np.zeros((width, basis.starts[top + 1]), np.uint8)
    starts = np.full(top + 1, -1, np.int64)
    for n in range(top + 1):
        degree = target_degree + n
        if f.counts[degree] <= plane * PLANE:
            continue
        left_start, right_start = basis.starts[top - n], basis.starts[n]
        starts[n] = (left_start << 32) + right_start
        first = dimension(basis.dims, counts, t, degree) + plane * PLANE * basis.dims[top - n]
        for row in range(size):
            for g in range(min(PLANE, f.counts[degree] - plane * PLANE)):
                for place in range(basis.dims[top - n]):
                    entry = entries[row, first + g * basis.dims[top - n] + place]
                    lefts[row, left_start + place] |= entry << g
        first = f.starts[degree] + plane * f.lengths[degree]
        first += dimension(basis.dims, target, degree, target_degree)
        for h in range(width):
            for place in range(basis.dims[n]):
                rights[h, right_start + place] = f.planes[first + h * basis.dims[n] + place]

    # In a wide module, a plane meets few of the vectors and few of the target's generators.
    rows, generators = _nonzero_rows(lefts), _nonzero_rows(rights)
    first = dimension(basis.dims, target, t, target_degree)
    odd, even = np.empty(1, np.int64), np.empty(1, np.int64)
    for tail in range(basis.dims[top] if len(rows) and len(generators) else 0):
        room = _term_counts(basis, tail, top)
        if room > len(odd):
            odd, even = np.empty(2 * room, np.int64), np.empty(2 * room, np.int64)
        odds, evens = _coproduct_mod_4(basis, tail, top, odd, even)
        odds, evens = _locate(basis, odd[:odds], starts), _locate(basis, even[:evens], starts)
        for row in rows:
            for h in generators:
                once = _pairing(odd[:odds], lefts[row], rights[h])
                twice = _pairing(even[:evens], lefts[row], rights[h])
                total[row, first + h * basis.dims[top] + tail] += factor * (once + 2 * twice) & 3
