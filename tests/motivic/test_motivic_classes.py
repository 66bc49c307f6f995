"""Products, brackets and the inversion of τ in motivic Ext."""

import random
from functools import cache
from itertools import product

import pytest
from support import module, refusal, run, shared_rows

import extforge
from extforge import ExtforgeError, resolve
from extforge.ext.standard_names import _MOTIVIC

TAU_ETA = module({"x0": 0, "x2": 2}, "Sq2 x0 = tau x2", weights={"x0": 1, "x2": 1})


@cache
def motivic(name="S_2", max_t=56):
    return resolve(TAU_ETA if name == "tau eta" else name, motivic=True, max_t=max_t)


def classes(ext, max_t, least_s=0):
    """List each basis class, and its first multiple by τ if that is not zero."""
    places = {(n, s, w - k) for n, s, w, _ in ext.table() for k in (0, 1)}
    kept = (at for at in sorted(places) if sum(at[:2]) <= max_t and at[1] >= least_s)
    return [x for at in kept if at[0] or at[1] < 5 for x in ext.basis(*at)]


@pytest.mark.parametrize(
    ("left", "right"),
    [("h0^2 h2", "tau h1^3"), ("h2^3", "h1^2 h3"), ("c0^2", "h1^2 d0"), ("h2 d0", "h0 e0"),
     ("d0 τg", "τ e0^2"), ("(Ph1)^2", "h1 P2h1"), ("h0 j", "h2 i"), ("<h0, h1, h0>", "τ h1^2"),
     ("<h1, h0, h1>", "h0 h2"), ("<h1, h0^4, h3>", "Ph1"), ("<tau, h1^4, h4>", "τg"),
     ("<h4, h1^4, tau>", "τg"), ("<h2, h1, h2>", "h1 h3")],
)  # fmt: skip
def test_the_published_relations_hold(left, right):
    assert motivic()[left] == motivic()[right] != 0


def test_classes_have_weights_and_tau_lowers_them():
    S = motivic()
    tau, h0, h1, h2 = (S[name] for name in ("τ", "h0", "h1", "h2"))
    assert [x.w for x in (tau, h0, h1, h2, tau**3 * S["c0"])] == [-1, 0, 1, 2, 2]
    assert h0**2 * h2 == tau * h1**3 != h1**3
    assert (repr(h0**2 * h2), repr(tau**2), repr(S["d0"] * S["c0"])) == (
        "τ h1^3",
        "τ^2",
        "x_22_7_0",
    )
    assert (bool(h1**20), bool(tau * h1**4)) == (True, False)
    assert S.eval("h0^2 h2", "τ h1^4") == ["τ x_3_3_0", "0"]
    assert resolve("S_2", stem=3)["h1"].w is None
    with pytest.raises(ExtforgeError, match=r"weight 2 and .* weight 3"):
        S["h0^2 h2 + h1^3"]
    assert S["(τg)^2"].w == 22
    with pytest.raises(ExtforgeError, match="ambiguous"):
        S["τg^2"]
    with pytest.raises(ExtforgeError, match="only of motivic Ext"):
        resolve("S_2", stem=3)["tau h1"]
    with pytest.raises(ExtforgeError, match="motivic class and a classical one"):
        resolve("S_2", stem=3)["h1"] * h1
    with pytest.raises(ExtforgeError, match="--max-t 58"):
        h1**29


def test_each_standard_name_is_a_free_generator_of_the_published_table():
    rows = shared_rows("data/beyond/motivic-sphere-p2.csv")
    free = {(row["n"], row["s"], row["w"]) for row in rows if row["tau_torsion"] == 0}
    S, classical = motivic(), resolve("S_2", max_t=56)
    f = S.invert_tau(classical)
    for name, place in _MOTIVIC.items():
        assert (S[name].n, S[name].s, S[name].w) == place in free
        assert f(S[name]) == classical[name.removeprefix("τ")]


@pytest.mark.parametrize("name", ["S_2", "C2", "tau eta", "tmf2"])
def test_inverting_tau_respects_products_and_brackets(name):
    ext, chance = motivic(name, 40), random.Random(0)
    ring_name = name if name == "tmf2" else "S_2"
    ring = motivic(ring_name, 40)
    classical = resolve(TAU_ETA if name == "tau eta" else name, max_t=40)
    f, g = ext.invert_tau(classical), ring.invert_tau(resolve(ring_name, max_t=40))
    xs, ys, nonzero = classes(ext, 24), classes(ring, 16), 0
    for y, x in chance.sample([*product(ys, xs)], 150):
        assert f(y * x) == g(y) * f(x)
    small = classes(ring, 8, 1)
    for a, b, x in chance.sample([*product(small, small, classes(ext, 20))], 200):
        if not (a * b or b * x):
            coset = ext.bracket(a, b, x)
            assert f(coset.representative) in classical.bracket(g(a), g(b), f(x))
            nonzero += 0 not in coset
    assert nonzero > 2


@pytest.mark.parametrize("name", ["S_2", "Ctau", "tau eta", "Ctau * C2"])
def test_products_are_associative_and_brackets_juggle(name):
    ext, chance, juggled = motivic(name, 40), random.Random(1), 0
    ring = ext if name == "Ctau" else motivic("S_2", 40)
    ys, xs = classes(ring, 11), classes(ext, 18)
    for a, b, x in chance.sample([*product(ys, ys, xs)], 100):
        assert (a * b) * x == a * (b * x) == b * (a * x)
    triples = [("h0", "h1", "h0"), ("h1", "h0", "h1"), ("h2", "h1", "h2"), ("h1", "h2", "h1")]
    triples += [] if "Ctau" in name else [("tau", "h1^4", "h2"), ("h2", "h1^4", "tau")]
    for a, b, c in ([ring[word] for word in triple] for triple in triples):
        left = ring.bracket(a, b, c)
        for x in (x for x in classes(ext, 17) if not c * x):
            right = ext.bracket(b, c, x)
            sums = {(value := a * right.representative) + left.representative * x}
            for z in [y * x for y in left.indeterminacy] + [a * z for z in right.indeterminacy]:
                sums |= {y + z for y in sums}
            assert 0 in sums
            juggled += bool(value)
    assert juggled


def test_the_cofibre_of_tau_has_the_products_of_classical_ext_doubled():
    C, S = motivic("Ctau"), resolve("S_2", max_t=28)
    places = [(n, s) for (n, s), dim in S.table().items() if dim == 1 and s]
    double = {at: C.basis(2 * at[0] + at[1], at[1], sum(at))[0] for at in places}
    for a, b in product(places, repeat=2):
        if a <= b and sum(a) + sum(b) <= 28:
            assert bool(double[a] * double[b]) == bool(S.basis(*a)[0] * S.basis(*b)[0]), (a, b)
    assert not C["tau"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["S_2", "Ctau", "C2"])
def test_long_maps_give_what_short_ones_do(name, tmp_path):
    short, long = motivic(name, 30), resolve(name, motivic=True, max_t=30, store=tmp_path)
    for ask in (
        lambda ext, **given: ext.products(["c0", "τ h1 h3"], **given),
        lambda ext, **given: ext.massey("h3", "h0^4", **given),
    ):
        assert list(ask(long, save_maps=True)) == list(ask(short))
        assert any("x_" in row[2 + (len(row) > 3)] for row in ask(short))
    verdict = extforge.verify(tmp_path, deep=True)
    assert verdict.problems == []
    assert "the equations of" in verdict.summary
    assert "but not at" not in verdict.summary


def test_the_tables_agree_with_single_answers():
    S = motivic("S_2", 30)
    every = S.products(all=True, in_range=True)
    hopf = {f"x_{2**i - 1}_1_0" for i in range(5)}
    assert sorted(S.products(in_range=True)) == sorted(row for row in every if row[0] in hopf)
    for left, right, value in list(every)[::7]:
        assert S[left] * S[right] == S[value]
    assert {("h1", "h1^14", "h1^15"), ("h1", "h1^15", "?")} <= {*S.products("h1", names=True)}
    rows = S.massey("h0", "h1", names=True)
    assert ("h0", "h1", "τ h1^3", "0", "0") in rows
    assert ("h0", "h1", "h0", "τ h1^2", "0") in rows
    assert not any(row[2] == "h1^3" for row in rows)


def test_the_commands_answer_on_ranks_and_keep_names(tmp_path):
    own, classical = tmp_path / "m.zarr", tmp_path / "s.zarr"
    resolve("S_2", motivic=True, max_t=26, store=own)
    resolve("S_2", max_t=20, store=classical)
    printed = run("eval", own, "r = tau^2 c0", "h1 r", "h1^2 r", "--names", ranks=2).stdout
    assert printed.splitlines() == ["r", "τ^2 h1 c0", "0"]
    assert extforge.load(own)["r"].w == 3
    assert "another class" in refusal("eval", own, "r = c0")
    rows = run("invert-tau", own, classical, "--names", ranks=2).stdout.splitlines()
    assert {"h1^3,h0^2 h2", "e0,?", "d0,d0"} <= {*rows}
    assert not any(row.startswith("h1^4,") for row in rows)
    assert "no motivic" in refusal("invert-tau", classical, classical)
    assert extforge.verify(own, deep=True).problems == []


@pytest.mark.parametrize(
    "ask",
    [
        lambda S: S.d2(), lambda S: S.ring(), lambda S: S.adams(), lambda S: S.squares(0),
        lambda S: S.root_invariants(), lambda S: S.yoneda("h1"),
        lambda S: S.with_coefficients("C2"),
        lambda S: S.induced_map(S, "h1"), lambda S: S.long_exact_sequence("x0"),
        lambda S: S["h1"].kernel(3, 1), lambda S: S["h1^2"] / S["h1"], lambda S: S.chart(page=3),
        lambda S: S.bracket("h0", "h1", "h2", "h1"), lambda S: S.products(secondary=True),
        lambda S: resolve("S_2", stem=3).induced_map(S, "x0 -> x0"), lambda S: S["h1"].decompose(),
        lambda S: S.differentials(basis="adem"), lambda S: S.transfer(S),
    ],
)  # fmt: skip
def test_what_motivic_ext_lacks_is_refused(ask):
    with pytest.raises(ExtforgeError, match=r"motivic|transfer"):
        ask(motivic("S_2", 30))
