import json
import warnings

import pytest
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.dtype import VariableLengthBytes

from extforge.store.metadata import VARIABLE_BYTES, array_document


@pytest.mark.parametrize(
    ("dtype", "shape", "chunks", "level"),
    [
        (VARIABLE_BYTES, (4096, 1024), (1, 1), None),
        (VARIABLE_BYTES, (8192, 1024, 256), (1, 1, 1), None),
        (VARIABLE_BYTES, (70,), (9,), 3),
        ("u1", (100, 24), (7, 24), 19),
        ("<i8", (5,), (5,), 1),
    ],
)
def test_an_array_has_the_document_that_zarr_gives_it(dtype, shape, chunks, level, tmp_path):
    axes = tuple("abc"[: len(shape)])
    with warnings.catch_warnings(action="ignore"):
        zarr.create_array(
            tmp_path,
            shape=shape,
            dtype=VariableLengthBytes() if dtype == VARIABLE_BYTES else dtype,
            chunks=chunks,
            shards=None if level else (8,) * len(shape),
            compressors=[*([ZstdCodec(level=level)] if level else []), Crc32cCodec()],
            dimension_names=axes,
        )
    theirs = json.loads((tmp_path / "zarr.json").read_text())
    assert array_document(dtype, shape, chunks, axes, level) == theirs
