"""Boxes of sites, and the lattice that is split into one for each rank."""

import math
import operator
from collections.abc import Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from extforge.errors import ExtforgeError
from extforge.mpi.world import World
from extforge.usqcd.kinds import Shape

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

PIECE_BYTES = 1 << 20
"""Data moves in pieces that stay in the processor's cache from one pass to the next."""

ALONE = World(None)
Ranks: TypeAlias = "Intracomm | World | None"

_MAX_AXES = 32


def world_of(comm: Ranks) -> World:
    return comm if isinstance(comm, World) else World.of(comm)


class Box(NamedTuple):
    """With no axes, it is the one place of a serial object."""

    start: Shape
    shape: Shape

    @staticmethod
    def whole(extents: Shape) -> "Box":
        return Box((0,) * len(extents), extents)

    @property
    def volume(self) -> int:
        return math.prod(self.shape)

    def within(self, outer: "Box") -> tuple[slice, ...]:
        ends = (map(operator.sub, end, outer.start) for end in (self.start, self.stop))
        return tuple(map(slice, *ends))

    @property
    def stop(self) -> Shape:
        return tuple(map(operator.add, self.start, self.shape))

    def _cut(self, steps: Sequence[int], origin: Shape) -> Iterator["Box"]:
        """Its parts in the cells of a grid that has a corner at `origin`, in C order."""
        axes = [
            [(max(a, cut), min(b, cut + step)) for cut in range(a - (a - zero) % step, b, step)]
            for a, b, step, zero in zip(self.start, self.stop, steps, origin, strict=True)
        ]
        for spans in product(*axes):
            yield Box(tuple(a for a, _ in spans), tuple(b - a for a, b in spans))

    def pieces(
        self, site_bytes: int, chunk: Shape | None = None, limit: int = PIECE_BYTES
    ) -> Iterator["Box"]:
        """Boxes of at most `limit` bytes, or one site: in C order, or a large chunk at a time."""
        if not self.volume:
            return
        by_chunk = chunk and site_bytes * math.prod(chunk) >= limit // 16
        for tile in self._cut(chunk, (0,) * len(chunk)) if chunk and by_chunk else [self]:
            room, steps = limit // site_bytes, list[int]()
            for extent in reversed(tile.shape):
                steps.insert(0, min(extent, max(1, room)))
                room //= extent
            yield from tile._cut(steps, tile.start)

    def run_in(self, extents: Shape) -> int | None:
        """The number of its first site in C order, if the others follow it without a gap."""
        first = last = 0
        for start, length, extent in zip(self.start, self.shape, extents, strict=True):
            first, last = first * extent + start, last * extent + start + length - 1
        return first if last - first + 1 == self.volume else None


def positive_extents(what: str, given: object) -> Shape:
    try:
        extents = tuple(map(operator.index, given))  # type: ignore[call-overload]
    except TypeError:
        extents = ()
    if not 0 < len(extents) <= _MAX_AXES or min(extents) < 1 or max(extents) >= 1 << 31:
        raise ExtforgeError(
            f"{what} must be a list of 1 to {_MAX_AXES} positive 32-bit integers, not {given!r:.80}"
        )
    return extents


def _grid_box(extents: Shape, grid: Shape, world: World) -> Box:
    if len(grid) != len(extents) or math.prod(grid) != world.size:
        raise ExtforgeError(
            f"the grid {grid} must have the lattice's {len(extents)} axes, "
            f"and a place for each of {world.size} ranks"
        )
    cell = np.array(np.unravel_index(world.rank, grid))
    start, stop = cell * extents // grid, (cell + 1) * extents // grid
    return Box(tuple(start.tolist()), tuple((stop - start).tolist()))


def _sliced_box(extents: Shape, slices: Sequence[slice]) -> Box:
    try:
        spans = [range(extent)[part] for extent, part in zip(extents, slices, strict=True)]
        if all(span.step == 1 for span in spans):
            return Box(tuple(span.start for span in spans), tuple(map(len, spans)))
    except (TypeError, ValueError, IndexError, AttributeError):
        pass
    raise ExtforgeError(f"a box is {len(extents)} slices without steps, not {slices!r:.80}")


class Lattice:
    """The extents of a lattice, and this rank's box of it. Making one is collective.

    `grid` gives the number of ranks along each axis, and by default the first axis has them all.
    Or each rank names its own `box`, as slices; together they must cover every site once.
    """

    def __init__(
        self,
        extents: Sequence[int],
        grid: Sequence[int] | None = None,
        *,
        box: Sequence[slice] | None = None,
        comm: Ranks = None,
    ) -> None:
        self.world = world_of(comm)
        splits = self.world.gather(lambda: self._split(extents, grid, box))
        self.extents, self.part, given_grid = splits[self.world.rank]
        self.parts = [part for _, part, _ in splits]
        if len({extents for extents, _, _ in splits}) > 1:
            raise ExtforgeError("the ranks give different extents for one lattice")
        self.world.gather(self._check_tiling)
        starts = zip(*(part.start for part in self.parts if part.volume), strict=True)
        self.grid = given_grid or tuple(len(set(axis)) for axis in starts)

    def _split(
        self, given: Sequence[int], grid: Sequence[int] | None, box: Sequence[slice] | None
    ) -> tuple[Shape, Box, Shape | None]:
        extents = positive_extents("a lattice", given)
        if box is not None and grid is not None:
            raise ExtforgeError("a lattice is split by a `grid` or by each rank's `box`, not both")
        if box is not None:
            return extents, _sliced_box(extents, box), None
        usual = (self.world.size, *[1] * (len(extents) - 1))
        grid = usual if grid is None else positive_extents("a grid", grid)
        return extents, _grid_box(extents, grid, self.world), grid

    def _check_tiling(self) -> None:
        starts, shapes = np.array(self.parts).transpose(1, 0, 2)
        stops, rank = starts + shapes, self.world.rank
        meets = (np.maximum(starts, starts[rank]) < np.minimum(stops, stops[rank])).all(axis=1)
        for other in set(np.flatnonzero(meets)) - {rank}:
            raise ExtforgeError(f"the boxes of ranks {rank} and {other} overlap")
        covered, volume = sum(part.volume for part in self.parts), math.prod(self.extents)
        if covered != volume:
            raise ExtforgeError(f"the ranks' boxes cover {covered} of the lattice's {volume} sites")

    @property
    def box(self) -> tuple[slice, ...]:
        """This rank's sites, as an index into an array of the whole lattice."""
        return self.part.within(Box.whole(self.extents))

    @property
    def shape(self) -> Shape:
        """That of this rank's box."""
        return self.part.shape
