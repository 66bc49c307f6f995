"""Both directions against builds of sseq. docs/sseq.md says which variable names which."""

import os
import re
from pathlib import Path

import pytest
from support import contents, module, run

import extforge

ZARR, CLASSICAL, NASSAU = (f"EXTFORGE_TEST_SSEQ{end}" for end in ("", "_CLASSICAL", "_NASSAU"))


def sseq(build, example, *answers, code=0):
    """The variable names one example, and the others lie beside it."""
    program = Path(os.environ.get(build, "none")).with_name(example)
    if build not in os.environ or not program.exists():
        pytest.skip(f"{build} names no build of sseq with the example {example}")
    return run(*answers, program=[program], code=code).stdout


def values(text, shift):
    """From lines that end in `x_(n, s, i) = [...]`, the nonzero ones as our tables spell them."""
    found = {}
    for n, s, i, vector in re.findall(r"x_\((-?\d+), (\d+), (\d+)\) = \[(.*)\]", text):
        target = f"x_{int(n) + shift[0]}_{int(s) + shift[1]}"
        entries = enumerate(vector.split(", "))
        if terms := [f"{f'{c} ' * (c != '1')}{target}_{j}" for j, c in entries if c not in "0"]:
            found[f"x_{n}_{s}_{i}"] = " + ".join(terms)
    return found


def known(table):
    return {row[-2]: row[-1] for row in table if row[-1] != "?"}


def imported(source, name=None):
    return extforge.import_store(source, source.with_name("new.zarr"), module=name)


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("S_2@adem", 20), ("C2[-3]", 14), ("DA1", 14), ("RP_-4_inf", 10), ("j@adem", 16),
        ("ksp", 16), ("tmf_RP", 12), ("y1_2", 16), ("S_3@adem", 60), ("C3v1", 40), ("y1_3", 40),
    ],
)  # fmt: skip
def test_classical_saves_are_imported_and_extended(name, stem, tmp_path):
    sseq(CLASSICAL, "resolve_through_stem", name, tmp_path / "save", stem, 6)
    expected = extforge.resolve(name, stem=stem + 4, max_s=7).table()
    table = imported(tmp_path / "save", name).resolution.table()
    assert table == {(n, s): dim for (n, s), dim in expected.items() if n <= stem and s <= 6}
    assert extforge.resolve(store=tmp_path / "new.zarr", stem=stem + 4, max_s=7).table() == expected
    assert not extforge.verify(tmp_path / "new.zarr", deep=True).problems


@pytest.mark.parametrize(
    ("build", "name", "stem", "x"),
    [
        (CLASSICAL, "S_2@adem", 32, (3, 1)),
        (CLASSICAL, "S_3@adem", 60, (10, 2)),
        (CLASSICAL, "S_3", 60, (3, 1)),
        (ZARR, "S_2", 32, (8, 3)),
    ],
)
def test_products_are_sseqs_in_its_basis(build, name, stem, x, tmp_path):
    theirs = values(sseq(build, "product", name, tmp_path / "save", stem, 7, *x, "[1]"), x)
    result = imported(tmp_path / "save", name)
    resolution, skipped = result.resolution, result.skipped
    assert not any("prod_" in line for line in skipped)
    before = contents(tmp_path / "new.zarr")
    # sseq prints y·x, and `products` the other order.
    table = resolution.products(f"x_{x[0]}_{x[1]}_0", save_maps=True)
    assert contents(tmp_path / "new.zarr") == before
    ours, prime = known(table), int(name[2])
    assert ours.keys() == theirs.keys()
    for y, product in ours.items():
        n, s = map(int, y.split("_")[1:3])
        is_negated = prime > 2 and (s * x[1] + (n + s) * sum(x)) % 2
        if is_negated:
            terms = product.split(" + ")
            product = " + ".join(t[2:] if t[0] == "2" else f"2 {t}" for t in terms)
        assert product == theirs[y]


@pytest.mark.parametrize(("build", "name"), [(NASSAU, "S_2"), (NASSAU, "C2"), (ZARR, "S_2")])
def test_d2_is_sseqs_and_goes_on(build, name, tmp_path):
    theirs = values(sseq(build, "secondary", name, tmp_path / "save", 32, 9), (-1, 2))
    result = imported(tmp_path / "save", name)
    resolution, skipped = result.resolution, result.skipped
    assert not any("secondary_homotopy" in line or "d2" in line for line in skipped)
    assert resolution.digest() != resolution.digest(stage="resolve")
    assert known(resolution.d2()) == theirs
    further = extforge.resolve(store=tmp_path / "new.zarr", stem=36, max_s=10)
    assert known(further.d2()).items() > theirs.items()


def test_a_d2_that_sseq_could_not_finish_does_not_block_ours(tmp_path):
    sseq(NASSAU, "secondary", "Joker", tmp_path / "save", 20, 6, code=101)
    ours = known(imported(tmp_path / "save", "Joker").resolution.d2())
    fresh = known(extforge.resolve("Joker", stem=20, max_s=6).d2())
    assert {x.rpartition("_")[0] for x in ours} == {x.rpartition("_")[0] for x in fresh} != set()


@pytest.mark.parametrize("build", [CLASSICAL, ZARR])
def test_homotopies_are_brought_and_used(build, tmp_path):
    classes = 0, 1, "h0", "[1]", "", 1, 1, "h1", "[1]"
    sseq(build, "secondary_massey", "S_2", tmp_path / "save", 16, 7, *classes)
    resolution = imported(tmp_path / "save", "S_2").resolution
    assert (tmp_path / "new.zarr/homotopies/h1__h0/chain_homotopy").exists()
    before = contents(tmp_path / "new.zarr/homotopies")
    assert [row[3] for row in resolution.massey("h0", "h1", "h0", save_maps=True)] == ["x_2_2_0"]
    assert contents(tmp_path / "new.zarr/homotopies") == before


@pytest.mark.parametrize(
    ("name", "stem"), [("S_2[3]", 12), ("S_2[3]@adem", 9), ("S_2[40]", 52), ("S_3[200]", 220)]
)
def test_unstable_saves_are_refused(name, stem, tmp_path):
    sseq(CLASSICAL, "resolve_unstable", name, tmp_path / "save", stem, 4)
    with pytest.raises(extforge.ExtforgeError, match="this is an unstable resolution"):
        imported(tmp_path / "save", name)


def test_a_store_in_bitcode_is_refused_but_inspected(tmp_path):
    """With `nassau`, this example is the one that uses the classical algorithm."""
    sseq(ZARR, "resolve_unstable", "S_2[3]", tmp_path / "save", 8, 3)
    with pytest.raises(extforge.ExtforgeError, match="bitcode"):
        imported(tmp_path / "save", "S_2[3]")
    facts = extforge.inspect_file(tmp_path / "save")
    assert (facts["portable"], facts["largest stem"]) == (False, 8)


def test_a_cofibre_is_refused_under_any_module(tmp_path):
    sseq(CLASSICAL, "resolve_through_stem", "C4", tmp_path / "save", 8, 4)
    for name in ("C4", "S_2"):
        with pytest.raises(extforge.ExtforgeError, match=r"cofib(re|er)"):
            imported(tmp_path / "save", name)


@pytest.mark.parametrize("extent", [{"stem": 17, "max_s": 6}, {"max_t": 22, "max_s": 8}])
def test_sseq_extends_an_export_and_computes_from_it(extent, tmp_path):
    ours, out = extforge.resolve("S_2", store=tmp_path / "store", **extent), tmp_path / "out"
    ours.products("x_3_1_0", save_maps=True)
    ours.d2()
    extforge.export_store(tmp_path / "store", out, format="sseq")
    products = values(sseq(ZARR, "product", "S_2", out, 32, 9, 3, 1, "[1]"), (3, 1))
    d2 = values(sseq(ZARR, "secondary", "S_2", out, 32, 9), (-1, 2))
    back = imported(out).resolution
    assert back.table() == extforge.resolve("S_2", stem=32, max_s=9).table()
    assert known(back.products("h2", save_maps=True)) == products
    assert known(back.d2()) == d2
    assert back.digest(stem=12, max_s=6, stage="resolve") == ours.digest(
        stem=12, max_s=6, stage="resolve"
    )


@pytest.mark.parametrize(
    "source",
    [
        "C2[3]",
        "DA1@adem",
        "RP4",
        module({"a": -2, "x": -1, "y": -1, "z": -1}, "Sq1 a = x + z"),
        {"p": 2, "type": "real projective space", "min": -3, "max": 4},
    ],
    ids=["C2[3]", "DA1@adem", "RP4", "sum", "stunted"],
)
def test_sseq_goes_on_from_the_export_of_a_module(source, tmp_path):
    ours, out = (
        extforge.resolve(source, store=tmp_path / "store", stem=12, max_s=5),
        tmp_path / "out",
    )
    extforge.export_store(tmp_path / "store", out, format="sseq")
    name = source.partition("@")[0] if source in ("C2[3]", "DA1@adem") else out / "module.json"
    bottom = min(n for n, _ in ours.table())
    theirs = values(sseq(ZARR, "secondary", name, out, 22, 7), (-1, 2))
    back = imported(out).resolution
    assert back.table() == extforge.resolve(source, stem=22 + bottom, max_s=7).table()

    def lowered(text):
        return re.sub(r"x_(-?\d+)", lambda match: f"x_{int(match[1]) - bottom}", text)

    assert {lowered(x): lowered(y) for x, y in known(back.d2()).items()} == theirs
