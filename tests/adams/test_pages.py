"""Deduced pages, against published ones, homotopy groups, and a plain linear system."""

import csv
import random
from collections import Counter, defaultdict
from functools import cache
from importlib.resources import files
from itertools import pairwise, product

import numpy as np
import pytest
from classes import dots, rank
from support import PROJECT, shared

import extforge
from extforge import ExtforgeError, Module
from extforge.linalg.subspaces import modulo

PUBLISHED = (files("extforge.adams") / "published.txt").read_text(encoding="utf-8")
LINES = [line for text in PUBLISHED.splitlines() if (line := text.partition("#")[0].strip())]


@cache
def ext(name, stem, max_s=None):
    return extforge.resolve(name, stem=stem, max_s=max_s)


@cache
def published(stem):
    return ext("S_2", stem).adams("published")


def text(lines):
    return "\n".join(lines) + "\n"


def groups(table):
    return {(int(n), int(s)): (int(dim), int(is_open)) for n, s, dim, is_open in table}


def orders(table, stems):
    """Return the logarithm of the order of each homotopy group, none of which may be open."""
    found = [(n, *group) for (n, _), group in groups(table).items() if n in stems]
    assert not any(is_open for _, _, is_open in found)
    return [sum(dim for n, dim, _ in found if n == stem) for stem in stems]


def test_the_published_ranks_and_last_page():
    sequence, sphere = published(64), ext("S_2", 64)
    rows = csv.DictReader(shared("data/beyond/adams-einfty-p2.csv").read_text().splitlines())
    last = {(int(row["n"]), int(row["s"])): (int(row["dim"]), 0) for row in rows}
    found = groups(sequence.page("inf"))
    assert {at: x for at, x in found.items() if 0 < at[0] <= 60} == {
        at: x for at, x in last.items() if at[0] <= 60
    }
    values = defaultdict(list)
    for r, n, s, _, target, status in sequence.differentials():
        if int(n) <= 61:
            assert status != "unknown"
            values[int(n), int(s), int(r)].append(dict(enumerate(sphere[target].vector.tolist())))
    name = "data/beyond/adams-differential-ranks-p2.csv"
    rows = [tuple(map(int, row)) for row in csv.reader(shared(name).read_text().splitlines()[1:])]
    assert {at: rank(2, own) for at, own in values.items()} == {
        (n, s, r): count for n, s, r, count in rows if n <= 61
    }


def test_the_orders_of_the_first_stable_stems():
    expected = [1, 1, 3, 0, 0, 1, 4, 2, 3, 1, 3, 0, 0, 2, 6, 2, 4, 4, 4, 3, 2, 2, 8, 2, 2, 2, 3, 1]
    assert orders(published(40).page("inf"), range(1, 29)) == expected


def test_the_example_at_three_gives_the_homotopy_groups():
    sequence = ext("S_3", 48).adams(PROJECT / "jobs/sphere-3.txt")
    found = dict(enumerate(orders(sequence.page("inf"), range(1, 36)), 1))
    simple = dict.fromkeys([3, 7, 10, 13, 15, 19, 20, 26, 27, 29, 30, 31], 1)
    assert {n: x for n, x in found.items() if x} == simple | {11: 2, 23: 3, 35: 3}


def test_ko_collapses_by_its_products():
    ko = ext("ko", 24)
    page = groups(ko.adams(stem=16).page("inf"))
    assert page == {(n, s): (dim, 0) for (n, s), dim in ko.table().items() if n <= 16 and s <= 10}


@pytest.mark.parametrize("seed", range(6))
def test_a_part_of_the_truth_never_gives_a_wrong_value(seed):
    sphere, truth, chance = ext("S_2", 40), published(40), random.Random(seed)
    lines = [line for line in LINES if chance.random() < 0.5]
    partial = sphere.adams(text(chance.sample(lines, len(lines))))
    for r in (3, 4, 5, "inf"):
        exact, found = groups(truth.page(r)), groups(partial.page(r))
        assert exact.keys() <= found.keys()
        for at, (dim, is_open) in found.items():
            assert dim >= exact.get(at, (0, 0))[0]
            assert is_open or exact.get(at) == (dim, 0)
    for r, _, _, source, target, status in partial.differentials():
        if status == "deduced" and truth.d(int(r), source) != sphere[target]:
            difference = truth.d(int(r), source) - sphere[target]
            assert truth.fate(difference).endswith(f"= {difference}")


def plain_d2(ring, given):
    """Return the values of d2 on basis classes that one dense Leibniz system determines."""
    table, p = ring.table(), 3
    classes = [x for at in table if ring.is_computed(at[0] - 1, at[1] + 2) for x in ring.basis(*at)]
    entries = [(x, y) for x in classes for y in ring.basis(x.n - 1, x.s + 2)]

    def rows(n, s, terms):
        """The equations Σ c·f(d z) = 0, with a last column for the constant."""
        found = np.zeros((ring.dimension(n, s), len(entries) + 1), np.int64)
        for c, z, f in terms:
            for k, (x, y) in enumerate(entries):
                if (x.n, x.s) == (z.n, z.s):
                    found[:, k] += c * (x.vector @ z.vector) * f(y).vector
        return found

    system = []
    for y, x in product(classes, classes):
        n, s = y.n + x.n - 1, y.s + x.s + 2
        if ring.is_computed(n + 1, s) and ring.dimension(n, s):
            terms = [
                (-1, y * x, lambda z: z),
                ((-1) ** x.s, y, lambda z, x=x: z * x),
                ((-1) ** y.n, x, lambda z, y=y: y * z),
            ]
            system.append(rows(n, s, terms))
    for x, y in given:
        system.append(rows(y.n, y.s, [(1, x, lambda z: z)]))
        system[-1][:, -1] = -y.vector
    for x in classes:
        value = modulo(p, rows(x.n - 1, x.s + 2, [(1, x, lambda z: z)]), np.vstack(system))
        if len(value) and not value[:, :-1].any():
            yield x, value[:, -1].tolist()


def test_all_that_a_plain_leibniz_system_determines_is_deduced_with_its_sign():
    ring = ext("S_3", 50, 12)
    sequence = ring.adams("d2(h1) = a0 b0\n")
    expected = list(plain_d2(ring, [(ring["h1"], ring["a0 b0"])]))
    assert sum(any(value) for _, value in expected) > 4
    for x, value in expected:
        assert sequence.d(2, x).vector.tolist() == value


def test_the_leibniz_rule_works_backwards_and_says_why():
    sphere = ext("S_2", 22)
    sequence = sphere.adams("permanent g\n# h0 h4 is not mentioned.\nd3(h0^2 h4) = h0^2 d0\n")
    assert sequence.d(3, "h0 h4") == sphere["h0 d0"]
    *_, line = reasons = sequence.why(3, "h0 h4")
    assert (line, "permanent" in str(reasons)) == ('"d3(h0^2 h4) = h0^2 d0" (text, line 3)', False)
    assert (sequence.why(2, "h4"), sequence.why(5, "h1")) == (["the computed d2"], [])
    assert [row[3:] for row in sequence.differentials() if row[:2] == ("3", "15")] == [
        ("x_15_2_0", "x_14_5_0", "deduced"),
        ("x_15_3_0", "x_14_6_0", "given"),
    ]


def test_an_unknown_is_never_zero():
    sequence = ext("S_2", 22).adams()
    page = groups(sequence.page(4))
    assert (page[15, 2], page[14, 5], page[8, 3], page[0, 13]) == ((1, 1), (1, 1), (1, 0), (1, 0))
    assert ("3", "15", "2", "x_15_2_0", "?", "unknown") in sequence.differentials(3)
    for r in (3, 4):
        with pytest.raises(ExtforgeError, match=r"d3\(h0 h4\) is unknown"):
            sequence.d(r, "h0 h4")
    with pytest.raises(ExtforgeError, match=r"h4 does not live to E3, as d2\(h4\) = h0 h3\^2"):
        sequence.d(3, "h4")
    assert sequence.fate("h0 d0") == "h0 d0 is a permanent cycle, which an unknown d3 may hit"
    # A differential from above a low range, or into what lies above it, is unknown.
    low = ext("S_2", 18, 4).adams()
    assert low.fate("e0") == "d2(e0) is unknown, and ends outside the range"
    assert groups(low.page("inf"))[18, 4][1] == 1


@pytest.mark.slow
@pytest.mark.parametrize(("name", "stem"), [("S_2", 40), ("C2", 30), ("Cnu", 26)])
def test_a_smaller_range_never_disagrees_with_a_larger_one(name, stem):
    whole = groups(ext(name, stem).adams("published").page("inf"))
    for small in (ext(name, stem - 9), ext(name, stem - 3, 6), extforge.resolve(name, max_t=stem)):
        found = groups(small.adams("published").page("inf"))
        assert any(not is_open for _, is_open in found.values())
        for at, (dim, is_open) in found.items():
            if ext(name, stem).is_computed(*at) and not whole.get(at, (0, 0))[1]:
                assert dim >= whole.get(at, (0, 0))[0]
                assert is_open or whole.get(at) == (dim, 0)


def test_the_sphere_acts_on_a_module():
    moore = ext("Ceta", 24)
    assert moore.adams("published").d(3, "h0 h4[0]") == moore["h0 d0[0]"] != 0
    # By the long exact sequence, from the stable stems.
    assert orders(ext("C2", 24).adams("published").page("inf"), range(10)) == [
        1, 1, 2, 2, 1, 0, 1, 2, 3, 5
    ]  # fmt: skip


def test_naturality_works_in_both_directions():
    sphere, cone = ext("S_2", 22), ext("Ceta", 22)
    known = "d3(h0 h4[0]) = h0 d0[0]\n"
    backwards = sphere.adams(maps_from=[(cone, "x0 -> x0", known)])
    assert backwards.d(3, "h0 h4") == sphere["h0 d0"]
    assert any("the map" in reason for reason in backwards.why(3, "h0 h4"))
    with pytest.raises(ExtforgeError, match="unknown"):
        cone.adams().d(3, "h0 h4[0]")
    forwards = cone.adams(maps_to=[(sphere, "x0 -> x0", "published")])
    assert forwards.d(3, "h0 h4[0]") == cone["h0 d0[0]"]


def test_one_given_d2_chooses_the_spectrum():
    cells = extforge.resolve(Module.finite({"a": 0, "b": 1}), stem=20)
    with pytest.raises(ExtforgeError, match="unknown"):
        cells.adams().d(2, "[1]")
    assert cells.adams("permanent [1]\n").d(2, "h3[1]") == 0
    four = cells.adams("d2([1]) = h0^2[0]\n")
    assert four.d(2, "h3[1]") == cells["h0^2 h3[0]"]
    assert orders([row for row in four.page("inf") if int(row[1]) < 10], range(5)) == [
        2,
        1,
        2,
        3,
        2,
    ]


@pytest.mark.slow
@pytest.mark.parametrize("space", ["RP_inf", Module.projective_space(1, 15)], ids=["inf", "15"])
def test_a_projective_space_gets_what_a_longer_one_settles(space):
    short = extforge.resolve(space, stem=17, max_s=7)
    assert ("x_15_0_0", "?") in short.d2()
    rows = list(short.adams().differentials(2))
    assert ("2", "15", "0", "x_15_0_0", "x_14_2_0", "deduced") in rows
    assert Counter(status for *_, s, _, _, status in rows if int(s) <= 5)["unknown"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "bounds"),
    [("C4", {"stem": 12}), ("C9", {"stem": 30}), ("j", {"stem": 14}), ("tmf2", {"stem": 30}),
     ("Joker[-3]", {"max_t": 14}), ("S_5", {"stem": 60}), ("RP4", {"stem": 1}),
     ("S_2", {"stem": 0})],
)  # fmt: skip
def test_every_kind_of_module_has_pages_that_only_shrink(name, bounds):
    own = extforge.resolve(name, **bounds)
    sequence = own.adams()
    pages = [groups(sequence.page(r)) for r in (2, 3, 4, "inf")]
    assert pages[0] == {at: (dim, 0) for at, dim in own.table().items()}
    for earlier, later in pairwise(pages):
        assert all(dim <= earlier[at][0] for at, (dim, _) in later.items())
    assert len(dots(own.chart(page="inf"))) == sum(dim for dim, _ in pages[-1].values())
    assert own.chart("html", page=3).endswith("</html>\n")
