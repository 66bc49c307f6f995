"""Long exact sequences, the transfer, and the brackets and maps of cofibres."""

import random

import plain_primes as slow
import pytest
from support import agree, cone, refusal, run

import extforge
from extforge import ExtforgeError, Module, resolve


def ranks(f, ext, last):
    return {(n, s): len(f.image(n, s)) for n, s in ext.table() if n <= last and s <= 4}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("p", [2, 3])
def test_the_sequence_of_a_random_submodule_is_exact(p, seed):
    chance = random.Random(seed)
    whole = Module(slow.random_module(slow.Algebra(p), chance).finite_json()) * Module(f"C{p}")
    gens = whole.json()["gens"]
    degree = chance.choice(sorted({*gens.values()})[1:])
    element = " + ".join(name for name in gens if gens[name] == degree)
    assert resolve(whole, stem=10 * p, max_s=5).long_exact_sequence(element).check() > 5


@pytest.mark.parametrize(
    ("name", "elements"),
    [
        ("RP_inf", ["x3", "x6"]),
        ("j", "x7"),
        ("tmf * C2", "m_1_0"),
        ("BZ/3", "x2"),
        ("ko_sm_RP_inf", "x1"),
    ],
)
def test_the_sequence_of_an_infinite_module_is_exact(name, elements):
    assert resolve(name, stem=20, max_s=6).long_exact_sequence(elements).check() > 20


def test_the_connecting_map_of_two_cells_is_the_product_by_their_attaching_map():
    sequence = resolve("Cnu", stem=24).long_exact_sequence("x4")
    sphere, _, top = sequence.terms
    h2 = sphere["h2"]
    for n, s in ((n, s) for n, s in top.table() if n <= 23 and s < 10):
        assert (sequence.connecting.matrix(n, s) == h2.matrix(n - 4, s)).all()
    assert not (sequence.maps[0] @ sequence.connecting)(top.basis(4, 0)[0])


def test_a_wrong_map_fails_the_check():
    sequence = resolve("C2", stem=8).long_exact_sequence("x1")
    sphere = sequence.terms[0]
    wrong = extforge.LongExactSequence(sequence.terms, [sphere.induced_map(sphere, "h1")] * 3)
    with pytest.raises(ExtforgeError, match="not exact"):
        wrong.check()


@pytest.mark.parametrize(
    ("source", "target", "text", "third", "shift"),
    [
        ("S_2[2]", "Ceta", "x0 -> x2", "S_2", (0, 0)),
        ("Ceta", "S_2", "x0 -> x0", "S_2[2]", (-1, 1)),
        ("S_2", "S_2", "h2", "Cnu", (0, 0)),
        ("S_3", "S_3", "a0^2", "C9", (0, 0)),
        ("C2[1]", "C2", "x0 -> x1", None, None),
    ],
)
def test_the_sequence_of_a_map_has_its_cone(source, target, text, third, shift):
    ends = resolve(source, stem=24), resolve(target, stem=24)
    sequence = ends[0].long_exact_sequence(target=ends[1], map=text)
    assert sequence.check() > 10
    (made,) = (term for term in sequence.terms if term not in ends)
    if third:
        other = resolve(third, stem=26)
        moved = {(n + shift[0], s + shift[1]): dim for (n, s), dim in other.table().items()}
        assert made.table() == {at: dim for at, dim in moved.items() if made.is_computed(*at)}
    if shift == (0, 0):
        sphere = resolve(source[:3], stem=12)
        for y in sphere.basis(0, 1) + sphere.basis(*((8, 3) if source[2] == "2" else (10, 2))):
            groups = [(n, s) for n, s in other.table() if n <= 10 and s <= 3]
            assert [len(y.image(*at, on=made)) for at in groups] == [
                len(y.image(*at, on=other)) for at in groups
            ]


@pytest.mark.parametrize("name", ["C4", "C2v14", "C9", "C4 * Ceta"])
def test_the_sequence_of_a_cofibre_is_exact(name):
    assert resolve(name, stem=24).long_exact_sequence().check() > 15


def test_the_transfer_is_onto_in_positive_stems():
    """This is Lin's algebraic Kahn–Priddy theorem."""
    space, sphere = resolve("RP_inf", stem=30), resolve("S_2", stem=31)
    transfer = space.transfer(sphere)
    for (n, s), dim in sphere.table().items():
        assert not 0 < n <= 30 or len(transfer.image(n, s - 1)) == dim
    assert transfer(space["h1[1]"]) == sphere["h1^2"]
    x = space.basis(7, 0)[0]
    assert transfer(sphere["c0"] * x) == sphere["c0"] * transfer(x)
    with pytest.raises(ExtforgeError, match="is for RP_inf"):
        resolve("CP_inf", stem=8).transfer(sphere)


def test_the_transfer_at_an_odd_prime_hits_the_hopf_classes_and_beta():
    space, sphere = resolve("BZ/3", stem=24), resolve("S_3", stem=24)
    transfer = space.transfer(sphere)
    assert all(transfer.image(n, s - 1) for n, s in [(3, 1), (11, 1), (10, 2), (7, 2)])


@pytest.mark.parametrize(
    ("p", "t", "name", "pairs"),
    [
        (2, 1, "C2", [("h1", "h0"), ("h3", "h0^4"), ("h2", "h1")]),
        (2, 4, "Cnu", [("h1", "h2"), ("h0", "h1")]),
        (3, 4, "Calpha", [("h0", "h0"), ("a0", "h0")]),
    ],
)
def test_a_cofibre_has_the_brackets_of_the_module_that_it_stands_for(p, t, name, pairs):
    def shapes(ext, a, b):
        """Where the groups are small, a row's pattern does not depend on the basis."""
        rows = (row for row in ext.massey(a, b) if "?" not in row)
        small = (row for row in rows if ext.dimension(*map(int, row[2].split("_")[1:3])) == 1)
        return [(c, value == "0", others.count("x") > 0) for _, _, c, value, others in small]

    ours, theirs = resolve(cone(p, 1, t), stem=13 * p), resolve(name, stem=13 * p)
    for a, b in pairs:
        assert shapes(ours, a, b) == shapes(theirs, a, b)
    assert any(not is_zero for a, b in pairs for _, is_zero, _ in shapes(ours, a, b))


def test_a_bracket_through_the_attaching_map_reaches_the_top_cell(tmp_path):
    """⟨h1, h0², ι⟩ in C4 must be h0·h1 = 0 on the top cell, and ⟨h3·h0², h0², ι⟩ must not."""
    store = tmp_path / "c4.zarr"
    ext = resolve("C4", stem=16, store=store)
    _, top_cell, _ = (sequence := ext.long_exact_sequence()).maps
    sphere = sequence.terms[0]
    for a in "h1", "h0^2 h3", "h0 h2":
        assert top_cell(ext.bracket(a, "h0^2", "x_0_0_0").representative) == sphere[a]
    short = list(ext.massey("h1", "h0^2"))
    assert list(extforge.load(store).massey("h1", "h0^2", save_maps=True)) == short
    verdict = extforge.verify(store, deep=True)
    assert not verdict.problems
    assert "but not at" not in verdict.summary


def test_maps_of_a_cofibre_go_through_its_cells():
    ext, sphere = resolve("C4", stem=20), resolve("S_2", stem=20)
    bottom, top, _ = ext.long_exact_sequence().maps
    assert ranks(ext.induced_map(sphere, "x0 -> x0"), sphere, 18) == ranks(bottom, sphere, 18)
    assert ranks(ext.induced_map(sphere, "x_0_0_0"), sphere, 18) == ranks(bottom, sphere, 18)
    assert ranks(sphere.induced_map(ext, "x0 -> x0"), ext, 18) == ranks(top, ext, 18)
    with pytest.raises(ExtforgeError, match="only one side"):
        ext.induced_map(ext, "x0 -> x0")


@pytest.mark.slow
def test_the_commands(tmp_path):
    for name in "RP_inf", "S_2":
        resolve(name, stem=12, store=tmp_path / name)
    words = "sequence", "RP_inf", "--submodule", "x3", "--stores", "sub", "rest"
    result = run(*words, cwd=tmp_path, ranks=2)
    assert "exact at the" in result.stderr
    assert {line.split(",")[0] for line in result.stdout.splitlines()[1:]} == {
        "first", "second", "connecting",
    }  # fmt: skip
    assert run(*words, cwd=tmp_path).stdout == result.stdout
    agree(extforge.load(tmp_path / "sub"), resolve("sub(RP_inf, x3)", stem=12))
    assert "x_3_0_0,x_3_1_0" in run("transfer", "RP_inf", "S_2", cwd=tmp_path).stdout
    assert "connecting," in run("sequence", "S_2", "--map", "S_2", "h1", cwd=tmp_path).stdout
    assert "name a submodule or a map" in refusal("sequence", "S_2", cwd=tmp_path)
    for name in "RP_inf", "S_2", "sub", "rest":
        verdict = extforge.verify(tmp_path / name, deep=True)
        assert not verdict.problems
        assert "but not at" not in verdict.summary
