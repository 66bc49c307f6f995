"""This module reads a saved resolution, and names the notes that its checkpoint has."""

import hashlib
import json
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.summands import Cochains
from extforge.linalg.packing import unpack
from extforge.modules.base import SteenrodModule
from extforge.modules.parsing import build_module
from extforge.records.attributes import stored_spec
from extforge.records.payloads import KINDS, Payloads, generator_count
from extforge.resolution.generators import Generators
from extforge.resolution.regions import Region, closed_widths
from extforge.resolution.rules import RULES_VERSION
from extforge.store.keys import RecordKey, StreamKey
from extforge.store.shards import SIDE
from extforge.store.snapshot import Snapshot

REQUESTS_NOTE = "requested_ranges"
RULES_NOTE = "rules_versions"
FOREIGN_RULES = 0
"""This rules version stands for another program's, in a store imported and then extended."""
MAPS_NOTE = "maps"
IMPORTED_NOTE = "imported_maps"


def bidegree_of(key: RecordKey | StreamKey) -> Bidegree:
    """Return the bidegree of a record or a stream."""
    return Bidegree(n=key.n, s=key.s)


def array_holding(key: RecordKey) -> str:
    """Return the path of the array that holds a record."""
    return key.group.prefix + key.kind


class SavedResolution:
    """A saved resolution is the read-only view of a store's records as of one checkpoint."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.spec = stored_spec(snapshot)

    @staticmethod
    def is_in(snapshot: Snapshot) -> bool:
        """Tell whether extforge has resolved into a store. Other programs use the service too."""
        return REQUESTS_NOTE in snapshot.checkpoint.notes

    @cached_property
    def module(self) -> SteenrodModule:
        """This is the module that is resolved."""
        return build_module(self.spec)

    @cached_property
    def payloads(self) -> Payloads:
        """This is the encoding of the store's records."""
        return Payloads.of(self.spec)

    @property
    def rules_version(self) -> int:
        """This is the version of the rules that the store is computed by."""
        noted = set(self.snapshot.checkpoint.notes.get(RULES_NOTE, ())) - {FOREIGN_RULES}
        return min([*noted, RULES_VERSION])

    @property
    def requests(self) -> list[Region]:
        """These are the ranges that runs were asked for, oldest first."""
        return [Region(*bounds) for bounds in self.snapshot.checkpoint.notes.get(REQUESTS_NOTE, [])]

    def listed(self, share: int = 0, shares: int = 1) -> Iterator[Bidegree]:
        """Yield the saved bidegrees shard by shard, or those of one share of the shards."""
        return (Bidegree(n=n, s=s) for n, s in self._coordinates(share, shares))

    def _coordinates(self, share: int = 0, shares: int = 1) -> Iterator[tuple[int, int]]:
        checkpoint = self.snapshot.checkpoint
        for kind in KINDS:
            for shard in self.snapshot.shards(kind)[share::shares]:
                n, s = shard.coordinates(0, checkpoint.stem_offset)
                is_own = [kind is self.payloads.kind(s + row) for row in range(SIDE)]
                for slot in checkpoint.shards[shard.path]:
                    if is_own[slot % SIDE]:
                        yield n + slot // SIDE, s + slot % SIDE

    @cached_property
    def _in_shard_order(self) -> list[Bidegree]:
        return list(self.listed())

    @cached_property
    def bidegrees(self) -> frozenset[Bidegree]:
        """These are the bidegrees that have a record."""
        return frozenset(self._in_shard_order)

    @cached_property
    def widths(self) -> Counter[int]:
        """This counts each filtration's saved stems, from the bottom one to the first gap."""
        stems, bottom = defaultdict[int, set[int]](set), self.module.bottom
        for n, s in self._coordinates():
            stems[s].add(n - bottom)
        return Counter({s: min({*range(len(row) + 1)} - row) for s, row in stems.items()})

    @property
    def ends(self) -> list[int]:
        """This is `widths` as a list, through the highest filtration that has a record."""
        return [self.widths[s] for s in range(max(self.widths, default=-1) + 1)]

    @property
    def closed_ends(self) -> list[int]:
        """This is `ends`, cut to the bidegrees that are saved with all that they depend on."""
        return [end for end in closed_widths(self.module, self.ends) if end]

    @cached_property
    def closed(self) -> list[Bidegree]:
        """These are the bidegrees that are saved with all that they depend on."""
        bottom = self.module.bottom
        widths = enumerate(self.closed_ends)
        return [Bidegree(n=n, s=s) for s, width in widths for n in range(bottom, bottom + width)]

    def done_part(self, region: Region) -> Region | None:
        """Return a range up to the largest t through which it is saved, if there is one."""
        gaps = [
            s + self.widths[s] for s, width in enumerate(region.widths) if self.widths[s] < width
        ]
        if not gaps:
            return region
        return region.through(region.bottom + min(gaps) - 1) if min(gaps) else None

    def has(self, region: Region) -> bool:
        """Tell whether every bidegree of a range is saved."""
        return self.done_part(region) == region

    @cached_property
    def complete(self) -> list[Region]:
        """These are the ranges in which every bidegree is saved, none inside another."""
        parts = dict.fromkeys(filter(None, map(self.done_part, self.requests)))
        return [
            part
            for part in parts
            if not any(other.covers(part) for other in parts if other != part)
        ]

    @property
    def unfinished(self) -> list[Region]:
        """These are the ranges that a run was asked for, and that are not all saved."""
        return [region for region in self.requests if not self.has(region)]

    def payload(self, place: Bidegree) -> bytes:
        """Return the bytes of a bidegree's record, or raise if it has none or is damaged."""
        payload = self.snapshot.get(self.payloads.key(place))
        if payload is None:
            raise ExtforgeError(f"{place} has not been computed")
        return payload

    def generators(self, place: Bidegree) -> Generators:
        """Return the generators of a bidegree, each as its differential."""
        return self.payloads.decode(place.s, self.payload(place))

    @cached_property
    def counts(self) -> dict[Bidegree, int]:
        """This is dim Ext at every saved bidegree. It reads, and so checks, every record."""
        return {place: generator_count(self.payload(place)) for place in self._in_shard_order}

    @cached_property
    def cochains(self) -> dict[Bidegree, Cochains]:
        """These are a motivic resolution's weights and units, wherever it has generators."""
        found, counts, closed = {}, self.counts, set(self.closed)
        for at in (at for at in self._in_shard_order if counts[at] and at in closed):
            length, vectors, weights = self.payloads.decode(at.s, self.payload(at), copy=False)
            assert weights is not None
            width = counts[Bidegree.at(s=at.s - 1, t=at.t)] if at.s else 0
            word, lead = divmod(length - width, 64)
            found[at] = Cochains(weights, unpack(2, vectors[:, word:], lead + width)[:, lead:])
        return found

    def agrees_with(self, other: "SavedResolution", region: Region) -> bool:
        """Tell whether two stores have the same generators, wherever both have them in a range."""
        both = self, other

        def differs(place: Bidegree) -> bool:
            own, theirs = (each.snapshot.fingerprint(each.payloads.key(place)) for each in both)
            if not (own and theirs) or own == theirs:
                return False
            # A cofibre's records have other headers than its module's.
            return not np.array_equal(
                self.generators(place).vectors, other.generators(place).vectors
            )

        return not any(map(differs, region.bidegrees()))

    def digest(self, region: Region | None) -> str:
        """Return the SHA-256 of the module and of each record's own SHA-256, by s and then n."""
        hashes = {
            (place.s, place.n): hashlib.sha256(self.payload(place)).digest()
            for place in self._in_shard_order
            if region is None or region.holds(place.n, place.s)
        }
        header = ["resolution", self.snapshot.attributes["algebra_magic"], *self.module.identity()]
        total = hashlib.sha256(json.dumps(header, separators=(",", ":")).encode())
        for s, n in sorted(hashes):
            total.update(struct.pack("<qq", s, n) + hashes[s, n])
        return total.hexdigest()

    @property
    def map_arrays(self) -> list[str]:
        """These are the paths of the arrays that extforge has computed maps into."""
        return sorted(self.snapshot.checkpoint.notes.get(MAPS_NOTE, {}))

    def maps_digest(self, region: Region | None, arrays: list[str]) -> str | None:
        """Return the digest of the resolution with these arrays, or None if they have no record."""
        entries = []
        for array in arrays:
            for key in self.snapshot.keys(array):
                if region is None or region.holds(key.n, key.s):
                    place = array, key.s, key.n, getattr(key, "idx", 0)
                    entries.append(
                        [*place, hashlib.sha256(self.snapshot.get(key) or b"").hexdigest()]
                    )
        content = json.dumps([self.digest(region), sorted(entries)], separators=(",", ":"))
        return hashlib.sha256(content.encode()).hexdigest() if entries else None
