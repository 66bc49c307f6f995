"""This module reads and writes BPAT, the tensor format of the Rust crate briny_ai.

After the magic and the count, each tensor is its rank, its shape, its values and their CRC-32. The
file's CRC-32 comes last. V0 has no CRCs. Everything is little-endian.
"""

import math
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from extforge.errors import ExtforgeError, FormatError
from extforge.exchange.inputs import reading
from extforge.store.atomic_output import staged
from extforge.store.destinations import Destination

MAX_RANK = 32
_BLOCK_BYTES = 1 << 20
"""Small enough to be still in the cache when it is checksummed."""
_CRC = struct.Struct("<I")


class Version(NamedTuple):
    """A version of the format fixes the types of its counts and values, and whether it has CRCs."""

    name: str
    magic: bytes
    counter: struct.Struct
    size: struct.Struct
    """The rank and each extent have this type."""
    dtype: np.dtype[Any]
    crc_bytes: int


_U8, _U32, _U64 = map(struct.Struct, ("<B", "<I", "<Q"))
VERSIONS = {
    version.name: version
    for version in (
        Version("v0", b"bpat", _U8, _U64, np.dtype("<f8"), 0),
        Version("v1", b"BPATv1\0\0", _U64, _U64, np.dtype("<f8"), _CRC.size),
        Version("v1-micro", b"BPATv1m\0", _U32, _U32, np.dtype("<f4"), _CRC.size),
    )
}


def _times(a: int, b: int) -> int:
    """Multiply polynomials modulo CRC-32's, with the constant term in the highest bit."""
    product = 0
    for bit in reversed(range(32)):
        product ^= b * (a >> bit & 1)
        b = b >> 1 ^ 0xEDB88320 * (b & 1)
    return product


@lru_cache(maxsize=1 << 12)
def _shift(length: int) -> int:
    """Return x^(8·length) modulo CRC-32's polynomial."""
    if length < 2:
        return 1 << 31 - 8 * length
    half = _shift(length // 2)
    return _times(_times(half, half), _shift(length % 2))


def _joined(first: int, second: int, length: int) -> int:
    """Return the CRC of two messages in a row, from theirs and the second's length."""
    return _times(first, _shift(length)) ^ second


def _after_record(crc: int, length: int) -> int:
    """Extend a CRC over a record without reading it.

    Bytes that end in their own CRC have the CRC of four zeros.
    """
    return _joined(crc, zlib.crc32(bytes(_CRC.size)), length)


class Tensor(NamedTuple):
    """A tensor is known by its place and shape in a file. `head` is its rank and shape as bytes."""

    number: int
    offset: int
    shape: tuple[int, ...]
    head: bytes
    value_bytes: int


class TensorReader:
    """A tensor reader checks every size and the file's CRC on opening, but reads no values yet."""

    def __init__(self, path: str | os.PathLike[str], file: BinaryIO) -> None:
        self._path, self._file, self.size = path, file, file.seek(0, os.SEEK_END)
        file.seek(0)
        head = file.read(8)
        found = [version for version in VERSIONS.values() if head.startswith(version.magic)]
        if not found:
            raise self._error(0, f"it is no BPAT file of a known version: it begins with {head!r}")
        self.version = version = found[0]
        file.seek(len(version.magic))
        count = self._take(version.counter.size, "the number of tensors")
        (self.count,), self._first = version.counter.unpack(count), file.tell()
        if self.count * (version.size.size + version.crc_bytes) > self.size - self._first:
            cause = f"{self.count} tensors cannot fit in a file of {self.size} bytes"
            raise self._error(len(version.magic), cause)
        self._check_end(zlib.crc32(version.magic + count))

    def _error(self, offset: int, cause: str) -> FormatError:
        return FormatError(self._path, offset, cause)

    def _take(self, length: int, what: str) -> bytes:
        data = self._file.read(length)
        if len(data) < length:
            raise self._error(self._file.tell() - len(data), f"the file ends within {what}")
        return data

    def _check_end(self, crc: int) -> None:
        end = self._first
        for tensor in self.tensors():
            length = len(tensor.head) + tensor.value_bytes + self.version.crc_bytes
            crc, end = _after_record(crc, length), end + length
        self._file.seek(end)
        if (extra := self.size - end - self.version.crc_bytes) > 0:
            raise self._error(self.size - extra, f"{extra} byte(s) follow the last tensor")
        self._check_crc(crc, end, "the file")

    def _check_crc(self, computed: int, offset: int, whose: str) -> None:
        if self.version.crc_bytes:
            (stored,) = _CRC.unpack(self._take(_CRC.size, f"the CRC of {whose}"))
            if stored != computed:
                cause = f"the CRC of {whose} is {stored:#010x}, but its bytes give {computed:#010x}"
                raise self._error(offset, cause)

    def tensors(self) -> Iterator[Tensor]:
        """Yield the place and shape of each tensor, once it is seen to fit in the file."""
        size, offset, item = self.version.size, self._first, self.version.dtype.itemsize
        for number in range(self.count):
            self._file.seek(offset)
            head = self._take(size.size, f"the rank of tensor {number}")
            if (rank := size.unpack(head)[0]) > MAX_RANK:
                raise self._error(offset, f"tensor {number} has rank {rank}, past {MAX_RANK}")
            head += self._take(rank * size.size, f"the shape of tensor {number}")
            shape = tuple(extent for (extent,) in size.iter_unpack(head[size.size :]))
            if item * math.prod(filter(None, shape)) >= 1 << 63:
                raise self._error(offset, f"the shape {shape} of tensor {number} overflows")
            value_bytes = item * math.prod(shape)
            end = offset + len(head) + value_bytes + self.version.crc_bytes
            if end > self.size:
                cause = f"tensor {number} has the shape {shape}, and would end at offset {end}"
                raise self._error(offset, f"{cause}, but the file has {self.size} bytes")
            yield Tensor(number, offset, shape, head, value_bytes)
            offset = end

    def _scan(self, tensor: Tensor, buffer: Callable[[int, int], memoryview]) -> None:
        """Read its values, each block into the buffer for its start and length, and check them."""
        self._file.seek(first := tensor.offset + len(tensor.head))
        crc = zlib.crc32(tensor.head)
        for start in range(0, tensor.value_bytes, _BLOCK_BYTES):
            block = buffer(start, min(_BLOCK_BYTES, tensor.value_bytes - start))
            if self._file.readinto(block) < len(block):  # type: ignore[attr-defined]
                raise self._error(first + start, f"the file ends within tensor {tensor.number}")
            crc = zlib.crc32(block, crc) if self.version.crc_bytes else 0
        self._check_crc(crc, tensor.offset, f"tensor {tensor.number}")

    def values(self, tensor: Tensor) -> NDArray[Any]:
        """Return a tensor's values, once its CRC is checked."""
        data = np.empty(tensor.value_bytes, np.uint8)
        self._scan(tensor, lambda start, length: data.data[start : start + length])
        return data.view(self.version.dtype).reshape(tensor.shape)

    def verify(self, tensor: Tensor, reached: Callable[[int], None]) -> None:
        """Check a tensor's CRC a block at a time, and tell `reached` the offset of each."""
        block = memoryview(bytearray(min(_BLOCK_BYTES, tensor.value_bytes)))

        def buffer(start: int, length: int) -> memoryview:
            reached(tensor.offset + start)
            return block[:length]

        self._scan(tensor, buffer)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[TensorReader]:
    """Open a regular file as BPAT."""
    with reading(path):
        # Opening a pipe could wait for ever.
        if Path(path).exists() and not Path(path).is_file():
            raise FormatError(path, None, "it is not a regular file")
        with Path(path).open("rb") as file:
            yield TensorReader(path, file)


def version(path: str | os.PathLike[str]) -> str:
    """Return the version of the BPAT file at `path`: `v0`, `v1` or `v1-micro`.

    Raises:
        FormatError: The file is missing, is not BPAT, or has sizes that do not add up.
    """
    with opened(path) as reader:
        return reader.version.name


def read(path: str | os.PathLike[str]) -> Iterator[NDArray[Any]]:
    """Yield the tensors of the BPAT file at `path` one by one, each once its CRC is checked.

    They are NumPy arrays of float32 in V1-micro, and otherwise of float64.

    Raises:
        FormatError: The file is missing, truncated, damaged or not BPAT. It comes on iteration.

    Example:
        >>> first, *others = bpat.read("model.bpat")
    """
    with opened(path) as reader:
        yield from map(reader.values, reader.tensors())


def _blocks(tensor: NDArray[Any], dtype: np.dtype[Any], name: str) -> Iterator[NDArray[Any]]:
    """Yield a tensor's values in blocks, in row-major order and in the file's type."""
    flat = tensor.reshape(-1) if tensor.flags.c_contiguous else tensor.flat
    step, exact = _BLOCK_BYTES // dtype.itemsize, 2 << np.finfo(dtype).nmant
    for start in range(0, tensor.size, step):
        block = flat[start : start + step]
        if block.dtype.kind in "iu" and max(int(block.max()), -int(block.min())) > exact:
            raise ExtforgeError(f"{name} has an integer past ±{exact}, which would be rounded")
        try:
            with np.errstate(over="raise"):
                block = block.astype(dtype, copy=False)
        except FloatingPointError:
            raise ExtforgeError(f"{name} has a value too large for {dtype.name}") from None
        yield block


def _write_tensor(file: BinaryIO, version: Version, tensor: NDArray[Any], name: str) -> int:
    """Write one tensor, and return the length of its record."""
    if tensor.dtype.kind not in "biuf":
        raise ExtforgeError(f"{name} has the type {tensor.dtype}, but BPAT holds real numbers")
    if tensor.ndim > MAX_RANK or max(tensor.shape, default=0) >> 8 * version.size.size:
        raise ExtforgeError(f"{name} has the shape {tensor.shape}, too large for {version.name}")
    head = b"".join(map(version.size.pack, (tensor.ndim, *tensor.shape)))
    file.write(head)
    crc = zlib.crc32(head)
    for block in _blocks(tensor, version.dtype, name):
        file.write(block.data)
        crc = zlib.crc32(block.data, crc) if version.crc_bytes else 0
    file.write(_CRC.pack(crc)[: version.crc_bytes])
    return len(head) + tensor.size * version.dtype.itemsize + version.crc_bytes


def write_tensors(file: BinaryIO, tensors: Iterable[ArrayLike], version: Version) -> None:
    """Write a whole BPAT file to an open file or a pipe."""

    def header(count: int) -> bytes:
        if count >= (limit := 1 << 8 * version.counter.size):
            raise ExtforgeError(f"BPAT {version.name} holds at most {limit - 1} tensors")
        return version.magic + version.counter.pack(count)

    # The count comes first, and in a pipe it cannot be filled in afterwards.
    if file.seekable():
        file.write(header(0))
    else:
        file.write(header(len(tensors := list(tensors))))
    count = crc = total = 0
    for tensor in tensors:
        header(count + 1)
        length = _write_tensor(file, version, np.asarray(tensor), f"tensor {count}")
        count, crc, total = count + 1, _after_record(crc, length), total + length
    file.write(_CRC.pack(_joined(zlib.crc32(header(count)), crc, total))[: version.crc_bytes])
    if file.seekable():
        file.seek(0)
        file.write(header(count))


def write(
    path: str | os.PathLike[str],
    tensors: Iterable[ArrayLike],
    version: str = "v1",
    overwrite: bool = False,
) -> None:
    """Write tensors as a BPAT file, which appears under its name only once it is whole.

    Args:
        path: The file, or a pipe.
        tensors: Arrays of real numbers. A generator is held one tensor at a time, unless to a pipe.
        version: `v0`, `v1` or `v1-micro`, which rounds floats to float32.
        overwrite: Whether to replace a file that exists.

    Raises:
        ExtforgeError: The file exists or cannot be written, or the version cannot hold the tensors.
            An integer is never rounded.

    Example:
        >>> bpat.write("model.bpat", [np.eye(3), [1, 2]], version="v1-micro", overwrite=True)
    """
    if (chosen := VERSIONS.get(version.lower())) is None:
        raise ExtforgeError(f"a BPAT version is one of {', '.join(VERSIONS)}, not {version!r}")
    if isinstance(tensors, np.ndarray):
        raise ExtforgeError("give a list of tensors; one array would be cut into its rows")
    destination = Destination(Path(path), overwrite=overwrite, may_stream=True)
    with staged(destination) as staging, staging.open("wb") as file:
        write_tensors(file, tensors, chosen)
