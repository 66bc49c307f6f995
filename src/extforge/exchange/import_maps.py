"""This module works out what another program's maps are, and keeps what satisfies their equations.

A save gives a map only a name. So its shift and class are read from its first record, and it is
bound to that class. A record is kept only with all that it was lifted from, since lifting one of
those again could give another value.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import IO, Any, cast

import numpy as np

from extforge.degrees import Bidegree
from extforge.errors import DamageError, ExtforgeError
from extforge.exchange.base import Source
from extforge.exchange.import_generators import GeneratorConverter
from extforge.exchange.spool import Spool
from extforge.ext.classes import ExtClass
from extforge.ext.d2 import why_undefined
from extforge.ext.groups import Ext
from extforge.ext.names import Vocabulary
from extforge.ext.standard_names import standard_names
from extforge.linalg.packing import pack, packed_words, unpack
from extforge.maps.base import Map, MapKind, Names
from extforge.maps.definitions import (
    chain_map,
    null_homotopy,
    secondary_homotopy,
    secondary_map,
    secondary_resolution,
)
from extforge.maps.equations import is_lift
from extforge.maps.evaluation import Evaluator, Values
from extforge.modules.spec import quote
from extforge.progress import ProgressCallback
from extforge.records.map_registry import MapRegistry
from extforge.records.map_values import (
    Address,
    encode_composite,
    encode_values,
    record_keys,
    whole_view,
)
from extforge.records.saved import IMPORTED_NOTE, MAPS_NOTE, SavedResolution, bidegree_of
from extforge.store.keys import Group, RecordKey

_AUTOMATIC_NAME = "prod_"


class _Wrong(Exception):
    """A whole array is left out, for this reason."""


class _Missing(Exception):
    """A map has a gap."""


def _title(names: Names, kind: str) -> str:
    return f"{kind} of {' and '.join(map(quote, names)) or 'the resolution'}"


class MapImporter:
    """This imports the maps of a source into a resolution that was imported from it."""

    def __init__(
        self,
        source: Source,
        saved: SavedResolution,
        converter: GeneratorConverter,
        scratch: IO[bytes],
        advance: ProgressCallback,
    ) -> None:
        self._source, self._saved, self._converter = source, saved, converter
        self._advance = advance
        self._resolution = whole_view(saved)
        self._ext = Ext(self._resolution, self._resolution.region)
        self._resolution.fresh = cast(dict[Address, bytes], Spool[Address](scratch))
        self._given = Spool[RecordKey](scratch)
        self._offered: dict[tuple[Names, str], set[Bidegree]] = defaultdict(set)
        self._kept: dict[Map, list[Bidegree]] = {}
        self._done = 0
        self._reasons: dict[str, list[str]] = defaultdict(list)
        self.brought: list[str] = []
        """This has a line for each array that is kept."""

    def _pause(self) -> None:
        self._advance(self._done, len(self._given))

    def run(self, put: Callable[[RecordKey, bytes], None]) -> dict[str, Any]:
        """Put the records that are kept, and return the notes that bind them."""
        for key, payload, _ in self._source.map_records():
            self._pause()
            self._given[key] = payload
            self._offered[key.group.names, key.kind].add(bidegree_of(key))
        has_d2 = why_undefined(self._resolution.module) is None
        if has_d2:
            self._import_secondary(secondary_resolution(self._resolution), ())
        if self._ext.is_ring:
            self._import_ring_maps(has_d2)
        for names, kind in self._offered:
            reason = "what they are built on was not brought"
            if names and not self._ext.is_ring:
                reason = "a module's maps go into another resolution, which the save does not name"
            self._reasons[reason].append(_title(names, kind))
        for reason, titles in self._reasons.items():
            more = f" and {len(titles) - 3} more" * (len(titles) > 3)
            self._source.skipped.append(f"{', '.join(titles[:3])}{more}: {reason}")
        for f, s, t in ((f, at.s, at.t) for f, kept in self._kept.items() for at in kept):
            addresses = self._resolution.addresses(f, s, t)
            for key, address in zip(record_keys(f, s, t), addresses, strict=True):
                self._pause()
                put(key, self._resolution.fresh[address])
        maps = MapRegistry().entries(self._kept, self._saved.snapshot)
        return {MAPS_NOTE: maps, IMPORTED_NOTE: sorted(maps)} if maps else {}

    def _import_ring_maps(self, has_d2: bool) -> None:
        maps: dict[str, Map] = {}
        lifts: dict[str, Map] = {}
        for names, kind in sorted(self._offered):
            if kind == MapKind.CHAIN_MAP and len(names) == 1 and (f := self._import_product(names)):
                maps[names[0]] = f
                if has_d2:
                    lifts[names[0]] = secondary_map(f, np.zeros(0, np.int64))
                    self._import_secondary(lifts[names[0]], names)
        for names, kind in sorted(self._offered):
            if kind == MapKind.CHAIN_HOMOTOPY and len(names) == 2 and {*names} <= maps.keys():
                # sseq names first the map that is applied first.
                inner, outer = names
                h = null_homotopy(maps[outer], maps[inner])
                if self._import(h, names) and has_d2:
                    pairs = ((maps[name], lifts[name]) for name in (outer, inner))
                    self._import_secondary(secondary_homotopy(h, *pairs), names)

    def _import_secondary(self, h: Map, names: Names) -> None:
        assert h.composite is not None
        self._import(h.composite, names)
        self._import(h, names)

    def _import_product(self, names: Names) -> Map | None:
        resolution, shift = (
            self._resolution,
            min(self._offered[names, MapKind.CHAIN_MAP], key=attrgetter("s", "n")),
        )
        try:
            blank = chain_map(names[0], resolution, resolution, shift, {})
            if not resolution.count(shift.s, shift.t):
                raise _Wrong("it does not begin at a class in the range that was brought")
            payload = self._lift(blank, names, shift.s, shift.t)
            x = ExtClass(resolution.prime, shift, np.frombuffer(payload, "<u8").astype(np.int64))
            if x.is_zero:
                raise _Wrong("it begins with zero, which does not tell its bidegree")
            x = replace(x, label=self._label(x, names[0]))
            if any(f.names == (x.name,) for f in self._kept):
                raise _Wrong("another map of the same class was brought")
        except _Wrong as wrong:
            del self._offered[names, MapKind.CHAIN_MAP]
            self._reasons[str(wrong)].append(_title(names, MapKind.CHAIN_MAP))
            return None
        (f,) = self._ext.maps(x, self._ext)
        return f if self._import(f, names, f", the class {x}") else None

    def _label(self, x: ExtClass, name: str) -> str:
        """Return the name if `--by NAME` or `--by NAME=CLASS` would give it to this very class."""
        profile = self._ext.resolution.module.profile
        if rule := standard_names(profile).get(name):
            return name if (rule.at, [1]) == (x.bidegree, x.vector.tolist()) else ""
        with suppress(ExtforgeError):
            label = Vocabulary(self._ext.resolution.module).parse(f"{name}={x}", False).label
            if label == name and not name.startswith(_AUTOMATIC_NAME) and Group((name,)).prefix:
                return name
        return ""

    def _import(self, f: Map, names: Names, about: str = "") -> bool:
        """Check and keep the map that the source calls `names`, and tell whether it was kept."""
        offered, title = self._offered.pop((names, f.kind), None), _title(names, f.kind)
        if not offered:
            return False
        kept = self._kept[f] = []
        try:
            stem = max(at.n for at in offered)
            last = min(max(at.s for at in offered), self._resolution.region.max_s)
            for s in range(f.shift.s, last + 1):
                self._import_row(f, names, s, stem)
            if not offered.intersection(kept):
                raise _Wrong("nothing of it lies in the range that was brought")
        except _Wrong as wrong:
            for place in self._kept.pop(f):
                self._withdraw(f, place.s, place.t)
            self._reasons[str(wrong)].append(title)
            return False
        lost = {
            p for p in offered if not self._has_layout(f, p.s, p.t) or f.is_stored(p.s, p.t)
        } - {*kept}
        if lost:
            reason = "those lie outside the range that was brought, or depend on what is missing"
            self._reasons[reason].append(f"{len(lost)} bidegree(s) of {title}")
        renamed = f", as {' and '.join(f.names)}" * ({*f.names} != {*names})
        self.brought.append(f"{title}{about}{renamed}")
        return True

    def _withdraw(self, f: Map, s: int, t: int) -> None:
        for address in self._resolution.addresses(f, s, t):
            self._resolution.fresh.pop(address, None)

    def _has_layout(self, f: Map, s: int, t: int) -> bool:
        """Tell whether the resolution goes far enough to fix the layout of this record."""
        return all(
            p.n < self._resolution.bottom or p in self._saved.bidegrees for p in f.extent(s, t)
        )

    def _import_row(self, f: Map, names: Names, s: int, stem: int) -> None:
        resolution, algebra = self._resolution, self._converter.algebra
        evaluator = Evaluator(algebra, Values(algebra), self._pause)
        for t in (resolution.bottom + np.flatnonzero(resolution.counts(s))).tolist():
            if t - s > stem or not self._has_layout(f, s, t):
                return
            if not f.is_stored(s, t):
                continue
            self._done += 1
            self._pause()
            try:
                check = self._check_composite if f.kind is MapKind.COMPOSITE else self._check_lift
                is_right = check(evaluator, f, names, s, t)
            except (DamageError, _Missing):
                # The view has only what was kept, so it fails on any input that was not.
                self._withdraw(f, s, t)
                return
            self._kept[f].append(Bidegree.at(s=s, t=t))
            if not is_right:
                raise _Wrong(f"it fails its equation at (n, s) = ({t - s}, {s})")

    def _saved_payloads(self, f: Map, names: Names, s: int, t: int) -> list[bytes | None]:
        return [self._given.get(replace(key, group=Group(names))) for key in record_keys(f, s, t)]

    def _check_composite(self, evaluator: Evaluator, f: Map, names: Names, s: int, t: int) -> bool:
        own = list(encode_composite(f, s, t, evaluator.composite(f, s, t)))
        self._resolution.fresh.update(zip(self._resolution.addresses(f, s, t), own, strict=True))
        pairs = zip(self._saved_payloads(f, names, s, t), own, strict=True)
        return all(given in (None, payload) for given, payload in pairs)

    def _check_lift(self, evaluator: Evaluator, f: Map, names: Names, s: int, t: int) -> bool:
        self._resolution.fresh[self._resolution.addresses(f, s, t)[0]] = self._lift(f, names, s, t)
        return is_lift(evaluator, f, s, t)

    def _lift(self, f: Map, names: Names, s: int, t: int) -> bytes:
        """Return a given record as the payload that a store would have."""
        (given,) = self._saved_payloads(f, names, s, t)
        resolution, (row, degree) = self._resolution, f.image(s, t)
        length = resolution.dimension(row, degree)
        words = np.zeros(
            (resolution.count(s, t), packed_words(resolution.prime, length)), np.uint64
        )
        # sseq saves nothing where the target is zero, nor the start of a homotopy, which is zero.
        if not length or (row == 0 and f.kind is not MapKind.CHAIN_MAP):
            if any(given or b""):
                raise _Wrong("it does not begin with zero, as the homotopies of sseq do")
            return encode_values(words)
        if given is None:
            raise _Missing
        if len(given) == words.nbytes:
            words = np.frombuffer(given, "<u8").reshape(words.shape)
        entries = unpack(resolution.prime, words, length) % resolution.prime
        if encode_values(pack(resolution.prime, entries)) != given:
            raise _Wrong(f"at (n, s) = ({t - s}, {s}) it is no map into this resolution")
        if self._converter.from_adem:
            counts = resolution.counts(row)
            entries = self._converter.from_adem.convert(counts, degree - resolution.bottom, entries)
        return encode_values(pack(resolution.prime, entries))
