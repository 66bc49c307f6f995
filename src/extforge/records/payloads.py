"""This module encodes the generators of a bidegree as a record.

The record is sseq's `nassau_differential` for s ≥ 1, wherever sseq's Nassau algorithm could read
it. Otherwise it is a `differential` in the layout of sseq's per-file saves. A motivic one has
the generators' weights after that.
"""

import io
import struct
from typing import NamedTuple

import numpy as np

from extforge.arrays import Ints, Words
from extforge.degrees import Bidegree
from extforge.errors import DamageError
from extforge.linalg.packing import packed_words
from extforge.modules.parsing import algebra_of
from extforge.modules.spec import FINITE, ModuleSpec
from extforge.resolution.generators import Generators
from extforge.store.keys import BidegreeKey, BidegreeKind

_NASSAU = struct.Struct("<QQ")
_CLASSICAL = struct.Struct("<QQQ")

KINDS = (BidegreeKind.DIFFERENTIAL, BidegreeKind.NASSAU_DIFFERENTIAL)


def generator_count(payload: bytes) -> int:
    """Return the number of generators in a record of either kind."""
    return int.from_bytes(payload[:8], "little")


class Payloads(NamedTuple):
    """The payloads of a store are its records' bytes, whose layout depends on its module."""

    prime: int
    is_nassau: bool
    has_weights: bool = False

    @staticmethod
    def of(spec: ModuleSpec) -> "Payloads":
        """Return the encoding that a module's store has."""
        is_plain = (spec.prime, spec.basis, spec.kind) == (2, "milnor", FINITE)
        is_stable = "cofiber" not in spec.fields and not spec.is_unstable
        is_nassau = is_plain and is_stable and not spec.is_motivic and algebra_of(spec).is_whole
        return Payloads(spec.prime, is_nassau, spec.is_motivic)

    def kind(self, s: int) -> BidegreeKind:
        """Return the kind of the records in filtration s."""
        return KINDS[s > 0 and self.is_nassau]

    def key(self, place: Bidegree) -> BidegreeKey:
        """Return the key of a bidegree's record."""
        return BidegreeKey(self.kind(place.s), place.n, place.s)

    def encode(self, s: int, generators: Generators) -> bytes:
        """Return the record of generators in filtration s."""
        length, vectors, weights = generators
        trailer = b"" if weights is None else weights.astype("<i8").tobytes()
        words = np.ascontiguousarray(vectors, "<u8").ravel()
        return b"".join([self._header(s, len(vectors), length), words.data, trailer])

    def weights(self, payload: bytes) -> Ints | None:
        """Return the weights of the generators in a record, if they have any."""
        if not self.has_weights:
            return None
        trailer = payload[max(0, len(payload) - 8 * generator_count(payload)) :]
        return np.frombuffer(trailer, "<i8", len(trailer) // 8).astype(np.int64)

    def encode_none(self, s: int, length: int) -> bytes:
        """Return the record of no generators, whose images would have this length."""
        return self._header(s, 0, length)

    def encode_run(
        self, s: int, counts: list[int], lengths: list[int], words: Words
    ) -> list[bytes]:
        """Return the records of several degrees, from all their packed vectors in turn."""
        data, records = io.BytesIO(words.astype("<u8", copy=False).tobytes()), []
        for count, length in zip(counts, lengths, strict=True):
            size = count and 8 * count * packed_words(self.prime, length)
            records.append(self._header(s, count, length) + data.read(size))
        return records

    def _header(self, s: int, count: int, length: int) -> bytes:
        if s == 0:
            return _CLASSICAL.pack(count, 0, length)
        return _NASSAU.pack(count, length) if self.is_nassau else _CLASSICAL.pack(count, length, 0)

    def decode(self, s: int, payload: bytes, copy: bool = True) -> Generators:
        """Return the generators in a record of filtration s, or raise if its length is wrong.

        Without `copy` they are read-only.
        """
        header = _NASSAU if s and self.is_nassau else _CLASSICAL
        count, *lengths = header.unpack_from(payload.ljust(header.size))
        length = lengths[0 if s else 1]
        words = packed_words(self.prime, length)
        if len(payload) != header.size + 8 * count * (words + self.has_weights):
            raise DamageError(f"a record of filtration {s} is not as long as its header says")
        vectors = np.frombuffer(payload, "<u8", count * words, header.size).astype(
            np.uint64, copy=copy
        )
        return Generators(length, vectors.reshape(count, words), self.weights(payload))
