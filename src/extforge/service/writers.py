"""This module appends to a stream, holding one chunk at a time."""

from collections.abc import Callable
from types import TracebackType
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from extforge.errors import StoreError
from extforge.store.codecs import Buffer, join_elements
from extforge.store.shards import MAX_RECORD_BYTES
from extforge.store.streams import Command, StreamLayout, encode_command


class Sink(NamedTuple):
    """A sink is where a writer sends its chunks, and at the end a list of what it wrote."""

    write_chunk: Callable[[str, Buffer], str]
    """This takes a path in the stream and the uncompressed chunk, and returns its fingerprint."""
    close_part: Callable[[range, dict[str, str]], None]


class _StreamWriter:
    """A writer appends one rank's run of items. Without `close`, the stream is never finished."""

    def __init__(self, path: str, layout: StreamLayout, array: str, sink: Sink) -> None:
        self._path, self._layout, self._array, self._sink = path, layout, array, sink
        self.chunk_length = layout.arrays[array].chunk_length
        """A chunk has this many items."""
        self._start = self._end = 0
        self._files: dict[str, str] = {}
        self._closed = False

    def seek(self, chunk: int) -> None:
        """Begin at this chunk, of `chunk_length` items, to write one part of a shared stream.

        Raises:
            StoreError: The number is negative, or something was appended already.
        """
        if self._end != self._start or chunk < 0:
            raise StoreError(f"{self._path}: seek takes a chunk's number, before the first append")
        self._start = self._end = chunk * self.chunk_length

    def _write(self, array: str, number: int, data: Buffer) -> None:
        path = self._layout.arrays[array].chunk_path(array, number)
        self._files[path] = self._sink.write_chunk(path, data)

    def _advance(self, count: int) -> None:
        if self._closed:
            raise StoreError(f"{self._path} was appended to after it was closed")
        self._end += count
        if self._end % self.chunk_length == 0:
            self._flush()

    def _flush(self) -> None:
        self._write(self._array, (self._end - 1) // self.chunk_length, self._take_chunk())

    def _take_chunk(self) -> Buffer:
        raise NotImplementedError

    def close(self) -> None:
        """End this writer's part. The first checkpoint after all have ended finishes the stream."""
        if not self._closed:
            self._closed = True
            if self._end % self.chunk_length:
                self._flush()
            self._sink.close_part(range(self._start, self._end), self._files)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if error is None:
            self.close()


class RowWriter(_StreamWriter):
    """A row writer, from `Service.write_rows`, appends to a `res_qi` or `quotient_qi` stream."""

    def __init__(self, path: str, layout: StreamLayout, pivots: NDArray[Any], sink: Sink) -> None:
        super().__init__(path, layout, "rows", sink)
        self._pivots = pivots
        self._rows = np.zeros((self.chunk_length, layout.arrays["rows"].shape[1]), np.uint8)

    def append(self, rows: bytes | ArrayLike) -> None:
        """Append whole packed rows, given as bytes or as an array of unsigned integers.

        Raises:
            StoreError: The rows have the wrong width, or are more than the pivots.
        """
        data = (
            np.frombuffer(rows, np.uint8) if isinstance(rows, bytes) else np.ascontiguousarray(rows)
        )
        width, total = self._rows.shape[1], self._layout.attributes["image_dim"]
        row_bytes = data.shape[-1] * data.itemsize if data.ndim > 1 and data.size else width
        if data.dtype.kind != "u" or data.nbytes % width or row_bytes != width:
            raise StoreError(
                f"{self._path} takes rows of {width} bytes, not {data.dtype} {data.shape}"
            )
        data = data.reshape(-1).view(np.uint8).reshape(-1, width)
        if len(data) and self._end + len(data) > total:
            raise StoreError(
                f"{self._path} has {total} rows, and was given {self._end + len(data)}"
            )
        while len(data):
            at = self._end % self.chunk_length
            count = min(len(data), self.chunk_length - at)
            self._rows[at : at + count], data = data[:count], data[count:]
            self._advance(count)

    def _take_chunk(self) -> Buffer:
        self._rows[self._end % self.chunk_length or self.chunk_length :] = 0
        return self._rows

    def close(self) -> None:
        """End this writer's part, and if it began at row 0 write the pivots too."""
        has_first_row = self._end > 0 or self._layout.attributes["image_dim"] == 0
        if self._start == 0 and has_first_row and not self._closed:
            length = self._layout.arrays["pivots"].chunk_length
            for number, first in enumerate(range(0, len(self._pivots), length)):
                chunk = np.zeros(length, "<i8")
                chunk[: len(self._pivots) - first] = self._pivots[first : first + length]
                self._write("pivots", number, chunk.view(np.uint8))
        super().close()


class CommandWriter(_StreamWriter):
    """A command writer, from `Service.write_commands`, appends to a `nassau_qi` stream."""

    def __init__(self, path: str, layout: StreamLayout, sink: Sink) -> None:
        super().__init__(path, layout, "commands", sink)
        self._commands: list[bytes] = []
        self._size = 0

    def append(self, command: Command) -> None:
        """Append a `Signature`, a `Fix` or a `Pivot`.

        Raises:
            StoreError: The command does not fit the stream's dimensions or profile.
        """
        encoded = encode_command(command, self._layout.attributes)
        if self._size + len(encoded) > MAX_RECORD_BYTES:
            raise StoreError(
                f"a chunk of {self._path} would pass the limit of {MAX_RECORD_BYTES} bytes: "
                "its lifts are far longer than zero_mask_dim"
            )
        self._commands.append(encoded)
        self._size += len(encoded)
        self._advance(1)

    def _take_chunk(self) -> Buffer:
        commands, self._commands, self._size = self._commands, [], 0
        return join_elements(commands, self.chunk_length)
