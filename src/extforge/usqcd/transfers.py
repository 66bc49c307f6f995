"""Bringing each rank's values into a dataset: by itself, or through the one rank that writes."""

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

Put = Callable[[Box | None, Array], None]
"""Writes a piece, or takes part in a collective write with none."""

_COLLECTIVE_BYTES = 1 << 25
"""Large enough for MPI-IO to merge the ranks' scattered runs."""


class Transfer(NamedTuple):
    form: Form
    chunk: Shape | None
    parts: list[Box | None]
    """Each rank's box. Of a serial object, only rank 0 has one."""
    values: Array | None
    world: World

    @property
    def size(self) -> int:
        return 0 if self.values is None else self.values.nbytes

    def checksum(self) -> bytes:
        """This rank's share, of which the XOR is the object's."""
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
        """Of a serial object. The library takes its one element only whole, in a full-size copy."""
        assert self.values is not None
        scalars, step = self.form.scalars(self.values), PIECE_BYTES // self.form.width
        for start in range(0, len(scalars), step):
            rest = scalars[start : start + step].astype(scalars.dtype.newbyteorder(">")).view("u1")
            while len(rest):
                written = os.pwrite(descriptor, rest.data, offset)
                rest, offset = rest[written:], offset + written

    def directly(self, put: Put) -> None:
        for piece in self._pieces(self.world.rank):
            put(piece, self._stored(piece))

    def collectively(self, put: Put) -> None:
        """Every rank makes as many calls as the busiest, also after an error."""
        pieces = [*self._pieces(self.world.rank, _COLLECTIVE_BYTES)]
        rounds, errors = max(self.world.gather(lambda: len(pieces))), _FirstError()
        for piece in islice(chain(pieces, repeat(None)), rounds):
            errors.attempt(partial(put, piece, self._stored(piece)), even_after_error=True)
        errors.report()

    def routed(self, put: Put) -> None:
        """The ranks send in turn. After an error rank 0 still receives, so that none waits."""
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
