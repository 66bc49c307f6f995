"""This module opens an HDF5 file for the commands that import and inspect."""

from collections.abc import Collection, Iterator
from pathlib import Path

from extforge.degrees import Bidegree
from extforge.exchange.archive import layout
from extforge.exchange.archive.inspect import Inspector
from extforge.exchange.archive.reader import CheckedArchive
from extforge.exchange.archive.tables import IndexRow
from extforge.exchange.base import Facts, MapRecord, Place, Source
from extforge.progress import ProgressCallback
from extforge.resolution.generators import Generators
from extforge.usqcd.entries import DATASET, DATATYPE
from extforge.usqcd.handle import spell_object
from extforge.usqcd.reader import Reader


class _ArchiveSource(Source):
    """An archive source gives a store's records as they were, with its notes and its digest."""

    def __init__(self, reader: Reader) -> None:
        super().__init__(reader.path)
        self._reader, self._archive = reader, CheckedArchive(reader)
        manifest = self._archive.manifest
        self.spec, self.algebra_magic = self._archive.spec, manifest["attributes"]["algebra_magic"]
        self.notes, self.digest = manifest["notes"], manifest["digest"]

    def _place(self, group: str, row: IndexRow) -> Place:
        return Place(self.path, spell_object(f"{group}/{row.block if row.words else 'index'}"))

    def bidegrees(self) -> Collection[Bidegree]:
        return {Bidegree(n=n, s=s) for n, s, _ in self._archive.tables.places(layout.DIFFERENTIALS)}

    def generators(self, at: Bidegree) -> Generators:
        return self._archive.generators(at)

    def place(self, at: Bidegree) -> Place:
        row = self._archive.tables.places(layout.DIFFERENTIALS).get((at.n, at.s, 0))
        if row is None:
            return Place(self.path, spell_object(f"{layout.DIFFERENTIALS}/index"))
        return self._place(layout.DIFFERENTIALS, row)

    def map_records(self) -> Iterator[MapRecord]:
        for key, group, row in self._archive.map_rows():
            payload = self._archive.tables.words(group, row).tobytes()
            yield MapRecord(key, payload, self._place(group, row))

    def close(self) -> None:
        self._reader.close()


def open_source(path: Path) -> Source:
    """Open an archive of a store for import."""
    reader = Reader(path)
    try:
        return _ArchiveSource(reader)
    except BaseException:
        reader.close()
        raise


def _archive_facts(archive: CheckedArchive, digests: dict[str, str]) -> Facts:
    manifest = archive.manifest
    for name in manifest["sha256"]:
        archive.check_listed(name, digests.get(name))
    return {
        "archive_version": manifest[layout.VERSION_KEY],
        "module": archive.spec.name,
        "prime": archive.prime,
        "bidegrees": len(archive.tables.places(layout.DIFFERENTIALS)),
        "maps": len(manifest["maps"]),
        "digest": manifest["digest"],
    }


def inspect(path: Path, advance: ProgressCallback) -> Facts:
    """Verify and list any file in the USQCD conventions. An archive must match its manifest."""
    with Inspector(path, advance) as inspector:
        rows = inspector.rows()
        facts: Facts = {"format": "hdf5", "bytes": inspector.size}
        digests = {row["path"]: row["sha256"] for row in rows if row["sha256"]}
        if digests.keys() >= {layout.MANIFEST} and layout.VERSION_KEY in str(
            inspector.read(layout.MANIFEST).value
        ):
            facts |= _archive_facts(CheckedArchive(inspector), digests)
    plain = sum(row["kind"] == DATASET for row in rows)
    objects = [row for row in rows if row["kind"] != DATATYPE]
    return facts | {
        "checksums": "all right" + f", but {plain} foreign dataset(s) have none" * bool(plain),
        "committed_types": len(rows) - len(objects),
        "objects": objects,
    }
