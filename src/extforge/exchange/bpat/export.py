"""This module writes a store's dimensions, products and d2 as BPAT, and describes a BPAT file."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from numpy.typing import ArrayLike

from extforge.errors import FormatError
from extforge.exchange.base import Export, Facts, Source
from extforge.exchange.bpat.tensors import VERSIONS, opened, write_tensors
from extforge.progress import ProgressCallback
from extforge.records.matrices import dimension_table, dimensions, matrices

LAYOUT_VERSION = 1
KINDS = ("hopf", "product", "d2")
_TENSORS_LISTED = 1000


def _tensors(job: Export, skipped: list[str]) -> Iterator[ArrayLike]:
    saved, module = job.saved, job.saved.module
    yield [LAYOUT_VERSION, module.prime, module.bottom]
    found = dimensions(saved)
    yield (table := dimension_table(saved, found))
    # The classes in filtration 1 lie about a power of 2 apart.
    total = len(saved.map_arrays) + len(table).bit_length()
    families = groupby(matrices(saved, found, skipped), lambda matrix: (matrix.kind, matrix.name))
    for done, (_, members) in enumerate(families):
        job.advance(done, total)
        family = list(members)
        first = family[0]
        yield [KINDS.index(first.kind), first.shift.n, first.shift.s, *first.multiplier]
        yield [(matrix.source.n, matrix.source.s) for matrix in family]
        yield from (matrix.entries for matrix in family)


def export(job: Export) -> list[str]:
    """Write the tensors as a V1 file, and return a line for each thing that was left out."""
    skipped: list[str] = []
    with job.path.open("wb") as file:
        write_tensors(file, _tensors(job, skipped), VERSIONS["v1"])
    return skipped


def inspect(path: Path, advance: ProgressCallback) -> Facts:
    """Verify every CRC of a file, and list its first tensors."""
    with opened(path) as reader:
        version, listed, values = reader.version, [], 0
        for tensor in reader.tensors():
            advance(tensor.offset, reader.size)
            reader.verify(tensor, lambda offset: advance(offset, reader.size))
            values += tensor.value_bytes // version.dtype.itemsize
            if tensor.number < _TENSORS_LISTED:
                shape = list(tensor.shape)
                listed.append({"tensor": tensor.number, "offset": tensor.offset, "shape": shape})
    return {
        "format": "bpat",
        "version": version.name,
        "type": version.dtype.name,
        "bytes": reader.size,
        "tensor_count": reader.count,
        "values": values,
        "checksums": "all right" if version.crc_bytes else "none in this version",
        "tensors" if len(listed) == reader.count else "first_tensors": listed,
    }


def open_source(path: Path) -> Source:
    """Refuse to import a BPAT file."""
    raise FormatError(path, None, "a BPAT file holds tensors and no resolution to import")
