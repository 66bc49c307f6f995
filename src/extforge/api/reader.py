"""This module has the part of `Resolution` that only reads: its ranges, table and status."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

from extforge.api.calculator import Calculator
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.motivic import MotivicExt
from extforge.modules.spec import BASES
from extforge.operations.workspace import Workspace
from extforge.records.complexes import Complex, complex_of
from extforge.records.d2 import is_choice
from extforge.records.run_log import read_logs
from extforge.records.saved import SavedResolution
from extforge.records.usage import usage
from extforge.render.differentials import differential_lines, motivic_differential_lines
from extforge.render.dimensions import as_csv, as_grid
from extforge.render.timeline import draw_timeline, summarise
from extforge.resolution.regions import Region, region_for
from extforge.store.checkpoint import VERSION_ATTRIBUTE

STAGES = ("resolve", "products", "d2")
_RANGES_NAMED = 4
"""The staircase of an interrupted save can take dozens, which `status` lists."""


def _stage_of(array: str) -> str:
    if array == "products/cofiber/chain_map":
        return "resolve"
    return "products" if "/" in array and not is_choice(array) else "d2"


class ResolutionReader:
    """A reader tells what a saved resolution holds, on the calling rank alone."""

    def __init__(
        self,
        saved: SavedResolution | Workspace,
        region: Region | None = None,
        unit: Path | None = None,
        complex_: Complex | None = None,
    ) -> None:
        self._workspace = saved if isinstance(saved, Workspace) else Workspace(saved)
        self._region, self._unit = region, unit
        self._complex = complex_ or complex_of(self._workspace.saved)

    @property
    def _saved(self) -> SavedResolution:
        return self._workspace.own_store

    @cached_property
    def _calculator(self) -> Calculator:
        return Calculator(self._workspace, self._complete, self._unit, self._complex)

    @cached_property
    def _finished(self) -> list[Region]:
        """List the complete ranges of the whole store."""
        return self._complex.finished(self._saved)

    @property
    def _complete(self) -> list[Region]:
        return self._finished if self._region is None else [self._region]

    @cached_property
    def _dimensions(self) -> dict[Bidegree, int]:
        return self._complex.dimensions(self._workspace.saved, self._complete)

    def _is_finished(self, region: Region) -> bool:
        if self._complex.is_minimal:
            return self._saved.has(region)
        return any(done.covers(region) for done in self._finished)

    @property
    def _unfinished(self) -> list[Region]:
        asked = self._complex.requests(self._saved)
        return [region for region in asked if not self._is_finished(region)]

    @property
    def coverage(self) -> str:
        """Name the ranges in which the table is complete, in words.

        >>> extforge.resolve("S_2", stem=8, max_s=4).coverage
        'n <= 8, s <= 4'
        """
        ranges = self._complete
        if len(ranges) > _RANGES_NAMED:
            ends = (max(ranges, key=attrgetter(bound)) for bound in ("stem", "max_s"))
            named = [*map(str, dict.fromkeys(ends))]
            return " and for ".join([*named, f"{len(ranges) - len(named)} more ranges"])
        return " and for ".join(map(str, ranges)) or "no range yet"

    @property
    def unfinished(self) -> list[str]:
        """List, in words, the ranges that a run on this store began and has not finished.

        >>> extforge.resolve("S_2", stem=8).unfinished
        []
        """
        return [str(region) for region in self._unfinished]

    def is_computed(self, n: int, s: int) -> bool:
        """Tell whether (n, s) is in the computed range, or where Ext is zero by definition.

        >>> extforge.resolve("S_2", stem=8).is_computed(9, 3)
        False
        """
        below = n < self._complex.bottom or s < 0
        return below or any(region.holds(n, s) for region in self._complete)

    @cached_property
    def _motivic(self) -> list[MotivicExt]:
        """This is a motivic store's Ext in each of its ranges."""
        saved = self._workspace.saved
        if not saved.spec.is_motivic:
            raise ExtforgeError(
                f"{saved.snapshot.files.name} is not motivic, so it has no τ or weights"
            )
        opened = (self._complex.open(saved, region, saved.counts) for region in self._complete)
        return [ext for ext in opened if isinstance(ext, MotivicExt)]

    def dimension(self, n: int, s: int, w: int | None = None) -> int:
        """Return dim Ext at (n, s). Outside the range this raises ExtforgeError, and never says 0.

        For motivic Ext it is the dimension in the weight `w`, or without that the number of cyclic
        summands over F_2[τ].

        >>> extforge.resolve("S_2", stem=8).dimension(8, 3)
        1
        """
        if not self.is_computed(n, s):
            raise ExtforgeError(
                f"(n, s) = ({n}, {s}) is outside the computed range, {self.coverage}"
            )
        at = Bidegree(n=n, s=s)
        if w is None:
            return self._dimensions.get(at, 0)
        return max(
            (len(ext.basis_in_weight(at, w)) for ext in self._motivic if ext.holds(at)), default=0
        )

    def table(self, mod_tau: bool = False) -> dict[tuple[int, ...], int]:
        """Return the nonzero dimensions of Ext, sorted by (n, s).

        For motivic Ext it counts the summands by (n, s, w, k), where τ^k kills one, or k is 0 for a
        free one. With `mod_tau` it has the dimensions of Ext modulo τ, by (n, s, w).

        >>> extforge.resolve("S_2", stem=1, max_s=1).table()
        {(0, 0): 1, (0, 1): 1, (1, 1): 1}
        """
        if not (mod_tau or self._saved.spec.is_motivic):
            counts = sorted((p.n, p.s, dim) for p, dim in self._dimensions.items() if dim)
            return {(n, s): dim for n, s, dim in counts if self.is_computed(n, s)}
        found = dict[tuple[int, ...], int]()
        for ext in self._motivic:
            found |= ext.table(mod_tau)
        return dict(sorted(found.items()))

    def csv(self, names: bool = False, mod_tau: bool = False) -> str:
        """Return the table as the CSV that `extforge table` prints.

        `names` adds the bases, and `mod_tau` is as for `table`.

        >>> extforge.resolve("S_2", stem=1, max_s=1).csv().split()
        ['n,s,dim', '0,0,1', '0,1,1', '1,1,1']
        """
        table, is_motivic = self.table(mod_tau), self._saved.spec.is_motivic
        header = "n,s,w,dim" if mod_tau else "n,s,w,tau_torsion,count" if is_motivic else "n,s,dim"
        if not names:
            return as_csv(table, header)
        if mod_tau:
            raise ExtforgeError("the classes modulo τ have names only in a resolution of Ctau")
        spell = self._calculator.ask(lambda own: own.algebra.speller(own.ext.region))

        def basis(n: int, s: int, *rest: int) -> str:
            numbers: Iterable[int] = range(self.dimension(n, s))
            if is_motivic:
                at = Bidegree(n=n, s=s)
                weights, orders, *_ = next(e for e in self._motivic if e.holds(at)).summands(at)
                numbers = (i for i in numbers if (weights[i], orders[i]) == rest)
            return "; ".join(spell.terms(n, s, {i: 1}) for i in numbers)

        lines = (
            f"{','.join(map(str, key))},{count},{basis(*key)}\n" for key, count in table.items()
        )
        return "".join([f"{header},basis\n", *lines])

    def grid(self, width: int = 100, mod_tau: bool = False) -> str:
        """Draw the table as `extforge table --grid` does, in lines of at most `width` characters.

        For motivic Ext it adds up each bidegree of the `table`, with or without `mod_tau`.

        >>> text = extforge.resolve("S_2", stem=8).grid(80)
        """
        bottom, sums = self._complex.bottom, Counter[tuple[int, int]]()
        stems = range(bottom, max((region.stem for region in self._complete), default=bottom) + 1)
        for (n, s, *_), count in self.table(mod_tau).items():
            sums[n, s] += count
        return as_grid(sums, stems, self.is_computed, width)

    def digest(
        self,
        *,
        stem: int | None = None,
        max_t: int | None = None,
        max_s: int | None = None,
        stage: str | None = None,
    ) -> str:
        """Return the SHA-256 of the mathematical content, as `extforge digest` prints it.

        Args:
            stem, max_t, max_s: Only this range, which must be complete, or ExtforgeError is raised.
            stage: Only what "resolve", "products" or "d2" saved; by default all.

        >>> ext = extforge.resolve("S_2", stem=8)
        >>> ext.digest(stem=4) == extforge.resolve("S_2", stem=4).digest()
        True
        """
        if stage not in (None, *STAGES):
            raise ExtforgeError(f"there is no stage {stage!r}; the stages are: {', '.join(STAGES)}")
        saved, region = self._saved, self._chosen(stem, max_t, max_s) or self._region
        region = region and self._complex.resolved_region(region)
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
        """Return a line for d of each generator, as `extforge differentials` prints them.

        Args:
            basis: "milnor" or "adem"; by default the one that the module was named in.
            stem, max_t, max_s: Only this range.

        Raises:
            ExtforgeError: The basis is unknown, the range is not complete, or this is a cofibre.

        >>> lines = list(extforge.resolve("S_2", stem=3).differentials(basis="adem"))
        """
        if (basis := (basis or self._saved.spec.basis).lower()) not in BASES:
            raise ExtforgeError(f"the basis must be milnor or adem, not {basis!r}")
        if self._saved.spec.is_motivic:
            if basis != "milnor":
                raise ExtforgeError("motivic differentials are written only with --basis milnor")
            region = self._chosen(stem, max_t, max_s)
            return motivic_differential_lines(
                self._saved, region.holds if region else self.is_computed
            )
        if not self._complex.is_minimal:
            what = 'a "cofiber"' if self._complex.is_the_stores_own else self._complex.name
            raise ExtforgeError(f"{what} has no minimal resolution here, only that of its module")
        region = self._chosen(stem, max_t, max_s)
        return differential_lines(self._saved, region.holds if region else self.is_computed, basis)

    def _chosen(self, stem: int | None, max_t: int | None, max_s: int | None) -> Region | None:
        if stem is None and max_t is None:
            if max_s is not None:
                raise ExtforgeError(
                    "a largest filtration needs a largest stem or internal degree t"
                )
            return None
        region = region_for(self._saved.module, stem, max_t, max_s, self._complex.bottom)
        if not self._is_finished(region):
            hint = ""
            if self._saved.spec.is_motivic and max_t is None:
                hint = f", which reaches t = {region.max_t}; give a smaller --max-s, or --max-t"
            elif fits := [r.max_s for r in self._complete if r.covers(region._replace(max_s=0))]:
                hint = f"; give --max-s {max(fits)}, or resolve that range"
            name = self._saved.snapshot.files.name
            raise ExtforgeError(f"{name} is not complete for {region}{hint}")
        return region

    def _largest_range(self) -> Region:
        if not self._complete:
            raise ExtforgeError(f"{self._saved.snapshot.files.name} is complete for no range yet")
        return max(self._complete, key=lambda region: sum(region.widths))

    def status(self) -> dict[str, Any]:
        """Describe the whole store, in the dict that `extforge status --json` prints.

        >>> extforge.resolve("C2", stem=8).status()["module"]
        'C2'
        """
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
            "unstable": saved.spec.is_unstable,
            "motivic": saved.spec.is_motivic,
            "complete": ranges(self._finished),
            "unfinished": ranges(self._unfinished),
            "bidegrees": len(saved.bidegrees),
            "runs": [summarise(logs) for logs in read_logs(saved.snapshot).values()],
            "kinds": kinds,
            "files": sum(kind["files"] for kind in kinds.values()),
            "bytes": sum(kind["bytes"] for kind in kinds.values()),
        }

    def timeline(self) -> str:
        """Draw what each rank did in the latest runs, as the text of an SVG file.

        >>> svg = extforge.resolve("S_2", stem=8, store="s.zarr").timeline()
        """
        return draw_timeline(self._saved.spec.name, read_logs(self._saved.snapshot))

    def __repr__(self) -> str:
        spec = self._complex.spec
        kind = "Unstable Ext" if spec.is_unstable else "Motivic Ext" if spec.is_motivic else "Ext"
        return f"{kind} of {self._complex.name}, complete for {self.coverage}"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(f"{self!r}\n{self.grid()}")
