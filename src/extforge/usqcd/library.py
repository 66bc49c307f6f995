"""This module has the calls into the HDF5 library that both reading and writing make."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import h5py
from h5py import h5f, h5g, h5l, h5o, h5p, h5s

from extforge.usqcd.kinds import Refusal
from extforge.usqcd.lattice import Box
from extforge.usqcd.options import Hdf5Options

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

CHUNK_CACHE_BYTES = 1 << 26
CHUNK_CACHE_SLOTS = 10007

_MAX_SOFT_LINKS = 16
_LIBRARY_ERRORS = (OSError, RuntimeError, ValueError, KeyError, TypeError, OverflowError)
"""h5py raises these, as it has no error class of its own."""


def has_mpi() -> bool:
    """Tell whether h5py was built for MPI-IO."""
    return bool(h5py.get_config().mpi)


def _cause(error: BaseException) -> str:
    """Return the part of the library's message that a user can act on."""
    text = " ".join(str(error.args[-1] if error.args else error).split())
    system = re.search(r"errno = (\d+)", text)
    if "unable to lock file" in text:
        if system and int(system[1]) != errno.EWOULDBLOCK:
            return "HDF5_USE_FILE_LOCKING demands a lock, and its file system has none"
        return "another program has it open"
    if system:
        return os.strerror(int(system[1]))
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    if "file signature not found" in text:
        return "it is not an HDF5 file"
    if cut := re.search(r"truncated file: eof = (\d+).*base_addr = (\d+).*eof = (\d+)", text):
        return f"it is truncated at offset {int(cut[1]) + int(cut[2])}, of {cut[3]} bytes"
    return f"the HDF5 library says: {text:.300}"


@contextmanager
def refusing() -> Iterator[None]:
    """Turn the library's errors into a `Refusal`."""
    try:
        yield
    except _LIBRARY_ERRORS as error:
        raise Refusal(_cause(error)) from error


def access_properties(options: Hdf5Options, comm: "Intracomm | None") -> Any:
    """Return the properties with which a file is opened: those of MPI-IO, given a communicator."""
    access = h5p.create(h5p.FILE_ACCESS)
    # The oldest format whose metadata has checksums. A later one would mark the file as open, and
    # refuse it after a killed job.
    access.set_libver_bounds(h5f.LIBVER_V18, h5f.LIBVER_LATEST)
    access.set_cache(0, CHUNK_CACHE_SLOTS, CHUNK_CACHE_BYTES, 1.0)
    if options.alignment is not None:
        threshold = 1 if options.threshold is None else options.threshold
        access.set_alignment(threshold, options.alignment)
    if comm is not None:
        from mpi4py import MPI

        access.set_fapl_mpio(comm, MPI.INFO_NULL)
    return access


def encoded(name: str) -> bytes:
    """Return an object's name as the library takes it."""
    return name.encode(errors="surrogateescape")


def locate(root: Any, path: str) -> Any:
    """Return the object at an absolute path, or None. Links are followed only inside the file."""
    here = root
    names, followed = encoded(path).split(b"/")[::-1], 0
    while names:
        if (name := names.pop()) in (b"", b"."):
            continue
        if not isinstance(here, h5g.GroupID) or not here.links.exists(name):
            return None
        link = here.links.get_info(name).type
        if link == h5l.TYPE_HARD:
            here = h5o.open(here, name)
            continue
        if link != h5l.TYPE_SOFT:
            raise Refusal("it is behind a link to another file, which is never followed")
        if (followed := followed + 1) > _MAX_SOFT_LINKS:
            raise Refusal("it is behind a loop of soft links")
        target = here.links.get_val(name)
        here = root if target.startswith(b"/") else here
        names += target.split(b"/")[::-1]
    return here


def selection(dataset: Any, box: Box | None) -> tuple[Any, Any]:
    """Return the dataspaces in memory and in the file that select a box, or nothing for None."""
    memory, stored = (
        h5s.create_simple(box.shape if box and box.shape else (1,)),
        dataset.get_space(),
    )
    if box is None:
        memory.select_none()
        stored.select_none()
    elif box.shape:
        stored.select_hyperslab(box.start, box.shape)
    return memory, stored
