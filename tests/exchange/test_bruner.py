import random
import re
import shutil

import pytest
from sseq_files import mutated
from support import contents, memory_below, module, shared

import extforge
from extforge import ExtforgeError, FormatError
from extforge.exchange.bruner.source import open_source
from extforge.modules.lookup import find_spec


@pytest.fixture(scope="module")
def sphere(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sphere")
    extforge.resolve("S_2", max_t=18, max_s=4, store=folder / "store")
    extforge.export_store(folder / "store", folder / "files", "bruner")
    return folder


@pytest.fixture
def files(sphere, tmp_path):
    return shutil.copytree(sphere / "files", tmp_path / "files")


def imported(files, name="S_2", **options):
    return extforge.import_store(files, files.with_name("store"), name, overwrite=True, **options)


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def test_the_sample_keeps_its_basis_and_is_extended(tmp_path):
    sample, store = shared("data/bruner"), tmp_path / "bruner"
    assert extforge.import_store(sample, store, "S_2").resolution.coverage == "t <= 30, s <= 7"
    extforge.export_store(store, tmp_path / "out", "bruner")
    theirs, ours = (
        {name: text.split() for name, text in contents(folder).items()}
        for folder in (sample, tmp_path / "out")
    )
    assert ours == theirs
    ext, own = extforge.resolve(stem=26, store=store), extforge.resolve("S_2", stem=26)
    assert ext.table() == own.table()
    assert not extforge.verify(store, deep=True).problems
    assert ("x_15_1_0", "x_14_3_0") in list(ext.d2())
    assert ("x_14_4_0", "x_3_1_0", "x_17_5_0") in list(ext.products("d0"))
    # The golden file is the change to sseq's basis, which differs from ours only at (18, 4).
    change = dict(ext.induced_map(own, "x0 -> x0"))
    lines = re.findall(
        r"x_\((\d+),(\d+),(\d+)\) = \[(.*)\]", shared("data/sseq-golden/bruner").read_text()
    )
    assert len(lines) == 57
    for n, s, i, row in (line for line in lines if line[:2] != ("18", "4")):
        assert change[f"x_{n}_{s}_{i}"] == f"x_{n}_{s}_{row.split(', ').index('1')}"


@pytest.mark.parametrize(
    ("name", "over"),
    [("RP_-4_inf", None), ("tmf2", None), ("Joker[-3]@adem", "A(1)"), ("j", None), ("DA1", None)],
)
def test_an_export_comes_back_with_its_digest(name, over, tmp_path):
    ext = extforge.resolve(name, over=over, stem=14, max_s=5, store=tmp_path / "own")
    extforge.export_store(tmp_path / "own", tmp_path / "files", "bruner")
    back = imported(tmp_path / "files", name, over=over)
    assert (back.resolution.digest(), back.resolution.coverage) == (ext.digest(), ext.coverage)
    assert back.skipped == []


@pytest.mark.parametrize(("name", "words"), [("S_3", "is at p = 3"), ("C4", "cofiber")])
def test_what_the_files_cannot_hold_is_not_exported(name, words, tmp_path):
    extforge.resolve(name, stem=4, store=tmp_path / "own")
    with pytest.raises(ExtforgeError, match=words):
        extforge.export_store(tmp_path / "own", tmp_path / "files", "bruner")
    assert [path.name for path in tmp_path.iterdir()] == ["own"]


def older(text):
    """The variant with no largest degree, and a number before each generator."""
    count, _, rest = text.split(maxsplit=2)
    return f"s=1  n={count}\n" + re.sub(r"(?m)^(\d+ )$", r"7 : \1", rest)


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\x1a",
        lambda text: text.replace("\n", "\r"),
        lambda text: text.upper().replace(" ", " \t ").replace(",", " , ").rstrip(),
        lambda text: text.replace(")(", ")\n  (").replace("i(1)", "i(01,0)(1)(1)"),
        older,
    ],
)
def test_files_as_people_save_them_give_the_same_store(respell, sphere, files):
    for path in list(files.iterdir()):
        path.write_bytes(respell(path.read_text()).encode())
        path.rename(path.with_name(path.name.lower()))
    assert imported(files).resolution.digest() == extforge.load(sphere / "store").digest()


def test_the_module_is_taken_from_a_def_file(files):
    with pytest.raises(FormatError, match="name that with --module"):
        imported(files, None)
    (files / "Def").write_text("1\n0\n")
    assert imported(files, None).resolution.dimension(15, 1) == 1
    with pytest.raises(FormatError, match="C2 is another"):
        imported(files, "C2")


def test_other_generators_of_the_module_are_mapped_onto_ours(tmp_path):
    """y + z stands for y, where z = Sq1 x. Then Sq1 y = 0 still, and Sq2 y = Sq2 (y + z) + w."""
    gens = {"x": 0, "y": 1, "z": 1, "w": 3}
    fields = module(gens, "Sq1 x = z", "Sq2 z = w")
    (files := tmp_path / "files").mkdir()
    (files / "hDiff.0").write_text("2 3  0 1 0 0 1 i(0).  1 2 1 0 1 i(0). 2 0 1 i(0).")
    (files / "hDiff.1").write_text(
        "3 3  2 1 1 1 1 i(1).  2 1 0 2 1 i(2).  3 2 0 3 2 i(0,1). 1 2 1 i(2)."
    )
    found = imported(files, fields)
    assert "filtration 0 and stems [1]" in found.skipped[0]
    assert list(found.resolution.differentials())[-3:] == [
        "d x_1_1_0 = P(1) x_1_0_0",
        "d x_1_1_1 = P(2) x_0_0_0",
        "d x_2_1_0 = P(3) x_0_0_0 + P(2) x_1_0_0",
    ]
    table = extforge.resolve(stem=8, store=tmp_path / "store").table()
    assert table == extforge.resolve(fields, stem=8).table()
    edit(files / "hDiff.0", "1 2 1 0 1 i(0).", "1 1")
    with pytest.raises(FormatError, match=r"hDiff.0, at line 1: .*do not generate the module"):
        imported(files, fields)


def test_filtration_0_as_sseq_writes_it_only_counts(tmp_path):
    ext = extforge.resolve("RP_inf", stem=9, max_s=3, store=tmp_path / "own")
    extforge.export_store(tmp_path / "own", files := tmp_path / "files", "bruner")
    edit(files / "hDiff.0", "2 0 1 i", "0 0 1 i")
    edit(files / "hDiff.0", "6 0 1 i", "0 0 1 i")
    assert imported(files, "RP_inf").resolution.digest() == ext.digest()


def test_ragged_files_keep_what_is_closed(files):
    edit(files / "hDiff.2", "18\n", "12\n")
    found = imported(files)
    assert found.resolution.coverage == "n <= 10, s <= 4 and for t <= 18, s <= 1"
    assert [line.split(":")[0] for line in found.skipped] == [
        "3 generator(s)",
        "9 bidegree(s), from (n, s) = (11, 3) on",
    ]
    table = extforge.resolve(stem=17, store=files.with_name("store")).table()
    assert table == extforge.resolve("S_2", stem=17).table()
    (files / "hDiff.2").unlink()
    assert imported(files).resolution.coverage == "t <= 18, s <= 1"


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("hDiff.1", "i(2)", "x(2)", "line 10: expected the letter i"),
        ("hDiff.1", "i(2)", "i(2", "line 10: expected Milnor elements"),
        ("hDiff.1", "i(2)", "i(3)", r"line 10: Sq\(3\) has degree 3, not 2"),
        ("hDiff.1", "0 2 1", "1 2 1", "line 10: filtration 0 has no generator 1"),
        ("hDiff.1", "0 2 1", "0 2 7", "line 10: A has dimension 1 in degree 2, not 7"),
        ("hDiff.1", "\n4 \n", "\n1 \n", "line 12: a generator of degree 1 follows one of 2"),
        ("hDiff.1", " 5 ", " 6 ", "the file ends where the degree of a generator should be"),
        ("hDiff.1", " 5 ", " 4 ", "line 22: expected the end of the file"),
        ("hDiff.1", "i(4)", "i(1,1)", r"line 12: at \(n, s\) = \(3, 1\).*redundant"),
        ("hDiff.2", "i(3)", "i(3)(3)", r"line 7: at \(n, s\) = \(2, 2\).*d d is not"),
        ("hDiff.2", "0 3 2 i(3)", "2 0 1 i(0)", "line 7: .*not minimal"),
        ("hDiff.0", "0 0 1", "1 0 1", "line 5: class 1 of the module does not have degree 0"),
    ],
)
def test_a_fault_is_named_with_its_line(name, old, new, words, files):
    edit(files / name, old, new)
    with pytest.raises(FormatError, match=f"{name}, at .*{words}"):
        imported(files)
    assert [path.name for path in files.parent.iterdir()] == ["files"]


def test_a_range_that_was_not_computed_is_not_believed(files):
    for path in files.iterdir():
        edit(path, " 18\n", " 22\n")
    with pytest.raises(FormatError, match=r"hDiff.2, at degree 20: .*a generator is missing"):
        imported(files)
    for path in files.iterdir():
        edit(path, " 22\n", " 999999999\n")
    with pytest.raises(FormatError, match="past the limit"):
        imported(files)


def parsed(files):
    source = open_source(files)
    source.bind(find_spec("S_2"))
    return [source.generators(place).vectors.tobytes() for place in source.bidegrees()]


def test_mutated_files_give_a_right_resolution_or_a_message(sphere, files):
    rng, good, table = random.Random(7), contents(files), extforge.load(sphere / "store").table()
    records, messages, imports = parsed(files), [], 0
    for _ in range(200):
        name = rng.choice(sorted(good))
        digit = rng.choice(list(re.finditer(rb"\d", good[name])))
        typo = b"%s%d%s" % (
            good[name][: digit.start()],
            rng.randrange(12),
            good[name][digit.end() :],
        )
        (files / name).write_bytes(rng.choice([typo, mutated(rng, good[name])]))
        try:
            with memory_below(1 << 22):
                extforge.inspect_file(files / name)
                found = parsed(files)
            if found != records:
                imports += 1
                ext = imported(files).resolution
                assert ext.table() == {p: dim for p, dim in table.items() if ext.is_computed(*p)}
        except FormatError as error:
            messages.append(str(error))
        (files / name).write_bytes(good[name])
    assert imports > 0
    assert len(messages) > 130
    assert all(re.search(r"hDiff\.\d, at (line|degree) \d+: ", message) for message in messages)
