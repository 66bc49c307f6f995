"""This module says who tells whom what in a resolution. Degrees count from the bottom class.

A filtration s has a leader, which talks only to the leaders of s ± 1 and to its own helpers. They
hold the differentials of F_(s−1), which are all that its generators are computed from. The image
that those must avoid is eliminated by s + 1, which needs that matrix anyway.

A leader *gathers* the cycles of a block of degrees, which do not depend on each other, and then
lifts them in one search.

A filtration begins with light bidegrees, which would take longer to talk about than to do. Its
leader *sweeps* these alone, many at a time, until it meets the first that is not light.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

from extforge.algebra.profiles import Profile
from extforge.schedule.loop import Scheduler
from extforge.schedule.messages import (
    DegreesFinished,
    DegreeStarted,
    Dismissed,
    GeneratorsFound,
    Message,
    News,
    Pivots,
    Sized,
    SliceRequest,
    SliceResult,
    Worker,
)
from extforge.schedule.placement import Placement

# Added to the degree t, to give a task's priority. What another rank is waiting for goes first.
_PIVOTS, _SLICE, _UNDER_WAY, _NEW = -5, -4, -3, 0
_LONGEST_SWEEP = 64


def _learn(worker: Worker, message: News) -> None:
    if isinstance(message, DegreesFinished):
        for t, count, record in zip(itertools.count(message.t), *message[2:]):
            if count:
                worker.learn_count(message.to - 2, t - 1, count)
            worker.learn(message.to - 1, t, record.content)
    elif isinstance(message, GeneratorsFound):
        worker.learn(message.to - 1, message.t, message.record.content)
    elif message.count_below:
        worker.learn_count(message.to - 2, message.t - 1, message.count_below)


class ResolutionStage:
    """This stage holds the leaders and helpers that live on one rank."""

    def __init__(self, placement: Placement, scheduler: Scheduler, worker: Worker) -> None:
        self.placement, self.scheduler, self.worker = placement, scheduler, worker
        scheduler.meter.expect(
            sum(placement.starts), [work for row in placement.work for work in row]
        )
        self.roles: dict[int, Leader | Helper] = {}
        for s, (leader, *helpers) in enumerate(placement.teams):
            if leader == scheduler.link.rank and (self.degrees(s) or self.degrees(s - 1)):
                self.roles[s] = Leader(self, s)
            elif scheduler.link.rank in helpers:
                self.roles[s] = Helper(self, s)
        for s, role in list(self.roles.items()):
            if isinstance(role, Leader):
                worker.load(s - 1)
                role.advance()

    def degrees(self, s: int) -> range:
        """Return the degrees t that filtration s has to do."""
        if not 0 <= s < len(self.placement.ends):
            return range(s, s)
        return range(s + self.placement.starts[s], s + self.placement.ends[s])

    @property
    def done(self) -> bool:
        """This is true once every role has retired."""
        return not self.roles

    def post(self, s: int, urgency: int, task: Callable[[], None]) -> None:
        """Post a task, so that each filtration stays nearer its end than the next."""
        self.scheduler.post(urgency - self.placement.ends[s], task)

    def tell_leader(self, message: Message, size: int = 0) -> None:
        """Send a message to the leader of the filtration that it names."""
        self.scheduler.send(self.placement.teams[message.to][0], message, size)

    def receive(self, message: Message) -> None:
        """Pass a message to the role that it is for."""
        self.roles[message.to].receive(message)

    def retire(self, s: int) -> None:
        """End this rank's role in filtration s."""
        del self.roles[s]
        self.worker.forget(s - 1)


class Helper:
    """A helper computes slices of one filtration's corrections."""

    def __init__(self, stage: ResolutionStage, s: int) -> None:
        self._stage, self._s, self._loaded = stage, s, False

    def receive(self, message: Message) -> None:
        """Take a slice, or retire."""
        if not isinstance(message, SliceRequest):
            self._stage.retire(self._s)
            return
        if not self._loaded:
            self._stage.worker.load(self._s - 1)
            self._loaded = True
        for item in message.news:
            _learn(self._stage.worker, item)
        self._stage.post(self._s, message.t + _SLICE, partial(self._help, message.work))

    def _help(self, work: Any) -> None:
        part, size = self._stage.worker.run_slice(work)
        self._stage.tell_leader(SliceResult(self._s, part), size)


class Leader:
    """A leader finds the generators of one filtration, in order."""

    def __init__(self, stage: ResolutionStage, s: int) -> None:
        self._stage, self._s, self._worker = stage, s, stage.worker
        own, below = stage.degrees(s), stage.degrees(s - 1)
        self._t, self._end = own.start, own.stop
        # The block holds the degrees from `_t` to just before `_next`.
        self._next = self._block_end = self._unannounced = own.start
        self._profile: Profile | None = None
        self._below_end = below.stop
        self._below_begun = self._below_found = below.start - 1
        self._busy = self._stalled = False
        self._sweeping = True
        self._pivots: dict[int, Pivots] = {}
        self._news: dict[int, list[News]] = {rank: [] for rank in stage.placement.teams[s][1:]}
        self._worth = self._slices_out = 0

    def receive(self, message: Message) -> None:
        """Take in a message, and go on as far as it allows."""
        if isinstance(message, News):
            self._stalled = False
            _learn(self._worker, message)
            for news in self._news.values():
                news.append(message)
        match message:
            case DegreeStarted(_, t, _, profile, cycle_ends):
                self._below_begun = t
                if profile is not None:
                    self._stage.post(
                        self._s - 1, t + _PIVOTS, partial(self._send_pivots, t, profile, cycle_ends)
                    )
            case GeneratorsFound(_, t):
                self._below_found = t
                self._release()
            case DegreesFinished(_, t, _, records):
                self._below_begun = self._below_found = t + len(records) - 1
                self._release()
            case Pivots(_, t):
                self._pivots[t] = message
            case SliceResult(_, part):
                self._absorb(part)
        self.advance()

    def _send_pivots(self, t: int, profile: Profile, cycle_ends: Any) -> None:
        columns, size = self._worker.pivots(self._s - 1, t, profile, cycle_ends)
        self._stage.tell_leader(Pivots(self._s - 1, t, profile, columns), size)

    def _release(self) -> None:
        used = self._below_found if self._t >= self._end else self._t - 1
        self._worker.release(self._s - 1, used, self._below_found)

    def advance(self) -> None:
        """Go as far as can be gone without a search."""
        s = self._s
        while not self._busy and self._t < self._end and self._take_step():
            pass
        if self._t >= self._end and self._below_found >= self._below_end - 1:
            for rank in self._news:
                self._stage.scheduler.send(rank, Dismissed(s))
            self._stage.retire(s)

    def _take_step(self) -> bool:
        """Returns False if it must wait for a message."""
        t, has_block = self._next, self._next > self._t
        if self._sweeping:
            if self._stalled or not self._has_inputs(t):
                return False
            self._start(self._sweep)
        elif has_block and t == self._block_end:
            self._start(self._search)
        elif self._has_inputs(self._unannounced) and self._announce():
            pass
        elif t not in self._pivots or not self._has_columns(self._pivots[t]):
            return False
        elif has_block and self._pivots[t].profile != self._profile:
            self._block_end = t
        else:
            self._start(self._gather)
        return True

    def _has_inputs(self, t: int) -> bool:
        return t < self._end and (self._s == 0 or self._below_found >= t - 1)

    def _announce(self) -> bool:
        """Begin one more degree, unless that must wait for those before it to be found.

        Asking for a block's pivots all at once spares a wait for each.
        """
        s, t = self._s, self._unannounced
        record = self._worker.shortcut(s, t) if t == self._t else None
        profile = self._worker.subalgebra(s, t) if record is None else None
        if profile is not None and not self._stage.placement.is_apart(s, self._t, t, profile):
            # It may be what the block is waiting for.
            is_awaited = t == self._next
            self._block_end = t if is_awaited else self._block_end
            return is_awaited
        ends = None if profile is None else self._worker.cycle_ends(s - 1, t, profile)
        self._stage.tell_leader(
            DegreeStarted(s + 1, t, self._worker.count(s - 1, t - 1), profile, ends)
        )
        self._unannounced += 1
        if record is not None:
            self._pass_on([record])
        return True

    def _start(self, task: Callable[[], None]) -> None:
        self._busy = True
        self._stage.post(self._s, self._t + _NEW, task)

    def _unbegun(self) -> int:
        """The first degree that the filtration below has yet to begin."""
        is_done = self._s == 0 or self._below_found >= self._below_end - 1
        return self._end if is_done else self._below_begun + 1

    def _has_columns(self, pivots: Pivots) -> bool:
        return pivots.t < self._unbegun() or not self._stage.placement.lacks_gap(pivots.profile)

    def _sweep(self) -> None:
        s, t, first = self._s, self._t, self._next
        end = min(self._end, first + _LONGEST_SWEEP, self._below_found + 2 if s else self._end)
        records, reached = self._worker.sweep(s, range(first, end), self._unbegun())
        if records:
            counts = [self._worker.count(s - 1, u - 1) for u in range(t, t + len(records))]
            size = sum(size for _, size in records)
            self._stage.tell_leader(DegreesFinished(s + 1, t, counts, records), size)
            self._move_on(len(records))
            self._release()
        self._next = self._t if reached is None else reached
        self._busy, self._sweeping, self._stalled = False, reached is not None, reached == first
        self.advance()

    def _gather(self) -> None:
        _, t, profile, columns = self._pivots.pop(self._next)
        self._block_end = self._worker.gather(self._s, t, profile, columns)
        self._next, self._profile, self._busy = t + 1, profile, False
        self.advance()

    def _search(self) -> None:
        self._worth = self._worker.begin(self._s)
        self._go_on()

    def _go_on(self) -> None:
        """A brief search runs to its end. A long one lets other tasks in after each round."""
        parts = max(1, min(self._worth, 1 + len(self._news)))
        while slices := self._worker.advance(self._s, parts):
            if self._worth:
                self._share(slices)
                return
            self._worker.absorb(self._s, self._worker.run_slice(slices[0].content).content)
        self._busy = False
        self._pass_on(self._worker.finish(self._s))
        self._release()
        self.advance()

    def _share(self, slices: list[Sized]) -> None:
        self._slices_out = len(slices)
        *others, own = slices
        for rank, (work, size) in zip(self._news, others, strict=False):
            news, self._news[rank] = self._news[rank], []
            size += sum(item.record.size for item in news if isinstance(item, GeneratorsFound))
            self._stage.scheduler.send(rank, SliceRequest(self._s, self._t, news, work), size)
        self._stage.post(self._s, self._t + _UNDER_WAY, partial(self._run_own, own.content))

    def _run_own(self, work: Any) -> None:
        self._absorb(self._worker.run_slice(work).content)

    def _absorb(self, part: Any) -> None:
        self._worker.absorb(self._s, part)
        self._slices_out -= 1
        if self._slices_out == 0:
            self._stage.post(self._s, self._t + _UNDER_WAY, self._go_on)

    def _pass_on(self, records: list[Sized]) -> None:
        for t, record in enumerate(records, self._t):
            self._stage.tell_leader(GeneratorsFound(self._s + 1, t, record), record.size)
        self._move_on(len(records))

    def _move_on(self, count: int) -> None:
        s, placement = self._s, self._stage.placement
        first = self._t - s - placement.starts[s]
        self._stage.scheduler.meter.count(count, sum(placement.work[s][first : first + count]))
        self._t = self._next = self._t + count
        self._unannounced = max(self._unannounced, self._t)
