"""Sums, tensor products, submodules, induction and the spaces, in Python and as expressions."""

import json
import random

import plain_primes as slow
import pytest
from support import agree, cone, read_table, refusal, run, write_module

import extforge
from extforge import Module, ModuleError, resolve
from extforge.modules.lookup import find_spec
from extforge.modules.parsing import build_module


def identity(source):
    return build_module(find_spec(Module(source).json())).identity()


@pytest.mark.parametrize(
    ("typed", "same"),
    [
        ("skeleton(CP_inf, 4)", "Ceta[2]"),
        ("cells(HP_inf, 4, 8)", "Cnu[4]"),
        ("skeleton(CP(1, inf, p=3), 2) * S_3", "S_3[2]"),
        ("sub(CP(1, 3, p=3), x1)", "Calpha[2]"),
        ("skeleton(HP(1, inf, p=3), 12)", "dual(dual(HP(1, 3, p=3)))"),
        ("skeleton(BZ/3, 2)", "C3[1]"),
        ("skeleton(BZ(1, inf, p=2), 4)", "RP4"),
        ("skeleton(RP_1_4, 9)", "RP4"),
        ("dual(RP_3_9)", "skeleton(RP_-10_-4[1], 0)"),
        ("BG(1)", "C2"),
        ("BG(1, p=3)", "dual(C3[-1])"),
        ("BG(1, A(0))", "skeleton(A//A(0), 3)"),
        ("BG(1, A(1))", "skeleton(A//A(1), 7)"),
        ("BG(1, A2)", "skeleton(tmf, 15)"),
        ("quotient(C2_eta, x1)", "S_2"),
        ("quotient(C2_eta, Sq2 Sq1 x0)", "C2"),
        ("sub(RP4, Sq(0,1) x1)", "S_2[4]"),
        ("C2 ∧ Cη", "C2 * Ceta"),
        (" ( c2 + CETA[1] )[2] ", "C2[2] ⊕ Ceta[3]"),
        ("dual(induced(over(S_2, E(1)), A(1)))", "over(Ceta[-2], A(1))"),
    ],
)
def test_two_ways_to_one_module(typed, same):
    assert identity(typed) == identity(same)


@pytest.mark.parametrize("p", [2, 3])
@pytest.mark.parametrize("k", [2, 3, 5])
def test_a_brown_gitler_module_is_cyclic_and_has_the_dimensions_of_its_presentation(p, k):
    """Over p = 2 it is A/(χSq^i: i > k), which has a class for each monomial of weight ≤ k."""
    made = Module.brown_gitler(k, p=p)
    algebra, weights = slow.Algebra(p), {}
    for t in range(4 * k * p):
        for taus, xis in algebra.basis(t):
            weight = sum(p**i for i in taus) + sum(r * p**i for i, r in enumerate(xis, p > 2))
            weights[t] = weights.get(t, 0) + (weight <= k)
    assert made.dimensions(4 * k * p) == {t: count for t, count in weights.items() if count}
    assert resolve(made, stem=4 * k, max_s=0).table() == {(0, 0): 1}


@pytest.mark.parametrize(
    ("left", "right", "top"),
    [
        ("RP_-4_inf", "Joker", 14),
        ("j", "C2_eta", 18),
        ("A//A(1)", "CP_inf", 16),
        ("BZ(-3, inf, p=3)", "C3v1[1]", 24),
        ("induced(over(C3, E(1)))", "BZ/3", 19),
    ],
)
def test_an_infinite_tensor_product_has_the_skeleta_of_finite_ones(left, right, top):
    finite = f"skeleton({left}, {top + 5}) * skeleton({right}, {top + 5})"
    assert identity(f"skeleton({left} * {right}, {top})") == identity(f"skeleton({finite}, {top})")


@pytest.mark.parametrize(
    ("source", "algebra", "stem"),
    [
        ("C2 * Ceta", "A(2)", 30),
        ("RP_inf", "A(1)", 20),
        ("A//A(1)", "A(1)", 17),
        ("C3v1", "A(1)", 60),
        ("BZ/3", "E(1)", 24),
        ("C4", "A(1)", 16),
    ],
)
def test_change_of_rings(source, algebra, stem):
    sphere = f"S_{Module(source).json()['p']}"
    expected = resolve(f"{source} * over({sphere}, {algebra})", stem=stem)
    agree(resolve(f"induced(over({sphere}, {algebra})) * {source}", stem=stem), expected)
    if source != "C4":
        agree(resolve(f"induced(over({source}, {algebra}))", stem=stem), expected)


def test_tmf_of_y_is_one_line_with_its_d2(tmp_path):
    store = tmp_path / "y.zarr"
    run("resolve", "tmf ∧ C2 ∧ Cη", "--stem", 36, "--max-s", 10, "--store", store, ranks=2)
    assert "sound" in run("verify", "--deep", store).stdout
    rows = run("d2", store).stdout.splitlines()
    induced = resolve("induced(over(C2 * Ceta, A(2)))", stem=36, max_s=10)

    def places(pairs):
        return sorted({(x.rpartition("_")[0], y == "?") for x, y in pairs})

    ours = places(row.split(",") for row in rows[1:])
    assert ours == places(induced.d2())
    assert any(not is_unknown for _, is_unknown in ours)


def test_a_sum_of_any_types_has_the_sum_of_their_exts():
    parts = "RP_inf[2]", "j", "Joker[-1]"
    tables = [resolve(part, stem=16, max_s=6).table() for part in parts]
    expected = {at: sum(t.get(at, 0) for t in tables) for table in tables for at in table}
    total = Module(parts[0]) + Module(parts[1]) + Module(parts[2])
    assert resolve(total, stem=16, max_s=6).table() == expected
    assert resolve(json.loads(json.dumps(total.json())), stem=16, max_s=6).table() == expected


@pytest.mark.parametrize("made", ["sub(RP_inf, x1)", "quotient(tmf * C2, m_1_0)"])
def test_a_restriction_keeps_the_submodule_that_the_whole_algebra_generates(made):
    assert Module(made).over("A(0)").dimensions(20) == Module(made).dimensions(20)
    assert len(Module(made).dimensions(20)) > 4


def test_the_cells_of_a_space_from_a_degree_on_are_a_stunted_space():
    agree(resolve("cells(RP_inf, 3, inf)[2]", stem=20), resolve("RP_3_inf[2]", stem=20))
    agree(resolve("quotient(RP_0_inf, x0)[-1]", stem=20), resolve("RP_inf[-1]", stem=20))


@pytest.mark.parametrize(
    ("p", "t", "as_module", "other"),
    [
        (2, 1, "C2", "Joker[1]"),
        (2, 2, "Ceta", "RP_inf"),
        (3, 1, "C3", "C3v1[1]"),
        (3, 4, "Calpha", "BZ/3"),
        (3, 1, "C3", "BZ(-2, 5, p=3)"),
    ],
)
def test_a_cofibre_tensors_as_the_module_that_it_stands_for(p, t, as_module, other):
    agree(
        resolve(Module(cone(p, 1, t)) * Module(other), stem=12 * p),
        resolve(f"{as_module} * {other}", stem=12 * p),
    )


@pytest.mark.parametrize(
    ("cofibre", "other"), [("C4", "C2 * Ceta"), ("C2v14", "Ceta"), ("C9", "C3v1")]
)
def test_a_tensored_cofibre_equals_its_ext_with_dual_coefficients(cofibre, other):
    agree(
        resolve(f"{other} * {cofibre}", stem=26),
        resolve(cofibre, stem=26).with_coefficients(f"dual({other})"),
    )


def test_a_tensored_cofibre_is_extended_and_verified(tmp_path):
    store = tmp_path / "c.zarr"
    resolve("C4 * RP_inf", stem=8, store=store)
    longer = resolve(stem=20, store=store)
    assert longer.digest() == resolve("RP_inf * C4", stem=20).digest()
    verdict = extforge.verify(store, deep=True)
    assert not verdict.problems
    assert "1 map(s)" in verdict.summary


@pytest.mark.slow
def test_files_in_expressions(tmp_path):
    write_module(tmp_path / "my file (1).json", {"a": 0, "b": 2}, "Sq2 a = b")
    expected = run("resolve", "Ceta * C2", "--stem", 6).stdout
    assert run("resolve", '"my file (1).json" * C2', "--stem", 6, cwd=tmp_path).stdout == expected
    whole = run("resolve", "my file (1).json", "--stem", 6, cwd=tmp_path).stdout
    assert read_table(whole) == resolve("Ceta", stem=6).table()


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("C2 * C3", "the primes differ"),
        ("C2 *", "expected a module at the end"),
        ("dual(tmf)", "needs a finite dimensional module"),
        ("sub(C2, y)", '"y" is not in'),
        ("sub(tmf, m_8_4)", "there is no m_8_4"),
        ("skeleton(C2[3], 1)", "no class"),
        ("skeleton(RP_inf, 999999)", "past the limit"),
        ("BG(9999)", "past the limit"),
        ("C4 * C4", "only one factor"),
        ("C4 + C2", "can only be tensored"),
        ("BZ(1, 4)", "the prime"),
        ("wedge(C2)", "is none of"),
        ("(" * 99 + "C2", "nested"),
    ],
)
def test_a_wrong_expression_is_refused(typed, words):
    with pytest.raises(ModuleError, match=words):
        Module(typed)


def test_the_command_refuses_in_one_message():
    assert "no such file" in refusal("module", "check", "C2 * Cete")


def test_any_text_gives_a_module_or_one_message():
    chance = random.Random(18)
    words = "C2 RP_inf CP4 C3 C4 ko tmf * + ( ) [ ] , 1 -2 7 inf x1 x0 A(1) A// dual( sub( BG( RP("
    words = [*words.split(), "quotient(", "cells(", "skeleton(", "over(", "induced(", "p=3", '"']
    made = 0
    for _ in range(3000):
        try:
            made += bool(Module(" ".join(chance.choices(words, k=chance.randint(1, 6)))))
        except ModuleError as error:
            assert "\n" not in str(error)  # noqa: PT017
    assert made > 50
