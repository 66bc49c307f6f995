"""Classes, cosets, maps and tables as Python objects."""

import random
from functools import cache
from itertools import product

import nbclient
import nbformat
import numpy as np
import pytest
from support import PROJECT, use_subalgebras

import extforge
from extforge import ExtforgeError


@cache
def ext(name, stem, max_s=12):
    return extforge.resolve(name, stem=stem, max_s=max_s)


def test_what_a_topologist_types_first():
    sphere, moore = ext("S_2", 58), ext("C2", 22)
    h0, h1, h3, g = (sphere[name] for name in ("h0", "h1", "h3", "g"))
    assert sphere["e0"] ** 2 == sphere["d0"] * g != 0
    assert (g.n, g.s, g.t, g.vector.tolist(), bool(h0 * h1)) == (20, 4, 24, [1], False)
    assert [x.vector.tolist() for x in sphere.basis(31, 8)] == [[1, 0], [0, 1]]
    assert h0.matrix(37, 8).tolist() == [(h0 * x).vector.tolist() for x in sphere.basis(37, 8)]
    coset = sphere.bracket(h1, h0**4, h3)
    assert (sphere["Ph1"] in coset, 0 in coset, h1 in coset) == (True, False, False)
    assert (coset.representative, coset.indeterminacy) == (sphere["Ph1"], [])
    assert sphere["h4"].d2() == h0 * h3**2
    assert g * moore.basis(0, 0)[0] == moore["g[0]"] != 0
    assert moore.bracket(h1, h0, "[0]") == moore.bracket("h1", "h0", moore.basis(0, 0)[0])
    assert (np.int64(3) * g, g * 2, g**0, sum([g, g, g])) == (g, 0, sphere["1"], g)
    assert len({g, sphere["x_20_4_0"], h0 * h1, g - g}) == 2
    assert (g**2)._repr_latex_() == "$g^{2}$"
    assert sphere["h0 r"]._repr_latex_() == r"$h_{0} \Delta h_{2}^{2}$"


@pytest.mark.parametrize(
    ("name", "sphere", "stem"),
    [("S_2", "S_2", 58), ("S_3", "S_3", 110), ("Cnu", "S_2", 40), ("C3", "S_3", 80)],
)
def test_random_products_are_associative_and_commute(name, sphere, stem):
    own, ring, chance, nonzero = ext(name, stem), ext(sphere, stem), random.Random(name), 0

    def chosen(of, place):
        return sum(chance.randrange(1, 6) * x for x in of.basis(*place))

    # Products of indecomposables are the least often zero.
    factors, groups = [(int(n), int(s)) for _, n, s in ring.ring() if int(s) > 1], own.table()
    triples = [
        (a, b, c)
        for a, b, c in product(factors, factors, groups)
        if (a[0] + b[0] + c[0], a[1] + b[1] + c[1]) in groups
    ]
    for a, b, c in chance.sample(triples, min(len(triples), 250)):
        y, z, x = chosen(ring, a), chosen(ring, b), chosen(own, c)
        sign = (-1) ** (y.s * z.s + y.t * z.t)
        assert y * (z * x) == (y * z) * x == sign * z * (y * x)
        assert y * z == sign * (z * y)
        nonzero += bool(y * z * x)
    assert nonzero > 3


def test_kernels_images_and_division():
    sphere, moore, three = ext("S_2", 58), ext("C2", 22), ext("S_3", 110)
    h0 = sphere["h0"]
    assert h0.kernel(18, 4) == [sphere["h1^3 h4"]]
    assert h0.image(18, 4) == [sphere["h1 e0"]]
    assert h0.image(2, 1, on=moore) == [moore["h1^2[0]"]]
    assert h0.matrix(4, 1).shape == (0, 0)
    quotient = sphere["h1 e0"] / h0
    assert (sphere["f0"] in quotient, quotient.indeterminacy) == (True, h0.kernel(18, 4))
    assert (moore["h1^2[0]"] / h0).representative == moore["h1[1]"]
    assert (three["-b0 h0"] / three["h0"]).representative == -three["b0"]
    with pytest.raises(ExtforgeError, match="g is no multiple of h0"):
        sphere["g"] / h0


def test_what_lies_outside_the_range_raises_and_says_how_far_to_resolve():
    sphere, moore = ext("S_2", 58), ext("C2", 22)
    g, zero = sphere["g"], sphere["h0 h1"]
    for question, bounds in [
        (lambda: g**3, "--stem 60 --max-s 12"),
        (lambda: g * g * g, "--stem 60 --max-s 12"),
        (lambda: sphere["h0^11"] * zero, "--stem 58 --max-s 13"),
        (lambda: sphere["h0^12"].d2() + sphere["P2h2 h0^2"].d2(), "--max-s 13"),
        (lambda: g.matrix(40, 8), "--stem 60"),
        (lambda: sphere.basis(59, 1), "--stem 59"),
        (lambda: sphere["h4^2"] * moore["[0]"], "--stem 30"),
        (lambda: sphere.bracket("h5", "h4", "h5"), "--stem 78"),
    ]:
        with pytest.raises(ExtforgeError, match=bounds):
            question()


def test_a_class_is_found_in_any_complete_range(tmp_path):
    extforge.resolve("S_2", stem=30, max_s=5, store=tmp_path)
    extforge.resolve(stem=3, max_s=20, store=tmp_path)
    sphere = extforge.load(tmp_path)
    assert (str(sphere["h0"] ** 20), str(sphere["h4"] ** 2)) == ("h0^20", "h4^2")


def test_classes_of_different_resolutions_mix_only_if_the_bases_agree(monkeypatch):
    sphere, moore = ext("S_2", 58), ext("C2", 22)
    assert ext("S_2", 22)["g"] == sphere["g"]
    assert ext("S_2", 22)["g"] * sphere["g"] == sphere["g^2"]
    assert moore["h1[0]"] != sphere["h1"]
    use_subalgebras(monkeypatch, [])
    other = extforge.resolve("S_2", stem=22)
    for question, message in [
        (lambda: other["f0"] + sphere["f0"], "bases differ"),
        (lambda: other["f0"] * sphere["g"], "bases differ"),
        (lambda: moore["h1[0]"] + sphere["h1"], "modules or their bases differ"),
        (lambda: moore["h1[0]"] * sphere["h1"], "only classes of the sphere"),
        (lambda: ext("S_3", 110)["a0"] * moore["[0]"], "the algebras differ"),
        (lambda: sphere["h0"] + sphere["h1"], "different groups"),
    ]:
        with pytest.raises(ExtforgeError, match=message):
            question()


def test_a_d2_that_depends_on_the_spectrum_is_never_zero():
    wedge = extforge.resolve(extforge.Module.finite({"a": 0, "b": 1}), stem=4)
    assert wedge["h1[0]"].d2() == 0
    with pytest.raises(ExtforgeError, match="may differ in d2"):
        wedge["[1]"].d2()


def test_induced_maps_apply_and_compose():
    sphere, moore, top = ext("S_2", 22), ext("C2", 22), ext("S_2[1]", 20)
    into, onto = moore.induced_map(sphere, "x0 -> x0"), top.induced_map(moore, "x0 -> x1")
    v1_4 = moore.induced_map(moore, "h0^3 h3[1]")
    assert into(sphere["h1"]) == moore["h1[0]"]
    assert into.kernel(3, 2) == [sphere["h0 h2"]]
    assert into.image(3, 1) == [moore["h2[0]"]]
    assert {image for _, image in onto @ into} == {"?"}
    assert (onto @ v1_4 @ into)(sphere["1"]) == top["h0^3 h3[1]"]
    assert (v1_4 @ v1_4)(moore["h1[0]"]) == v1_4(v1_4(moore["h1[0]"])) == moore["P2h1[0]"]
    assert ("h1", "h1[0]") in moore.induced_map(sphere, "x0 -> x0", names=True)
    with pytest.raises(ExtforgeError, match="--stem 28"):
        (v1_4 @ into)(sphere["g"])
    with pytest.raises(ExtforgeError, match="bases differ"):
        into @ onto


def test_a_table_has_a_length_indices_and_a_display():
    table = ext("S_2", 22).products()
    rows = [tuple(line.split(",")) for line in table.csv().splitlines()[1:]]
    assert (len(table), table[0], table[-1], table[2:5]) == (
        len(rows),
        rows[0],
        rows[-1],
        rows[2:5],
    )
    page = table._repr_html_()
    assert page.count("<tr>") == 61 < len(rows)
    assert "n &lt;= 22" in page


def test_the_tutorial_notebook_gives_what_it_shows(tmp_path):
    def results(notebook):
        cells = (cell for cell in notebook.cells if cell.cell_type == "code")
        outputs = (output for cell in cells for output in cell.outputs)
        return [
            o.data["text/plain"] if "data" in o else o.get("evalue", o.get("text")) for o in outputs
        ]

    shown, notebook = (nbformat.read(PROJECT / "docs/tutorial.ipynb", 4) for _ in range(2))
    nbclient.execute(notebook, cwd=tmp_path)
    assert results(notebook) == results(shown) != []
