"""This module reads sums of products Σ a_e·f(e) from the coproduct, modulo 2 or modulo 4.

The coefficient of Sq(T) in a·b is the sum, over the terms ξ^V ⊗ ξ^S of Δξ^T, of a_V·b_S. A word has
these coefficients for 64 generators e in its bits, so one AND serves them all. Only the coproduct
of T's tail is listed. The rest, (ξ₁ ⊗ 1 + 1 ⊗ ξ₁)^r, moves j degrees to the right with coefficient
C(r, j), and the degree of e says which j it needs: that is a mask of bits.

Unlike Horner's rule this needs no conversion to monomials, so it suits a single vector. It is for
the whole algebra, where an element's place is its tail.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.binary.coproducts import Coproducts, coproduct
from extforge.algebra.free import dimension
from extforge.algebra.milnor import KEY_BITS, KEY_MASK, MilnorBasis
from extforge.arrays import Bytes, Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg import atomic
from extforge.linalg.simd import count_ones, trailing_zeros

WORD = 64


class Values(NamedTuple):
    """These are a map's values on up to `WORD` consecutive generators, one in each bit."""

    degrees: Ints
    skipped: int
    """So many generators of the first degree come before these."""
    top: int
    words: Words
    """There is one for each basis element of the target in degree `top`."""


@kernel
def set_values(dims: Ints, target: Ints, f: Values, first: int, rows: Bytes) -> None:
    """Write the values of generators of one degree, into the bits from `first` on."""
    t = f.degrees[first]
    for i in range(len(rows)):
        at = to = 0
        for degree in range(t + 1):
            for _ in range(target[degree]):
                _set_bits(rows[i, at : at + dims[t - degree]], first + i, f.words[to:])
                at, to = at + dims[t - degree], to + dims[f.top - degree]


@helper
def _set_bits(entries: Bytes, bit: int, words: Words) -> None:
    for place in range(len(entries)):
        words[place] |= np.uint64(entries[place]) << np.uint64(bit)


@helper
def _factor(basis: MilnorBasis, n: int, j: int, power: int) -> int:
    """Return (ξ_(n−j)^(2^j) ⊗ ξ_j)^power, as (right degree, left key, right key) in one integer."""
    packed = power * ((1 << j) - 1) << KEY_BITS | (power << j) * basis.strides[n - j]
    return int(packed << KEY_BITS | power * basis.strides[j])


@helper
def _term_counts(basis: MilnorBasis, tail: int) -> int:
    odd, even = 1, 0
    for n in range(2, len(basis.strides)):
        for _ in range(count_ones(basis.exponents[tail, n])):
            odd, even = odd * (n + 1), even * (n + 1) + odd * (n * (n + 1) // 2)
    return max(odd, even)


@helper
def _repeat(terms: Ints, count: int, factor: int, into: Ints) -> None:
    for i in range(count):
        into[np.uint64(i)] = terms[np.uint64(i)] + factor


@helper
def _coproduct_mod_4(basis: MilnorBasis, tail: int, odd: Ints, even: Ints) -> tuple[int, int]:
    """List the terms of a tail's coproduct that count once and those that count twice.

    Modulo 4, (Σ y_j)^(2h) is Σ y_j^(2h) + 2 Σ_(i<j) y_i^h y_j^h, for h a power of 2.
    """
    odd[0] = 0
    odds, evens = 1, 0
    for n in range(2, len(basis.strides)):
        digits = basis.exponents[tail, n]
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
def _locate(basis: MilnorBasis, terms: Ints, low: int, high: int) -> int:
    """Keep the terms with a right degree in a range, with tails for their keys, and count them."""
    count = np.uint64(0)
    for term in terms:
        terms[count] = term
        count += np.uint64(np.uint64((term >> 2 * KEY_BITS) - low) <= np.uint64(high - low))
    kept = terms[:count]
    for at in range(len(kept)):
        left = np.int64(basis.tail_of_key[np.uint64(kept[at] >> KEY_BITS & KEY_MASK)])
        right = np.int64(basis.tail_of_key[np.uint64(kept[at] & KEY_MASK)])
        kept[at] = (kept[at] >> 2 * KEY_BITS << KEY_BITS | left) << KEY_BITS | right
    return len(kept)


@helper
def _both(term: int, lefts: Words, rights: Words) -> np.uint64:
    found: np.uint64 = (
        lefts[np.uint64(term >> KEY_BITS & KEY_MASK)] & rights[np.uint64(term & KEY_MASK)]
    )
    return found


@helper
def _sum_mod_2(terms: Ints, lefts: Words, rights: Words, odd: Words) -> int:
    total = np.uint64(0)
    for term in terms:
        total ^= _both(term, lefts, rights) & odd[np.uint64(term >> 2 * KEY_BITS)]
    return count_ones(total) & 1


@helper
def _sum_mod_4(terms: Ints, lefts: Words, rights: Words, odd: Words, twice: Words) -> int:
    ones = twos = np.uint64(0)
    for term in terms:
        both, degree = _both(term, lefts, rights), np.uint64(term >> 2 * KEY_BITS)
        twos ^= both & (twice[degree] ^ odd[degree] & ones)
        ones ^= both & odd[degree]
    return count_ones(ones) + 2 * count_ones(twos)


@kernel
def _coefficients(
    dims: Ints, f: Values, counts: Ints, t: int, entries: Bytes
) -> tuple[Words, Words]:
    """Return the vectors' coefficients on a word's generators, and the bits of each degree."""
    of_degree, width, number = np.zeros(t + 2, np.uint64), 0, f.skipped
    for degree in f.degrees:
        if degree <= t and counts[degree]:
            width = max(width, dims[t - degree])
    lefts = np.zeros((len(entries), width), np.uint64)
    for bit, degree in enumerate(f.degrees):
        number = 0 if bit and degree != f.degrees[bit - 1] else number
        if degree <= t and counts[degree]:
            of_degree[degree] |= np.uint64(1) << np.uint64(bit)
            first = dimension(dims, counts, t, degree) + number * dims[t - degree]
            for row in range(len(entries)):
                _set_bits(entries[row, first : first + dims[t - degree]], bit, lefts[row])
        number += 1
    return lefts, of_degree


@kernel
def _binomial_masks(of_degree: Words, most: int) -> Words:
    """Return at [k, r, x] the bits of the degrees x + j for which C(r, j) has the digit 2^k."""
    masks = np.zeros((2, most + 1, len(of_degree)), np.uint64)
    masks[0, 0] = of_degree
    for r in range(most):
        ones, twos = masks[0, r], masks[1, r]
        for x in range(len(of_degree) - 1):
            masks[0, r + 1, x] = ones[x] ^ ones[x + 1]
            masks[1, r + 1, x] = twos[x] ^ twos[x + 1] ^ ones[x] & ones[x + 1]
    return masks


@kernel
def _nonzero_rows(words: Words) -> Ints:
    rows, found = np.empty(len(words), np.int64), 0
    for row in range(len(words)):
        for word in words[row]:
            if word:
                rows[found], found = row, found + 1
                break
    return rows[:found]


class _Part(NamedTuple):
    """This is the part of a sum on the target's generators of one degree.

    Its coefficients have degree `top`, and those of f's values from `low` to `high`.
    """

    lefts: Words
    rows: Ints
    rights: Words
    generators: Ints
    masks: Words
    degree: int
    top: int
    low: int
    high: int
    total: Bytes
    first: int


@helper
def _add_tail_mod_2(basis: MilnorBasis, part: _Part, tail: int, listed: Ints) -> None:
    r = part.top - basis.weights[tail]
    low, high = max(0, part.low - r), min(part.top - r, part.high)
    if low <= high:
        terms, odd = listed[listed[low] : listed[high + 1]], part.masks[0, r, part.degree :]
        for row in part.rows:
            for h in part.generators:
                value = _sum_mod_2(terms, part.lefts[row], part.rights[h], odd)
                part.total[row, part.first + h * basis.dims[part.top] + tail] ^= value


@helper
def _add_kept_tails(basis: MilnorBasis, kept: Coproducts, part: _Part, first: int) -> int:
    """Add the tails from `first` on, and return the first whose coproduct is not kept."""
    for tail in range(first, basis.dims[part.top]):
        start = atomic.read(kept.starts, tail)
        if start < 0:
            return tail
        _add_tail_mod_2(basis, part, tail, kept.terms[start:])
    return int(basis.dims[part.top])


@helper
def _add_mod_4(basis: MilnorBasis, part: _Part, factor: int, odd: Ints, even: Ints) -> None:
    for tail in range(basis.dims[part.top]):
        r = part.top - basis.weights[tail]
        low, high = max(0, part.low - r), min(part.top - r, part.high)
        if low > high:
            continue
        odds, evens = _coproduct_mod_4(basis, tail, odd, even)
        once = odd[: _locate(basis, odd[:odds], low, high)]
        twice = even[: _locate(basis, even[:evens], low, high)]
        ones, twos = part.masks[0, r, part.degree :], part.masks[1, r, part.degree :]
        for row in part.rows:
            for h in part.generators:
                value = _sum_mod_4(once, part.lefts[row], part.rights[h], ones, twos)
                value += 2 * _sum_mod_2(twice, part.lefts[row], part.rights[h], ones)
                part.total[row, part.first + h * basis.dims[part.top] + tail] += factor * value & 3


@kernel
def add_products(
    basis: MilnorBasis, kept: Coproducts, f: Values, counts: Ints, target: Ints, t: int,
    entries: Bytes, factor: int, total: Bytes,
) -> None:  # fmt: skip
    """Add Σ a_e·f(e) over a word's generators, for vectors Σ a_e·e of degree t.

    With a `factor`, add that multiple of Milnor's formula modulo 4. Bytes may wrap.
    """
    dims, (lefts, of_degree) = basis.dims, _coefficients(basis.dims, f, counts, t, entries)
    # In a wide module, a word meets few of the vectors and few of the target's generators.
    rows, degrees, bottom = (
        _nonzero_rows(lefts),
        np.flatnonzero(of_degree),
        int(np.argmax(target > 0)),
    )
    if len(rows) == 0 or bottom > degrees[-1]:
        return
    masks, room, at, to = _binomial_masks(of_degree, t - bottom), 0, 0, 0
    for tail in range(dims[t - bottom] if factor else 0):
        room = max(room, _term_counts(basis, tail))
    odd, even = np.empty(room, np.int64), np.empty(room, np.int64)
    for degree in range(degrees[-1] + 1):
        if target[degree] == 0:
            continue
        count, size, top = target[degree], dims[f.top - degree], t - degree
        rights = f.words[at : at + count * size].reshape(count, size)
        low, high = degrees[0] - degree, degrees[-1] - degree
        part = _Part(
            lefts, rows, rights, _nonzero_rows(rights), masks, degree, top, low, high, total, to
        )
        at, to = at + count * size, to + count * dims[top]
        if len(part.generators) and factor:
            _add_mod_4(basis, part, factor, odd, even)
        elif len(part.generators):
            tail = _add_kept_tails(basis, kept, part, 0)
            while tail < dims[top]:
                _add_tail_mod_2(basis, part, tail, coproduct(basis, kept, tail))
                tail = _add_kept_tails(basis, kept, part, tail + 1)
