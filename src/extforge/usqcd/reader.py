"""Reading objects, with their attributes checked."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from extforge.mpi.world import World
from extforge.usqcd.background_hash import Overlap
from extforge.usqcd.checksums import Checksum, combined, has_legacy_checksum
from extforge.usqcd.entries import DATASET, GROUP, SHA256, TIME, Entry
from extforge.usqcd.handle import Handle
from extforge.usqcd.kinds import Array, Form, Refusal, value_of
from extforge.usqcd.lattice import ALONE, Box, Lattice, Ranks, world_of
from extforge.usqcd.options import Options
from extforge.usqcd.sandbox_client import Isolated

if TYPE_CHECKING:
    from extforge.usqcd.contents import Contents


class Reading(NamedTuple):
    value: Any
    status: str
    """Of the checksum: `OK`, `missing` or `mismatched`."""


class Found(NamedTuple):
    name: str
    entry: Entry
    form: Form
    box: Box
    """The part that this rank reads."""


class Reader(Handle):
    """An HDF5 file in the USQCD conventions, open for reading.

    With the method `posix` each rank reads by itself, and only a lattice read is collective. With
    `phdf5` every call is.
    """

    def __init__(self, path: str | os.PathLike[str], *, comm: Ranks = None, **options: Any) -> None:
        checked = Options.of_file(options)
        super().__init__(path, checked, world_of(comm) if checked.is_parallel else ALONE)
        self._shared: Contents | None = None
        self._last: tuple[str | None, Entry | None] = None, None
        self._world.gather(self._open)
        try:
            self._ask(None, "root_address")
            if self._world.size > 1:
                self._world.gather(self._open_together)
        except BaseException:
            self._file.close()
            raise

    def _open(self) -> None:
        with self._explained(None):
            self._file = Isolated(self.path, self._options)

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

    def _ask(self, name: str | None, question: str) -> Any:
        def ask() -> Any:
            with self._explained(name):
                return self._file.ask(question, *filter(None, [name]))

        return self._world.from_root(ask)

    def entry(self, name: str) -> Entry | None:
        """For this package: what the file says at an absolute path."""
        if self._last[0] != name:
            self._last = name, self._ask(name, "describe")
        return self._last[1]

    def _is_group(self, name: str) -> bool:
        entry = self.entry(name)
        return entry is not None and entry.category == GROUP

    def _fetch(self, found: Found, piece: Box) -> Array:
        if self._shared is None:
            scalars: Array = self._file.ask("read", found.name, found.form, piece)
            return scalars
        return self._shared.read(found.name, found.form, piece)

    def _converted(self, found: Found, values: Array | None) -> Iterator[tuple[Box, Array]]:
        _, entry, form, box = found
        for piece in box.pieces(form.size, entry.chunk):
            scalars = self._fetch(found, piece)
            if values is not None:
                values[piece.within(box)] = scalars.view(form.dtype).reshape(
                    piece.shape + form.shape
                )
            yield piece, scalars

    def _plain(self, found: Found, values: Array | None) -> Iterator[tuple[Box, Array]]:
        """Plain numbers that lie in one run are read without the library, straight into place."""
        _, entry, form, span = found
        scalar, unit, done = form.scalar, form.size, 0
        if not form.is_lattice:
            span, unit = Box.whole((unit // form.width,)), form.width
        for piece in span.pieces(unit):
            count = piece.volume * unit // form.width
            room = (
                np.empty(count, scalar) if values is None else form.scalars(values)[done:][:count]
            )
            done += count
            if (first := piece.run_in(entry.extents or span.shape)) is None:
                room[:] = self._fetch(found, piece)
            else:
                self._file.read_into(room, (entry.offset or 0) + first * unit)
                room[:] = room.view(f"{entry.structure.order}{scalar.char}")
            yield piece, room

    def _digest(
        self, found: Found, values: Array | None, is_legacy: bool, pause: Callable[[int], None]
    ) -> bytes:
        """Of this rank's part, which is put into `values` on the way."""
        name, entry, form, box = found
        is_plain = entry.offset is not None and entry.structure.order and self._shared is None
        total = Checksum(form, box, is_legacy)
        with self._explained(name), Overlap(box.volume * form.size) as overlap:
            for piece, scalars in (self._plain if is_plain else self._converted)(found, values):
                overlap.do(partial(total.add, piece, scalars))
                pause(0 if is_legacy else scalars.nbytes)
        return total.digest()

    def _status(
        self,
        found: Found,
        world: World,
        values: Array | None,
        is_strict: bool,
        pause: Callable[[int], None] = lambda _: None,
    ) -> str:
        stored = found.entry.attributes.get(SHA256)
        computed = combined(world.gather(lambda: self._digest(found, values, False, pause)))
        if stored == computed:
            return "OK"
        if isinstance(stored, bytes) and has_legacy_checksum(found.form):
            older = world.gather(lambda: self._digest(found, None, True, pause))
            if stored == combined(older):
                return "OK"
        if not is_strict:
            return "missing" if stored is None else "mismatched"
        with self._explained(found.name):
            if (stored := found.entry.attribute(SHA256)) is None:
                raise Refusal(f"its checksum is missing: it has no attribute {SHA256}")
            raise Refusal(
                f"its checksum is mismatched: {SHA256} is {stored.hex()}, "
                f"but the data gives {computed.hex()}"
            )

    def _find(
        self, name: str, kind: str | None, lattice: Lattice | None, is_strict: bool
    ) -> tuple[Found, Array]:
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
        return Found(name, entry, form, box), np.empty(box.shape + form.shape, form.dtype)

    def read(
        self, path: str, *, kind: str | None = None, lattice: Lattice | None = None, **options: Any
    ) -> Reading:
        """An object's value, or this rank's box of it, and the status of its checksum."""
        self._agree("read", path, kind, options)
        name, is_strict = self._absolute(path), self._options.of_call(options).sha256 == "check"
        world = lattice.world if isinstance(lattice, Lattice) else self._world
        prepared: list[Any] = []
        world.gather(lambda: prepared.extend(self._find(name, kind, lattice, is_strict)))
        found, values = prepared
        if found.form.is_lattice:
            status = self._status(found, world, values, is_strict)
        else:
            status = world.gather(lambda: self._status(found, ALONE, values, is_strict))[world.rank]
        return Reading(value_of(found.form, values), status)

    def stat(self, path: str) -> dict[str, Any] | None:
        """An object's `kind`, and those of `time`, `geometry`, `type` and `sha256` that it has."""
        self._agree("stat", path)
        name = self._absolute(path)
        entry = self.entry(name)
        if entry is None or entry.category != DATASET:
            return entry and {"kind": entry.category}
        with self._explained(name):
            digest = entry.attribute(SHA256)
            fields = {"kind": entry.kind, "time": entry.attribute(TIME)}
        fields["geometry"] = list(entry.extents) or "scalar"
        fields |= {"type": self._ask(name, "type_name"), "sha256": digest and digest.hex()}
        return {key: value for key, value in fields.items() if value is not None}

    def list(self, path: str = ".") -> list[str]:
        """The names in a group in increasing order, with those of committed types."""
        self._agree("list", path)
        return [*self._ask(self._absolute(path), "links")]


def check_time(entry: Entry, is_required: bool) -> None:
    if entry.attribute(TIME) is None and is_required:
        absent = " and no ".join(name for name in (TIME, SHA256) if name not in entry.attributes)
        raise Refusal(f"an attribute is missing: it has no {absent}")
