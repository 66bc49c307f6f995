"""This module finds all the pages of some spectra at once, from a list of inputs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from extforge.adams.differential import Contradiction, Differential
from extforge.adams.groups import Page, ext_group
from extforge.adams.leibniz import deduce
from extforge.adams.places import INFINITY, Place, target_of
from extforge.adams.spectra import COMPUTED_D2, Claim, Input, Spectrum
from extforge.linalg.spans import Span


class Pages(NamedTuple):
    """These are the pages of one spectrum, with their differentials."""

    spectrum: Spectrum
    differentials: list[Differential]
    """These are d₂, d₃ and so on."""
    last: Page
    is_whole: bool
    """This says that the last page stands for all later ones."""

    def page(self, r: int) -> Page:
        """Return E_r."""
        return self.differentials[r - 2].page if r - 2 < len(self.differentials) else self.last

    def differential(self, r: int) -> Differential:
        """Return d_r. All those that end above the range are alike, so the last stands for them."""
        return self.differentials[min(r - 2, len(self.differentials) - 1)]


def _apply(claim: Claim, d: Differential) -> None:
    place, x, value = claim.place, claim.x, claim.value
    if d.r < claim.r:
        d.learn(place, x, {})
    elif d.r == claim.r and value is not None:
        d.learn(place, x, value)
        if value:
            d.asserted[place] = x


def _check_alive(claim: Claim, pages: Pages) -> None:
    if claim.is_nonzero and claim.x in pages.page(claim.r)[claim.place].boundaries:
        raise Contradiction


def _claims_of(inputs: Sequence[Input]) -> list[Claim]:
    """Return the inputs' claims, with what they say of their targets."""
    claims = [claim for each in inputs for claim in each.claims]
    for spectrum, place, _, r, value, _ in list(claims):
        if value:
            end = target_of(place, r)
            claims += [
                Claim(spectrum, end, value, r),
                Claim(spectrum, end, value, INFINITY, None, False),
            ]
    return claims


class _Deduction:
    """A deduction goes through the pages again while later ones tell more about earlier ones."""

    def __init__(
        self, spectra: Sequence[Spectrum], inputs: Sequence[Input], is_whole: bool
    ) -> None:
        self._inputs, self._claims, self._is_whole = inputs, _claims_of(inputs), is_whole
        self._targets = {spectrum: dict(spectrum.targets) for spectrum in spectra}
        self._boundaries = defaultdict[tuple[Spectrum, Place], Span | None](lambda: None)
        given = [claim.r + 1 for claim in self._claims if claim.r != INFINITY]
        self._last = max(2, *given, *(x.ext.region.max_s + 1 for x in spectra)) if is_whole else 2
        self.has_news = False

    def _turn(self, r: int, pages: dict[Spectrum, Page]) -> dict[Spectrum, Differential]:
        found = {x: Differential(x, r, page, self._targets[x]) for x, page in pages.items()}
        uses_d2 = r == 2 and COMPUTED_D2 in self._inputs
        for spectrum, d in found.items() if uses_d2 else ():
            for place, pairs in spectrum.computed.items():
                for x, y in pairs:
                    d.learn(place, x, y)
        for claim in self._claims:
            _apply(claim, found[claim.spectrum])
        for (spectrum, place), boundaries in self._boundaries.items():
            for y in boundaries or ():
                found[spectrum].learn(place, y, {})
        if self._is_whole:
            deduce(found, [f for each in self._inputs for f in each.maps], uses_d2)
        return found

    def run(self) -> dict[Spectrum, Pages]:
        """Go through the pages once."""
        targets = {spectrum: dict(own) for spectrum, own in self._targets.items()}
        pages = {
            x: {place: ext_group(x.prime, width) for place, width in x.widths.items()}
            for x in targets
        }
        history, in_doubt = defaultdict(list), defaultdict[Spectrum, set[Place]](set)
        for r in range(2, self._last + 1):
            for spectrum, d in self._turn(r, pages).items():
                history[spectrum].append(d)
                pages[spectrum], hit = d.next_page()
                in_doubt[spectrum] |= hit
        found = {x: Pages(x, history[x], last, self._is_whole) for x, last in pages.items()}
        for claim in self._claims:
            _check_alive(claim, found[claim.spectrum])
        self.has_news = any(
            len(self._targets[x][place]) < len(targets[x][place])
            for x, places in in_doubt.items()
            for place in places
        )
        for own in found.values():
            self._note_boundaries(own)
        return found

    def _note_boundaries(self, pages: Pages) -> None:
        """Keep the boundaries, which are cycles on every page, for the next pass."""
        later = [*(d.page for d in pages.differentials[1:]), pages.last]
        for place, group in pages.last.items():
            before = self._boundaries.get(key := (pages.spectrum, place))
            if new := [y for y in group.boundaries if before is None or y not in before]:
                self._boundaries[key] = before.plus(new) if before else group.boundaries
                cycles = {id(page[place].cycles): page[place].cycles for page in later}.values()
                self.has_news |= any(y not in span for y in new for span in cycles)


def all_pages(spectra: Sequence[Spectrum], inputs: Sequence[Input]) -> dict[Spectrum, Pages]:
    """Return all that follows from the inputs, or raise Contradiction."""
    deduction = _Deduction(spectra, inputs, True)
    while True:
        found = deduction.run()
        if not deduction.has_news:
            return found


def first_pages(spectrum: Spectrum) -> Pages:
    """Return E₂ and E₃ from the computed d₂ alone, which is quick at any range."""
    return _Deduction([spectrum], [COMPUTED_D2], False).run()[spectrum]


def least_inputs(inputs: Sequence[Input], suffice: Callable[[list[Input]], bool]) -> list[Input]:
    """Return inputs that suffice, as all do, with none to spare. Early ones are preferred."""
    needed, rest = list[Input](), list(inputs)
    while rest and not suffice(needed):
        too_few, enough = 0, len(rest)
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if suffice(rest[:middle] + needed):
                enough = middle
            else:
                too_few = middle
        needed, rest = [rest[enough - 1], *needed], rest[: enough - 1]
    return needed
