"""The USQCD conventions for HDF5, followed word for word on h5py's high-level interface."""

import hashlib
import struct
from itertools import product

import h5py
import numpy as np

# Each kind's numbers, and the extents of its nested array types, outermost first.
SITE_KINDS = {
    "Real": ("f", []),
    "Complex": ("c", []),
    "ColorVector": ("c", [(3,)]),
    "ColorMatrix": ("c", [(3, 3)]),
    "DiracFermion": ("c", [(4,), (3,)]),
    "DiracPropagator": ("c", [(4, 4), (2, 2)]),
}
SERIAL_KINDS = SITE_KINDS | {
    "VectorInt": ("i", [(5,)]),
    "VectorReal": ("f", [(5,)]),
    "VectorComplex": ("c", [(2,)]),
    "MatrixReal": ("f", [(3, 5)]),
    "MatrixComplex": ("c", [(2, 3)]),
}
LATTICE_KINDS = {f"Lattice{name}": kind for name, kind in (SITE_KINDS | {"Int": ("i", [])}).items()}
KINDS = SERIAL_KINDS | LATTICE_KINDS


def sample(kind, extents=(), seed=0):
    letter, nesting = KINDS[kind]
    shape, random = sum(nesting, extents), np.random.default_rng(seed)
    if letter == "i":
        return random.integers(-(2**31), 2**31, shape)
    values = random.normal(size=shape)
    return np.asarray(values + 1j * random.normal(size=shape) if letter == "c" else values)


def rounded(values, precision):
    width = {"double": 8, "float": 4}[precision]
    return values.astype({"i": "i4", "f": f"f{width}", "c": f"c{2 * width}"}[values.dtype.kind])


def encode(values, legacy=False):
    if values.dtype.kind == "i":
        return b"".join(struct.pack("<q", number) for number in values.flat)
    is_complex = values.dtype.kind == "c"
    parts = [part for z in values.flat for part in ((z.real, z.imag) if is_complex else (z,))]
    code = "<d" if values.real.itemsize == 8 else "<f4x" if legacy else "<f"
    return b"".join(struct.pack(code, part) for part in parts)


def checksum(values, axes=0, legacy=False):
    if not axes:
        return hashlib.sha256(encode(values, legacy)).digest()
    total = bytes(32)
    for site in product(*map(range, values.shape[:axes])):
        message = encode(np.array([axes, *site])) + encode(np.asarray(values[site]), legacy)
        total = bytes(a ^ b for a, b in zip(total, hashlib.sha256(message).digest(), strict=True))
    return total


def datatype(kind, values, order=">"):
    dtype = values.dtype.newbyteorder(order)
    for level in reversed(KINDS[kind][1]):
        dtype = np.dtype((dtype, level))
    return h5py.h5t.py_create(dtype)


def label(dataset, kind, digest):
    dataset.attrs.create(".kind", np.array(kind, f"S{len(kind) + 1}"))
    dataset.attrs.create(".time", 1_400_000_000_000_000, dtype=">i8")
    dataset.attrs.create(".sha256", np.frombuffer(digest, "u1"), dtype=np.dtype(("u1", (32,))))


def write(file, name, kind, values, axes=0, order=">", legacy=False, chunk=None):
    """As another program might: with an uncommitted type, in either byte order."""
    space = (
        h5py.h5s.create_simple(values.shape[:axes]) if axes else h5py.h5s.create(h5py.h5s.SCALAR)
    )
    stored, creation = datatype(kind, values, order), h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    if chunk:
        creation.set_chunk(chunk)
    dataset = h5py.h5d.create(file.id, name.encode(), stored, space, creation)
    data = np.array(values, values.dtype.newbyteorder(order), order="C")
    dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, data, stored)
    label(file[name], kind, checksum(values, axes, legacy))


def check(dataset, kind, values, axes=0):
    """That a dataset is exactly what the conventions ask for."""
    assert dataset.id.get_type() == datatype(kind, values)
    assert dataset.shape == dataset.maxshape == values.shape[:axes]
    assert np.array_equal(dataset[()], values)
    types = {name: dataset.attrs.get_id(name).get_type() for name in dataset.attrs}
    text = h5py.h5t.C_S1.copy()
    text.set_size(len(kind) + 1)
    digest = h5py.h5t.array_create(h5py.h5t.STD_U8BE, (32,))
    assert types == {".kind": text, ".sha256": digest, ".time": h5py.h5t.STD_I64BE}
    assert all(dataset.attrs.get_id(name).shape == () for name in types)
    assert dataset.attrs[".kind"] == kind.encode()
    assert dataset.attrs[".sha256"].tobytes() == checksum(values, axes)


def mutated(original, random):
    """Cut short, or with bits, bytes or a number changed, mostly where the file is not blank."""
    data, way = bytearray(original), random.randrange(10)
    if way == 0:
        return data[: random.randrange(len(data))]
    used = np.flatnonzero(np.frombuffer(original, "u1"))
    for _ in range(random.choice([1, 1, 2, 8])):
        at = min(int(random.choice(used)) + random.randrange(4), len(data) - 8)
        if way < 5:
            data[at] ^= 1 << random.randrange(8)
        elif way < 8:
            data[at] = random.randrange(256)
        else:
            data[at : at + 8] = random.choice([0, 2**31 - 1, 2**40, 2**64 - 1]).to_bytes(
                8, "little"
            )
    return data
