"""This module passes values up and down a tree of the ranks, so that none hears from them all."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeVar

from extforge.service.mail import Mail, WaitUntil
from extforge.service.messages import FromChild, FromParent

Value = TypeVar("Value")

FAN_OUT = 16
"""A rank has at most this many children. Each level adds the delay of a look at the mail."""


def _branches(ranks: range) -> list[range]:
    """Return the subtrees below the first of these ranks. Each is headed by its own first."""
    below = ranks[1:]
    cuts = [len(below) * branch // FAN_OUT for branch in range(FAN_OUT + 1)]
    return [below[start:end] for start, end in pairwise(cuts) if start < end]


class RankTree:
    """This is one rank's place in a tree whose root is rank 0.

    Every rank calls `reduce` and then `broadcast`, in turn, so their messages need no numbers.
    """

    def __init__(self, mail: Mail, rank: int, size: int, wait_until: WaitUntil) -> None:
        self._mail, self._wait_until = mail, wait_until
        self._parent: int | None = None
        subtree = range(size)
        while subtree[0] != rank:
            self._parent = subtree[0]
            subtree = next(branch for branch in _branches(subtree) if rank in branch)
        self._branches = _branches(subtree)
        self.neighbours = [branch[0] for branch in self._branches]
        if self._parent is not None:
            self.neighbours.append(self._parent)
        self._from_children: list[Any] = []
        self._from_parent: list[Any] = []

    def take(self, message: FromChild | FromParent) -> None:
        """Keep a neighbour's value for the call that waits for it."""
        kept = self._from_children if isinstance(message, FromChild) else self._from_parent
        kept.append(message.value)

    def reduce(self, own: Value, merge: Callable[[list[Value]], Value]) -> Value:
        """Merge the values of this rank's subtree, send the result up, and return it."""
        self._wait_until(lambda: len(self._from_children) == len(self._branches))
        values, self._from_children = [own, *self._from_children], []
        merged = merge(values)
        if self._parent is not None:
            self._mail.post(self._parent, FromChild(merged))
        return merged

    def broadcast(
        self, value: Value, share: Callable[[Value, range], Value] = lambda value, _: value
    ) -> Value:
        """Return the root's value. Each subtree is sent what `share` leaves of it for its ranks."""
        if self._parent is not None:
            self._wait_until(lambda: bool(self._from_parent))
            value = self._from_parent.pop()
        for branch in self._branches:
            self._mail.post(branch[0], FromParent(share(value, branch)))
        return value
