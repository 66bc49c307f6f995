"""Building, converting and printing modules and differentials."""

import json
import random
import re

import plain_primes as slow
import pytest
from support import read_table, refusal, run, shared

import extforge
from extforge import Module, ModuleError
from extforge.modules.library import LIBRARY


def table(module, stem=14, **options):
    return extforge.resolve(module, stem=stem, max_s=5, **options).table()


def random_modules(seed):
    chance = random.Random(seed)
    algebra = [slow.Algebra(2), slow.Algebra(3), slow.Algebra(5), slow.Algebra(2, [2, 2, 1])][
        seed % 4
    ]
    return [Module(slow.random_module(algebra, chance).finite_json()) for _ in range(2)]


@pytest.mark.parametrize("seed", range(8))
def test_tensors_commute_and_duals_undo_and_distribute(seed):
    """Each is checked against the algebra's relations as it is made."""
    a, b = random_modules(seed)
    assert table(a.tensor(b), 9) == table(b.tensor(a), 9)
    assert table(a.dual().dual()) == table(a)
    assert table(a.tensor(b).dual(), 8) == table(a.dual().tensor(b.dual()), 8)


def test_known_duals_and_tensors():
    assert table(Module("C2").dual()) == table("C2[-1]")
    assert table(Module("C3v1").dual()) == table("C3v1[-6]")
    # Atiyah duality, and the two Jokers, which differ by Sq4.
    assert table(Module.projective_space(1, 6).dual()) == table(
        Module.projective_space(-7, -2).shift(1)
    )
    assert "Sq4 Dx4 = Dx0" in Module("Joker").dual().json()["actions"]
    assert table(Module("ko").tensor("Ceta")) == table("S_2", over="E(1)")
    assert table("tmf2_sm_DA1") == table("S_2", over="E(2)")


@pytest.mark.parametrize("golden", ["C2-C2", "C2[-5]-S_2", "Ceta-S_2", "S_2-C2[-5]", "S_2-S_2"])
def test_tensors_equal_sseqs(golden):
    command, expected = shared(f"data/sseq-golden/tensor-{golden}").read_text().splitlines()
    names = [name.strip('"') or "S_2" for name in [*command.split()[2:], "", ""][:2]]
    assert Module(names[0]).tensor(names[1]).json() == json.loads(expected)


def test_every_built_in_module_survives_its_own_json():
    for name in LIBRARY:
        assert repr(Module(Module(name).json())).split(": ")[1] == repr(Module(name)).split(": ")[1]


def test_the_module_commands(tmp_path):
    assert re.search(r"^RP_inf +infinite", run("module", "list").stdout, re.MULTILINE)
    (path := tmp_path / "y.json").write_text(run("module", "tensor", "C2", "Ceta", "S_2[1]").stdout)
    checked = run("module", "check", path, "--over", "a(1)").stdout
    assert checked.endswith("a module over A(1) at p = 2, of dimension 4, in degrees 1 to 4\n")
    assert table(json.loads(run("module", "dual", path).stdout)) == table("C2_sm_Ceta[-4]")
    assert json.loads(run("module", "show", "C3[2]").stdout)["shift"] == 2
    assert "primes differ" in refusal("module", "tensor", "C2", "C3")
    assert "needs a finite dimensional module" in refusal("module", "dual", "RP_inf")
    output = run("resolve", "Joker", "--over", "E(1)", "--stem", 14, "--max-s", 5, ranks=2).stdout
    assert read_table(output) == table(Module("Joker").over("1,1"))


def test_a_module_of_a_subalgebra_alone_may_name_it_late():
    """A(1)//A(0) is no module over A, where Sq2 Sq3 = Sq5 + Sq4 Sq1."""
    gens = {f"x{i}": i for i in (0, 2, 3, 5)}
    lines = ["Sq2 x0 = x2", "Sq1 x2 = x3", "Sq2 x3 = x5"]
    fields = {"p": 2, "type": "finite dimensional module", "gens": gens, "actions": lines}
    with pytest.raises(ModuleError, match="relation"):
        Module(fields)
    assert table(fields, over="A(1)") == table(Module.finite(gens, lines, over="A(1)"))
    assert table(fields, over="A(1)") == table("S_2", over="A(0)")


def test_bruners_def_files(tmp_path):
    joker = "5\r\n0 1 2 3 4\r\n0 1 1 1\r\n0 2 1 2  0 3 0\r\n1 2 1 3 1 3 1 4\r\n2 2 1 4\n3 1 1 4\n"
    (tmp_path / "J").mkdir()
    (tmp_path / "J" / "Def").write_bytes(joker.encode("utf-8-sig"))
    expected = extforge.resolve("Joker[2]", stem=12).digest()
    assert extforge.resolve(f"{tmp_path}/J[2]", stem=12).digest() == expected
    for text, message in [
        ("2 0 2\n0 2 1 7", "on line 2, a term of Sq2 of class 0 is 7, but must be from 0 to 1"),
        ("2 0 2 0 2 1", "ends where a term of Sq2 of class 0 should be"),
        ("2 0 x", 'the degree of class 1 must be an integer, not "x"'),
        ("2 0 3 0 2 1 1", "x1 is in degree 3"),
        ("2 0 3 0 3 1 1", "Sq3 x0 follows from"),
        ("999999999", "the dimension is 999999999"),
    ]:
        (tmp_path / "Def").write_text(text)
        with pytest.raises(ModuleError, match=message):
            Module(tmp_path / "Def")


def test_differentials_in_both_bases(tmp_path):
    extforge.resolve("S_2@adem", stem=3, max_s=2, store=tmp_path)
    assert run("differentials", tmp_path, "--stem", 2, "--max-s", 2).stdout.splitlines() == [
        "d x_0_0_0 = x0",
        "d x_0_1_0 = Sq1 x_0_0_0",
        "d x_0_2_0 = Sq1 x_0_1_0",
        "d x_1_1_0 = Sq2 x_0_0_0",
        "d x_2_2_0 = Sq3 x_0_1_0 + Sq2 x_1_1_0",
    ]
    assert (
        "d x_2_2_0 = P(3) x_0_1_0 + P(2) x_1_1_0"
        in run("differentials", tmp_path, "--basis", "Milnor").stdout
    )
    assert "not complete" in refusal("differentials", tmp_path, "--stem", 9)


@pytest.mark.parametrize(("p", "stem"), [(2, 24), (3, 60)])
@pytest.mark.parametrize("basis", ["milnor", "adem"])
def test_printed_differentials_present_the_syzygies(p, stem, basis):
    """The cokernel of d on F_(s+1) has the Ext of the sphere, s filtrations lower."""
    sphere, s = extforge.resolve(f"S_{p}", stem=stem, max_s=5), 2
    values = dict(line[2:].split(" = ") for line in sphere.differentials(basis=basis))
    places = {name: list(map(int, name.split("_")[1:3])) for name in values}
    gens = {name: n + s for name, (n, own) in places.items() if own == s}
    relations = [values[name] for name, (_, own) in places.items() if own == s + 1]
    found = extforge.resolve(Module.presented(gens, relations, p=p), stem=stem + s, max_s=3).table()
    assert found == {(n + s, own - s): d for (n, own), d in sphere.table().items() if own >= s}
