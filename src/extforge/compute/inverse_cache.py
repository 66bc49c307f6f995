"""The quotient's eliminations in one filtration: in memory while needed, and saved if large."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from extforge.algebra.profiles import Profile, top_degree
from extforge.arrays import Flags
from extforge.errors import DamageError
from extforge.linalg.echelon import Echelon, QuasiInverse
from extforge.linalg.field import Field
from extforge.resolution.partial import PartialResolution
from extforge.service.service import Service
from extforge.store.keys import StreamKey, StreamKind
from extforge.store.snapshot import Stream
from extforge.store.streams import vector_bytes

_ROWS_AT_A_TIME = 1024
_SMALL_BYTES = 1 << 17
_log = logging.getLogger("extforge")


def write_quasi_inverse(
    service: Service, field: Field, key: StreamKey, inverse: QuasiInverse
) -> None:
    with service.write_rows(key, source_dim=inverse.source_dim, pivots=inverse.pivots) as writer:
        for first in range(0, len(inverse.rows), _ROWS_AT_A_TIME):
            rows = inverse.rows[first : first + _ROWS_AT_A_TIME]
            writer.append(field.to_packed(rows, inverse.source_dim).view(np.uint8))


class SavingPolicy(NamedTuple):
    bottom: int
    """The true degree of degree 0."""
    min_bytes: float
    """Smaller quasi-inverses are not saved."""


class QuasiInverseCache:
    """For the maps out of F_s. With no service, nothing is saved."""

    def __init__(
        self,
        resolution: PartialResolution,
        s: int,
        streams: Callable[[StreamKey], Stream | None],
        service: Service | None,
        policy: SavingPolicy,
        reduce: Callable[[int, Profile, Flags | None], Echelon],
    ) -> None:
        self._resolution, self._s, self._service, self._policy = resolution, s, service, policy
        self._streams, self._reduce = streams, reduce
        self._written: set[StreamKey] = set()
        self._echelons: dict[tuple[int, Profile], Echelon] = {}
        self._inverses: dict[tuple[int, Profile], QuasiInverse] = {}

    def echelon(self, t: int, profile: Profile, columns: Flags | None = None) -> Echelon:
        """`columns` spares work, as in `PartialResolution.reduce`."""
        if (t, profile) not in self._echelons:
            self._echelons[t, profile] = self._reduce(t, profile, columns)
        return self._echelons[t, profile]

    def cycle_ends(self, t: int, profile: Profile) -> Flags | None:
        """Only if they are at hand."""
        reduced = self._echelons.get((t, profile))
        return None if reduced is None else reduced.cycle_ends

    def quasi_inverse(self, t: int, profile: Profile) -> QuasiInverse:
        """The generators of (s, t) must be known."""
        if (t, profile) not in self._inverses:
            key = StreamKey(
                StreamKind.QUOTIENT_QI, self._policy.bottom + t - self._s, self._s, profile.key
            )
            inverse = self._load(key)
            if inverse is None:
                inverse = self._resolution.quasi_inverse(
                    self._s, t, profile, self.echelon(t, profile)
                )
                self._save(key, inverse)
            self._inverses[t, profile] = inverse
        return self._inverses[t, profile]

    def release(self, used_through: int, known_through: int) -> None:
        """Drop what the next filtration no longer needs, now that it is done through one degree.

        A large elimination shrinks to its quasi-inverse once its own generators are known.
        """
        # Packed for the store, a row at an odd prime takes up to twice its bytes here.
        small = min(_SMALL_BYTES, self._policy.min_bytes / 4)
        for (t, profile), reduced in list(self._echelons.items()):
            if t <= min(used_through, known_through):
                has_use = self._s > 0 and not profile.is_trivial
                if has_use and reduced.rows.nbytes >= small:
                    self.quasi_inverse(t, profile)
                elif has_use and t + top_degree(profile) > used_through:
                    continue
                self._echelons.pop((t, profile), None)
        for t, profile in list(self._inverses):
            if t + top_degree(profile) <= used_through:
                del self._inverses[t, profile]

    def evict(self) -> None:
        """Drop everything. It is read or computed again when it is needed."""
        self._echelons.clear()
        self._inverses.clear()

    def _load(self, key: StreamKey) -> QuasiInverse | None:
        stream = self._streams(key)
        if stream is None:
            return None
        source_dim, first = stream.attributes["source_dim"], 0
        field = self._resolution.field
        rows = field.zero_rows(stream.attributes["image_dim"], source_dim)
        try:
            for block in stream.rows():
                rows[first : first + len(block)] = field.from_packed(block.view("<u8"), source_dim)
                first += len(block)
            return QuasiInverse(stream.pivots(), rows, source_dim)
        except DamageError:
            _log.warning("%s is damaged, so it is computed again", key.path)
            return None

    def _save(self, key: StreamKey, inverse: QuasiInverse) -> None:
        if self._service is None:
            return
        is_listed = key.path in self._service.snapshot.checkpoint.streams
        field = self._resolution.field
        is_large = (
            len(inverse.rows) * vector_bytes(inverse.source_dim, field.prime)
            > self._policy.min_bytes
        )
        if (is_listed or is_large) and key not in self._written:
            self._written.add(key)
            write_quasi_inverse(self._service, field, key, inverse)
