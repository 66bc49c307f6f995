"""A resolution's tasks, with the real kernels, in random orders that MPI and threads allow."""

import random
from collections import defaultdict, deque
from dataclasses import replace

import pytest

import extforge
from extforge.compute.resolving import ResolutionWorker
from extforge.compute.settings import Settings
from extforge.records.saved import SavedResolution
from extforge.resolution.correction import BatchCorrection
from extforge.resolution.regions import region_for
from extforge.schedule import cost_model
from extforge.schedule.loop import Scheduler
from extforge.schedule.meter import ProgressMeter
from extforge.schedule.placement import Coverage, place_on_ranks
from extforge.schedule.pool import TaskResult
from extforge.schedule.resolution import ResolutionStage
from extforge.schedule.simulation import predict
from extforge.schedule.tasks import Input, Task, TaskGraph
from extforge.service import open_snapshot


class Rank:
    """A service and a pool in one. Only the messages from one rank to another keep their order."""

    stopping = False

    def __init__(self, rank, size, world):
        self.rank, self.size, self._world = rank, size, world
        self.snapshot = world.snapshot

    def check(self):
        pass

    def send(self, rank, content, size=0):
        self._world.channels[rank][self.rank].append(content)

    def receive(self, timeout):
        channels, chance = self._world.channels[self.rank].values(), self._world.chance
        return [queue.popleft() for queue in channels if queue and chance.random() < 0.3]

    def put_stems(self, key, payloads):
        for n, payload in enumerate(payloads, key.n):
            assert self._world.records.setdefault(replace(key, n=n), payload) is payload


class LatePool:
    def __init__(self, size, chance):
        self.size, self._chance, self._tasks = size, chance, []

    def start(self, task):
        self._tasks.append(task)
        assert len(self._tasks) <= self.size

    def results(self, timeout):
        if not self._tasks or self._chance.random() < 0.7:
            return []
        task = self._tasks.pop(self._chance.randrange(len(self._tasks)))
        return [TaskResult(task, task.run())]


class Shuffled:
    def __init__(self, store, bounds, ranks, threads, seed):
        self.chance, self.snapshot, self.records = random.Random(seed), open_snapshot(store), {}
        self.channels = defaultdict(lambda: defaultdict(deque))
        saved = SavedResolution(self.snapshot)
        ends = region_for(saved.module, *bounds).widths
        placement = place_on_ranks(
            Coverage.of(saved.module, ends, saved.counts), ranks, 99 * (seed % 5 > 0)
        )
        placement.owners[:] = (self.chance.randrange(ranks) for _ in placement.owners)
        self._stages = []
        for rank in (Rank(number, ranks, self) for number in range(ranks)):
            scheduler = Scheduler(rank, ProgressMeter(rank.rank, rank.send, None), threads)
            scheduler.pool = LatePool(threads, self.chance)
            worker = ResolutionWorker(placement, Settings(qi="none"), rank, scheduler)
            self._stages.append(ResolutionStage(placement, scheduler, worker))

    def run(self):
        idle = 0
        while stages := [stage for stage in self._stages if not stage.done]:
            stage = self.chance.choice(stages)
            # Long turns let one rank get far ahead of the others.
            acted = [stage.scheduler.step(stage) for _ in range(self.chance.choice([1, 1, 40]))]
            idle = 0 if any(acted) else idle + 1
            assert idle < 500, "the tasks wait for each other"
        assert all(stage.graph.is_empty for stage in self._stages)
        return self.records


@pytest.mark.parametrize(
    ("name", "begun", "bounds"),
    [
        ("S_2", {"max_t": 0}, (38, None, 9)),
        ("Joker[-3]", {"stem": 17, "max_s": 3}, (None, 36, None)),
        ("RP_inf", {"max_t": 21}, (30, None, 6)),
        ("tmf2", {"stem": 40, "max_s": 2}, (26, None, 9)),
        ("S_3", {"max_t": 0}, (80, None, 7)),
        ("Ceta", {"max_t": 20, "max_s": 3, "motivic": True}, (None, 36, None)),
    ],
)
def test_every_order_gives_the_same_records(name, begun, bounds, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "extforge.resolution.subalgebra_choice._SMALL_QUOTIENT", {True: 4, False: 2}
    )
    for store in ("begun", "whole"):
        extforge.resolve(name, store=tmp_path / store, **begun)
    stem, max_t, max_s = bounds
    extforge.resolve(stem=stem, max_t=max_t, max_s=max_s, store=tmp_path / "whole", threads=1)
    before, after = (SavedResolution(open_snapshot(tmp_path / s)) for s in ("begun", "whole"))
    expected = {
        after.payloads.key(at): after.payload(at) for at in after.bidegrees - before.bidegrees
    }
    catch_up, caught_up = BatchCorrection.catch_up, []
    monkeypatch.setattr(BatchCorrection, "catch_up", lambda b: caught_up.append(catch_up(b)))
    # From all light, where no filtration asks another for anything, to all heavy.
    cases = [(4, 1, 8000, 640), (3, 3, 100, 10), (1, 8, 20, 0), (5, 3, 1, 1000), (2, 1, 8000, 10)]
    for seed, (ranks, threads, dimension, quotient) in enumerate(cases):
        chance = random.Random(seed)
        monkeypatch.setattr(ResolutionStage, "priority", lambda *_, c=chance: c.random())
        monkeypatch.setattr(cost_model, "_DIMENSION_FOR_A_THREAD", dimension)
        monkeypatch.setattr(cost_model, "_LARGE_QUOTIENT", quotient)
        monkeypatch.setattr(cost_model, "_LIGHT_QUOTIENT", quotient // 3)
        monkeypatch.setattr(cost_model, "_WIDEST_BLOCK", chance.choice([2, 16]))
        assert Shuffled(tmp_path / "begun", bounds, ranks, threads, seed).run() == expected
    assert caught_up or name in ("tmf2", "Ceta")


def test_a_task_is_ready_just_when_all_its_inputs_are():
    chance, graph = random.Random(0), TaskGraph(has_threads=False)
    tasks = [
        Task(i, None, [Input(name, chance.randrange(9)) for name in chance.sample("abc", i % 4)])
        for i in range(60)
    ]
    for task in tasks:
        graph.add(task)
    levels = dict.fromkeys("abc", -1)
    for name in chance.sample("abc" * 9, 27):
        levels[name] += 1
        graph.reach(name, levels[name])
        ready = [i for i, task in enumerate(tasks) if all(levels[n] >= k for n, k in task.inputs)]
        assert sorted(priority for priority, _, _ in graph.short) == ready


@pytest.mark.parametrize(("ranks", "threads", "least"), [(2, 1, 1.5), (1, 2, 1.6)])
def test_the_replay_of_a_long_run_keeps_two_cores_busy(ranks, threads, least):
    sphere = extforge.Module("S_2")._module
    coverage = Coverage.of(sphere, region_for(sphere, None, 170, None).widths, {})
    run = predict(place_on_ranks(coverage, ranks, 2), ranks, threads, cost_model.RATES)
    assert least < run.busy_seconds / (run.seconds - run.start_seconds) <= 2
