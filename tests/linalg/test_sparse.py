"""Sparse elimination against the dense one, which test_linalg checks against the plain rule."""

import numpy as np
import pytest

from extforge.linalg.binary import filtered, sketch
from extforge.linalg.binary.columns import ColumnReduction
from extforge.linalg.binary.sparse import sparse_echelon
from extforge.linalg.field import echelon_of, field_of

FIELD = field_of(2)


def at_once(entries, numbers):
    return sparse_echelon(FIELD.rows(entries[:, numbers].T), numbers, *entries.shape)


def a_few_at_a_time(entries, numbers):
    reduction = ColumnReduction(len(numbers), *entries.shape)
    for some in reversed(np.array_split(numbers, 3)):
        reduction.add(FIELD.rows(entries[:, some].T), some)
    return reduction.echelon()


def by_sketches(entries, numbers):
    return sketch.reduce_by_sketches(
        lambda some: FIELD.rows(entries[:, some].T), numbers, *entries.shape
    )


each_way = pytest.mark.parametrize("reduced_sparsely", [at_once, a_few_at_a_time, by_sketches])


def assert_same_as_dense(entries, late, numbers, reduced_sparsely):
    first, more = np.split(entries, [len(entries) - late])
    kept = entries * np.isin(np.arange(entries.shape[1]), numbers)
    dense, sparse = echelon_of(FIELD, kept[: len(first)]), reduced_sparsely(first, numbers)
    assert np.array_equal(sparse.pivots, dense.pivots)
    assert sparse.rank == dense.rank
    assert np.array_equal(sparse.cycles(sparse.cycle_ends), dense.cycles(dense.cycle_ends))
    expected = FIELD.quasi_inverse(dense, FIELD.rows(kept[len(first) :]))
    found = sparse.quasi_inverse(FIELD.rows(more))
    assert (found.rank, found.source_dim) == (expected.rank, expected.source_dim)
    assert np.array_equal(found.dense().pivots, expected.pivots)
    assert np.array_equal(found.dense().rows, expected.rows)


@each_way
@pytest.mark.parametrize("seed", range(6))
def test_pivots_cycles_and_preimages_are_those_of_dense_elimination(seed, reduced_sparsely):
    random = np.random.default_rng(seed)
    for most in [3, 8, 8, 70, 70, 700]:
        rows, columns, rank = random.integers(0, most, 3)
        left = random.random((rows, rank)) < random.choice([0.5, 0.03])
        right = random.random((rank, columns)) < random.choice([0.5, 0.03])
        entries = (left.astype(float) @ right % 2).astype(np.uint8)
        numbers = np.flatnonzero(random.random(columns) < [1, 0.6][seed % 2])
        for late in {0, min(rows, 2), rows // 2, rows}:
            assert_same_as_dense(entries, late, numbers, reduced_sparsely)


@pytest.mark.parametrize("at_a_time", [100, 2048])
@pytest.mark.parametrize("rank", [447, 448, 449, 512, 1000])
def test_sketches_are_renewed_before_they_run_out(rank, at_a_time, monkeypatch):
    monkeypatch.setattr(sketch, "SKETCHED_AT_A_TIME", at_a_time)
    random = np.random.default_rng(rank)
    left, right = random.integers(0, 2, (1100, rank)), random.integers(0, 2, (rank, 1200))
    entries = (left.astype(float) @ right % 2).astype(np.uint8)
    entries[-3:] = random.integers(0, 2, (3, 1200))
    assert_same_as_dense(entries, 5, np.arange(1200), by_sketches)
    assert len(by_sketches(entries[:-3], np.arange(1200)).skipped) == 1200 - rank


@each_way
def test_rows_may_lie_further_apart_than_a_gap_can_say(reduced_sparsely):
    random, height, late = np.random.default_rng(0), 300_000, 2
    places = np.array([3, 65_538, 65_539, 131_075, 290_000, 299_000, height - 2, height - 1])
    for _ in range(8):
        small = random.integers(0, 2, (len(places), 7), np.uint8)
        entries = np.zeros((height, 7), np.uint8)
        entries[places] = small
        sparse = reduced_sparsely(entries[:-late], np.arange(7))
        dense = echelon_of(FIELD, small[:-late])
        assert np.array_equal(sparse.pivots[places[:-late]], dense.pivots)
        found = sparse.quasi_inverse(FIELD.rows(small[-late:])).dense()
        lifts = FIELD.entries(found.rows, height)
        expected = FIELD.quasi_inverse(dense, FIELD.rows(small[-late:]))
        assert np.array_equal(lifts[:, places], FIELD.entries(expected.rows, len(places)))
        assert lifts.sum() == lifts[:, places].sum() > 0


@pytest.mark.parametrize("fewest_rows", [1, 2048])
@pytest.mark.parametrize("seed", range(6))
def test_a_filtered_matrix_has_its_pivots_modulo_tau_and_raises_no_weight(
    seed, fewest_rows, monkeypatch
):
    monkeypatch.setattr(filtered, "_FEWEST_ROWS", fewest_rows)
    random = np.random.default_rng(seed)
    own, others, middle = (random.integers(-2, 4, size) for size in (90, 70, 40))

    def lowering(rows, columns):
        return (random.random((len(rows), len(columns))) < 0.4) & (rows[:, np.newaxis] >= columns)

    # The last rows span the image, and each has a term of its own weight that the others lack.
    others[:40] = middle
    spanning = lowering(middle, others)
    spanning[:, :40] = np.eye(40)
    first = (lowering(own, middle).astype(int) @ spanning % 2).astype(np.uint8)
    whole, weights = np.vstack([first, spanning]), np.concatenate([own, middle])
    make, wanted = FIELD.rows(first.T).__getitem__, np.ones(len(others), np.bool_)
    reduced = filtered.FilteredEchelon(make, wanted, own, others, is_cleared=False)
    modulo_tau = echelon_of(FIELD, first * (own[:, np.newaxis] == others))
    assert np.array_equal(reduced.pivots, modulo_tau.pivots)

    reduced.complete(lambda: (FIELD.rows(spanning.astype(np.uint8)), middle))
    assert reduced.completed_rank == 40
    cycles = FIELD.entries(reduced.cycles(reduced.cycle_ends), len(whole)).astype(int)
    assert not (cycles @ whole % 2).any()
    assert np.array_equal(cycles[:, :90][:, reduced.cycle_ends], np.eye(len(cycles)))
    assert not (cycles * (weights > own[reduced.cycle_ends, np.newaxis])).any()
    inverse = reduced.quasi_inverse().dense()
    lifts = whole[:, inverse.pivots >= 0].astype(int) @ FIELD.entries(inverse.rows, len(whole)) % 2
    assert np.array_equal(lifts @ whole % 2, whole)
    assert not (lifts * (weights > weights[:, np.newaxis])).any()
