"""This module refuses inputs that contradict each other, with the few that clash."""

from collections.abc import Iterator, Sequence

from extforge.adams.differential import Contradiction
from extforge.adams.fates import End, fate, in_words
from extforge.adams.places import INFINITY, page_name, target_of
from extforge.adams.sequence import Pages, all_pages, least_inputs
from extforge.adams.spectra import COMPUTED_D2, Claim, Input, Spectrum
from extforge.errors import ExtforgeError


def _checked(spectra: Sequence[Spectrum], inputs: Sequence[Input]) -> dict[Spectrum, Pages]:
    """Return the pages, on the last of which both ends of a hidden extension must be left."""
    found = all_pages(spectra, inputs)
    for claim in (claim for each in inputs for claim in _ends_of_extensions(each)):
        if fate(found[claim.spectrum], claim.place, claim.x).dies_before(INFINITY):
            raise Contradiction
    return found


def _ends_of_extensions(each: Input) -> Iterator[Claim]:
    for spectrum, _, source, x, target, y in each.extensions:
        yield from (Claim(spectrum, source, x, INFINITY), Claim(spectrum, target, y, INFINITY))


def _objections(claim: Claim, pages: Pages) -> Iterator[str]:
    """Yield what the pages have against a claim."""
    spectrum, place, x, r, value, _ = claim
    end = target_of(place, r)
    for at, y in [(place, x), *([(end, value)] if value else [])]:
        found = fate(pages, at, y)
        if found.dies_before(r) and (claim.is_nonzero or found.end is End.SUPPORTS):
            words = in_words(pages, at, y)
            yield f"{spectrum.spell(at, y)} does not live to {page_name(r)}, as {words}"
    if value and fate(pages, end, value).end is End.SUPPORTS:
        yield f"{in_words(pages, end, value)}, so that it is no boundary"
    if value is not None and (known := pages.differential(r)(place, x)) is not None:
        yield f"d{r}({spectrum.spell(place, x)}) = {spectrum.spell(end, known)}"


def consistent_pages(spectra: Sequence[Spectrum], inputs: Sequence[Input]) -> dict[Spectrum, Pages]:
    """Return all that follows from the inputs, or raise ExtforgeError with those that clash."""

    def clash(some: list[Input]) -> bool:
        try:
            _checked(spectra, [COMPUTED_D2, *some])
        except Contradiction:
            return True
        return False

    try:
        return _checked(spectra, inputs)
    except Contradiction:
        *others, last = least_inputs([each for each in inputs if each != COMPUTED_D2], clash)
    without = all_pages(spectra, [COMPUTED_D2, *others])
    claims = [*last.claims, *_ends_of_extensions(last)]
    objections = (text for claim in claims for text in _objections(claim, without[claim.spectrum]))
    against = " and ".join(each.text for each in others) or "what is computed"
    reason = next((f", by which {text}" for text in objections), "")
    raise ExtforgeError(f"{last.text} contradicts {against}{reason}")
