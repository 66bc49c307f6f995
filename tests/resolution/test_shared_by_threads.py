"""Threads that share one resolution find the generators that one thread finds."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from extforge.modules.lookup import find_spec
from extforge.modules.parsing import build_module
from extforge.resolution.correction import Correction
from extforge.resolution.partial import PartialResolution
from extforge.resolution.subalgebra_choice import SubalgebraChoice


def resolved(name, top, max_s, threads):
    """A degree at a time, with the results entered while other filtrations are still at work."""
    resolution = PartialResolution(build_module(find_spec(name)), top, top)
    choice, found = SubalgebraChoice(resolution), {}

    def generators(s, t):
        if s == 0:
            return resolution.augmentation.generators(t)
        if not resolution.decomposables(s - 1, t):
            return resolution.no_generators(s, t)
        b = choice.subalgebra(s, t)
        outgoing = resolution.reduce(s - 1, t, b)
        cycles = outgoing.homology(resolution.reduce(s, t, b, outgoing.cycle_ends).image_pivots)

        def inverse(u):
            return resolution.quasi_inverse(s - 1, u, b, resolution.reduce(s - 1, u, b))

        return Correction(resolution, s, b, {t: cycles}, inverse, 16).complete()[t]

    with ThreadPoolExecutor(threads) as pool:
        for t in range(top + 1):
            rows = range(min(t, max_s) + 1)
            for s, new in zip(rows, pool.map(generators, rows, [t] * len(rows)), strict=True):
                resolution.add_generators(s, t, new)
                found[s, t] = new.vectors
    return found


@pytest.mark.parametrize(("name", "top"), [("C2", 60), ("RP_inf", 36), ("S_3", 100)])
def test_threads_find_the_same_generators(name, top):
    alone, interval = resolved(name, top, 8, 1), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        together = resolved(name, top, 8, 6)
    finally:
        sys.setswitchinterval(interval)
    assert sum(map(len, alone.values())) > 30
    assert all(np.array_equal(together[at], vectors) for at, vectors in alone.items())
