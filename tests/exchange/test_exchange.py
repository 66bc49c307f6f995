"""The import pipeline and the commands, whatever the format."""

import gzip
import json
import os
import random
import shutil
import signal
import struct
import sys
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pytest
from sseq_files import MAGICS, mutated, sealed, write_file, write_save
from support import contents, module, refusal, run

import extforge
from extforge import DamageError, ExtforgeError, FormatError, Stopped, StoreError
from extforge.algebra.formula import Element, elements, expand
from extforge.algebra.profiles import whole_algebra
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.exchange.from_adem import FromAdem, admissibles
from extforge.records.ranges import covering_regions
from extforge.stopping import StopRequest
from extforge.store.atomic_output import AtomicOutput
from extforge.store.commits import commit
from extforge.store.destinations import Destination
from extforge.store.files import DiskFiles
from extforge.store.lease import Lease
from extforge.store.snapshot import open_snapshot

KILLED_IN_THE_CHECK = """
import os, signal, sys, extforge, extforge.compute.reporting
extforge.compute.reporting._REPORT_SECONDS = 0
def progress(progress):
    if progress.fraction > 0.5:
        os.kill(os.getpid(), signal.SIGKILL)
extforge.import_store(*sys.argv[1:], "S_2", progress=progress)
"""


@pytest.fixture(scope="module")
def sphere(tmp_path_factory):
    """A store with maps of every kind, and its hDiff files."""
    folder = tmp_path_factory.mktemp("sphere")
    ext = extforge.resolve("S_2", stem=16, max_s=6, store=folder / "store")
    ext.products(["h0", "h1", "h2"], save_maps=True)
    ext.massey("h1", "h0", secondary=True)
    extforge.export_store(folder / "store", folder / "files", "bruner")
    return folder


@pytest.fixture
def save(sphere, tmp_path):
    return write_save(sphere / "store", tmp_path / "save")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def add_map(sphere, save, array, folder):
    snapshot, kind = open_snapshot(sphere / "store"), array.rpartition("/")[2]
    for key in snapshot.keys(array):
        idx = [key.idx] if hasattr(key, "idx") else []
        # A chain map begins with the length of its vectors, which is not read.
        body = bytes(8 * (kind == "chain_map")) + snapshot.get(key)
        write_file(save / folder, kind, key.s, key.n + key.s, body, *idx)


@pytest.fixture
def full_save(sphere, save, monkeypatch):
    monkeypatch.setitem(MAGICS, "chain_homotopy", 0x11110000)
    for array in open_snapshot(sphere / "store").checkpoint.notes["maps"]:
        # The map of a multiple of λ is of a kind that sseq does not save.
        if (folder := array.rpartition("/")[0]) and "%" not in array:
            add_map(sphere, save, array, folder.replace("homotopies/h0__h1", "massey/h1,h0"))
    return save


def imported(save, name="S_2"):
    return extforge.import_store(save, save.with_name("store"), name, overwrite=True)


def records(store, array):
    snapshot = open_snapshot(store)
    return {(key.n, key.s): snapshot.get(key) for key in snapshot.keys(array)}


def test_ranges_cover_just_the_bidegrees_of_a_ragged_save():
    rng = random.Random(1)
    for _ in range(300):
        steps = [rng.choice([0, 0, 1, 1, 1, 4]) for _ in range(rng.randrange(9))]
        widths = list(accumulate([rng.randint(1, 5), *steps]))[::-1]
        regions = covering_regions(-3, widths)
        covered = {(at.n, at.s) for region in regions for at in region.bidegrees()}
        assert covered == {(n - 3, s) for s, width in enumerate(widths) for n in range(width)}
        assert all(region.within(region) == region for region in regions)


@pytest.mark.parametrize(("prime", "top"), [(2, 24), (3, 60)])
def test_admissibles_are_expanded_as_milnors_formula_says(prime, top):
    algebra, step = SteenrodAlgebra(whole_algebra(prime), top), 1 if prime == 2 else 2 * prime - 2
    conversion = FromAdem(algebra, lambda: None)
    for n in range(1, top + 1):
        basis, expected = elements(algebra.profile, n), []
        for monomial in admissibles(prime, n):
            word = tuple(Element((a // step,)) if a >= step else Element((), 1) for a in monomial)
            expected.append([expand(prime, word).get(element, 0) for element in basis])
        units = np.eye(len(basis), dtype=np.uint8)
        assert conversion.convert(np.array([1]), n, units).tolist() == expected
    assert admissibles(2, 10) == [(10,), (7, 3), (8, 2), (9, 1), (6, 3, 1), (7, 2, 1)]


def test_a_staircase_is_kept_and_described_briefly(sphere, save):
    for s in range(1, 7):
        (save / f"differentials/{s}_{17 - s}_differential").unlink()
    ext, own = imported(save).resolution, extforge.load(sphere / "store")
    assert ext.coverage == "t <= 15, s <= 1 and for t <= 10, s <= 6 and for 4 more ranges"
    assert ext.table() == {(n, s): dim for (n, s), dim in own.table().items() if n + 2 * s < 17}
    extforge.resolve(stem=16, max_s=6, store=save.with_name("store"))
    assert list(extforge.load(save.with_name("store")).d2()) == list(own.d2())


def test_vectors_may_reach_into_the_generators_of_their_degree(sphere, save):
    """At (2, 4) d has length 3, and h2 is a fourth basis element."""
    _, _, _, word = struct.unpack(
        "<4Q", (save / "differentials/2_4_differential").read_bytes()[16:-4]
    )
    write_file(save, "differential", 2, 4, struct.pack("<4Q", 1, 4, 0, word))
    own = extforge.load(sphere / "store").digest(stage="resolve")
    assert imported(save).resolution.digest(stage="resolve") == own
    write_file(save, "differential", 2, 4, struct.pack("<4Q", 1, 4, 0, word | 8))
    with pytest.raises(FormatError, match=r"2_4_differential.*\(2, 2\).*not minimal"):
        imported(save)
    assert extforge.load(save.with_name("store")).digest(stage="resolve") == own


def test_maps_of_every_kind_are_checked_and_then_used(sphere, full_save):
    found, store = imported(full_save), full_save.with_name("store")
    arrays = open_snapshot(store).checkpoint.notes["imported_maps"]
    assert (len(found.maps), found.skipped) == (len(arrays), [])
    assert arrays == sorted(
        a for a in open_snapshot(sphere / "store").checkpoint.notes["maps"] if "%" not in a
    )
    assert "homotopies/h0__h1/secondary_homotopy" in arrays
    for array in arrays:
        assert records(store, array) == records(sphere / "store", array)
    brackets = (
        extforge.load(s).massey("h1", "h0", secondary=True) for s in (store, sphere / "store")
    )
    assert list(next(brackets)) == list(next(brackets))


def test_a_map_never_keeps_a_name_that_means_another_class(sphere, save):
    for own, name in {"h1": "h2", "h2": "nu", "h0": "x_1_1_0"}.items():
        add_map(sphere, save, f"products/{own}/chain_map", f"products/{name}")
    found, own = imported(save), extforge.load(sphere / "store")
    assert found.maps[2:] == [
        'chain_map of "h2", the class x_1_1_0, as x_1_1_0',
        'chain_map of "nu", the class x_3_1_0',
        'chain_map of "x_1_1_0", the class x_0_1_0, as x_0_1_0',
    ]
    for by in ("h2", "x_1_1_0", "nu=h2"):
        assert list(found.resolution.products(by, save_maps=True)) == list(
            own.products(by.split("=")[-1])
        )
    with pytest.raises(StoreError, match="for another class"):
        found.resolution.products("nu=h1", save_maps=True)


def test_a_wrong_map_is_skipped_and_one_with_a_gap_is_cut(sphere, save):
    for name in ("h0", "h1"):
        add_map(sphere, save, f"products/{name}/chain_map", f"products/{name}")
    write_file(save / "products/h0", "chain_map", 3, 3, bytes(16))
    (save / "products/h1/chain_maps/2_9_chain_map").unlink()
    found = imported(save)
    assert found.skipped[0] == 'chain_map of "h0": it fails its equation at (n, s) = (0, 3)'
    assert "depend on what is missing" in found.skipped[1]
    kept = records(save.with_name("store"), "products/h1/chain_map")
    assert {(3, 3), (15, 1)} <= kept.keys()
    assert not any(n >= 7 and s >= 2 for n, s in kept)
    by = ["h0", "h1"]
    assert list(found.resolution.products(by, save_maps=True)) == list(
        extforge.load(sphere / "store").products(by)
    )


def test_mutated_maps_with_right_checksums_never_change_an_answer(sphere, full_save):
    rng, own = random.Random(3), extforge.load(sphere / "store")
    good = {path: data for path, data in contents(full_save).items() if "differential" not in path}
    for _ in range(3):
        chosen = rng.sample(sorted(good), 3)
        for path in chosen:
            header, body = good[path][:16], good[path][16:-4]
            (full_save / path).write_bytes(sealed(header + mutated(rng, body)))
        found = imported(full_save)
        assert found.skipped
        assert list(found.resolution.products(["h0", "h1"], save_maps=True)) == list(
            own.products(["h0", "h1"])
        )
        assert list(found.resolution.d2()) == list(own.d2())
        for path in chosen:
            (full_save / path).write_bytes(good[path])


def test_the_maps_of_a_module_are_skipped(sphere, tmp_path):
    extforge.resolve("C2", stem=8, store=tmp_path / "own")
    add_map(
        sphere,
        save := write_save(tmp_path / "own", tmp_path / "save"),
        "products/h1/chain_map",
        "products/a",
    )
    assert "another resolution" in imported(save, "C2").skipped[0]


def test_a_repair_drops_an_imported_map_as_a_whole(sphere, save):
    add_map(sphere, save, "products/h1/chain_map", "products/h1")
    imported(save)
    store = save.with_name("store")
    (store / "products/h1/chain_map/c/128/0").unlink()
    with pytest.raises(DamageError, match=r"h1/chain_map was imported.*--force"):
        extforge.verify(store, repair=True)
    assert not extforge.verify(store, repair=True, force=True).problems
    assert records(store, "products/h1/chain_map") == {}
    own = extforge.load(sphere / "store")
    assert list(extforge.load(store).products("h1", save_maps=True)) == list(own.products("h1"))
    assert list(extforge.load(store).d2()) == list(own.d2())


def test_a_repair_does_not_change_an_imported_basis_unasked(sphere, tmp_path):
    (files := tmp_path / "files").mkdir()
    (files / "hDiff.0").write_text("1 4  0 1 0 0 1 i(0).")
    (files / "hDiff.1").write_text("3 4  1 1 0 1 1 i(1).  2 1 0 2 1 i(2).  4 1 0 4 2 i(4)(1,1).")
    imported(files)
    store = tmp_path / "store"
    table = extforge.resolve(stem=12, store=store).table()
    assert table == extforge.resolve("S_2", stem=12).table()
    (store / "nassau_differential/c/128/0").unlink()
    with pytest.raises(DamageError, match=r"\(3, 1\) comes out differently"):
        extforge.verify(store, repair=True)
    assert not extforge.verify(store, deep=True, repair=True, force=True).problems
    assert extforge.load(store).table() == table


@pytest.mark.parametrize("name", [None, "C4", module({"x": -1100, "y": -1099}, "b x = y", p=5)])
def test_an_archive_and_a_store_come_back_with_their_digest(name, sphere, tmp_path):
    own = sphere / "store"
    if name is not None:
        stem = 9 if name == "C4" else -1070
        extforge.resolve(name, stem=stem, store=(own := tmp_path / "own")).products(
            "h0", save_maps=True
        )
    extforge.export_store(own, tmp_path / "own.h5")
    for source in (own, tmp_path / "own.h5"):
        back = extforge.import_store(source, tmp_path / "back", overwrite=True).resolution
        assert back.digest() == extforge.load(own).digest()
        assert back.table() == extforge.load(own).table()
        assert not extforge.verify(tmp_path / "back").problems
    assert list(back.products("h0", save_maps=True)) == list(extforge.load(own).products("h0"))


def test_a_stopped_run_is_archived_and_goes_on(tmp_path):
    def interrupt(progress):
        if progress.bidegrees_done:
            os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(Stopped):
        extforge.resolve("S_2", stem=120, store=tmp_path / "own", progress=interrupt)
    extforge.export_store(tmp_path / "own", tmp_path / "own.h5")
    extforge.export_store(tmp_path / "own", tmp_path / "own.bpat")
    own = extforge.load(tmp_path / "own")
    back = extforge.import_store(tmp_path / "own.h5", tmp_path / "back").resolution
    assert (back.digest(), back.unfinished) == (own.digest(), own.unfinished)
    digests = (
        extforge.resolve("S_2", stem=20, store=s).digest() for s in (tmp_path / "back", None)
    )
    assert next(digests) == next(digests)


@pytest.mark.parametrize(
    "notes",
    [
        {"requested_ranges": [[0, 10**9, 10**9, 1]]},
        {"requested_ranges": [[0, "1", 1, 1]]},
        {"maps": {"products/h0/chain_map": {"definition": None, "targets": []}}},
    ],
)
def test_notes_that_no_store_has_are_refused(notes, sphere, tmp_path):
    store = shutil.copytree(sphere / "store", tmp_path / "own")
    checkpoint = open_snapshot(store).checkpoint
    commit(DiskFiles(store, tmp_path), replace(checkpoint, notes=checkpoint.notes | notes))
    with pytest.raises(FormatError, match=f"at the note {next(iter(notes))}"):
        extforge.import_store(store, tmp_path / "back")


def test_nothing_is_replaced_unasked_nor_if_it_is_something_else(sphere, tmp_path, monkeypatch):
    store, files = (shutil.copytree(sphere / name, tmp_path / name) for name in ("store", "files"))
    (notes := tmp_path / "notes").mkdir()
    (notes / "thesis.tex").write_text("mine")
    (notes / "save.tar.gz").write_bytes(gzip.compress(b"save"))
    before = contents(tmp_path)
    monkeypatch.chdir(files)
    for call, source, output, last, overwrite, words in [
        (extforge.export_store, store, notes / "thesis.tex", "bpat", False, "add --overwrite"),
        (extforge.export_store, store, notes, "bruner", True, "other contents"),
        (extforge.export_store, store, notes, "hdf5", True, "not a regular file"),
        (extforge.export_store, store, store, "sseq", True, "which is read"),
        (extforge.export_store, sphere / "store", store, "sseq", True, "other contents"),
        (extforge.export_store, store, ".", "bruner", True, "from inside it"),
        (extforge.export_store, store, notes / "a" / "b.h5", None, True, "No such file"),
        (extforge.export_store, store, notes / "a", None, True, "does not tell the format"),
        (extforge.import_store, files, store, "S_2", False, "add --overwrite"),
        (extforge.import_store, files, notes, "S_2", True, "other contents"),
        (extforge.import_store, files, store, "C2", True, "is that the module"),
        (extforge.import_store, files, store, "S_3", True, "at p = 2"),
        (extforge.import_store, notes, store, "S_2", True, "in no format"),
        (extforge.import_store, notes / "thesis.tex", store, None, True, "offset 0: it is no"),
        (extforge.import_store, notes / "save.tar.gz", store, None, True, "unpack it first"),
    ]:
        with pytest.raises(ExtforgeError, match=words):
            call(source, output, last, overwrite=overwrite)
    lease = Lease(store, StopRequest())
    with pytest.raises(StoreError, match="in use"):
        extforge.import_store(files, store, "S_2", overwrite=True)
    lease.release()
    assert contents(tmp_path) == before
    assert names(tmp_path) == ["files", "notes", "store"]


def test_of_two_writers_only_the_later_one_finishes(tmp_path):
    first = AtomicOutput(Destination(tmp_path / "out"))
    first.path.write_text("first")
    second = AtomicOutput(Destination(tmp_path / "out"))
    second.path.write_text("second")
    with pytest.raises(ExtforgeError, match="another job"):
        first.commit()
    second.commit()
    second.discard()
    assert contents(tmp_path) == {"out": b"second"}


def test_a_signal_leaves_nothing(sphere, tmp_path):
    def interrupt(_):
        os.kill(os.getpid(), signal.SIGTERM)

    with pytest.raises(Stopped, match="nothing was imported"):
        extforge.import_store(sphere / "files", tmp_path / "a", "S_2", progress=interrupt)
    for format in ("hdf5", "bpat", "bruner", "sseq"):
        with pytest.raises(Stopped, match="was not written"):
            extforge.export_store(sphere / "store", tmp_path / "b", format, progress=interrupt)
    assert names(tmp_path) == []


def test_a_kill_leaves_no_store_and_the_next_import_clears_up(sphere, tmp_path):
    program = [sys.executable, "-c", KILLED_IN_THE_CHECK]
    run(sphere / "files", tmp_path / "store", program=program, code=-signal.SIGKILL)
    (left,) = names(tmp_path)
    assert left.startswith(".store.")
    extforge.import_store(sphere / "files", tmp_path / "store", "S_2")
    assert names(tmp_path) == ["store"]


def test_the_commands_work_on_ranks(sphere, tmp_path):
    files, store = tmp_path / "files", tmp_path / "store"
    said = run("export", sphere / "store", files, "--format", "Bruner", ranks=2).stderr
    assert said.count("left out: ") == 1
    assert (
        json.loads(run("inspect", files, "--json", ranks=2).stdout)["files"][1]["generators"] == 5
    )
    run("import", files, store, "--module", "S_2", ranks=2)
    assert extforge.load(store).digest() == extforge.load(sphere / "store").digest(stage="resolve")
    # Filtration 3 is checked on rank 1.
    (files / "hDiff.3").write_text((files / "hDiff.3").read_text().replace("i(4)", "i(1,1)", 1))
    words = "import", files, tmp_path / "other", "--module", "S_2"
    assert "hDiff.3, at line" in refusal(*words, ranks=2)
    assert names(tmp_path) == ["files", "store"]


def test_inspect_prints_facts_and_tables(sphere):
    lines = run("inspect", sphere / "files").stdout.splitlines()
    assert lines[0].split() == ["format", "bruner"]
    assert ["hDiff.1", "5", "17"] in [line.split() for line in lines]
    digest = extforge.inspect_file(sphere / "store")["digest"]
    assert digest == extforge.load(sphere / "store").digest()
