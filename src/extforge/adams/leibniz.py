"""This module deduces d_r on one page, from the Leibniz rule, naturality and d_r d_r = 0.

Known values are first multiplied and mapped forwards. What is left has an unknown for each entry of
d_r, in which the rules are linear: a value is known where all solutions agree. An equation holds
only modulo the possible boundaries, since an earlier differential may be unknown.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, product

from extforge.adams.differential import Contradiction, Differential
from extforge.adams.places import Place, plus, target_of
from extforge.adams.spectra import Spectrum, SpectrumMap
from extforge.linalg.spans import PartialMap, Span, Sparse, add_multiple, combination

Differentials = dict[Spectrum, Differential]
Form = dict[int, Sparse]
"""A form is a class that depends on unknowns: it has the class that each is multiplied by."""
_Term = tuple[int, Form | None, Callable[[Sparse], Sparse]]
_ONE = 1 << 60
"""This is the number of the constant term. It is the last, so only 0 = 1 has it as a pivot."""
_UNIT = 0, 0


def left_sign(place: Place) -> int:
    """Return ε in d_r(y·x) = ε y·d_r x, for a cycle y at this place."""
    return -1 if place[0] % 2 else 1


def right_sign(r: int, place: Place) -> int:
    """Return ε in d_r(y·x) = ε (d_r y)·x, for a cycle x at this place."""
    return -1 if (r * place[0] + place[1]) % 2 else 1


def _factors(ring: Differential, d: Differential, place: Place) -> Iterator[tuple[Place, Place]]:
    """Yield the places of the survivors whose products lie at a place, each pair once."""
    n, s = place
    last = n // 2 if ring is d else n - d.spectrum.ext.region.bottom
    for a in ring.live:
        if a[0] > last:
            return
        group = d.page.get(b := (n - a[0], s - a[1]))
        if group and group.survivors and a != _UNIT and (ring is not d or a <= b):
            yield a, b


def _multiply_forwards(ring: Differential, d: Differential, place: Place) -> bool:
    spectrum, r, is_new = d.spectrum, d.r, False
    is_inside = target_of(place, r) in d.page
    for a, b in _factors(ring, d, place):
        for (y, dy), (x, dx) in product(ring.pairs(a), d.pairs(b)):
            if is_inside or not (dy or dx):
                yx = spectrum.times(a, y, b, x)
                if yx and d(place, yx) is None:
                    first = right_sign(r, b), spectrum.times(target_of(a, r), dy, b, x)
                    second = left_sign(a), spectrum.times(a, y, target_of(b, r), dx)
                    is_new |= d.learn(place, yx, combination(spectrum.prime, [first, second]))
                    if not d.unsettled(place):
                        return is_new
    return is_new


def _map_forwards(f: SpectrumMap, source: Differential, target: Differential) -> bool:
    r, prime, is_new = source.r, f.source.prime, False
    for place in source.live:
        if f.knows(place) and target.unsettled(image := plus(place, f.shift)):
            end = target_of(place, r)
            for x, dx in source.pairs(place):
                if f.knows(end) or not dx:
                    value = combination(prime, [(right_sign(r, f.shift), f(end, dx))])
                    is_new |= target.learn(image, f(place, x), value)
    return is_new


def _forwards(differentials: Differentials, maps: Sequence[SpectrumMap]) -> bool:
    """Find d_r of the values, products and images of classes whose d_r is known."""
    is_new = False
    for spectrum, d in differentials.items():
        for place in d.known:
            end = target_of(place, d.r)
            for y in (y for _, y in d.pairs(place) if y):
                is_new |= d.learn(end, y, {})
        for place in d.known if spectrum.ring else ():
            if spectrum.ring and d.unsettled(place):
                is_new |= _multiply_forwards(differentials[spectrum.ring], d, place)
    for f in maps:
        is_new |= _map_forwards(f, differentials[f.source], differentials[f.target])
    return is_new


class _Unknowns:
    """These are the entries of d_r that are not known on one group."""

    def __init__(self, d: Differential, place: Place, numbers: Iterator[int]) -> None:
        end, prime = target_of(place, d.r), d.spectrum.prime
        self._width = d.page[end].width
        targets = Span(prime, map(d.page[end].boundaries.reduced, d.targets[end])).basis()
        # Past the target's coordinates, a value has one for each class whose d_r is unknown.
        self._formal = PartialMap(prime, d.page[place].width, d.known[place].pairs())
        self._forms: list[Form] = []
        for x in d.unsettled(place):
            self._formal.add(x, {self._width + len(self._forms): 1})
            self._forms.append({next(numbers): y for y in targets})
        self._prime = prime

    def __call__(self, x: Sparse) -> Form | None:
        if (value := self._formal(x)) is None:
            return None
        form = {_ONE: {j: c for j, c in value.items() if j < self._width}}
        for j, c in value.items():
            for unknown, y in self._forms[j - self._width].items() if j >= self._width else ():
                form[unknown] = combination(self._prime, [(c, y)])
        return form


def _by_coordinate(form: Form) -> dict[int, Sparse]:
    """Exchange the two indices of a form."""
    rows = defaultdict[int, Sparse](dict)
    for unknown, vector in form.items():
        for j, c in vector.items():
            rows[j][unknown] = c
    return rows


class _System:
    """This is the linear system for the unknown entries of d_r, on all the spectra."""

    def __init__(self, differentials: Differentials, prime: int) -> None:
        self._differentials, self._prime = differentials, prime
        self._equations, self._numbers = Span(prime), count()
        self._unknowns = {
            (d, place): _Unknowns(d, place, self._numbers)
            for d in differentials.values()
            for place in d.known
            if target_of(place, d.r) in d.page and d.unsettled(place)
        }

    def _form(self, d: Differential, place: Place, x: Sparse) -> Form | None:
        """Return d_r x, or None if x is not known to live to the page or leaves the range."""
        if unknowns := self._unknowns.get((d, place)):
            return unknowns(x)
        value = d(place, x) if x else {}
        return None if value is None else {_ONE: value} if value else {}

    def _equate(
        self,
        d: Differential,
        place: Place,
        x: Sparse,
        terms: Iterable[_Term],
    ) -> None:
        """Say that d_r x is a sum of multiples of the images of some forms."""
        total = defaultdict[int, Sparse](dict)
        own: _Term = -1, self._form(d, place, x), dict.copy
        for sign, form, f in [own, *terms]:
            if form is None:
                return
            for unknown, vector in form.items():
                add_multiple(self._prime, total[unknown], sign, f(vector))
        unseen = d.page[target_of(place, d.r)].possible_boundaries
        for row in _by_coordinate({k: unseen.reduced(v) for k, v in total.items()}).values():
            if self._equations.add(row) and _ONE in self._equations.rows:
                raise Contradiction

    @staticmethod
    def _can_tell(d: Differential, place: Place) -> bool:
        """Tell whether an equation for d_r from a place says anything."""
        group = d.page.get(target_of(place, d.r))
        return bool(
            group and len(group.possible_boundaries) < group.width and d.spectrum.holds(place)
        )

    def _in_question(self, d: Differential, trusts_d2: bool) -> list[Place]:
        """Return the groups on which d_r is unknown or not zero, and not simply computed."""
        computed = d.spectrum.computed if trusts_d2 else {}
        return [
            place
            for place in d.known
            if len(computed.get(place, ())) < d.page[place].width
            and ((d, place) in self._unknowns or any(y for _, y in d.pairs(place)))
        ]

    def _products(
        self, ring: Differential, d: Differential, trusts_d2: bool
    ) -> set[tuple[Place, Place]]:
        """Return the places of the factors for which the Leibniz rule may say something."""
        own, last = self._in_question(d, trusts_d2), d.spectrum.ext.region.stem
        found = {
            pair for place in own if self._can_tell(d, place) for pair in _factors(ring, d, place)
        }
        useful = {(n + 1, s - d.r) for n, s in d.page if self._can_tell(d, (n + 1, s - d.r))}

        def partners(place: Place, others: list[Place]) -> Iterator[Place]:
            n, s = place
            for other in others:
                if n + other[0] > last:
                    return
                if (n + other[0], s + other[1]) in useful:
                    yield other

        found |= {(a, b) for b in own for a in partners(b, ring.live) if a != _UNIT}
        if ring is d:
            return {(min(pair), max(pair)) for pair in found}
        lefts = self._in_question(ring, trusts_d2)
        return found | {(a, b) for a in lefts for b in partners(a, d.live)}

    def add_products(self, d: Differential, trusts_d2: bool) -> None:
        """Add the Leibniz rule."""
        if d.spectrum.ring is None:
            return
        ring, times, r = self._differentials[d.spectrum.ring], d.spectrum.times, d.r
        for a, b in sorted(self._products(ring, d, trusts_d2)):
            for y, x in product(ring.page[a].survivors, d.page[b].survivors):
                by_x, by_y = (
                    partial(times, target_of(a, r), b=b, x=x),
                    partial(times, a, y, target_of(b, r)),
                )
                terms = (
                    (right_sign(r, b), self._form(ring, a, y), by_x),
                    (left_sign(a), self._form(d, b, x), by_y),
                )
                self._equate(d, plus(a, b), times(a, y, b, x), terms)

    def add_map(self, f: SpectrumMap) -> None:
        """Add naturality."""
        source, target = self._differentials[f.source], self._differentials[f.target]
        sign = right_sign(source.r, f.shift)
        for place in source.live:
            end, image = target_of(place, source.r), plus(place, f.shift)
            if f.knows(end) and self._can_tell(target, image):
                for x in source.page[place].survivors:
                    term = sign, self._form(source, place, x), partial(f, end)
                    self._equate(target, image, f(place, x), [term])

    def add_choices(self, d: Differential) -> None:
        """Add that d₂ is the computed one, changed by the same choice of spectrum everywhere."""
        numbers = defaultdict[int | None, int](self._numbers.__next__, {None: _ONE})
        for place, matrices in d.spectrum.choices.items():
            for i in range(d.page[place].width):
                form = {numbers[choice]: rows[i] for choice, rows in matrices}
                self._equate(d, place, {i: 1}, [(1, form, dict)])

    def solve(self) -> bool:
        """Hand the values on which all solutions agree to the differentials."""
        is_new = False
        for (d, place), unknowns in self._unknowns.items():
            width, height = d.page[place].width, d.page[target_of(place, d.r)].width
            # A row is (the unknowns' part, x, d_r x), so those with no first part are the values.
            rows, variations, approximations = Span(self._prime), list[Sparse](), []
            for x in d.page[place].survivors:
                entries = _by_coordinate(unknowns(x) or {}).items()
                form = _by_coordinate({j: self._equations.reduced(row) for j, row in entries})
                constant = form.pop(_ONE, {})
                variations += form.values()
                approximations.append((x, constant))
                free = {~(k * height + j): c for k, v in form.items() for j, c in v.items()}
                rows.add(free | x | {width + j: c for j, c in constant.items()})
            d.variations[place], d.approximations[place] = variations, approximations
            for row in (row for pivot, row in rows.rows.items() if pivot >= 0):
                x = {i: c for i, c in row.items() if i < width}
                is_new |= d.learn(place, x, {j - width: c for j, c in row.items() if j >= width})
        return is_new


def deduce(differentials: Differentials, maps: Sequence[SpectrumMap], uses_d2: bool) -> None:
    """Find all that follows on one page. `uses_d2` says that it has been given the computed d₂."""
    prime = next(iter(differentials)).prime

    def solve() -> bool:
        system = _System(differentials, prime)
        for d in differentials.values():
            system.add_products(d, uses_d2)
            if uses_d2:
                system.add_choices(d)
        for f in maps:
            system.add_map(f)
        return system.solve()

    def forwards() -> bool:
        rounds = 0
        while _forwards(differentials, maps):
            rounds += 1
        return rounds > 0

    forwards()
    while solve() and forwards():
        pass
