"""The tasks of maps, with the real kernels, in random orders that MPI and threads allow."""

import copy
import random
from collections import defaultdict, deque

import pytest
from test_task_orders import LatePool, Rank

import extforge
from extforge.compute import entry, maps
from extforge.compute.settings import Settings
from extforge.records.map_values import StoredView
from extforge.schedule import cost_model
from extforge.schedule.loop import Scheduler
from extforge.schedule.meter import ProgressMeter


class MapRank(Rank):
    def put(self, key, payload):
        assert self._world.records.setdefault(key, payload) is payload


class Shuffled:
    """Each rank has views of its own, so it knows only the values that it has been sent."""

    def __init__(self, records, ranks, threads, chance):
        self.chance, self.snapshot, self.records = chance, None, {}
        self.channels = defaultdict(lambda: defaultdict(deque))
        self._ranks = []
        for rank in (MapRank(number, ranks, self) for number in range(ranks)):
            scheduler = Scheduler(rank, ProgressMeter(rank.rank, rank.send, None), threads)
            scheduler.pool = LatePool(threads, chance)
            add = scheduler.graph.add
            scheduler.graph.add = lambda task, add=add: add(task._replace(priority=chance.random()))
            stage = maps.MapStage(copy.deepcopy(records), Settings(), rank, scheduler)
            self._ranks.append((stage, scheduler))

    def run(self):
        idle = 0
        while ranks := [(stage, scheduler) for stage, scheduler in self._ranks if not stage.done]:
            stage, scheduler = self.chance.choice(ranks)
            acted = [scheduler.step(stage) for _ in range(self.chance.choice([1, 1, 40]))]
            idle = 0 if any(acted) else idle + 1
            assert idle < 500, "the tasks wait for each other"
        assert all(scheduler.graph.is_empty for _, scheduler in self._ranks)
        return self.records


def own_view(view, memo):
    own = memo[id(view)] = copy.copy(view)
    own.fresh = {}
    own.d = copy.deepcopy(view.d, memo)
    return own


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "stem", "ask"),
    [
        ("S_2", 17, lambda ext: ext.massey("h3", "λ h0 h3", "h1", secondary=True)),
        ("RP_inf", 17, lambda ext: ext.d2()),
        ("Joker", 12, lambda ext: ext.products(all=True, save_maps=True)),
        ("C3", 40, lambda ext: ext.products(all=True, save_maps=True)),
    ],
)
def test_every_order_gives_the_same_values(name, stem, ask, monkeypatch):
    compute_maps, chance, compared = entry.compute_maps, random.Random(0), []
    monkeypatch.setattr(StoredView, "__deepcopy__", own_view, raising=False)

    def comparing(service, records, settings, report):
        found = []
        for ranks, threads, dimension, size in [
            (3, 1, 8000, 1 << 20),
            (4, 3, 40, 0),
            (1, 4, 1, 300),
        ]:
            with monkeypatch.context() as patch:
                patch.setattr(cost_model, "_DIMENSION_FOR_A_THREAD", dimension)
                patch.setattr(maps, "_BATCH_BYTES", size)
                found.append(Shuffled(records, ranks, threads, chance).run())
        reason = compute_maps(service, records, settings, report)
        service.checkpoint()
        expected = {
            key: service.snapshot.get(key)
            for record in records
            for key in maps.record_keys(*record)
        }
        assert found == [expected] * 3
        compared.extend(expected)
        return reason

    monkeypatch.setattr(entry, "compute_maps", comparing)
    ask(extforge.resolve(name, stem=stem, max_s=6))
    assert len(compared) > 20
