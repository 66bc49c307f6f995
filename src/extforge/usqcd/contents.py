"""This module asks the HDF5 library about a file, and gives its answers as plain data."""

import math
import os
import sys
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5f, h5g, h5i, h5l, h5o, h5p, h5s, h5t

from extforge.usqcd.checksums import DIGEST_BYTES
from extforge.usqcd.datatypes import datatype_of, structure_of
from extforge.usqcd.entries import DATASET, DATATYPE, GROUP, KIND, SHA256, TIME, ObjectInfo
from extforge.usqcd.kinds import Array, Form, Refusal, Shape
from extforge.usqcd.lattice import Box
from extforge.usqcd.library import (
    CHUNK_CACHE_BYTES,
    CHUNK_CACHE_SLOTS,
    access_properties,
    encoded,
    locate,
    refusing,
    selection,
)
from extforge.usqcd.options import Hdf5Options

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_NATIVE = "<" if sys.byteorder == "little" else ">"
_MAX_ATTRIBUTE_BYTES = 256
_MAX_INFLATION = 1032
"""Deflate cannot compress by a greater ratio than this."""
_EXPECTED = {
    KIND: "one short string",
    TIME: "one 64-bit integer",
    SHA256: f"an array of {DIGEST_BYTES} bytes",
}


def _attribute(dataset: Any, name: str) -> Any:
    attribute = h5a.open(dataset, name.encode())
    datatype, space = attribute.get_type(), attribute.get_space()
    size, is_scalar = datatype.get_size(), space.get_simple_extent_type() == h5s.SCALAR
    family = datatype.get_class()
    if name == KIND and is_scalar and family == h5t.STRING and size <= _MAX_ATTRIBUTE_BYTES:
        if datatype.is_variable_str():
            attribute.read(text := np.zeros((), attribute.dtype))
        else:
            attribute.read(text := np.zeros((), f"S{size}"), datatype)
        return bytes(text.item()).partition(b"\0")[0].decode(errors="replace")
    if name == TIME and is_scalar and (family, size) == (h5t.INTEGER, 8):
        attribute.read(time := np.zeros((), np.int64), h5t.NATIVE_INT64)
        return int(time)
    if name == SHA256 and size * space.get_simple_extent_npoints() == DIGEST_BYTES:
        part = datatype.get_super() if family == h5t.ARRAY else datatype
        if (part.get_class(), part.get_size()) == (h5t.INTEGER, 1):
            attribute.read(digest := np.zeros(DIGEST_BYTES, np.uint8), datatype)
            return digest.tobytes()
    return Refusal(f"its attribute {name} is not {_EXPECTED[name]}")


class Contents:
    """The contents of a file are what the library reads from it, in the sandbox or with MPI-IO."""

    @refusing()
    def __init__(self, path: str, options: Hdf5Options, comm: "Intracomm | None" = None) -> None:
        access = access_properties(options, comm)
        # A lock would shut out a writer, and some cluster file systems have none.
        access.set_file_locking(False, True)
        self._file = h5f.open(os.fsencode(path), h5f.ACC_RDONLY, access)
        self._root = h5o.open(self._file, b"/")
        self._size = os.stat(path).st_size  # noqa: PTH116 (it is a string)
        self._last: tuple[str | None, Any] = None, None

    def close(self) -> None:
        """Close the file and every object in it."""
        h5py.File(self._file).close()

    @refusing()
    def visit(self, path: str) -> Any:
        """Open an object in place of the last. With MPI-IO, closing a dataset is collective."""
        if self._last[0] != path:
            before, self._last = self._last[1], (None, None)
            if isinstance(before, h5d.DatasetID):
                before.close()
            self._last = path, locate(self._root, path)
        return self._last[1]

    def describe(self, path: str) -> ObjectInfo | None:
        """Return what the file says of the object at a path, or None if there is none."""
        found = self.visit(path)
        if not isinstance(found, h5d.DatasetID):
            category = GROUP if isinstance(found, h5g.GroupID) else DATATYPE
            return None if found is None else ObjectInfo(category, {})
        names = (name for name in _EXPECTED if h5a.exists(found, name.encode()))
        attributes = {name: _attribute(found, name) for name in names}
        datatype = found.get_type()
        entry = ObjectInfo(DATASET, attributes, structure_of(datatype))
        creation = found.get_create_plist()
        layout, outside = creation.get_layout(), "its data is in other files, which are never read"
        # Even the extents of a virtual dataset would open those.
        if layout == h5d.VIRTUAL:
            raise Refusal(outside)
        space = found.get_space()
        entry = entry._replace(extents=space.shape or ())
        size = space.get_simple_extent_npoints() * datatype.get_size()
        stored = found.get_storage_size()
        if creation.get_external_count():
            return entry._replace(obstacle=outside)
        if not size:
            return entry._replace(obstacle="its dataspace is empty")
        inflation = _MAX_INFLATION if creation.get_nfilters() else 1
        if size > inflation * min(stored, self._size) or math.prod(entry.extents) > size:
            held = min(stored, self._size)
            return entry._replace(obstacle=f"it has {size} bytes, of which the file holds {held}")
        if layout == h5d.CHUNKED:
            return self._chunked(path, entry, creation.get_chunk(), inflation > 1)
        return entry._replace(offset=found.get_offset())

    def _chunked(self, path: str, entry: ObjectInfo, chunk: Shape, is_filtered: bool) -> ObjectInfo:
        dataset = self.visit(path)
        count = math.prod(-(-a // b) for a, b in zip(entry.extents, chunk, strict=True))
        if (found := dataset.get_num_chunks()) != count:
            return entry._replace(obstacle=f"it has {count} chunks, and the file holds {found}")
        size = math.prod(chunk) * dataset.get_type().get_size()
        if is_filtered and size > CHUNK_CACHE_BYTES:
            # Or else the chunk would be inflated again for each piece.
            access = h5p.create(h5p.DATASET_ACCESS)
            access.set_chunk_cache(CHUNK_CACHE_SLOTS, size, 1.0)
            dataset.close()
            self._last = path, h5d.open(self._file, encoded(path), access)
        return entry._replace(chunk=chunk)

    def type_name(self, path: str) -> str | None:
        """Return the name of a dataset's committed type, `real` for a big-endian float, or None."""
        datatype = self.visit(path).get_type()
        if datatype.get_class() == h5t.FLOAT and datatype.get_order() == h5t.ORDER_BE:
            return "real"
        name = h5i.get_name(datatype) if datatype.committed() else None
        return name.decode(errors="surrogateescape") if name else None

    def links(self, path: str) -> dict[str, int | None]:
        """Return a group's names in order, each with its object's address if its link is hard."""
        group, links = self.visit(path), dict[bytes, int | None]()
        if not isinstance(group, h5g.GroupID):
            raise Refusal("there is no such group")

        def note(name: bytes, link: Any) -> None:
            links[name] = link.u if link.type == h5l.TYPE_HARD else None

        group.links.iterate(note, info=True)
        return {name.decode(errors="surrogateescape"): links[name] for name in sorted(links)}

    def root_address(self) -> int:
        """Return the address of the root group in the file."""
        return int(h5o.get_info(self.visit("/")).addr)

    def has_checksums(self) -> bool:
        """Tell whether the file's metadata is in a format that has checksums."""
        return bool(self._file.get_create_plist().get_version()[0] >= 2)

    @refusing()
    def read(self, path: str, form: Form, box: Box) -> Array:
        """Return the scalars in a box of a dataset, in this machine's byte order."""
        dataset = self.visit(path)
        scalars = np.empty(box.volume * form.size // form.width, form.scalar)
        datatype = dataset.get_type() if form.leaf == "string" else datatype_of(form, _NATIVE)
        dataset.read(*selection(dataset, box), scalars, datatype)
        return scalars
