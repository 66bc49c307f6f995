"""This module takes the last letters of Horner's rule depth first, at p = 2.

A *suffix* is a monomial v in those letters. For a monomial u in the others, the rule comes to
w_u = Σ_v v·(the terms of u·v). The suffixes form a tree, in which the children of v are the v·P. It
is walked for one *strip* of a node's lanes at a time, with a narrow matrix for each depth. Those
stay in the cache, as nodes for all the letters would not.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from extforge.algebra.binary.planes import PLANE
from extforge.algebra.free import Coefficients, FreeMap, row_start
from extforge.algebra.horner_plan import Alphabet
from extforge.algebra.multiplication_tables import LeftTables
from extforge.arrays import Flags, Ints, Words
from extforge.jit import helper, routine
from extforge.linalg.simd import VECTOR_WORDS, as_int, bit_adder, row_copier

STRIP_WORDS = 8
"""A row of a strip is one line of the cache."""
_TABLE_WORDS = STRIP_WORDS << PLANE
_add_bits = bit_adder(1, 2)

# The columns of `Walk.path`: the next letter to try, the degree of u·v, its first lane, where its
# matrix begins, and whether that has been written.
_NEXT, _DEGREE, _FIRST, _START, _LIVE = range(5)


class Walk(NamedTuple):
    """This is what a walk over the suffixes reads, and where it works."""

    dims: Ints
    tables: LeftTables
    letters: Alphabet
    kept: int
    """So many letters come before the suffixes."""
    f: FreeMap
    cursors: Ints
    """Where the current generator of the target begins, in f's planes of each degree."""
    x: Coefficients
    has_terms: Flags
    words: Words
    start: int
    """The nodes end here. Then come a table of subset sums, and the matrices."""
    path: Ints


@routine
def new_path(letters: Alphabet, kept: int) -> Ints:
    """Return room for a `Walk.path`."""
    return np.empty((len(letters.numbers) - kept + 1, _LIVE + 1), np.int64)


@routine
def walk_words(dims: Ints, letters: Alphabet, kept: int, top: int) -> int:
    """Count the words that a walk needs of its own, for values of at most this degree."""
    rows = dims[: top + 1].max() + 1
    # A path has letters of degrees that add up to `top` at most.
    depth = np.searchsorted(np.cumsum(np.sort(letters.degrees[kept:])), top + 1)
    return int(_TABLE_WORDS + (depth + 1) * rows * STRIP_WORDS)


@helper
def _may_end(letters: Alphabet, last: int, degree: int) -> bool:
    """Tell whether some lanes of this degree end in a letter."""
    return bool(letters.counts[last + 1, degree] > letters.counts[last, degree])


@routine
def prefix_terms(letters: Alphabet, kept: int, has_terms: Flags) -> Flags:
    """Flag the degrees of the u for which some u·v has terms."""
    flags = has_terms.copy()
    for last in range(len(letters.numbers) - 1, kept - 1, -1):
        for degree in range(letters.degrees[last], len(flags)):
            if flags[degree] and _may_end(letters, last, degree):
                flags[degree - letters.degrees[last]] = True
    return flags


@routine
def prefixes_of(letters: Alphabet, kept: int) -> Alphabet:
    """Return an alphabet with only its first letters."""
    return Alphabet(
        letters.numbers[:kept], letters.degrees[:kept], letters.counts[: kept + 1], letters.width,
        letters.letter_of_bit,
    )  # fmt: skip


def _strip_walker(width: int) -> Callable[..., bool]:
    """Return the walk for strips whose rows have so many words."""
    copy, add = row_copier(width, False), row_copier(width, True)

    @helper
    def tabulate(walk: Walk, step: Ints, plane: int, lanes: int) -> bool:
        """Make the subset sums of a plane's coefficients, and tell whether any is not zero."""
        x, table, union = walk.x, walk.words[walk.start :], 0
        degree, first = x.t - step[_DEGREE], step[_FIRST]
        count, table[:width] = walk.f.counts[degree], 0
        for generator in range(min(PLANE, count - plane * PLANE)):
            row, half = row_start(x, degree, plane * PLANE + generator, count), width << generator
            copy(table, half, table, 0)
            for word in range((lanes + 63) >> 6):
                _add_bits(table, half + word, x.words, row + word, first, lanes - 64 * word)
                union |= table[half + word]
            for at in range(width, half, width):
                copy(table, half + at, table, half)
                add(table, half + at, table, at)
        return union != 0

    @helper
    def fill(walk: Walk, top: int, step: Ints, lanes: int) -> None:
        """Set a step's matrix to its own terms, if it has any."""
        f, degree, step[_LIVE] = walk.f, walk.x.t - step[_DEGREE], False
        if not walk.has_terms[step[_DEGREE]] or walk.cursors[degree] >= f.lengths[degree]:
            return
        table, rows = walk.words[walk.start :], walk.words[step[_START] :]
        for plane in range((f.counts[degree] + PLANE - 1) // PLANE):
            if tabulate(walk, step, plane, lanes):
                at = f.starts[degree] + plane * f.lengths[degree] + walk.cursors[degree]
                choices = f.planes[at : at + walk.dims[top - step[_DEGREE]]]
                if step[_LIVE]:
                    for i in range(len(choices)):
                        add(rows, i * width, table, choices[np.uint64(i)] * width)
                else:
                    for i in range(len(choices)):
                        copy(rows, i * width, table, choices[np.uint64(i)] * width)
                step[_LIVE] = True

    @helper
    def make_live(walk: Walk, top: int, step: Ints) -> None:
        if not step[_LIVE]:
            end = step[_START] + width * walk.dims[top - step[_DEGREE]]
            walk.words[step[_START] : end], step[_LIVE] = 0, True

    @helper
    def add_child(walk: Walk, top: int, step: Ints, child: Ints) -> None:
        make_live(walk, top, step)
        letter, n = walk.letters.numbers[step[_NEXT] - 1], top - step[_DEGREE]
        rows, inputs, tables = walk.words[step[_START] :], walk.words[child[_START] :], walk.tables
        for term in tables.words[tables.spans[letter, n, 0] : tables.spans[letter, n, 1]]:
            output, source = as_int(term & np.uint64(0xFFFFFFFF)), as_int(term >> np.uint64(32))
            add(rows, output * width, inputs, source * width)

    @helper
    def walk_strip(
        walk: Walk, top: int, degree: int, first: int, lanes: int, start: int, stride: int
    ) -> bool:
        letters, path, depth, own = walk.letters, walk.path, as_int(0), walk.start + _TABLE_WORDS
        root = path[0]
        root[_NEXT], root[_DEGREE], root[_FIRST] = walk.kept, degree, first
        root[_START] = start if stride == width else own
        fill(walk, top, root, lanes)
        while depth >= 0:
            step = path[depth]
            last = step[_NEXT]
            if last == len(letters.numbers):
                depth -= 1
                if depth >= 0 and step[_LIVE]:
                    add_child(walk, top, path[depth], step)
                continue
            step[_NEXT], higher = last + 1, step[_DEGREE] + letters.degrees[last]
            if higher < min(top + 1, len(walk.has_terms)) and _may_end(letters, last, higher):
                depth += 1
                child, end = path[depth], step[_START] + width * walk.dims[top - step[_DEGREE]]
                child[_NEXT], child[_DEGREE] = last + 1, higher
                child[_FIRST] = step[_FIRST] + letters.counts[last, higher]
                child[_START] = max(own, end + STRIP_WORDS - 1 & -STRIP_WORDS)
                fill(walk, top, child, lanes)
        if stride != width:
            make_live(walk, top, root)
            for i in range(walk.dims[top - degree]):
                copy(walk.words, start + i * stride, walk.words, own + i * width)
        return bool(root[_LIVE])

    return walk_strip


_walk_word, _walk_pair, _walk_vector, _walk_line = map(
    _strip_walker, (1, 2, VECTOR_WORDS, STRIP_WORDS)
)


@helper
def fill_node(walk: Walk, top: int, degree: int, lanes: int, start: int, stride: int) -> bool:
    """Set a node to its w_u, for values of degree `top`. Tell whether it was written."""
    is_live = False
    for word in range(0, stride, STRIP_WORDS):
        strip = min(lanes - 64 * word, 64 * STRIP_WORDS)
        given = walk, top, degree, 64 * word, strip, start + word, stride
        if strip <= 64:
            is_live = _walk_word(*given)
        elif strip <= 128:
            is_live = _walk_pair(*given)
        elif strip <= 64 * VECTOR_WORDS:
            is_live = _walk_vector(*given)
        else:
            is_live = _walk_line(*given)
    return is_live
