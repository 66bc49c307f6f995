"""This module views a saved resolution, and turns maps' values to and from sseq's payloads."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import product

import numpy as np

from extforge.algebra.profiles import dimensions, whole_algebra
from extforge.arrays import Bytes, Ints, Words
from extforge.degrees import Bidegree
from extforge.errors import DamageError
from extforge.linalg.packing import entry_bits, pack, packed_words, row_slices, unpack
from extforge.maps.base import (
    CompositePart,
    Map,
    MapKind,
    Names,
    ResolutionView,
    composite_parts,
    part_drop,
)
from extforge.maps.cache import RecentlyUsed
from extforge.records.ranges import bounding_region
from extforge.records.saved import SavedResolution
from extforge.resolution.generators import Generators
from extforge.resolution.regions import Region
from extforge.store.keys import (
    BidegreeKey,
    BidegreeKind,
    GeneratorKey,
    GeneratorKind,
    Group,
    RecordKey,
)
from extforge.store.shards import Shard, locate, slot_of

Address = tuple[Shard, int]
"""An address is a shard and a slot. There are too many records to make and check a key for each."""

_CACHED_BYTES = 1 << 28
_NOTHING = bytes(8)
"""This stands for an empty payload, which would mean that there is no record."""


@lru_cache(maxsize=1 << 14)
def array_of(names: Names, kind: str) -> str:
    """Return the path of a map's array in a store."""
    return Group(names).prefix + kind


@lru_cache(maxsize=1 << 14)
def names_and_kind(array: str) -> tuple[Names, str]:
    """Return the names of an array's map, and its kind."""
    group, _, kind = array.rpartition("/")
    return Group.at(group).names, kind


def record_keys(f: Map, s: int, t: int) -> list[RecordKey]:
    """Return the keys of a map's values on (s, t). A composite has one for each generator."""
    group = Group(f.names)
    if f.kind is MapKind.COMPOSITE:
        kind = GeneratorKind(f.kind)
        return [GeneratorKey(kind, t - s, s, i, group) for i in range(f.source.count(s, t))]
    return [BidegreeKey(BidegreeKind(f.kind), t - s, s, group)]


def encode_values(vectors: Iterable[Words]) -> bytes:
    """Return the payload of packed values."""
    return b"".join(vector.astype("<u8", copy=False).tobytes() for vector in vectors) or _NOTHING


@lru_cache(maxsize=4)
def _coefficient_layouts(
    top: int,
) -> tuple[dict[CompositePart, Ints], dict[CompositePart, Ints], Ints]:
    """Return each part's first word and length, and the words in all, by a coefficient's degree.

    A composite has a vector for every (k, l), though those with k ≥ l are zero.
    """
    dims, powers = dimensions(whole_algebra(2), top).astype(np.int64), range((top + 1).bit_length())
    starts, lengths, words = {}, {}, np.zeros(top + 1, np.int64)
    for part in [None, *product(powers, powers)]:
        starts[part], lengths[part] = words, np.pad(dims, (part_drop(part), 0))[: top + 1]
        words = words + (lengths[part] + 63) // 64
    return starts, lengths, words


def _composite_layout(f: Map, s: int, t: int) -> tuple[Ints, dict[CompositePart, Ints]]:
    """Return the words of a record with only its counts filled in, and the bits of each part."""
    (row, degree), target = f.image(s, t), f.target
    top, (starts, lengths, sizes) = degree - target.bottom, _coefficient_layouts(target.top)
    counts = target.counts(row)[: max(0, top + (len(f.names) == 2))]
    degrees = np.repeat(np.arange(len(counts)), counts)
    before = np.concatenate([[0], np.cumsum(sizes[top - degrees])])
    blank = np.zeros(max(1, len(counts) + before[-1]), np.int64)
    blank[np.arange(len(counts)) + before[np.cumsum(counts) - counts]] = counts
    parts = composite_parts(top - row)
    firsts = (
        np.array([starts[part] for part in parts])[:, top - degrees] + before[:-1] + degrees + 1
    )
    runs = np.array([lengths[part] for part in parts])[:, top - degrees]
    ends = np.cumsum(runs).reshape(runs.shape)
    bits = np.repeat(64 * firsts - ends + runs, runs.ravel()) + np.arange(runs.sum())
    return blank, dict(zip(parts, np.split(bits, np.cumsum(runs.sum(axis=1))[:-1]), strict=True))


def encode_composite(f: Map, s: int, t: int, parts: dict[CompositePart, Bytes]) -> Iterator[bytes]:
    """Yield a composite's record for each generator.

    In low degrees a word holds about one entry, so together they can be far larger than the parts.
    """
    blank, bits = _composite_layout(f, s, t)
    for rows in row_slices(f.source.count(s, t), 64 * len(blank)):
        entries = np.zeros((rows.stop - rows.start, 64 * len(blank)), np.uint8)
        for part, where in bits.items():
            entries[:, where] = parts[part][rows, : len(where)]
        for words in pack(2, entries):
            yield (words | blank.view(np.uint64)).astype("<u8").tobytes()


def _shard_cache(most_bytes: int) -> RecentlyUsed[Shard | Address, dict[int, bytes]]:
    return RecentlyUsed(lambda records: sum(map(len, records.values())), most_bytes)


class StoredView(ResolutionView):
    """This view reads a store, and the `fresh` records that this run may not have committed yet.

    Threads may share it.
    """

    def __init__(self, saved: SavedResolution, region: Region, counts: dict[Bidegree, int]) -> None:
        super().__init__(saved.snapshot.files.name, saved.module, region, counts)
        self.saved, self._stem_offset = saved, saved.snapshot.checkpoint.stem_offset
        self.fresh: dict[Address, bytes] = {}
        self._shards = _shard_cache(_CACHED_BYTES)

    def limit_cache(self, share: Callable[[int], int]) -> None:
        """Keep only this share of the bytes of the shards that it would keep."""
        self._shards.most_bytes = share(_CACHED_BYTES)

    def follow(self, saved: SavedResolution) -> None:
        """Go on from a later checkpoint of the same store."""
        self.saved = saved
        self.fresh.clear()
        # A thread that a stop left behind may yet add an earlier shard to the old cache.
        self._shards = _shard_cache(self._shards.most_bytes)

    def evict(self) -> None:
        """Drop the shards that it has read."""
        self._shards.evict()

    def addresses(self, f: Map, s: int, t: int) -> list[Address]:
        """Return where the `record_keys` lie."""
        array, n = array_of(f.names, f.kind), t - s + self._stem_offset
        if f.kind is MapKind.COMPOSITE:
            return [slot_of(array, n, s, i) for i in range(self.count(s, t))]
        return [slot_of(array, n, s)]

    def _payload(self, address: Address) -> bytes:
        if address in self.fresh:
            return self.fresh[address]
        shard, slot = address
        read = partial(self.saved.snapshot.read_around, shard, slot)
        # Of a large shard, each read gives only one record.
        if slot not in (records := self._shards.get(shard, read)):
            records = self._shards.get(address, read)
        if slot not in records:
            raise self.saved.snapshot.record_damage(shard, slot)
        return records[slot]

    def _words(self, address: Address, shape: tuple[int, int]) -> Words:
        payload = self._payload(address)
        if len(payload) != 8 * shape[0] * shape[1]:
            raise DamageError(
                f"{self.name}/{address[0].path} does not fit the resolutions that it maps between"
            )
        return np.frombuffer(payload, "<u8").reshape(shape)

    def has(self, f: Map, s: int, t: int) -> bool:
        """Tell whether the checkpoint lists the values of f on (s, t)."""
        listings = self.saved.snapshot.checkpoint.shards
        return all(slot in listings.get(shard.path, ()) for shard, slot in self.addresses(f, s, t))

    def generator_images(self, t: int) -> Bytes:
        """Read the images in the module of the generators of F_0 in degree t."""
        length, vectors, _ = self._generators(0, t)
        return unpack(self.prime, vectors, length)

    def generator_weights(self, s: int, t: int) -> Ints:
        """Read the weights of the generators at (s, t)."""
        weights = self._generators(s, t).weights
        assert weights is not None
        return weights

    def _generators(self, s: int, t: int) -> Generators:
        payloads = self.saved.payloads
        address = locate(payloads.key(Bidegree.at(s=s, t=t)), self._stem_offset)
        return payloads.decode(s, self._payload(address), copy=False)

    def values(self, f: Map, s: int, t: int) -> Bytes:
        """Read the values of f on (s, t). Raise DamageError if they are missing or do not fit."""
        return self.tails(f, s, t, f.target.dimension(*f.image(s, t)))

    def tails(self, f: Map, s: int, t: int, width: int) -> Bytes:
        """Read the last entries of the values, and unpack no others."""
        count, length = self.count(s, t), f.target.dimension(*f.image(s, t))
        tails = np.zeros((count, width), np.uint8)
        if not tails.size:
            return tails
        if f.kind is MapKind.DIFFERENTIAL:
            # A classical record leaves out the target's generators of this degree.
            end, vectors, _ = self._generators(s, t)
        else:
            (address,) = self.addresses(f, s, t)
            end, vectors = length, self._words(address, (count, packed_words(self.prime, length)))
        if (kept := end - length + width) > 0:
            word, lead = divmod(length - width, 64 // entry_bits(self.prime))
            for rows in row_slices(count, width):
                tails[rows, :kept] = unpack(self.prime, vectors[rows, word:], lead + kept)[:, lead:]
        return tails

    def differential_entries(self, s: int, t: int, places: Ints) -> Bytes:
        """Read some entries of the differentials at (s, t), and unpack no others."""
        bits = entry_bits(self.prime)
        words, slots = np.divmod(places, 64 // bits)
        fields = self._generators(s, t).vectors[:, words] >> (bits * slots).astype(np.uint64)
        return (fields & np.uint64((1 << bits) - 1)).astype(np.uint8)

    def composite_values(self, f: Map, s: int, t: int) -> dict[CompositePart, Bytes]:
        """Read the parts of a composite on (s, t)."""
        (row, degree), (blank, bits) = f.image(s, t), _composite_layout(f, s, t)
        addresses, parts = self.addresses(f, s, t), {}
        for part in bits:
            length = f.target.dimension(row, degree - part_drop(part))
            parts[part] = np.zeros((len(addresses), length), np.uint8)
        for rows in row_slices(len(addresses), 64 * len(blank)):
            words = np.concatenate([self._words(at, (1, len(blank))) for at in addresses[rows]])
            entries = unpack(2, words, 64 * len(blank))
            for part, where in bits.items():
                parts[part][rows, : len(where)] = entries[:, where]
        return parts


def stored_view(resolution: ResolutionView) -> StoredView:
    """Return a resolution as the stored one that it must be."""
    assert isinstance(resolution, StoredView)
    return resolution


def whole_view(saved: SavedResolution) -> StoredView:
    """Return the view of the least range around all that is saved. What it lacks counts as zero."""
    bottom, counts = saved.module.bottom, {place: saved.counts[place] for place in saved.closed}
    return StoredView(saved, bounding_region(bottom, counts), counts)
