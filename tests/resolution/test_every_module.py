"""Odd primes, profiles, and infinite modules: against the plain algorithm, theorems and sseq."""

import random
import re

import numpy as np
import plain_primes as slow
import pytest
import zarr
from support import python, read_table, run, shared

import extforge
from extforge import Module
from extforge.modules.library import LIBRARY
from extforge.resolution import subalgebra_choice as choice
from extforge.service import open_snapshot

ALGEBRAS = {
    "2": (slow.Algebra(2), 21),
    "3": (slow.Algebra(3), 52),
    "5": (slow.Algebra(5), 100),
    "A(2) at 2": (slow.Algebra(2, [3, 2, 1]), 26),
    "(0, 2, 1) at 2": (slow.Algebra(2, [0, 2, 1]), 34),
    "A(1) at 3": (slow.Algebra(3, [1], [0, 1]), 50),
    "(1, 1) with Q_1, Q_2 at 3": (slow.Algebra(3, [1, 1], [1, 2]), 60),
}
MAX_S = 6


@pytest.fixture
def subalgebras(monkeypatch):
    """Take the largest B that is allowed, which otherwise pays only in large ranges."""
    used, choose = set(), choice.SubalgebraChoice.subalgebra
    monkeypatch.setattr(choice, "_SMALL_QUOTIENT", {True: 0, False: 0})
    monkeypatch.setattr(
        choice.SubalgebraChoice, "subalgebra", lambda *a: used.add(b := choose(*a)) or b
    )
    return used


@pytest.mark.slow
@pytest.mark.parametrize("name", ALGEBRAS)
@pytest.mark.parametrize("seed", range(4))
def test_random_finite_modules(name, seed, subalgebras):
    algebra, span = ALGEBRAS[name]
    chosen = slow.random_module(algebra, random.Random(seed))
    found = extforge.resolve(chosen.finite_json(), max_t=chosen.bottom + span, max_s=MAX_S)
    assert found.table() == slow.resolve(chosen, chosen.bottom + span, MAX_S)
    assert len(subalgebras) > 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ALGEBRAS)
@pytest.mark.parametrize("seed", range(4, 8))
def test_random_presented_modules(name, seed, subalgebras):
    algebra, span = ALGEBRAS[name]
    chosen = slow.random_module(algebra, random.Random(seed), span)
    found = extforge.resolve(chosen.presented_json(), max_t=chosen.top, max_s=MAX_S)
    assert found.table() == slow.resolve(chosen, chosen.top, MAX_S)


@pytest.mark.parametrize(("whole", "part"), [("2", "A(2) at 2"), ("3", "A(1) at 3")])
@pytest.mark.parametrize("seed", range(3))
def test_random_modules_over_a_subalgebra(whole, part, seed, subalgebras):
    (algebra, span), over = ALGEBRAS[whole], ALGEBRAS[part][0]
    for top in (None, span * 2 // 3):
        chosen = slow.random_module(algebra, random.Random(seed), top)
        fields, max_t = chosen.presented_json() if top else chosen.finite_json(), chosen.top
        found = extforge.resolve(fields, over=over.json()["profile"], max_t=max_t, max_s=4)
        assert found.table() == slow.resolve(chosen, max_t, 4, over)


@pytest.mark.parametrize("name", ["2", "A(2) at 2", "(0, 2, 1) at 2"])
@pytest.mark.parametrize(("bottom", "top"), [(1, None), (-5, None), (-9, -2), (2, 7), (-1, 0)])
def test_projective_spaces(name, bottom, top, subalgebras):
    algebra, max_t = ALGEBRAS[name][0], bottom + 19
    fields = algebra.json() | {"type": "real projective space", "min": bottom, "max": top}
    expected = slow.resolve(
        slow.ProjectiveSpace(algebra, bottom, top if top is not None else 99), max_t, 5
    )
    assert extforge.resolve(fields, max_t=max_t, max_s=5).table() == expected


@pytest.mark.parametrize(("p", "stem"), [(2, 45), (3, 105)])
def test_a_presentation_of_the_sphere_gets_the_spheres_subalgebras(p, stem, subalgebras):
    """It has no top, so only the homology of the quotient can allow them."""
    sphere = Module.presented({"x": 0}, ["b x", *(f"P{p**k} x" for k in range(7))], p=p)
    found = extforge.resolve(sphere, stem=stem, max_s=8).table()
    assert {"A(1)", "A(2)"} <= set(map(str, subalgebras))
    assert found == extforge.resolve(f"S_{p}", stem=stem, max_s=8).table()


@pytest.mark.parametrize("name", ["3", "5", "A(2) at 2"])
def test_the_stored_bytes_are_an_exact_complex(name, subalgebras, tmp_path):
    algebra, span = ALGEBRAS[name]
    chosen = slow.random_module(algebra, random.Random(11))
    max_t = chosen.bottom + span
    extforge.resolve(chosen.finite_json(), max_t=max_t, max_s=4, store=tmp_path)
    root = zarr.open_group(tmp_path, mode="r")
    rows = slow.read_resolution(root, algebra, chosen.bottom, max_t, 4)
    for t in range(chosen.bottom, max_t + 1):
        target, below, cycles = chosen, np.zeros((chosen.dim(t), 0)), chosen.dim(t)
        for free, values in rows:
            matrix = np.reshape(slow.matrix(free, values, target, t), (free.dim(t), target.dim(t)))
            assert not (matrix @ below % algebra.p).any()
            assert slow.rank(algebra.p, matrix) == cycles
            target, below, cycles = free, matrix, len(matrix) - cycles


@pytest.mark.parametrize(
    ("p", "over", "relations"),
    [
        (2, "A(2)", ["Sq1 x", "Sq2 x", "Sq4 x"]),
        (2, "E(1)", ["Q_0 x", "Q_1 x"]),
        (2, "2,2,1", ["Sq1 x", "Sq2 x", "P(0, 2) x"]),
        (3, "A(1)", ["b x", "P1 x"]),
        (3, "E(2)", ["Q_0 x", "Q_1 x", "Q_2 x"]),
        (5, "A(1)", ["b x", "P1 x"]),
    ],
)
def test_ext_of_a_mod_b_is_ext_over_b(p, over, relations):
    bounds = {"stem": 35 * (p - 1), "max_s": 12}
    quotient = extforge.resolve(Module.presented({"x": 0}, relations, p=p), **bounds)
    assert quotient.table() == extforge.resolve(f"S_{p}", over=over, **bounds).table()


@pytest.mark.parametrize("name", ["C3v1", "C5v1", "j", "RP_inf", "tmf_RP", "tmf-mod-nu"])
@pytest.mark.parametrize("shift", [-1501, 6])
def test_shifts_shift(name, shift):
    table = extforge.resolve(name, stem=26, max_s=7).table()
    shifted = extforge.resolve(f"{name}[{shift}]", stem=26 + shift, max_s=7).table()
    assert shifted == {(n + shift, s): dim for (n, s), dim in table.items()}


@pytest.mark.parametrize("p", [7, 11, 127, 251])
def test_the_alpha_family(p):
    """Below β₁ there are only the tower and the α_k."""
    last = min(p - 2, 4)
    table = extforge.resolve(f"S_{p}", stem=(2 * p - 2) * last).table()
    tower = {(0, s): 1 for s in range(last + 2)}
    assert table == tower | {((2 * p - 2) * k - 1, k): 1 for k in range(1, last + 1)}


@pytest.mark.parametrize("p", [7, 13])
def test_the_largest_subalgebra_agrees_with_the_usual_one(p, request):
    bounds = {"stem": 2 * p * p * 3, "max_s": 4}
    usual = extforge.resolve(f"S_{p}", **bounds).table()
    used = request.getfixturevalue("subalgebras")
    assert extforge.resolve(f"S_{p}", **bounds).table() == usual
    assert "A(1)" in map(str, used)
    assert usual[2 * p * (p - 1) - 2, 2] == 1


def test_many_generators_in_one_bidegree_at_an_odd_prime(subalgebras):
    sphere = extforge.resolve("S_3", stem=40, max_s=5).table()
    wedge = extforge.resolve(Module.finite({f"x{i}": 0 for i in range(21)}, p=3), stem=40, max_s=5)
    assert wedge.table() == {place: 21 * dim for place, dim in sphere.items()}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "stem"), [("Calpha", 110), ("RP_inf", 44), ("j@adem", 40)])
def test_ranks_extensions_streams_and_repairs_give_the_same_bytes(name, stem, tmp_path):
    expected = extforge.resolve(name, stem=stem, max_s=9).digest()
    extforge.resolve(name, stem=stem * 2 // 3, max_s=7, store=tmp_path, qi_min_bytes=0)
    options = ["--stem", stem, "--max-s", 9, "--store", tmp_path, "--qi-min-bytes", 3000]
    run("resolve", *options, program=python("heavy.py"), ranks=3)
    assert extforge.load(tmp_path).digest() == expected
    for key in open_snapshot(tmp_path).stream_keys()[-1:]:
        (tmp_path / key.path / "rows/c/0/0").unlink()
    (tmp_path / "differential/c/131/0").unlink()
    verdict = extforge.verify(tmp_path, deep=True, repair=True)
    assert (verdict.problems, bool(verdict.repaired)) == ([], True)
    assert extforge.load(tmp_path).digest() == expected


def test_a_store_is_bound_to_its_algebra_and_basis(tmp_path):
    extforge.resolve("S_2", over="A(2)", stem=8, store=tmp_path / "a")
    assert extforge.resolve("tmf2", stem=12, store=tmp_path / "a").dimension(12, 3) == 1
    extforge.resolve("C2@adem", stem=8, store=tmp_path / "b")
    for store, name in [("a", "S_2"), ("a", "ko"), ("a", "tmf2@adem"), ("b", "C2")]:
        with pytest.raises(extforge.StoreError, match="different algebra"):
            extforge.resolve(name, stem=9, store=tmp_path / store)
    with pytest.raises(extforge.ModuleError, match="only finite dimensional modules at p = 2"):
        extforge.resolve(stem=8, store=tmp_path / "a", qi="full")


def test_each_of_sseqs_files_resolves_and_equals_the_built_in_module():
    paths = list(shared("data/modules").glob("*.json"))
    for path in paths:
        table = extforge.resolve(path, stem=20, max_s=6).table()
        assert table
        if path.stem in LIBRARY:
            assert extforge.resolve(path.stem, stem=20, max_s=6).table() == table
    assert len(paths) == 40


@pytest.mark.parametrize(
    "table",
    ["C3v1.n80.s20", "Calpha.n120.s25", "RP_inf.n50.s25", "S_3.n150.s40", "S_5.n400.s53",
     "j.n40.s20", "ko.n50.s25", "tmf2.n50.s25"],
)  # fmt: skip
def test_sseqs_tables(table):
    expected = read_table(shared(f"data/ext-tables/{table}.csv").read_text())
    name, stem, max_s = re.split(r"\.[ns]", table)
    assert extforge.resolve(name, stem=int(stem), max_s=int(max_s)).table() == expected


@pytest.mark.parametrize(
    ("golden", "name", "bottom", "bounds"),
    [
        ("resolve-S_2", "S_2", 0, {"max_t": 30, "max_s": 11}),
        ("resolve-S_3", "S_3", 0, {"max_t": 50, "max_s": 10}),
        ("resolve-ko[-2]", "A-mod-Sq1-Sq2[-2]@adem", -2, {"max_t": 30, "max_s": 15}),
        ("resolve_through_stem-S_2", "S_2", 0, {"stem": 30, "max_s": 11}),
    ],
)
def test_sseqs_dot_charts(golden, name, bottom, bounds):
    lines = shared(f"data/sseq-golden/{golden}").read_text().rstrip("\n").splitlines()[:0:-1]
    expected = {
        (n, s): " ·:∴⁘⁙".index(mark)
        for s, line in enumerate(lines)
        for n, mark in enumerate(line[::2], bottom)
        if mark != " "
    }
    assert extforge.resolve(name, **bounds).table() == expected


def test_sseqs_numbers_of_generators_and_sizes():
    found, basis = extforge.resolve("S_2", stem=30, max_s=7), ALGEBRAS["2"][0].basis
    for line in shared("data/sseq-golden/num_gens-S_2").read_text().split()[6:]:
        n, s, dim = map(int, line.split(","))
        assert found.dimension(n, s) == dim
    lines = shared("data/sseq-golden/resolution_size-S_2").read_text().strip().splitlines()[:0:-1]
    assert [list(map(int, line.replace(",", " ").split())) for line in lines] == [
        [sum(found.dimension(m, s) * len(basis(n - m)) for m in range(n + 1)) for n in range(31)]
        for s in range(8)
    ]
