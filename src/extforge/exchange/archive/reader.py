"""This module reads an archive of a store, a bidegree at a time."""

import json
import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from extforge.arrays import Bytes, Indices
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError, FormatError, StoreError
from extforge.exchange.archive import layout
from extforge.exchange.archive.tables import IndexRow, Tables
from extforge.linalg.packing import packed_words, unpack
from extforge.modules.spec import BASES, MAX_PRIME, ModuleSpec
from extforge.resolution.generators import Generators
from extforge.store.checkpoint import LABEL_ATTRIBUTE
from extforge.store.keys import (
    BidegreeKey,
    BidegreeKind,
    GeneratorKey,
    GeneratorKind,
    Group,
    RecordKey,
)
from extforge.usqcd.entries import SHA256
from extforge.usqcd.handle import spell_object
from extforge.usqcd.kinds import Array
from extforge.usqcd.lattice import ALONE, Lattice
from extforge.usqcd.reader import Reader

_FIELDS = {
    "digest": str,
    "bottom": int,
    "attributes": dict,
    "notes": dict,
    "maps": list,
    "matrices": dict,
    "sha256": dict,
}


class CheckedArchive:
    """A checked archive compares each object with the manifest as it is read."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        if reader.entry(layout.MANIFEST) is None:
            cause = "there is no such object, so the file is no archive of an extforge store"
            raise self.error(layout.MANIFEST, cause)
        self.manifest = self._json(layout.MANIFEST, reader.read(layout.MANIFEST).value)
        self._check_manifest()
        attributes = self.manifest["attributes"]
        self.prime: int = attributes["prime"]
        fields = self._json(layout.MODULE, self._listed(layout.MODULE, "String"))
        name = str(attributes.get(LABEL_ATTRIBUTE, reader.path))
        self.spec = ModuleSpec(name, fields, attributes["algebra_prefix"])
        self.tables = Tables(self._vector, self.error)

    def error(self, name: str, cause: str) -> FormatError:
        """Return the error that names the file, an object and the cause."""
        return FormatError(self._reader.path, spell_object(name), cause)

    def _json(self, name: str, text: Any) -> dict[str, Any]:
        try:
            document = json.loads(text)
        except (ValueError, TypeError, RecursionError):
            document = None
        if not isinstance(document, dict):
            raise self.error(name, "it is not a JSON object")
        return document

    def _check_manifest(self) -> None:
        manifest, version = self.manifest, self.manifest.get(layout.VERSION_KEY)
        if type(version) is int and version > layout.VERSION:
            raise self.error(
                layout.MANIFEST,
                f"the archive has format version {version}, and this extforge reads up to "
                f"version {layout.VERSION}; install a newer one",
            )
        for key, kind in {layout.VERSION_KEY: int, **_FIELDS}.items():
            if type(manifest.get(key)) is not kind:
                raise self.error(layout.MANIFEST, f'its "{key}" is missing or malformed')
        attributes = manifest["attributes"]
        prime, magic = attributes.get("prime"), attributes.get("algebra_magic")
        if (
            not all(type(number) is int for number in (prime, magic))
            or not 2 <= prime <= MAX_PRIME
            or attributes.get("algebra_prefix") not in BASES
        ):
            raise self.error(layout.MANIFEST, 'its "attributes" name no algebra')
        if not all(isinstance(array, str) for array in manifest["maps"]):
            raise self.error(layout.MANIFEST, 'its "maps" is malformed')

    def check_listed(self, name: str, digest: str | None) -> None:
        """Raise unless the manifest lists this checksum, so that a lost or swapped object shows."""
        if digest is None:
            raise self.error(name, "it is missing, though the archive's manifest lists it")
        if digest != self.manifest["sha256"].get(name):
            raise self.error(name, "it is not the object that the archive's manifest lists")

    def _listed(self, name: str, kind: str) -> Any:
        entry = self._reader.entry(name)
        digest = entry and entry.attributes.get(SHA256)
        self.check_listed(name, digest.hex() if isinstance(digest, bytes) else None)
        lattice = Lattice(entry.extents, comm=ALONE) if entry and entry.extents else None
        return self._reader.read(name, kind=kind, lattice=lattice).value

    def _vector(self, name: str) -> Array | None:
        return self._listed(name, "VectorInt") if name in self.manifest["sha256"] else None

    @cached_property
    def dimensions(self) -> Array:
        """The table has dim Ext at [n − bottom, s]."""
        table: Array = self._listed(layout.DIMENSIONS, "LatticeInt")
        if table.ndim != 2:
            raise self.error(layout.DIMENSIONS, f"it has {table.ndim} axes, and not 2")
        return table

    def row(self, group: str, at: Bidegree, idx: int = 0) -> IndexRow:
        """Return a record's row in the index of a table, or raise if there is none."""
        if (row := self.tables.places(group).get((at.n, at.s, idx))) is None:
            place = f"(n, s, idx) = ({at.n}, {at.s}, {idx})" if idx else at
            raise ExtforgeError(f"{self._reader.path} has nothing in {group} at {place}")
        return row

    def vectors(self, group: str, row: IndexRow, words_each: int) -> Indices:
        """Return a record's words, with a row for each vector."""
        if row.words != row.count_ * words_each:
            cause = f"{row.words} words are not {row.count_} vectors of length {row.length}"
            raise self.error(f"{group}/index", f"at (n, s) = ({row.n}, {row.s}), {cause}")
        return self.tables.words(group, row).reshape(row.count_, words_each)

    def generators(self, at: Bidegree) -> Generators:
        """Return d on the generators of a bidegree."""
        row = self.row(layout.DIFFERENTIALS, at)
        words = self.vectors(layout.DIFFERENTIALS, row, 2 * packed_words(self.prime, row.length))
        return Generators(row.length, words.view("<u8").astype(np.uint64, copy=False))

    def map_rows(self) -> Iterator[tuple[RecordKey, str, IndexRow]]:
        """Yield the key, the table and the row of each record of a map."""
        for array in self.manifest["maps"]:
            (prefix, _, kind), group = array.rpartition("/"), layout.group_of(array)
            for row in self.tables.rows(group):
                key: RecordKey
                try:
                    if kind in tuple(GeneratorKind):
                        key = GeneratorKey(GeneratorKind(kind), *row[:3], Group.at(prefix))
                    else:
                        key = BidegreeKey(BidegreeKind(kind), row.n, row.s, Group.at(prefix))
                except (ValueError, StoreError) as error:
                    raise self.error(f"{group}/index", f"no store has it: {error}") from error
                yield key, group, row


class Archive:
    """An archive is a store that was exported to HDF5. A call reads only the block that it needs.

    Args:
        path: The file that `extforge export` wrote.

    Attributes:
        module: The JSON of the module that was resolved.
        digest: The store's digest.
        maps: The names that `record` takes, such as `products/c0/chain_map`.
        matrices: The `shift` and `multiplier` of each operation, by the name that `matrix` takes.

    Raises:
        FormatError: The file is no archive, or has a newer version, or what is read is damaged.
        ExtforgeError: A method is asked for a stem n and filtration s at which it has nothing.

    Example:
        >>> with Archive("sphere.h5") as archive:
        ...     archive.dimension(15, 1), archive.matrix("d2", 15, 1).tolist()
        (1, [[1]])
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._reader = Reader(path)
        try:
            self._archive = archive = CheckedArchive(self._reader)
        except BaseException:
            self.close()
            raise
        self.module: dict[str, Any] = archive.spec.fields
        self.digest: str = archive.manifest["digest"]
        self.maps: list[str] = [layout.group_of(array)[1:] for array in archive.manifest["maps"]]
        self.matrices: dict[str, Any] = archive.manifest["matrices"]

    def dimension(self, n: int, s: int) -> int:
        """Return dim Ext in stem n and filtration s. Raise if that has not been computed."""
        table, column = self._archive.dimensions, n - self._archive.manifest["bottom"]
        if column < 0 or s < 0:
            return 0
        if column >= len(table) or s >= table.shape[1] or table[column, s] == layout.UNKNOWN:
            raise ExtforgeError(f"(n, s) = ({n}, {s}) has not been computed")
        return int(table[column, s])

    def differential(self, n: int, s: int) -> Bytes:
        """Return the coordinates of d on the generators at (n, s), with a row for each."""
        length, vectors, _ = self._archive.generators(Bidegree(n=n, s=s))
        return unpack(self._archive.prime, vectors, length)

    def record(self, map: str, n: int, s: int, idx: int = 0) -> Indices:
        """Return the 32-bit words that one of `maps` has at (n, s), or at generator `idx` there."""
        row = self._archive.row(f"/{map}", Bidegree(n=n, s=s), idx)
        return self._archive.tables.words(f"/{map}", row)

    def matrix(self, name: str, n: int, s: int) -> Bytes:
        """Return one of `matrices` on the classes at (n, s). Row i is the image of class i."""
        row = self._archive.row(group := f"{layout.MATRICES}/{name}", Bidegree(n=n, s=s))
        return self._archive.vectors(group, row, row.length).astype(np.uint8)

    def close(self) -> None:
        """Close the file."""
        self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
