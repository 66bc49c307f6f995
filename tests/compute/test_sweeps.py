"""Several light degrees in one kernel, against the same degrees done step by step."""

import random

import pytest

import extforge
from extforge.algebra.odd import block
from extforge.compute.sweeps import Sweeps
from extforge.resolution.runs import Runs


def forget_some(runs, s, chance):
    for row in range(s - 2, s + 1):
        if chance.random() < 0.2:
            runs.forget(row)


@pytest.mark.parametrize(
    ("name", "over", "stem"),
    [
        ("tmf2", None, 50),
        ("Joker[-3]", None, 22),
        ("RP_inf", "A(1)", 30),
        ("Cnu", "E(2)", 30),
        ("S_3", None, 70),
        ("S_3", "A(1)", 60),
        ("S_5", None, 150),
        ("S_17", None, 600),
    ],
)
def test_runs_of_any_length_give_the_records_of_single_degrees(name, over, stem, monkeypatch):
    chance, trivial, found = random.Random(name), Runs.trivial, []
    bounds = {"stem": stem + chance.randrange(4), "max_s": 9, "over": over, "threads": 1}

    def shortened(self, s, first, searched, longest):
        forget_some(self, s, chance)
        run = trivial(self, s, first, searched[: chance.randint(1, len(searched))], longest)
        found.extend(run.counts)
        return run

    whole = extforge.resolve(name, **bounds).digest()
    monkeypatch.setattr(Runs, "trivial", shortened)
    assert extforge.resolve(name, **bounds).digest() == whole
    assert sum(found) > 5
    monkeypatch.setattr(Sweeps, "_trivial_run", lambda *_: [])
    assert extforge.resolve(name, **bounds).digest() == whole


@pytest.mark.parametrize(
    ("name", "over", "stem", "fullest"),
    [
        ("S_3", None, 130, 1),
        ("X3[-5]", None, 110, 1),
        ("C3", "A(2)", 150, 1),
        ("y1_3", None, 300, 17),
        ("C5v1", None, 420, 1),
    ],
)
def test_a_block_in_one_kernel_gives_the_records_of_a_correction(
    name, over, stem, fullest, monkeypatch, tmp_path
):
    chance, sizes = random.Random(name), []
    odd_block, room = Runs.odd_block, block.room_for_inverses
    bounds = {"stem": stem + chance.randrange(4), "max_s": 9, "over": over, "threads": 1}

    def forgetful(self, s, profile, degrees):
        forget_some(self, s, chance)
        new = odd_block(self, s, profile, degrees)
        sizes.append(sum(len(generators.vectors) for generators in new.values()))
        return new

    whole = extforge.resolve(name, **bounds).digest()
    monkeypatch.setattr(Runs, "odd_block", forgetful)
    monkeypatch.setattr(
        block, "room_for_inverses", lambda degrees, size: room(degrees, size >> chance.randrange(9))
    )
    assert extforge.resolve(name, **bounds).digest() == whole
    assert max(sizes) >= fullest
    # Quasi-inverses that are to be saved come only from a `Correction`.
    sizes.clear()
    saving = extforge.resolve(name, **bounds, store=tmp_path / "s.zarr", qi_min_bytes=1 << 20)
    assert saving.digest() == whole
    assert not sizes
