"""This module finds sums of products Σ a_e·f(e) over the whole algebra, modulo 2 or modulo 4.

For each generator of the target it makes the tensor Σ a_e ⊗ f(e), which `shears` multiplies out.
Both factors stay in the Milnor basis, where an element's place is its tail. Up to `LANES` sums are
the bits of a byte.

Along a row of the tensor the degree of e rises by one for each byte. So the generators e are dealt
into *columns*: a column has one generator at most in each degree of a *span* of 32, and one AND of
vectors takes the terms of all of them.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.binary.shears import (
    Shears,
    Tensor,
    first_offset,
    lay_out,
    read_product,
    shear,
)
from extforge.algebra.free import dimension
from extforge.algebra.milnor import MilnorBasis
from extforge.arrays import Bytes, Indices, Ints, Words
from extforge.jit import helper, kernel, routine
from extforge.linalg.simd import VECTOR_BYTES, VECTOR_WORDS, Vector, as_int, load, store, zero

LANES = 8
SPAN = VECTOR_BYTES
_TILE = 16
"""So many right tails are made into masks at a time."""
_MASKS = (255 * np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little")).view(np.uint64)
"""This has each bit of a byte spread over a byte."""


class Columns(NamedTuple):
    """These are the values of a map on the generators where it is not zero."""

    generators: Ints
    """Rows (degree of the value, column)."""
    columns: Ints
    """Rows (first degree of the span, start in `words`)."""
    words: Indices
    """A column has one for each basis element of the target in its `last_degree`, with a bit for
    each degree of the span."""


@helper
def last_degree(dims: Ints, first: int) -> int:
    """Return the last degree of the span that begins at one. The target begins in degree 0."""
    return min(first + SPAN, len(dims)) - 1


@kernel
def set_values(
    dims: Ints, target: Ints, t: int, values: Bytes, starts: Ints, words: Indices
) -> None:
    """Write values of degree t into the columns with these starts."""
    last, bit = last_degree(dims, t & -SPAN), np.uint32(t % SPAN)
    for row in range(len(values)):
        at, to = 0, starts[row]
        for degree in range(t + 1):
            for _ in range(target[degree]):
                own, column = values[row, at : at + dims[t - degree]], words[to:]
                for place in range(len(own)):
                    column[place] |= np.uint32(own[place]) << bit
                at, to = at + len(own), to + dims[last - degree]


@kernel
def coefficient_starts(dims: Ints, generators: Ints, t: int) -> Ints:
    """Return where the coefficients a_e of each generator begin, for sums of degree t at most."""
    starts = np.zeros(len(generators) + 1, np.int64)
    for e in range(len(generators)):
        starts[e + 1] = starts[e] + (dims[t - generators[e, 0]] if generators[e, 0] <= t else 0)
    return starts


@kernel
def set_coefficients(
    dims: Ints, counts: Ints, bottom: int, t: int, entries: Bytes, known: Ints, starts: Ints,
    first_lane: int, coefficients: Bytes,
) -> None:  # fmt: skip
    """Write some vectors of a free module into the lanes from one on.

    `known` has rows (degree, number in that degree, generator of the `Columns`), by degree.
    """
    degree, at = bottom, 0
    for i in range(len(known)):
        if not bottom <= known[i, 0] < min(t + 1, bottom + len(counts)):
            continue
        while degree < known[i, 0]:
            at += counts[degree - bottom] * dims[t - degree] if counts[degree - bottom] else 0
            degree += 1
        size, lanes = dims[t - degree], coefficients[starts[known[i, 2]] :]
        for row in range(len(entries)):
            own, bit = entries[row, at + known[i, 1] * size :], np.uint8(1 << first_lane + row)
            for place in range(size):
                lanes[place] |= bit if own[place] else np.uint8(0)


class _Span(NamedTuple):
    """These are the left factors in one span, on the columns where they are not zero."""

    first: int
    starts: Ints
    """Those of the columns' values."""
    lefts: Bytes
    """[left tail, column] is a vector, with a byte for each degree."""


@routine
def _span(dims: Ints, f: Columns, first: int, t: int, starts: Ints, coefficients: Bytes) -> _Span:
    numbers, found = np.full(len(f.columns), -1), np.empty(len(f.columns), np.int64)
    is_met, count, tails = np.zeros(len(f.generators), np.bool_), 0, 0
    for e in range(len(f.generators)):
        degree, column = f.generators[e, 0], f.generators[e, 1]
        is_met[e] = degree & -SPAN == first and coefficients[starts[e] : starts[e + 1]].any()
        if is_met[e]:
            tails = max(tails, dims[t - degree])
            if numbers[column] < 0:
                numbers[column], found[count], count = count, f.columns[column, 1], count + 1
    lefts = np.zeros((tails, count * SPAN), np.uint8)
    for e in range(len(f.generators)):
        at = numbers[f.generators[e, 1]] * SPAN + f.generators[e, 0] - first
        for left in range(starts[e + 1] - starts[e] if is_met[e] else 0):
            lefts[left, at] = coefficients[starts[e] + left]
    return _Span(first, found[:count], lefts)


class _Tile(NamedTuple):
    """These are the right factors of a few tails, on the columns where they are not zero."""

    places: Ints
    """Where those columns are, in a row of `_Span.lefts`."""
    masks: Words
    """[column, tail] is a vector."""


@helper
def _make_tile(words: Indices, starts: Ints, tails: int, tile: _Tile) -> int:
    """Spread the bits of the columns' first words, and count the columns that have any."""
    count = 0
    for column in range(len(starts)):
        own, union = words[starts[column] : starts[column] + tails], 0
        for word in own:
            union |= word
        if union:
            masks = tile.masks[count * _TILE * VECTOR_WORDS :]
            for tail in range(tails):
                for byte in range(VECTOR_WORDS):
                    masks[tail * VECTOR_WORDS + byte] = _MASKS[own[tail] >> 8 * byte & 255]
            tile.places[count], count = column * SPAN, count + 1
    return count


@helper
def _add(entries: Bytes, at: int, terms: Vector) -> None:
    store(entries, at, load(entries, at) ^ terms)


@helper
def _add_terms(
    x: Tensor, lefts: Bytes, places: Ints, masks: Words, start: int, offsets: Indices, weights: Ints
) -> None:
    """Add the terms of one left tail and the right tails of these weights.

    A vector can reach into the rows beside its own, but is zero there.
    """
    step, tails = _TILE * VECTOR_WORDS, len(weights)
    for tail in range(tails if len(x.twos) else 0):
        ones = twos = zero()
        for i, place in enumerate(places):
            term = load(lefts, place) & load(masks, i * step + tail * VECTOR_WORDS)
            ones, twos = ones ^ term, twos ^ ones & term
        at = start + VECTOR_BYTES * as_int(offsets[tail]) - weights[tail]
        _add(x.ones, at, ones)
        _add(x.twos, at, twos)
    # Four tails at a time share the loads of the left factors.
    for first in range(0, 0 if len(x.twos) else tails, 4):
        a = b = c = d = zero()
        for i, place in enumerate(places):
            left, at = load(lefts, place), i * step + first * VECTOR_WORDS
            a, b = a ^ left & load(masks, at), b ^ left & load(masks, at + VECTOR_WORDS)
            c = c ^ left & load(masks, at + 2 * VECTOR_WORDS)
            d = d ^ left & load(masks, at + 3 * VECTOR_WORDS)
        for tail, terms in enumerate((a, b, c, d), first):
            if tail < tails:
                _add(x.ones, start + VECTOR_BYTES * as_int(offsets[tail]) - weights[tail], terms)


@helper
def _fill(
    basis: MilnorBasis, shears: Shears, span: _Span, words: Indices, low: int, high: int,
    tile: _Tile, x: Tensor, is_blank: bool,
) -> bool:  # fmt: skip
    """Add a span's terms, whose right factors have degrees from `low` to `high`.

    A tensor that `is_blank` is zeroed before the first term. Return whether it still is blank.
    """
    dims, weights = basis.dims, basis.weights
    for first in range(0, dims[high], _TILE):
        end = min(first + _TILE, dims[high])
        count = _make_tile(words[first:], span.starts, end - first, tile)
        if count and is_blank:
            x.ones[:], x.twos[:], is_blank = 0, 0, False
        tails = min(len(span.lefts), dims[x.degree - max(low, weights[first])])
        for left in range(tails if count else 0):
            rest = x.degree - weights[left]
            _add_terms(
                x, span.lefts[left], tile.places[:count], tile.masks, x.starts[left] + low,
                shears.offsets[first_offset(basis, rest) + first :],
                weights[first : min(end, dims[rest])],
            )  # fmt: skip
    return is_blank


@kernel
def products(
    basis: MilnorBasis, shears: Shears, f: Columns, target: Ints, degrees: Ints, starts: Ints,
    coefficients: Bytes, is_mod_4: bool, room: Words,
) -> tuple[int, Words, int]:  # fmt: skip
    """Return the sums of these falling degrees, as a batch of `read_product`'s. See `Scratch`."""
    dims, t = basis.dims, degrees[0]
    left_starts = np.empty(dims[t], np.int64)
    wanted = lay_out(basis, shears, t, left_starts) // 8 << is_mod_4
    if wanted > len(room):
        return 0, room[:0], wanted
    spans = [_span(dims, f, first, t, starts, coefficients) for first in range(0, t + 1, SPAN)]
    most = max([len(span.starts) for span in spans])
    tile = _Tile(np.empty(most, np.int64), np.empty(most * _TILE * VECTOR_WORDS, np.uint64))
    y, at = np.zeros(dimension(dims, target, t, t + 1), np.uint64), 0
    # Where the current generator of the target begins, in the columns of each span.
    cursors, memory = np.zeros(len(spans), np.int64), room.view(np.uint8)
    for degree in range(t + 1 if most else 0):
        size = lay_out(basis, shears, t - degree, left_starts) if target[degree] else 0
        x = Tensor(t - degree, left_starts, memory[:size], memory[size : size << is_mod_4])
        for _ in range(target[degree]):
            is_blank = True
            for i in range(degree // SPAN, len(spans)):
                span, words = spans[i], f.words[cursors[i] :]
                low, high = span.first - degree, last_degree(dims, span.first) - degree
                cursors[i] += dims[high]
                if len(span.starts):
                    high = min(high, x.degree)
                    is_blank = _fill(basis, shears, span, words, low, high, tile, x, is_blank)
            if not is_blank:
                shear(basis, shears, x)
                _read_products(basis, shears, x, degrees, degree, y[at:])
            at += dims[x.degree]
    return 0, y, wanted


@helper
def _read_products(
    basis: MilnorBasis, shears: Shears, x: Tensor, degrees: Ints, lowest: int, y: Words
) -> None:
    """Read the lanes of each degree together, on a generator of the degree `lowest`."""
    lanes = 0
    for lane, degree in enumerate(degrees):
        lanes |= 1 << lane
        if degree >= lowest and (lane + 1 == len(degrees) or degrees[lane + 1] < degree):
            read_product(basis, shears, x, degree - lowest, lanes, y)
            lanes = 0


@kernel
def add_lanes(
    dims: Ints, target: Ints, top: int, y: Words, t: int, first_lane: int, factor: int, total: Bytes
) -> None:
    """Add lanes of degree t, from a batch of degree `top`, to rows in tail order.

    With a `factor`, add that multiple of them modulo 4. Bytes may then wrap.
    """
    for row in range(len(total)):
        lane, at, to = np.uint64(first_lane + row), 0, 0
        for degree in range(t + 1):
            for _ in range(target[degree]):
                own, entries = y[at:], total[row, to : to + dims[t - degree]]
                for place in range(len(entries)):
                    digits = np.uint32(own[place] >> lane)
                    if factor:
                        entries[place] += factor * (digits & 1 | digits >> 7 & 2) & 3
                    else:
                        entries[place] ^= digits & 1
                at, to = at + dims[top - degree], to + len(entries)
