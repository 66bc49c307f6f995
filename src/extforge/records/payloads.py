"""The generators of a bidegree as a record: sseq's `nassau_differential`, or at s = 0 a
`differential` in the layout of sseq's per-file saves."""

import struct

import numpy as np

from extforge.errors import DamageError
from extforge.resolution.generators import Generators
from extforge.store.keys import BidegreeKey, BidegreeKind

_DIFFERENTIAL = struct.Struct("<QQ")
_AUGMENTATION = struct.Struct("<QQQ")

KINDS = (BidegreeKind.DIFFERENTIAL, BidegreeKind.NASSAU_DIFFERENTIAL)


def generators_key(n: int, s: int) -> BidegreeKey:
    return BidegreeKey(KINDS[s > 0], n, s)


def encode_generators(s: int, generators: Generators) -> bytes:
    length, vectors = generators
    header = (
        _DIFFERENTIAL.pack(len(vectors), length)
        if s
        else _AUGMENTATION.pack(len(vectors), 0, length)
    )
    return header + vectors.astype("<u8", copy=False).tobytes()


def generator_count(payload: bytes) -> int:
    return int.from_bytes(payload[:8], "little")


def decode_generators(s: int, payload: bytes) -> Generators:
    header = _DIFFERENTIAL if s else _AUGMENTATION
    count, *_, length = header.unpack_from(payload.ljust(header.size))
    if len(payload) != header.size + 8 * count * -(-length // 64):
        raise DamageError(f"a record of filtration {s} is not as long as its header says")
    vectors = np.frombuffer(payload, "<u8", offset=header.size).astype(np.uint64)
    return Generators(length, vectors.reshape(count, -(-length // 64)))
