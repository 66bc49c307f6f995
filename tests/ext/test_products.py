"""Products, maps, cofibres and Massey products, against algebra's own laws and against sseq."""

import random
import re
from functools import cache

import pytest
import zarr
from classes import (
    ZERO,
    Linear,
    basis,
    combine,
    golden,
    golden_ranks,
    key,
    multipliers,
    name,
    terms,
)
from support import contents, read_table, refusal, run, shared, use_subalgebras

import extforge
from extforge import ExtforgeError, Module
from extforge.resolution import subalgebra_choice as choice


@cache
def ext(module, stem, max_s):
    return extforge.resolve(module, stem=stem, max_s=max_s)


@pytest.mark.parametrize(
    ("module", "p", "stem", "max_s"),
    [
        ("S_2", 2, 34, 9), ("S_3", 3, 70, 8), ("S_5", 5, 130, 6), ("tmf2", 2, 30, 8),
        ("Joker[-3]", 2, 21, 7), ("C3v1[1]", 3, 50, 6), ("RP_inf", 2, 22, 6), ("C4", 2, 22, 7),
        ("C3v1b1", 3, 40, 6),
    ],
)  # fmt: skip
def test_products_are_associative_and_commutative_and_agree_with_d(module, p, stem, max_s):
    own = ext(module, stem, max_s)
    span = stem - min(own.table())[0]
    sphere = ext("tmf2" if module == "tmf2" else f"S_{p}", span, max_s)
    action, ring = (multipliers(e.products(all=True), p) for e in (own, sphere))
    ys, xs, chance, compared = basis(sphere)[1:], basis(own), random.Random(0), 0
    for y, z in ((y, z) for y in ys for z in ys):
        forward, backward = ring.get(y, ZERO)({z: 1}), ring.get(z, ZERO)({y: 1})
        sign = (-1) ** (y[1] * z[1] + sum(y[:2]) * sum(z[:2]))
        assert forward == (backward and combine(p, [(sign, backward)]))
        for x in chance.sample(xs, 6) + xs[:3] if forward is not None else ():
            inner = action.get(y, ZERO)(action.get(z, ZERO)({x: 1}))
            outer = [(c, action.get(w, ZERO)({x: 1})) for w, c in forward.items()]
            if inner is not None and all(value is not None for _, value in outer):
                assert inner == combine(p, outer)
                compared += bool(inner)
    assert compared > 10
    for y, by_d in multipliers(own.products(), p).items():
        assert all(action.get(y, ZERO)({x: 1}) == by_d({x: 1}) for x in xs if y[0] <= span)
    chosen = [ys[0], ys[-1], *chance.sample(ys, 3)]
    by_map = multipliers(own.products([name(y) for y in dict.fromkeys(chosen)]), p)
    for y in chosen:
        assert all(action.get(y, ZERO)({x: 1}) == by_map.get(y, ZERO)({x: 1}) for x in xs)


@pytest.mark.parametrize(("module", "stem"), [("S_2", 40), ("S_3", 90)])
def test_products_do_not_depend_on_the_subalgebra_of_a_lift(module, stem, monkeypatch):
    expected = ext(module, stem, 7).products(all=True, in_range=True).csv()
    for size in (0, 10**9):
        monkeypatch.setattr(choice, "_SMALL_FOR_A_LIFT", {True: size, False: size})
        found = extforge.resolve(module, stem=stem, max_s=7)
        assert found.products(all=True, in_range=True, save_maps=True).csv() == expected


def test_known_products_and_the_marks_for_unknown_ones():
    sphere = ext("S_2", 34, 9)
    products = {row[:2]: row[2] for row in sphere.products(["d0", "h0^3 h3", "h_1"])}
    assert products["x_14_4_0", "x_14_4_0"] == "x_28_8_0"
    assert products["x_1_1_0", "x_2_2_0"] == "x_3_3_0"
    assert ("x_1_1_0", "x_3_1_0") not in products
    assert products["x_14_4_0", "x_21_3_0"] == products["x_7_4_0", "x_0_6_0"] == "?"
    assert ("2 x_0_1_0", "x_0_1_0", "2 x_0_2_0") in list(ext("S_3", 70, 8).products("-a0"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<h0^2, h3^2, h2>", "only modulo x_18_4_1"),
        ("D7", '"D7" is no name'),
        ("x_3_1_1", "there is no x_3_1_1"),
        ("h0 + h1", "different bidegrees"),
        ("g2", "resolve it with --stem 44 --max-s 9"),
        ("h6", "resolve it with --stem 63"),
        ("e0 g", "resolve it with --stem 37"),
        ("h1 + λ h0 h1", "needs --secondary"),
        ("h1=x_0_1_0", "a meaning of its own"),
        ("", "expected a class"),
        ("h0 +", "expected a class"),
    ],
)
def test_wrong_classes_are_refused(text, message):
    with pytest.raises(ExtforgeError, match=re.escape(message)):
        ext("S_2", 34, 9).products([text])


def test_maps_are_saved_by_name_and_a_name_keeps_its_meaning(tmp_path):
    store = tmp_path / "s"
    resolved = extforge.resolve("S_2", stem=20, max_s=6, store=store, qi="none").digest()
    first = run(
        "products", store, "--save-maps", "--by", "c0", "--by", "my/f=x_18_4_0 + x_18_4_1", ranks=3
    )
    assert first.stdout.startswith("left,right,product\nx_8_3_0,x_0_0_0,x_8_3_0\n")
    assert "complete for products that lie in n <= 20, s <= 6" in first.stderr
    record = zarr.open_group(store, mode="r")["products/c0/chain_map"][1032:1033, 3:4][0, 0]
    assert record == (1).to_bytes(8, "little")
    assert extforge.load(store).digest(stage="resolve") == resolved != extforge.load(store).digest()
    before = contents(store)
    assert run("products", store, "--save-maps", "--by", "c0").stdout in first.stdout
    assert "for another class" in refusal(
        "products", store, "--save-maps", "--by", "my/f=x_18_4_0", ranks=2
    )
    assert contents(store) == before

    extforge.resolve(stem=26, max_s=8, store=store)
    expected = list(ext("S_2", 26, 8).products("c0", save_maps=True))
    assert list(extforge.load(store).products("c0", save_maps=True)) == expected
    digest = extforge.load(store).digest()
    (store / "products/c0/chain_map/c/130/0").write_bytes(b"")
    assert "--repair" in refusal(
        "products", store, "--save-maps", "--by", "c0", "-o", tmp_path / "out.csv"
    )
    assert list(tmp_path.iterdir()) == [store]
    assert extforge.verify(store, repair=True).problems == []
    assert list(extforge.load(store).products("c0", save_maps=True)) == expected
    assert extforge.load(store).digest(stem=26, max_s=8) != resolved
    assert extforge.load(store).digest(stage="d2") != digest


def test_a_module_makes_or_reuses_a_sphere_and_stays_bound_to_it(tmp_path, monkeypatch):
    expected = ext("C2", 30, 7).products("c0").csv()
    for name_ in ("own", "given"):
        extforge.resolve("C2", stem=30, max_s=7, store=tmp_path / name_)
    assert (
        run("products", tmp_path / "own", "--save-maps", "--by", "c0", ranks=2).stdout == expected
    )
    assert extforge.load(tmp_path / "own/unit.zarr").digest(stage="resolve", stem=30, max_s=7)
    given = extforge.load(tmp_path / "given")
    assert given.products("c0", save_maps=True, unit=tmp_path / "own/unit.zarr").csv() == expected
    assert not (tmp_path / "given/unit.zarr").exists()
    with pytest.raises(ExtforgeError, match="different complex"):
        given.products("c0", save_maps=True, unit=tmp_path / "own")
    use_subalgebras(monkeypatch, [])
    with pytest.raises(ExtforgeError, match="is not that one"):
        given.products("c0", save_maps=True, unit=tmp_path / "other")


def test_filtration_one_and_lifted_maps_equal_sseqs():
    vector = r"x_\((\d+), (\d+), \d+\) = (.*)"
    products = multipliers(ext("S_2", 10, 5).products())
    rows = golden("filtration_one-S_2", rf"h_(\d) {vector}")
    for i in range(4):
        ranks = golden_ranks(row[1:] for row in rows if row[0] == str(i))
        assert ranks == {place: products[2**i - 1, 1, 0].rank(*place) for place in ranks}
    sphere = ext("S_2", 25, 9)
    for file, table in [
        ("lift_hom-g-S_2", sphere.induced_map(sphere, "g")),
        ("lift_hom-S_2-Cnu", ext("Cnu", 15, 15).induced_map(ext("S_2", 15, 15), "x0 -> x0")),
    ]:
        ranks = golden_ranks(golden(file, rf"\w {vector}"))
        assert ranks == {place: Linear(table).rank(*place) for place in ranks}


@pytest.mark.parametrize(
    ("cone", "cell", "hopf", "p"), [("Cnu", 4, "h2", 2), ("Calpha", 4, "h0", 3)]
)
def test_the_maps_of_a_cofibre_sequence_are_exact(cone, cell, hopf, p):
    sphere, middle, top = (ext(m, 30, 7) for m in (f"S_{p}", cone, f"S_{p}[{cell}]"))
    into = Linear(middle.induced_map(sphere, f"x0 = x0\r\n x{cell} |-> 0"), p)
    onto = Linear(top.induced_map(middle, f"x0 -> x{cell}"), p)
    (times,) = multipliers(sphere.products(hopf), p).values()
    for (n, s), dim in middle.table().items():
        assert into.rank(n, s) + onto.rank(n, s) == dim
        assert into.rank(n, s) + times.rank(n - cell + 1, s - 1) == sphere.dimension(n, s)
    assert not any(onto(into({x: 1})) for x in basis(sphere))


@pytest.mark.parametrize(
    ("source", "target", "text", "message"),
    [
        ("S_2", "C2", "x0 -> x0", r"obstructed at \(n, s\) = \(0, 1\)"),
        ("S_2", "Ceta", "x0 -> x0", r"obstructed at \(n, s\) = \(1, 1\)"),
        ("C2", "C2", "x0 -> x0; x1 -> 0", "make that of x1 x1"),
        ("C2", "C2", "x0 -> y", '"y" is not in'),
        ("C2", "C3", "x0 -> x0", "the algebras differ"),
        ("C2", "C2", "x0 -> 0", "it is zero"),
    ],
)
def test_what_is_no_map_is_refused(source, target, text, message):
    with pytest.raises(ExtforgeError, match=message):
        extforge.resolve(source, stem=6).induced_map(ext(target, 6, 5), text)


def test_a_self_map_and_a_map_to_a_lower_module():
    moore = ext("C2", 20, 12)
    v1_4 = Linear(moore.induced_map(moore, "x_8_4_0 -> x0"))
    assert v1_4(v1_4({(0, 0, 0): 1})) == {(16, 8, 0): 1}
    kahn_priddy = ext("RP_inf", 12, 5).induced_map(
        ext(Module.projective_space(-1), 12, 5), "x1 -> x1; x3 -> x3; x7 -> x7"
    )
    assert ("x_1_0_0", "x_1_0_0") not in list(kahn_priddy)


@pytest.mark.parametrize(
    ("cone", "base", "p", "text"),
    [("C4", "S_2", 2, "h0^2"), ("Ceta2", "S_2", 2, "h1^2"), ("C9", "S_3", 3, "a0^2"),
     ("C3v1b1", "C3v1", 3, "b0")],
)  # fmt: skip
def test_cofibres_satisfy_their_long_exact_sequences(cone, base, p, text):
    module = ext(base, 36, 9)
    (((stem, rise, _), times),) = multipliers(module.products(text), p).items()
    for n in range(37):
        for s in range(9):
            kept = module.dimension(n, s) - times.rank(n - stem, s - rise)
            top = n - stem - 1, s - rise + 1
            assert ext(cone, 36, 8).dimension(n, s) == kept + module.dimension(*top) - times.rank(
                *top
            )


def test_a_cofibre_in_a_store(tmp_path):
    bounds = ["--stem", 12, "--max-s", 6, "--store", tmp_path]
    run("resolve", "C2v14[3]", *bounds, ranks=2)
    assert "complete for n <= 12, s <= 6;" in run("table", tmp_path).stderr
    assert extforge.resolve(stem=25, store=tmp_path).table() == {
        (n + 3, s): d for (n, s), d in extforge.resolve("C2v14", stem=22).table().items()
    }
    assert extforge.load(tmp_path).dimension(11, 4) == 0
    assert "not defined" in refusal("d2", tmp_path)
    fields = Module("C2").json() | {"cofiber": {"s": 1, "t": 3, "idx": 0}}
    with pytest.raises(ExtforgeError, match="does not extend"):
        extforge.resolve(fields, stem=8)
    with pytest.raises(ExtforgeError, match="dimension 0"):
        extforge.resolve(fields | {"cofiber": {"s": 1, "t": 6, "idx": 0}}, stem=3)


def test_the_cofibre_of_4_equals_sseqs_table():
    expected = read_table(shared("data/ext-tables/C4.n40.s20.csv").read_text())
    assert ext(shared("data/modules/C4.json"), 40, 20).table() == expected


@pytest.mark.parametrize(
    ("module", "classes", "bracket", "indeterminacy"),
    [
        ("S_2", ("h1", "h0", "h1"), "x_3_2_0", "0"),
        ("S_2", ("h0", "h1", "h0"), "x_2_2_0", "0"),
        ("S_2", ("h1", "h0^4", "h3"), "x_9_5_0", "0"),
        ("S_2", ("h2", "h1", "h2"), "x_8_2_0", "0"),
        ("S_2", ("h0", "h1", "h2"), "0", "0"),
        ("S_2", ("h0", "h1", "h0^2"), "0", "0"),
        ("S_2", ("h0^3", "h2", "h1"), "0", "0"),
        ("S_2", ("h0", "h0^2 h2", "h2"), "0", "x_7_4_0"),
        ("C2", ("h1", "h0", "x_0_0_0"), "x_2_1_0", "0"),
    ],
)
def test_known_brackets(module, classes, bracket, indeterminacy):
    assert next(iter(ext(module, 26, 12).massey(*classes)))[3:] == (bracket, indeterminacy)


def test_brackets_at_three_and_those_that_are_refused():
    ((*_, beta, _),) = ext("S_3", 70, 8).massey("h0", "h0", "h0")
    assert list(terms(beta)) == [(10, 2, 0)]
    assert ("x_3_1_0", "x_3_1_0", "x_3_1_0", beta, "0") in list(
        ext("S_3", 14, 3).massey("h0", "h0")
    )
    for classes, message in [
        (("h1", "h1", "h0"), "the product of h1 and h1 is x_2_2_0"),
        (("h1", "h0", "h2"), "the product of h0 and h2 is x_3_2_0"),
        (("h4", "h0^8", "g"), "--stem 36 --max-s 12"),
    ]:
        with pytest.raises(ExtforgeError, match=message):
            ext("S_2", 26, 12).massey(*classes)


@pytest.mark.parametrize("module", ["S_2", "C2"])
def test_the_periodicity_operator_equals_sseqs(module):
    own = ext(module, 26, 12)
    rows = {key(row[2]): row[3:] for row in own.massey("h3", "h0^4") if len(terms(row[2])) == 1}
    compared = 0
    for n, s, value, others in golden(
        f"massey-{module}-P", r"<a, b, x_\((\d+), (\d+), .*\)> = (.*) \+ \{(.*)\}"
    ):
        place = int(n), int(s)
        if own.dimension(*place) == 1:
            bracket, indeterminacy = rows[*place, 0]
            assert (indeterminacy != "0") == bool(others)
            assert others or (bracket != "0") == ("1" in value)
            compared += 1
    assert compared > 20
    for x in [x for x in rows if rows[x][0] != "?"][:20]:
        assert next(iter(own.massey("h3", "h0^4", name(x))))[3:] == rows[x]
