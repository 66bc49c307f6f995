"""This module splits a lattice of sites into boxes, one for each rank."""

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
    """Return the ranks of a communicator, by default those that a launcher started."""
    return comm if isinstance(comm, World) else World.of(comm)


class Box(NamedTuple):
    """A box is a rectangular block of sites. With no axes, it stands for a serial object."""

    start: Shape
    shape: Shape

    @staticmethod
    def whole(extents: Shape) -> "Box":
        """Return the box of all sites of a lattice."""
        return Box((0,) * len(extents), extents)

    @property
    def volume(self) -> int:
        """The volume is the number of sites."""
        return math.prod(self.shape)

    def within(self, outer: "Box") -> tuple[slice, ...]:
        """Return the slices that pick this box out of an array of the sites of `outer`."""
        ends = (map(operator.sub, end, outer.start) for end in (self.start, self.stop))
        return tuple(map(slice, *ends))

    @property
    def stop(self) -> Shape:
        """The stop is one past the last coordinate on each axis."""
        return tuple(map(operator.add, self.start, self.shape))

    def _cut(self, steps: Sequence[int], origin: Shape) -> Iterator["Box"]:
        """Yield its parts in the cells of a grid that has a corner at `origin`, in C order."""
        axes = [
            [(max(a, cut), min(b, cut + step)) for cut in range(a - (a - zero) % step, b, step)]
            for a, b, step, zero in zip(self.start, self.stop, steps, origin, strict=True)
        ]
        for spans in product(*axes):
            yield Box(tuple(a for a, _ in spans), tuple(b - a for a, b in spans))

    def pieces(
        self, site_bytes: int, chunk: Shape | None = None, limit: int = PIECE_BYTES
    ) -> Iterator["Box"]:
        """Cut it into boxes of at most `limit` bytes or one site, in C order or by large chunks."""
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
        """Return the number of its first site in C order, or None if its sites have gaps there."""
        first = last = 0
        for start, length, extent in zip(self.start, self.shape, extents, strict=True):
            first, last = first * extent + start, last * extent + start + length - 1
        return first if last - first + 1 == self.volume else None


def positive_extents(what: str, given: object) -> Shape:
    """Return a user's list of extents as a tuple, or raise an error that calls it `what`."""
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
    """A lattice is a grid of sites, split into one box for each rank. All ranks make it together.

    Args:
        extents: The number of sites along each of 1 to 32 axes.
        grid: The number of ranks along each axis. By default the first axis has them all.
        box: This rank's sites as slices, in place of a `grid`. They may be empty.
        comm: An mpi4py communicator. By default it is the ranks that a launcher started.

    Raises:
        ExtforgeError: An argument is malformed, or the boxes do not cover each site just once.

    Example:
        >>> Lattice((8, 16)).shape  # on one rank; on two it is (4, 16)
        (8, 16)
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
        """The box is this rank's sites, as an index into an array of the whole lattice."""
        return self.part.within(Box.whole(self.extents))

    @property
    def shape(self) -> Shape:
        """The shape is the number of this rank's sites along each axis."""
        return self.part.shape
