"""Tasks that a rank does alone, and memory that threads reserve."""

import threading

import pytest

import extforge
from extforge.compute.memory import MemoryCap
from extforge.schedule.local import local_tasks
from extforge.schedule.tasks import Input, Task


@pytest.mark.parametrize("threads", [1, 3])
def test_an_input_that_can_never_come_is_an_error(threads):
    done = []
    with pytest.raises(RuntimeError, match="no task can ever be ready"):  # noqa: PT012, SIM117
        with local_tasks(threads, lambda: None) as scheduler:
            scheduler.graph.add(Task(0, lambda: 1, (), done.append, is_long=True))
            scheduler.graph.add(Task(0, lambda: 2, [Input("absent")], done.append))
    assert done == [1]


def test_a_refusal_on_a_thread_is_raised_as_it_is():
    with pytest.raises(extforge.ExtforgeError, match=r"does not fit .* with the moon"):  # noqa: PT012, SIM117
        with local_tasks(2, lambda: None) as scheduler:
            cap = MemoryCap(1 << 40, scheduler=scheduler)
            scheduler.graph.add(Task(0, lambda: cap.require(1 << 41, "the moon"), is_long=True))


def test_threads_that_both_need_more_do_not_wait_for_each_other(monkeypatch):
    monkeypatch.setattr(MemoryCap, "_wanted", lambda _, needed: needed)
    cap, both, done = MemoryCap(5 << 30), threading.Barrier(2), []

    def work():
        with cap.reserving(2 << 30, "products"):
            both.wait(60)
            with cap.reserving(4 << 30, "a matrix"):
                done.append(None)

    threads = [threading.Thread(target=work, daemon=True) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert len(done) == 2
