"""The tasks of a resolution. Filtration s lives on rank s mod size, and talks only to s ± 1.

It holds the differentials of F_(s−1), which are all that its own generators are computed from.
The image that they must avoid is eliminated by filtration s + 1, which needs that matrix anyway.
Degrees count from the module's bottom class.
"""

from functools import partial
from typing import NamedTuple

from extforge.arrays import Ints
from extforge.records.payloads import (
    decode_generators,
    encode_generators,
    generator_count,
    generators_key,
)
from extforge.records.saved import SavedResolution
from extforge.resolution.generators import Generators
from extforge.resolution.rules import must_vanish, subalgebra_for
from extforge.run.assignment import Assignment, estimated_work
from extforge.run.loading import counted_complex, load_differentials
from extforge.run.scheduler import Scheduler
from extforge.run.sections import SectionPolicy, Sections
from extforge.store.codecs import fingerprint

_LEAD = 5
"""Another filtration waits for pivots, so they go before generators this many degrees lower."""


class Begun(NamedTuple):
    """(to − 1, t) has its inputs, of which (to − 2, t − 1) has `count_below` generators."""

    to: int
    t: int
    count_below: int
    wants_pivots: bool


class Found(NamedTuple):
    """The record of (to − 1, t)."""

    to: int
    t: int
    payload: bytes


class Pivots(NamedTuple):
    """Where the boundaries from (to, t) end."""

    to: int
    t: int
    columns: Ints


class ResolutionStage:
    """A damaged record that comes out differently stops the run, and is put in `changed`."""

    def __init__(
        self, assignment: Assignment, scheduler: Scheduler, changed: list[tuple[int, int]]
    ) -> None:
        self.assignment, self.scheduler, self.changed = assignment, scheduler, changed
        self.service = scheduler.service
        self.saved = SavedResolution(self.service.snapshot)
        scheduler.meter.expect(sum(assignment.starts), assignment.work)
        self.known = counted_complex(assignment)
        own = range(self.service.rank, len(assignment.ends) + 1, self.service.size)
        self._active = {
            s: Filtration(self, s) for s in own if self.has_work(s) or self.has_work(s - 1)
        }
        for filtration in list(self._active.values()):
            load_differentials(self.known, self.saved, assignment, filtration.s - 1)
            scheduler.pause()
            filtration.advance()

    def degrees(self, s: int) -> range:
        """The degrees t that filtration s has to do."""
        if not 0 <= s < len(self.assignment.ends):
            return range(s, s)
        return range(s + self.assignment.starts[s], s + self.assignment.ends[s])

    def has_work(self, s: int) -> bool:
        return bool(self.degrees(s))

    @property
    def done(self) -> bool:
        return not self._active

    def send(self, message: Begun | Found | Pivots, size: int = 0) -> None:
        self.service.send(message.to % self.service.size, message, size)

    def receive(self, message: Begun | Found | Pivots) -> None:
        self._active[message.to].receive(message)

    def retire(self, s: int) -> None:
        del self._active[s]
        self.known.forget_differentials(s - 1)


class Filtration:
    def __init__(self, stage: ResolutionStage, s: int) -> None:
        self._stage, self.s, self._known = stage, s, stage.known
        self._bottom = stage.assignment.module.bottom
        own, below = stage.degrees(s), stage.degrees(s - 1)
        self._t, self._end = own.start, own.stop
        self._below_end = below.stop
        self._below_begun = self._below_found = below.start - 1
        self._begun = self._running = False
        self._pivots: Ints | None = None
        self._stored: bytes | None = None
        policy = SectionPolicy(self._bottom, stage.assignment.qi_min_bytes)
        self._sections = Sections(self._known, s - 1, stage.service, policy)

    def receive(self, message: Begun | Found | Pivots) -> None:
        s = self.s - 1
        match message:
            case Begun(_, t, count_below, wants_pivots):
                self._below_begun = t
                if count_below:
                    self._known.add_count(s - 1, t - 1, count_below)
                if wants_pivots:
                    self._stage.scheduler.post(t - _LEAD, partial(self._send_pivots, t))
            case Found(_, t, payload):
                self._below_found = t
                if count := generator_count(payload):
                    self._known.add_count(s, t, count)
                    self._known.add_differentials(s, t, decode_generators(s, payload))
                self._release()
            case Pivots(_, _, columns):
                self._pivots = columns
        self.advance()

    def _send_pivots(self, t: int) -> None:
        profile = subalgebra_for(self.s - 1, t, self._known.module_top)
        columns = self._sections.echelon(t, profile).image_pivots
        self._stage.send(Pivots(self.s - 1, t, columns), columns.nbytes)

    def _release(self) -> None:
        is_over = self._t >= self._end
        self._sections.release(self._below_found if is_over else self._t - 1, self._below_found)

    def advance(self) -> None:
        """Go as far as can be gone without computing."""
        stage, s = self._stage, self.s
        while (
            not self._running
            and self._t < self._end
            and (s == 0 or self._below_found >= self._t - 1)
        ):
            t = self._t
            if not self._begun:
                self._begin()
            if self._stored is not None:
                self._pass_on(self._stored)
            elif s == 0:
                self._save(self._known.augmentation.generators(t))
            elif must_vanish(s, t, self._known.cells):
                self._save(self._known.no_generators(s, t))
            elif self._pivots is not None and (self._below_begun >= t or t >= self._below_end):
                # Waiting for (s − 1, t) to begin gives its matrix the columns that it will need.
                self._running = True
                stage.scheduler.post(t, partial(self._compute, self._pivots))
            else:
                return
        if self._t >= self._end and self._below_found >= self._below_end - 1:
            stage.retire(s)

    def _begin(self) -> None:
        stage, s, t = self._stage, self.s, self._t
        place = self._bottom + t - s, s
        self._stored = stage.saved.payload(*place) if place in stage.assignment.sound else None
        wants_pivots = self._stored is None and s > 0 and not must_vanish(s, t, self._known.cells)
        stage.send(Begun(s + 1, t, self._known.count(s - 1, t - 1), wants_pivots))
        self._begun = True

    def _compute(self, pivots: Ints) -> None:
        s, t = self.s, self._t
        profile = subalgebra_for(s, t, self._known.module_top)
        generators = self._known.new_generators(
            s, t, profile, pivots, self._sections.echelon(t, profile),
            partial(self._sections.quasi_inverse, profile=profile), self._stage.scheduler.pause,
        )  # fmt: skip
        self._running = False
        self._save(generators)
        self._release()
        self.advance()

    def _save(self, generators: Generators) -> None:
        key = generators_key(self._bottom + self._t - self.s, self.s)
        payload = encode_generators(self.s, generators)
        if self._stage.saved.snapshot.fingerprint(key) not in (None, fingerprint(payload)):
            self._stage.changed.append((key.n, key.s))
            self._stage.service.request_stop()
            self._stage.scheduler.pause()
        self._stage.service.put(key, payload)
        self._pass_on(payload)

    def _pass_on(self, payload: bytes) -> None:
        self._stage.send(Found(self.s + 1, self._t, payload), len(payload))
        self._stage.scheduler.meter.count(estimated_work(self._t - self.s, self.s))
        self._t += 1
        self._begun, self._pivots = False, None
