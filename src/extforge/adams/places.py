"""This module has bidegrees as plain pairs, for the loops that visit millions of them."""

from extforge.degrees import Bidegree

Place = tuple[int, int]
"""A place is (n, s)."""
INFINITY = 1 << 30
"""This is the number of the page E_∞."""


def place_of(at: Bidegree) -> Place:
    """Return a bidegree as a place."""
    return at.n, at.s


def bidegree_of(place: Place) -> Bidegree:
    """Return a place as a bidegree."""
    return Bidegree(n=place[0], s=place[1])


def plus(first: Place, second: Place) -> Place:
    """Return the place of a product."""
    return first[0] + second[0], first[1] + second[1]


def target_of(place: Place, r: int) -> Place:
    """Return where d_r from a place ends."""
    return place[0] - 1, place[1] + r


def source_of(place: Place, r: int) -> Place:
    """Return where d_r into a place begins."""
    return place[0] + 1, place[1] - r


def page_name(r: int) -> str:
    """Return `E3` or `E∞`."""
    return "E∞" if r == INFINITY else f"E{r}"
