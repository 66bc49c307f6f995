"""The groups of motivic Ext: against published tables, the textbook, and two identities."""

import json
import random
from collections import Counter
from functools import cache

import plain
import plain_motivic
import pytest
from support import module, refusal, run, shared_rows, use_subalgebras

import extforge
from extforge import ExtforgeError, Module, ModuleError, resolve
from extforge.linalg.binary import columns, filtered
from extforge.resolution import rules

LAST_PUBLISHED_FILTRATION = 64


@cache
def motivic(name="S_2", max_t=100):
    return resolve(name, motivic=True, max_t=max_t)


def published(name, *keys):
    rows = shared_rows(f"data/beyond/{name}.csv")
    return {tuple(row[key] for key in keys[:-1]): row[keys[-1]] for row in rows}


def low(table):
    return {key: count for key, count in table.items() if key[1] <= LAST_PUBLISHED_FILTRATION}


def free_summands(ext):
    counts = Counter()
    for (n, s, _, order), count in ext.table().items():
        counts[n, s] += count * (order == 0)
    return +counts


def test_the_sphere_has_the_table_of_isaksen_wang_and_xu():
    summands = published("motivic-sphere-p2", "n", "s", "w", "tau_torsion", "count")
    assert low(motivic().table()) == low(summands)
    assert low(motivic().table(mod_tau=True)) == published("motivic-mod-tau-p2", *"nsw", "dim")


def test_the_first_summands_of_each_order():
    firsts = {key[3]: key[:3] for key in sorted(motivic().table(), reverse=True)}
    assert firsts == {0: (0, 0, 0), 1: (4, 4, 4), 2: (40, 9, 24), 3: (43, 9, 26)}


@pytest.mark.parametrize(
    ("name", "max_t"),
    [("S_2", 100), ("C2", 50), ("Ceta[-3]", 50), ("Joker", 40), ("C2 * C2", 36), ("ko", 90),
     ("tmf2", 110), ("tmf-mod-eta", 60), ("y1_2", 40)],
)  # fmt: skip
def test_the_free_summands_are_classical_ext(name, max_t):
    assert free_summands(motivic(name, max_t)) == resolve(name, max_t=max_t).table()


@pytest.mark.parametrize(("name", "halved", "max_t"), [("S_2", "S_2", 100), ("tmf2", "ko", 110)])
def test_the_part_with_no_odd_exponent_is_classical_ext_doubled(name, halved, max_t):
    table = motivic(name, max_t).table(mod_tau=True)
    doubled = {
        (2 * n + s, s, n + s): d for (n, s), d in resolve(halved, max_t=max_t // 2).table().items()
    }
    assert {(n, s, w): d for (n, s, w), d in table.items() if n + s == 2 * w} == doubled


@pytest.mark.parametrize("seed", range(10))
def test_random_modules_agree_with_the_textbook(seed):
    chance = random.Random(seed)
    made = plain.random_module(chance)
    weights = plain_motivic.random_weights(made, chance)
    fields = made.json() | {"weights": {f"x{t}_{i}": w for (t, i), w in weights.items()}}
    ours = resolve(fields, motivic=True, max_t=(max_t := made.bottom + 17), max_s=5)
    generators, dimension = plain_motivic.resolve(made, weights, max_t, 5)
    assert ours.table(mod_tau=True) == generators
    for n, s in {key[:2] for key in generators}:
        for w in range(min(weights.values()) - 1, max(weights.values()) + 10):
            assert ours.dimension(n, s, w) == dimension(n, s, w), (n, s, w)


def test_the_table_depends_on_no_subalgebra_and_no_cutting_of_matrices(monkeypatch):
    expected = motivic("C2", 50)
    monkeypatch.setattr(filtered, "_FEWEST_ROWS", 3)
    monkeypatch.setattr(columns, "_FEWEST_COLUMNS", 5)
    monkeypatch.setattr(columns, "_MOST_DENSE_BYTES", 1)
    assert resolve("C2", motivic=True, max_t=50).digest() == expected.digest()
    for profiles in [], [(1,), (2, 1)]:
        use_subalgebras(monkeypatch, profiles)
        assert resolve("C2", motivic=True, max_t=50).table() == expected.table()


def test_the_tower_can_be_left_out_of_the_rounds(tmp_path, monkeypatch):
    monkeypatch.setitem(rules._FIRST_STEM_WITHOUT_TOWER, rules.RULES_VERSION, 9)
    ours = resolve("S_2", motivic=True, max_t=56, store=tmp_path)
    assert ours.digest() != motivic().digest(max_t=56)
    assert ours.table() == {key: c for key, c in motivic().table().items() if sum(key[:2]) <= 56}
    assert extforge.verify(tmp_path, deep=True).problems == []


@pytest.mark.parametrize(
    "bounds", [{"stem": 22}, {"stem": 45, "max_s": 8}, {"max_t": 55, "max_s": 8}]
)
def test_a_range_has_only_final_bidegrees_and_all_that_were_asked_for(bounds, tmp_path):
    asked = resolve("S_2", motivic=True, store=tmp_path, **bounds)
    top = bounds.get("max_s", 23)
    for ext in asked, extforge.load(tmp_path):
        assert ext.table() == {
            k: c for k, c in motivic().table().items() if ext.is_computed(*k[:2])
        }
        assert ext.is_computed(bounds.get("stem", 47), top)
        with pytest.raises(ExtforgeError, match="outside the computed range"):
            ext.dimension(8, top + 1, 4)
        assert ext.unfinished == []


def test_the_cofibre_of_tau_is_ext_modulo_tau():
    for name, other in ("Ctau", "S_2"), ("Cτ * Ceta", "Ceta"):
        cofibre, mod_tau = resolve(name, max_t=40), motivic(other, 40).table(mod_tau=True)
        assert cofibre.table() == {(*key, 1): dim for key, dim in mod_tau.items()}
        assert cofibre.table(mod_tau=True) == mod_tau


def test_the_command_prints_both_tables(tmp_path):
    printed = run("resolve", "S_2", "--motivic", "--max-t", 8).stdout
    run("resolve", "S_2", "--motivic", "--max-t", 8, "--store", tmp_path)
    assert run("table", tmp_path).stdout == printed
    assert printed.splitlines()[0] == "n,s,w,tau_torsion,count"
    assert printed.splitlines()[-5:] == [
        "3,2,2,0,1",
        "3,3,3,0,1",
        "4,4,4,1,1",
        "6,2,4,0,1",
        "7,1,4,0,1",
    ]
    mod_tau = run("table", tmp_path, "--mod-tau").stdout.splitlines()
    assert (mod_tau[0], mod_tau[-4:-2]) == ("n,s,w,dim", ["4,4,4,1", "5,3,3,1"])
    assert "4,4,4,1,1,h1^4" in run("table", tmp_path, "--names").stdout
    assert "d g_2_2_0 = τ P(3) g_0_1_0 + P(2) g_1_1_0" in run("differentials", tmp_path).stdout
    resolve("S_2", stem=3, store=tmp_path / "classical")
    assert "not motivic" in refusal("table", tmp_path / "classical", "--mod-tau")


def weighted(*actions, **weights):
    return module({"x0": 0, "x2": 2}, *actions, weights=weights)


def test_tau_in_an_action_may_be_written_or_left_out():
    tables = [
        resolve(weighted(f"Sq2 x0 = {tau}x2", X0="0", x2=-1.0), motivic=True, max_t=12).table()
        for tau in ("", "tau^2 ", "τ^2*", r"\tau^{2} ")
    ]
    assert tables == tables[:1] * 4
    assert tables[0][1, 1, 1, 2] == 1


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (weighted("Sq2 x0 = x2", x0=0, x2=2), '"Sq2 x0 = x2", the sides are not homogeneous'),
        (weighted("Sq2 x0 = tau x2", x0=0, x2=1), "weight 1, but τ.1 x2 has weight 2"),
        (weighted("Sq2 x0 = x2", x0=0), "lacks the class x2"),
        (weighted(x0=0, x2=1, x3=1), '"x3" in "weights" is not in "gens"'),
        (weighted(x0=0, x2=0.5), "the weight of x2 must be an integer"),
        (weighted(x0=0, x2=99_999), "past the limit"),
        (module({"x0": 0}, weights=[0]), "must map the names"),
        (module({"x0": 0, "x2": 2}, "Sq2 x0 = tau x2"), 'needs the classes. "weights"'),
        (module({"x0": 0}, wieghts={"x0": 0}), 'did you mean "weights"'),
        (module({"x0": 3}, unstable=True), "cannot be unstable"),
        ("RP4", "the weight of x3 does not follow"),
        ("S_3", "only for p = 2"),
        ("tmf", "mmf"),
        ("C4", "cofiber"),
        ("Ctau * RP_inf", "needs a finite dimensional module"),
        ("Ctau * Ctau", "only one factor"),
        ("Ctau + C2", "every summand or none"),
    ],
)
def test_what_is_no_motivic_module_is_refused(source, words):
    with pytest.raises(ModuleError, match=words):
        resolve(source, motivic=True, max_t=5)


def test_constructions_carry_the_weights():
    cone = Module.finite({"a": 0, "b": 2}, ["Sq2 a = b"], weights={"a": 3, "b": 2})
    for made, weights in [
        (cone * Module("C2"), [3, 3, 2, 2]),
        (cone.dual(), [-2, -3]),
        (Module("C2") + cone, [0, 3, 0, 2]),
        (cone.cells(1), [2]),
        (cone.over("A(1)"), [3, 2]),
    ]:
        assert list(made.json()["weights"].values()) == weights
        assert json.dumps(made.json()) == json.dumps(Module(made.json()).json())
    with pytest.raises(ModuleError, match="not supported"):
        cone.quotient("b")
    assert resolve("mmf * C2", over="A(1)", max_t=9).table(mod_tau=True)[2, 1, 1] == 1


def test_a_range_past_the_limit_is_refused_at_once():
    with pytest.raises(ExtforgeError, match="needs every stem up to t = 401"):
        resolve("S_2", motivic=True, stem=200)


@pytest.mark.parametrize("weight", [65_530, -900_000])
def test_a_weight_on_the_bottom_class_moves_the_table(weight):
    moved = resolve(module({"x": 0}, weights={"x": weight}), motivic=True, max_t=30).table()
    assert moved == {
        (n, s, w + weight, k): c for (n, s, w, k), c in motivic("S_2", 30).table().items()
    }
