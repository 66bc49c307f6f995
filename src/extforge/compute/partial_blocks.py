"""This module saves the states of corrections that are under way."""

from extforge.degrees import Bidegree
from extforge.records.partial_state import decode_state, encode_state, state_key
from extforge.resolution.generators import CorrectionState
from extforge.service.service import Service
from extforge.store.keys import BidegreeKind
from extforge.store.shards import MAX_RECORD_BYTES


class PartialBlocks:
    """These are a store's half-done blocks, each saved under its first bidegree."""

    def __init__(self, service: Service) -> None:
        self._service, self._at_start = service, service.snapshot
        keys = self._at_start.keys(BidegreeKind.PARTIAL_DIFFERENTIAL)
        self._places = {Bidegree(n=key.n, s=key.s) for key in keys}

    def left_at(self, place: Bidegree) -> CorrectionState | None:
        """Return the state that an earlier run left, if this release can go on from it."""
        payload = self._at_start.get(state_key(place)) if place in self._places else None
        return None if payload is None else decode_state(payload)

    def save(self, place: Bidegree, state: CorrectionState) -> None:
        """Save a state, unless it is too large for a record."""
        if len(payload := encode_state(state)) <= MAX_RECORD_BYTES:
            self._service.put(state_key(place), payload)
            self._places.add(place)

    def drop(self, first: Bidegree, stems: int) -> None:
        """Delete the states of the blocks that begin in these stems, which are done."""
        for place in [p for p in self._places if p.s == first.s and 0 <= p.n - first.n < stems]:
            self._places.remove(place)
            self._service.delete(state_key(place))
