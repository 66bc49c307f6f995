"""Steenrod squares, Yoneda representatives and root invariants."""

import json
import random
from functools import cache, reduce

import pytest
from support import refusal, run, shared_rows

import extforge
from extforge import ExtforgeError, resolve


@cache
def sphere():
    return resolve("S_2", stem=54, max_s=14)


def basis(ext, stem, max_s):
    return [x for n, s in ext.table() if n <= stem and 0 < s <= max_s for x in ext.basis(n, s)]


def through_yoneda(x, i):
    return x._calculator.ask(lambda own: own.squares.by_cup_products(i, x._value)).vector.tolist()


def test_the_ranks_of_sq0_are_the_published_ones():
    ext = sphere()
    rows = [r for r in shared_rows("data/beyond/sq0-ranks.csv") if 2 * r["n"] + r["s"] <= 54]
    assert len(rows) > 20
    assert all(r["dim"] == 1 for r in rows if ext.dimension(r["n"], r["s"]) == 1)
    for r in (r for r in rows if r["dim"] == 1):
        assert bool(ext.basis(r["n"], r["s"])[0].Sq(0)) == r["rank"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("c0", ["c1", "f0", "h0 e0", "c0^2"]),
        ("d0", ["d1", "0", "r", "0", "d0^2"]),
        ("e0", ["e1", "x", "t", "m", "e0^2"]),
    ],
)
def test_known_squares(name, values):
    """f0 and e1 are named only up to a product."""
    ext = sphere()
    for i, value in enumerate(values):
        products = {"f0": "h1^3 h4", "e1": "h0^2 h3 h5"}.get(value)
        allowed = [ext[value], *([ext[f"{value} + {products}"]] if products else [])]
        assert ext[f"Sq{i}({name})"] in allowed


@pytest.mark.parametrize(("name", "stem", "max_s"), [("S_2", 17, 5), ("tmf2", 15, 4)])
def test_the_ends_of_the_cup_products_are_sq0_and_the_square(name, stem, max_s):
    ext = sphere() if name == "S_2" else resolve(name, stem=36)
    for x in basis(ext, stem, max_s):
        assert through_yoneda(x, 0) == x.Sq(0).vector.tolist()
        assert through_yoneda(x, x.s) == (x * x).vector.tolist()
        assert not x.Sq(x.s + 1)


def test_the_cartan_formula_and_additivity():
    ext, chance, nonzero = sphere(), random.Random(5), 0
    classes = basis(ext, 15, 4)
    pairs = [(x, y) for x in classes for y in classes if x.n + y.n <= 22 and x.s + y.s <= 6]
    for x, y in chance.sample([pair for pair in pairs if pair[0] * pair[1]], 8):
        for k in range(x.s + y.s + 1):
            terms = (x.Sq(i) * y.Sq(k - i) for i in range(max(0, k - y.s), min(k, x.s) + 1))
            value = (x * y).Sq(k)
            assert value == sum(terms)
            nonzero += bool(value)
    assert nonzero > 5
    x, y = ext.basis(18, 4)
    assert all((x + y).Sq(i) == x.Sq(i) + y.Sq(i) for i in range(4))


@pytest.mark.parametrize(("name", "text"), [("S_2", "c0"), ("C2", "h1[1]"), ("S_3", "2 b0")])
def test_a_yoneda_representative_is_exact_and_splices_to_its_class(name, text):
    ext = resolve(name, stem=12, max_s=4)
    x = ext[text]
    found, rest = x.yoneda(), ext
    assert found.modules[-1].dimensions(99) == {x.t: 1}
    modules = [extforge.Module(name), *found.modules]
    for t in range(x.t + 1):
        assert not sum((-1) ** j * m.dimensions(t).get(t, 0) for j, m in enumerate(modules))
    # Each map is one, two in a row are zero, and the class dies in the first module.
    resolutions = [rest, *(resolve(m, stem=x.t, max_s=4) for m in found.modules)]
    steps = zip(resolutions[1:], resolutions, found.maps, strict=False)
    maps = [source.induced_map(target, typed) for source, target, typed in steps]
    assert not maps[0](x)
    assert not any(row[1] != "?" for row in reduce(lambda f, g: g @ f, maps[:2]))


def by_projective_spaces(ext, x):
    """The definition: resolve the stunted spaces, until the class is seen."""
    for k in range(1, 40):
        space = resolve(f"RP_{-k}_inf", stem=x.n, max_s=x.s)
        image = space.induced_map(ext, "x-1 -> x0")(x)
        if image:
            bottom = space.induced_map(ext, f"x{-k} -> x0")
            group = ext.basis(x.n + k - 1, x.s)
            sums = [
                sum(y for i, y in enumerate(group) if m >> i & 1) for m in range(1, 1 << len(group))
            ]
            return [y for y in sums if bottom(y) == image]
    raise AssertionError


@pytest.mark.slow
@pytest.mark.parametrize("text", ["h0^3", "h0^5", "h1^2", "h0 h2", "c0", "h1 Ph1", "h0^2 d0"])
def test_a_root_invariant_is_what_the_projective_spaces_give(text):
    x = sphere()[text]
    found, expected = x.root_invariant(), by_projective_spaces(sphere(), x)
    assert all(y in found for y in expected)
    assert len(expected) == 2 ** len(found.indeterminacy)


def test_root_invariants_begin_with_sq0():
    """The invariant holds Sq⁰, or lies in a later stem."""
    for x in basis(sphere(), 16, 7):
        found = x.root_invariant()
        assert x.Sq(0) in found or found.representative.t > 2 * x.t


def test_the_values_in_sseqs_example():
    ext = sphere()
    assert ext["h0^4"].root_invariant().representative == ext["h0^3 h3"]
    assert ext["h3^2"].root_invariant().representative == ext["h4^2"]
    found = ext["h0^2 d0"].root_invariant()
    assert (found.representative.n, len(found.indeterminacy)) == (38, 1)


@pytest.mark.slow
def test_the_commands(tmp_path):
    store = tmp_path / "s.zarr"
    digest = resolve("S_2", stem=24, store=store).digest()
    lines = run("eval", store, "Sq0(c0)", "sq^2 (c0)", "Sq^{1}(h1) h2", "--names", ranks=2).stdout
    assert lines.splitlines() == ["c1", "h0 e0", "0"]
    rows = run("squares", store, 0, "--names", ranks=2).stdout.splitlines()
    assert {"h3,h4", "d0,?"} <= set(rows)
    rows = run("root-invariant", store, "h0^4", "--names").stdout.splitlines()
    assert rows == ["class,root_invariant,indeterminacy", "h0^4,h0^3 h3,0"]
    assert "x_14_4_0,?,?" in run("root-invariant", store).stdout
    assert len(json.loads(run("yoneda", store, "c0").stdout)["modules"]) == 4
    assert "--stem 32" in refusal("eval", store, "Sq0(d0)")
    assert "lies beyond" in refusal("root-invariant", store, "d0")
    assert extforge.load(store).digest() == digest


def test_a_representative_that_is_too_large_is_refused_with_its_size(tmp_path):
    resolve("S_2", stem=110, max_s=7, store=tmp_path / "s.zarr")
    at = next(at for at in reversed(extforge.load(tmp_path / "s.zarr").table()) if at[1] == 7)
    message = refusal("yoneda", tmp_path / "s.zarr", f"x_{at[0]}_7_0", "--memory", "500M")
    assert "modules of dimension" in message


@pytest.mark.parametrize("name", ["S_3", "C2"])
def test_other_modules_have_no_squares_or_root_invariants(name):
    x = resolve(name, stem=4).basis(0, 0)[0]
    for ask in x.root_invariant, lambda: x.Sq(0):
        with pytest.raises(ExtforgeError, match="is not"):
            ask()
