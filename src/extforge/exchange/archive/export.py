"""This module writes a store as one HDF5 file."""

import json
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import Any

from extforge.degrees import Bidegree
from extforge.errors import StoreError
from extforge.exchange.archive import layout
from extforge.exchange.archive.tables import TableWriter
from extforge.exchange.base import Export, whole_digest
from extforge.records.map_registry import UNIT_FOLDER
from extforge.records.matrices import SavedExt, dimension_table, dimensions, matrices
from extforge.records.payloads import KINDS
from extforge.records.run_log import SCRATCH_KINDS
from extforge.records.saved import SavedResolution
from extforge.store.keys import Group
from extforge.usqcd.kinds import Array
from extforge.usqcd.lattice import ALONE, Lattice
from extforge.usqcd.writer import WriteError, Writer


class _ArchiveWriter:
    """The archive writer writes all objects but the table of dimensions, on one rank."""

    def __init__(self, job: Export, writer: Writer) -> None:
        self._saved, self._advance, self._writer = job.saved, job.advance, writer
        self._digests: dict[str, str] = {}
        self.skipped: list[str] = []
        shards, arrays = job.saved.snapshot.checkpoint.shards, set(job.saved.map_arrays)
        mapped = sum(len(shards[path]) for path in shards if path.rpartition("/c/")[0] in arrays)
        self._done, self._total = 0, len(job.saved.bidegrees) + mapped

    def _write(self, name: str, value: Array | str) -> None:
        self._digests[name] = self._writer.write(name, value)

    def _step(self, records: int = 1) -> None:
        self._done += records
        self._advance(self._done, self._total)

    def _differentials(self) -> None:
        saved, table = self._saved, TableWriter(layout.DIFFERENTIALS, self._write)
        for at in saved.listed():
            length, vectors, _ = saved.generators(at)
            words = vectors.astype("<u8", copy=False).tobytes()
            table.add(at, words, 0, (len(vectors), length))
            self._step()
        table.close()

    def _map(self, array: str) -> None:
        snapshot, table = self._saved.snapshot, TableWriter(layout.group_of(array), self._write)
        for key in snapshot.keys(array):
            if len(payload := snapshot.get(key) or b"") % 8:
                raise StoreError(f"{snapshot.files.name} has {key}, which is not made of words")
            table.add(Bidegree(n=key.n, s=key.s), payload, getattr(key, "idx", 0))
            self._step()
        table.close()

    def _matrices(self, ext: SavedExt) -> dict[str, Any]:
        families = {}
        found = matrices(self._saved, ext, self.skipped)
        for (kind, name), members in groupby(found, lambda matrix: (matrix.kind, matrix.name)):
            escaped = Group.product(name).prefix.split("/")[1]
            group = "d2" if kind == "d2" else f"{kind}/{escaped}"
            table = TableWriter(f"{layout.MATRICES}/{group}", self._write)
            for matrix in members:
                data = matrix.entries.astype("<i4").tobytes()
                table.add(matrix.source, data, 0, matrix.entries.shape)
                self._step(0)
            table.close()
            shift = matrix.shift.n, matrix.shift.s
            families[group] = {"shift": shift, "multiplier": matrix.multiplier}
        return families

    def write(self, ext: SavedExt, dimensions_digest: str) -> None:
        saved, attributes = self._saved, dict(self._saved.snapshot.attributes)
        self._write(layout.MODULE, json.dumps(attributes.pop("module_spec")))
        self._differentials()
        for array in saved.map_arrays:
            self._map(array)
        manifest = {
            layout.VERSION_KEY: layout.VERSION,
            "digest": whole_digest(saved),
            "bottom": saved.module.bottom,
            "attributes": attributes,
            "notes": saved.snapshot.checkpoint.notes,
            "maps": saved.map_arrays,
            "matrices": self._matrices(ext),
            "sha256": {layout.DIMENSIONS: dimensions_digest} | self._digests,
        }
        self._writer.write(layout.MANIFEST, json.dumps(manifest))


def _left_out(saved: SavedResolution) -> Iterator[str]:
    arrays = {shard.array for shard in saved.snapshot.shards()}
    if foreign := sorted(arrays - {*KINDS, *SCRATCH_KINDS, *saved.map_arrays}):
        yield f"{len(foreign)} array(s) that another program saved, such as {foreign[0]}"
    if saved.snapshot.files.children(UNIT_FOLDER):
        yield (
            f"{UNIT_FOLDER}, the sphere's resolution: it is computed again when it is needed, "
            "and is a store that can be exported by itself"
        )


def export(job: Export) -> list[str]:
    """Write the archive on all ranks together, and return a line for each thing left out."""
    world, ext = job.world, cache(lambda: dimensions(job.saved))

    def write_serial_objects() -> list[str]:
        with Writer(job.path, comm=ALONE) as writer:
            archive = _ArchiveWriter(job, writer)
            archive.write(ext(), digest)
        return [*archive.skipped, *_left_out(job.saved)]

    table = world.from_root(lambda: dimension_table(job.saved, ext()))
    lattice = Lattice(table.shape, comm=world)
    try:
        with Writer(job.path, method="phdf5", comm=world) as writer:
            digest = writer.write(layout.DIMENSIONS, table[lattice.box], lattice=lattice)
        return world.from_root(write_serial_objects)
    except WriteError as error:
        # The caller knows the file's final name.
        raise OSError(error.args[1]) from error
