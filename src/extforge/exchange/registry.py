"""This module tells the formats apart, and imports each one when it is first used."""

import re
from importlib import import_module
from pathlib import Path
from types import ModuleType

from extforge.errors import FormatError
from extforge.exchange.inputs import reading
from extforge.store.checkpoint import CHECKPOINT
from extforge.store.keys import SHARD_KINDS
from extforge.store.metadata import METADATA

_READERS = {
    "extforge": "native",
    "hdf5": "archive.source",
    "bpat": "bpat.export",
    "bruner": "bruner.source",
    "sseq-saves": "sseq.saves",
    "sseq-zarr": "sseq.zarr_source",
}
_WRITERS = {
    "hdf5": "archive.export",
    "bpat": "bpat.export",
    "bruner": "bruner.export",
    "sseq": "sseq.zarr_export",
}
EXPORT_FORMATS = tuple(_WRITERS)

BRUNER_FILE = re.compile(r"h?diff\.(\d{1,6})", re.IGNORECASE | re.ASCII)
_SAVE_FOLDERS = {f"{kind}s" for kind in (*SHARD_KINDS, "res_qi", "nassau_qi")}
_SAVE_FILE = re.compile(r"\d+_-?\d+_[a-z_0-9]+(\.zst)?")
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_PACKED_MAGICS = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd")
"""Files of gzip, zip and zstd begin with these."""


def _folder_format(path: Path) -> str:
    names = {child.name for child in path.iterdir()}
    if CHECKPOINT in names:
        return "extforge"
    if METADATA in names:
        return "sseq-zarr"
    if names & _SAVE_FOLDERS:
        return "sseq-saves"
    if any(map(BRUNER_FILE.fullmatch, names)):
        return "bruner"
    cause = f"it has no {METADATA}, no folder of an sseq save such as differentials, and no hDiff.0"
    raise FormatError(path, None, f"the folder is in no format that extforge knows: {cause}")


def _file_format(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(len(_HDF5_MAGIC))
        if head.startswith((b"bpat", b"BPAT")):
            return "bpat"
        # HDF5 may begin after a user block, whose size is a power of 2.
        offset, found = 256, head
        while found:
            if found == _HDF5_MAGIC:
                return "hdf5"
            file.seek(offset := 2 * offset)
            found = file.read(len(_HDF5_MAGIC))
    if BRUNER_FILE.fullmatch(path.name):
        return "bruner"
    if _SAVE_FILE.fullmatch(path.name):
        return "sseq-saves"
    what = f"it begins with {head!r}" if head else "it is empty"
    if head.startswith(_PACKED_MAGICS):
        what = "it is compressed, so unpack it first"
    raise FormatError(path, 0, f"it is no HDF5, BPAT, hDiff or sseq file: {what}")


def format_of(path: Path) -> str:
    """Tell the format from a file's magic bytes or name, or from the names in a folder."""
    with reading(path):
        path.stat()
        if not (path.is_dir() or path.is_file()):
            raise FormatError(path, None, "it is neither a file nor a folder")
        return _folder_format(path) if path.is_dir() else _file_format(path)


def reader_of(format: str) -> ModuleType:
    """Return the module that has a format's `open_source` and `inspect`."""
    return import_module(f"extforge.exchange.{_READERS[format]}")


def writer_of(format: str) -> ModuleType:
    """Return the module that has a format's `export`."""
    return import_module(f"extforge.exchange.{_WRITERS[format]}")
