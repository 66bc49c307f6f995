"""This module writes objects, from one rank or from all."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, TypeVar

from extforge.errors import ExtforgeError
from extforge.usqcd.background_hash import BackgroundHasher
from extforge.usqcd.checksums import combined
from extforge.usqcd.handle import Handle, spell_object
from extforge.usqcd.kinds import Array, Form, Refusal, Shape, form_of
from extforge.usqcd.lattice import Box, Lattice, Ranks, world_of
from extforge.usqcd.library import has_mpi, refusing
from extforge.usqcd.options import Hdf5Options
from extforge.usqcd.output import Output
from extforge.usqcd.preallocate import Preallocator, dataset_bytes
from extforge.usqcd.sandbox_client import SandboxedFile
from extforge.usqcd.transfers import Transfer

Result = TypeVar("Result")

_MAX_CHUNK_BYTES = (1 << 32) - 1


class WriteError(ExtforgeError):
    """A write error keeps its place and cause apart, for a caller that names the file otherwise."""

    def __str__(self) -> str:
        return "cannot write {}: {}".format(*self.args)


class Writer(Handle):
    """A writer is an HDF5 file in the USQCD conventions, open for update. All ranks make each call.

    Args:
        path: The file. It is created if it does not exist, and is never truncated.
        comm: An mpi4py communicator. By default it is the ranks that a launcher started.
        **options: Lattice objects need `method="phdf5"`. `precision="float"` stores reals in 4
            bytes. docs/hdf5.md lists the others.

    Raises:
        FormatError: The file exists, and is damaged or not HDF5.
        ExtforgeError: The file cannot be written, an option is bad, or the ranks' calls differ.

    Example:
        >>> with Writer("field.h5") as file:
        ...     checksum = file.write("run/beta", 6.0)
    """

    def __init__(self, path: str | os.PathLike[str], *, comm: Ranks = None, **options: Any) -> None:
        super().__init__(path, Hdf5Options.of_file(options), world := world_of(comm))
        self._is_shared = self._options.is_parallel and world.size > 1 and has_mpi()
        self._output: Output | None = None
        self._cleanup = ExitStack()
        self._agree("Writer", self.path, self._options)
        try:
            is_new = world.from_root(self._prepare)
            if self._is_shared:
                # MPI-IO may hang if some ranks can open a file and others cannot.
                world.gather(lambda: self._plain_file().close())
            world.gather(partial(self._open, is_new))
        except BaseException:
            self._cleanup.close()
            raise

    @contextmanager
    def _writing(self, name: str | None) -> Iterator[None]:
        try:
            with refusing():
                yield
        except Refusal as refusal:
            place = f"{self.path}, at {spell_object(name)}" if name else self.path
            raise WriteError(place, str(refusal)) from refusal

    def _plain_file(self) -> BinaryIO:
        with self._writing(None):
            if self.path.exists() and not self.path.is_file():
                raise Refusal("it is not a regular file")
            return os.fdopen(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", 0)

    def _prepare(self) -> bool:
        """Tell whether the file is new. Any damage to an old one is first met in the sandbox."""
        self._space = Preallocator(self._cleanup.enter_context(self._plain_file()), self._options)
        if not self.path.stat().st_size:
            with self._writing(None):
                self._space.claim(0)
                self._space.release(0)
            return True
        with self._explained(None):
            file = SandboxedFile(self.path, self._options)
            try:
                if not file.call("has_checksums"):
                    for _ in file.walk(self._explained):
                        pass
            finally:
                file.close()
        return False

    def _open(self, is_new: bool) -> None:
        if self._is_shared or self._world.rank == 0:
            comm = self._world.comm if self._is_shared else None
            with self._writing(None):
                self._output = Output(self.path, is_new, self._options, comm)

    def _in_file(self, name: str | None, work: Callable[[Output], Result]) -> Result | None:
        """Do the work on each rank that has the file open, and give all ranks rank 0's result."""

        def attempt() -> Result | None:
            with self._writing(name):
                return None if self._output is None else work(self._output)

        return self._world.gather(attempt)[0]

    def _on_root(self, name: str | None, work: Callable[[Output], None]) -> None:
        self._in_file(name, work if self._world.rank == 0 else lambda _: None)

    def _is_group(self, name: str) -> bool:
        return bool(self._in_file(name, lambda output: output.is_group(name)))

    def _release(self) -> None:
        with self._cleanup:
            self._cleanup.callback(self._in_file, None, Output.close)
            self._flush()

    def _claim(self, name: str, data_bytes: int = 0) -> None:
        self._on_root(name, lambda output: self._space.claim(output.end, data_bytes))

    def _flush(self) -> None:
        self._in_file(None, Output.flush)
        self._on_root(None, lambda output: self._space.release(output.end))

    def mkpath(self, path: str) -> None:
        """Make a group and those above it. Raise `ExtforgeError` if an object is in the way."""
        self._agree("mkpath", path)
        name = self._absolute(path)
        self._claim(name)
        self._in_file(name, lambda output: output.make_groups(name))

    def remove(self, path: str) -> None:
        """Unlink an object or a group, if there is one."""
        self._agree("remove", path)
        name = self._absolute(path)
        self._in_file(name, lambda output: output.remove(name))

    def flush(self) -> None:
        """Put all that was written on the disk."""
        self._agree("flush")
        self._flush()

    def _chunk(self, lattice: Lattice | None, options: Hdf5Options, form: Form) -> Shape | None:
        chunk = options.chunk_of(lattice) if lattice else None
        if chunk and Box.whole(chunk).volume * form.size > _MAX_CHUNK_BYTES:
            raise Refusal(f"a chunk of {chunk} sites is over HDF5's limit of 4 GiB")
        return chunk

    def _parts(self, lattice: Lattice | None) -> list[Box | None]:
        if lattice is None:
            return [Box((), ()), *[None] * (self._world.size - 1)]
        if not isinstance(lattice, Lattice):
            raise Refusal(f"`lattice` must be a Lattice, not {lattice!r:.60}")
        if not self._options.is_parallel:
            raise Refusal("the method posix writes no lattice objects; use phdf5")
        if (lattice.world.rank, lattice.world.size) != (self._world.rank, self._world.size):
            raise Refusal("the lattice is split among other ranks than the file was opened on")
        return [*lattice.parts]

    def write(
        self,
        path: str,
        value: Any,
        *,
        kind: str | None = None,
        lattice: Lattice | None = None,
        **options: Any,
    ) -> str:
        """Write rank 0's value, or each rank's box of a lattice, and return the checksum in hex.

        Args:
            path: The new object, from the root or the current group. Missing groups are made.
            value: A string, a number or an array. For a lattice, the box's axes come first.
            kind: The convention's name for its type, needed for the Color and Dirac kinds.
            lattice: The split among the ranks, which makes it a lattice object.
            **options: `precision`, `chunk` or `transfer`, for this call alone.

        Raises:
            ExtforgeError: The name is taken, the value does not fit the kind, or the disk is full.
        """
        self._agree("write", path, kind, getattr(lattice, "extents", None), options)
        name, chosen, world = self._absolute(path), self._options.of_call(options), self._world
        values: Array | None = None

        def prepare() -> tuple[Form, Shape | None] | None:
            nonlocal values
            with self._writing(name):
                if self._output is not None:
                    self._output.check_free(name)
                if (box := self._parts(lattice)[world.rank]) is None:
                    return None
                form, values = form_of(value, kind, chosen.width, box.shape or None)
                return form, self._chunk(lattice, chosen, form)

        (form, chunk), *others = dict.fromkeys(filter(None, world.gather(prepare)))
        if others:
            with self._writing(name):
                raise Refusal(f"the ranks give different values: {form} and {others[0][0]}")
        extents = lattice.extents if lattice else ()
        self._claim(name, dataset_bytes(form.size, extents, chunk, chosen))
        transfer = Transfer(form, chunk, self._parts(lattice), values, world)
        return self._store(name, transfer, extents, chosen.transfer == "collective").hex()

    def _move(self, dataset: Any, transfer: Transfer, is_collective: bool) -> None:
        if self._is_shared and is_collective and transfer.form.is_lattice:
            transfer.collectively(partial(Output.put, dataset, is_collective=True))
        elif self._is_shared or (self._world.size == 1 and transfer.form.is_lattice):
            transfer.directly(partial(Output.put, dataset))
        elif transfer.form.is_lattice:
            transfer.routed(partial(Output.put, dataset))
        elif dataset is not None:
            transfer.in_place(self._space.file.fileno(), dataset.get_offset())

    def _store(self, name: str, transfer: Transfer, extents: Shape, is_collective: bool) -> bytes:
        form, dataset = transfer.form, None

        def create(output: Output) -> None:
            nonlocal dataset
            dataset = output.create(name, form, extents, transfer.chunk)

        def fill() -> tuple[bytes, int]:
            digests = list[bytes]()
            with BackgroundHasher(transfer.size) as hasher:
                hasher.submit(lambda: digests.append(transfer.checksum()))
                with self._writing(name):
                    self._move(dataset, transfer, is_collective)
            return digests[0], time.time_ns() // 1000

        try:
            self._in_file(name, create)
            digests, times = zip(*self._world.gather(fill), strict=True)
            digest = combined(digests)
            self._in_file(name, lambda output: output.finish(dataset, form.kind, times[0], digest))
        except BaseException as error:
            # Among several ranks, only these errors reach all.
            if isinstance(error, ExtforgeError) or self._world.size == 1:
                with suppress(ExtforgeError):
                    self._in_file(name, lambda output: output.abandon(name, dataset))
            raise
        return digest
