"""sseq's saves and stores, without sseq. Those that it really writes are in test_sseq_peers."""

import json
import random
import shutil
import struct
import tarfile

import google_crc32c
import pytest
import zarr
import zstandard
from sseq_files import MILNOR, compress, mutated, sealed, write_file, write_save, zstd
from support import contents, memory_below, module, refusal, shared

import extforge
from extforge.algebra.formula import elements
from extforge.algebra.profiles import whole_algebra
from extforge.errors import FormatError
from extforge.exchange.registry import format_of, reader_of
from extforge.exchange.sseq.module_spec import sseq_fields
from extforge.modules.library import built_in
from extforge.modules.lookup import find_spec
from extforge.store.streams import Fix, Pivot, Signature, decode_command

RANGE = {"stem": 12, "max_s": 5}
pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")


@pytest.fixture(scope="module")
def sphere(tmp_path_factory):
    """A store with d2, and the same as a classical save and as an export."""
    folder = tmp_path_factory.mktemp("sphere")
    extforge.resolve("S_2", store=folder / "store", **RANGE).d2()
    write_save(folder / "store", folder / "save")
    extforge.export_store(folder / "store", folder / "export", format="sseq")
    return folder


@pytest.fixture
def save(sphere, tmp_path):
    return shutil.copytree(sphere / "save", tmp_path / "save")


@pytest.fixture
def export(sphere, tmp_path):
    return shutil.copytree(sphere / "export", tmp_path / "export")


def imported(source, name=None):
    return extforge.import_store(source, source.with_name(f"{source.name}.zarr"), module=name)


def refused(source, name=None):
    with pytest.raises(extforge.ExtforgeError) as caught:
        imported(source, name)
    assert not source.with_name(f"{source.name}.zarr").exists()
    return str(caught.value)


def differential(save, s, t):
    return save / "differentials" / f"{s}_{t}_differential"


def all_read(path):
    """What the parser gives, without the mathematics."""
    source = reader_of(format_of(path)).open_source(path)
    source.bind(source.spec or find_spec("S_2"))
    found = {(at.n, at.s): source.generators(at) for at in source.bidegrees()}
    records = {place: (length, rows.tobytes()) for place, (length, rows, _) in found.items()}
    return records | {record.key: record.payload for record in source.map_records()}, source.skipped


@pytest.mark.parametrize("name", ["S_2-classical", "S_2-nassau"])
def test_samples_are_imported_and_extended(name, tmp_path):
    with tarfile.open(shared(f"data/old-saves/{name}.tar.gz")) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    result = imported(tmp_path / name, "S_2")
    resolution, skipped = result.resolution, result.skipped
    assert resolution.coverage == ("n <= 16, s <= 8" if "nassau" in name else "n <= 12, s <= 12")
    assert any("qi files" in line for line in skipped)
    further = extforge.resolve(store=tmp_path / f"{name}.zarr", stem=20, max_s=12)
    assert further.table() == extforge.resolve("S_2", stem=20, max_s=12).table()
    assert not extforge.verify(tmp_path / f"{name}.zarr", deep=True).problems


@pytest.mark.parametrize(
    ("name", "nassau"),
    [("C2[-3]", False), ("C2[3]", True), ("RP_-4_inf", False), ("tmf2", False), ("C3v1", False)],
)
def test_a_save_gives_the_store_that_it_was_written_from(name, nassau, tmp_path):
    ours = extforge.resolve(name, store=tmp_path / "store", **RANGE)
    save = write_save(tmp_path / "store", tmp_path / "save", nassau)
    for path in sorted(save.glob("*/*"))[::2]:
        compress(path)
    assert imported(save, name).resolution.digest() == ours.digest()


def test_d2_is_brought_and_not_computed_again(sphere, save):
    result = imported(save, "S_2")
    resolution, skipped = result.resolution, result.skipped
    assert not skipped
    assert resolution.digest() == extforge.load(sphere / "store").digest()
    before = contents(save.with_name("save.zarr"))
    resolution.d2()
    assert contents(save.with_name("save.zarr")) == before


def test_quasi_inverses_are_counted_and_never_read(sphere, save):
    (save / "res_qis").mkdir()
    (save / "res_qis" / "1_1_res_qi").symlink_to(save / "nowhere")
    (save / "res_qis" / "1_2_res_qi").write_bytes(b"no header")
    (save / "differentials" / "notes.txt").write_text("mine")
    qis, strangers = imported(save, "S_2").skipped
    assert qis.startswith("2 res_qi files")
    assert strangers.endswith("notes.txt")
    assert extforge.inspect_file(save)["generators"] == sum(
        extforge.load(sphere / "store").table().values()
    )


def test_the_larger_of_two_resolutions_in_a_directory_is_taken(sphere, save):
    write_file(save, "nassau_differential", 1, 1, struct.pack("<3Q", 1, 1, 1))
    found, skipped = all_read(save)
    assert found == all_read(sphere / "save")[0]
    assert skipped == ["1 nassau_differential files: a second, smaller resolution"]


def test_a_plain_file_comes_first_unless_it_is_empty(sphere, save):
    differential(save, 2, 4).with_suffix(".zst").write_bytes(b"stale")
    compress(differential(save, 2, 5))
    differential(save, 2, 5).touch()
    assert all_read(save) == all_read(sphere / "save")


@pytest.mark.parametrize("size", [0, 9, 30, -4, -1])
def test_an_interrupted_save_loses_only_its_last_file(size, save):
    last = differential(save, 5, 17)
    last.write_bytes(last.read_bytes()[:size])
    result = imported(save, "S_2")
    resolution, skipped = result.resolution, result.skipped
    assert any(str(last) in line for line in skipped)
    assert resolution.is_computed(11, 5)
    assert not resolution.is_computed(12, 5)
    further = extforge.resolve(store=save.with_name("save.zarr"), **RANGE)
    assert further.table() == extforge.resolve("S_2", **RANGE).table()


def test_a_cut_file_that_others_depend_on_is_named_with_its_offset(save, tmp_path):
    path = differential(save, 2, 4)
    path.write_bytes(path.read_bytes()[:43])
    message = refusal("import", save, tmp_path / "new", "--module", "S_2")
    assert f"{path}, at offset 43: the file ends here, but by its counts it has 52" in message
    path.unlink()
    assert imported(save, "S_2").resolution.table()[1, 1] == 1


def test_a_file_under_another_name_or_of_another_algebra_is_refused(save):
    body = differential(save, 2, 4).read_bytes()[16:-4]
    shutil.copy(differential(save, 2, 5), differential(save, 2, 4))
    assert "2_4_differential, at offset 12: the header has t = 5" in refused(save, "S_2")
    write_file(save, "differential", 2, 4, body, algebra=0x20000)
    assert "2_4_differential, at offset 4: its algebra" in refused(save, "S_2")


def test_a_damaged_map_is_skipped_and_computed_again(sphere, save):
    path = save / "secondary_homotopys" / "3_6_secondary_homotopy"
    path.write_bytes(path.read_bytes()[:-1])
    result = imported(save, "S_2")
    resolution, skipped = result.resolution, result.skipped
    assert any(f"{path}, at offset" in line for line in skipped)
    resolution.d2()
    whole = extforge.load(sphere / "store").digest()
    assert extforge.load(save.with_name("save.zarr")).digest() == whole


@pytest.mark.parametrize(
    ("name", "words"),
    [
        (None, "--module"),
        ("C2", "differential"),
        ("Csigma", "differential"),
        ("S_2[2]", "the save begins in degree 0, but S_2[2] in degree 2"),
        ("S_3", "p = 3"),
        ("tmf2", "A(2)"),
        ("C4", "cofiber"),
    ],
)
def test_a_wrong_module_is_noticed(name, words, save):
    assert words in refused(save, name)


def test_a_chain_complex_is_refused(save):
    write_file(save, "differential", 1, 1, struct.pack("<5Q", 1, 1, 1, 1, 1))
    assert "what is resolved has a term in filtration 1" in refused(save, "S_2")


def test_nassau_saves_of_modules_that_it_cuts_off_are_refused(sphere, tmp_path):
    save = write_save(sphere / "store", tmp_path / "save", nassau=True)
    below = module({"a": -1, "b": 0}, "Sq1 a = b")
    assert "drops the classes in negative degrees" in refused(save, below)


def test_unstable_saves_are_refused(sphere, save, tmp_path):
    write_file(tmp_path / "adem", "differential", 0, 0, bytes(24), algebra=0x20001)
    assert "at offset 4: this is an unstable resolution" in refused(tmp_path / "adem", "S_2")
    counts = extforge.load(sphere / "store").table()
    for s, t in ((s, n + s) for n, s in counts if s in (1, 2)):
        excesses = [
            (u, i, sum(a.exponents))
            for u in range(t)
            for i in range(counts.get((u - s + 1, s - 1), 0))
            for a in elements(whole_algebra(2), t - u)
        ]
        order = sorted(range(len(excesses)), key=excesses.__getitem__)
        body = differential(save, s, t).read_bytes()[16:-4]
        vector = int.from_bytes(body[24:], "little")
        moved = sum((vector >> old & 1) << new for new, old in enumerate(order))
        write_file(save, "differential", s, t, body[:24] + moved.to_bytes(len(body) - 24, "little"))
    assert "ordered by excess, so this is an unstable" in refused(save, "S_2")
    write_file(save, "differential", 1, 1, bytes(24))
    assert "lacks some operations, so this is an unstable" in refused(save, "S_2")


def test_one_file_is_inspected(tmp_path):
    path = write_file(tmp_path, "nassau_differential", 1, 1, struct.pack("<3Q", 1, 1, 1))
    assert path.read_bytes().hex().endswith("59028f56")
    assert extforge.inspect_file(path)["generators"] == 1
    assert "name the whole directory" in refused(path, "S_2")
    path = write_file(tmp_path, "res_qi", 2, -7, random.Random(0).randbytes((3 << 20) - 18))
    assert extforge.inspect_file(path)["bytes"] == (3 << 20) + 2
    path = compress(path)
    assert extforge.inspect_file(path)["t"] == -7
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(FormatError, match="of its content: the Adler-32"):
        extforge.inspect_file(path)


@pytest.mark.parametrize("counts", [(1, 3, 0), (1 << 30, 1 << 30, 0)])
def test_a_zstd_bomb_is_not_unpacked(counts, save):
    head = differential(save, 2, 4).read_bytes()[:16] + struct.pack("<3Q", *counts)
    differential(save, 2, 4).unlink()
    zeros = zstandard.ZstdCompressor().compress(bytes(1 << 24))
    differential(save, 2, 4).with_suffix(".zst").write_bytes(zstd(head) + zeros * 64)
    with memory_below(100 << 20), pytest.raises(FormatError, match=r"zst, at offset .* goes on"):
        all_read(save)


def test_mutated_files_give_the_right_value_or_a_message(sphere, tmp_path):
    save, rng = tmp_path / "save", random.Random(1)
    for path in sphere.glob("save/*/*"):
        s, t = map(int, path.name.split("_")[:2])
        if t - s <= 3 and s <= 3:
            (save / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, save / path.parent.name)
    paths = [compress(p) if rng.random() < 0.4 else p for p in sorted(save.glob("*/*"))]
    (right, _), errors = all_read(save), 0
    with memory_below(20 << 20):
        for _ in range(120):
            data = (path := rng.choice(paths)).read_bytes()
            path.write_bytes(mutated(rng, data))
            try:
                found, messages = all_read(save)
            except FormatError as error:
                found, messages, errors = {}, [str(error)], errors + 1
                assert error.within is not None  # noqa: PT017
            assert found.items() <= right.items()
            assert found == right or any(str(path) in message for message in messages)
            path.write_bytes(data)
    assert errors > 50


def test_mutations_with_a_right_checksum_give_a_right_table_or_a_message(tmp_path):
    table = extforge.resolve("S_2", stem=7, max_s=3, store=tmp_path / "store").table()
    save, rng, errors = write_save(tmp_path / "store", tmp_path / "save"), random.Random(2), 0
    for number in range(60):
        data = (path := rng.choice(sorted(save.glob("*/*")))).read_bytes()
        path.write_bytes(sealed(data[:16] + mutated(rng, data[16:-4])))
        try:
            found = extforge.import_store(save, tmp_path / str(number), module="S_2").resolution
            assert found.table() == {p: d for p, d in table.items() if found.is_computed(*p)}
        except FormatError as error:
            errors += "_differential, at offset" in str(error)
        path.write_bytes(data)
    assert errors > 45


def with_right_checksums(shard):
    """Those of the index and of the chunks that it points to."""
    data = bytearray(shard)
    places = list(struct.iter_unpack("<QQ", data[-1028:-4])) if len(data) >= 1028 else []
    for offset, size in [*places, (len(data) - 1028, 1028)]:
        if size >= 4 and 0 <= offset <= len(data) - size:
            checksum = google_crc32c.value(bytes(data[offset : offset + size - 4]))
            struct.pack_into("<I", data, offset + size - 4, checksum)
    return bytes(data)


def test_mutated_stores_give_the_right_value_or_a_message(export):
    shutil.rmtree(export / "qi")
    shutil.rmtree(export / "secondary_composite")
    paths = [export / name for name in contents(export) if name != "module.json"]
    (right, _), rng, errors = all_read(export), random.Random(3), 0
    with memory_below(20 << 20):
        for _ in range(150):
            data = (path := rng.choice(paths)).read_bytes()
            is_forged = path.name != "zarr.json" and rng.random() < 0.4
            changed = mutated(rng, data)
            path.write_bytes(with_right_checksums(changed) if is_forged else changed)
            try:
                found, messages = all_read(export)
            except FormatError as error:
                found, messages, errors = {}, [str(error)], errors + 1
                assert error.within is not None  # noqa: PT017
            # What is forged well is for the mathematics to find.
            if not is_forged or not found:
                assert found.items() <= right.items()
                assert found == right or any(str(path) in message for message in messages)
            path.write_bytes(data)
    assert errors > 50


def test_stores_that_are_not_portable_or_not_sseqs_are_refused(export, tmp_path):
    (export / "nassau_differential").rename(export / "differential")
    assert "bitcode" in refused(export)
    assert extforge.inspect_file(export)["portable"] is False
    zarr.create_group(tmp_path / "other")
    assert 'zarr.json, at "algebra_magic"' in refused(tmp_path / "other")
    zarr.open_group(export).attrs["algebra_magic"] = 0x20001
    assert "unstable" in refused(export)


def test_a_store_without_its_module_needs_one(export):
    del zarr.open_group(export).attrs["module_spec"]
    assert "--module" in refused(export)
    assert imported(export, "S_2").resolution.dimension(8, 3) == 1


def test_an_export_comes_back_with_its_digest(sphere, export):
    assert imported(export).resolution.digest() == extforge.load(sphere / "store").digest()


@pytest.mark.parametrize("name", ["RP4", "Joker[-2]", "C2@adem"])
def test_exports_of_other_modules_come_back(name, tmp_path):
    ours = extforge.resolve(name, store=tmp_path / "store", max_t=9)
    extforge.export_store(tmp_path / "store", tmp_path / "out", format="sseq")
    fields = json.loads((tmp_path / "out" / "module.json").read_text())
    assert min(fields["gens"].values()) == 0
    again = imported(tmp_path / "out").resolution
    assert again.table() == ours.table()
    assert again.digest() == extforge.resolve(name.partition("@")[0], max_t=9).digest()


def test_maps_are_exported_under_sseqs_names(tmp_path):
    ours = extforge.resolve("S_2", store=tmp_path / "store", stem=8, max_s=4)
    ours.products(["x_3_1_0", "a/b=h2"], save_maps=True)
    ours.massey("h0", "h1", "h0", save_maps=True)
    left_out = extforge.export_store(tmp_path / "store", tmp_path / "out", format="sseq")
    assert left_out == ["products/a%2Fb/chain_map: sseq cannot use its name"]
    assert {path.parent.name for path in tmp_path.glob("out/*/*/chain_*")} == {
        "prod_3_1_0", "h0", "h1", "h0__h1",
    }  # fmt: skip


def commands(export, n, s):
    group = zarr.open_group(export / f"qi/n{n}_s{s}/nassau_qi", mode="r")
    assert group.attrs["finished"] is True
    assert (group["commands"].shape, group["commands"].chunks) == ((1 << 24,), (1024,))
    return list(map(decode_command, group["commands"][: group.attrs["num_commands"]]))


def test_an_export_has_sseqs_layout_and_inverses_a_stem_further(sphere, tmp_path):
    root = zarr.open_group(sphere / "export", mode="r")
    assert root.attrs["algebra_magic"] == MILNOR
    array = root["nassau_differential"]
    assert (array.shape, array.shards, array.chunks) == ((4096, 1024), (8, 8), (1, 1))
    assert array[1024:1025, 1:2][0, 0] == struct.pack("<3Q", 1, 1, 1)
    streams = {f"n{n}_s{s}" for s in range(1, 6) for n in range(13 + (s < 5))}
    assert {path.name for path in sphere.glob("export/qi/n*")} == streams
    # Stem 14 has a generator in each of these filtrations, for which Fix stands.
    extforge.resolve("S_2", store=tmp_path / "store", stem=13, max_s=5)
    extforge.export_store(tmp_path / "store", tmp_path / "edge", format="sseq")
    whole = extforge.resolve(store=tmp_path / "store", stem=14, max_s=5)
    extforge.export_store(tmp_path / "store", tmp_path / "inside", format="sseq")
    for s in (2, 3, 4):
        edge, inside = (list(map(type, commands(tmp_path / p, 14, s))) for p in ("edge", "inside"))
        assert (edge.count(Fix), inside.count(Fix)) == (1, 0)
        assert edge.index(Fix) == [*edge, Signature].index(Signature) - 1
        assert edge.count(Pivot) + whole.dimension(14, s) == inside.count(Pivot)


def test_an_export_can_do_without_quasi_inverses(sphere, tmp_path):
    out = tmp_path / "out"
    (line,) = extforge.export_store(sphere / "store", out, format="sseq", quasi_inverses=False)
    assert "computes no product" in line
    assert contents(out) == {p: d for p, d in contents(sphere / "export").items() if p[:2] != "qi"}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("S_3", "at p = 3"),
        ("ko", "over A(1)"),
        ("j", "presented"),
        ("RP_inf", "upwards"),
        ("C4", "cofiber"),
    ],
)
def test_stores_that_sseq_cannot_read_are_not_exported(name, words, tmp_path):
    extforge.resolve(name, store=tmp_path / "store", stem=3, max_s=2)
    with pytest.raises(extforge.ExtforgeError, match="sseq could not read") as caught:
        extforge.export_store(tmp_path / "store", tmp_path / "out", format="sseq")
    assert words in str(caught.value).partition(". Its")[0]
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_module_specs_are_sseqs_own_files():
    compared = 0
    for path in shared("data/modules").glob("*.json"):
        fields = json.loads(path.read_text())
        is_plain = fields["p"] == 2 and not fields.keys() & {"profile", "cofiber"}
        if is_plain and "actions" in fields and min(fields["gens"].values()) == 0:
            assert sseq_fields(find_spec(path)) == fields
            if built_in(path.stem):
                assert sseq_fields(find_spec(f"{path.stem}[2]")) == fields | {"shift": 2}
                compared += 1
    assert compared >= 5


def test_a_module_that_sseq_would_misread_is_written_out():
    typed = module({"a": "0", "b": 1, "c": 3}, "sq^1 a=b", "Sq2 b = c", "Sq2 Sq1 a = c", p="2")
    plain = module({"a": 0, "b": 1, "c": 3}, "Sq1 a = b", "Sq2 b = c")
    assert sseq_fields(find_spec(typed)) == plain
    kept = module({"x0": 0, "x1": 1}, "Sq1 x0 = x1", "Sq1 x1 = 0", name="C2")
    assert sseq_fields(find_spec(kept)) == kept
