"""This module has free complexes that are made of minimal resolutions: one alone, or a cone."""

from typing import NamedTuple

from extforge.degrees import ORIGIN, Bidegree
from extforge.maps.base import D_SHIFT, Map, ResolutionView
from extforge.resolution.regions import Region


class Part(NamedTuple):
    """A part is a resolution, whose generators lie `shift` higher in the complex."""

    resolution: ResolutionView
    shift: Bidegree


class Arrow(NamedTuple):
    """An arrow is sign·f from one part to another, and is known in a region of the first."""

    source: int
    target: int
    sign: int
    f: Map
    region: Region


class FreeComplex(NamedTuple):
    """This is a sum of parts, whose differential is the sum of some arrows."""

    parts: list[Part]
    arrows: list[Arrow]


def alone(resolution: ResolutionView) -> FreeComplex:
    """Return a resolution as a complex."""
    return FreeComplex(
        [Part(resolution, ORIGIN)], [Arrow(0, 0, 1, resolution.d, resolution.region)]
    )


def cone_shift(shift: Bidegree) -> Bidegree:
    """Return how far up the source of a map lies in its cone, so that no filtration is negative."""
    return ORIGIN if shift.s else D_SHIFT


def cone(f: Map, region: Region) -> FreeComplex:
    """Return the cone of a chain map that is known in a region, with d(u, v) = (du, fu − dv)."""
    first = cone_shift(f.shift)
    parts = [Part(f.source, first), Part(f.target, first + f.shift - D_SHIFT)]
    own, other = (
        Arrow(i, i, sign, part.d, part.region)
        for i, sign, part in ((0, 1, f.source), (1, -1, f.target))
    )
    return FreeComplex(parts, [own, Arrow(0, 1, 1, f, region), other])
