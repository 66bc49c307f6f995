"""The secondary algebra, d2, and products and brackets modulo λ²."""

import csv
import random
import re
import time
from collections import Counter
from functools import cache
from itertools import product
from math import factorial, prod

import numpy as np
import plain
import pytest
from classes import ZERO, Linear, basis, combine, golden, golden_ranks, multipliers, rank, terms
from support import finish, module, python, rank_processes, refusal, run, shared, start, wait_for

import extforge
from extforge import ExtforgeError
from extforge.algebra.profiles import whole_algebra
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.maps.dual_maps import DualMaps, Sum
from extforge.maps.linear import Free, Vectors
from extforge.maps.linear_maps import HornerMap
from extforge.maps.secondary_composites import alpha_from
from extforge.service import open_snapshot

POINT = Free(0, np.ones(1, np.int64))


@cache
def ext(module, stem, max_s):
    return extforge.resolve(module, stem=stem, max_s=max_s)


@cache
def algebra():
    return SteenrodAlgebra(whole_algebra(2), 72)


def vector(element, free=POINT):
    n = plain.degree_of(element)
    entries = np.array([[a == element for a in plain.basis(n)]], np.uint8)
    return Vectors.from_file_order(algebra(), free, free.bottom + n, entries)


def read(total, n):
    (row,) = Vectors(POINT, n, total).in_file_order(algebra())
    return {a: int(c) for a, c in zip(plain.basis(n), row, strict=True) if c}


def integer_product(left, right):
    """Milnor's formula, with the multinomials of the diagonals left as integers."""
    total, cells = Counter(), list(product(range(1, len(left) + 1), range(1, len(right) + 1)))
    for entries in product(*(range(min(left[i - 1] >> j, right[j - 1]) + 1) for i, j in cells)):
        x = dict(zip(cells, entries, strict=True))
        for i, r in enumerate(left, 1):
            x[i, 0] = r - sum(x[i, j] << j for j in range(1, len(right) + 1))
        for j, s in enumerate(right, 1):
            x[0, j] = s - sum(x[i, j] for i in range(1, len(left) + 1))
        if min(x.values(), default=0) >= 0:
            lines = [[v for c, v in x.items() if sum(c) == n] for n in range(1, 9)]
            factors = (factorial(sum(line)) // prod(map(factorial, line)) for line in lines)
            total[plain.trim(map(sum, lines))] += prod(factors)
    return total


def product_mod_4(lefts, right, sign):
    """Return each of some Milnor elements times another, from one call."""
    family, source = DualMaps(algebra(), POINT), Free(plain.degree_of(right), POINT.counts)
    (f := family.new(0)).add(source.bottom, vector(right).entries)
    vectors = [vector(a, source) for a in lefts]
    sums = [Sum([(f, z)], np.zeros((1, len(plain.basis(z.t))), np.uint8)) for z in vectors]
    family.add_sums(sums, sign)
    return [read(total % 4, z.t) for z, (_, total) in zip(vectors, sums, strict=True)]


@pytest.mark.parametrize(("end", "tries"), [(3, 5), (20, 40), (36, 12)])
def test_milnors_formula_modulo_4(end, tries):
    chance, every = random.Random(0), [a for n in range(end) for a in plain.basis(n)]
    for b, *lefts in (chance.choices(every, k=11) for _ in range(tries)):
        exact = (integer_product(a, b) for a in lefts)
        expected = [{ab: -c % 4 for ab, c in own.items() if c % 4} for own in exact]
        assert product_mod_4(lefts, b, -1) == expected


@pytest.mark.parametrize("seed", range(6))
def test_sums_by_shears_equal_those_by_horners_rule(seed):
    chance = np.random.default_rng(seed)
    target = Free(seed - 3, chance.integers(0, 3, 50))
    family, maps = DualMaps(algebra(), target), []

    def rows(count, free, t):
        entries = chance.integers(0, 2, (count, free.dimension(algebra(), t)), np.uint8)
        return entries * (chance.random((count, 1)) < 0.8)

    for drop in range(3):
        source = Free(2, chance.integers(0, 4 * drop + 2, 60))
        maps.append((source, family.new(drop), HornerMap(algebra(), source, target, drop)))
        for t, count in enumerate(source.counts, source.bottom):
            values = rows(count, target, t - drop)
            for f in maps[-1][1:]:
                f.add(t, values)
    sums, expected = [], []
    for t, count in zip(chance.integers(0, 66, 4).tolist(), (1, 3, 11, 2), strict=True):
        expected.append(np.zeros((count, target.dimension(algebra(), t)), np.uint8))
        sums.append([])
        for source, fast, slow in maps:
            z = Vectors(source, t + fast.drop, rows(count, source, t + fast.drop))
            slow.add_image(z, 1, expected[-1])
            sums[-1].append((fast, z))
    for sign_mod_4 in (0, 1):
        totals = [np.zeros_like(own) for own in expected]
        family.add_sums(list(map(Sum, sums, totals)), sign_mod_4)
        assert [(own % 2).tolist() for own in totals] == [own.tolist() for own in expected]


@pytest.mark.parametrize(
    ("k", "l", "element", "value"),
    [(0, 1, (1,), (2,)), (0, 1, (0, 1), (1, 1)), (0, 1, (1, 2), (2, 2)), (1, 3, (0, 2), (0, 0, 2))],
)
def test_alpha(k, l, element, value):
    found = alpha_from(algebra(), vector(element), k, l, 0)
    assert read(found.entries, found.t) == {value: 1}


def test_the_first_differentials():
    """Those of every textbook: on h4, e0, f0, h1·e0 and i."""
    d2 = Linear(ext("S_2", 24, 11).d2())
    known = [(n, s) for n in range(24) for s in range(10) if d2.rank(n, s)]
    assert known == [(15, 1), (17, 4), (18, 4), (18, 5), (23, 7), (23, 8)]
    assert d2({(23, 10, 0): 1}) is None


@pytest.mark.slow
@pytest.mark.parametrize("name", ["S_2", "Joker[-1]", "RP4", "A-mod-Sq1-Sq2-Sq4", "RP_inf", "j"])
def test_d2_squares_to_zero_and_obeys_the_leibniz_rule(name):
    own, sphere = ext(name, 38, 11), ext("S_2", 39, 11)
    d2, sphere_d2, action = (
        Linear(own.d2()),
        Linear(sphere.d2()),
        multipliers(own.products(all=True)),
    )
    assert not any(d2(d2({x: 1})) for x in basis(own))
    compared = 0
    for y, x in product(action, basis(own)):
        left, dy = d2(action[y]({x: 1})), sphere_d2({y: 1})
        right = [action[y](d2({x: 1})), *(action.get(w, ZERO)({x: 1}) for w in dy or ())]
        if None not in [left, dy, *right]:
            assert left == combine(2, ((1, part) for part in right))
            compared += bool(left)
    assert compared > 10


def test_ranks_equal_those_of_the_published_chart():
    with shared("data/adams-e2-chart.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    sphere = ext("S_2", 73, 39)
    ours = {f"h{i}target": multipliers(sphere.products())[2**i - 1, 1, 0] for i in range(3)}
    ours["drtarget"] = Linear(sphere.d2(stem=70, max_s=39))
    for column, found in ours.items():
        images = {}
        for row in rows:
            place, name = (int(row["stem"]), int(row["Adams filtration"])), row["name"]
            image = images.setdefault(place, {}).setdefault(name.removesuffix(" again"), {})
            if row[column] and (column != "drtarget" or row["drinfo"] == "2"):
                image[row[column]] = 1
        expected = {place: rank(2, list(own.values())) for place, own in images.items() if place[0]}
        assert {place: found.rank(*place) for place in expected} == expected


@pytest.mark.parametrize(("file", "name"), [("S_2", "S_2"), ("tmf", "A-mod-Sq1-Sq2-Sq4")])
def test_d2_equals_sseqs(file, name):
    ranks = golden_ranks(golden(f"secondary-{file}", r"d_2 x_\((\d+), (\d+), \d+\) = (.*)"))
    d2 = Linear(ext(name, 30, 7).d2())
    assert ranks == {place: d2.rank(*place) for place in ranks}


def test_a_projective_space_has_the_differential_of_the_sphere_a_filtration_lower():
    """That on e0, by Kahn and Priddy. It needs a first homotopy that is not zero."""
    space = ext(extforge.Module.projective_space(1, 18).tensor("S_2"), 19, 7)
    d2 = Linear(space.d2())
    assert [(n, s) for n in range(18) for s in range(1, 4) if d2.rank(n, s)] == [(17, 3)]


def test_d2_is_refused_where_it_is_obstructed_or_undefined():
    cone = {"x": 0, "y": 16}, "Sq16 x = y"
    beside_others = {"w": 0, "x": 0, "y": 16, "z": 3}, "Sq16 x = y"
    for source in (module(*cone), module(*beside_others)):
        with pytest.raises(ExtforgeError, match=r"obstructed at \(n, s\) = \(14, 3\)"):
            extforge.resolve(source, stem=20).d2()
    for name, message in [("S_3", "only at p = 2"), ("ko", "the whole algebra")]:
        with pytest.raises(ExtforgeError, match=message):
            ext(name, 5, 4).d2()


def test_secondary_products_equal_sseqs():
    sphere = ext("S_2", 31, 8)
    d2, rows = (
        Linear(sphere.d2()),
        {row[1]: row[2] for row in sphere.products("h0", secondary=True)},
    )
    assert rows["x_0_1_0"] == "x_0_2_0 + λ x_0_3_0"
    pattern = r"\[h_0\] \[x_\((\d+), (\d+), 0\)\] = (.*) \+ λ (.*)"
    lines = shared("data/sseq-golden/secondary_product-h_0-S_2").read_text().splitlines()
    compared = 0
    for n, s, main, lambdas in (m.groups() for line in lines if (m := re.fullmatch(pattern, line))):
        n, s = int(n), int(s)
        if sphere.dimension(n, s) == 1:
            found = {x[1] for x in terms(rows.get(f"x_{n}_{s}_0", "0"))}
            assert (s + 1 in found) == ("1" in main)
            # Otherwise the λ part depends on which lift the product's own class stands for.
            if "1" not in main and not d2.rank(n + 1, s) and not sphere.dimension(n, s + 1):
                assert (s + 2 in found) == ("1" in lambdas)
            compared += 1
    assert compared > 30


def test_secondary_products_in_a_module():
    moore = ext("C2", 10, 7)
    assert ("x_0_1_0", "x_2_1_0", "x_2_2_0") in list(moore.products("h0", secondary=True))
    assert ("x_0_1_0", "x_0_0_0") not in [row[:2] for row in moore.products("h0", secondary=True)]


@pytest.mark.parametrize(
    ("file", "a", "b"),
    [("P", "h3", "h0^4"), ("h_2-h_3", "h2", "h3"), ("3h_2-h_3", "h2 + λ h0 h2", "h3")],
)
def test_secondary_brackets_equal_sseqs(file, a, b):
    sphere = ext("S_2", 31, 9)
    rows = {row[2]: row[3:] for row in sphere.massey(a, b, secondary=True)}
    pattern = r"<.*, (λ|\[)x_\((\d+), (\d+), 0\)\]?> = ±(.*) \+ λ(.*)"
    lines = shared(f"data/sseq-golden/secondary_massey-{file}-S_2").read_text().splitlines()
    d2, compared = Linear(sphere.d2()), 0
    for kind, n, s, main, lambdas in (
        m.groups() for line in lines if (m := re.fullmatch(pattern, line))
    ):
        text = f"{'λ ' * (kind == 'λ')}x_{n}_{s}_0"
        if sphere.dimension(int(n), int(s)) == 1 and rows.get(text, "??")[1] == "0":
            main_terms, *lambda_terms = f" + {rows[text][0]}".split(" + λ ")
            assert bool(terms(main_terms)) == ("1" in main)
            if "1" not in main and not any(
                d2.rank(int(n) + shift, int(s) + up) for shift in (9, 12) for up in range(-2, 5)
            ):
                assert bool(lambda_terms) == ("1" in lambdas)
            compared += 1
    assert compared > 8


@pytest.mark.slow
def test_secondary_brackets_are_symmetric_and_refine_the_primary_ones():
    sphere, compared = ext("S_2", 31, 9), 0
    for a, b in [("h3", "h0^4"), ("h1", "h0"), ("h2", "h1")]:
        rows = [row for row in sphere.massey(a, b, secondary=True) if row[3] not in ("0", "?")]
        for _, _, x, value, others in rows[:7]:
            (single,) = sphere.massey(a, b, x, secondary=True)
            assert single[4] == others
            main = value.split("λ")[0]
            assert terms(single[3].split("λ")[0]) == terms(main)
            assert terms(main) or single[3] == value
            compared += 1
    assert compared > 15
    with pytest.raises(ExtforgeError, match="h4 does not survive modulo λ²: its d2 is x_14_3_0"):
        sphere.massey("h4", "h3", "h2", secondary=True)


@pytest.mark.slow
def test_a_secondary_bracket_survives_kills_on_changing_ranks_and_threads(tmp_path):
    bounds, chance, store = {"stem": 44, "max_s": 11}, random.Random(0), tmp_path / "s"
    clean = extforge.resolve("S_2", **bounds)
    expected = clean.massey("h3", "h0^4", secondary=True).csv()
    extforge.resolve("S_2", store=store, **bounds)
    command = ["massey", store, "h3", "h0^4", "--secondary", "--checkpoint-every", 0.05]

    def saved():
        keys = open_snapshot(store).keys()
        return [key for key in keys if key.group.names or "secondary" in key.kind]

    for ranks in (2, 1, 3, 4):
        before, process = (
            len(saved()),
            start(*command, "--threads", 5 - ranks, ranks=ranks, program=python("heavy.py")),
        )
        wait_for(lambda: len(saved()) > before, process)  # noqa: B023
        time.sleep(chance.random() / 5)
        chance.choice(rank_processes(process)).kill()
        finish(process, None)
        assert len(saved()) > before
    assert "is sound" in run("verify", store).stdout
    assert run(*command, ranks=2).stdout == expected
    assert extforge.load(store).digest() == clean.digest()
    kinds = {(len(key.group.names), key.kind) for key in saved()}
    assert set(product(range(3), ["secondary_composite", "secondary_homotopy"])) < kinds
    assert "needs --secondary" in refusal("massey", store, "λ h0", "h1")


@pytest.mark.slow
def test_a_bracket_can_run_through_a_differential():
    """h3·λh0h3 is λ·d2(h4), so as in Moss's theorem the bracket holds h4 times the third class."""
    sphere = ext("S_2", 31, 9)
    for third in ("h1", "h2", "c0"):
        (expected,) = (row[2] for row in sphere.products(third) if row[1] == "x_15_1_0")
        for classes in (("h3", "λ h0 h3", third), (third, "λ h0 h3", "h3")):
            ((*_, value, _),) = sphere.massey(*classes, secondary=True)
            assert value.split(" + λ")[0] == expected
