"""A resolution as Python programs see it, and the questions that it answers."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from extforge.compute.settings import Settings
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.groups import Ext
from extforge.ext.pages import page_of
from extforge.ext.tables import Table
from extforge.modules.spec import BASES
from extforge.mpi.world import World
from extforge.operations.compute_maps import MapSolver, root_of, stored_view
from extforge.operations.structure import Structure
from extforge.progress import Progress
from extforge.records.cofibres import cofibre_requests, finished_cofibres, open_ext, resolved_region
from extforge.records.d2 import is_choice, saved_differential
from extforge.records.run_log import read_logs
from extforge.records.saved import SavedResolution
from extforge.records.usage import usage
from extforge.render.charts import FORMATS, as_svg
from extforge.render.differentials import differential_lines
from extforge.render.dimensions import as_csv, as_grid
from extforge.render.timeline import draw_timeline, summarise
from extforge.resolution.regions import Region, region_for
from extforge.stopping import stop_on_signals
from extforge.store.checkpoint import VERSION_ATTRIBUTE
from extforge.store.snapshot import open_snapshot

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

STAGES = ("resolve", "products", "d2")
_RANGES_NAMED = 4
"""The staircase of an interrupted save can take dozens, which `status` lists."""


class Options(TypedDict, total=False):
    """Of a question. The range is by default the largest complete one."""

    stem: int | None
    max_t: int | None
    max_s: int | None
    unit: str | os.PathLike[str] | None
    checkpoint_every: float
    time_limit: float | None
    memory: int | None
    comm: "Intracomm | None"
    progress: Callable[[Progress], None] | None


def _stage_of(array: str) -> str:
    if array == "products/cofiber/chain_map":
        return "resolve"
    return "products" if "/" in array and not is_choice(array) else "d2"


class Resolution:
    """A minimal resolution as of one checkpoint. Get one from `resolve` or `load`."""

    def __init__(self, saved: SavedResolution, region: Region | None = None) -> None:
        self._saved, self._region = saved, region

    @cached_property
    def _cones(self) -> list[Ext]:
        return finished_cofibres(self._saved)

    @cached_property
    def _finished(self) -> list[Region]:
        """In the whole store."""
        saved = self._saved
        return [ext.region for ext in self._cones] if saved.module.cofiber else saved.complete

    @property
    def _complete(self) -> list[Region]:
        return self._finished if self._region is None else [self._region]

    @cached_property
    def _dimensions(self) -> dict[Bidegree, int]:
        if not self._saved.module.cofiber:
            return self._saved.counts
        return {
            Bidegree.at(s=s, t=t): ext.dimension(s, t)
            for ext in self._cones
            for s, t in ext.occupied()
        }

    def _is_finished(self, region: Region) -> bool:
        if self._saved.module.cofiber:
            return any(done.covers(region) for done in self._finished)
        return self._saved.has(region)

    @property
    def _unfinished(self) -> list[Region]:
        saved = self._saved
        asked = cofibre_requests(saved) if saved.module.cofiber else saved.requests
        return [region for region in asked if not self._is_finished(region)]

    @property
    def coverage(self) -> str:
        """The ranges in which the table is complete, in words."""
        ranges = self._complete
        if len(ranges) > _RANGES_NAMED:
            ends = (max(ranges, key=attrgetter(bound)) for bound in ("stem", "max_s"))
            named = [*map(str, dict.fromkeys(ends))]
            return " and for ".join([*named, f"{len(ranges) - len(named)} more ranges"])
        return " and for ".join(map(str, ranges)) or "no range yet"

    @property
    def unfinished(self) -> list[str]:
        """The ranges, in words, that a run on this store began and has not finished."""
        return [str(region) for region in self._unfinished]

    def is_computed(self, n: int, s: int) -> bool:
        """Whether (n, s) is in the table's range, or lies where Ext is zero by definition."""
        below = n < self._saved.module.bottom or s < 0
        return below or any(region.holds(n, s) for region in self._complete)

    def dimension(self, n: int, s: int) -> int:
        """dim Ext at stem n and filtration s. Outside the range this raises, and never says 0."""
        if not self.is_computed(n, s):
            raise ExtforgeError(
                f"(n, s) = ({n}, {s}) is outside the computed range, {self.coverage}"
            )
        return self._dimensions.get(Bidegree(n=n, s=s), 0)

    def table(self) -> dict[tuple[int, int], int]:
        """The nonzero dimensions by (n, s), sorted."""
        counts = sorted((p.n, p.s, dim) for p, dim in self._dimensions.items() if dim)
        return {(n, s): dim for n, s, dim in counts if self.is_computed(n, s)}

    def csv(self) -> str:
        return as_csv(self.table())

    def grid(self, width: int = 100) -> str:
        bottom = self._saved.module.bottom
        stems = range(bottom, max((region.stem for region in self._complete), default=bottom) + 1)
        return as_grid(self.table(), stems, self.is_computed, width)

    def digest(
        self,
        *,
        stem: int | None = None,
        max_t: int | None = None,
        max_s: int | None = None,
        stage: str | None = None,
    ) -> str:
        """SHA-256 of the mathematical content, or of one range of it, named as for `resolve`."""
        if stage not in (None, *STAGES):
            raise ExtforgeError(f"there is no stage {stage!r}; the stages are: {', '.join(STAGES)}")
        saved, region = self._saved, self._chosen(stem, max_t, max_s) or self._region
        region = region and resolved_region(saved.module, region)
        arrays = [array for array in saved.map_arrays if stage in (None, _stage_of(array))]
        return (saved.maps_digest(region, arrays) if arrays else None) or saved.digest(region)

    def differentials(
        self,
        *,
        basis: str | None = None,
        stem: int | None = None,
        max_t: int | None = None,
        max_s: int | None = None,
    ) -> Iterator[str]:
        """A line for d of each generator, by default in the basis that the module was named in."""
        if (basis := (basis or self._saved.spec.basis).lower()) not in BASES:
            raise ExtforgeError(f"the basis must be milnor or adem, not {basis!r}")
        if self._saved.module.cofiber:
            raise ExtforgeError(
                'a "cofiber" has no minimal resolution here, only that of its module'
            )
        region = self._chosen(stem, max_t, max_s)
        return differential_lines(self._saved, region.holds if region else self.is_computed, basis)

    def _chosen(self, stem: int | None, max_t: int | None, max_s: int | None) -> Region | None:
        if stem is None and max_t is None:
            if max_s is not None:
                raise ExtforgeError(
                    "a largest filtration needs a largest stem or internal degree t"
                )
            return None
        region = region_for(self._saved.module, stem, max_t, max_s)
        if not self._is_finished(region):
            raise ExtforgeError(f"{self._saved.snapshot.files.name} is not complete for {region}")
        return region

    def _largest_range(self) -> Region:
        if not self._complete:
            raise ExtforgeError(f"{self._saved.snapshot.files.name} is complete for no range yet")
        return max(self._complete, key=lambda region: sum(region.widths))

    @contextmanager
    def _asking(self, options: Options) -> Iterator[Structure]:
        for name in options.keys() - Options.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        world, root, unit = World.of(options.get("comm")), root_of(self._saved), options.get("unit")
        interval = options.get("checkpoint_every", Settings.checkpoint_every)
        (settings := Settings(interval, memory=options.get("memory"))).check()
        bounds = options.get("stem"), options.get("max_t"), options.get("max_s")
        region = self._chosen(*bounds) or self._largest_range()
        if root is not None:
            # It may have gained maps since this object was made.
            latest = world.from_root(lambda: open_snapshot(root))
            self._saved = SavedResolution(latest)
        with stop_on_signals() as stop:
            if (time_limit := options.get("time_limit")) is not None:
                stop.before(time_limit)
            solver = MapSolver(world, settings, stop, options.get("progress"))
            questions = Structure(solver, self._saved, region, None if unit is None else Path(unit))
            try:
                yield questions
            finally:
                self._saved = stored_view(questions.ext.chain).saved

    def _table(self, options: Options, ask: Callable[[Structure], Table]) -> Table:
        with self._asking(options) as questions:
            return questions.solver.capped(ask(questions))

    def products(
        self,
        by: str | Sequence[str] = (),
        *,
        all: bool = False,
        secondary: bool = False,
        in_range: bool = False,
        **options: Unpack[Options],
    ) -> Table:
        """As `extforge products`. Like the next four methods, it is collective and may write."""
        classes = [by] if isinstance(by, str) else by
        return self._table(options, lambda ask: ask.products(classes, all, secondary, in_range))

    def massey(
        self,
        a: str,
        b: str,
        c: str | None = None,
        *,
        secondary: bool = False,
        **options: Unpack[Options],
    ) -> Table:
        return self._table(options, lambda ask: ask.massey(a, b, c, secondary))

    def d2(self, **options: Unpack[Options]) -> Table:
        return self._table(options, Structure.d2)

    def induced_map(
        self, target: "Resolution", map: str, *, name: str | None = None, **options: Unpack[Options]
    ) -> Table:
        """From the target's Ext to this one, for a map from this module to the target's."""
        return self._table(
            options, lambda ask: ask.induced_map(target._saved, target._largest_range(), map, name)
        )

    def chart(
        self, format: str = "svg", *, page: int = 2, d2: bool = False, **options: Unpack[Options]
    ) -> str:
        """The text of a chart file. It has the d2 that is saved; `d2` and page 3 compute it."""
        if format not in FORMATS or page not in (2, 3):
            raise ExtforgeError(f"a chart is one of {', '.join(FORMATS)}, and of page 2 or 3")
        with self._asking(options) as questions:
            return questions.chart(self._saved.spec.name, FORMATS[format], page, d2)

    def status(self) -> dict[str, Any]:
        """What `extforge status --json` prints. It describes the whole store."""
        saved, attributes = self._saved, self._saved.snapshot.attributes
        kinds = usage(saved.snapshot)

        def ranges(regions: list[Region]) -> list[dict[str, Any]]:
            return [{"range": str(region), **region._asdict()} for region in regions]

        return {
            "format_version": attributes[VERSION_ATTRIBUTE],
            "module": saved.spec.name,
            "module_spec": saved.spec.fields,
            "prime": saved.spec.prime,
            "algebra": str(saved.module.profile),
            "basis": saved.spec.basis,
            "complete": ranges(self._finished),
            "unfinished": ranges(self._unfinished),
            "bidegrees": len(saved.bidegrees),
            "runs": [summarise(logs) for logs in read_logs(saved.snapshot).values()],
            "kinds": kinds,
            "files": sum(kind["files"] for kind in kinds.values()),
            "bytes": sum(kind["bytes"] for kind in kinds.values()),
        }

    def timeline(self) -> str:
        """What each rank did in the latest runs, as SVG."""
        return draw_timeline(self._saved.spec.name, read_logs(self._saved.snapshot))

    def __repr__(self) -> str:
        return f"Ext of {self._saved.spec.name}, complete for {self.coverage}"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(f"{self!r}\n{self.grid()}")

    def _repr_svg_(self) -> str | None:
        """On one rank alone, and with no computing, since a notebook asks whenever it likes."""
        if not self._complete:
            return None
        saved = self._saved
        ext = open_ext(saved, self._largest_range(), saved.counts)
        return as_svg(page_of(ext, saved.spec.name, saved_differential(ext), 2))
