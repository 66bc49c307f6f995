"""This module reads the sharded arrays that sseq wrote. They have CRCs, but no checkpoint."""

import json
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c

from extforge.degrees import Bidegree
from extforge.errors import FormatError
from extforge.exchange.base import Place
from extforge.exchange.inputs import reading
from extforge.exchange.sseq.common import Node
from extforge.modules.spec import quote
from extforge.store.codecs import U32
from extforge.store.keys import DEFAULT_STEM_OFFSET, GeneratorKind
from extforge.store.metadata import METADATA, Document
from extforge.store.shards import DEFAULT_SHAPE, MAX_RECORD_BYTES, SIDE, Shard

_MOST_METADATA_BYTES = 1 << 25
_ABSENT = (1 << 64) - 1
_CHUNK_HEADER = struct.Struct("<II")
_FRAMING = _CHUNK_HEADER.size + U32.size
_NUMBER = re.compile(r"0|[1-9][0-9]{0,3}")


def read_metadata(folder: Path, node_type: str) -> Document:
    """Return the `zarr.json` of a folder, which must be a Zarr v3 node of this type."""
    path = folder / METADATA
    with reading(path):
        if not path.is_file():
            raise FormatError(path, None, "there is no such file")
        with path.open("rb") as file:
            data = file.read(min(path.stat().st_size, _MOST_METADATA_BYTES))
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        offset = getattr(error, "pos", getattr(error, "start", 0))
        raise FormatError(path, offset, f"it is not JSON: {error}") from error
    for key, expected in (("zarr_format", 3), ("node_type", node_type)):
        _expect(path, document, key, expected)
    assert isinstance(document, dict)
    return document


def _expect(path: Path, document: Any, pointer: str, *allowed: object) -> None:
    """Raise unless an allowed value is at a path of keys joined by dots. One absent is None."""
    for step in pointer.split("."):
        members = dict(enumerate(document)) if isinstance(document, list) else document
        key = int(step) if step.isdigit() else step
        document = members.get(key) if isinstance(members, dict) else None
    if document not in allowed:
        cause = f"it is {quote(document)}, where sseq has {quote(allowed[0])}"
        raise FormatError(path, f'"{pointer}"', cause)


def _check_layout(folder: Path, rank: int) -> None:
    document, inner = read_metadata(folder, "array"), "codecs.0.configuration"
    layout: dict[str, tuple[object, ...]] = {
        "shape": (list(DEFAULT_SHAPE[:rank]),),
        "data_type": ("bytes", "variable_length_bytes"),
        "fill_value": ([], ""),
        "chunk_grid.configuration.chunk_shape": ([SIDE] * rank,),
        "chunk_key_encoding.name": ("default",),
        "chunk_key_encoding.configuration.separator": ("/", None),
        "codecs.0.name": ("sharding_indexed",),
        "codecs.1": (None,),
        f"{inner}.chunk_shape": ([1] * rank,),
        f"{inner}.codecs.0.name": ("vlen-bytes",),
        f"{inner}.codecs.1.name": ("crc32c",),
        f"{inner}.codecs.2": (None,),
        f"{inner}.index_codecs.0.configuration.endian": ("little",),
        f"{inner}.index_codecs.1.name": ("crc32c",),
        f"{inner}.index_location": ("end", None),
    }
    for pointer, allowed in layout.items():
        _expect(folder / METADATA, document, pointer, *allowed)


def _read_checked(path: Path, offset: int, size: int, what: str) -> bytes:
    with reading(path), path.open("rb") as file:
        file.seek(offset)
        data, stored = file.read(size - U32.size), int.from_bytes(file.read(U32.size), "little")
    if (computed := google_crc32c.value(data)) != stored:
        cause = f"{what} has the CRC-32C {stored:#010x}, but that of its bytes is {computed:#010x}"
        raise FormatError(path, offset, cause)
    return data


class ShardElement(NamedTuple):
    """An element is a nonempty record of a shard: its bidegree in sseq's degrees, and its bytes."""

    path: Path
    at: Bidegree
    idx: tuple[int, ...]
    offset: int
    size: int

    @property
    def place(self) -> Place:
        """The place is where its bytes begin."""
        return Place(self.path, self.offset)

    def read(self) -> bytes:
        """Return its payload, once its CRC is checked."""
        what = f"the record at {self.at}"
        chunk = _read_checked(self.path, self.offset, self.size, what)
        if _CHUNK_HEADER.unpack_from(chunk) != (1, self.size - _FRAMING):
            raise self.place.error(f"{what} is not one element of the size that the index gives")
        return chunk[_CHUNK_HEADER.size :]


class ShardArray:
    """A shard array is the records of one kind. Iterating yields its elements."""

    def __init__(self, node: Node) -> None:
        self._rank = 3 if node.kind in tuple(GeneratorKind) else 2
        _check_layout(node.path, self._rank)
        self.shards: dict[Path, Shard] = {}
        self.empty: list[Path] = []
        """A run that is killed while it rewrites a shard leaves an empty one."""
        with reading(node.path):
            for path, cell in self._files(node.path / "c", ()):
                if path.stat().st_size:
                    self.shards[path] = Shard(node.kind, cell)
                else:
                    self.empty.append(path)

    def _files(self, path: Path, cell: tuple[int, ...]) -> Iterator[tuple[Path, tuple[int, ...]]]:
        if len(cell) == self._rank:
            yield from [(path, cell)] * path.is_file()
        elif path.is_dir():
            with os.scandir(path) as entries:
                numbers = sorted(int(e.name) for e in entries if _NUMBER.fullmatch(e.name))
            for number in numbers:
                yield from self._files(path / str(number), (*cell, number))

    def elements(self, path: Path) -> list[ShardElement]:
        """Return the elements of one shard, from its index alone."""
        index_size = 16 * SIDE**self._rank + U32.size
        with reading(path):
            end = path.stat().st_size - index_size
        if end < 0:
            cause = f"the shard ends here, but its index alone has {index_size} bytes"
            raise FormatError(path, end + index_size, cause)
        index, found = _read_checked(path, end, index_size, "the shard's index"), []
        for slot, (offset, size) in enumerate(struct.iter_unpack("<QQ", index)):
            if offset == size == _ABSENT:
                continue
            if not _FRAMING <= size <= min(end - offset, MAX_RECORD_BYTES + _FRAMING):
                cause = f"the index puts {size} bytes at offset {offset}, and the data end at {end}"
                raise FormatError(path, end + 16 * slot, cause)
            if size > _FRAMING:
                n, s, *idx = self.shards[path].coordinates(slot, DEFAULT_STEM_OFFSET)
                found.append(ShardElement(path, Bidegree(n=n, s=s), tuple(idx), offset, size))
        return found

    def __iter__(self) -> Iterator[ShardElement]:
        return (element for path in self.shards for element in self.elements(path))
