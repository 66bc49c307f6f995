"""The rounds without the tower, which the rules ask for past stem 120, and here much sooner."""

import random

import numpy as np
import plain
import pytest
import zarr
from support import module

import extforge
from extforge.algebra.milnor import exponents_in_file_order
from extforge.algebra.profiles import profile_of, whole_algebra
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.compute import splitting
from extforge.resolution import rules
from extforge.schedule import cost_model

CELLS = {"a": 0, "b": 2, "c": 3, "d": 5, "e": 5}


@pytest.fixture
def soon(monkeypatch):
    monkeypatch.setitem(rules._FIRST_STEM_WITHOUT_TOWER, 2, 11)


@pytest.mark.parametrize("n", [0, 1, 6, 21, 34])
def test_dividing_by_sq1_is_checked_by_milnors_formula(n):
    algebra, chance = SteenrodAlgebra(whole_algebra(2), n + 1), random.Random(n)
    basis, batch = algebra.basis, algebra.subalgebra(profile_of(2)).batch((1,))

    def places(degree):
        order = basis.file_order[basis.starts[degree] : basis.starts[degree + 1]].tolist()
        rows = exponents_in_file_order(basis, degree).tolist()
        return {plain.trim(row[1:]): place for row, place in zip(rows, order, strict=True)}

    def times_sq1(elements):
        product = np.zeros(basis.dims[n + 1], np.uint64)
        for term in (term for a in elements for term in plain.multiply(a, (1,))):
            product[places(n + 1)[term]] ^= 1
        return product

    multiple = times_sq1([a for a in places(n) if chance.random() < 0.7])
    x, y = np.zeros(basis.dims[n], np.uint64), multiple.copy()
    batch.divide_by_sq1(n, y, x)
    quotient = [a for a, place in places(n).items() if x[place]]
    assert np.array_equal(times_sq1(quotient), multiple)
    assert not y.any()
    assert all(a[0] % 2 == 0 for a in quotient if a)


@pytest.mark.usefixtures("soon")
def test_the_stored_bytes_are_still_an_exact_complex(tmp_path):
    sphere = plain.Quotient([0], [], 0)
    extforge.resolve("S_2", max_t=33, max_s=5, store=tmp_path)
    rows = plain.read_resolution(zarr.open_group(tmp_path, mode="r"), 0, 33, 5)
    for t in range(34):
        target, below, cycles = sphere, [0] * sphere.dim(t), sphere.dim(t)
        for free, values in rows:
            matrix = plain.matrix(free, values, target, t)
            assert not any(plain.total(below[i] for i in plain.ones(row)) for row in matrix)
            assert plain.rank(matrix) == cycles
            target, below, cycles = free, matrix, len(matrix) - cycles


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "has_tower"), [("S_2", True), ("Ceta[-4]", True), ("Joker", False)]
)
def test_only_a_module_with_a_tower_changes_and_keeps_its_ext(
    name, has_tower, tmp_path, monkeypatch
):
    bounds = {"stem": 40, "max_s": 7}
    before = extforge.resolve(name, **bounds)
    digest, products = before.digest(), list(before.products(by=["h1", "c0"], save_maps=True))
    monkeypatch.setitem(rules._FIRST_STEM_WITHOUT_TOWER, 2, 11)
    after = extforge.resolve(name, store=tmp_path, **bounds)
    assert after.table() == before.table()
    assert (after.digest() != digest) == has_tower
    assert list(after.products(by=["h1", "c0"])) == products
    assert extforge.verify(tmp_path, deep=True).problems == []


@pytest.mark.usefixtures("soon")
def test_whole_matrices_heavy_blocks_and_extension_change_no_byte(tmp_path, monkeypatch):
    bounds = {"stem": 50, "max_s": 8}
    digest = extforge.resolve("S_2", **bounds).digest()
    extforge.resolve("S_2", stem=37, max_s=8, store=tmp_path / "whole", qi_min_bytes=300)
    assert extforge.resolve(store=tmp_path / "whole", **bounds).digest() == digest
    assert extforge.verify(tmp_path / "whole", deep=True).problems == []
    monkeypatch.setattr(cost_model, "_DIMENSION_FOR_A_THREAD", 1)
    monkeypatch.setattr(cost_model, "_CORES_FOR_BANDS", 1)
    assert extforge.resolve("S_2", threads=5, **bounds).digest() == digest


@pytest.mark.usefixtures("soon")
@pytest.mark.parametrize("cells", [CELLS, CELLS | {"b": 0}])
def test_a_wedge_gives_the_same_by_summands(cells, monkeypatch):
    monkeypatch.setattr(splitting, "_best_size", lambda *_: 1)
    by_summands = extforge.resolve(module(cells), stem=26, max_s=5).digest()
    monkeypatch.setattr(splitting, "_FEWEST_SUMMANDS", 99)
    assert extforge.resolve(module(cells), stem=26, max_s=5).digest() == by_summands
