"""This module reads one file of a save: 16 bytes of header, a body and an Adler-32, or its zstd."""

import os
import re
import struct
import zlib
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import zstandard

from extforge.errors import FormatError
from extforge.exchange.base import Place
from extforge.exchange.inputs import reading
from extforge.exchange.sseq.common import (
    CLASSICAL,
    NASSAU,
    Algebra,
    count_size,
    differential_size,
    read_algebra,
)
from extforge.progress import ProgressCallback
from extforge.store.keys import GeneratorKind
from extforge.store.shards import MAX_RECORD_BYTES

MAGICS = {
    "differential": 0xD1FF0000,
    "nassau_differential": 0xD1FF0001,
    "kernel": 0x0000D1FF,
    "res_qi": 0x0100D1FF,
    "nassau_qi": 0x0100D1FE,
    "augmentation_qi": 0x0100A000,
    "chain_map": 0x10100000,
    "chain_homotopy": 0x11110000,
    "secondary_composite": 0x00020000,
    "secondary_intermediate": 0x00020001,
    "secondary_homotopy": 0x00020002,
}
HEADER = struct.Struct("<IIII")
ALGEBRA_OFFSET = 4

_CHECKSUM_BYTES = 4
_PIECE_BYTES = 1 << 20
_FREE_BYTES, _MOST_RATIO = 1 << 25, 1024
"""A compressed file may hold the first, plus the second times its size. Vectors are dense."""
_NAME = re.compile(r"(\d{1,6})_(-?\d{1,7})(?:_(\d{1,5}))?_([a-z_]+)(\.zst)?", re.ASCII)


class CutShort(FormatError):
    """This error is for a file that ends too soon, as one does that a killed run was writing."""


class Content(NamedTuple):
    """A file's content is the algebra that its header names, and its body."""

    algebra: Algebra
    body: bytes


class SaveFile(NamedTuple):
    """A save file is known by its name, which gives its kind and its (s, t) in sseq's degrees."""

    path: Path
    kind: str
    s: int
    t: int
    idx: tuple[int, ...]
    """This is the generator, for the kinds that have a file for each, and is otherwise empty."""

    @staticmethod
    def at(path: Path) -> "SaveFile | None":
        """Return the file at a path, or None unless it is named as sseq names them."""
        name = _NAME.fullmatch(path.name)
        if name is None or name[4] not in MAGICS:
            return None
        if (name[3] is not None) != (name[4] in tuple(GeneratorKind)):
            return None
        idx = () if name[3] is None else (int(name[3]),)
        return SaveFile(path, name[4], int(name[1]), int(name[2]), idx)

    @property
    def is_compressed(self) -> bool:
        """A compressed file's name ends in `.zst`."""
        return self.path.suffix == ".zst"

    def _within(self, offset: int) -> int | str:
        return f"offset {offset} of its content" if self.is_compressed else offset

    def place(self, offset: int = HEADER.size) -> Place:
        """Return the place of an offset in its content, by default that of the body."""
        return Place(self.path, self._within(offset))

    def _cut(self, size: int, missing: str) -> CutShort:
        return CutShort(self.path, self._within(size), f"the file ends here, {missing}")

    def _pieces(self) -> Generator[bytes, None, None]:
        with reading(self.path), self.path.open("rb") as file:
            if not self.is_compressed:
                yield from iter(lambda: file.read(_PIECE_BYTES), b"")
                return
            stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            try:
                yield from iter(lambda: stream.read(_PIECE_BYTES), b"")
            except zstandard.ZstdError as error:
                raise self.place(stream.tell()).error(str(error)) from error

    def _algebra(self, head: bytes) -> Algebra:
        """Check the header against the name, and return its algebra."""
        magic = struct.pack("<I", MAGICS[self.kind])
        if not magic.startswith(head[: len(magic)]):
            raise self.place(0).error(
                f"it begins with {head[: len(magic)].hex()}, and a {self.kind} with {magic.hex()}"
            )
        if len(head) < HEADER.size:
            raise self._cut(len(head), "inside its header")
        _, algebra, s, t = HEADER.unpack_from(head)
        named = self.t + sum(idx << 16 for idx in self.idx)
        for offset, what, found, expected in ((8, "s", s, self.s), (12, "t", t, named)):
            if found != expected % (1 << 32):
                raise self.place(offset).error(
                    f"the header has {what} = {(found ^ 1 << 31) - (1 << 31)}, "
                    f"but the name gives {expected}"
                )
        return read_algebra(algebra, self.place(ALGEBRA_OFFSET))

    def _check_sum(self, size: int, computed: int, stored: bytes) -> None:
        if size < HEADER.size + _CHECKSUM_BYTES:
            raise self._cut(size, "before its checksum")
        if computed != (found := int.from_bytes(stored, "little")):
            raise self.place(size - _CHECKSUM_BYTES).error(
                f"the Adler-32 is {found:#010x}, but that of the content is {computed:#010x}"
            )

    def _promised_size(self, head: bytes, prime: int) -> int | None:
        """Return the size that a differential states. No other kind states one."""
        if self.kind not in (CLASSICAL, NASSAU):
            return None
        if len(head) < HEADER.size + count_size(self.kind):
            raise self._cut(len(head), "before its counts")
        counts = head[HEADER.size : HEADER.size + count_size(self.kind)]
        return HEADER.size + differential_size(self.kind, prime, counts) + _CHECKSUM_BYTES

    def read(self) -> Content:
        """Return the checked content. Memory follows what the file holds, not what it promises."""
        with reading(self.path):
            limit = min(MAX_RECORD_BYTES, _FREE_BYTES + _MOST_RATIO * self.path.stat().st_size)
        with closing(self._pieces()) as pieces:
            data = bytearray(head := next(pieces, b""))
            algebra = self._algebra(head)
            promised = self._promised_size(head, algebra.prime)
            while len(data) <= min(limit, promised or limit) and (piece := next(pieces, b"")):
                data += piece
        if promised is not None and len(data) > promised:
            raise self.place(promised).error("by its counts the file ends here, but it goes on")
        if len(data) > limit:
            raise self.place(limit).error("the file goes on past the limit for its size on disk")
        if promised is not None and len(data) < promised:
            raise self._cut(len(data), f"but by its counts it has {promised} bytes")
        content = memoryview(data)[:-_CHECKSUM_BYTES]
        self._check_sum(len(data), zlib.adler32(content), bytes(data[-_CHECKSUM_BYTES:]))
        return Content(algebra, bytes(content[HEADER.size :]))

    def verify(self, advance: ProgressCallback) -> tuple[Algebra, int]:
        """Check a file of any size in pieces, and return its algebra and its content's size."""
        with closing(self._pieces()) as pieces:
            rest = next(pieces, b"")
            algebra, size, checksum = self._algebra(rest), len(rest), zlib.adler32(b"")
            for piece in pieces:
                checksum = zlib.adler32(rest[:-_CHECKSUM_BYTES], checksum)
                rest, size = rest[-_CHECKSUM_BYTES:] + piece, size + len(piece)
                advance(0, 1)
        checksum = zlib.adler32(rest[:-_CHECKSUM_BYTES], checksum)
        self._check_sum(size, checksum, rest[-_CHECKSUM_BYTES:])
        return algebra, size


class FolderListing(NamedTuple):
    """A listing has a folder's files in order of (s, t, idx), and those that are of no use."""

    files: dict[tuple[int, ...], SaveFile]
    empty: list[Path]
    """These are empty, and have no other copy."""
    foreign: list[Path]


def list_files(folder: Path, kind: str) -> FolderListing:
    """List a folder as sseq does: a plain file goes before a compressed one, unless it is empty."""
    files: dict[tuple[int, ...], SaveFile] = {}
    empty, foreign = {}, []
    with os.scandir(folder) as entries:
        for entry in entries:
            file = SaveFile.at(folder / entry.name)
            if file is None or file.kind != kind or not entry.is_file():
                foreign.append(folder / entry.name)
            elif not entry.stat().st_size:
                empty[file.s, file.t, *file.idx] = file.path
            elif not file.is_compressed or (file.s, file.t, *file.idx) not in files:
                files[file.s, file.t, *file.idx] = file
    absent = [path for key, path in sorted(empty.items()) if key not in files]
    return FolderListing(dict(sorted(files.items())), absent, sorted(foreign))
