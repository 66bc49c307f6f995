"""This module writes a source to a hidden store, which gets its name once it has been checked.

Rank 0 reads and writes. All ranks share the check of the resolution.
"""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from extforge.algebra.profiles import slot_degree
from extforge.compute.precompile import fill_cache
from extforge.compute.reporting import ProgressReporter
from extforge.compute.settings import Settings
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError, FormatError, StoreError
from extforge.exchange.base import Source, whole_digest
from extforge.exchange.check_notes import malformed_note
from extforge.exchange.import_generators import (
    GeneratorConverter,
    NotAResolution,
    check_count,
    closed_widths,
)
from extforge.exchange.import_maps import MapImporter
from extforge.exchange.registry import format_of, reader_of
from extforge.modules.algebras import AlgebraSource
from extforge.modules.lookup import ModuleSource, find_spec, module_files
from extforge.modules.parsing import algebra_of, build_module
from extforge.modules.spec import ModuleSpec, quote
from extforge.mpi.world import World
from extforge.operations.counts import read_counts
from extforge.operations.verify_euler import check_euler
from extforge.operations.verify_exactness import check_deeply
from extforge.records.attributes import root_attributes
from extforge.records.map_registry import UNIT_FOLDER
from extforge.records.payloads import Payloads
from extforge.records.ranges import bounding_region, covering_regions
from extforge.records.saved import (
    MAPS_NOTE,
    REQUESTS_NOTE,
    RULES_NOTE,
    SavedResolution,
)
from extforge.resolution.generators import Generators
from extforge.resolution.regions import Region, check_limits
from extforge.service.builder import StoreBuilder
from extforge.stopping import StopRequest
from extforge.store.atomic_output import AtomicOutput
from extforge.store.audit import Problem
from extforge.store.checkpoint import CHECKPOINT
from extforge.store.destinations import Destination, FolderKind, Inputs, writing_to
from extforge.store.lease import Lease
from extforge.store.metadata import METADATA
from extforge.store.shards import SIDE
from extforge.store.snapshot import open_snapshot
from extforge.store.upkeep import OWN_FOLDERS

_READ, _CHECKED = 0.1, 0.9
"""These fractions of the work are done once the source is read, and once it is checked."""
_LAST_CHECKED_STEM = 150
"""A copy is checked deeply only so far, at p = 2. All of it would take longer than resolving."""
_ADEM, _MILNOR, _WITH_PROFILE = 0, 0x8000, 0x8001
_STORE_ENTRIES = {METADATA, CHECKPOINT, UNIT_FOLDER, *OWN_FOLDERS}


class Import(NamedTuple):
    """An import is a user's request to turn a source into a store."""

    source: Path
    store: Path
    module: ModuleSource | None
    over: AlgebraSource | None
    overwrite: bool


class ImportReport(NamedTuple):
    """An import's report names the maps that it brought, and has a line for all that it skipped."""

    maps: list[str]
    skipped: list[str]


def _spec_for(source: Source, job: Import) -> ModuleSpec:
    def refusal(cause: str) -> FormatError:
        return FormatError(source.path, None, cause)

    if (named := source.spec if job.module is None else job.module) is None:
        raise refusal("it does not record its module; name that with --module, such as S_2")
    spec = find_spec(named, job.over)
    if source.spec is not None and (job.module is not None or source.digest):
        modules = map(build_module, (spec, source.spec))
        first, second = ((module.prime, module.identity()) for module in modules)
        if first != second:
            recorded = f"{source.spec.name} = {quote(source.spec.fields)}"
            raise refusal(f"it records the module {recorded}, and {spec.name} is another")
        spec = source.spec
    if spec.is_motivic:
        raise refusal("a motivic resolution cannot be imported; compute it with extforge resolve")
    if spec.is_unstable and not source.digest:
        raise refusal("an unstable resolution cannot be imported; compute it with extforge resolve")
    if build_module(spec).cofiber and not source.digest:
        raise refusal(
            f'{spec.name} is a "cofiber", which other programs resolve as another complex than '
            "extforge does, so its basis cannot be kept; compute it anew with extforge resolve"
        )
    if source.algebra_magic is not None:
        (prime, family), algebra = divmod(source.algebra_magic, 1 << 16), algebra_of(spec)
        if prime != spec.prime:
            raise refusal(f"it is at p = {prime}, but {spec.name} is at p = {spec.prime}")
        if family in (_ADEM, _MILNOR) and not algebra.is_whole and not source.digest:
            raise refusal(f"it is over the whole algebra, but the module is over {algebra}")
        if family == _WITH_PROFILE and "profile" not in spec.fields:
            raise refusal(f"it is over a sub-Hopf algebra, unlike {spec.name}; name it with --over")
    return spec


class _Importer:
    """The importer does rank 0's steps: it copies a source with a digest, and converts others."""

    def __init__(self, job: Import, source: Source, root: Path, progress: ProgressReporter) -> None:
        self._job, self._source, self._root, self._progress = job, source, root, progress
        spec = _spec_for(source, job)
        self._spec, self._module, self._payloads = spec, build_module(spec), Payloads.of(spec)
        source.pause = progress.pause
        source.bind(spec)
        self._places = set(source.bidegrees())
        self._builder = StoreBuilder(root, root_attributes(spec, self._module))
        self._converter: GeneratorConverter | None = None

    def _error(self, cause: str) -> FormatError:
        return FormatError(self._source.path, None, cause)

    def _not_a_resolution(self, place: Bidegree, what: object) -> FormatError:
        hint = "; is that the module that was resolved?" * (self._job.module is not None)
        return self._source.place(place).error(
            f"at {place} this is no minimal resolution of {self._spec.name}: {what}{hint}"
        )

    def _region(self, places: set[Bidegree]) -> Region:
        region = bounding_region(self._module.bottom, places)
        try:
            check_limits(self._module, region)
        except ExtforgeError as error:
            raise self._error(str(error)) from None
        return region

    def _put(self, places: set[Bidegree], take: Callable[[Bidegree], Generators]) -> None:
        """Write the generators shard by shard, each bidegree after those that it depends on."""
        advance = self._progress.phase(0, _READ)
        order = sorted(places, key=lambda p: (p.s // SIDE, p.n // SIDE, p.s, p.n))
        for done, place in enumerate(order):
            advance(done, len(order))
            try:
                payload = self._payloads.encode(place.s, take(place))
            except NotAResolution as error:
                raise self._not_a_resolution(place, error) from None
            self._builder.put(self._payloads.key(place), payload)

    def write(self) -> None:
        (self._copy if self._source.digest else self._convert)()

    def _copy(self) -> None:
        source, notes = self._source, self._source.notes or {}
        if name := malformed_note(notes, self._module):
            raise FormatError(source.path, f"the note {name}", "no store of its module has that")
        self._region(self._places)

        def take(place: Bidegree) -> Generators:
            check_count(generators := source.generators(place))
            return generators

        try:
            self._put(self._places, take)
            for key, payload, place in source.map_records():
                self._progress.pause()
                if key.group.prefix + key.kind not in notes.get(MAPS_NOTE, {}):
                    raise place.error("nothing says what map this is a record of")
                self._builder.put(key, payload)
        except StoreError as error:
            # Without a cause in the system, it is a key that is past the limits.
            raise error if error.__cause__ else self._error(str(error)) from None
        snapshot = self._builder.commit(notes)
        if (digest := whole_digest(SavedResolution(snapshot))) != source.digest:
            raise self._error(f"its records have the digest {digest}, not its {source.digest}")

    def _convert(self) -> None:
        source, bottom = self._source, self._module.bottom
        if not (widths := closed_widths(bottom, self._places)):
            raise self._error(
                f"it has no resolution that begins in stem {bottom}, as that of {self._spec.name} "
                f"does, among its {len(self._places)} saved bidegree(s)"
            )
        kept = {Bidegree(n=bottom + n, s=s) for s, width in enumerate(widths) for n in range(width)}
        if dropped := [place for place in self._places - kept if place.n >= bottom]:
            first = min(dropped, key=lambda p: (p.s, p.n))
            source.skipped.append(
                f"{len(dropped)} bidegree(s), from {first} on: they lie "
                "beyond the end of the filtration next to them, or after a gap"
            )
        region = self._region(kept)
        fill_cache(self._module.prime, self._progress.pause)
        converter = self._converter = GeneratorConverter(
            source, self._module, region, self._progress.pause
        )
        self._put(kept, lambda place: converter.take(place, place in self._places))
        if converter.changed_stems:
            source.skipped.append(
                f"the choice of generators in filtration 0 and stems {converter.changed_stems}: "
                "extforge's own take their place, and all higher filtrations keep their basis"
            )
        requests = [list(region) for region in covering_regions(bottom, widths)]
        self._builder.commit({REQUESTS_NOTE: requests, RULES_NOTE: []})

    def checked_stems(self, saved: SavedResolution) -> int | None:
        """Return how many stems the deep check is limited to, and note it if that leaves any."""
        last = _LAST_CHECKED_STEM * slot_degree(self._module.prime, 1)
        if not self._source.digest or max(saved.ends, default=0) <= last + 1:
            return None
        self._source.skipped.append(
            f"the deep check past stem {self._module.bottom + last}, as the copy has the digest "
            "of its original; extforge verify --deep makes it"
        )
        return last + 1

    def finish(self, saved: SavedResolution, problems: list[Problem]) -> ImportReport:
        for problem in problems[:1]:
            if not problem.records:
                raise self._error(problem.fault)
            key = problem.records[0]
            raise self._not_a_resolution(Bidegree(n=key.n, s=key.s), problem.fault)
        if self._converter is None:
            return ImportReport([], self._source.skipped)
        with writing_to(self._job.store), tempfile.TemporaryFile(dir=self._root.parent) as scratch:
            advance = self._progress.phase(_CHECKED, 1)
            maps = MapImporter(self._source, saved, self._converter, scratch, advance)
            self._builder.commit(maps.run(self._builder.put))
        return ImportReport(maps.brought, self._source.skipped)


def _check(
    world: World, saved: SavedResolution, progress: ProgressReporter, stems: int | None
) -> list[Problem]:
    """Check the resolution on all ranks, and past so many stems only its shapes and dimensions."""
    if not saved.closed:
        return []
    counts, settings = read_counts(world, saved), Settings(memory=progress.memory)
    advance = progress.phase(_READ, _CHECKED)
    problems = check_deeply(world, saved, counts, advance, settings, stems=stems).problems
    return problems or check_euler(saved, counts).problems


def _destination(job: Import, stop: StopRequest) -> Destination:
    def is_idle_store(folder: Path) -> bool:
        """Tell whether it is a store. Raise if it is in use, or has a user's files in its unit."""
        if not (folder / CHECKPOINT).is_dir():
            return False
        if job.overwrite:
            Lease(folder, stop).release()
        if (unit := folder / UNIT_FOLDER).is_dir() and not unit.is_symlink():
            for entry in unit.iterdir():
                if entry.name not in _STORE_ENTRIES:
                    raise StoreError(f"cannot write {folder}: that would delete {entry}; move it")
        return True

    modules = [] if job.module is None else module_files(job.module)
    kind = FolderKind(is_idle_store, _STORE_ENTRIES.__contains__)
    return Destination(job.store, kind, job.overwrite, Inputs(job.source, *modules))


def import_source(
    world: World, job: Import, stop: StopRequest, progress: ProgressReporter
) -> ImportReport:
    """Make a checked store from a source, on all ranks together."""
    with ExitStack() as stack:
        importer: _Importer
        hidden: AtomicOutput

        def write() -> SavedResolution:
            nonlocal importer, hidden
            reader = reader_of(format_of(job.source))
            hidden = AtomicOutput(_destination(job, stop))
            stack.callback(hidden.discard)
            source = stack.enter_context(closing(reader.open_source(job.source)))
            importer = _Importer(job, source, hidden.path, progress)
            importer.write()
            return SavedResolution(open_snapshot(hidden.path))

        def finish() -> ImportReport:
            report = importer.finish(saved, problems)
            progress.pause()
            hidden.commit()
            return report

        saved = world.from_root(write)
        stems = world.from_root(lambda: importer.checked_stems(saved))
        problems = _check(world, saved, progress, stems)
        return world.from_root(finish)
