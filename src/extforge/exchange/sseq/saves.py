"""This module reads the save directories of sseq, which have a file for each kind and bidegree."""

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
    FolderListing,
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
    """A directory lists its files, but only counts the quasi-inverses, which are nearly all."""

    def __init__(self, path: Path) -> None:
        self.listings: dict[Node, FolderListing] = {}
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
        foreign = [path for listing in self.listings.values() for path in listing.foreign]
        for paths, what in ((empty, "empty, from an interrupted run"), (foreign, "not sseq's")):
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
    """A save source is a directory that sseq's classical algorithm or Nassau's wrote."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.directory = directory = _Directory(path)
        self.skipped += directory.passed_over()
        self.files: dict[Bidegree, SaveFile] = {}
        self._origin = 0
        for node in directory.resolutions[:1]:
            self.files = {self._bidegree(f): f for f in directory.listings[node].files.values()}
        for node in directory.resolutions[1:]:
            if others := len(directory.listings[node].files):
                self.skipped.append(f"{others} {node.kind} files: a second, smaller resolution")
        cut = self._drop_cut_ends()
        self.skipped += damage_line("a last file that was cut short", cut)
        if not self.files:
            raise cut[0] if cut else FormatError(path, None, "the save has no differentials")
        self._first = next(iter(self.files.values()))
        self.algebra = self._first.read().algebra
        self.algebra_magic, self.basis = self.algebra.magic, self.algebra.basis
        self.is_nassau = self._first.kind == NASSAU

    def _bidegree(self, file: SaveFile) -> Bidegree:
        return Bidegree.at(s=file.s, t=self._origin + file.t)

    def _drop_cut_ends(self) -> list[FormatError]:
        """Drop the last files if they are cut short. A killed run was writing no others."""
        cut: list[FormatError] = []
        for at, file in list(self.files.items()):
            if not {Bidegree(n=at.n + 1, s=at.s), Bidegree(n=at.n, s=at.s + 1)} & self.files.keys():
                try:
                    file.read()
                except CutShort as error:
                    cut.append(error)
                    del self.files[at]
        return cut

    def _saved(self, s: int, t: int) -> Generators | None:
        return self.generators(at) if (at := Bidegree.at(s=s, t=t)) in self.files else None

    def _has_classes(self, t: int) -> bool:
        found = self._saved(0, t)
        return found is not None and len(found.vectors) > 0

    def require_stable(self, profile: Profile | None) -> None:
        """Raise if the resolution is unstable. `profile` is None while the algebra is not known."""
        self.algebra.require_stable(self._first.place(ALGEBRA_OFFSET))
        if self.is_nassau or self.basis != "milnor" or profile is None:
            return
        low = LowFiltrations(profile, min(at.t for at in self.files), self._saved)
        if (t := low.short_degree()) is not None:
            other = f"; or else it is over a smaller algebra than {profile}"
            cause = f"F_0 lacks some operations, so {UNSTABLE}{other * (not profile.is_whole)}"
            raise self.place(Bidegree.at(s=1, t=t)).error(cause)
        if (t := low.reordered_degree()) is not None:
            cause = f"its basis is ordered by excess, so {UNSTABLE}"
            raise self.place(Bidegree.at(s=2, t=t)).error(cause)

    def bind(self, spec: ModuleSpec) -> None:
        """Take the module, and check or move the degrees so that they begin at its bottom."""
        super().bind(spec)
        module, lowest = build_module(spec), min(at.t for at in self.files)
        if self.is_nassau:
            self._origin = nassau_origin(spec, self.path)
            self.files = {self._bidegree(file): file for file in self.files.values()}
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
        return self.files.keys()

    def generators(self, at: Bidegree) -> Generators:
        return _generators(self.files[at], self.algebra)

    def place(self, at: Bidegree) -> Place:
        return self.files[at].place() if at in self.files else Place(self.path)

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
                    key = record_key(node.kind, node.names, self._bidegree(file), *file.idx)
                    yield MapRecord(key, payload, file.place())
        self.skipped += damage_line("a damaged file of a map", damaged)


def open_source(path: Path) -> SaveSource:
    """Open the directory of a stable resolution for import."""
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
    """Verify and describe one file of a save, or a directory's differentials and maps."""
    if not path.is_dir():
        return _inspect_file(path, advance)
    source = SaveSource(path)
    algebra, listings, places = source.algebra, source.directory.listings, source.bidegrees()
    maps = [f for node in listings if node.kind in MAP_KINDS for f in listings[node].files.values()]
    total, classes = len(places) + len(maps), 0
    for done, at in enumerate(sorted(places), 1):
        body = _read_body(source.files[at], algebra)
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
