"""This module writes Bruner's `hDiff.s` files, laid out as his own program does."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import compress

import numpy as np

from extforge.algebra.milnor import milnor_basis
from extforge.arrays import Bytes
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.exchange.base import Export
from extforge.exchange.bruner.source import spelled_basis
from extforge.linalg.packing import unpack


def _terms(
    vector: Bytes, t: int, degrees: list[int], spelled: Callable[[int], list[bytes]]
) -> Iterator[bytes]:
    start = 0
    for j, u in enumerate(u for u in degrees if u < t):
        elements = spelled(t - u)
        block, start = vector[start : start + len(elements)], start + len(elements)
        if block.any():
            text = b")(".join(compress(elements, block.tolist()))
            yield b"%d %d %d i(%s).\n" % (j, t - u, len(elements), text)


def export(job: Export) -> list[str]:
    """Write a file for each filtration, and return a line for the maps, which are left out."""
    saved, module = job.saved, job.saved.module
    if module.prime != 2 or module.cofiber:
        why = 'a "cofiber"' if module.cofiber else f"at p = {module.prime}"
        raise ExtforgeError(f"hDiff files are for modules at p = 2, and {saved.spec.name} is {why}")
    if module.is_unstable:
        raise ExtforgeError(f"hDiff files are for stable Ext, and {saved.spec.name} is unstable")
    widths = saved.closed_ends
    spelled = cache(
        partial(spelled_basis, milnor_basis(module.profile, max(widths, default=0) + 1))
    )
    job.path.mkdir()
    below, done, classes = list[int](), 0, 0
    for s, width in enumerate(widths):
        stems = range(module.bottom, module.bottom + width)
        degrees = [n + s for n in stems for _ in range(saved.counts[Bidegree(n=n, s=s)])]
        with (job.path / f"hDiff.{s}").open("wb") as file:
            file.write(b"%10d %9d\n" % (len(degrees), stems[-1] + s))
            for n in stems:
                job.advance(done := done + 1, sum(widths))
                length, vectors, _ = saved.generators(Bidegree(n=n, s=s))
                for vector in unpack(2, vectors, length):
                    if s:
                        terms = list(_terms(vector, n + s, below, spelled))
                    else:
                        terms = [b"%d 0 1 i(0).\n" % j for j in classes + np.flatnonzero(vector)]
                    file.writelines([b"%d \n\n%d\n" % (n + s, len(terms)), *terms, b"\n"])
                classes += length if s == 0 else 0
        below = degrees
    arrays = len(saved.map_arrays)
    return [f"{arrays} array(s) of maps: hDiff files hold only the resolution"] * bool(arrays)
