"""This module lays out the arrays of each kind of stream, and encodes `nassau_qi` commands."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from extforge.errors import StoreError
from extforge.linalg.packing import packed_words
from extforge.store.metadata import VARIABLE_BYTES, Document, array_document

CHUNK_BYTES = 10_000_000
DEFAULT_COMMANDS = 1 << 24

_AXES = {"<i8": ["column"], "u1": ["row", "byte"], VARIABLE_BYTES: ["command"]}
"""These name the axes of pivots, rows and commands, which each have a type of their own."""


class ArrayLayout(NamedTuple):
    """This describes an array that is cut into chunks along its first axis only."""

    dtype: str
    shape: list[int]
    chunk_length: int

    def document(self, zstd_level: int) -> Document:
        """Return the array's `zarr.json`."""
        chunks = [self.chunk_length, *self.shape[1:]]
        return array_document(self.dtype, self.shape, chunks, _AXES[self.dtype], zstd_level)

    def chunk_path(self, name: str, number: int) -> str:
        """Return the path of a chunk within the stream, given the array's name."""
        return f"{name}/c/{number}" + "/0" * (len(self.shape) - 1)


class StreamLayout(NamedTuple):
    """This describes a stream, by its attributes and its named arrays."""

    attributes: dict[str, Any]
    arrays: dict[str, ArrayLayout]

    def finished(self, path: str, items: int) -> "StreamLayout":
        """Return the layout once this many rows or commands have been written."""
        if "commands" not in self.arrays:
            if items != self.attributes["image_dim"]:
                raise StoreError(
                    f"{path} was closed with {items} of its {self.attributes['image_dim']} rows"
                )
            return StreamLayout(self.attributes | {"finished": True}, self.arrays)
        commands = self.arrays["commands"]._replace(shape=[max(DEFAULT_COMMANDS, items)])
        attributes = self.attributes | {"num_commands": items, "finished": True}
        return StreamLayout(attributes, {"commands": commands})


def vector_bytes(length: int, prime: int = 2) -> int:
    """Return the size of a packed vector over F_p, in sseq's packing."""
    return 8 * packed_words(prime, length)


def _chunk_length(count: int, item_bytes: int) -> int:
    return max(1, min(count, CHUNK_BYTES // item_bytes))


def _check_sizes(**sizes: int) -> dict[str, Any]:
    for name, size in sizes.items():
        if size < 0:
            raise StoreError(f"{name} is {size}, but cannot be negative")
    return {name: int(size) for name, size in sizes.items()}


def rows_layout(source_dim: int, target_dim: int, image_dim: int, prime: int) -> StreamLayout:
    """Return the layout of `res_qi` and `quotient_qi`. An empty axis holds one dummy zero."""
    sizes = _check_sizes(source_dim=source_dim, target_dim=target_dim, image_dim=image_dim)
    source_dim, target_dim, image_dim = sizes.values()
    width = max(1, vector_bytes(source_dim, prime))
    pivots = ArrayLayout("<i8", [max(1, target_dim)], _chunk_length(target_dim, 8))
    rows = ArrayLayout("u1", [max(1, image_dim), width], _chunk_length(image_dim, width))
    return StreamLayout(sizes, {"pivots": pivots, "rows": rows})


def commands_layout(target_dim: int, zero_mask_dim: int, profile: Iterable[int]) -> StreamLayout:
    """Return the layout of `nassau_qi`. Its chunks are sized for pivots of the zero signature."""
    attributes = _check_sizes(target_dim=target_dim, zero_mask_dim=zero_mask_dim)
    attributes["subalgebra_profile"] = [int(bound) for bound in profile]
    pivot_bytes = _PIVOT.size + vector_bytes(int(zero_mask_dim)) + vector_bytes(int(target_dim))
    # Small commands are few: there is at most one for each column and one for each signature.
    most = 2 * int(target_dim) + 2
    commands = ArrayLayout(
        VARIABLE_BYTES, [DEFAULT_COMMANDS], _chunk_length(max(most, 1024), pivot_bytes)
    )
    return StreamLayout(attributes, {"commands": commands})


@dataclass(frozen=True, slots=True)
class Signature:
    """This command switches to the basis elements of one signature, such as `Signature((1, 0))`.

    It has an entry below 65536 for each entry of the stream's profile.
    """

    entries: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Fix:
    """This command takes in the generators that were not known when the stream was written."""


@dataclass(frozen=True, slots=True)
class Pivot:
    """This command adds `lift` to the result and `image` to the input, if that has a 1 in `column`.

    Both are packed vectors, in whole 8-byte words with the lowest bits first.
    """

    column: int
    lift: bytes
    image: bytes


Command = Signature | Fix | Pivot

_CODE = struct.Struct("<q")
_PIVOT = struct.Struct("<qI")
_SIGNATURE_CODE, _FIX_CODE = -2, -3


def encode_command(command: Command, attributes: dict[str, Any]) -> bytes:
    """Return a command's bytes, or raise StoreError if it does not fit the stream's attributes."""
    target_dim, slots = attributes["target_dim"], len(attributes["subalgebra_profile"])
    match command:
        case Pivot(column, lift, image):
            if not 0 <= column < target_dim or len(image) > vector_bytes(target_dim):
                raise StoreError(
                    f"a pivot in column {column} with an image of {len(image)} bytes "
                    f"does not fit a target of dimension {target_dim}"
                )
            return b"".join([_PIVOT.pack(column, len(lift)), lift, image])
        case Signature(entries):
            if len(entries) != slots or not all(0 <= entry < 1 << 16 for entry in entries):
                raise StoreError(f"the signature {entries} is not {slots} numbers below 65536")
            return struct.pack(f"<q{slots}H", _SIGNATURE_CODE, *entries)
        case Fix():
            return _CODE.pack(_FIX_CODE)
    raise TypeError(f"{command!r} is not a Signature, Fix or Pivot")


def decode_command(data: bytes) -> Command:
    """Return the command that these bytes hold."""
    (code,) = _CODE.unpack_from(data)
    if code >= 0:
        split = _PIVOT.size + _PIVOT.unpack_from(data)[1]
        return Pivot(code, data[_PIVOT.size : split], data[split:])
    if code == _SIGNATURE_CODE:
        return Signature(struct.unpack_from(f"<{(len(data) - _CODE.size) // 2}H", data, _CODE.size))
    if code == _FIX_CODE:
        return Fix()
    raise StoreError(f"{code} is not the code of a nassau_qi command")
