"""Keys and lines of a module file that must be honoured or refused, and stores that have them."""

import json
import re

import pytest
from support import module, run, shared, write_module

import extforge
from extforge import Module, ModuleError
from extforge.modules.library import LIBRARY
from extforge.modules.lookup import find_spec
from extforge.modules.parsing import build_module
from extforge.modules.spec import ModuleSpec

MOORE = {"x0": 0, "x1": 1}
TWICE = module(MOORE, "Sq1 x0 = x1", "Sq1 x0 = x1")


def load(source, over=None):
    return build_module(find_spec(source, over)).identity()


def table(source, stem=12, **options):
    return extforge.resolve(source, stem=stem, max_s=5, **options).table()


def two_lists(milnor, adem, p=2):
    fields = {"p": p, "type": "finitely presented module", "gens": {"x": 0}}
    return fields | {"milnor_relations": milnor, "adem_relations": adem}


def test_the_key_over_restricts_as_the_option_does(tmp_path):
    assert table(module({"x": 0}, over="A(1)")) == table("ko") != table("S_2")
    for name in ("Joker", "j", "RP_inf"):
        (path := tmp_path / "m.json").write_text(json.dumps(Module(name).json() | {"Over": "a(2)"}))
        assert (
            load(f"{path}[3]") == load(f"{name}[3]", "A(2)") == load(Module(path).shift(3).json())
        )
        assert load(path, "E(1)") == load(name, "E(1)")
        with pytest.raises(ModuleError, match=r"over A\(2\), which does not contain A\(3\)"):
            load(path, "A(3)")


@pytest.mark.parametrize(
    "more",
    [
        {"unstable": False, "secondary_actions": [], "over": None, "generic": False},
        {"comment": "Sq1 x0 = x1", "year": 2020, "tags": ["a"], "_shift": 3, "file_name": "a.json"},
        {"colour": "red", "owner": "me", "adem_relations": []},
    ],
)
def test_labels_and_empty_keys_change_nothing(more):
    assert load(module(MOORE, "Sq1 x0 = x1") | more) == load("C2")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("secondary_actions", ["[Sq1|Sq1] x0 = x1"]),
        ("unstable", "perhaps"),
        ("stable", False),
        ("generic", True),
        ("suspension", 3),
        ("dual", True),
        ("smash", "Ceta"),
        ("ring", "A(1)"),
        ("basis", "adem"),
        ("algebra", ["milnor", "A(1)"]),
        ("relations", ["Sq1 x0"]),
        ("adem_relations", ["Sq1 x0"]),
        ("max", 0),
        ("restricted_to", "A(1)"),
    ],
)
def test_a_key_that_may_change_the_answer_is_refused_by_name(key, value):
    with pytest.raises(ModuleError, match=f'"{key}"'):
        load(module(MOORE) | {key: value})


@pytest.mark.parametrize("second", ["Sq1 x0 = x1", "Q_0  X0=x1", "P(1) x0 = 0"])
def test_a_repeated_action_is_ambiguous(second):
    with pytest.raises(ModuleError, match=r"Sq1 x0 is given twice, .* ambiguous"):
        Module.finite(MOORE, ["Sq1 x0 = x1", second])


def test_a_repeated_record_of_a_def_file_is_ambiguous(tmp_path):
    (tmp_path / "Def").write_text("2\n0 1\n0 1 1 1\n0 1 1 1\n")
    with pytest.raises(ModuleError, match=r"twice, on lines 3 and 4, which is ambiguous"):
        load(tmp_path / "Def")


def test_two_lists_of_relations_must_present_one_module():
    ko = two_lists(["P(1) x", "P(2) x", "P(0, 1) x", "P(3, 1) x"], ["Sq2 x", "Sq1 x"])
    assert table(ko) == table(ko | {"algebra": ["adem"]}) == table("ko")
    assert load(two_lists(["Q_0 x"], ["2 b x", "P1 b x"], p=3))
    for milnor, adem in [([], ["Sq1 x"]), (["P(1) x"], []), (["P(3) x"], ["Sq2 Sq1 x"])]:
        with pytest.raises(ModuleError, match=r"does not follow from .* ambiguous"):
            load(two_lists(milnor, adem))
    with pytest.raises(ModuleError, match="past the limit"):
        load(two_lists(["P(1) x", "P(999) x"], ["Sq1 x"]))


def test_all_of_sseqs_files_load():
    assert len([load(path) for path in shared("data/modules").glob("*.json")]) >= 40


@pytest.mark.parametrize(
    ("fields", "resolved"),
    [
        (TWICE, module(MOORE)),
        (module({"x": 0}, over="A(1)", unstable=True, secondary_actions=["x"]), "S_2"),
        (two_lists(["P(1) x"], ["Sq2 x"]), two_lists(["P(1) x"], None)),
        (module({"\ud800": 0}, name="\udc80"), "S_2"),
    ],
    ids=["repeated", "keys", "lists", "surrogate"],
)
def test_a_store_keeps_the_module_that_it_was_made_with(fields, resolved, tmp_path):
    """A ModuleSpec is recorded as it is, so it makes a store of any such description."""
    store, digests = tmp_path / "s.zarr", {}
    for stem in (6, 10):
        digests[stem] = extforge.resolve(resolved, stem=stem, max_s=4).digest()
    extforge.resolve(ModuleSpec("old", fields), stem=6, max_s=4, store=store)
    assert extforge.load(store).status()["module_spec"] == fields
    copies = [("a.h5", "hdf5")] + [("b.zarr", "sseq")] * ("actions" in fields)
    for name, kind in copies:
        extforge.export_store(store, tmp_path / name, format=kind)
        copy = extforge.import_store(tmp_path / name, tmp_path / f"{name}.store")
        assert copy.resolution.digest() == digests[6]
    assert extforge.resolve(stem=10, max_s=4, store=store).digest() == digests[10]


def test_half_a_surrogate_pair(tmp_path):
    path = write_module(tmp_path / "m.json", {"\ud800": 0})
    with pytest.raises(ModuleError, match=re.escape(r"\ud800 is half of a surrogate pair")):
        load(path)
    extforge.resolve(ModuleSpec("\udc80", module({"\ud800": 0})), stem=2, store=tmp_path / "s")
    assert run("differentials", tmp_path / "s").stdout.startswith("d x_0_0_0 = \\ud800\n")
    assert extforge.load(tmp_path / "s").status()["module"] == "\\udc80"


def test_a_profile_need_only_be_closed_in_degrees_that_can_be_reached():
    def masked(mask):
        return module({"u": 0}, p=3, profile={"truncated": False, "p_part": [0], "q_part": mask})

    assert load(masked(0xFFFE)) == load(masked(0xFE)) == load("y1_3")
    assert load(module({"u": 0}, p=3, profile={"truncated": False, "q_part": 0xFFFF})) == load(
        "S_3"
    )
    with pytest.raises(ModuleError, match="but not Q_4"):
        load(masked(0b1110))
    long = module({"u": 0}, profile={"truncated": True, "p_part": list(range(40, 28, -1))})
    assert table(long) == table("S_2")


@pytest.mark.parametrize(
    ("fields", "algebra"),
    [
        (module({f"x{i}": i for i in (0, 2, 3, 5)}, "Sq2 x0=x2", "Sq1 x2=x3", "Sq2 x3=x5"), "A(1)"),
        (module({"a": 0, "b": 3}, "Q_1 a = b"), "E(2)"),
        (Module("tmf2_sm_DA1").json() | {"profile": None}, "A(2)"),
        (Module("tmf_RP").json() | {"profile": None}, "A(2)"),
        (module({"a": 0, "b": 1, "c": 2}, "Sq1 a = b", "Sq1 b = c"), None),
    ],
)
def test_the_algebra_that_a_refusal_suggests_works(fields, algebra):
    with pytest.raises(ModuleError) as refused:
        load(fields)
    assert re.findall(r"try --over '(.*)'", str(refused.value)) == [algebra] * bool(algebra)
    assert algebra is None or load(fields, algebra)


def test_tensors_over_algebras_with_no_operation_in_their_span():
    both = {(n + shift, s) for n, s in table("y1_2") for shift in (0, 1) if n + shift <= 12}
    assert set(table(Module("y1_2").tensor("C2"))) == both
    finite = [Module(name) for name in LIBRARY if Module(name).json().keys() >= {"actions"}]
    finite = [m for m in finite if not {"cofiber", "motivic_ext"} & m.json().keys()]
    for left in (m for m in finite if "profile" in m.json()):
        for right in (m for m in finite if m.json()["p"] == left.json()["p"]):
            size = len(left.json()["gens"]) * len(right.json()["gens"])
            assert len(left.tensor(right).dual().json()["gens"]) == size


@pytest.mark.parametrize("over", ["A", "A(2)", "E(3)"])
def test_the_dual_of_a_long_projective_space_is_atiyahs(over):
    def cells(space):
        return space.over(over).tensor("S_2").json()

    dual = Module.projective_space(1, 130).over(over).dual().json()
    assert load(dual) == load(cells(Module.projective_space(-131, -2).shift(1)))
