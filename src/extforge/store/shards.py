"""This module says in which shard file a record lies, and encodes and decodes those files."""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

import google_crc32c
import numpy as np

from extforge.errors import StoreError
from extforge.store.codecs import U32, fingerprint
from extforge.store.keys import (
    BidegreeKey,
    BidegreeKind,
    GeneratorKey,
    GeneratorKind,
    Group,
    RecordKey,
)
from extforge.store.morton import morton_order

SIDE = 8
DEFAULT_SHAPE = (4096, 1024, 256)
MAX_RECORD_BYTES = 1 << 30

_HEADER = struct.Struct("<II")
_FRAME_BYTES = _HEADER.size + U32.size
_ABSENT = (1 << 64) - 1

ShardListing = dict[int, str]
"""A listing has the fingerprint of the record in each slot. Slots count cells in C order."""


class Shard(NamedTuple):
    """A shard is one file of an array, with 8 records a side. `cell` is its place among them."""

    array: str
    cell: tuple[int, ...]

    @property
    @lru_cache(maxsize=1 << 16)  # noqa: B019 (a shard is a small value)
    def path(self) -> str:
        """Return the path of its file in the store."""
        return "/".join([self.array, "c", *map(str, self.cell)])

    @staticmethod
    def at(path: str) -> "Shard":
        """Return the shard whose file has this path."""
        array, _, cell = path.rpartition("/c/")
        return Shard(array, tuple(map(int, cell.split("/"))))

    def key(self, slot: int, stem_offset: int) -> RecordKey:
        """Return the key of the record in a slot."""
        prefix, _, kind = self.array.rpartition("/")
        n, s, *idx = self.coordinates(slot, stem_offset)
        if idx:
            return GeneratorKey(GeneratorKind(kind), n, s, idx[0], Group.at(prefix))
        return BidegreeKey(BidegreeKind(kind), n, s, Group.at(prefix))

    def coordinates(self, slot: int, stem_offset: int) -> tuple[int, ...]:
        """Return the (n, s) or (n, s, idx) of a slot."""
        index = []
        for cell in reversed(self.cell):
            slot, within = divmod(slot, SIDE)
            index.append(cell * SIDE + within)
        return index.pop() - stem_offset, *reversed(index)


def locate(key: RecordKey, stem_offset: int) -> tuple[Shard, int]:
    """Return the shard and slot of a record."""
    n, s = int(key.n) + stem_offset, int(key.s)
    if n < 0:
        raise StoreError(f"{key} is past the limits: this store's lowest stem is {-stem_offset}")
    idx = int(key.idx) if isinstance(key, GeneratorKey) else None
    return slot_of(key.group.prefix + key.kind, n, s, idx)


def locate_stems(key: BidegreeKey, count: int, stem_offset: int) -> Iterator[tuple[Shard, range]]:
    """Yield the shards of `count` ≥ 1 records in the stems from the key's on, with their slots."""
    (array, (cell, row)), slot = locate(key, stem_offset)
    # The last key must be within the limits too.
    replace(key, n=key.n + count - 1)
    while count:
        slots = range(slot, SIDE * SIDE, SIDE)[:count]
        yield Shard(array, (cell, row)), slots
        cell, slot, count = cell + 1, slot % SIDE, count - len(slots)


def slot_of(array: str, n: int, s: int, idx: int | None = None) -> tuple[Shard, int]:
    """Return the shard and slot of an array's element. Here n includes the stem offset."""
    cell, slot = (n // SIDE, s // SIDE), n % SIDE * SIDE + s % SIDE
    if idx is None:
        return Shard(array, cell), slot
    return Shard(array, (*cell, idx // SIDE)), slot * SIDE + idx % SIDE


def shape_for(cell: Iterable[int]) -> list[int]:
    """Return sseq's shape of an array, doubled along each axis until it holds this shard."""
    return [
        max(default, SIDE << coordinate.bit_length())
        for coordinate, default in zip(cell, DEFAULT_SHAPE, strict=False)
    ]


@cache
def _slots_in_order(rank: int) -> list[int]:
    shape = (SIDE,) * rank
    slots: list[int] = np.ravel_multi_index(tuple(morton_order(shape).T), shape).tolist()
    return slots


def _index_size(rank: int) -> int:
    return 16 * len(_slots_in_order(rank)) + U32.size


def _with_checksum(header: bytes, body: bytes) -> tuple[bytes, bytes, bytes]:
    return header, body, U32.pack(google_crc32c.extend(google_crc32c.value(header), body))


def encode_shard(
    records: Mapping[int, bytes], rank: int, superseded: Iterable[bytes] = ()
) -> bytes:
    """Return a shard's file. The `superseded` records are kept in it, outside the index.

    The last checkpoint may still list them, and must stay whole until the next one is committed.
    """
    order = _slots_in_order(rank)
    index = [_ABSENT] * (2 * len(order))
    parts: list[bytes] = []
    offset = 0
    for slot in order:
        if (record := records.get(slot)) is not None:
            parts += _with_checksum(_HEADER.pack(1, len(record)), record)
            index[2 * slot], index[2 * slot + 1] = offset, _FRAME_BYTES + len(record)
            offset += _FRAME_BYTES + len(record)
    for record in superseded:
        parts += _with_checksum(_HEADER.pack(1, len(record)), record)
    return b"".join([*parts, *_with_checksum(b"", struct.pack(f"<{len(index)}Q", *index))])


def _record_at(data: bytes, offset: int) -> bytes | None:
    """Return the payload of the inner chunk that begins here, if its checksum holds."""
    start = offset + _HEADER.size
    if start > len(data):
        return None
    end = start + _HEADER.unpack_from(data, offset)[1]
    _, record, checksum = _with_checksum(data[offset:start], data[start:end])
    return record if checksum == data[end : end + U32.size] else None


def _records_in_turn(data: bytes, end: int) -> Iterator[bytes]:
    offset = 0
    while offset < end and (record := _record_at(data, offset)) is not None:
        yield record
        offset += _FRAME_BYTES + len(record)


def _offsets(data: bytes, rank: int) -> tuple[int, ...] | None:
    _, index, checksum = _with_checksum(b"", data[-_index_size(rank) : -U32.size])
    if len(data) < _index_size(rank) or checksum != data[-U32.size :]:
        return None
    return struct.unpack(f"<{len(index) // 8}Q", index)[::2]


def is_intact(data: bytes, rank: int) -> bool:
    """Return whether every checksum in the file holds, also for records that are not listed."""
    end = len(data) - _index_size(rank)
    used = sum(_FRAME_BYTES + len(record) for record in _records_in_turn(data, end))
    return _offsets(data, rank) is not None and used == end


def indexed_records(data: bytes, rank: int) -> dict[int, bytes | None] | None:
    """Return the records by the file's own index, with None for a damaged record or index."""
    if (offsets := _offsets(data, rank)) is None:
        return None
    return {slot: _record_at(data, at) for slot, at in enumerate(offsets) if at != _ABSENT}


def read_record(read: Callable[[int, int], bytes], size: int, rank: int, slot: int) -> bytes | None:
    """Return what a file's index places in a slot, unchecked. `read` takes a start and a length."""
    index = read(max(0, size - _index_size(rank)), _index_size(rank))
    if _offsets(index, rank) is None:
        return None
    offset, length = struct.unpack_from("<2Q", index, 16 * slot)
    is_inside = length >= _FRAME_BYTES and offset + length <= size
    return read(offset + _HEADER.size, length - _FRAME_BYTES) if is_inside else None


def decode_shard(data: bytes, rank: int, listing: ShardListing) -> dict[int, bytes]:
    """Return those of the listed records that the file holds unharmed, by slot."""
    offsets = _offsets(data, rank)
    records = {}
    if offsets is not None:
        for slot, expected in listing.items():
            record = _record_at(data, offsets[slot])
            if record is not None and fingerprint(record) == expected:
                records[slot] = record
    if len(records) < len(listing):
        found = {fingerprint(record): record for record in _records_in_turn(data, len(data))}
        records |= {slot: found[print_] for slot, print_ in listing.items() if print_ in found}
    return records
