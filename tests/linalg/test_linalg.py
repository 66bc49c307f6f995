import numpy as np
import plain_primes
import pytest

from extforge.linalg import small
from extforge.linalg.binary.bits import transpose_into
from extforge.linalg.field import echelon_of, field_of
from extforge.linalg.packing import pack, unpack

each_prime = pytest.mark.parametrize("p", [2, 3, 5, 13, 127, 251])


def random_matrix(p, seed):
    random = np.random.default_rng(seed)
    rows, columns, rank = random.integers(0, [8, 70, 330][seed % 3], 3)
    left = random.integers(1, p, (rows, rank)) * (
        random.random((rows, rank)) < [0.5, 0.03][seed % 2]
    )
    right = random.integers(1, p, (rank, columns)) * (random.random((rank, columns)) < 0.2)
    return (left @ right % p).astype(np.uint8)


def tracked_span(p, entries):
    span = plain_primes.Span(p, entries.shape[1])
    recipes = [span.add(row) for row in np.hstack([entries, np.eye(len(entries), dtype=np.uint8)])]
    return span, [recipe for recipe in recipes if recipe is not None]


@each_prime
@pytest.mark.parametrize("seed", range(9))
def test_elimination_is_that_of_one_row_at_a_time_even_if_some_come_late(p, seed):
    field, entries = field_of(p), random_matrix(p, seed)
    (count, width), (span, cycles) = entries.shape, tracked_span(p, entries)
    reduced = echelon_of(field, entries)
    found = field.entries(reduced.homology(np.zeros(0, np.int64)), count)
    assert np.array_equal(found, np.reshape(cycles, (len(cycles), count)))
    assert (reduced.image_pivots.tolist(), reduced.rank) == (list(span.rows), len(span.rows))

    late = count - min(count, seed % 7)
    inverse = field.quasi_inverse(echelon_of(field, entries[:late]), field.rows(entries[late:]))
    assert inverse.source_dim == count
    assert inverse.pivots[inverse.pivots >= 0].tolist() == list(range(len(inverse.rows)))
    lifts = entries[:, inverse.pivots >= 0].astype(np.int64) @ field.entries(inverse.rows, count)
    for row, lift in zip(entries, lifts, strict=True):
        assert np.array_equal(-span.reduce([*row, *[0] * count])[width:] % p, lift % p)


@each_prime
def test_small_matrices(p):
    for seed in (0, 1, 3, 4):
        entries = random_matrix(p, seed)
        reduced, pivots = small.row_reduce(p, entries, entries.shape[1])
        assert len(pivots) == plain_primes.rank(p, entries)
        assert np.array_equal(small.product(p, entries[:, pivots], reduced[: len(pivots)]), entries)


@pytest.mark.parametrize(
    ("p", "bits", "in_a_word"), [(2, 1, 64), (3, 3, 21), (7, 6, 10), (19, 9, 7)]
)
def test_vectors_are_packed_as_sseq_does(p, bits, in_a_word):
    entries = np.random.default_rng(p).integers(0, p, (3, 130), np.uint8)
    packed = pack(p, entries)
    for row, words in zip(entries.tolist(), packed.tolist(), strict=True):
        runs = (row[first : first + in_a_word] for first in range(0, 130, in_a_word))
        assert words == [sum(c << bits * i for i, c in enumerate(run)) for run in runs]
    assert np.array_equal(unpack(p, packed, 130), entries)


@pytest.mark.parametrize("shape", [(0, 5), (1, 1), (64, 64), (65, 130), (300, 63)])
def test_transpose(shape):
    random, field = np.random.default_rng(1), field_of(2)
    entries, order = random.integers(0, 2, shape, np.uint8), random.permutation(shape[1])
    rows = field.zero_rows(shape[1], shape[0])
    transpose_into(field.rows(entries), order, rows)
    assert np.array_equal(field.entries(rows, shape[0])[order], entries.T)
