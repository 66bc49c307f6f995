"""This module keeps a filtration's eliminations in memory while needed, and saves large ones."""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from extforge.algebra.profiles import Profile, top_degree
from extforge.arrays import Flags, Ints, Rows
from extforge.compute.settings import least_saved_bytes
from extforge.errors import DamageError
from extforge.linalg.echelon import DenseQuasiInverse, Echelon, QuasiInverse
from extforge.linalg.field import Field
from extforge.resolution.partial import PartialResolution
from extforge.service.service import Service
from extforge.store.keys import StreamKey, StreamKind
from extforge.store.snapshot import Snapshot
from extforge.store.streams import vector_bytes

_ROWS_AT_A_TIME = 1024
_SMALL_BYTES = 1 << 17
_log = logging.getLogger("extforge")


def write_quasi_inverse(
    service: Service, field: Field, key: StreamKey, inverse: QuasiInverse
) -> None:
    """Write a quasi-inverse of the quotient as a stream."""
    inverse = inverse.dense()
    with service.write_rows(key, source_dim=inverse.source_dim, pivots=inverse.pivots) as writer:
        for first in range(0, len(inverse.rows), _ROWS_AT_A_TIME):
            rows = inverse.rows[first : first + _ROWS_AT_A_TIME]
            writer.append(field.to_packed(rows, inverse.source_dim).view(np.uint8))


class Streams(NamedTuple):
    """These are a store's saved quasi-inverses: where to read them, and how to add to them."""

    snapshot: Callable[[], Snapshot | None] = lambda: None
    save: Callable[[StreamKey, QuasiInverse], None] | None = None
    min_bytes: float | None = math.inf
    """Smaller quasi-inverses are not saved. With None, only those that are worth it are."""


class QuasiInverseCache:
    """The cache holds eliminations and quasi-inverses of d: Q_s → Q_(s−1), by degree and B.

    Each is read or computed at first use. An entry may be evicted at any moment.
    """

    def __init__(
        self,
        resolution: PartialResolution,
        s: int,
        reduce: Callable[[int, Profile, Flags | None], Echelon],
        streams: Streams,
    ) -> None:
        self._resolution, self._s, self._reduce, self._streams = resolution, s, reduce, streams
        self._min_bytes = least_saved_bytes(resolution.field.prime, streams.min_bytes)
        self._lock = threading.Lock()
        self._written: set[StreamKey] = set()
        self._echelons: dict[tuple[int, Profile], Echelon] = {}
        self._inverses: dict[tuple[int, Profile], QuasiInverse] = {}
        self.columns: dict[tuple[int, Profile], Flags] = {}
        """These are the cycle ends of the filtration below, where they are known."""
        self.late_cycle_ends: deque[tuple[int, Profile, Flags]] | None = None
        """If it is set, this gets those of each matrix that only a quasi-inverse has asked for."""

    def echelon(self, t: int, profile: Profile, columns: Flags | None = None) -> Echelon:
        """Return the elimination in degree t. `columns` is as in `PartialResolution.reduce`."""
        if (reduced := self._echelons.get((t, profile))) is None:
            columns = self.columns.get((t, profile)) if columns is None else columns
            reduced = self._echelons[t, profile] = self._reduce(t, profile, columns)
        return reduced

    def cycles(self, t: int, profile: Profile, pivots: Ints) -> Rows:
        """Return the cycles in degree t that are no boundaries, given the pivots of those."""
        return self._resolution.cycles(self._s, t, profile, self.echelon(t, profile), pivots)

    def cycle_ends(self, t: int, profile: Profile) -> Flags | None:
        """Flag the rows in degree t that depend on earlier ones, or None if not yet eliminated."""
        reduced = self._echelons.get((t, profile))
        return None if reduced is None else reduced.cycle_ends

    def quasi_inverse(self, t: int, profile: Profile) -> QuasiInverse:
        """Return the quasi-inverse in degree t, whose generators must be known."""
        with self._lock:
            if (inverse := self._inverses.get((t, profile))) is None:
                n = self._resolution.module.bottom + t - self._s
                key = StreamKey(StreamKind.QUOTIENT_QI, n, self._s, profile.key)
                if (inverse := self._load(key)) is None:
                    is_late, reduced = (t, profile) not in self._echelons, self.echelon(t, profile)
                    if is_late and self.late_cycle_ends is not None:
                        self.late_cycle_ends.append((t, profile, reduced.cycle_ends))
                    inverse = self._resolution.quasi_inverse(self._s, t, profile, reduced)
                    if not any(reduced.acyclic):
                        self._save(key, inverse)
                self._inverses[t, profile] = inverse
            return inverse

    def early_inverse(self, t: int, profile: Profile) -> QuasiInverse:
        """Return the quasi-inverse in degree t without the rows of that degree's generators."""
        reduced = self.echelon(t, profile)
        return self._resolution.quasi_inverse(self._s, t, profile, reduced, is_early=True)

    def release(self, used_through: int, known_through: int) -> None:
        """Drop what the next filtration no longer needs, now that it is done through one degree.

        A large elimination shrinks to its quasi-inverse once its own generators are known.
        """
        # Packed for the store, a row at an odd prime takes up to twice its bytes here.
        small = min(_SMALL_BYTES, self._min_bytes / 4)
        for (t, profile), reduced in list(self._echelons.items()):
            if t <= min(used_through, known_through):
                has_use = self._s > 0 and not profile.is_trivial
                if has_use and reduced.nbytes >= small:
                    self.quasi_inverse(t, profile)
                elif has_use and t + top_degree(profile) > used_through:
                    continue
                self._echelons.pop((t, profile), None)
        for held in self._inverses, self.columns:
            for t, profile in list(held):
                if t + top_degree(profile) <= used_through:
                    held.pop((t, profile), None)

    def evict(self) -> None:
        """Drop everything. It is read or computed again when it is needed."""
        self._echelons.clear()
        self._inverses.clear()

    def _load(self, key: StreamKey) -> QuasiInverse | None:
        snapshot = self._streams.snapshot()
        if snapshot is None or (stream := snapshot.stream(key)) is None:
            return None
        source_dim, first = stream.attributes["source_dim"], 0
        field = self._resolution.field
        rows = field.zero_rows(stream.attributes["image_dim"], source_dim)
        try:
            for block in stream.rows():
                rows[first : first + len(block)] = field.from_packed(block.view("<u8"), source_dim)
                first += len(block)
            return DenseQuasiInverse(stream.pivots(), rows, source_dim)
        except DamageError:
            _log.warning("%s is damaged, so it is computed again", key.path)
            return None

    def _save(self, key: StreamKey, inverse: QuasiInverse) -> None:
        snapshot, save = self._streams.snapshot(), self._streams.save
        if snapshot is None or save is None or key in self._written:
            return
        size = inverse.rank * vector_bytes(inverse.source_dim, self._resolution.field.prime)
        # One that is listed could not be read, and is replaced.
        if size > self._min_bytes or key.path in snapshot.checkpoint.streams:
            self._written.add(key)
            save(key, inverse)
