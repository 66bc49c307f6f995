"""This module has the result of a check of a store's mathematics, and the sample to check."""

import random
from typing import NamedTuple, TypeVar

from extforge.degrees import Bidegree
from extforge.records.saved import SavedResolution
from extforge.store.audit import Problem
from extforge.store.shards import locate

Item = TypeVar("Item")


class Sample(NamedTuple):
    """A sample is so many bidegrees, drawn at random from a seed."""

    size: int
    seed: int

    def of(self, items: list[Item]) -> list[Item]:
        """Return the sample of some items, in their order. It is the same on every rank."""
        chosen = random.Random(self.seed).sample(range(len(items)), min(self.size, len(items)))
        return [items[number] for number in sorted(chosen)]


class Findings(NamedTuple):
    """Findings are the problems that a check found, and a phrase that says what it covered."""

    problems: list[Problem]
    summary: str


def wrong_record(saved: SavedResolution, place: Bidegree, fault: str) -> Problem:
    """Return the problem that names the resolution's record at a bidegree, and its shard."""
    key = saved.payloads.key(place)
    return Problem(locate(key, saved.snapshot.checkpoint.stem_offset)[0].path, fault, (key,))
