import os
import random
import struct
import threading
import zlib

import numpy as np
import pytest
from sseq_files import mutated
from support import memory_below, shared

import extforge
from extforge import ExtforgeError, FormatError, bpat

LAYOUTS = {
    "v0": (b"bpat", "B", "Q", "d"),
    "v1": (b"BPATv1\0\0", "Q", "Q", "d"),
    "v1-micro": (b"BPATv1m\0", "I", "I", "f"),
}
TENSORS = [np.arange(6.0).reshape(2, 3), np.float64(-2.5), np.zeros((3, 0, 2)), np.ones((1, 4))]


def plain_bytes(tensors, version):
    """Straight from the layout, with every byte summed twice."""
    magic, count, size, value = LAYOUTS[version]

    def sealed(data):
        return data if version == "v0" else data + struct.pack("<I", zlib.crc32(data))

    records = (
        struct.pack(f"<{1 + t.ndim}{size}{t.size}{value}", t.ndim, *t.shape, *t.ravel().tolist())
        for t in map(np.asarray, tensors)
    )
    return sealed(magic + struct.pack(f"<{count}", len(tensors)) + b"".join(map(sealed, records)))


@pytest.mark.parametrize("version", LAYOUTS)
def test_files_are_as_the_layout_says(version, tmp_path):
    rng, path = np.random.default_rng(1), tmp_path / "t.bpat"
    several_blocks = rng.integers(-99, 99, (700, 500)).T
    for tensors in ([], TENSORS, [several_blocks, np.array([True, False]), np.ones(3, ">f4")]):
        bpat.write(path, iter(tensors), version, overwrite=True)
        assert path.read_bytes() == plain_bytes(tensors, version)
        assert bpat.version(path) == version
        found = list(bpat.read(path))
        assert all(np.array_equal(*pair) for pair in zip(found, tensors, strict=True))


def test_the_samples_are_written_back_byte_for_byte(tmp_path):
    samples = sorted(shared("data/bpat").iterdir())
    assert len(samples) == 6
    for sample in samples:
        bpat.write(tmp_path / sample.name, bpat.read(sample), bpat.version(sample))
        assert (tmp_path / sample.name).read_bytes() == sample.read_bytes()
    facts = extforge.inspect_file(shared("data/bpat/transformer_model.bpat"))
    assert (facts["version"], facts["tensor_count"], facts["values"]) == ("v1", 44, 1920)


@pytest.mark.parametrize(
    ("tensors", "version", "words"),
    [
        ([[1]] * 256, "v0", "at most 255 tensors"),
        ([[2**53 + 1]], "v1", "would be rounded"),
        ([[0], [-(2**24) - 1]], "v1-micro", "tensor 1 has an integer past"),
        ([[1e300]], "v1-micro", "too large for float32"),
        ([np.zeros((0, 1 << 32))], "v1-micro", "too large for v1-micro"),
        ([[1j]], "v1", "real numbers"),
        (np.ones((2, 2)), "v1", "a list of tensors"),
        ([], "v2", "one of v0, v1, v1-micro"),
    ],
)
def test_what_a_version_cannot_hold_is_refused(tensors, version, words, tmp_path):
    with pytest.raises(ExtforgeError, match=words):
        bpat.write(tmp_path / "t.bpat", tensors, version)
    assert not list(tmp_path.iterdir())


def test_a_link_stays_a_link_and_a_pipe_is_written_to(tmp_path):
    (link := tmp_path / "link").symlink_to("t.bpat")
    bpat.write(link, TENSORS)
    with pytest.raises(ExtforgeError, match="exists"):
        bpat.write(link, [])
    os.mkfifo(pipe := tmp_path / "pipe")
    (writer := threading.Thread(target=bpat.write, args=(pipe, iter(TENSORS)))).start()
    assert pipe.read_bytes() == link.read_bytes() == plain_bytes(TENSORS, "v1")
    writer.join()
    assert link.is_symlink()
    with pytest.raises(FormatError, match="not a regular file"):
        bpat.version(pipe)


@pytest.mark.parametrize(
    ("at", "data", "offset", "words"),
    [
        (0, b"BPATv2", 0, "no BPAT file"),
        (8, struct.pack("<Q", 1 << 60), 8, "cannot fit"),
        (16, struct.pack("<Q", 1 << 40), 16, "has rank"),
        (24, struct.pack("<QQ", 1 << 33, 1 << 33), 16, "overflows"),
        (24, struct.pack("<QQ", 0, 1 << 63), 16, "overflows"),
        (24, struct.pack("<Q", 1 << 30), 16, "would end at offset"),
        (41, b"\1", 16, "the CRC of tensor 0"),
        (92, b"\1", 92, "the CRC of the file"),
        (96, b"\0", 96, "1 byte.s. follow"),
    ],
)
def test_damage_is_named_with_its_offset(at, data, offset, words, tmp_path):
    good, path = plain_bytes(TENSORS[:1], "v1"), tmp_path / "t.bpat"
    path.write_bytes(good[:at] + data + good[at + len(data) :])
    for read in (lambda: list(bpat.read(path)), lambda: extforge.inspect_file(path)):
        with pytest.raises(FormatError, match=f"t.bpat, at offset {offset}: .*{words}"):
            read()


@pytest.mark.parametrize("version", LAYOUTS)
def test_mutated_files_give_their_values_or_a_message(version, tmp_path):
    rng, good, path = random.Random(version), plain_bytes(TENSORS, version), tmp_path / "t.bpat"
    messages = []
    for data in [*(mutated(rng, good) for _ in range(400)), *(good[:n] for n in range(len(good)))]:
        path.write_bytes(data)
        try:
            with memory_below(1 << 21):
                found = list(bpat.read(path))
        except FormatError as error:
            messages.append(str(error))
        else:
            # Only V0 has no checksum.
            assert plain_bytes(found, "v0") == data
    assert len(messages) > 400
    assert all(message.startswith(f"{path}, at offset ") for message in messages)


def exported(store, tmp_path):
    """The dimensions by (n, s), and each operation's rows as the tables print them."""
    assert extforge.export_store(store, tmp_path / "out.bpat", overwrite=True) == []
    tensors = (tensor.astype(int) for tensor in bpat.read(tmp_path / "out.bpat"))
    (layout, _, bottom), operations = next(tensors), {}
    assert layout == 1
    dimensions = {(n + bottom, s): dim for (n, s), dim in np.ndenumerate(next(tensors))}
    for header in tensors:
        rows = operations[tuple(header)] = set()
        for n, s in next(tensors):
            for i, row in enumerate(next(tensors)):
                end = f"x_{n + header[1]}_{s + header[2]}"
                terms = [f"{f'{c} ' * int(c > 1)}{end}_{j}" for j, c in enumerate(row) if c]
                rows |= {(f"x_{n}_{s}_{i}", " + ".join(terms))} if terms else set()
    return dimensions, operations


def known(table, left=None):
    return {row[-2:] for row in table if row[-1] != "?" and left in (None, row[0])}


def test_an_export_holds_the_table_the_products_and_d2(tmp_path):
    ext = extforge.resolve("S_2", max_t=30, store=tmp_path / "s")
    by, d2, hopf = known(ext.products("x_15_5_1", save_maps=True)), known(ext.d2()), ext.products()
    dimensions, operations = exported(tmp_path / "s", tmp_path)
    assert dimensions == {p: ext.dimension(*p) if ext.is_computed(*p) else -1 for p in dimensions}
    assert ext.table().items() <= dimensions.items()
    expected = {(0, n, 1, 1): known(hopf, f"x_{n}_1_0") for n in (0, 1, 3, 7, 15)}
    assert list(operations.items()) == [*expected.items(), ((1, 15, 5, 0, 1), by), ((2, -1, 2), d2)]
    assert ("x_15_1_0", "x_14_3_0") in d2


def test_an_export_of_a_module_holds_the_multiples_of_its_generators(tmp_path):
    ext = extforge.resolve("C3[-2]", stem=24, store=tmp_path / "m")
    products = {
        (left, image)
        for left, x, image in ext.products(all=True, save_maps=True)
        if x == "x_-2_0_0"
    }
    dimensions, operations = exported(tmp_path / "m", tmp_path)
    assert {place: dim for place, dim in dimensions.items() if dim} == ext.table()
    assert operations[1, -2, 0, 1] == known(products) | {("x_0_0_0", "x_-2_0_0")}
    (tmp_path / "m" / "unit.zarr").rename(tmp_path / "elsewhere")
    (line,) = extforge.export_store(tmp_path / "m", tmp_path / "m.bpat")
    assert "another resolution" in line


def test_an_export_of_a_cofibre_holds_its_own_ext(tmp_path):
    ext = extforge.resolve("C4", stem=10, store=tmp_path / "c")
    dimensions, operations = exported(tmp_path / "c", tmp_path)
    assert {place: dim for place, dim in dimensions.items() if dim} == ext.table()
    assert operations[0, 1, 1, 1] == known(ext.products(), "x_1_1_0")
