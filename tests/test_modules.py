import json
import random
import re

import plain
import pytest
from support import module, shared, write_module

from extforge import ModuleError
from extforge.modules.finite import FiniteModule, adem_terms
from extforge.modules.library import LIBRARY
from extforge.modules.parsing import build_module
from extforge.modules.spec import find_spec
from extforge.records.binding import identity

CELLS = {"x0": 0, "x2": 2, "y2": 2}


def load(source):
    return identity(build_module(find_spec(source)))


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
        actions[a, source] = actions.get((a, source), frozenset()) ^ {target}
    changed = FiniteModule(base.names, base.degrees, actions)

    def composite(i, j, degree):
        return changed.square(j, degree).astype(int) @ changed.square(i, degree + j)

    holds = all(
        not ((composite(a, b, t) + sum(composite(i, j, t) for i, j in adem_terms(a, b))) % 2).any()
        for t in changed.cells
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
        ["Sq2\tx0 = x2", "Sq2 x0 = y2", "Sq1 x0 = 0"],
        ["Sq2 x0 = x2 + 2 x2 + 1*y2"],
    ],
)
def test_actions_as_people_type_them(actions):
    assert load(module(CELLS, *actions)) == load(module(CELLS, "Sq2 x0 = x2 + y2"))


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
        (module(CELLS, "P(0, 1) x0 = x2"), "expected one square"),
        (module({"ab": 0, "AB": 0, "c": 1}, "Sq1 Ab = c"), '"Ab" is not in "gens"'),
        (module(CELLS, 7), '"actions" must be a list of strings'),
        (module([0]), '"gens" must map'),
        (module({"x": 1.5}), "the degree of x must be an integer, not 1.5"),
        (module({"x": True}), "must be an integer, not true"),
        (module({"x y": 0}), "a name is one word"),
        (module({"x": 10**7}), "past the limit"),
        (module({"x": 0, "y": 513}), "past the limit of 512"),
        (module({f"x{i}": 0 for i in range(4097)}), "past the limit of 4096"),
        (module(CELLS, p=3), "p = 3 is not supported"),
        (
            module(CELLS, profile={"truncated": True, "p_part": [2, 1]}),
            '"profile" is not supported',
        ),
        (module(CELLS, cofiber={"s": 2, "t": 2, "idx": 0}), '"cofiber" is not supported'),
        (module(CELLS, cofibre={"s": 2, "t": 2, "idx": 0}), 'did you mean "cofiber"'),
        (module(CELLS, shfit=1), 'did you mean "shift"'),
        (module(CELLS, algebra=["adem"]), "only the Milnor basis"),
        (module(CELLS, type="real projective space"), "is not supported"),
        ({"p": 2}, 'the key "type" is missing'),
        ("S_2@adem", "only the Milnor basis"),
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


def test_mutated_files_give_a_module_or_a_message(tmp_path):
    chance, text, loaded = random.Random(0), json.dumps(LIBRARY["Joker"]), 0
    for _ in range(1500):
        at = chance.randrange(len(text))
        (tmp_path / "m.json").write_text(
            text[:at] + chance.choice('019-+=" ,x[{') + text[at + chance.randint(0, 2) :]
        )
        try:
            loaded += bool(load(tmp_path / "m.json"))
        except ModuleError as error:
            assert "m.json" in str(error)  # noqa: PT017
    assert 0 < loaded < 1500


def test_each_of_sseqs_files_loads_or_is_refused_as_unsupported():
    for path in shared("data/modules").glob("*.json"):
        fields = json.loads(path.read_text())
        if fields["p"] == 2 and "actions" in fields and not {"profile", "cofiber"} & set(fields):
            assert len(load(path)[0]) == len(fields["gens"])
        else:
            with pytest.raises(ModuleError, match="not supported"):
                load(path)
