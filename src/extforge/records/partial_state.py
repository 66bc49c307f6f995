"""This module encodes the state of a half-done block, which any run may discard."""

import struct

import numpy as np

from extforge.degrees import Bidegree
from extforge.resolution.generators import CorrectionState
from extforge.resolution.rules import RULES_VERSION
from extforge.store.keys import BidegreeKey, BidegreeKind

_STATE_LAYOUT = 2
"""This must change with the layout of a batch or of its coefficients."""
_STATE = struct.Struct("<8Q")
_VERSIONS = struct.Struct("<2Q")


def state_key(place: Bidegree) -> BidegreeKey:
    """Return the key of the state of the block that begins at a bidegree."""
    return BidegreeKey(BidegreeKind.PARTIAL_DIFFERENTIAL, place.n, place.s)


def encode_state(state: CorrectionState) -> bytes:
    """Return the record of a block's state."""
    finished, x, y = state[4:]
    header = _STATE.pack(RULES_VERSION, _STATE_LAYOUT, *state[:4], len(finished), len(x))
    return header + np.concatenate([finished, x, y]).astype("<u8", copy=False).tobytes()


def decode_state(payload: bytes) -> CorrectionState | None:
    """Return the state in a record, or None if a release with other rules wrote it."""
    if _VERSIONS.unpack_from(payload) != (RULES_VERSION, _STATE_LAYOUT):
        return None
    last_degree, done, size, rounds, finished, x = _STATE.unpack_from(payload)[2:]
    words = np.frombuffer(payload, "<u8", offset=_STATE.size)
    return CorrectionState(
        last_degree, done, size, rounds, *np.split(words, [finished, finished + x])
    )
