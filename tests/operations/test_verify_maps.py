"""`verify --deep` on maps whose checksums are right and whose mathematics is not."""

import random
import re
import shutil

import pytest
from support import run

import extforge
from extforge.compute.settings import Settings
from extforge.mpi.world import World
from extforge.operations.verify_maps import check_maps
from extforge.records.saved import SavedResolution
from extforge.service import open_service, open_snapshot


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """Between them they have every kind of map."""
    folder = tmp_path_factory.mktemp("maps")
    sphere, joker, cone, odd, space = (
        extforge.resolve(name, stem=stem, max_s=6, store=folder / name)
        for name, stem in [("S_2", 18), ("Joker", 12), ("C4", 10), ("C3v1", 30), ("RP_inf", 17)]
    )
    sphere.massey("h3", "λ h0 h3", "h1", secondary=True)
    joker.massey("h1", "h0", "x_0_0_0", secondary=True)
    joker.induced_map(extforge.resolve("C2", stem=12, max_s=6), "x0 -> x0")
    cone.products("h1", save_maps=True)
    odd.massey("h0", "h0", "h0 x_0_0_0", save_maps=True)
    space.d2()
    return folder


def check(store):
    saved = SavedResolution(open_snapshot(store))
    return check_maps(World(None), saved, saved.counts, [], Settings(), lambda *_: None)


def rewrite(store, key, change):
    with open_service(store) as service:
        service.put(key, change(service.get(key)))


@pytest.mark.parametrize("name", ["S_2", "Joker", "Joker/unit.zarr", "C4", "C3v1", "RP_inf"])
def test_every_record_of_a_sound_store_is_checked(stores, name):
    problems, summary = check(stores / name)
    assert problems == []
    assert re.fullmatch(r"the equations of \d+ map\(s\) at [1-9]\d* bidegrees", summary)


@pytest.mark.parametrize("name", ["S_2", "Joker", "C4", "C3v1", "RP_inf"])
def test_a_wrong_value_is_found_in_every_array(stores, name, tmp_path):
    snapshot, chance, found = open_snapshot(stores / name), random.Random(0), set()
    arrays = SavedResolution(snapshot).map_arrays
    for number, array in enumerate(chance.sample(arrays, min(len(arrays), 12))):
        keys = [key for key in snapshot.keys(array) if any(snapshot.get(key))]
        if keys and not array.endswith("composite"):
            # A lift of something that is not zero cannot be zero.
            key, change = min(keys, key=lambda key: (key.s, key.n)), lambda old: bytes(len(old))
        elif keys:
            key, change = chance.choice(keys), lambda old: old[:-1] + bytes([old[-1] ^ 1])
        else:
            continue
        store = shutil.copytree(stores / name, tmp_path / str(number))
        rewrite(store, key, change)
        assert any(key in problem.records for problem in check(store).problems), array
        found.add(key.kind)
    assert len(found) >= {"C4": 1, "C3v1": 2}.get(name, 3)


def test_the_command_finds_it_on_ranks_and_repairs_it(stores, tmp_path):
    store = shutil.copytree(stores / "S_2", tmp_path / "s.zarr")
    digest, snapshot = extforge.load(store).digest(), open_snapshot(store)
    (key,) = (key for key in snapshot.keys("secondary_homotopy") if (key.n, key.s) == (14, 3))
    rewrite(store, key, lambda old: bytes(len(old)))
    assert ("x_15_1_0", "x_14_3_0") not in extforge.load(store).d2(stem=15, max_s=3)
    assert (
        "fail its equation, at (n, s) = (14, 3)"
        in run("verify", "--deep", store, ranks=2, code=1).stdout
    )
    assert extforge.verify(store, deep=True, repair=True).problems == []
    extforge.load(store).massey("h3", "λ h0 h3", "h1", secondary=True)
    assert extforge.load(store).digest() == digest


def test_a_unit_elsewhere_is_resolved_again_and_what_needs_its_maps_is_counted(tmp_path):
    moore = extforge.resolve("C2", stem=9, store=tmp_path / "m.zarr")
    moore.massey("h1", "h0", "x_0_0_0", unit=tmp_path / "sphere.zarr", save_maps=True)
    problems, summary = check(tmp_path / "m.zarr")
    assert problems == []
    assert re.search(r"at [1-9]\d* bidegrees, but not at \d+ whose inputs", summary)
