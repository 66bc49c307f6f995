"""This module computes the convention's checksum, a SHA-256 of the little-endian value."""

import hashlib
import operator
from collections.abc import Iterable
from functools import reduce

import numpy as np

from extforge.usqcd.kinds import Array, Form
from extforge.usqcd.lattice import Box

DIGEST_BYTES = 32

_ENCODED_SCALARS = 1 << 15


def _encoded(scalars: Array, is_legacy: bool) -> Array:
    if scalars.dtype.kind == "i":
        return scalars.astype("<i8")
    if is_legacy:
        return scalars.view(np.uint32).astype("<u8")
    return scalars.astype(scalars.dtype.newbyteorder("<"), copy=False)


def _xor_site_digests(box: Box, sites: Array) -> bytes:
    """Return the XOR, over a box, of SHA-256(number of axes, coordinates, the site's row)."""
    heads = np.full((box.volume, 1 + len(box.shape)), len(box.shape), "<i8")
    heads[:, 1:] = np.indices(box.shape).reshape(-1, box.volume).T + box.start
    digests = bytearray()
    for message in np.hstack([heads.view(np.uint8), sites.view(np.uint8)]):
        digests += hashlib.sha256(message).digest()
    return bytes(np.bitwise_xor.reduce(np.frombuffer(digests, np.uint64).reshape(box.volume, -1)))


def combined(digests: Iterable[bytes]) -> bytes:
    """Return the XOR of digests, which joins the checksums of the parts of a lattice."""
    return reduce(operator.xor, map(int.from_bytes, digests), 0).to_bytes(DIGEST_BYTES)


def has_legacy_checksum(form: Form) -> bool:
    """Tell whether it has floats, which until December 2014 were hashed with 4 zero bytes more."""
    return form.scalar == np.float32


class Checksum:
    """A checksum covers a serial object or one box of a lattice, and is taken a piece at a time."""

    def __init__(self, form: Form, box: Box, is_legacy: bool = False) -> None:
        self._is_lattice, self._is_legacy = form.is_lattice, is_legacy
        self._serial, self._sites = hashlib.sha256(), bytes(DIGEST_BYTES)

    def add(self, piece: Box, scalars: Array) -> None:
        """Hash the scalars of one piece. Those of a serial object must come in order."""
        if not self._is_lattice:
            for start in range(0, len(scalars), _ENCODED_SCALARS):
                part = scalars[start : start + _ENCODED_SCALARS]
                self._serial.update(_encoded(part, self._is_legacy).data)
            return
        sites = _encoded(scalars, self._is_legacy).reshape(piece.volume, -1)
        self._sites = combined([self._sites, _xor_site_digests(piece, sites)])

    def digest(self) -> bytes:
        """Return the checksum of all the pieces so far."""
        return self._sites if self._is_lattice else self._serial.digest()


def checksum(form: Form, box: Box, values: Array, is_legacy: bool = False) -> bytes:
    """Return the checksum of the values in a box."""
    total = Checksum(form, box, is_legacy)
    for piece in box.pieces(form.size):
        total.add(piece, form.scalars(values[piece.within(box)]))
    return total.digest()
