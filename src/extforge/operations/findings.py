"""This module has the result of a check of a store's mathematics."""

from typing import NamedTuple

from extforge.degrees import Bidegree
from extforge.records.saved import SavedResolution
from extforge.store.audit import Problem
from extforge.store.shards import locate


class Findings(NamedTuple):
    """Findings are the problems that a check found, and a phrase that says what it covered."""

    problems: list[Problem]
    summary: str


def wrong_record(saved: SavedResolution, place: Bidegree, fault: str) -> Problem:
    """Return the problem that names the resolution's record at a bidegree, and its shard."""
    key = saved.payloads.key(place)
    return Problem(locate(key, saved.snapshot.checkpoint.stem_offset)[0].path, fault, (key,))
