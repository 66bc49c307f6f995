"""Maps are read as people type them, and checked over the whole of both modules."""

import itertools
import random
import re

import numpy as np
import plain_primes as slow
import pytest

import extforge
from extforge import ExtforgeError, Module
from extforge.algebra.formula import elements
from extforge.ext.map_text import parse_map
from extforge.ext.names import Vocabulary
from extforge.modules.lookup import find_spec
from extforge.modules.parsing import build_module

HIGH_CELL = Module.finite({"lo": 0, "hi": 8}, "Sq8 lo = hi")
RP = Module.projective_space


def induced(source, target, text, stem=5, max_s=3, **options):
    ours, theirs = (
        extforge.resolve(m, stem=stem, max_s=max_s, **options) for m in (source, target)
    )
    return list(ours.induced_map(theirs, text))


def is_identity(rows, module, stem=5):
    count = sum(extforge.resolve(module, stem=stem, max_s=3).table().values())
    return len(rows) == count and all(left == right for left, right in rows)


@pytest.mark.parametrize(
    ("source", "target", "text", "message"),
    [
        ("S_2", HIGH_CELL, "x0 -> lo", "Sq8 x0 is zero but would go to hi"),
        ("S_2", HIGH_CELL, "x_0_0_0", "Sq8 x0 is zero but would go to hi"),
        ("S_2", RP(64).shift(-64), "x0 -> x64", "Sq64 x0 is zero"),
        ("S_2", "A-mod-Sq1-Sq2-Sq4", "x0 -> x0", "Sq8 x0 is zero"),
        (Module.presented({"x": 0}, "Sq8 x"), HIGH_CELL, "x -> lo", "Sq8 x is zero"),
        (Module.presented({"x": 0}, "Sq12 x"), "A-mod-Sq1-Sq2", "x -> x0", "Sq12 x is zero"),
        ("j", "j", "x0 -> x0", "Sq8 x0 + Sq1 x7 is zero"),
        ("RP_inf", RP(1, 8), "x1 -> x1; x3 -> x3", "(n, s) = (7, 1)"),
        (RP(1, 8), "RP_inf", "x1 -> x1; x3 -> x3; x7 -> x7", "Sq2 x7 is zero"),
        ("RP_inf", RP(33).shift(-32), "x1 -> x33; x3 -> x35", "wherever higher generators go"),
        ("RP_inf", Module.presented({"x": 5}), "x5 -> x", "make that of x5 0"),
        (HIGH_CELL, HIGH_CELL, "lo -> lo; hi -> 0", "make that of hi hi"),
        ("S_2", "Ceta", "h0^2 x_0_0_0 -> x2; h0 -> x0", "change degrees differently"),
        ("S_2", HIGH_CELL, "h0 -> lo", "checking that the map is one needs (n, s) = (7, 2)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_fails_above_the_range_is_refused(source, target, text, message):
    with pytest.raises(ExtforgeError, match=re.escape(message)):
        induced(source, target, text)


@pytest.mark.parametrize(
    ("module", "text"),
    [
        (Module.finite({"lo": 0, "far": 12}), "lo -> lo; far -> far"),
        (Module.presented({"lo": 0, "far": 900}, "Sq1 lo"), "lo -> lo; far -> far"),
        (Module.presented({"x": 0, "y": 9}, "y + Sq6 Sq3 x"), "x -> x; y -> y"),
        (HIGH_CELL, "lo -> lo; hi -> hi"),
        ("j", "x0 -> x0; x7 -> x7"),
        ("RP_inf", "x1 -> x1; x3 -> x3"),
        ("RP_inf", "x1 -> x1; x3 -> x3; x7 -> x7; x12 -> x12"),
        ("tmf_sm_RP_inf", "x1 -> x1; x3 -> x3"),
        (RP(1, 20), "x1 -> x1; x3 -> x3; x7 -> x7; x15 -> x15"),
        (Module("A-mod-Sq1-Sq2").over("A(1)"), "x0 -> x0; m_4_0 -> m_4_0"),
        ("C3v1", "x0 -> x0; x6 -> x6"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_identity_may_name_classes_above_the_range(module, text):
    assert is_identity(induced(module, module, text), module)


def test_one_unnamed_map_goes_into_its_own_store_and_into_a_copy(tmp_path):
    ours, copy = (extforge.resolve("C2", stem=5, store=tmp_path / name) for name in "ab")
    rows = [list(ours.induced_map(target, "x0 -> x0")) for target in (ours, copy, ours)]
    assert rows[0] == rows[1] == rows[2] != []
    assert extforge.verify(tmp_path / "a").problems == []


def test_maps_of_finite_modules_into_infinite_ones():
    assert induced("S_2", RP(0), "x0 -> x0")[0] == ("x_0_0_0", "x_0_0_0")
    assert induced("S_2", "A-mod-Sq1-Sq2", "x0 -> x0", over="A(1)")[0] == ("x_0_0_0", "x_0_0_0")


@pytest.mark.parametrize("seed", range(12))
def test_a_map_is_accepted_just_if_it_commutes_with_every_operation(seed):
    chance, algebra = random.Random(seed), slow.Algebra([2, 2, 3][seed % 3])
    fields = slow.random_module(algebra, chance).finite_json()
    m, p = build_module(find_spec(fields)), fields["p"]
    ext = extforge.resolve(fields, stem=m.bottom, max_s=1)
    for changes in range(6):
        f = {t: np.eye(len(classes), dtype=int) for t, classes in m.classes_by_degree.items()}
        for matrix in chance.choices(list(f.values()), k=min(changes, 2)):
            matrix[chance.randrange(len(matrix)), chance.randrange(len(matrix))] += 1
        commutes = all(
            not ((f[t] @ m.operation(a, t) - m.operation(a, t) @ f[u]) % p).any()
            for t, u in itertools.combinations(f, 2)
            for a in elements(m.profile, u - t)
        )
        text = "; ".join(
            f"{m.names[x]} -> "
            + " + ".join(f"{c} {m.names[y]}" for y, c in zip(classes, row, strict=True))
            for t, classes in m.classes_by_degree.items()
            for x, row in zip(classes, f[t], strict=True)
        )
        try:
            ext.induced_map(ext, text)
        except ExtforgeError:
            assert not commutes
        else:
            assert commutes


@pytest.mark.parametrize(("x", "survives"), [("h0", False), ("h1", False), ("h2", True)])
def test_a_cocycle_is_checked_however_small_the_targets_range(x, survives):
    """The class x on the bottom cell of the cone of h3 is a cocycle just if h3·x = 0."""
    sphere, cone = extforge.resolve("S_2", stem=12), extforge.resolve(HIGH_CELL, stem=0, max_s=0)
    if survives:
        assert list(sphere.induced_map(cone, x)) == [("x_0_0_0", "x_3_1_0")]
    else:
        with pytest.raises(ExtforgeError, match="no cocycle"):
            sphere.induced_map(cone, x)


@pytest.mark.parametrize(
    "text",
    [
        "# the identity; of C2\nx0 -> x0",
        "\ufeff  X0->X0  \r\n\r\nx1 -> X1# top, cell\r\n",
        "x0 -> x0 # and x1 -> 0\rx1 -> x1;",
        "X_0_0_0",
    ],
)
def test_maps_as_people_type_them(text):
    assert is_identity(induced("C2", "C2", text), "C2")


def test_classes_of_ext_in_any_letter_case():
    for text in ("PH1 -> X0", "ph1"):
        assert induced("S_2", "S_2", text, 10, 6)[0] == ("x_0_0_0", "x_9_5_0")


def test_a_name_may_hold_the_sign_of_a_comment():
    wedge = Module.finite({"a#0": 0, "a#1": 0, "#": 1, "a": 2, "A": 2})
    text = "a#0 -> A#0 #first\nA#1 -> a#1#second\n# -> #\na -> a#10\nA -> A"
    assert is_identity(induced(wedge, wedge, text), wedge)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing", "expected lines"),
        ("x0 -> x0; x1", "must have an arrow"),
        ("x0 ->", "a class on each side"),
        ("x9 -> x0", '"x9" is no class of the source'),
        ("x0 -> x0; X0 -> x0", "given twice"),
        ("x0 -> y", '"y" is not in'),
        ("x0 -> x0; x1 -> x0", "change degrees differently"),
    ],
)
def test_bad_maps_are_refused_without_a_resolution(text, message):
    moore = build_module(find_spec("C2"))
    with pytest.raises(ExtforgeError, match=re.escape(message)):
        parse_map(text, Vocabulary(moore), moore, "C2")
