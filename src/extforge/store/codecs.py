"""This module lays out chunks as Zarr's codecs do, and takes their fingerprints."""

import struct
from collections.abc import Iterator, Sequence

import xxhash
from numcodecs import CRC32C, Zstd

from extforge.arrays import Bytes

Buffer = bytes | memoryview | Bytes

DEFAULT_ZSTD_LEVEL = 3
ZSTD_LEVELS = range(1, 23)

U32 = struct.Struct("<I")


def fingerprint(data: Buffer) -> str:
    """Return the hash by which a checkpoint knows a record or a file: XXH3-128, in hex."""
    return xxhash.xxh3_128_hexdigest(data)  # type: ignore[arg-type, unused-ignore]


def compress(data: Buffer, level: int) -> Buffer:
    """Apply the codecs `zstd` and then `crc32c`."""
    chunk: Bytes = CRC32C(location="end").encode(Zstd(level).encode(data))
    return chunk


def decompress(chunk: bytes) -> bytes:
    """Undo `compress`. A damaged chunk raises ValueError or RuntimeError."""
    data: bytes = Zstd().decode(CRC32C(location="end").decode(chunk))
    return data


def join_elements(elements: Sequence[bytes], count: int) -> bytes:
    """Apply the codec `vlen-bytes` to `count` elements, of which those not given are empty."""
    parts = [U32.pack(count)]
    for element in elements:
        parts += U32.pack(len(element)), element
    parts.append(bytes(U32.size * (count - len(elements))))
    return b"".join(parts)


def split_elements(data: bytes) -> Iterator[bytes]:
    """Yield the elements of a `vlen-bytes` chunk."""
    at = U32.size
    for _ in range(U32.unpack_from(data)[0]):
        start = at + U32.size
        at = start + U32.unpack_from(data, at)[0]
        yield data[start:at]
