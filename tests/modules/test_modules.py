import json
import random
import re

import plain
import pytest
from support import module, write_module

from extforge import ModuleError
from extforge.algebra.formula import Element
from extforge.modules.finite_adem import SquaresModule, adem_terms
from extforge.modules.library import built_in
from extforge.modules.lookup import ModuleName, find_spec, module_files
from extforge.modules.parsing import build_module

CELLS = {"x0": 0, "x2": 2, "y2": 2}


def load(source):
    return build_module(find_spec(source)).identity()


def presented(*relations, **fields):
    kind, gens = "finitely presented module", {"x": 0, "y": 1}
    return {"p": 2, "type": kind, "gens": gens, "adem_relations": list(relations)} | fields


def projective(**fields):
    return {"p": 2, "type": "real projective space", "min": 1} | fields


def over(*powers, **fields):
    return {"p_part": list(powers), "truncated": True} | fields


def test_adem_relations_agree_with_milnors_formula():
    for b in range(1, 14):
        for a in range(1, 2 * b):
            right = set()
            for i, j in adem_terms(a, b):
                right ^= plain.multiply((i,), plain.trim([j]))
            assert right == plain.multiply((a,), (b,))


@pytest.mark.parametrize("seed", range(60))
def test_the_few_relations_tried_decide_as_all_would(seed):
    chance = random.Random(seed)
    base = build_module(find_spec(plain.random_module(chance).json()))
    choices = [
        (2**k, source, target)
        for source, degree in enumerate(base.degrees)
        for k in range(4)
        for target in base.classes(degree + 2**k)
    ]
    actions = dict(base.actions)
    for a, source, target in chance.sample(choices, min(1, len(choices))):
        key = Element((a,)), source
        actions[key] = dict.fromkeys({*actions.get(key, ())} ^ {target}, 1)
    changed = SquaresModule(base.profile, base.names, base.degrees, actions)

    def composite(i, j, degree):
        return changed.square(j, degree).astype(int) @ changed.square(i, degree + j)

    holds = all(
        not ((composite(a, b, t) + sum(composite(i, j, t) for i, j in adem_terms(a, b))) % 2).any()
        for t in changed.classes_by_degree
        for b in range(1, 10)
        for a in range(1, 2 * b)
    )
    try:
        changed.check_relations()
    except ModuleError:
        assert not holds
    else:
        assert holds


@pytest.mark.parametrize(
    "actions",
    [
        ["Sq^2 x0=x2+y2"],
        ["  sq2   X0 =  y2 + x2 "],
        ["P2 x0 = x2 - y2"],
        ["P(2) x0 = -x2 + 3 y2"],
        ["Sq2\tx0 = x2 + y2", "Sq1 x0 = 0", "Sq1 x0 = 0"],
        ["Sq2 x0 = x2 + 2 x2 + 1*y2"],
        ["Sq^{2}x0 = x2 − y2", "Sq1 Sq1 x0 = 0", "Sq9999 x0 = 0"],
    ],
)
def test_actions_as_people_type_them(actions):
    assert load(module(CELLS, *actions)) == load(module(CELLS, "Sq2 x0 = x2 + y2"))


def test_odd_actions_and_relations_as_people_type_them():
    cells = {"b": 0, "p1": 1, "y": 5}
    clean = load(module(cells, "Q_0 b = 2 p1", "P(1) p1 = y", p=3))
    assert load(module(cells, "β b=-p1", "P^1 p1 = 4y", "Q_1 b = -y", "P1 b b = 2 y", p=3)) == clean
    clean = load(presented("P(3) x + P(0, 1) x + P(2) y"))
    for typed in ("Sq2 Sq1 x + Sq2 y", "sq^2sq^1 X=Sq2 y", "Sq3 x + Q_1 x - Sq2 y = 0"):
        assert load(presented(typed)) == load(presented(typed, algebra=["adem"])) == clean


def test_a_generator_that_a_relation_determines_is_removed():
    assert load(presented("y + Sq1 x", "Sq2 y")) == load(presented("Sq2 Sq1 x", gens={"x": 0}))


def test_names_may_hold_signs():
    odd = module({"x-2": 0, "x-2+y": 2, "2": 2}, "Sq2 x-2 = x-2+y + 2")
    assert load(odd) == load(module(CELLS, "Sq2 x0 = x2 + y2"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(encoding, tmp_path):
    fields = {"P": "2", "Type": "Finite Dimensional  Module", " gens": {"x0": 0.0, "x1": "1"}}
    text = json.dumps(
        fields | {"Actions": ["b x0 = x1"], "profile": None, "comment": "mine"}, indent=1
    )
    (tmp_path / "m.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert load(tmp_path / "m.json") == load("C2") == load(" c2 @ Milnor")


def test_names_are_sought_as_in_sseq(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "steenrod_modules").mkdir()
    write_module(tmp_path / "steenrod_modules" / "C2.json", {"x": 5}, shift=1)
    assert load("C2[-2]") == load("S_2[4]")
    write_module(tmp_path / "C2.json", {"x": 3})
    assert load("C2") == load("C2.json[0]") == load("S_2[+3]")
    write_module(tmp_path / "a[1]@b.json", {"x": 9})
    assert load("a[1]@b.json") == load("S_2[9]")
    assert load("a[1]@b.json[1]") == load("S_2[10]")


def test_a_derived_square_may_be_stated_if_it_is_right():
    question = {"x0": 0, "x2": 2, "x3": 3}, "Sq2 x0 = x2", "Sq1 x2 = x3"
    assert load(module(*question, "Sq3 x0 = x3")) == load(module(*question))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (module({"a": 0, "b": 1, "c": 2}, "Sq1 a = b", "Sq1 b = c"), "Sq1 Sq1 = 0 fails on a"),
        (
            module({"a": 0, "b": 2, "c": 4}, "Sq2 a = b", "Sq2 b = c"),
            "Sq2 Sq2 = Sq3 Sq1 fails on a",
        ),
        (module({"x0": 0, "x3": 3}, "Sq3 x0 = x3"), "Sq3 x0 follows from"),
        (module(CELLS, "Sq1 x0 = x2"), "x2 is in degree 2, but the left side is in degree 1"),
        (module(CELLS, "Sq2 x0 = z"), '"z" is not in "gens"'),
        (module(CELLS, "Sq2 x1 = x2"), '"x1" is not in "gens"'),
        (module(CELLS, "Sq2 x0 = x2 y2"), 'expected + before "y2"'),
        (module(CELLS, "Sq2 x0 = x2 +"), "a class is missing"),
        (module(CELLS, "Sq2 x0 ="), "a class is missing"),
        (module(CELLS, "Sp2 x0 = x2"), "expected an operation"),
        (module({"ab": 0, "AB": 0, "c": 1}, "Sq1 Ab = c"), '"Ab" is not in "gens"'),
        (module(CELLS, 7), '"actions" must be a list of strings'),
        (module([0]), '"gens" must map'),
        (module({"x": 1.5}), "the degree of x must be an integer, not 1.5"),
        (module({"x": True}), "must be an integer, not true"),
        (module({"x y": 0}), "a name is one word"),
        (module({"x": 10**7}), "past the limit"),
        (module({"x": 0, "y": 513}), "past the limit of 512"),
        (module({f"x{i}": 0 for i in range(4097)}), "past the limit of 4096"),
        (module(CELLS, p=9), "p = 9 is not a prime"),
        (module(CELLS, p=1), "p = 1 is not a prime"),
        (module(CELLS, p=10**17 + 3), "past the limit"),
        (module({"a": 0, "b": 1, "c": 2}, "b a = b", "b b = c", p=5), "b b = 0 fails on a"),
        (
            module(
                {f"x{i}": 4 * i for i in range(4)}, *(f"P1 x{i} = x{i + 1}" for i in range(3)), p=3
            ),
            "P1 P2 = 0 fails on x0",
        ),
        (module({"a": 0, "b": 972}, "P243 a = b", p=3), "past the limit of 500"),
        (module(CELLS, profile=over(2)), "it has P(2) and P(1), but not P(0, 1)"),
        (module(CELLS, p=3, profile=over(1, q_part=1)), "it has P(1) and Q_0, but not Q_1"),
        (module(CELLS, profile={"p_part": [2, 1]}), 'needs "truncated"'),
        (module(CELLS, profile=over(1, ppart=[1])), 'key "ppart" is unknown'),
        (module(CELLS, profile=over(-1)), "an entry outside"),
        (module(CELLS, profile="A(x)"), '"A(x)" names no algebra'),
        (module(CELLS, "Sq2 x0 = x2", profile=over(1, 1)), "Sq2 is not in E(1)"),
        (presented("Sq2 x + Sq2 y"), "different degrees: 2, 3"),
        (presented("Sq2 z"), '"z" is not in "gens"'),
        (presented("Sq200 Sq100 x"), "past the limit of 128"),
        (presented("Sq1 " * 99 + "x"), "past the limit of 32"),
        (presented(milnor_relation=[]), 'did you mean "milnor_relations"'),
        (presented(actions=[]), '"actions" has no meaning'),
        (projective(maximum=4), 'did you mean "max"'),
        (projective(max=0), '"max" is 0, below'),
        (projective(p=3), "needs p = 2"),
        (projective(clear_bottom=True), "over A(2), but not over A"),
        (module(CELLS, cofiber={"s": 2, "t": 2}), "must have the keys s, t and idx"),
        (module(CELLS, cofiber={"s": 2, "t": 1, "idx": 0}), "needs 1 <= s <= t"),
        (projective(cofiber={"s": 2, "t": 2, "idx": 0}), "needs a finite dimensional module"),
        (module(CELLS, cofibre={"s": 2, "t": 2, "idx": 0}), 'did you mean "cofiber"'),
        (module(CELLS, shfit=1), 'did you mean "shift"'),
        (module(CELLS, algebra=["serre"]), "must list milnor or adem"),
        (module(CELLS, type="finite module"), '"finite module" is unknown'),
        ({"p": 2}, 'the key "type" is missing'),
        ("S_4", "not a prime"),
        ("RP_imf", 'did you mean "RP_inf"'),
        ("S_2@serre", "must be milnor or adem"),
        ("S_2[3", "not closed"),
        ("S_2[x]", "must be an integer"),
        ("nowhere", "there is no such file"),
        ("x" * 5000, "there is no such file"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_refusals_name_the_offender(source, message):
    with pytest.raises(ModuleError, match=re.escape(message)):
        load(source)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not JSON"),
        (b'{"p": 2,\n}', "line 2"),
        (b"\xff\x00\xfe", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b"[]", "one JSON object"),
        (b'{"gens": {"x": 0, "x": 1}}', '"x" is given twice'),
    ],
    ids=range(6),
)
def test_broken_files_are_refused(data, message, tmp_path):
    (tmp_path / "m.json").write_bytes(data)
    with pytest.raises(ModuleError, match=message):
        load(tmp_path / "m.json")


@pytest.mark.parametrize("name", ["Joker", "C3v1", "j", "tmf_RP", "tmf-mod-eta"])
def test_mutated_files_give_a_module_or_a_message(name, tmp_path):
    chance, text, loaded = random.Random(0), json.dumps(built_in(name)), 0
    for _ in range(600):
        at = chance.randrange(len(text))
        (tmp_path / "m.json").write_text(
            text[:at] + chance.choice('0139-+=" ,xb[{') + text[at + chance.randint(0, 2) :]
        )
        try:
            loaded += bool(load(tmp_path / "m.json"))
        except ModuleError as error:
            assert "m.json" in str(error)  # noqa: PT017
    assert 0 < loaded < 600


def test_a_name_with_a_folder_is_never_sought_in_the_working_folder(tmp_path, monkeypatch):
    cnu, job = load("Cnu"), tmp_path / "job"
    job.mkdir()
    monkeypatch.chdir(tmp_path)
    write_module(tmp_path / "Cnu.json", {"x": 5})
    write_module(tmp_path / "stray.json", {"x": 5})
    write_module(job / "mine.json", {"x": 3})
    assert load(ModuleName("Cnu", job)) == cnu != load("Cnu")
    assert load(ModuleName("mine[1]", job)) == load("S_2[4]")
    assert module_files(ModuleName("mine[1]", job)) == [job / "mine.json"]
    assert module_files(ModuleName("Cnu * mine", job)) == [job / "mine.json"]
    with pytest.raises(ModuleError, match="no such file"):
        load(ModuleName("stray.json", job))


def test_a_chart_hides_no_module_but_a_broken_module_is_an_error(tmp_path, monkeypatch):
    c2 = load("C2")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "C2.json").write_text('{"header": {}, "nodes": {}, "edges": []}')
    assert load("C2") == c2
    with pytest.raises(ModuleError, match="a chart for SeqSee"):
        load("C2.json")
    for broken in ('{"p": 2, "gens": {', '{"gens": {"x": 0}}'):
        (tmp_path / "C2.json").write_text(broken)
        with pytest.raises(ModuleError, match=r"not JSON|is missing"):
            load("C2")
