"""Runs of degrees in one kernel, against the same degrees done one at a time."""

import random

import pytest

import extforge
from extforge.compute.sweeps import Sweeps
from extforge.resolution import plain_runs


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
    chance, find, found = random.Random(name), plain_runs.PlainRuns.find, []
    bounds = {"stem": stem + chance.randrange(4), "max_s": 9, "over": over, "threads": 1}

    def shortened(self, s, first, searched, longest):
        for row in range(s - 2, s + 1):
            if chance.random() < 0.2:
                self.forget(row)
        run = find(self, s, first, searched[: chance.randint(1, len(searched))], longest)
        found.extend(run.counts)
        return run

    whole = extforge.resolve(name, **bounds).digest()
    monkeypatch.setattr(plain_runs.PlainRuns, "find", shortened)
    assert extforge.resolve(name, **bounds).digest() == whole
    assert sum(found) > 5
    monkeypatch.setattr(Sweeps, "_plain_run", lambda *_: [])
    assert extforge.resolve(name, **bounds).digest() == whole
