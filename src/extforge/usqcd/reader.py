"""This module reads objects, and checks their attributes and checksums."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from extforge.mpi.world import World
from extforge.usqcd.background_hash import BackgroundHasher
from extforge.usqcd.checksums import Checksum, combined, has_legacy_checksum
from extforge.usqcd.entries import DATASET, GROUP, SHA256, TIME, ObjectInfo
from extforge.usqcd.handle import Handle
from extforge.usqcd.kinds import Array, Form, Refusal, value_of
from extforge.usqcd.lattice import ALONE, Box, Lattice, Ranks, world_of
from extforge.usqcd.options import Hdf5Options
from extforge.usqcd.sandbox_client import SandboxedFile

if TYPE_CHECKING:
    from extforge.usqcd.contents import Contents


class Reading(NamedTuple):
    """A reading is an object's `value`, and its checksum's `status`: OK, missing or mismatched."""

    value: Any
    status: str


class ReadPlan(NamedTuple):
    """A read plan names an object, the form in which it is read, and this rank's box of it."""

    name: str
    entry: ObjectInfo
    form: Form
    box: Box


class Reader(Handle):
    """A reader is an HDF5 file in the USQCD conventions, open for reading.

    Args:
        path: The file.
        comm: An mpi4py communicator. By default it is the ranks that a launcher started.
        **options: With `method="posix"`, the default, each rank reads by itself, and only the read
            of a lattice is collective. With `"phdf5"` every call is. `sha256="ignore"` accepts a
            wrong or absent checksum. docs/hdf5.md lists the others.

    Raises:
        FormatError: The file is missing, truncated, damaged or not HDF5.
        ExtforgeError: An option is unknown or has a bad value.

    Example:
        >>> with Reader("field.h5") as file:
        ...     file.read("run/beta")
        Reading(value=6.0, status='OK')
    """

    def __init__(self, path: str | os.PathLike[str], *, comm: Ranks = None, **options: Any) -> None:
        checked = Hdf5Options.of_file(options)
        super().__init__(path, checked, world_of(comm) if checked.is_parallel else ALONE)
        self._shared: Contents | None = None
        self._last: tuple[str | None, ObjectInfo | None] = None, None
        self._world.gather(self._open)
        try:
            self._call(None, "root_address")
            if self._world.size > 1:
                self._world.gather(self._open_together)
        except BaseException:
            self._file.close()
            raise

    def _open(self) -> None:
        with self._explained(None):
            self._file = SandboxedFile(self.path, self._options)

    def _open_together(self) -> None:
        from extforge.usqcd.contents import Contents
        from extforge.usqcd.library import has_mpi

        if has_mpi():
            with self._explained(None):
                self._shared = Contents(str(self.path), self._options, self._world.comm)

    def _release(self) -> None:
        self._file.close()
        if self._shared is not None:
            self._shared.close()

    def _call(self, name: str | None, method: str) -> Any:
        def call() -> Any:
            with self._explained(name):
                return self._file.call(method, *filter(None, [name]))

        return self._world.from_root(call)

    def entry(self, name: str) -> ObjectInfo | None:
        """Return what the file says of the object at an absolute path. It is for internal use."""
        if self._last[0] != name:
            self._last = name, self._call(name, "describe")
        return self._last[1]

    def _is_group(self, name: str) -> bool:
        entry = self.entry(name)
        return entry is not None and entry.category == GROUP

    def _fetch(self, plan: ReadPlan, piece: Box) -> Array:
        if self._shared is None:
            scalars: Array = self._file.call("read", plan.name, plan.form, piece)
            return scalars
        return self._shared.read(plan.name, plan.form, piece)

    def _converted(self, plan: ReadPlan, values: Array | None) -> Iterator[tuple[Box, Array]]:
        _, entry, form, box = plan
        for piece in box.pieces(form.size, entry.chunk):
            scalars = self._fetch(plan, piece)
            if values is not None:
                values[piece.within(box)] = scalars.view(form.dtype).reshape(
                    piece.shape + form.shape
                )
            yield piece, scalars

    def _plain(self, plan: ReadPlan, values: Array | None) -> Iterator[tuple[Box, Array]]:
        """Read plain numbers that lie in one run straight into place, without the library."""
        _, entry, form, span = plan
        scalar, unit, done = form.scalar, form.size, 0
        if not form.is_lattice:
            span, unit = Box.whole((unit // form.width,)), form.width
        for piece in span.pieces(unit):
            count = piece.volume * unit // form.width
            scalars = (
                np.empty(count, scalar) if values is None else form.scalars(values)[done:][:count]
            )
            done += count
            if (first := piece.run_in(entry.extents or span.shape)) is None:
                scalars[:] = self._fetch(plan, piece)
            else:
                self._file.read_into(scalars, (entry.offset or 0) + first * unit)
                scalars[:] = scalars.view(f"{entry.structure.order}{scalar.char}")
            yield piece, scalars

    def _digest(
        self, plan: ReadPlan, values: Array | None, is_legacy: bool, pause: Callable[[int], None]
    ) -> bytes:
        """Return the checksum of this rank's part, and put that part into `values` on the way."""
        name, entry, form, box = plan
        is_plain = entry.offset is not None and entry.structure.order and self._shared is None
        total = Checksum(form, box, is_legacy)
        with self._explained(name), BackgroundHasher(box.volume * form.size) as hasher:
            for piece, scalars in (self._plain if is_plain else self._converted)(plan, values):
                hasher.submit(partial(total.add, piece, scalars))
                pause(0 if is_legacy else scalars.nbytes)
        return total.digest()

    def _status(
        self,
        plan: ReadPlan,
        world: World,
        values: Array | None,
        is_strict: bool,
        pause: Callable[[int], None] = lambda _: None,
    ) -> str:
        stored = plan.entry.attributes.get(SHA256)
        computed = combined(world.gather(lambda: self._digest(plan, values, False, pause)))
        if stored == computed:
            return "OK"
        if isinstance(stored, bytes) and has_legacy_checksum(plan.form):
            older = world.gather(lambda: self._digest(plan, None, True, pause))
            if stored == combined(older):
                return "OK"
        if not is_strict:
            return "missing" if stored is None else "mismatched"
        with self._explained(plan.name):
            if (stored := plan.entry.attribute(SHA256)) is None:
                raise Refusal(f"its checksum is missing: it has no attribute {SHA256}")
            raise Refusal(
                f"its checksum is mismatched: {SHA256} is {stored.hex()}, "
                f"but the data gives {computed.hex()}"
            )

    def _find(
        self, name: str, kind: str | None, lattice: Lattice | None, is_strict: bool
    ) -> tuple[ReadPlan, Array]:
        entry = self.entry(name)
        with self._explained(name):
            if entry is None:
                raise Refusal("there is no such object")
            if self._shared is not None:
                self._shared.visit(name)
            form, box = entry.form(kind), Box((), ())
            check_time(entry, is_strict and kind is None)
            if form.is_lattice:
                if not isinstance(lattice, Lattice):
                    raise Refusal(
                        f"a {form.kind} needs a `lattice`, with the extents {entry.extents}"
                    )
                if lattice.extents != entry.extents:
                    raise Refusal(f"it has the extents {entry.extents}, not {lattice.extents}")
                box = lattice.part
        return ReadPlan(name, entry, form, box), np.empty(box.shape + form.shape, form.dtype)

    def read(
        self, path: str, *, kind: str | None = None, lattice: Lattice | None = None, **options: Any
    ) -> Reading:
        """Return an object's value, or this rank's box of it, and the status of its checksum.

        Args:
            path: The object, from the root or from the current group.
            kind: The kind to read it as, in place of its attribute `.kind`.
            lattice: The split among the ranks, which a lattice object needs.
            **options: Changes to the file's options for this call, such as `sha256="ignore"`.

        Raises:
            FormatError: The object is missing or damaged, or does not fit `kind` or `lattice`.
        """
        self._agree("read", path, kind, options)
        name, is_strict = self._absolute(path), self._options.of_call(options).sha256 == "check"
        world = lattice.world if isinstance(lattice, Lattice) else self._world
        prepared: list[Any] = []
        world.gather(lambda: prepared.extend(self._find(name, kind, lattice, is_strict)))
        plan, values = prepared
        if plan.form.is_lattice:
            status = self._status(plan, world, values, is_strict)
        else:
            status = world.gather(lambda: self._status(plan, ALONE, values, is_strict))[world.rank]
        return Reading(value_of(plan.form, values), status)

    def stat(self, path: str) -> dict[str, Any] | None:
        """Return an object's `kind`, `time`, `geometry`, `type` and `sha256`, as far as it has
        them.

        The result is None if nothing is at `path`.
        """
        self._agree("stat", path)
        name = self._absolute(path)
        entry = self.entry(name)
        if entry is None or entry.category != DATASET:
            return entry and {"kind": entry.category}
        with self._explained(name):
            digest = entry.attribute(SHA256)
            fields = {"kind": entry.kind, "time": entry.attribute(TIME)}
        fields["geometry"] = list(entry.extents) or "scalar"
        fields |= {"type": self._call(name, "type_name"), "sha256": digest and digest.hex()}
        return {key: value for key, value in fields.items() if value is not None}

    def list(self, path: str = ".") -> list[str]:
        """Return the sorted names in a group, types included. Raise `FormatError` if it is none."""
        self._agree("list", path)
        return [*self._call(self._absolute(path), "links")]


def check_time(entry: ObjectInfo, is_required: bool) -> None:
    """Refuse an object whose attribute `.time` is malformed, or is required and absent."""
    if entry.attribute(TIME) is None and is_required:
        absent = " and no ".join(name for name in (TIME, SHA256) if name not in entry.attributes)
        raise Refusal(f"an attribute is missing: it has no {absent}")
