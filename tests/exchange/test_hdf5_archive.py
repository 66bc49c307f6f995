"""A store as one HDF5 file, and back."""

import json
import random
import shutil
import signal
import subprocess

import h5py
import numpy as np
import plain_hdf5 as plain
import pytest
from support import module

import extforge
from extforge import ExtforgeError, FormatError
from extforge.exchange.archive import tables
from extforge.hdf5 import Archive, Reader, Writer
from extforge.records.saved import SavedResolution
from extforge.service import open_snapshot

COFIBRE = module({"x0": 0, "x1": 1}, "Sq1 x0 = x1", cofiber={"s": 4, "t": 12, "idx": 0})


@pytest.fixture(scope="module")
def sphere(tmp_path_factory):
    """With a map, a homotopy and d2, and its archive in many blocks."""
    folder = tmp_path_factory.mktemp("sphere")
    ext = extforge.resolve("S_2", stem=20, max_s=7, store=folder / "store")
    ext.products("My_c0=c0", save_maps=True)
    ext.massey("h1", "h0", "h1", save_maps=True)
    ext.d2()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_BLOCK_WORDS", 60)
        assert extforge.export_store(folder / "store", folder / "s.h5") == []
    return folder / "store", folder / "s.h5"


@pytest.fixture
def copy(sphere, tmp_path):
    return shutil.copy(sphere[1], tmp_path / "copy.h5")


def records(store):
    saved = SavedResolution(open_snapshot(store))
    keys = [saved.payloads.key(place) for place in saved.listed()]
    keys += [key for array in saved.map_arrays for key in saved.snapshot.keys(array)]
    return {key: saved.snapshot.get(key) for key in keys}


def test_a_store_comes_back_whole_and_goes_on(sphere, tmp_path):
    store, path = sphere
    ext = extforge.import_store(path, tmp_path / "back").resolution
    assert ext.digest() == extforge.load(store).digest() == extforge.inspect_file(path)["digest"]
    assert records(tmp_path / "back") == records(store)
    assert extforge.verify(tmp_path / "back", deep=True).problems == []
    further = extforge.resolve(stem=24, max_s=7, store=tmp_path / "back")
    assert further.d2().csv() == extforge.resolve("S_2", stem=24, max_s=7).d2().csv()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("S_3", {}),
        ("Joker[-2000]", {"stem": -1985}),
        ("C2@adem", {}),
        ("S_2", {"over": "A(1)"}),
        (extforge.Module.presented({"x": 0}, ["Sq1 x", "Sq2 x"]), {}),
        ("RP_inf", {}),
        (COFIBRE, {}),
    ],
)
def test_every_kind_of_store(tmp_path, name, options):
    bounds = {"stem": 14, "max_s": 6} | options
    ext = extforge.resolve(name, store=tmp_path / "store", **bounds)
    extforge.export_store(tmp_path / "store", tmp_path / "a.h5")
    back = extforge.import_store(tmp_path / "a.h5", tmp_path / "back").resolution
    assert (back.digest(), back.table(), back.coverage) == (ext.digest(), ext.table(), ext.coverage)
    with Archive(tmp_path / "a.h5") as archive:
        assert {place: archive.dimension(*place) for place in ext.table()} == ext.table()
    bounds["stem"] += 4
    further = extforge.resolve(name, store=tmp_path / "back", **bounds)
    assert further.digest() == extforge.resolve(name, **bounds).digest()


def test_an_unfinished_range_and_a_modules_products(tmp_path):
    store = tmp_path / "store"
    products = (
        extforge.resolve("C2", stem=12, max_s=5, store=store)
        .products("h2 h2", save_maps=True)
        .csv()
    )
    with pytest.raises(extforge.Stopped):
        extforge.resolve(
            stem=150, store=store, progress=lambda _: signal.raise_signal(signal.SIGUSR1)
        )
    (line,) = extforge.export_store(store, tmp_path / "a.h5")
    assert line.startswith("unit.zarr")
    back = extforge.import_store(tmp_path / "a.h5", tmp_path / "back").resolution
    assert back.unfinished == extforge.load(store).unfinished != []
    assert records(tmp_path / "back") == records(store)
    assert back.products("h2 h2", stem=12, max_s=5, save_maps=True).csv() == products


def test_one_bidegree_is_read_alone(sphere, monkeypatch):
    store, path = sphere
    saved, read, names = SavedResolution(open_snapshot(store)), Reader.read, []
    monkeypatch.setattr(Reader, "read", lambda *a, **k: names.append(a[1]) or read(*a, **k))
    with Archive(path) as archive:
        assert archive.differential(1, 1).tolist() == [[1]]
        assert names == ["/extforge", "/module", "/differentials/index", "/differentials/0"]
        assert archive.module == saved.spec.fields
        for at, count in saved.counts.items():
            assert len(archive.differential(at.n, at.s)) == archive.dimension(at.n, at.s) == count
        key = next(saved.snapshot.keys("secondary_composite"))
        words = archive.record("d2/secondary_composite", key.n, key.s, key.idx)
        assert words.tobytes() == saved.snapshot.get(key)
        assert {name.partition("/")[0] for name in archive.maps} == {"products", "homotopies", "d2"}
        assert archive.matrices["d2"]["shift"] == [-1, 2]
        assert archive.matrix("d2", 15, 1).tolist() == [[1]]
        assert archive.matrix("hopf/x_0_1_0", 3, 1).tolist() == [[1]]
        for call in (archive.dimension, archive.differential):
            with pytest.raises(ExtforgeError, match=r"\(n, s\) = \(21, 3\)"):
                call(21, 3)


def test_h5py_alone_reads_a_differential_as_the_manual_says(sphere):
    _, path = sphere
    with h5py.File(path) as file, Archive(path) as archive:
        index = file["differentials/index"][()].reshape(-1, 8)
        assert len({row[5] for row in index}) > 1
        for n, s, _, count, length, block, offset, words in index[index[:, 3] > 0]:
            data = file[f"differentials/{block}"][()][offset : offset + words].astype("<i4")
            bits = np.unpackbits(data.view("u1").reshape(count, -1), axis=1, bitorder="little")
            assert np.array_equal(bits[:, :length], archive.differential(n, s))
            assert file["dimensions"][n, s] == count
        plain.check(file["dimensions"], "LatticeInt", file["dimensions"][()].astype("i4"), 2)
        assert file["differentials/index"].attrs[".sha256"].tobytes() == plain.checksum(index)


@pytest.mark.skipif(not shutil.which("h5dump"), reason="there is no h5dump")
def test_h5dump_reads_it(sphere):
    text = subprocess.run(["h5dump", sphere[1]], check=True, capture_output=True, text=True).stdout
    listed = extforge.inspect_file(sphere[1])["objects"]
    assert text.count('ATTRIBUTE ".sha256"') == sum(row["kind"] != "Group" for row in listed)
    assert extforge.load(sphere[0]).digest() in text


def rewrite(path, name, change, relist=False):
    """With the right checksum, as a faulty program would."""
    with Reader(path) as reader:
        value = change(reader.read(name).value)
    with Writer(path) as writer:
        writer.remove(name)
        digest = None if value is None else writer.write(name, value)
    if relist:
        edit(path, lambda manifest: manifest["sha256"].update({name: digest}))


def edit(path, change):
    def changed(text):
        change(manifest := json.loads(text))
        return json.dumps(manifest)

    rewrite(path, "/extforge", changed)


def with_entry(place, value):
    def change(index):
        index[8 * np.flatnonzero(index[3::8])[3] + place] = value
        return index

    return lambda path: rewrite(path, "/differentials/index", change, relist=True)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda p: edit(p, lambda m: m.update(archive_version=2)), "has format version 2"),
        (lambda p: edit(p, lambda m: m.update(notes=[])), '/extforge: its "notes"'),
        (lambda p: edit(p, lambda m: m["attributes"].update(prime="2")), "name no algebra"),
        (lambda p: edit(p, lambda m: m.update(digest="0" * 64)), "digest"),
        (lambda p: edit(p, lambda m: m["maps"].pop()), "digest"),
        (lambda p: rewrite(p, "/extforge", lambda _: None), "no archive of an extforge store"),
        (lambda p: rewrite(p, "/extforge", lambda _: "[" * 10**5), "not a JSON object"),
        (lambda p: rewrite(p, "/differentials/1", lambda _: None), "/1: it is missing"),
        (lambda p: rewrite(p, "/differentials/1", np.flip), "/1: it is not the object"),
        (lambda p: rewrite(p, "/differentials/1", np.flip, True), "digest"),
        (with_entry(3, 2**31 - 1), "/index: .* words are not 2147483647 vectors"),
        (with_entry(5, 999), "/999: it lacks the record"),
        (with_entry(6, -1), "/index: it has a negative number"),
    ],
)
def test_a_wrong_archive_is_refused_with_the_object(copy, tmp_path, harm, message):
    harm(copy)
    with pytest.raises(FormatError, match=f"copy.h5.*{message}"):
        extforge.import_store(copy, tmp_path / "back")
    assert [path.name for path in tmp_path.iterdir()] == ["copy.h5"]


def test_inspect_sees_a_lost_object(copy):
    rewrite(copy, "/matrices/d2/0", lambda _: None)
    with pytest.raises(FormatError, match="object /matrices/d2/0: it is missing"):
        extforge.inspect_file(copy)


def test_a_mutated_archive_gives_the_same_digest_or_a_message(tmp_path):
    digest = extforge.resolve("C2", stem=8, max_s=3, store=tmp_path / "store").digest()
    extforge.export_store(tmp_path / "store", path := tmp_path / "a.h5")
    original, outcomes = path.read_bytes(), set()
    for seed in range(40):
        path.write_bytes(plain.mutated(original, random.Random(seed)))
        try:
            outcomes.add(extforge.import_store(path, tmp_path / str(seed)).resolution.digest())
        except FormatError as error:
            outcomes.add(error.file)
    assert outcomes == {digest, path}
