"""Ext(M, N): its dimensions, the sphere's action and composition."""

import random
from functools import cache
from itertools import pairwise

import plain_primes as slow
import pytest
from classes import dot_chart
from support import agree, in_range, read_table, refusal, run

import extforge
from extforge import ExtforgeError, Module
from extforge.ext import cochain_products


@cache
def resolved(name, stem=28):
    return extforge.resolve(name, stem=stem)


def rank_of(y, ext, at):
    return len(y.image(*at, on=ext))


def some_class(ext, chance, stem, max_s=4):
    at = chance.choice([(n, s) for n, s in ext.table() if n <= stem and s <= max_s])
    terms = [chance.randrange(3) * x for x in ext.basis(*at)]
    return sum(terms) or ext.basis(*at)[0]


def test_the_endomorphisms_of_the_moore_spectrum_are_sseqs():
    ours = extforge.resolve("C2", stem=31, max_s=16).with_coefficients("C2")
    assert ours.coverage == "n <= 30, s <= 15"
    assert ours.table() == dot_chart("ext_m_n-C2-C2", -1)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("p", [2, 3])
def test_random_modules_have_the_ext_of_a_tensor_product_with_a_dual(p, seed):
    chance, algebra = random.Random(seed), slow.Algebra(p)
    first, second = (Module(slow.random_module(algebra, chance).finite_json()) for _ in range(2))
    ours = extforge.resolve(first, stem=12 * p, max_s=5).with_coefficients(second)
    agree(ours, extforge.resolve(first * second.dual(), stem=10 * p, max_s=4), least=1)


@pytest.mark.parametrize(
    ("source", "coefficients"),
    [("RP_inf", "Joker[-3]"), ("j", "RP4"), ("tmf2", "DA1"), ("BZ/3", "C3v1")],
)
def test_any_module_takes_coefficients(source, coefficients):
    ours = resolved(source).with_coefficients(coefficients)
    agree(ours, extforge.resolve(f"{source} * dual({coefficients})", stem=20))


def test_a_range_by_degree_loses_no_filtration():
    ours = extforge.resolve("S_2", max_t=20).ext_of("Ceta")
    assert ours.table() == extforge.resolve("Ceta", max_t=20).table()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sphere", "name", "factors"),
    [
        ("S_2", "Joker * Cnu", ["h0", "h1", "h3", "c0", "d0"]),
        ("S_3", "BZ(1, 7, p=3)", ["a0", "h0", "b0"]),
    ],
)
def test_a_saved_sphere_gives_the_ext_of_a_module_with_its_products(sphere, name, factors):
    ring = resolved(sphere)
    ours, theirs = ring.ext_of(name), resolved(name)
    agree(ours, theirs)
    for y in map(ring.__getitem__, factors):
        groups = [(n, s) for n, s in ours.table() if n + y.n <= 28 and ours.is_computed(n, s + y.s)]
        ranks = [rank_of(y, ours, at) for at in groups]
        assert ranks == [rank_of(y, theirs, at) for at in groups]
        assert any(ranks)


@pytest.mark.parametrize(
    ("sphere", "name", "stem"), [("S_2", "Joker", 9), ("S_3", "BZ(1, 6, p=3)", 11)]
)
def test_the_three_routes_of_a_product_agree(sphere, name, stem, monkeypatch):
    ring, chance, nonzero = resolved(sphere), random.Random(1), 0
    ext = ring.with_coefficients(name)
    pairs = [(some_class(ring, chance, stem, 3), some_class(ext, chance, 4, 3)) for _ in range(60)]
    by_extension = [y * x for y, x in pairs]
    monkeypatch.setattr(cochain_products, "_MOST_LIFTS", 0)
    assert [y * x for y, x in pairs] == by_extension
    for name in ("h0", "h1") if sphere == "S_2" else ("a0", "h0"):
        for x in (x for n, s in ext.table() if n < 12 and s < 5 for x in ext.basis(n, s)):
            text = " + ".join(f"{c} x_{x.n}_{x.s}_{i}" for i, c in enumerate(x.vector))
            assert ext[f"{name} ({text})"] == ring[name] * x
            nonzero += bool(ring[name] * x)
    assert nonzero > 3
    assert sum(map(bool, by_extension)) > 3


@pytest.mark.parametrize(
    ("p", "names"), [(2, ["C2", "Ceta", "RP4"]), (3, ["C3", "Calpha[1]", "C3v1"])]
)
def test_composition_is_associative_and_linear_over_the_sphere(p, names):
    chance, ring, nonzero = random.Random(p), resolved(f"S_{p}"), 0
    chain = [*names, names[0]]
    exts = [resolved(a).with_coefficients(b) for a, b in pairwise(chain)]
    for _ in range(25):
        f, g, h = (some_class(ext, chance, 3 * p - 3, 1) for ext in exts)
        assert (h @ g) @ f == h @ (g @ f)
        y = some_class(ring, chance, 3, 1)
        assert (y * g) @ f == y * (g @ f)
        assert g @ (y * f) == (-1) ** ((y.s * g.s + y.t * g.t) % 2) * (y * (g @ f))
        nonzero += bool(g @ f) + bool(y * (g @ f))
    assert nonzero > 3


def test_the_adams_self_map_has_powers_that_carry_the_bottom_cell_along():
    moore = resolved("C2")
    maps = moore.with_coefficients("C2")
    (identity,), bottom = maps.basis(0, 0), moore.basis(0, 0)[0]
    v = next(x for x in maps.basis(8, 4) if bottom @ x)
    assert identity @ v == v == v @ identity
    assert ((bottom @ v @ v).n, bool(bottom @ v @ v)) == (16, True)
    ring = resolved("S_2")
    assert ring["h1"] @ ring["c0"] == ring["h1 c0"]
    with pytest.raises(ExtforgeError, match="do not compose"):
        v @ bottom


@pytest.mark.slow
def test_the_commands(tmp_path):
    store = tmp_path / "s.zarr"
    digest = extforge.resolve("S_2", stem=20, store=store).digest(stage="resolve")
    moore = resolved("C2")
    table = read_table(run("table", store, "--module", "C2").stdout)
    assert table == in_range(moore.table(), extforge.load(store).ext_of("C2"))
    assert read_table(run("table", store, "--coefficients", "C2[-1]").stdout) == table
    assert run("eval", store, "--module", "C2", "h1^2 x_0_0_0", "c0 x_0_0_0").stdout.split() == [
        "x_2_2_0",
        "x_8_3_0",
    ]
    rows = run("products", store, "--module", "C2", "--by", "c0", ranks=2).stdout
    assert "x_8_3_0,x_0_0_0,x_8_3_0" in rows
    run("chart", store, "--module", "C2", "-o", tmp_path / "c2.html")
    assert "finite dimensional" in refusal("table", store, "--coefficients", "RP_inf")
    assert "p = 3" in refusal("table", store, "--coefficients", "C3")
    assert extforge.load(store).digest(stage="resolve") == digest
    assert not extforge.verify(store, deep=True).problems


def test_what_needs_a_resolution_of_its_own_is_refused():
    ext = resolved("S_2").ext_of("C2")
    questions = ext.d2, ext.ring, ext.adams, ext.differentials, lambda: ext.massey("h0", "h1")
    for ask in (*questions, lambda: ext["h1[0]"], lambda: ext.eval("r = x_0_0_0")):
        with pytest.raises(ExtforgeError, match=r"coefficients|no minimal resolution"):
            ask()
    with pytest.raises(ExtforgeError, match="outside the computed range"):
        ext.dimension(29, 3)
    with pytest.raises(ExtforgeError, match="bases differ"):
        ext.basis(0, 0)[0] + resolved("S_2").basis(0, 0)[0]
