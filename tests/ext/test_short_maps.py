"""The short route to products and brackets, against the long one whose maps are saved."""

import random

import pytest
from classes import basis, name
from support import contents, module, refusal, run

import extforge
from extforge import ExtforgeError
from extforge.ext import products
from extforge.maps import short_plan

WIDE = module({f"x{i}": 0 for i in range(70)} | {"y": 1}, "Sq1 x69 = y", "Sq1 x2 = y")


def set_last_short_stem(monkeypatch, stem):
    monkeypatch.setattr(short_plan, "last_short_stem", lambda _: stem)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "sphere", "stem", "max_s"),
    [
        ("S_2", "S_2", 46, 10), ("S_3", "S_3", 90, 9), ("S_5", "S_5", 130, 6),
        ("tmf2", "tmf2", 40, 9), ("Joker[-3]", "S_2", 25, 7), ("RP_inf", "S_2", 24, 6),
        ("C4", "S_2", 24, 7), ("C9", "S_3", 50, 6), ("C3v1[1]", "S_3", 55, 6), (WIDE, "S_2", 9, 4),
    ],
    ids=lambda value: "wide" if value is WIDE else None,
)  # fmt: skip
def test_short_and_long_maps_give_the_same_products(source, sphere, stem, max_s, monkeypatch):
    own = extforge.resolve(source, stem=stem, max_s=max_s)
    span = stem - min(own.table())[0]
    ys = [y for y in basis(extforge.resolve(sphere, stem=span, max_s=max_s)) if y[1] > 1]
    by = [name(y) for y in random.Random(1).sample([y for y in ys if y[0]], 4)]
    short = own.products(by, threads=2).csv()
    assert short.count("\n") - short.count("?") > 5
    with monkeypatch.context() as patch:
        # Then the sphere lifts a map for each class, and not one for the factor.
        patch.setattr(products, "is_short", lambda _, image: image.stem < span // 2)
        assert own.products(by).csv() == short
    assert own.products(by, save_maps=True).csv() == short


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "stem", "a", "b"),
    [
        ("S_2", 40, "h1", "h0^4"), ("S_2", 36, "h2", "c0"), ("S_2", 33, "h0^2", "h3^2"),
        ("S_3", 70, "h0", "h0"), ("S_3", 70, "α2", "a0"), ("C2", 26, "h3", "h0^4"),
        ("C3", 50, "b0 a0^2", "h0"), ("tmf2", 40, "h2", "h1"),
    ],
)  # fmt: skip
def test_short_and_long_homotopies_give_the_same_brackets(source, stem, a, b):
    own = extforge.resolve(source, stem=stem, max_s=10)
    short = list(own.massey(a, b))
    assert short == list(own.massey(a, b, save_maps=True))
    assert any(row[3] != "?" for row in short)


@pytest.mark.slow
@pytest.mark.parametrize(("source", "stem"), [("S_2", 56), ("S_3", 110), ("Cnu", 36)])
def test_the_ring_is_the_same_wherever_short_maps_end(source, stem, monkeypatch, tmp_path):
    own = extforge.resolve(source, stem=stem, max_s=9, store=tmp_path)
    expected = own.products(all=True, in_range=True).csv()
    assert own.digest() == own.digest(stage="resolve")
    set_last_short_stem(monkeypatch, stem // 4)
    assert extforge.load(tmp_path).products(all=True, in_range=True).csv() == expected
    assert extforge.load(tmp_path).digest() != own.digest(stage="resolve")
    assert extforge.verify(tmp_path, deep=True).problems == []


def test_short_maps_on_ranks_write_nothing_and_keep_to_the_cap(tmp_path):
    expected = extforge.resolve("S_2", stem=75, max_s=9, store=tmp_path).products("g").csv()
    before = contents(tmp_path)
    assert run("products", tmp_path, "--by", "g", "--threads", 2, ranks=3).stdout == expected
    assert "does not fit" in refusal("products", tmp_path, "--by", "g", "--memory", "60M", ranks=2)
    assert contents(tmp_path) == before


def fourfolds(ring, stem, count, first):
    """Yield some strictly defined brackets of classes in low stems, whose group is not zero."""
    classes = [x for (n, s) in ring.table() if 0 < s < 5 and n <= stem for x in ring.basis(n, s)]
    chance, found = random.Random(0), 0
    for chosen in first + [chance.choices(classes, k=4) for _ in range(20_000)]:
        if found == count:
            return
        n, s = sum(x.n for x in chosen) + 2, sum(x.s for x in chosen) - 2
        if ring.is_computed(n, s + 2) and ring.dimension(n, s):
            try:
                yield chosen, ring.bracket(*chosen)
            except ExtforgeError as error:
                assert "defined" in str(error) or "coset" in str(error)  # noqa: PT017
            else:
                found += 1


@pytest.mark.parametrize(
    ("source", "stem", "low", "known"),
    [
        ("S_2", 34, 15, ["h0,h1,h2,c0", "h0^2,h3^2,h1,h0"]),
        ("S_3", 60, 26, []),
    ],
)
def test_fourfold_brackets_are_symmetric_and_juggle(source, stem, low, known):
    ring, nonzero = extforge.resolve(source, stem=stem, max_s=12), 0
    h, known = ring["h0"], [[ring[word] for word in text.split(",")] for text in known]
    for (a, b, c, x), coset in fourfolds(ring, low, 25, known):
        mirrored = ring.bracket(x, c, b, a)
        assert mirrored.indeterminacy == coset.indeterminacy
        assert coset.representative in mirrored or -coset.representative in mirrored
        nonzero += bool(coset.representative)
        try:
            larger = ring.bracket(a, b, c, x * h)
        except ExtforgeError:
            continue
        assert coset.representative * h in larger
    assert nonzero > 1


def test_a_long_fourfold_bracket_is_saved_and_verified(tmp_path, monkeypatch):
    texts = ["<h0, h1, h2, c0>", "<h0^2, h3^2, h1, h0>"]
    sphere = extforge.resolve("S_2", stem=18, max_s=6, store=tmp_path)
    assert sphere.eval(*texts, names=True) == ["d0", "e0"]
    set_last_short_stem(monkeypatch, 2)
    assert extforge.load(tmp_path).eval(*texts) == ["x_14_4_0", "x_17_4_0"]
    assert any("%20" in path for path in contents(tmp_path))
    verdict = extforge.verify(tmp_path, deep=True)
    assert verdict.problems == []
    assert "not checked" not in verdict.summary
    with pytest.raises(ExtforgeError, match=r"strictly defined: <x_0_1_0, .*> contains x_2_2_0"):
        sphere.eval("<h0, h1, h0, h1>")
