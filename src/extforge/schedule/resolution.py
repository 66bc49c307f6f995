"""This module writes a resolution as tasks. Degrees count from the module's bottom class.

Filtration s lives on one rank, which holds the differentials of F_(s−1) and eliminates their
matrices. It goes up in t, with these tasks:

    sweep       Light bidegrees, which would take longer to talk about than to do, many at a time.
    open        Choose the next block: degrees that do not see each other's generators. Its
                eliminations need only earlier blocks, so they run while s − 1 is still correcting.
    eliminate   A matrix of F_(s−1). It gives s its cycles, and s − 1 the pivots of its boundaries.
    correct     Some rounds of a batch. If threads are idle, a round is cut into slices for them. On
                many cores, an idle thread begins a block before s − 1 has finished that band.

Each names its inputs, so results cannot depend on the order of tasks or of messages.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from extforge.algebra.profiles import Profile
from extforge.arrays import Floats
from extforge.schedule.blocks import BlockTasks
from extforge.schedule.loop import Scheduler
from extforge.schedule.placement import Placement
from extforge.schedule.tasks import Input, Task
from extforge.schedule.worker import Eliminated, FoundRecord, Worker

_LONGEST_SWEEP = 64
_SHARE_BY_DEGREE = {True: 0.25, False: 0.1}
_FILTRATIONS_UNDER_WAY = {True: 20, False: 8}
"""With bands and without. Less keeps a few cores as busy, and saves memory."""
_ANSWERS_FIRST = 1e6


class GeneratorsFound(NamedTuple):
    """This brings the records of filtration s from degree t on, or just counts and weights."""

    s: int
    t: int
    counts: list[int]
    weights: list[Any]
    payloads: list[Any] | None


class BlockOpened(NamedTuple):
    """This asks filtration `to` for the pivots of the boundaries in a block of the one below."""

    to: int
    degrees: range
    profile: Profile


class CycleEnds(NamedTuple):
    """This tells filtration `to` where the cycles of (to − 2, t) end."""

    to: int
    t: int
    profile: Profile
    rows: Any


class Pivots(NamedTuple):
    """This tells filtration `to` where the boundaries from (to, t) end."""

    to: int
    t: int
    profile: Profile
    columns: Any


def _found(s: int, through: float) -> Input:
    """Name the generators of F_s. Their level is infinite once the filtration is done."""
    return Input(("found", s), through)


def _priorities(placement: Placement) -> list[Floats]:
    """Give a priority to each bidegree that is to be done, by filtration.

    The first part of the work goes by degree t, so that a run that is stopped has a table. The
    filtrations' last blocks wait for each other, and must not all be left to the end. So the rest
    goes by filtration, with several under way at once. Then few hold large matrices at a time.
    """
    works = [np.array(row) for row in placement.work]
    degrees = [s + placement.starts[s] + np.arange(len(row)) for s, row in enumerate(works)]
    by_degree = np.cumsum(np.bincount(np.concatenate(degrees), np.concatenate(works), 1))
    share, spread = (of[placement.has_bands] for of in (_SHARE_BY_DEGREE, _FILTRATIONS_UNDER_WAY))
    turn, priorities = np.searchsorted(by_degree, share * by_degree[-1]), []
    for s, (t, work) in enumerate(zip(degrees, works, strict=True)):
        late = work * (t >= turn)
        done = (np.cumsum(late) - late) / (late.sum() or 1)
        priorities.append(np.where(t < turn, t, turn + s + spread * done))
    return [*priorities, np.zeros(0)]


class ResolutionStage:
    """This stage holds the filtrations that live on one rank."""

    def __init__(self, placement: Placement, scheduler: Scheduler, worker: Worker) -> None:
        self.placement, self.scheduler, self.worker = placement, scheduler, worker
        self.graph, self._priorities = scheduler.graph, _priorities(placement)
        self.has_units = placement.module.is_motivic
        """With units, the generators of (s, t) also need those of (s − 1, t)."""
        scheduler.meter.expect(sum(placement.starts), [w for row in placement.work for w in row])
        own = [s for s, rank in enumerate(placement.owners) if rank == scheduler.link.rank]
        for row in {s - below for s in own for below in range(3)}:
            self._reach(row, self.degrees(row).start)
        self.filtrations = {s: _Filtration(self, s) for s in own}

    def degrees(self, s: int) -> range:
        """Return the degrees t that filtration s has to do."""
        if not 0 <= s < len(self.placement.ends):
            return range(s, s)
        return range(s + self.placement.starts[s], s + self.placement.ends[s])

    def priority(self, s: int, t: int) -> float:
        """Return the priority of the tasks that (s, t) waits for."""
        row, at = self._priorities[s], t - self.degrees(s).start
        return float(row[at]) if 0 <= at < len(row) else -math.inf

    @property
    def done(self) -> bool:
        """This is true once all its filtrations have retired."""
        return not self.filtrations

    def _reach(self, s: int, end: int) -> None:
        self.graph.reach(*_found(s, end - 1 if end < self.degrees(s).stop else math.inf))

    def tell(self, message: BlockOpened | CycleEnds | Pivots, size: int = 0) -> None:
        """Send a message to the rank of the filtration that it names, if there is one."""
        if message.to < len(self.placement.owners):
            self.scheduler.send(self.placement.owners[message.to], message, size)

    def publish(self, s: int, t: int, records: list[FoundRecord]) -> None:
        """Give the new generators of F_s to filtration s + 1, and their numbers to s + 2."""
        own, holder, *others = self.placement.owners[s : s + 3]
        weights = [record.weights for record in records]
        counts = GeneratorsFound(s, t, [record.generators for record in records], weights, None)
        whole = counts._replace(payloads=[record.payload for record in records])
        if holder != own:
            self.scheduler.send(holder, whole, sum(record.size for record in records))
        for rank in {*others} - {own, holder}:
            self.scheduler.send(rank, counts)
        self._learn(whole if holder == own else counts)
        first = t - self.degrees(s).start
        work = self.placement.work[s][first : first + len(records)]
        self.scheduler.meter.count(len(records), sum(work))

    def receive(self, message: GeneratorsFound | BlockOpened | CycleEnds | Pivots) -> None:
        """Take in a message. One for a filtration that has retired is of no more use."""
        if not isinstance(message, GeneratorsFound):
            if filtration := self.filtrations.get(message.to):
                filtration.receive(message)
        elif message.payloads is None:
            self._learn(message)
        else:
            # Differentials are laid out by the counts below, which may come from a slower rank.
            s, last = message.s, message.t + len(message.counts) - 1
            inputs = _found(s, message.t - 1), _found(s - 1, last - 1 + self.has_units)
            self.graph.add(Task(-math.inf, partial(self._learn, message), inputs))

    def _learn(self, message: GeneratorsFound) -> None:
        s, first, counts, weights, payloads = message
        for at, count in enumerate(counts):
            if count and payloads:
                self.worker.learn(s, first + at, payloads[at])
            elif count:
                self.worker.learn_count(s, first + at, count, weights[at])
        self._reach(s, first + len(counts))
        if payloads and (filtration := self.filtrations.get(s + 1)):
            filtration.release_unused()


class _Filtration:
    """This makes the tasks of one filtration, each when the one before it ends."""

    def __init__(self, stage: ResolutionStage, s: int) -> None:
        self._stage, self._s, self._worker, self._graph = stage, s, stage.worker, stage.graph
        self._t, self._end = stage.degrees(s).start, stage.degrees(s).stop
        """The first degree whose generators are not found yet, and the end of its range."""
        self._eliminated: dict[tuple[int, Profile], Eliminated | None] = {}
        """The matrices of F_(s−1) that have a task, with its result once it has ended."""
        self._cycle_ends: set[tuple[int, Profile]] = set()
        """The matrices of F_(s−2) whose cycle ends have come, or are waited for."""
        self._pivots: dict[tuple[int, Profile], Any] = {}
        self._ready: tuple[Profile, range] | None = None
        """The block whose eliminations are done, until its correction begins."""
        self._add_at(self._t, self._sweep)
        finished = [_found(row, math.inf) for row in (s - 2, s - 1, s)]
        self._graph.add(Task(-math.inf, self._retire, finished))

    def _needs(self, t: int, lacks_gap: bool) -> list[Input]:
        """Name all the generators that the degree t needs.

        If the quotient lacks a gap, the matrix out of (s − 1, t) has a column for each generator of
        (s − 2, t − 1).
        """
        if self._stage.has_units:
            return [_found(self._s - 1, t), _found(self._s - 2, t)]
        return [_found(self._s - 1, t - 1), _found(self._s - 2, t - 2 + lacks_gap)]

    def _add_at(self, t: int, run: Callable[[int], None], lacks_gap: bool = False) -> None:
        if t < self._end:
            # A block's eliminations meet no units of its own degrees, unless a saved record does.
            lacks_units = (
                self._stage.has_units
                and run == self._open_block
                and self._stage.placement.clipped(self._s, t, t + 1) > t
            )
            needs = self._needs(t - lacks_units, lacks_gap)
            self._graph.add(Task(self._priority(), partial(run, t), needs))

    def _priority(self) -> float:
        return self._stage.priority(self._s, self._t)

    def _level(self, s: int) -> float:
        return self._graph.level(_found(s, 0).name)

    def _known_below(self) -> int:
        """Return the last degree whose generators of F_(s−1) are known, which is in the range."""
        return int(min(self._level(self._s - 1), self._stage.degrees(self._s - 1).stop - 1))

    def _publish(self, records: list[FoundRecord]) -> None:
        if records:
            first, self._t = self._t, self._t + len(records)
            self._stage.publish(self._s, first, records)

    def _sweep(self, first: int) -> None:
        s, uncounted = self._s, int(min(self._end, self._level(self._s - 2) + 1))
        end = int(min(self._end, first + _LONGEST_SWEEP, self._level(s - 1) + 2, uncounted + 2))
        if self._stage.has_units:
            end = int(min(end, self._level(s - 1) + 1, uncounted))
        self._worker.load(s - 1)
        records, reached = self._worker.sweep(s, range(first, end), uncounted)
        self._publish(records)
        self._release(self._t - 1)
        if reached is None:
            self._add_at(self._t, self._open_block)
        else:
            self._add_at(reached, self._sweep, lacks_gap=reached == first)

    def _open_block(self, t: int) -> None:
        s, placement = self._s, self._stage.placement
        if record := self._worker.shortcut(s, t):
            self._publish([record])
            self._add_at(t + 1, self._open_block)
            return
        profile, begun = self._worker.subalgebra(s, t), self._worker.begun_block_end(s, t)
        end = placement.clipped(s, t, begun) if begun else placement.block_end(s, t, profile)
        # B depends on counts of F_(s−1) that may not be in yet, so `_finish` checks these degrees.
        degrees = self._with_subalgebra(profile, range(t, end))
        self._stage.tell(BlockOpened(s + 1, degrees, profile))
        inputs = [
            self._elimination(u, profile, self._priority(), *self._clearing(u, profile))
            for u in degrees
        ]
        inputs += [Input(("pivots", s, u, profile)) for u in degrees]
        self._graph.add(Task(-math.inf, partial(self._add_begin, profile, degrees), inputs))

    def _clearing(self, t: int, profile: Profile) -> list[Input]:
        """Name the cycle ends that clear a large matrix, if the filtration below will find them.

        Blocks need not be aligned, so it may not have opened that degree yet.
        """
        s, worker = self._s - 1, self._worker
        if not (s and t in self._stage.degrees(s) and worker.is_large(s, t, profile)):
            return []
        if (t, profile) in self._eliminated or worker.subalgebra(s, t) != profile:
            return []
        ends = Input(("cycle ends", s - 1, t, profile))
        self._cycle_ends.add((t, profile))
        # It may pass that degree without a matrix, as where a record is saved.
        self._graph.add(Task(-math.inf, partial(self._graph.reach, *ends), [_found(s, t)]))
        return [ends]

    def _with_subalgebra(self, profile: Profile, degrees: range) -> range:
        """Return the first of these degrees, for as long as their B is this one."""
        alike = takewhile(lambda t: self._worker.subalgebra(self._s, t) == profile, degrees)
        return degrees[: len(list(alike))]

    def _elimination(self, t: int, profile: Profile, priority: float, *inputs: Input) -> Input:
        """Name the elimination of (s − 1, t), and add its task unless it has one.

        Generators in the gap below t have no multiple in the quotient, so it need not wait.
        """
        s, key = self._s - 1, (t, profile)
        result = Input(("eliminated", s, *key))

        def then(eliminated: Eliminated) -> None:
            self._eliminated[key] = eliminated
            self._graph.reach(*result)
            self._stage.tell(CycleEnds(s + 2, *key, eliminated.cycle_ends), eliminated.size)

        def add() -> None:
            run = partial(self._worker.eliminate, s, *key)
            self._graph.add(Task(priority, run, (), then, self._worker.is_large(s, *key)))

        if key not in self._eliminated:
            self._eliminated[key] = None
            through = t - (self._stage.placement.gap(profile) if s else 1)
            needs = _found(s, through), _found(s - 1, through)
            self._graph.add(Task(priority, add, (*needs, *inputs)))
        return result

    def receive(self, message: BlockOpened | CycleEnds | Pivots) -> None:
        s = self._s
        match message:
            case BlockOpened(_, degrees, profile):
                self._worker.load(s - 1)
                priority = self._stage.priority(s - 1, degrees.start)
                if not self._stage.placement.shares_rank(s - 1):
                    # The other rank may have nothing else to do until it has the answer.
                    priority -= _ANSWERS_FIRST
                for t in degrees:
                    cycle_ends = Input(("cycle ends", s - 2, t, profile))
                    eliminated = self._elimination(t, profile, priority, cycle_ends)
                    self._graph.add(Task(priority, partial(self._answer, t, profile), [eliminated]))
            case CycleEnds(_, t, profile, rows):
                self._cycle_ends.add((t, profile))
                self._worker.learn_cycle_ends(s - 2, t, profile, rows)
                self._graph.reach(("cycle ends", s - 2, t, profile))
            case Pivots(_, t, profile, columns):
                self._pivots[t, profile] = columns
                self._graph.reach(("pivots", s, t, profile))

    def _answer(self, t: int, profile: Profile) -> None:
        eliminated = self._eliminated[t, profile]
        assert eliminated is not None
        self._stage.tell(Pivots(self._s - 1, t, profile, eliminated.pivots), eliminated.size)

    def _add_begin(self, profile: Profile, degrees: range) -> None:
        placement, self._ready = self._stage.placement, (profile, degrees)
        begin, priority = partial(self._begin, profile, degrees), self._priority()
        self._graph.add(
            Task(priority, begin, self._needs(degrees[-1], placement.gap(profile) == 1))
        )
        unknown = range(self._known_below() + 1, degrees[-1])
        if placement.may_start_without(self._s - 1, unknown):
            self._graph.add(Task(priority, begin, is_spare=True))

    def _begin(self, profile: Profile, degrees: range) -> None:
        if self._ready != (profile, degrees):
            return
        s, self._ready = self._s, None
        pivots = {t: self._pivots.pop((t, profile)) for t in degrees}
        for t in degrees:
            self._graph.forget(("pivots", s, t, profile))
        worth = self._worker.threads_worth(s, degrees[-1], profile)
        needs = self._needs(degrees[-1], lacks_gap=False)
        rounds = BlockTasks(
            self._stage.scheduler, self._priority(), worth, needs, self._known_below,
            self._after_rounds, partial(self._finish, profile, degrees, worth),
        )  # fmt: skip
        begin = partial(self._worker.begin, s, profile, pivots)
        self._graph.add(Task(self._priority(), begin, (), rounds.start, worth > 0))

    def _after_rounds(self) -> None:
        self._worker.save_progress(self._s)
        for t, profile, rows in self._worker.late_cycle_ends(self._s - 1):
            self._stage.tell(CycleEnds(self._s + 1, t, profile, rows), len(rows))

    def _finish(self, profile: Profile, opened: range, worth: int) -> None:
        s, degrees = self._s, self._with_subalgebra(profile, opened)

        def then(_: None) -> None:
            self._publish(self._worker.finish(s, degrees))
            self._worker.save_progress(s)
            self._drop_messages(degrees[-1])
            self._add_at(self._t, self._open_block)

        release = partial(self._worker.release, s - 1, degrees[-1], self._known_below())
        self._graph.add(Task(self._priority(), release, (), then, worth > 0))

    def release_unused(self) -> None:
        """Drop the eliminations that only the filtration below needed."""
        if self._t >= self._end:
            self._release(self._known_below())

    def _release(self, used_through: int) -> None:
        self._worker.release(self._s - 1, used_through, self._known_below())
        self._worker.save_progress(self._s)
        self._drop_messages(used_through)

    def _drop_messages(self, used_through: int) -> None:
        s, through = self._s, min(used_through, self._level(self._s - 1))
        for key in [key for key in self._eliminated if key[0] <= through]:
            del self._eliminated[key]
            self._graph.forget(("eliminated", s - 1, *key))
        for key in [key for key in self._cycle_ends if key[0] <= through]:
            self._cycle_ends.remove(key)
            self._graph.forget(("cycle ends", s - 2, *key))

    def _retire(self) -> None:
        s, owners = self._s, self._stage.placement.owners
        self._drop_messages(self._end + 1)
        for row in (s - 1, s):
            if row < s or owners[s + 1 : s + 2] != [owners[s]]:
                self._worker.forget(row)
        del self._stage.filtrations[s]
