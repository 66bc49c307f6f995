"""This module writes the correction of one block as tasks: a chain of rounds for each batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from extforge.schedule.loop import Scheduler
from extforge.schedule.tasks import Input, Task
from extforge.schedule.worker import Block

_BATCH_STEP = 1e-6
"""Each batch is this much less urgent than the one before, so that few are under way at once."""


@dataclass
class BlockTasks:
    """These tasks correct a block of filtration s, and then call `finish`."""

    scheduler: Scheduler
    priority: float
    threads_worth: int
    needs: Sequence[Input]
    """These are all the generators that the block needs, which may come after it has begun."""
    known_through: Callable[[], int]
    """This gives the last degree in which F_(s−1) is known."""
    after_rounds: Callable[[], None]
    finish: Callable[[], None]
    _slices_out: dict[int, int] = field(default_factory=dict)
    """Each batch that is not done has an entry."""

    def start(self, block: Block) -> None:
        """Add the first task of each batch."""
        self._slices_out = dict.fromkeys(range(block.batches), 0)
        for number in range(block.batches):
            self._add_rounds(block, number)
        self._finish_if_done()

    def _add(self, number: int, run: Callable[[], Any], then: Callable[[Any], None]) -> None:
        priority = self.priority + _BATCH_STEP * number
        self.scheduler.graph.add(Task(priority, run, (), then, self.threads_worth > 0))

    def _add_rounds(self, block: Block, number: int) -> None:
        parts = max(1, min(self.threads_worth, self.scheduler.idle_threads))
        has_all = all(self.scheduler.graph.level(name) >= level for name, level in self.needs)
        run = partial(block.correct, number, parts, self.known_through())
        self._add(number, run, partial(self._go_on, block, number, has_all))

    def _go_on(self, block: Block, number: int, had_all: bool, slices: list[Any] | None) -> None:
        self.after_rounds()
        go_on = partial(self._add_rounds, block, number)
        if slices is None and had_all:
            del self._slices_out[number]
            self._finish_if_done()
        elif slices is None:
            self.scheduler.graph.add(Task(self.priority, go_on, self.needs))
        elif not slices:
            go_on()
        else:
            self._slices_out[number] = len(slices)
            for work in slices:
                after = partial(self._after_slice, block, number)
                self._add(number, partial(block.run_slice, work), after)

    def _after_slice(self, block: Block, number: int, _: None) -> None:
        self._slices_out[number] -= 1
        if not self._slices_out[number]:
            self._add_rounds(block, number)

    def _finish_if_done(self) -> None:
        if not self._slices_out:
            self.scheduler.graph.add(Task(self.priority, self.finish, self.needs))
