"""A saved resolution, as of one checkpoint."""

import hashlib
import json
import struct
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from operator import attrgetter

from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.modules.base import SteenrodModule
from extforge.modules.parsing import build_module
from extforge.records.attributes import stored_spec
from extforge.records.payloads import KINDS, Payloads, generator_count
from extforge.resolution.generators import Generators
from extforge.resolution.regions import Region
from extforge.store.snapshot import Snapshot

REQUESTS_NOTE = "requested_ranges"
RULES_NOTE = "rules_versions"
FOREIGN_RULES = 0
"""Stands for another program's, in a store that was imported and then extended."""
MAPS_NOTE = "maps"
IMPORTED_NOTE = "imported_maps"


class SavedResolution:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.spec = stored_spec(snapshot)

    @staticmethod
    def is_in(snapshot: Snapshot) -> bool:
        """Whether extforge has resolved into this store. Other programs use the service too."""
        return REQUESTS_NOTE in snapshot.checkpoint.notes

    @cached_property
    def module(self) -> SteenrodModule:
        return build_module(self.spec)

    @cached_property
    def payloads(self) -> Payloads:
        return Payloads.of(self.spec)

    @property
    def requests(self) -> list[Region]:
        """The ranges that runs were asked for, oldest first."""
        return [Region(*bounds) for bounds in self.snapshot.checkpoint.notes.get(REQUESTS_NOTE, [])]

    def listed(self, share: int = 0, shares: int = 1) -> Iterator[Bidegree]:
        """In the order that reads each shard once. The shards can be dealt out in shares."""
        checkpoint = self.snapshot.checkpoint
        for kind in KINDS:
            for shard in self.snapshot.shards(kind)[share::shares]:
                for slot in checkpoint.shards[shard.path]:
                    n, s = shard.coordinates(slot, checkpoint.stem_offset)
                    if kind is self.payloads.kind(s):
                        yield Bidegree(n=n, s=s)

    @cached_property
    def bidegrees(self) -> frozenset[Bidegree]:
        return frozenset(self.listed())

    @cached_property
    def widths(self) -> Counter[int]:
        """For each filtration, how many stems are saved, from the bottom one without a gap."""
        widths, bottom = Counter[int](), self.module.bottom
        for place in sorted(self.bidegrees, key=attrgetter("n")):
            widths[place.s] += place.n == bottom + widths[place.s]
        return widths

    @property
    def ends(self) -> list[int]:
        """`widths` as a list, which ends at the last filtration that has any."""
        return [self.widths[s] for s in range(max(self.widths, default=-1) + 1)]

    @property
    def closed_ends(self) -> list[int]:
        """`ends`, cut to the bidegrees that are saved with all that they depend on."""
        return [end for end in accumulate(self.ends, min) if end]

    @cached_property
    def closed(self) -> list[Bidegree]:
        """The bidegrees that are saved with all that they depend on."""
        bottom = self.module.bottom
        widths = enumerate(self.closed_ends)
        return [Bidegree(n=n, s=s) for s, width in widths for n in range(bottom, bottom + width)]

    def done_part(self, region: Region) -> Region | None:
        """The region up to the largest t below which none of it is missing."""
        gaps = [
            s + self.widths[s] for s, width in enumerate(region.widths) if self.widths[s] < width
        ]
        if not gaps:
            return region
        return region.through(region.bottom + min(gaps) - 1) if min(gaps) else None

    def has(self, region: Region) -> bool:
        return self.done_part(region) == region

    @cached_property
    def complete(self) -> list[Region]:
        """The ranges in which every bidegree is saved, none inside another."""
        parts = dict.fromkeys(filter(None, map(self.done_part, self.requests)))
        return [
            part
            for part in parts
            if not any(other.covers(part) for other in parts if other != part)
        ]

    @property
    def unfinished(self) -> list[Region]:
        return [region for region in self.requests if not self.has(region)]

    def payload(self, place: Bidegree) -> bytes:
        payload = self.snapshot.get(self.payloads.key(place))
        if payload is None:
            raise ExtforgeError(f"{place} has not been computed")
        return payload

    def generators(self, place: Bidegree) -> Generators:
        """Return the generators of a bidegree, each as its differential."""
        return self.payloads.decode(place.s, self.payload(place))

    @cached_property
    def counts(self) -> dict[Bidegree, int]:
        """dim Ext at every saved bidegree. Reads, and so checks, every record."""
        return {place: generator_count(self.payload(place)) for place in self.listed()}

    def digest(self, region: Region | None) -> str:
        """SHA-256 of the module and of each record's own SHA-256, by s and then n."""
        hashes = {
            (place.s, place.n): hashlib.sha256(self.payload(place)).digest()
            for place in self.listed()
            if region is None or region.holds(place.n, place.s)
        }
        header = ["resolution", self.snapshot.attributes["algebra_magic"], *self.module.identity()]
        total = hashlib.sha256(json.dumps(header, separators=(",", ":")).encode())
        for s, n in sorted(hashes):
            total.update(struct.pack("<qq", s, n) + hashes[s, n])
        return total.hexdigest()

    @property
    def map_arrays(self) -> list[str]:
        """Those that extforge has computed maps into."""
        return sorted(self.snapshot.checkpoint.notes.get(MAPS_NOTE, {}))

    def maps_digest(self, region: Region | None, arrays: list[str]) -> str | None:
        """That of the resolution and of the records in these arrays; None if they have none."""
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
