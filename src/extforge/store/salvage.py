"""This module lists what a store's files hold by their own checksums, for a lost checkpoint."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from extforge.errors import StoreError
from extforge.store.audit import Announce, Problem, shard_bytes
from extforge.store.checkpoint import VERSION_ATTRIBUTE, Changes, Checkpoint, StreamEntry
from extforge.store.codecs import decompress, fingerprint
from extforge.store.files import Files, files_under
from extforge.store.keys import GeneratorKind, StreamKey, StreamKind
from extforge.store.metadata import METADATA, shard_array_document
from extforge.store.shards import SIDE, Shard, indexed_records, locate, shape_for
from extforge.store.snapshot import read_attributes, read_document
from extforge.store.spare import SPARE_FILE, spare_fields
from extforge.store.streams import StreamLayout, commands_layout, rows_layout
from extforge.store.upkeep import OWN_FOLDERS

INDEX_LOST = "its index is lost"
_SHARD_PATH = re.compile(r".+/c(/\d{1,7}){2,3}")


@dataclass
class Salvage:
    """This is what one rank found sound in a store's files, and what it found damaged."""

    found: Changes = field(default_factory=Changes)
    damaged: list[Problem] = field(default_factory=list)
    """For a shard whose index is lost, every record that it has room for is named."""


def remembered(files: Files) -> Checkpoint | None:
    """Return a checkpoint that lists nothing, with the root attributes and notes that survive."""
    if spare := spare_fields(read_document(files, SPARE_FILE)):
        return replace(Checkpoint.first(spare["attributes"]), notes=spare["notes"])
    attributes = read_attributes(files, METADATA)
    return Checkpoint.first(attributes) if VERSION_ATTRIBUTE in attributes else None


def _is_shard(path: str, stem_offset: int) -> bool:
    with suppress(ValueError, StoreError):
        if _SHARD_PATH.fullmatch(path):
            key = (shard := Shard.at(path)).key(0, stem_offset)
            rank = 2 + isinstance(key.kind, GeneratorKind)
            return len(shard.cell) == rank and locate(key, stem_offset)[0].path == path
    return False


def contents(files: Files, stem_offset: int) -> list[Shard | StreamKey]:
    """Return every shard file and stream folder."""
    paths = (path for folder in sorted(OWN_FOLDERS - {"qi"}) for path in files_under(files, folder))
    found: list[Shard | StreamKey] = [Shard.at(p) for p in paths if _is_shard(p, stem_offset)]
    for bidegree in files.children("qi"):
        for name in files.children(f"qi/{bidegree}"):
            with suppress(StoreError, ValueError, TypeError):
                found.append(StreamKey.at(f"qi/{bidegree}/{name}"))
    return found


def _layout(key: StreamKey, attributes: dict[str, Any], prime: int) -> StreamLayout:
    """Return the layout that a finished stream with these attributes was written in."""
    if key.kind is StreamKind.NASSAU_QI:
        sizes = (attributes[name] for name in ("target_dim", "zero_mask_dim", "subalgebra_profile"))
        layout = commands_layout(*sizes).finished(key.path, attributes["num_commands"])
    else:
        source, target, image = (attributes[f"{of}_dim"] for of in ("source", "target", "image"))
        layout = rows_layout(source, target, image, prime)
    return layout._replace(attributes=attributes)


def _stream(files: Files, key: StreamKey, prime: int, pause: Callable[[], None]) -> StreamEntry:
    """Return a stream's entry, or raise the error of a malformed file if it is not whole."""
    layout = _layout(key, read_attributes(files, f"{key.path}/{METADATA}"), prime)
    lengths = {"pivots": "target_dim", "rows": "image_dim", "commands": "num_commands"}
    prints = {}
    for name, array in layout.arrays.items():
        document = read_document(files, f"{key.path}/{name}/{METADATA}")
        chunks = document["chunk_grid"]["configuration"]["chunk_shape"]
        if (document["shape"], chunks[0]) != (array.shape, array.chunk_length):
            raise ValueError(name)
        for number in range(-(-layout.attributes[lengths[name]] // array.chunk_length)):
            pause()
            path = array.chunk_path(name, number)
            decompress(chunk := files.read(f"{key.path}/{path}") or b"")
            prints[path] = fingerprint(chunk)
    for path in (METADATA, *(f"{name}/{METADATA}" for name in layout.arrays)):
        prints[path] = fingerprint(files.read(f"{key.path}/{path}") or b"")
    return StreamEntry(layout, prints)


def salvage(
    files: Files,
    blank: Checkpoint,
    items: list[Shard | StreamKey],
    announce: Announce,
    pause: Callable[[], None],
) -> Salvage:
    """Check these shards and streams, holding one shard or chunk at a time."""
    result = Salvage()
    for item in items:
        pause()
        if isinstance(item, Shard):
            announce(shard_bytes(files, item), item.path)
            records = indexed_records(files.read(item.path) or b"", len(item.cell))
            fault = INDEX_LOST if records is None else "a checksum fails"
            if records is None:
                records = dict.fromkeys(range(SIDE ** len(item.cell)))
            result.found.shards[item.path] = {
                slot: fingerprint(record) for slot, record in records.items() if record
            }
            lost = (slot for slot, record in records.items() if record is None)
            if keys := tuple(item.key(slot, blank.stem_offset) for slot in lost):
                result.damaged.append(Problem(item.path, fault, keys))
        elif read_attributes(files, f"{item.path}/{METADATA}").get("finished") is True:
            try:
                prime = blank.attributes.get("prime", 2)
                result.found.streams[item.path] = _stream(files, item, prime, pause)
            except (ValueError, RuntimeError, LookupError, TypeError):
                result.damaged.append(Problem(item.path, "it is not whole", stream=item))
    return result


def listing(blank: Checkpoint, parts: list[Salvage]) -> Checkpoint:
    """Return the checkpoint that lists all that was found."""
    changes, shapes = Changes.merged(part.found for part in parts), dict[str, list[int]]()
    for shard in (Shard.at(path) for path, slots in changes.shards.items() if slots):
        shape = shape_for(shard.cell)
        shapes[shard.array] = list(map(max, shape, shapes.get(shard.array, shape)))
    changes.arrays = {array: shard_array_document(*shape) for array, shape in shapes.items()}
    return blank.after(changes)
