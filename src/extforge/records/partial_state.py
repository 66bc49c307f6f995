"""This module encodes the state of a half-done block, which any run may discard."""

import struct

import numpy as np

from extforge.degrees import Bidegree
from extforge.resolution.generators import BatchState, CorrectionState
from extforge.store.keys import BidegreeKey, BidegreeKind

_LAYOUT = struct.pack("<2Q", 2, 3)
"""A state begins with this, which must change with the layout of a batch or its coefficients."""
_BLOCK = struct.Struct("<2Q")
_BATCH = struct.Struct("<2QqQ")
_DONE = -1


def state_key(place: Bidegree) -> BidegreeKey:
    """Return the key of the state of the block that begins at a bidegree."""
    return BidegreeKey(BidegreeKind.PARTIAL_DIFFERENTIAL, place.n, place.s)


def encode_state(state: CorrectionState) -> bytes:
    """Return the record of a block's state."""
    parts = [_LAYOUT, _BLOCK.pack(state.last_degree, state.batch_size)]
    for number, (below, drop, words) in state.batches.items():
        parts.append(_BATCH.pack(number, below, _DONE if drop is None else drop, len(words)))
        parts.append(words.astype("<u8", copy=False).tobytes())
    return b"".join(parts)


def decode_state(payload: bytes) -> CorrectionState | None:
    """Return the state in a record, or None if a release with another layout wrote it."""
    if not payload.startswith(_LAYOUT):
        return None
    last_degree, batch_size = _BLOCK.unpack_from(payload, len(_LAYOUT))
    batches, at = {}, len(_LAYOUT) + _BLOCK.size
    while at < len(payload):
        number, below, drop, length = _BATCH.unpack_from(payload, at)
        words = np.frombuffer(payload, "<u8", length, at + _BATCH.size)
        batches[number] = BatchState(below, None if drop == _DONE else drop, words)
        at += _BATCH.size + words.nbytes
    return CorrectionState(last_degree, batch_size, batches)
