"""Unstable Ext: its dimensions, maps, products and stores."""

import random
import re
from functools import cache

import numpy as np
import plain_primes as slow
import pytest
from classes import dot_chart
from support import (
    contents,
    finish,
    module,
    refusal,
    run,
    saved_bidegrees,
    shared,
    shared_rows,
    start,
    wait_for,
)

import extforge
from extforge import ExtforgeError, ModuleError, StoreError, resolve
from extforge.modules.lookup import find_spec
from extforge.modules.parsing import build_module
from extforge.resolution.checks import shape_fault
from extforge.resolution.generators import Generators
from extforge.resolution.partial import PartialResolution
from extforge.schedule import cost_model


@cache
def sphere(m, p=2, stem=24, max_s=12):
    return resolve(f"S_{p}[{m}]", unstable=True, stem=m + stem, max_s=max_s)


@pytest.mark.parametrize("m", range(1, 9))
def test_the_spheres_have_the_published_dimensions(m):
    rows = shared_rows("data/beyond/unstable-spheres-p2.csv")
    assert sphere(m).table() == {(r["n"] + m, r["s"]): r["dim"] for r in rows if r["sphere"] == m}


def test_the_seven_sphere_is_sseqs():
    assert sphere(7, stem=30, max_s=7).table() == dot_chart("resolve_unstable-S_2^7", 7)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("p", [2, 3])
def test_random_modules_agree_with_the_textbook(p, seed):
    chance, algebra = random.Random(seed), slow.Algebra(p)
    first = slow.random_module(algebra, chance, top=2 * p - 1)
    shift = 4 - first.bottom + seed % 2
    relations = [(t + shift, vector) for t, vector in first.relations]
    degrees = [degree + shift for degree in first.free.degrees]
    made, max_t = slow.Quotient(algebra, degrees, relations, first.top + shift), 11 * p
    ours = resolve(made.finite_json(), unstable=True, max_t=max_t, max_s=4)
    assert ours.table() == slow.resolve(made, max_t, 4, kind=slow.UnstableFree)


@pytest.mark.parametrize(("p", "m"), [(3, 1), (3, 2), (3, 3), (5, 3)])
def test_odd_spheres_agree_with_the_textbook(p, m):
    made, max_t = slow.Quotient(slow.Algebra(p), [m], [], m), 12 * p
    ours = resolve(f"S_{p}[{m}]", unstable=True, max_t=max_t, max_s=5)
    assert ours.table() == slow.resolve(made, max_t, 5, kind=slow.UnstableFree)


def test_an_infinite_space_agrees_with_the_textbook():
    space = slow.ProjectiveSpace(slow.Algebra(2), 1, 99)
    ours = resolve("RP_inf", unstable=True, max_t=18, max_s=4)
    assert ours.table() == slow.resolve(space, 18, 4, kind=slow.UnstableFree)


@pytest.mark.parametrize("p", [2, 3])
def test_heavy_and_light_bidegrees_give_the_same_bytes(p, monkeypatch):
    light = resolve(f"S_{p}[4]", unstable=True, stem=16 * p).digest()
    monkeypatch.setattr(cost_model, "is_light", lambda *_: False)
    assert resolve(f"S_{p}[4]", unstable=True, stem=16 * p, threads=2).digest() == light


def test_the_suspensions_have_sseqs_ranks():
    text, compared = shared("data/sseq-golden/unstable_suspension-S_2").read_text(), 0
    maps = {k: sphere(k - 1).suspension(sphere(k)) for k in range(2, 9)}
    for *place, dim, matrix in re.findall(r"(?m)^(\d+) (\d+) (\d+): (\d+)(?: - (.*))?$", text):
        n, s, k = map(int, place)
        if k in maps and int(dim) and (below := sphere(k - 1).dimension(n + k - 1, s)):
            rows = [list(map(int, re.findall(r"\d", row))) for row in matrix.split("],")]
            expected = slow.rank(2, rows) if matrix else below
            assert len(maps[k].image(n + k - 1, s)) == expected
            compared += 1
    assert compared > 40


@pytest.mark.parametrize("m", [3, 4])
def test_the_ehp_sequence_counts(m):
    """Ext(S^m) → Ext(S^(m+1)) → Ext(S^(2m+1)) → Ext(S^m) is exact."""
    low, high, hopf = sphere(m), sphere(m + 1), sphere(2 * m + 1)
    e = low.suspension(high)
    for n in range(m + 1, m + 20):
        for s in range(1, 8):
            cokernel = high.dimension(n + 1, s) - len(e.image(n, s))
            assert cokernel + len(e.kernel(n - 1, s + 1)) == hopf.dimension(n + 1, s - 1)


@pytest.mark.parametrize(("p", "m", "last"), [(2, 12, 10), (3, 7, 13)])
def test_stabilisation_is_linear_and_is_an_isomorphism_in_the_stable_range(p, m, last):
    ring, ext = resolve(f"S_{p}", stem=24, max_s=12), sphere(m, p)
    f = ext.stabilisation(ring)
    for (n, s), dim in ring.table().items():
        assert n > last or len(f.image(n + m, s)) == dim == ext.dimension(n + m, s)
    lower = sphere(m - 2, p)
    assert list(f @ lower.suspension(ext)) == list(lower.stabilisation(ring))
    nonzero = 0
    for y in (y for n, s in ring.table() if n <= 10 and 0 < s <= 3 for y in ring.basis(n, s)):
        for x in (x for n, s in ext.table() if n <= m + 14 and s <= 5 for x in ext.basis(n, s)):
            assert f(y * x) == y * f(x)
            nonzero += bool(f(y * x))
    assert nonzero > 10


def test_a_product_that_is_not_defined_is_never_zero():
    ext, ring = sphere(3), resolve("S_2", stem=24)
    iota = ext.basis(3, 0)[0]
    assert ring["h1"] * iota
    for ask in lambda: ring["h2"] * iota, lambda: ext["h2 x_3_0_0"], lambda: ring["c0"] * iota:
        with pytest.raises(ExtforgeError, match="acts on unstable classes from"):
            ask()
    assert ("x_3_1_0", "x_3_0_0", "?") in ext.products()
    assert ("x_8_3_0", "x_3_0_0", "?") in ext.products("c0")
    # Composition with the unstable classes of S³ is always defined.
    composition = sphere(2).induced_map(sphere(4), "x_3_1_0")
    assert composition(sphere(4).basis(5, 1)[0]) == ring["h1"] * sphere(2).basis(3, 1)[0]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("C2", "Sq1 x0 is not zero"),
        ("Ceta[1]", "Sq2 x0"),
        ("S_2[-1]", "negative degree"),
        ("tmf[7]", "Sq8 x0"),
        ("RP_-4_inf[6]", "Sq4 x-4"),
        ("C3", "b x0"),
        ("Calpha[1]", "P1 x0"),
        (module({"x": 2, "y": 6, "z": 7}, "P1 x = y", "b y = z", p=3), "b P1 x"),
        ("ko[3]", "whole algebra"),
        ("C4[3]", "cofiber"),
    ],
)
def test_a_module_that_is_not_unstable_is_refused(source, words):
    with pytest.raises(ModuleError, match=words):
        resolve(source, unstable=True, stem=12)


def test_a_subalgebra_does_not_make_an_unstable_file_stable():
    with pytest.raises(ModuleError, match="whole algebra"):
        resolve(module({"x": 3}, unstable=True), over="A(1)", stem=12)


@pytest.mark.slow
def test_a_store_is_bound_to_being_unstable(tmp_path):
    own, stable = tmp_path / "s7.zarr", tmp_path / "s.zarr"
    run("resolve", "S_2[7]", "--unstable", "--stem", 20, "--store", own)
    run("resolve", "--stem", 44, "--store", own, ranks=3)
    assert extforge.load(own).digest() == resolve("S_2[7]", unstable=True, stem=44).digest()
    resolve("S_2[7]", stem=30, store=stable)
    assert [extforge.load(x).status()["format_version"] for x in (own, stable)] == [2, 1]
    before = contents(own)
    with pytest.raises(StoreError, match="holds an unstable"):
        resolve("S_2[7]", stem=50, store=own)
    with pytest.raises(StoreError, match="holds a stable"):
        resolve(stem=50, unstable=True, store=stable)
    assert contents(own) == before
    assert "x_14_1_0" not in (rows := run("stabilisation", own, stable).stdout).split()
    assert "x_10_1_0,x_10_1_0" in rows
    run("products", own, "--by", "c0", "--save-maps", "--stem", 24)
    for store in own, stable:
        verdict = extforge.verify(store, deep=True)
        assert not verdict.problems
        assert "Euler characteristic for" in verdict.summary
        assert "but not at" not in verdict.summary
    for ending in "svg", "html":
        run("chart", own, "-o", tmp_path / f"s7.{ending}")
    for words in ["d2"], ["ring"], ["massey", "h0", "h1"], ["page"]:
        assert "unstable" in refusal(words[0], own, *words[1:])
    for format in "sseq", "bruner":
        with pytest.raises(ExtforgeError, match="unstabl"):
            extforge.export_store(own, tmp_path / format, format=format)
    extforge.export_store(own, tmp_path / "s7.h5")
    extforge.import_store(tmp_path / "s7.h5", tmp_path / "back.zarr")
    assert extforge.load(tmp_path / "back.zarr").digest() == extforge.load(own).digest()


def test_a_killed_run_resumes_on_other_ranks(tmp_path):
    store = tmp_path / "s.zarr"
    words = "resolve", "S_2[9]", "--unstable", "--stem", 72, "--store", store
    process = start(*words, "--checkpoint-every", 0.05)
    wait_for(lambda: saved_bidegrees(store) > 500, process)
    process.kill()
    finish(process, None)
    assert extforge.load(store).unfinished
    run(*words, ranks=2)
    assert extforge.load(store).digest() == resolve("S_2[9]", unstable=True, stem=72).digest()


def test_a_differential_that_leaves_the_unstable_module_is_found():
    free = PartialResolution(build_module(find_spec("S_2[1]").as_unstable()), 4, 4)
    free.add_count(0, 0, 1)
    sq1, sq2 = (Generators(1, np.ones((1, 1), np.uint64)) for _ in range(2))
    assert shape_fault(free, 1, 1, sq1) is None
    assert "excess" in shape_fault(free, 1, 2, sq2)


def test_a_job_file_and_a_module_file_can_ask_for_it(tmp_path):
    (tmp_path / "job.toml").write_text(
        'module = ["S_2[2]", "S_2[3]"]\nunstable = true\nstem = 14\nstore = "{module}.zarr"\n'
        'stages = ["resolve", "products", "chart", "verify-deep"]\n'
    )
    run("run", tmp_path / "job.toml")
    expected = resolve(module({"x": 3}, unstable=True), stem=14)
    assert extforge.load(tmp_path / "S_2_3.zarr").digest() == expected.digest()
    assert repr(expected).startswith("Unstable Ext")
