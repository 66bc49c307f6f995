"""This module changes a file through the HDF5 library."""

import ctypes
import fcntl
import os
import posixpath
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5f, h5fd, h5g, h5o, h5p, h5s, h5t

from extforge.store.files import sync_descriptor
from extforge.usqcd.checksums import DIGEST_BYTES
from extforge.usqcd.datatypes import committed_types, datatype_of
from extforge.usqcd.entries import KIND, SHA256, TIME
from extforge.usqcd.kinds import Array, Form, Refusal, Shape
from extforge.usqcd.lattice import Box
from extforge.usqcd.library import access_properties, encoded, locate, selection
from extforge.usqcd.options import Hdf5Options

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_OFF = 0
_OPEN_TYPES = 16


def _creation_properties(options: Hdf5Options) -> Any:
    creation = h5p.create(h5p.FILE_CREATE)
    creation.set_obj_track_times(False)
    if options.istoreK is not None:
        # h5py does not wrap this call. Its module leads to the library that it was linked with.
        library = ctypes.PyDLL(h5p.__file__)
        library.H5Pset_istore_k(ctypes.c_int64(creation.id), ctypes.c_uint(options.istoreK))
    return creation


def _defer_metadata(access: Any) -> None:
    cache = access.get_mdc_config()
    cache.evictions_enabled = False
    cache.incr_mode = cache.flash_incr_mode = cache.decr_mode = _OFF
    access.set_mdc_config(cache)


def _has_locks(path: Path) -> bool:
    """Tell whether the file system can lock this file.

    HDF5 forgives only ENOSYS. NFS without its lock daemon gives ENOLCK, and Cray DVS gives 524.
    """
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            fcntl.flock(file, fcntl.LOCK_UN)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return True


def _attach(dataset: Any, name: str, datatype: Any, data: bytes) -> None:
    attribute = h5a.create(dataset, name.encode(), datatype, h5s.create(h5s.SCALAR))
    attribute.write(np.frombuffer(data, np.uint8), datatype)
    attribute.close()


class Output:
    """An output is a file that is open for writing. With MPI-IO all ranks make the same changes."""

    def __init__(
        self, path: Path, is_new: bool, options: Hdf5Options, comm: "Intracomm | None"
    ) -> None:
        access, self._is_shared = access_properties(options, comm), comm is not None
        if not self._is_shared and not _has_locks(path):
            access.set_file_locking(False, True)
        if options.metadata == "deferred":
            _defer_metadata(access)
        if is_new:
            creation = _creation_properties(options)
            self.file = h5f.create(os.fsencode(path), h5f.ACC_TRUNC, creation, access)
        else:
            self.file = h5f.open(os.fsencode(path), h5f.ACC_RDWR, access)
        self._root = h5o.open(self.file, b"/")
        self._datatype = lru_cache(_OPEN_TYPES)(self._committed)

    def is_group(self, name: str) -> bool:
        """Tell whether an absolute path leads to a group."""
        return isinstance(locate(self._root, name), h5g.GroupID)

    def _is_taken(self, name: str) -> bool:
        """Tell whether a name is in use, if only by a link that leads nowhere."""
        parent, leaf = posixpath.split(name)
        group = locate(self._root, parent)
        return not leaf or (isinstance(group, h5g.GroupID) and group.links.exists(encoded(leaf)))

    def missing_groups(self, name: str) -> list[str]:
        """Return the groups that must be made for this one to exist, outermost first."""
        missing = []
        while not self._is_taken(name):
            missing.append(name)
            name = posixpath.dirname(name)
        if not self.is_group(name):
            raise Refusal(f"{name} is not a group")
        return missing[::-1]

    def check_free(self, name: str) -> None:
        """Refuse unless a new object can have this name."""
        if self._is_taken(name):
            raise Refusal("it exists already")
        self.missing_groups(posixpath.dirname(name))

    def make_groups(self, name: str) -> None:
        """Make a group, and those above it that are missing."""
        for missing in self.missing_groups(name):
            creation = h5p.create(h5p.GROUP_CREATE)
            creation.set_obj_track_times(False)
            h5g.create(self.file, encoded(missing), gcpl=creation).close()

    def remove(self, name: str) -> None:
        """Unlink an object or a group, if there is one."""
        if name == "/":
            raise Refusal("the root group cannot be removed")
        if self._is_taken(name):
            self._datatype.cache_clear()
            self._root.unlink(encoded(name))

    def _committed(self, form: Form) -> Any:
        """Return a form's datatype, committed at the root unless something else has its name."""
        datatype = datatype_of(form)
        for name, part in committed_types(form).items():
            datatype = datatype_of(part)
            if not self._is_taken(f"/{name}"):
                datatype.commit(self.file, name.encode())
            elif isinstance(found := locate(self._root, name), h5t.TypeID) and found == datatype:
                datatype = found
        return datatype

    def create(self, name: str, form: Form, extents: Shape, chunk: Shape | None) -> Any:
        """Make and return a dataset that has no values or attributes yet."""
        self.make_groups(posixpath.dirname(name))
        creation = h5p.create(h5p.DATASET_CREATE)
        creation.set_obj_track_times(False)
        creation.set_fill_time(h5d.FILL_TIME_NEVER)
        if not extents:
            creation.set_alloc_time(h5d.ALLOC_TIME_EARLY)
        if chunk is not None:
            creation.set_chunk(chunk)
        space = h5s.create_simple(extents) if extents else h5s.create(h5s.SCALAR)
        return h5d.create(self.file, encoded(name), self._datatype(form), space, creation)

    @staticmethod
    def put(dataset: Any, piece: Box | None, stored: Array, is_collective: bool = False) -> None:
        """Write scalars that are already in the stored byte order."""
        transfer = h5p.create(h5p.DATASET_XFER)
        if is_collective:
            transfer.set_dxpl_mpio(h5fd.MPIO_COLLECTIVE)
        dataset.write(*selection(dataset, piece), stored, dataset.get_type(), transfer)

    def finish(self, dataset: Any, kind: str, time: int, digest: bytes) -> None:
        """Give a dataset the convention's three attributes, and close it."""
        text = kind.encode() + b"\0"
        _attach(dataset, KIND, datatype_of(Form("String", 1, (len(text),))), text)
        _attach(dataset, SHA256, h5t.array_create(h5t.STD_U8BE, (DIGEST_BYTES,)), digest)
        _attach(dataset, TIME, h5t.STD_I64BE, time.to_bytes(8, signed=True))
        dataset.close()

    def abandon(self, name: str, dataset: Any) -> None:
        """Take away what a failed write has left."""
        self.remove(name)
        if dataset is not None:
            dataset.close()

    @property
    def end(self) -> int | None:
        """The end is the number of bytes that the library has used. MPI-IO does not tell it."""
        return None if self._is_shared else int(self.file.get_filesize())

    def flush(self) -> None:
        """Put all that was written on the disk. MPI-IO's flush syncs by itself."""
        h5f.flush(self.file, h5f.SCOPE_GLOBAL)
        if not self._is_shared:
            sync_descriptor(self.file.get_vfd_handle())

    def close(self) -> None:
        """Close the file and every object in it."""
        h5py.File(self.file).close()
