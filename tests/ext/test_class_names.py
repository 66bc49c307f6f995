"""Expressions and names: as people type them, as they are printed, and as they are saved."""

import csv
import random
import re
import xml.etree.ElementTree as ET
from functools import cache

import pytest
from classes import SVG
from support import contents, refusal, run, shared, use_subalgebras

import extforge
from extforge import ExtforgeError, Module
from extforge.algebra.profiles import whole_algebra
from extforge.degrees import Bidegree
from extforge.ext.names import Vocabulary
from extforge.ext.standard_names import standard_names
from extforge.modules.lookup import find_spec
from extforge.modules.parsing import build_module


def checked(text, name="S_2", of_sphere=True, is_secondary=False):
    return Vocabulary(build_module(find_spec(name))).parse(text, of_sphere, is_secondary)


@cache
def ext(name, stem, max_s=None):
    return extforge.resolve(name, stem=stem, max_s=max_s)


@pytest.mark.parametrize(
    ("text", "n", "s", "label"),
    [
        ("n", 31, 5, "n"),
        ("h0h2", 3, 2, ""),
        ("h0^3h3", 7, 4, ""),
        ("h_0^{3} h_{3}", 7, 4, ""),
        ("\ufeff $h₀³ \\cdot h₃$\r\n", 7, 4, ""),
        ("h1*g", 21, 5, ""),
        ("g h1", 21, 5, ""),
        ("h0d0", 14, 5, ""),
        ("g2", 44, 4, "g2"),
        ("g^2 + g**2", 40, 8, ""),
        ("Ph1", 9, 5, "Ph1"),
        ("P h_1", 9, 5, "Ph1"),
        ("P^2h1", 17, 9, "P2h1"),
        (r"\Delta h_1 d_0", 39, 9, "Δh1d0"),
        ("Delta h2^2 h1", 31, 7, ""),
        ("r", 30, 6, "Δh2^2"),
        (r"A^{\prime\prime}", 64, 6, "A''"),
        ("d2", 68, 4, "d2"),
        ("d2(h4) - 0", 14, 3, ""),
        ("⟨h1, h0^4, h3⟩", 9, 5, ""),
        ("<h0, h1, h2, c0> (h1 + h1)", 15, 5, ""),
        ("h1x_8_3_0 + x(9, 4, 0)", 9, 4, ""),
        (" mine = h2 + lambda h0 h2", 3, 1, "mine"),
        ("h2 + λh0h2", 3, 1, ""),
    ],
)
def test_classes_are_placed_without_a_resolution(text, n, s, label):
    found = checked(text, is_secondary=True)
    assert (found.bidegree.n, found.bidegree.s, found.label) == (n, s, label)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nonsense", '"nonsense" is no name'),
        ("h1 gg", '"gg" is no name'),
        ("nh0", '"nh0" is no name'),
        ("h123", '"h123" is no name'),
        ("x_1_1", '"x_1" is no name'),
        ("", "expected a class"),
        ("h0 +", "expected a class such as x_14_4_0 at the end"),
        ("(h0 h1", 'expected ")"'),
        ("h0^-1", "expected a power"),
        ("<h0, h1>", "three or four classes"),
        ("(" * 500 + "h0" + ")" * 500, "nested more than"),
        ("h0 + h1", "different bidegrees"),
        ("h1[1]", "only a module's class"),
        ("h2 + λ h0 h2", "needs --secondary"),
        ("h_1=h2", "a meaning of its own"),
        ("x_1=h2", "a meaning of its own"),
    ],
)
def test_text_that_can_be_no_class(text, message):
    with pytest.raises(ExtforgeError, match=re.escape(message)):
        checked(text)


def test_names_depend_on_the_algebra_and_the_module():
    assert checked("b0", "C3").bidegree == Bidegree.at(s=2, t=12)
    assert checked("h1 x_0_0_0", "C2", of_sphere=False).bidegree == Bidegree.at(s=1, t=2)
    assert checked("g", of_sphere=False).bidegree == Bidegree.at(s=4, t=24)
    with pytest.raises(ExtforgeError, match="no generator in degree 4"):
        checked("h2", "ko")
    with pytest.raises(ExtforgeError, match="for a class of a module"):
        checked("g", "C2", of_sphere=False)


WORDS = [
    *"()<>[],+-*^=_{}'$\\ \n", "h0", "h1", "h2", "h3", "a0", "b0", "c0", "d0", "g", "P", "Δ",
    "λ", "x", "d2(", "x_0_0_0", "x_1_1_0", "x_3_1_7", "x_-4_2_0", "[0]", "[1]", "[0:1]", "[x1]",
    "0", "1", "2", "9999", "12345678901", "²", "٣", "é", "\0", "\ud800", "k=",
]  # fmt: skip


def expression(chance, depth):
    """Return text that follows the grammar, though it may have no value."""
    if not depth:
        return chance.choice(["h0", "h0", "h1", "h2", "a0", "c0", "1", "0", "2", "x_0_0_0"])
    form = chance.choice(
        ["{} {}", "{} * {}", "({})^2", "{} - {}", "<{}, {}, {}>", "<{}, {}, {}, {}>", "d2({})",
         "({})[0]", "({})[1]", "({})^0"]
    )  # fmt: skip
    return form.format(*(expression(chance, chance.randrange(depth)) for _ in range(4)))


@pytest.mark.parametrize("name", ["S_2", "C2", "S_3", "C4"])
def test_any_text_gives_a_class_or_one_message(name):
    own, chance, values = extforge.resolve(name, stem=14, max_s=6), random.Random(name), 0
    texts = ["".join(chance.choices(WORDS, k=chance.randint(1, 7))) for _ in range(1500)]
    for text in texts + [expression(chance, 3) for _ in range(700)]:
        try:
            x = own[text]
        except ExtforgeError as error:
            assert len(str(error).encode().splitlines()) == 1  # noqa: PT017
        else:
            assert own[str(x)] == x
            values += bool(x)
    assert values > 5


def test_every_standard_name_through_stem_70_is_settled_and_they_generate():
    sphere = ext("S_2", 75)
    generators = {name for name, n, _ in sphere.ring() if int(n) <= 70}
    rules = {k: rule for k, rule in standard_names(whole_algebra(2)).items() if rule.at.n <= 70}
    assert generators == rules.keys() - {"Q'"}
    assert all(sphere[alias] == sphere[k] for k, rule in rules.items() for alias in rule.aliases)
    # From the charts of Isaksen, Wang and Xu. None of these is part of a rule.
    for zero in [
        "h0 f0 + h1 e0", "h2 f0 + h1 g", "h2 e1 + h1 f1", "h1 y + c1 g", "h1 C' + d1^2",
        "h0 G0 + h2 C'", "h2 A'' + h0^2 Q3", "h2 d2 + h1 p1", "h2 R1 + h1 Q1", "Q + Q' + Pu",
        "d2(f0) + h0^2 e0", "d2(r)", "<h3, h0^4, d0> + Pd0",
    ]:  # fmt: skip
        assert sphere[zero] == 0, zero


def test_the_standard_names_do_not_depend_on_the_basis(monkeypatch):
    def relations():
        rows = extforge.resolve("S_2", stem=50, max_s=14).ring(relations=True)
        return [row for row in rows if not re.search("f0|f1|Δh3|Mh2", row[0]) and int(row[1]) < 38]

    expected, digest = relations(), ext("S_2", 30).digest()
    use_subalgebras(monkeypatch, [(1,)])
    assert extforge.resolve("S_2", stem=30).digest() != digest
    assert [row for row in relations() if row in expected] == expected


def test_lins_names_are_read_where_he_has_them():
    rows = csv.DictReader(shared("data/beyond/names-lin.csv").read_text().splitlines())
    for row in (row for row in rows if int(row["n"]) <= 70):
        at = checked(row["name"].strip("[]").replace("\\!", "")).bidegree
        assert (at.n, at.s) == (int(row["n"]), int(row["s"]))


def test_names_at_odd_primes_and_over_subalgebras():
    three, tmf, ko = ext("S_3", 40), ext("tmf2", 56, 14), ext("ko", 12)
    assert three["<h0, h0, h1>"] in (three["g0"], -three["g0"])
    assert three["<h0, h1, h1>"] in (three["k0"], -three["k0"])
    assert three["<h0, h0, a0>"] in (three["alpha2"], -three["α2"])
    assert [name for name, _, _ in ko.ring()] == ["h0", "h1", "a", "b"]
    assert ko["a^2"] == ko["h0^2 b"]
    assert len(tmf.ring()) == 13
    assert not any(name.startswith("x_") for name, _, _ in tmf.ring())
    assert tmf.eval("d0 delta", "δ + δ' + α g", "γ^2 + h1^2 w2 + β^2 g") == ["0"] * 3
    exterior = extforge.resolve("S_2", over="E(1)", stem=4)
    assert [name for name, _, _ in exterior.ring()] == ["h0", "v1"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "stem"),
    [("S_2", 75), ("S_3", 60), ("tmf2", 40), ("Joker[-1]", 16), ("Calpha", 30), ("RP_inf", 7),
     ("C4", 12), (Module("C2").tensor("C2"), 9)],
    ids=str,
)  # fmt: skip
def test_what_is_printed_reads_back(name, stem):
    own, chance = ext(name, stem), random.Random(2)
    for n, s in sorted(own.table(), reverse=True):
        x = sum(chance.randrange(1, 4) * y for y in own.basis(n, s))
        assert own[str(x)] == own[x.decompose()] == x
        if name not in ("C4", "S_3", "Calpha") and n <= 70:
            assert "x_" not in str(x)


def test_cells_name_the_classes_of_a_module():
    moore, sphere = ext("C2", 20), ext("S_2", 20)
    assert moore["h1[1]"] == moore["<h1, h0, [0]>"] == moore["h1[x1]"]
    assert moore["h0 * h1[1]"] == moore["h1^2[0]"] != 0
    assert moore["h0[0]"] == 0
    assert moore["h0^3 h3[1]"] == moore["<h0^3 h3, h0, x_0_0_0>"]
    top_cell = ext("S_2[1]", 21).induced_map(moore, "x0 -> x1")
    for y in ("h1", "c0", "h0^2 h2", "h0 h3^2"):
        assert top_cell(moore[f"{y}[1]"]).vector.tolist() == sphere[y].vector.tolist()
    assert [str(ext("RP_inf", 7).basis(n, 0)[0]) for n in (1, 3, 7)] == ["1[1]", "1[3]", "1[7]"]
    for text, message in [
        ("h0[1]", "attaching map is not zero"),
        ("h1[2]", r"0 cell\(s\) in degree 2"),
        ("h1[top]", "is no cell"),
        ("h1[1] h0", r"expected \+"),
    ]:
        with pytest.raises(ExtforgeError, match=message):
            moore[text]


@pytest.mark.slow
def test_a_users_names_are_known_to_every_command(tmp_path):
    store, chart = tmp_path / "s.zarr", tmp_path / "s.svg"
    extforge.resolve("S_2", stem=31, max_s=8, store=store)
    run("products", store, "--by", "r=x_30_6_0", "--by", "mine = f0 + h1^3 h4", ranks=2)
    assert run("eval", store, "h0 r", "mine + f0", "--names").stdout == "h0 r\nh0^2 h2 h4\n"
    assert "\nmine,18,4\n" in run("ring", store).stdout
    assert "\nmine,18,4,x_18_4_0 + x_18_4_1,0\n" in run("names", store).stdout
    assert "\n30,6,1,r\n" in run("table", store, "--names").stdout
    assert "\nh4,h0 h3^2\n" in run("d2", store, "--names").stdout
    assert run("massey", store, "h1", "h0^4", "h3", "--names").stdout.endswith("h1,h0^4,h3,Ph1,0\n")
    assert "x_0_0_0,x_30_6_0\n" in run("map", store, store, "r").stdout
    run("chart", store, "-o", chart)
    labels = {text.text for text in ET.parse(chart).iter(f"{SVG}text")}
    assert {"r", "f₀", "mine + x_18_4_0"} <= labels
    job = tmp_path / "job.toml"
    job.write_text(
        'module = "S_2"\nstore = "s.zarr"\nstem = 31\nmax_s = 8\nnames = true\n'
        'stages = ["products", "massey", "ring"]\nproducts = ["r", "e = h1"]\n'
        'massey = ["e", "h0", "e"]'
    )
    run("run", job)
    assert "\nr,h0,h0 r\n" in (tmp_path / "s-products.csv").read_text()
    assert (tmp_path / "s-massey-1.csv").read_text().endswith("e,h0,e,h0 h2,0\n")
    assert "\nh0 e,1,2\n" in (tmp_path / "s-relations.csv").read_text()

    before = contents(store)
    assert "for another class, x_30_6_0" in refusal("eval", store, "r = g", ranks=2)
    assert "must be a letter" in refusal("eval", store, "a,b = g")
    assert "has no name" in refusal("names", store, "--forget", "g")
    assert contents(store) == before
    extforge.export_store(store, tmp_path / "s.h5")
    back = extforge.import_store(tmp_path / "s.h5", tmp_path / "back").resolution
    assert str(back["x_30_6_0"]) == "r"
    run("names", store, "--forget", "r")
    assert str(extforge.load(store)["r"]) == "Δh2^2"


def test_a_module_keeps_its_own_names_and_those_of_its_sphere(tmp_path):
    moore = extforge.resolve("C2", stem=12, store=tmp_path)
    moore["v"] = "h1[1]"
    moore.products("eta = h1")
    assert run("eval", tmp_path, "eta v", "v", "eta^2[0]", "--names").stdout.split() == [
        "eta^2[1]", "v", "eta^2[0]"
    ]  # fmt: skip
    assert "must be the last factor" in refusal("eval", tmp_path, "k1 = v", "k1 k1")
