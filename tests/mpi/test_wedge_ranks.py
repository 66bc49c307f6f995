"""A wide direct sum, with its summands dealt to the ranks."""

import pytest

import extforge
from extforge.compute import entry as engine
from extforge.compute import splitting, wedges

pytestmark = pytest.mark.mpi

MOORE_SPECTRA = {
    "p": 2,
    "type": "finite dimensional module",
    "gens": {f"x{i}_{k}": i % 3 + k for k in range(2) for i in range(12)},
    "actions": [f"Sq1 x{i}_0 = x{i}_1" for i in range(12)],
}


def test_every_rank_resolves_summands_and_the_sum_is_the_whole(comm, store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(engine, "summands_for", lambda *_: None)
        expected = extforge.resolve(MOORE_SPECTRA, stem=16).digest()
    degrees, advance = [], wedges._SummandWorker.advance
    monkeypatch.setattr(splitting, "_best_size", lambda *_: 4)
    monkeypatch.setattr(
        wedges._SummandWorker, "advance", lambda *a: degrees.append(a[1]) or advance(*a)
    )
    extforge.resolve(MOORE_SPECTRA, max_t=9, store=store, checkpoint_every=0.01)
    assert extforge.resolve(stem=16, store=store).digest() == expected
    assert comm.rank >= 6 or max(degrees) > 16
    assert extforge.verify(store, deep=True).problems == []
