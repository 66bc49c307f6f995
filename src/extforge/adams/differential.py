"""This module keeps what is known of d_r on one spectrum's page E_r, and turns the page."""

from collections import defaultdict
from dataclasses import replace

from extforge.adams.groups import Page
from extforge.adams.places import Place, source_of, target_of
from extforge.adams.spectra import Spectrum
from extforge.linalg.spans import Pair, PartialMap, Span, Sparse, kernel


class Contradiction(Exception):
    """No spectral sequence agrees with all the inputs."""


class Differential:
    """This is d_r as far as it is known. Its values count modulo the boundaries of E_r."""

    def __init__(self, spectrum: Spectrum, r: int, page: Page, targets: dict[Place, Span]) -> None:
        """The `targets` hold the boundaries of all pages. `next_page` makes them smaller."""
        self.spectrum, self.r, self.page, self.targets = spectrum, r, page, targets
        self.known: dict[Place, PartialMap] = {}
        """This has the groups on which d_r may be nonzero for all that their degrees say."""
        self.asserted: dict[Place, Sparse] = {}
        """A user has said that d_r is not zero on these classes."""
        self.variations: dict[Place, list[Sparse]] = {}
        """Where d_r is not known on all the survivors, its values differ by these at most."""
        self.approximations: dict[Place, list[Pair]] = {}
        """These are the values of one solution there."""
        self.live = [place for place, group in page.items() if group.survivors]
        self._pairs: dict[Place, list[Pair]] = {}
        for place, group in page.items():
            if group.basis and self._has_target(end := target_of(place, r)):
                pairs: list[Pair] = [(b, {}) for b in group.boundaries]
                pairs += [({}, b) for b in page[end].boundaries] if end in page else []
                self.known[place] = PartialMap(spectrum.prime, group.width, pairs)

    def _has_target(self, end: Place) -> bool:
        if end in self.page:
            return any(y not in self.page[end].boundaries for y in self.targets[end])
        return not self.spectrum.holds(end) and self.spectrum.may_be_hit(end)

    def __call__(self, place: Place, x: Sparse) -> Sparse | None:
        """Return d_r of a class that lives to the page, or None if it is not known."""
        return self.known[place](x) if place in self.known else {}

    def learn(self, place: Place, x: Sparse, y: Sparse) -> bool:
        """Take in that d_r x = y, and tell whether that is new."""
        end = target_of(place, self.r)
        if y and y not in self.targets[end].plus(self.page[end].boundaries):
            raise Contradiction
        if (known := self.known.get(place)) is None:
            if y and y not in self.page[end].possible_boundaries:
                raise Contradiction
            return False
        before = known(x)
        if before is not None and (before or y):
            reduced = self.page[end].possible_boundaries.reduced
            if reduced(before) != reduced(y):
                raise Contradiction
        if is_new := known.add(x, y):
            self._pairs.pop(place, None)
        return is_new

    def unsettled(self, place: Place) -> list[Sparse]:
        """Return a basis of the survivors modulo those whose d_r is known."""
        if (known := self.known.get(place)) is None:
            return []
        open_ = [x for x in self.page[place].survivors if known(x) is None]
        if len(open_) < 2:
            return open_
        settled = Span(self.spectrum.prime, (x for x, _ in known.pairs()))
        return [x for x in open_ if settled.add(x)]

    def pairs(self, place: Place) -> list[Pair]:
        """Return classes that span those with a known d_r, with their values, the cycles first."""
        if place not in self._pairs:
            group = self.page[place]
            self._pairs[place] = [(x, {}) for x in group.survivors]
            if place in self.known:
                prime, graph = self.spectrum.prime, [p for p in self.known[place].pairs() if p[0]]
                spanned = Span(prime, group.boundaries)
                pairs: list[Pair] = [*((x, {}) for x in kernel(prime, graph)), *graph]
                self._pairs[place] = [(x, y) for x, y in pairs if spanned.add(x)]
        return self._pairs[place]

    def is_known(self, place: Place) -> bool:
        """Tell whether d_r is known on all that is left of a group."""
        return place not in self.known or not (self.page[place].doubtful or self.unsettled(place))

    def _unknown_values(self, place: Place) -> list[Sparse]:
        """Return vectors that span the values of d_r which are not known."""
        if self.page[place].doubtful or place not in self.variations:
            return list(self.targets[target_of(place, self.r)])
        return self.variations[place] + [y for _, y in self.approximations[place]]

    def _narrow_targets(self, place: Place) -> None:
        """Use that a boundary supports no differential."""
        group, end = self.page[place], target_of(place, self.r)
        if group.doubtful or end not in self.page or not self.targets[place]:
            return
        pairs, unseen = self.pairs(place), self.page[end].possible_boundaries
        if self.unsettled(place):
            if place not in self.variations:
                return
            pairs, unseen = self.approximations[place], unseen.plus(self.variations[place])
        cycles = kernel(self.spectrum.prime, ((x, unseen.reduced(y)) for x, y in pairs))
        if len(cycles) < len(pairs):
            self.targets[place] = self.targets[place].meet(group.boundaries.plus(cycles))

    def next_page(self) -> tuple[Page, set[Place]]:
        """Return E_(r+1), and the groups that an unknown d_r may hit."""
        page, r, changed = self.page, self.r, dict(self.page)
        values, unknown = defaultdict[Place, list[Sparse]](list), dict[Place, list[Sparse]]()
        for place, known in self.known.items():
            group, pairs, end = page[place], self.pairs(place), target_of(place, r)
            dying = []
            if end in page:
                hit = Span(self.spectrum.prime, page[end].possible_boundaries)
                dying = [x for x, y in pairs if hit.add(y)]
                values[end] = [y for _, y in known.pairs()]
                if not self.is_known(place):
                    unknown[end] = self._unknown_values(place)
            if not dying and place in self.asserted:
                dying = [self.asserted[place]]
            cycles = group.boundaries.plus(x for x, y in pairs if not y)
            if dying or len(cycles) != len(group.cycles):
                changed[place] = replace(group, cycles=cycles, dying=(*group.dying, *dying))
        for place, group in page.items():
            source = source_of(place, r)
            if group.basis and source not in page and not self.spectrum.is_zero(source):
                unknown[place] = list(self.targets[place])
        for end in values.keys() | unknown.keys():
            group = changed[end]
            boundaries = group.boundaries.plus(values[end])
            possible = group.possible_boundaries.plus(values[end] + unknown.get(end, []))
            if boundaries is not group.boundaries or possible is not group.possible_boundaries:
                changed[end] = replace(group, boundaries=boundaries, possible_boundaries=possible)
        for place in self.known:
            self._narrow_targets(place)
        self._pairs.clear()
        return changed, set(unknown)
