"""This module brings each rank's values into a dataset, directly or through rank 0."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice, repeat
from typing import NamedTuple

import numpy as np

from extforge.mpi.world import World
from extforge.usqcd.checksums import DIGEST_BYTES, checksum
from extforge.usqcd.kinds import Array, Form, Shape
from extforge.usqcd.lattice import PIECE_BYTES, Box

WritePiece = Callable[[Box | None, Array], None]
"""It writes a piece, or with None takes part in a collective write without one."""

_COLLECTIVE_BYTES = 1 << 25
"""A piece of this size is large enough for MPI-IO to merge the ranks' scattered runs."""


class Transfer(NamedTuple):
    """A transfer is one object's values on their way from the ranks to the file."""

    form: Form
    chunk: Shape | None
    parts: list[Box | None]
    """Each rank has a box, except that of a serial object only rank 0 has one."""
    values: Array | None
    world: World

    @property
    def size(self) -> int:
        """The size is the number of bytes that this rank has."""
        return 0 if self.values is None else self.values.nbytes

    def checksum(self) -> bytes:
        """Return this rank's share of the checksum. The XOR of the shares is the object's."""
        if (box := self.parts[self.world.rank]) is None or self.values is None:
            return bytes(DIGEST_BYTES)
        return checksum(self.form, box, self.values)

    def _pieces(self, rank: int, limit: int = PIECE_BYTES) -> Iterator[Box]:
        box = self.parts[rank]
        return iter(()) if box is None else box.pieces(self.form.size, self.chunk, limit)

    def _stored(self, piece: Box | None) -> Array:
        order, box = self.form.scalar.newbyteorder(">"), self.parts[self.world.rank]
        if piece is None or box is None or self.values is None:
            return np.zeros(1, order)
        return self.form.scalars(self.values[piece.within(box)]).astype(order, copy=False)

    def in_place(self, descriptor: int, offset: int) -> None:
        """Write a serial object past the library, which would take it only in a full-size copy."""
        assert self.values is not None
        scalars, step = self.form.scalars(self.values), PIECE_BYTES // self.form.width
        for start in range(0, len(scalars), step):
            rest = scalars[start : start + step].astype(scalars.dtype.newbyteorder(">")).view("u1")
            while len(rest):
                written = os.pwrite(descriptor, rest.data, offset)
                rest, offset = rest[written:], offset + written

    def directly(self, put: WritePiece) -> None:
        """Write this rank's pieces by itself."""
        for piece in self._pieces(self.world.rank):
            put(piece, self._stored(piece))

    def collectively(self, put: WritePiece) -> None:
        """Write with MPI-IO. Every rank makes as many calls as the busiest, also after an error."""
        pieces = [*self._pieces(self.world.rank, _COLLECTIVE_BYTES)]
        rounds, errors = max(self.world.gather(lambda: len(pieces))), _FirstError()
        for piece in islice(chain(pieces, repeat(None)), rounds):
            errors.attempt(partial(put, piece, self._stored(piece)), even_after_error=True)
        errors.report()

    def routed(self, put: WritePiece) -> None:
        """Send the pieces to rank 0 in turn. It still receives after an error, so none waits."""
        assert self.world.comm is not None
        comm, errors = self.world.comm.Dup(), _FirstError()
        if comm.rank == 0:
            errors.attempt(partial(self.directly, put))
        for rank in range(1, comm.size):
            self.world.barrier()
            for piece in self._pieces(rank) if comm.rank in (0, rank) else ():
                if comm.rank == rank:
                    comm.Send(self._stored(piece).view(np.uint8), 0)
                else:
                    comm.Recv(stored := np.empty(piece.volume * self.form.size, np.uint8), rank)
                    errors.attempt(partial(put, piece, stored))
        self.world.barrier()
        comm.Free()
        errors.report()


class _FirstError:
    """This holds back the first error until the ranks have finished their exchange."""

    def __init__(self) -> None:
        self._error: Exception | None = None

    def attempt(self, work: Callable[[], None], even_after_error: bool = False) -> None:
        try:
            if self._error is None or even_after_error:
                work()
        except Exception as error:
            self._error = self._error or error

    def report(self) -> None:
        if self._error is not None:
            raise self._error
