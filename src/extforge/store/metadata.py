"""This module makes the `zarr.json` documents of groups and arrays."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from extforge.store.shards import SIDE

METADATA = "zarr.json"
VARIABLE_BYTES = "bytes"

Document = dict[str, Any]

_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
_CHECKSUM = {"name": "crc32c"}
_DATA_TYPES: dict[str, tuple[str, str | int, Document]] = {
    VARIABLE_BYTES: ("variable_length_bytes", "", {"name": "vlen-bytes", "configuration": {}}),
    "u1": ("uint8", 0, {"name": "bytes"}),
    "<i8": ("int64", 0, _LITTLE_ENDIAN),
}
"""For each type, Zarr's name, the fill value, and the codec that turns elements into bytes."""


def encode(document: Document) -> bytes:
    """Return the bytes of a document's file."""
    # Keys keep their order: that of `gens` fixes the module's basis.
    return json.dumps(document, indent=2).encode()


def group_document(attributes: Mapping[str, Any]) -> Document:
    """Return the document of a group with these attributes."""
    return {"zarr_format": 3, "node_type": "group", "attributes": dict(attributes)}


def _configured(name: str, **configuration: Any) -> Document:
    return {"name": name, "configuration": configuration}


def array_document(
    dtype: str,
    shape: Sequence[int],
    chunks: Sequence[int],
    axes: Sequence[str],
    zstd_level: int | None,
) -> Document:
    """Return the document of a compressed array, or with no level of a sharded one.

    It is what zarr-python writes, but importing that takes longer than a small run's work.
    """
    data_type, fill_value, to_bytes = _DATA_TYPES[dtype]
    if zstd_level is None:
        sharding = _configured(
            "sharding_indexed",
            chunk_shape=list(chunks),
            codecs=[to_bytes, _CHECKSUM],
            index_codecs=[_LITTLE_ENDIAN, _CHECKSUM],
            index_location="end",
        )
        chunks, codecs = [SIDE] * len(shape), [sharding]
    else:
        codecs = [to_bytes, _configured("zstd", level=zstd_level, checksum=False), _CHECKSUM]
    return {
        "shape": list(map(int, shape)),
        "data_type": data_type,
        "chunk_grid": _configured("regular", chunk_shape=list(map(int, chunks))),
        "chunk_key_encoding": _configured("default", separator="/"),
        "fill_value": fill_value,
        "codecs": codecs,
        "attributes": {},
        "dimension_names": list(axes),
        "zarr_format": 3,
        "node_type": "array",
        "storage_transformers": [],
    }


@cache
def shard_array_document(*shape: int) -> Document:
    """Return the document of an array of records with this shape."""
    axes = ("stem", "filtration", "generator")[: len(shape)]
    return array_document(VARIABLE_BYTES, shape, [1] * len(shape), axes, None)


def ancestors(path: str) -> list[str]:
    """Return the paths of the groups above a node, without the root."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]
