"""This module has ranges of bidegrees: those asked for, and those that a store has."""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.modules.base import SteenrodModule, max_stem_span

MAX_FILTRATION = 2000
MAX_BIDEGREES = 2_500_000


class Region(NamedTuple):
    """A region is the bidegrees with bottom ≤ n ≤ stem, 0 ≤ s ≤ max_s and t ≤ max_t.

    With (s, t) it holds (s, t − 1) and (s − 1, t − 1), which are all that (s, t) depends on.
    """

    bottom: int
    stem: int
    max_t: int
    max_s: int

    def last_stem(self, s: int) -> int:
        """Return the last stem of a filtration, or one below the bottom if it has none."""
        return min(self.stem, self.max_t - s) if s <= self.max_s else self.bottom - 1

    @property
    def widths(self) -> list[int]:
        """Return the number of bidegrees in each filtration."""
        return [self.last_stem(s) - self.bottom + 1 for s in range(self.max_s + 1)]

    def bidegrees(self) -> Iterator[Bidegree]:
        """Yield each bidegree as (n, s)."""
        for s in range(self.max_s + 1):
            for n in range(self.bottom, self.last_stem(s) + 1):
                yield Bidegree(n=n, s=s)

    def holds(self, n: int, s: int) -> bool:
        """Say whether (n, s) is in the region."""
        return self.bottom <= n <= self.last_stem(s) and s >= 0

    def covers(self, other: "Region") -> bool:
        """Say whether another region lies inside this one."""
        return self.stem >= other.stem and self.max_t >= other.max_t and self.max_s >= other.max_s

    @property
    def diagonals(self) -> "Region":
        """This is the least region around it that holds (s − 1, t) with each (s, t)."""
        return self._replace(stem=self.max_t)

    def through(self, t: int) -> "Region":
        """Return the part up to internal degree t."""
        return _tight(self.bottom, self.stem, min(t, self.max_t), self.max_s)

    def joined(self, other: "Region") -> "Region":
        """Return the least range that covers both."""
        return Region(*map(max, self, other))

    def moved(self, bottom: int, s: int, t: int) -> "Region | None":
        """Return its image under a map of this shift, into a module with this bottom degree."""
        image = _tight(bottom, self.stem - t + s, self.max_t - t, self.max_s - s)
        return image if image.stem >= bottom and image.max_s >= 0 else None

    def within(self, other: "Region") -> "Region":
        """Return the part that lies in another region."""
        return _tight(*map(min, self, other))

    def __str__(self) -> str:
        bounds = []
        if self.stem < self.max_t:
            bounds.append(f"n <= {self.stem}")
        if self.max_t < self.stem + self.max_s or not bounds:
            bounds.append(f"t <= {self.max_t}")
        if self.max_s < self.max_t - self.bottom:
            bounds.append(f"s <= {self.max_s}")
        return ", ".join(bounds)


def _tight(bottom: int, stem: int, max_t: int, max_s: int) -> Region:
    """Return the region with each bound attained, so that regions compare bound by bound."""
    return Region(bottom, min(stem, max_t), min(max_t, stem + max_s), min(max_s, max_t - bottom))


def up_to(bottom: int, s: int, t: int) -> Region:
    """Return the least range that holds (s, t)."""
    return Region(bottom, t - s, t, s)


def region_for(
    module: SteenrodModule, stem: int | None, max_t: int | None, max_s: int | None,
    bottom: int | None = None,
) -> Region:  # fmt: skip
    """Return the range that the options name. It begins at the module's bottom, or at `bottom`."""
    bottom, slope = module.bottom if bottom is None else bottom, 2 * module.prime - 2
    if max_s is not None and max_s < 0:
        raise ExtforgeError(f"the largest filtration is {max_s}, but cannot be negative")
    last = max_t if stem is None else stem
    if last is None or (stem is not None and max_t is not None):
        raise ExtforgeError("give either a largest stem or a largest internal degree t")
    if last < bottom:
        raise ExtforgeError(f"the range ends at {last}, below the module's bottom degree {bottom}")
    if max_s is None:
        # By stem: one past the vanishing line, above which there are only towers.
        line = last - bottom if module.is_motivic else (last - bottom + 3) // slope
        max_s = last - bottom if stem is None else line + 1
    region = _tight(bottom, last, last + max_s if max_t is None else max_t, max_s)
    check_limits(module, region)
    return region


def check_limits(module: SteenrodModule, region: Region) -> None:
    """Raise ExtforgeError if a region is larger than is allowed."""
    bottom = region.bottom
    if region.stem - bottom > (limit := max_stem_span(module)):
        raise ExtforgeError(
            f"stem {region.stem} is past the limit, which is {limit} above "
            f"the module's bottom degree {bottom}"
        )
    if region.max_s > MAX_FILTRATION:
        raise ExtforgeError(f"filtration {region.max_s} is past the limit of {MAX_FILTRATION}")
    if sum(region.widths) > MAX_BIDEGREES:
        raise ExtforgeError(f"{region} is past the limit of {MAX_BIDEGREES} bidegrees")


def closed_widths(module: SteenrodModule, widths: Iterable[int]) -> list[int]:
    """Cut the numbers of stems in each filtration to the bidegrees with all that they depend on.

    Motivically (s, t) depends on (s − 1, t), which lies a stem further.
    """
    return list(accumulate(widths, lambda below, own: max(0, min(below - module.is_motivic, own))))
