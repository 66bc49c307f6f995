import numpy as np
import plain
import pytest

from extforge.linalg.bits import pack, padded_words, transpose_into, unpack
from extforge.linalg.elimination import blank_matrix, echelon


def as_integers(rows):
    return [int.from_bytes(row.tobytes(), "little") for row in rows]


def random_matrix(seed):
    random = np.random.default_rng(seed)
    rows, columns, rank = random.integers(0, [8, 70, 330][seed % 3], 3)
    left = random.random((rows, rank)) < [0.5, 0.03][seed % 2]
    return (left.astype(np.uint8) @ (random.random((rank, columns)) < 0.2) & 1).astype(np.uint8)


def reduce(entries):
    matrix = blank_matrix(*entries.shape)
    matrix[:, : padded_words(entries.shape[1])] = pack(entries)
    return echelon(matrix, entries.shape[1])


@pytest.mark.parametrize("seed", range(30))
def test_kernel_and_pivots_are_those_of_row_by_row_elimination(seed):
    entries = random_matrix(seed)
    reduced, rows = reduce(entries), as_integers(pack(entries))
    assert as_integers(reduced.kernel_vectors(np.flatnonzero(reduced.pivots < 0))) == plain.kernel(
        rows
    )
    span = plain.Span()
    for row in rows:
        span.add(row)
    assert reduced.image_pivots.tolist() == list(span.rows)


@pytest.mark.parametrize("seed", range(30))
def test_preimages_use_the_first_independent_rows_even_if_some_come_late(seed):
    entries = random_matrix(seed)
    late = len(entries) - min(len(entries), seed % 7)
    pivots, section, source_dim = reduce(entries[:late]).quasi_inverse(pack(entries[late:]))
    assert source_dim == len(entries)
    assert pivots[pivots >= 0].tolist() == list(range(len(section)))
    span, preimages = plain.Span(), as_integers(section)
    for i, row in enumerate(rows := as_integers(pack(entries))):
        span.add(row, 1 << i)
    for row in rows:
        lift = plain.total(preimages[pivots[c]] for c in plain.ones(row) if pivots[c] >= 0)
        assert span.reduce(row) == (0, lift)


@pytest.mark.parametrize("shape", [(0, 5), (1, 1), (64, 64), (65, 130), (300, 63)])
def test_transpose(shape):
    random = np.random.default_rng(1)
    entries, order = random.integers(0, 2, shape, np.uint8), random.permutation(shape[1])
    rows = np.zeros((shape[1], padded_words(shape[0])), np.uint64)
    transpose_into(pack(entries), order, rows)
    assert np.array_equal(unpack(rows, shape[0])[order], entries.T)
