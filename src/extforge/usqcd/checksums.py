"""The convention's checksum. It is over a little-endian encoding, and not the stored bytes."""

import hashlib
import operator
import struct
from collections.abc import Iterable
from functools import reduce
from itertools import product

import numpy as np

from extforge.usqcd.kinds import Array, Form
from extforge.usqcd.lattice import Box

DIGEST_BYTES = 32

_ENCODED_SCALARS = 1 << 15
_FEW_SITES = 1 << 16
"""A lattice of so few is hashed before Numba could be imported."""
_LARGE_SITE_BYTES = 1 << 14


def _encoded(scalars: Array, is_legacy: bool) -> Array:
    if scalars.dtype.kind == "i":
        return scalars.astype("<i8")
    if is_legacy:
        return scalars.view(np.uint32).astype("<u8")
    return scalars.astype(scalars.dtype.newbyteorder("<"), copy=False)


def _xor_each_site(box: Box, sites: Array) -> bytes:
    prefix = struct.Struct(f"<{len(box.shape) + 1}q")
    places = product(*map(range, box.start, box.stop))
    return combined(
        hashlib.sha256(prefix.pack(len(place), *place) + site.tobytes()).digest()
        for place, site in zip(places, sites, strict=True)
    )


def combined(digests: Iterable[bytes]) -> bytes:
    return reduce(operator.xor, map(int.from_bytes, digests), 0).to_bytes(DIGEST_BYTES)


def has_legacy_checksum(form: Form) -> bool:
    """Until December 2014 a single-precision real was hashed with four zero bytes after it."""
    return form.scalar == np.float32


class Checksum:
    """Of a serial object, or of the sites in one box of a lattice, taken a piece at a time."""

    def __init__(self, form: Form, box: Box, is_legacy: bool = False) -> None:
        self._is_lattice, self._is_legacy = form.is_lattice, is_legacy
        self._is_plain = box.volume <= _FEW_SITES or form.size >= _LARGE_SITE_BYTES
        self._serial, self._sites = hashlib.sha256(), bytes(DIGEST_BYTES)

    def add(self, piece: Box, scalars: Array) -> None:
        """A serial object's scalars must come in order."""
        if not self._is_lattice:
            for start in range(0, len(scalars), _ENCODED_SCALARS):
                part = scalars[start : start + _ENCODED_SCALARS]
                self._serial.update(_encoded(part, self._is_legacy).data)
            return
        sites = _encoded(scalars, self._is_legacy).reshape(piece.volume, -1)
        if self._is_plain:
            digest = _xor_each_site(piece, sites)
        else:
            from extforge.usqcd.lanes import xor_site_digests

            digest = xor_site_digests(piece, sites)
        self._sites = combined([self._sites, digest])

    def digest(self) -> bytes:
        return self._sites if self._is_lattice else self._serial.digest()


def checksum(form: Form, box: Box, values: Array, is_legacy: bool = False) -> bytes:
    total = Checksum(form, box, is_legacy)
    for piece in box.pieces(form.size):
        total.add(piece, form.scalars(values[piece.within(box)]))
    return total.digest()
