"""This module writes a store that sseq's Zarr branch opens, with its shapes, chunks and names."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import count, islice
from pathlib import Path
from typing import Any

from extforge.errors import ExtforgeError
from extforge.exchange.base import Export
from extforge.exchange.sseq.common import NASSAU
from extforge.exchange.sseq.inverses import Inverse, Inverses
from extforge.exchange.sseq.module_spec import sseq_fields
from extforge.records.payloads import KINDS, Payloads
from extforge.records.saved import MAPS_NOTE, SavedResolution
from extforge.store.checkpoint import LABEL_ATTRIBUTE
from extforge.store.codecs import DEFAULT_ZSTD_LEVEL, Buffer, compress, join_elements
from extforge.store.keys import (
    DEFAULT_STEM_OFFSET,
    BidegreeKind,
    GeneratorKey,
    Group,
    RecordKey,
    StreamKey,
    StreamKind,
)
from extforge.store.metadata import (
    METADATA,
    VARIABLE_BYTES,
    ancestors,
    encode,
    group_document,
    shard_array_document,
)
from extforge.store.shards import DEFAULT_SHAPE, Shard, encode_shard, slot_of
from extforge.store.streams import DEFAULT_COMMANDS, ArrayLayout, encode_command

MODULE_FILE = "module.json"

_MILNOR_AT_TWO = 0x28000
_, _FILTRATIONS, _INDICES = DEFAULT_SHAPE
_COMMANDS = ArrayLayout(VARIABLE_BYTES, [DEFAULT_COMMANDS], 1024)
_BASIS_CLASS = re.compile(r"x(_\d+_\d+_\d+)")
_UNSAFE = re.compile(r"[/\0]|__|\A(\.*|zarr\.json)\Z|\Aprod_")
"""A name that matches is no folder of its own for sseq, or has a meaning there."""
_log = logging.getLogger("extforge")


def _payload(saved: SavedResolution, key: RecordKey) -> bytes:
    """Return a record's payload, with a differential in Nassau's layout whichever the store has."""
    payload = saved.snapshot.get(key) or b""
    if key.kind not in KINDS:
        return payload
    return Payloads(2, is_nassau=True).encode(key.s, saved.payloads.decode(key.s, payload))


class _Tree:
    """The tree is the folder of the export, in which each Zarr node gets its parent groups."""

    def __init__(self, root: Path) -> None:
        self._root, self._groups = root, set[str]()
        self._commands_document = cache(lambda: encode(_COMMANDS.document(DEFAULT_ZSTD_LEVEL)))

    def write(self, path: str, data: Buffer) -> None:
        (self._root / path).parent.mkdir(parents=True, exist_ok=True)
        (self._root / path).write_bytes(data)  # type: ignore[arg-type, unused-ignore]

    def node(self, path: str, document: bytes) -> None:
        for parent in set(ancestors(path)) - self._groups:
            self.write(f"{parent}/{METADATA}", encode(group_document({})))
        self._groups.update([path, *ancestors(path)])
        self.write(f"{path}/{METADATA}", document)

    def array(self, path: str, keys: Mapping[tuple[int, ...], RecordKey], job: Export) -> None:
        """Write an array of records, whose keys are given by sseq's (n, s) or (n, s, idx)."""
        shards: dict[Shard, dict[int, RecordKey]] = defaultdict(dict)
        for (n, *rest), key in keys.items():
            shard, slot = slot_of(path, n + DEFAULT_STEM_OFFSET, *rest)
            shards[shard][slot] = key
        for done, (shard, slots) in enumerate(shards.items()):
            rank = len(shard.cell)
            if not done:
                self.node(path, encode(shard_array_document(*DEFAULT_SHAPE[:rank])))
            records = {slot: _payload(job.saved, key) for slot, key in slots.items()}
            self.write(shard.path, encode_shard(records, rank))
            job.advance(done + 1, len(shards))

    def stream(self, inverse: Inverse) -> Iterator[None]:
        """Write a quasi-inverse, and yield after each chunk."""
        path, written = StreamKey(StreamKind.NASSAU_QI, inverse.at.n, inverse.at.s).path, 0
        for number in count():
            commands = islice(inverse.commands, _COMMANDS.chunk_length)
            elements = [encode_command(command, inverse.attributes) for command in commands]
            if not elements:
                break
            chunk = compress(join_elements(elements, _COMMANDS.chunk_length), DEFAULT_ZSTD_LEVEL)
            self.write(f"{path}/{_COMMANDS.chunk_path('commands', number)}", chunk)
            written += len(elements)
            yield
        attributes = inverse.attributes | {"finished": True, "num_commands": written}
        self.node(path, encode(group_document(attributes)))
        self.node(f"{path}/commands", self._commands_document())
        yield


def _why_unreadable(saved: SavedResolution) -> str | None:
    module = saved.module
    if module.prime != 2:
        return f"is at p = {module.prime}"
    if not module.profile.is_whole:
        return f"is over {module.profile}"
    if module.top is None:
        return f"is {module.describe()}"
    if module.is_unstable:
        return "is resolved unstably"
    if module.cofiber:
        return 'has a "cofiber"'
    return None if module.cells(0) else "is zero"


def _sseq_name(name: str) -> str | None:
    """Return sseq's name for a map, or None. It looks for that of a basis class as prod_n_s_i."""
    if basis_class := _BASIS_CLASS.fullmatch(name):
        return f"prod{basis_class[1]}"
    return None if _UNSAFE.search(name) else name


def _sseq_array(array: str, note: dict[str, Any]) -> tuple[str | None, str]:
    """Return an array's path for sseq, or else None and the reason."""
    prefix, _, kind = array.rpartition("/")
    names = [_sseq_name(name) for name in Group.at(prefix).names]
    if note["targets"]:
        return None, "it maps to another store"
    if not names:
        is_seeded = kind == BidegreeKind.SECONDARY_HOMOTOPY and note["definition"]
        return (None, "it does not start with zero, as sseq's must") if is_seeded else (kind, "")
    if kind not in (BidegreeKind.CHAIN_MAP, BidegreeKind.CHAIN_HOMOTOPY):
        return None, "sseq keeps the λ part of a secondary lift apart, and computes its own"
    if kind == BidegreeKind.CHAIN_HOMOTOPY and len(note["definition"]) > 3:
        return None, "sseq has no fourfold brackets"
    if None in names:
        return None, "sseq cannot use its name"
    # sseq names first the map that is applied first.
    folder = "products" if len(names) == 1 else "homotopies"
    return f"{folder}/{'__'.join(map(str, reversed(names)))}/{kind}", ""


def _by_coordinates(
    keys: Iterable[RecordKey], bottom: int, ends: list[int]
) -> dict[tuple[int, ...], RecordKey]:
    return {
        (key.n - bottom, key.s, *([key.idx] if isinstance(key, GeneratorKey) else [])): key
        for key in keys
        if key.s < len(ends) and key.n - bottom < ends[key.s] and getattr(key, "idx", 0) < _INDICES
    }


def _write_maps(tree: _Tree, job: Export, ends: list[int]) -> list[str]:
    snapshot, left_out = job.saved.snapshot, defaultdict(list)
    for array in job.saved.map_arrays:
        path, reason = _sseq_array(array, snapshot.checkpoint.notes[MAPS_NOTE][array])
        if path is None:
            left_out[reason].append(array)
        else:
            keys = _by_coordinates(snapshot.keys(array), job.saved.module.bottom, ends)
            tree.array(path, keys, job)
    return [
        f"{arrays[0]}{f' and {len(arrays) - 1} more' * (len(arrays) > 1)}: {reason}"
        for reason, arrays in left_out.items()
    ]


def _write_inverses(tree: _Tree, job: Export, ends: list[int]) -> None:
    inverses = Inverses(job.saved, ends)
    work = {place: 1 + size // 100_000 for place, size in inverses.sizes().items()}
    done, total = 0, sum(work.values())
    _log.info(
        "computing the %d quasi-inverses that sseq needs for products; they can be hundreds of "
        "times the store's size, and --no-qi leaves them out",
        len(work),
    )
    for inverse in inverses:
        for _ in tree.stream(inverse):
            job.advance(done, total)
        job.advance(done := done + work[inverse.at], total)


def export(job: Export) -> list[str]:
    """Write the store, and return a line for each thing that was left out."""
    saved, left_out = job.saved, []
    if reason := _why_unreadable(saved):
        raise ExtforgeError(
            f"sseq could not read an export of {saved.snapshot.files.name}: {saved.spec.name} "
            f"{reason}. Its only portable payload is that of Nassau's algorithm, which takes "
            "finite dimensional modules at p = 2, with no profile or cofiber"
        )
    bottom, fields = saved.module.bottom, sseq_fields(saved.spec)
    ends = saved.closed_ends[:_FILTRATIONS]
    if len(saved.ends) > _FILTRATIONS:
        left_out.append(f"the filtrations from {_FILTRATIONS} on: sseq's arrays end there")
    if bottom:
        _log.warning("sseq's Nassau algorithm ignores shifts, and shows stem %d as 0", bottom)
    tree = _Tree(job.path)
    algebra = {"algebra_magic": _MILNOR_AT_TWO, "prime": 2, "algebra_prefix": "milnor"}
    attributes = {**algebra, "module_spec": fields, LABEL_ATTRIBUTE: saved.spec.name}
    tree.write(METADATA, encode(group_document(attributes)))
    tree.write(MODULE_FILE, encode(fields))
    keys = (saved.payloads.key(at) for at in saved.listed() if at.s)
    tree.array(NASSAU, _by_coordinates(keys, bottom, ends), job)
    left_out += _write_maps(tree, job, ends)
    if not job.quasi_inverses:
        return [*left_out, "the quasi-inverses: without them sseq extends, but computes no product"]
    if len(ends) > 1:
        _write_inverses(tree, job, ends)
    return left_out
