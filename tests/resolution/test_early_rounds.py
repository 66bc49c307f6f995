"""A batch that begins before its band is known ends as one that waits, wherever it catches up."""

import random
from functools import cache, partial

import numpy as np
import pytest

import extforge
from extforge.algebra.profiles import quotient_gap
from extforge.compute.context import RankContext
from extforge.records.partial_state import decode_state, encode_state
from extforge.records.saved import SavedResolution
from extforge.resolution import rules
from extforge.resolution.correction import Correction, run_slice
from extforge.resolution.generators import CorrectionState
from extforge.schedule.placement import Coverage
from extforge.service import open_snapshot


def rounds(batch, count, chance):
    for _ in range(count):
        for work in batch.advance(chance.choice([1, 3])):
            run_slice(work)


def early_generators(context, s, b, degrees, chance):
    resolution, inverses = context.resolution, context.inverses(s - 1)
    pivots = {t: resolution.reduce(s, t, b).image_pivots for t in degrees}
    cycles = {t: inverses.echelon(t, b).homology(pivots[t]) for t in degrees}
    early = cache(partial(inverses.early_inverse, profile=b))
    given = resolution, s, b, cycles, partial(inverses.quasi_inverse, profile=b), 3
    correction, again = Correction(*given), Correction(*given)
    for batch, restored in zip(correction.batches, again.batches, strict=True):
        batch.begin(degrees[0], early)
        rounds(batch, chance.choice([0, 1, 3, 9, 99]), chance)
        state = batch.state()
        if batch.unknown_degrees:
            batch.catch_up()
        rounds(batch, chance.choice([1, 12]), chance)
        if state := chance.choice([batch.state(), None]) or state:
            payload = encode_state(CorrectionState(degrees[-1], 3, {0: state}))
            restored.restore(decode_state(payload).batches[0], early)
            rounds(restored, chance.choice([0, 99]), chance)
        if restored.unknown_degrees:
            restored.catch_up()
    return correction.complete(), again.complete()


@pytest.mark.parametrize(
    ("name", "stem", "without_tower"),
    [("S_2", 66, 999), ("S_2", 66, 9), ("Joker", 48, 999), ("RP_inf", 44, 999), ("S_3", 150, 999)],
)
def test_it_gives_the_stored_differentials(name, stem, without_tower, tmp_path, monkeypatch):
    monkeypatch.setitem(rules._FIRST_STEM_WITHOUT_TOWER, 2, without_tower)
    monkeypatch.setattr(
        "extforge.resolution.subalgebra_choice._SMALL_QUOTIENT", {True: 4, False: 2}
    )
    extforge.resolve(name, stem=stem, max_s=7, store=tmp_path)
    saved, chance, met = SavedResolution(open_snapshot(tmp_path)), random.Random(stem), 0
    context = RankContext(saved, Coverage.of(saved.module, saved.ends, saved.counts), None)
    context.has_whole_matrices = False
    for s in range(8):
        context.load(s)
    for s in range(2, 8):
        for last in range(saved.ends[s] // 2, saved.ends[s] + s - 1, 3):
            b = context.choice.subalgebra(s, last)
            degrees = range(last + 1 - quotient_gap(saved.module.profile, b, 16), last + 1)
            if {context.choice.subalgebra(r, t) for r in (s - 1, s) for t in degrees} != {b}:
                continue
            for found in early_generators(context, s, b, degrees, chance):
                for t, new in found.items():
                    stored = saved.generators(context.place(s, t))
                    assert np.array_equal(new.vectors, stored.vectors)
                    met += len(new.vectors) * context.resolution.counts(s - 1)[degrees[0] : t].sum()
    assert met > 20
