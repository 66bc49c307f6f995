"""This module makes the `zarr.json` documents of groups and arrays."""

import json
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from extforge.store.shards import SIDE

METADATA = "zarr.json"
VARIABLE_BYTES = "bytes"

Document = dict[str, Any]


def encode(document: Document) -> bytes:
    """Return the bytes of a document's file."""
    # Keys keep their order: that of `gens` fixes the module's basis.
    return json.dumps(document, indent=2).encode()


def group_document(attributes: Mapping[str, Any]) -> Document:
    """Return the document of a group with these attributes."""
    return {"zarr_format": 3, "node_type": "group", "attributes": dict(attributes)}


def array_document(
    dtype: str,
    shape: Sequence[int],
    chunks: Sequence[int],
    axes: Sequence[str],
    zstd_level: int | None,
) -> Document:
    """Return what zarr-python writes for a compressed array, or with no level a sharded one."""
    # Importing zarr takes longer than a small run, and readers never need it.
    import zarr
    from zarr.codecs import Crc32cCodec, ZstdCodec
    from zarr.dtype import VariableLengthBytes

    compressors = [] if zstd_level is None else [ZstdCodec(level=zstd_level)]
    files: dict[str, Any] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", zarr.errors.UnstableSpecificationWarning)
        zarr.create_array(
            files,
            shape=tuple(shape),
            dtype=VariableLengthBytes() if dtype == VARIABLE_BYTES else dtype,
            chunks=tuple(chunks),
            shards=(SIDE,) * len(shape) if zstd_level is None else None,
            compressors=[*compressors, Crc32cCodec()],
            dimension_names=tuple(axes),
            zarr_format=3,
        )
    document: Document = json.loads(files[METADATA].to_bytes())
    return document


@cache
def shard_array_document(*shape: int) -> Document:
    """Return the document of an array of records with this shape."""
    axes = ("stem", "filtration", "generator")[: len(shape)]
    return array_document(VARIABLE_BYTES, shape, [1] * len(shape), axes, None)


def ancestors(path: str) -> list[str]:
    """Return the paths of the groups above a node, without the root."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]
