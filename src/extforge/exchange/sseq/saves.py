"""Reading the save directories of sseq's releases, which have a file for each kind and bidegree."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from extforge.algebra.profiles import Profile, whole_algebra
from extforge.degrees import Bidegree
from extforge.errors import FormatError
from extforge.exchange.base import Facts, MapRecord, Place, Source
from extforge.exchange.inputs import reading
from extforge.exchange.sseq.common import (
    CLASSICAL,
    MAP_KINDS,
    NASSAU,
    RECOMPUTED,
    UNSTABLE,
    Algebra,
    Node,
    count_entries,
    damage_line,
    decode_differential,
    find_nodes,
    nassau_origin,
    record_key,
)
from extforge.exchange.sseq.files import (
    ALGEBRA_OFFSET,
    MAGICS,
    CutShort,
    Listing,
    SaveFile,
    list_files,
)
from extforge.exchange.sseq.unstable import LowFiltrations
from extforge.modules.parsing import build_module
from extforge.modules.spec import ModuleSpec
from extforge.progress import ProgressCallback
from extforge.records.payloads import generator_count
from extforge.resolution.generators import Generators
from extforge.store.keys import BidegreeKind

_FOLDERS = {f"{kind}s": kind for kind in MAGICS}
_PORTABLE = (CLASSICAL, NASSAU, *MAP_KINDS)
_LENGTH_BYTES = 8


class _Directory:
    """What it lists. Quasi-inverses, which are nearly all of it, are only counted."""

    def __init__(self, path: Path) -> None:
        self.listings: dict[Node, Listing] = {}
        self.unread: Counter[str] = Counter()
        with reading(path):
            for node in find_nodes(path, _FOLDERS, "massey", ","):
                if node.kind in MAP_KINDS or (node.kind in _PORTABLE and not node.names):
                    self.listings[node] = list_files(node.path, node.kind)
                else:
                    self.unread[node.kind] += count_entries(node.path)
        # sseq lets both of its algorithms save into one directory.
        self.resolutions = sorted(
            (node for node in self.listings if node.kind not in MAP_KINDS),
            key=lambda node: -len(self.listings[node].files),
        )

    def passed_over(self) -> list[str]:
        lines = [f"{n} {kind} files: {RECOMPUTED}" for kind, n in self.unread.items() if n]
        empty = [path for listing in self.listings.values() for path in listing.empty]
        strangers = [path for listing in self.listings.values() for path in listing.strangers]
        for paths, what in ((empty, "empty, from an interrupted run"), (strangers, "not sseq's")):
            lines += [f"{len(paths)} files that are {what}, such as {path}" for path in paths[:1]]
        return lines


def _read_body(file: SaveFile, algebra: Algebra) -> bytes:
    found, body = file.read()
    if found != algebra:
        raise file.place(ALGEBRA_OFFSET).error(
            f"its algebra has the magic {found.magic:#010x}, and that of the directory's first "
            f"differential {algebra.magic:#010x}"
        )
    return body


def _generators(file: SaveFile, algebra: Algebra) -> Generators:
    try:
        body = _read_body(file, algebra)
    except CutShort as error:
        advice = "; without this file, all that does not depend on it can be imported"
        raise FormatError(error.file, error.within, error.cause + advice) from error
    if file.kind == NASSAU and not file.s:
        raise file.place(8).error("Nassau's algorithm saves nothing in filtration 0")
    return decode_differential(file.kind, algebra.prime, file.s, body, file.place())


class SaveSource(Source):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.directory = directory = _Directory(path)
        self.skipped += directory.passed_over()
        self._files: dict[tuple[int, ...], SaveFile] = {}
        self._origin = 0
        for node in directory.resolutions[:1]:
            self._files = dict(directory.listings[node].files)
        for node in directory.resolutions[1:]:
            if others := len(directory.listings[node].files):
                self.skipped.append(f"{others} {node.kind} files: a second, smaller resolution")
        cut = self._drop_cut_ends()
        self.skipped += damage_line("a last file that was cut short", cut)
        if not self._files:
            raise cut[0] if cut else FormatError(path, None, "the save has no differentials")
        self._first = next(iter(self._files.values()))
        self.algebra = self._first.read().algebra
        self.algebra_magic, self.basis = self.algebra.magic, self.algebra.basis
        self.is_nassau = self._first.kind == NASSAU

    def _drop_cut_ends(self) -> list[FormatError]:
        """A run that is killed can only have been writing files that no other is computed from."""
        cut: list[FormatError] = []
        for (s, t), file in list(self._files.items()):
            if not {(s, t + 1), (s + 1, t + 1)} & self._files.keys():
                try:
                    file.read()
                except CutShort as error:
                    cut.append(error)
                    del self._files[s, t]
        return cut

    def _saved(self, s: int, t: int) -> Generators | None:
        return _generators(self._files[s, t], self.algebra) if (s, t) in self._files else None

    def _has_classes(self, t: int) -> bool:
        found = self._saved(0, t)
        return found is not None and len(found.vectors) > 0

    def require_stable(self, profile: Profile | None) -> None:
        """A profile's algebra is known only from the module."""
        self.algebra.require_stable(self._first.place(ALGEBRA_OFFSET))
        if self.is_nassau or self.basis != "milnor" or profile is None:
            return
        low = LowFiltrations(profile, min(t for _, t in self._files), self._saved)
        if (t := low.short_degree()) is not None:
            other = f"; or else it is over a smaller algebra than {profile}"
            raise (
                self._files[1, t]
                .place()
                .error(f"F_0 lacks some operations, so {UNSTABLE}{other * (not profile.is_whole)}")
            )
        if (t := low.reordered_degree()) is not None:
            raise self._files[2, t].place().error(f"its basis is ordered by excess, so {UNSTABLE}")

    def bind(self, spec: ModuleSpec) -> None:
        super().bind(spec)
        module, lowest = build_module(spec), min(t for _, t in self._files)
        if self.is_nassau:
            self._origin = nassau_origin(spec, self.path)
        elif lowest < module.bottom or (lowest > module.bottom and self._has_classes(lowest)):
            raise FormatError(
                self.path,
                None,
                f"the save begins in degree {lowest}, but {spec.name} in degree {module.bottom}; "
                "--module must have the shift that sseq was given, as in C2[3]",
            )
        if self.algebra.has_profile and module.prime == self.algebra.prime:
            self.require_stable(None if module.profile.is_whole else module.profile)

    def bidegrees(self) -> Collection[Bidegree]:
        return {Bidegree.at(s=s, t=self._origin + t) for s, t in self._files}

    def file(self, at: Bidegree) -> SaveFile:
        return self._files[at.s, at.t - self._origin]

    def generators(self, at: Bidegree) -> Generators:
        return _generators(self.file(at), self.algebra)

    def place(self, at: Bidegree) -> Place:
        is_saved = (at.s, at.t - self._origin) in self._files
        return self.file(at).place() if is_saved else Place(self.path)

    def map_records(self) -> Iterator[MapRecord]:
        damaged: list[FormatError] = []
        for node, listing in self.directory.listings.items():
            for file in listing.files.values() if node.kind in MAP_KINDS else ():
                try:
                    body = _read_body(file, self.algebra)
                except FormatError as error:
                    damaged.append(error)
                    continue
                # Only a chain map begins with its vectors' length, which the resolution gives too.
                if payload := body[_LENGTH_BYTES * (node.kind == BidegreeKind.CHAIN_MAP) :]:
                    n = self._origin + file.t - file.s
                    key = record_key(node.kind, node.names, n, file.s, *file.idx)
                    yield MapRecord(key, payload, file.place())
        self.skipped += damage_line("a damaged file of a map", damaged)


def open_source(path: Path) -> SaveSource:
    if not path.is_dir():
        raise FormatError(path, None, "this is one file of an sseq save; name the whole directory")
    source = SaveSource(path)
    algebra = source.algebra
    source.require_stable(None if algebra.has_profile else whole_algebra(algebra.prime))
    return source


def _inspect_file(path: Path, advance: ProgressCallback) -> Facts:
    file = SaveFile.at(path)
    if file is None:
        raise FormatError(path, None, "no file of an sseq save has such a name")
    facts: Facts = {"format": "sseq save file", "kind": file.kind, "s": file.s, "t": file.t}
    facts |= dict(zip(["idx"], file.idx, strict=False))
    if file.kind in (CLASSICAL, NASSAU):
        algebra, body = file.read()
        return facts | algebra.facts() | {"generators": generator_count(body)}
    algebra, size = file.verify(advance)
    return facts | algebra.facts() | {"bytes": size}


def inspect(path: Path, advance: ProgressCallback) -> Facts:
    if not path.is_dir():
        return _inspect_file(path, advance)
    source = SaveSource(path)
    algebra, listings, places = source.algebra, source.directory.listings, source.bidegrees()
    maps = [f for node in listings if node.kind in MAP_KINDS for f in listings[node].files.values()]
    total, classes = len(places) + len(maps), 0
    for done, at in enumerate(sorted(places), 1):
        body = _read_body(source.file(at), algebra)
        classes += generator_count(body)
        advance(done, total)
    for done, file in enumerate(maps, len(places) + 1):
        _read_body(file, algebra)
        advance(done, total)
    return {
        "format": "sseq save directory",
        "algorithm": "Nassau" if source.is_nassau else "classical",
        **algebra.facts(),
        "bidegrees": len(places),
        "largest stem": max(at.n for at in places),
        "largest filtration": max(at.s for at in places),
        "generators": classes,
        "verified": [
            {"folder": node.path.relative_to(path).as_posix(), "files": len(listing.files)}
            for node, listing in listings.items()
            if listing.files and node not in source.directory.resolutions[1:]
        ],
        "not read": source.skipped,
    }
