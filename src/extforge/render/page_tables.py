"""This module writes a page of the Adams spectral sequence, and its differentials, as tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from extforge.adams.fates import listed
from extforge.adams.places import Place, page_name, target_of
from extforge.adams.sequence import Pages
from extforge.adams.spectra import Input
from extforge.ext.spelling import Speller
from extforge.linalg.spans import Sparse
from extforge.render.dimensions import UNKNOWN
from extforge.render.table import Row, Table
from extforge.resolution.regions import Region


def _left_out(count: int) -> str:
    return f"; {count} known line(s) lie outside the range, and are not used" * bool(count)


def page_table(pages: Pages, r: int, region: Region, spell: Speller | None, unused: int) -> Table:
    """Return the dimensions of E_r in a range, and with a speller its bases."""

    def rows() -> Iterator[Row]:
        for (n, s), group in pages.page(r).items():
            if group.basis and region.holds(n, s):
                basis = ["; ".join(spell.terms(n, s, x) for x in group.basis)] if spell else []
                yield str(n), str(s), str(len(group.basis)), str(int(group.is_open)), *basis

    words = (
        f"complete for {page_name(r)} in {region}, with zeros left out; open is 1 where an unknown "
        f"differential could make dim smaller{_left_out(unused)}"
    )
    return Table(("n", "s", "dim", "open", *["basis"] * bool(spell)), words, rows)


def differentials_table(
    pages: Pages, r: int, region: Region, spell: Speller, inputs: Sequence[Input], unused: int
) -> Table:
    """Return d₂ to d_r on the classes of a range."""
    given = defaultdict[int, defaultdict[Place, list[Sparse]]](lambda: defaultdict(list))
    for claim in (claim for each in inputs for claim in each.claims):
        if claim.spectrum is pages.spectrum and claim.value:
            given[claim.r][claim.place].append(claim.x)

    def rows() -> Iterator[Row]:
        for d in pages.differentials[: r - 1]:
            for length, place, x, value, status in listed(pages, d, given[d.r]):
                if region.holds(*place):
                    image = spell.terms(*target_of(place, length), value) if value else UNKNOWN
                    yield str(length), *map(str, place), spell.terms(*place, x), image, status

    words = (
        f"complete for the differentials through {page_name(r)} from {region}, with zeros left "
        f"out{_left_out(unused)}"
    )
    return Table(("r", "n", "s", "source", "target", "status"), words, rows)
