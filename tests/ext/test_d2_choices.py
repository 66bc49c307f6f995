"""d2 of a module, which is shown only where every spectrum with that cohomology agrees."""

import json
import random
import tarfile

import numpy as np
import pytest
from classes import Linear, basis, dots, key, multipliers
from support import PROJECT, contents, module, run

import extforge
from extforge import Module
from extforge.algebra.formula import elements
from extforge.ext.d2 import one_stem_less
from extforge.hdf5 import Archive
from extforge.linalg.subspaces import kernel
from extforge.maps.definitions import start_from
from extforge.service import open_snapshot

WEDGE = module({"lo": 0, "hi": 1})


def cells(bottom, top):
    return Module.projective_space(bottom, top).tensor("S_2")


def undetermined(ext, table=None):
    """The classes with a ? although their target is in the range."""
    unknown = (key(x) for x, image in table or ext.d2() if image == "?")
    return {(n, s, i) for n, s, i in unknown if ext.is_computed(n - 1, s + 2)}


def cocycles(chain, last):
    """All maps F_2 → M of degree −1 that vanish on F_3 through degree `last`, from one matrix."""
    m = chain.module
    second, third = (
        [(at.t, i) for at in chain.occupied() if at.s == s for i in range(chain.count(s, at.t))]
        for s in (2, 3)
    )
    rows, first = [], dict.fromkeys(third, 0)
    for u, _ in (g for g in second if g[0] < last):
        blocks = [np.zeros((m.dimension(u - 1), 0), np.int64)]
        for t, i in (g for g in third if g[0] <= last):
            operations = elements(m.profile, t - u)
            d = chain.values(chain.d, 3, t)[i, first[t, i] :]
            terms = {a: 1 for a, c in zip(operations, d, strict=False) if c}
            blocks.append(m.sum_of_operations(terms, t - u, u - 1))
            first[t, i] += len(operations)
        rows.append(np.hstack(blocks))
    return kernel(2, np.vstack(rows))


def d2_of_a_random_spectrum(source, stem, chance):
    """By lifting the secondary homotopy itself from another start."""
    ext = extforge.resolve(source, stem=stem, max_s=6)
    with ext._answers({}) as answers:
        d2, chain = answers.structure.started_d2(), answers.structure.ext.resolution
        every, seeds = cocycles(chain, stem + 2), dict(d2.homotopy.seeds)
        values = iter(np.array([chance.randrange(2) for _ in every]) @ every % 2)
        for t in (at.t for at in chain.occupied() if at.s == 2 and at.n < stem):
            shape = chain.count(2, t), chain.module.dimension(t - 1)
            change = np.fromiter(values, np.uint8, shape[0] * shape[1]).reshape(shape)
            if change.any():
                seeds[t] = change ^ seeds.get(t, 0)
        start_from(d2.homotopy, seeds)
        answers.structure.solver.compute([(d2.homotopy, one_stem_less(chain.region))], "d2")
        places = [at for at in chain.occupied() if at.s <= 4]
        return {
            (at.n, at.s, i): {(at.n - 1, at.s + 2, j): 1 for j in np.flatnonzero(row)}
            for at in places
            for i, row in enumerate(d2.matrix(at))
        }


TWINS = module(
    {"a": 0, "b": 0, "a1": 1, "c": 1, "d": 1, "e": 1, "b2": 2, "f": 4},
    "Sq1 a = a1",
    "Sq2 b = b2",
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "stem"), [(cells(1, 11), 19), (cells(1, 30), 17), (Module("DA1"), 20), (TWINS, 10)]
)
def test_a_value_is_shown_just_where_all_spectra_agree(source, stem):
    ext, chance = extforge.resolve(source, stem=stem, max_s=6), random.Random(1)
    d2, spectra = (
        Linear(ext.d2()),
        [d2_of_a_random_spectrum(source, stem, chance) for _ in range(9)],
    )
    differing = {x for x in spectra[0] if any(other[x] != spectra[0][x] for other in spectra)}
    assert undetermined(ext) == differing != set()
    assert all(d2({x: 1}) == spectra[0][x] for x in spectra[0].keys() - differing)


@pytest.mark.parametrize(("low", "high"), [(1, 1), (1, 3), (5, 2)])
def test_a_top_cell_of_a_wedge_is_open_where_h0_squared_does_not_kill_it(low, high):
    gens = {f"lo{i}": 0 for i in range(low)} | {f"hi{i}": 1 for i in range(high)}
    wedge, sphere = (extforge.resolve(m, stem=16, max_s=8) for m in (module(gens), "S_2"))
    h0 = multipliers(sphere.products())[0, 1, 0]
    expected = [(n + 1, s) for n, s, i in basis(sphere) if n < 16 and h0(h0({(n, s, i): 1}))]
    assert sorted(x[:2] for x in undetermined(wedge)) == sorted(expected * high)
    assert sum(image not in "?" for _, image in wedge.d2()) == low


@pytest.mark.parametrize("name", ["S_2", "C2", "Joker", "C2_sm_Ceta", "A-mod-Sq1-Sq2-Sq4", "j"])
def test_these_are_fully_determined(name):
    assert undetermined(extforge.resolve(name, stem=21)) == set()


def test_the_top_cell_of_rp11_is_open_and_not_that_of_an_arbitrary_spectrum():
    assert ("x_11_1_0", "?") in extforge.resolve(Module.projective_space(1, 11), stem=14).d2()


def test_the_type_of_a_module_does_not_matter():
    relations = ["Sq2 x", "Sq2 Sq1 x", "Sq4 x", "Sq4 Sq1 x"]
    moore = Linear(extforge.resolve(Module.presented({"x": 0}, relations), stem=21).d2())
    # That of tmf on α, on the bottom cell.
    assert moore.rank(12, 3) == 1
    tables = []
    for source in (Module.projective_space(1, 12), cells(1, 12)):
        ext = extforge.resolve(source, stem=24, max_s=8)
        d2, places = Linear(ext.d2()), {x[:2] for x in undetermined(ext)}
        tables.append((places, {p: d2.rank(*p) for p in ext.table() if p not in places}))
    assert tables[0] == tables[1]


@pytest.mark.slow
def test_a_long_module_needs_only_the_range_that_is_asked_for():
    short, endless = (extforge.resolve(m, stem=20, max_s=7) for m in (cells(1, 100), "RP_inf"))
    ranks = [[Linear(ext.d2()).rank(*place) for place in ext.table()] for ext in (short, endless)]
    assert ranks[0] == ranks[1]
    assert Linear(short.d2()).rank(17, 3) == 1


def test_d2_is_natural_for_the_inclusion_of_a_skeleton():
    part, whole = (extforge.resolve(Module.projective_space(1, top), stem=27) for top in (18, None))
    include, compared = (
        Linear(whole.induced_map(part, "x1 -> x1; x3 -> x3; x7 -> x7; x15 -> x15")),
        0,
    )
    inner, outer = Linear(part.d2()), Linear(whole.d2())
    for x in basis(part):
        left, right = include(inner({x: 1})), outer(include({x: 1}))
        assert None in (left, right) or left == right
        compared += bool(left and right)
    assert compared > 3


@pytest.mark.slow
def test_a_longer_range_settles_more_and_changes_nothing(tmp_path):
    store, known = tmp_path / "s.zarr", {}
    for stem, ranks in [(9, 1), (17, 2), (34, 1)]:
        extforge.resolve("RP_inf", stem=stem, max_s=7, store=store)
        rows = [line.split(",") for line in run("d2", store, ranks=ranks).stdout.splitlines()[1:]]
        d2, direct = Linear(rows), extforge.resolve("RP_inf", stem=stem, max_s=7)
        assert all(d2({x: 1}) == image for x, image in known.items())
        known = {x: d2({x: 1}) for x in basis(direct) if d2({x: 1}) is not None}
        assert ((15, 0, 0) in known) == (stem == 34)
        assert list(map(tuple, rows)) == list(direct.d2())
        assert extforge.load(store).digest() == direct.digest()
    # Kahn and Priddy's preimage of d2(h4).
    assert known[15, 0, 0] == {(14, 2, 0): 1}
    before = contents(store)
    assert ("x_15_0_0", "x_14_2_0") in extforge.load(store).d2(stem=16, max_s=5)
    assert not dots(extforge.load(store).chart(stem=16, max_s=5))["x_15_0_0"]
    assert contents(store) == before
    assert extforge.verify(store, deep=True).problems == []
    assert extforge.load(store).digest(stage="products") == direct.digest(stage="resolve")


def test_charts_and_exports_show_no_value_that_depends_on_the_spectrum(tmp_path):
    ext = extforge.resolve(WEDGE, stem=17, max_s=8, store=tmp_path / "w.zarr")
    unknown = undetermined(ext)
    for saved in (ext, extforge.load(tmp_path / "w.zarr")):
        for page in (2, 3):
            drawn = dots(saved.chart(page=page))
            assert all(drawn["x_{}_{}_{}".format(*x)] for x in unknown)
            assert (drawn["x_0_2_0"], drawn["x_8_3_0"]) == (True, False)
        edges = json.loads(saved.chart("json"))["edges"]
        assert [edge["source"] for edge in edges if edge["attributes"] == ["d2"]][:1] == [
            "x_15_1_0"
        ]
    assert ext._repr_svg_() == ext.chart()
    extforge.export_store(tmp_path / "w.zarr", tmp_path / "w.h5")
    with Archive(tmp_path / "w.h5") as archive:
        assert archive.matrix("d2", 15, 1).any()
        with pytest.raises(extforge.ExtforgeError):
            archive.matrix("d2", 8, 1)
    imported = extforge.import_store(tmp_path / "w.h5", tmp_path / "again.zarr").resolution
    assert imported.chart() == ext.chart()


def test_secondary_results_that_may_depend_on_the_spectrum_are_open():
    wedge = extforge.resolve(WEDGE, stem=12, max_s=7)
    rows = {row[:2]: row[2] for row in wedge.products(["h0", "h2"], secondary=True, in_range=True)}
    assert rows["x_0_1_0", "x_1_0_0"] == rows["x_3_1_0", "x_0_0_0"] == "?"
    assert rows["x_3_1_0", "x_3_1_0"] == "x_6_2_0"
    ((*_, bracket, indeterminacy),) = wedge.massey("h1", "h0", "h1 x_0_0_0", secondary=True)
    assert bracket == indeterminacy == "?"


def test_the_d2_of_an_earlier_release_opens_and_is_shown_only_where_it_is_determined(tmp_path):
    with tarfile.open(PROJECT / "tests/data/format-1-maps.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    joker, space = (extforge.load(tmp_path / name) for name in ("joker.zarr", "rp11.zarr"))
    for name, digest in [("joker.zarr", "129bc5c1abc085c8"), ("rp11.zarr", "36604bd58943084a")]:
        assert extforge.load(tmp_path / name).digest()[:16] == digest
        verdict = extforge.verify(tmp_path / name, deep=True)
        assert (verdict.problems, "but not at" in verdict.summary) == ([], False)
    before = contents(tmp_path / "joker.zarr")
    assert joker.d2().csv() == extforge.resolve("Joker", stem=9, max_s=5).d2().csv()
    assert contents(tmp_path / "joker.zarr") == before
    assert dots(space.chart())["x_11_1_0"]
    assert 'class="d2"' not in space.chart()
    extforge.resolve(stem=20, max_s=5, store=tmp_path / "rp11.zarr")
    direct = extforge.resolve(Module.projective_space(1, 11), stem=20, max_s=5)
    assert extforge.load(tmp_path / "rp11.zarr").d2().csv() == direct.d2().csv()
    assert any(key.group.names for key in open_snapshot(tmp_path / "rp11.zarr").keys())  # noqa: SIM118
