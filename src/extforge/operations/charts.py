"""This module computes what a chart shows, and draws it in a format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from extforge.adams.fates import End, fate
from extforge.adams.places import INFINITY, Place, bidegree_of, place_of
from extforge.adams.sequence import Pages, first_pages
from extforge.adams.spectra import Spectrum
from extforge.adams.statements import Statement
from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.classes import ExtClass, sparse, spell
from extforge.ext.d2 import why_undefined
from extforge.ext.motivic import TAU, MotivicExt
from extforge.ext.product_tables import BasisProducts
from extforge.ext.products import multiplication
from extforge.ext.standard_names import rules_for
from extforge.linalg.spans import Sparse, combination
from extforge.operations.adams import Link, Problem, last_stem_needed
from extforge.operations.structure import Structure
from extforge.records.d2 import saved_differential
from extforge.render.charts import FORMATS, as_seqsee, as_svg, as_tex
from extforge.render.motivic_pages import drawn_page
from extforge.render.pages import Chart, Labeller, Multiplier, Window, labels_from
from extforge.render.web_page import Names, as_html
from extforge.resolution.regions import Region

LABELS = ("names", "generators", "all", "none")
_LAST_HOPF_STEM = 7
"""By Adams's theorem, the later h_i support a d₂."""


@dataclass(frozen=True)
class ChartRequest:
    """This is what a user may choose of a chart."""

    format: str = "svg"
    page: int = 2
    computes_d2: bool = False
    statements: Sequence[Statement] = ()
    links: Sequence[Link] = ()
    is_informed: bool = False
    """This says that files of known differentials or maps were given, even if they are empty."""
    min_stem: int | None = None
    min_s: int = 0
    labels: str = "names"
    lines: Sequence[str] | None = None
    title: str | None = None
    caption: str | None = None

    def window(self, shown: Region) -> Window:
        """Check the request, and return the part of a range that it shows."""
        for what, word, words in ("format", self.format, FORMATS), ("labels", self.labels, LABELS):
            if word not in words:
                raise ExtforgeError(
                    f"a chart's {what} must be one of {', '.join(words)}, not {word!r}"
                )
        first = shown.bottom if self.min_stem is None else max(shown.bottom, self.min_stem)
        if not shown.holds(first, max(0, self.min_s)):
            raise ExtforgeError(
                f"the chart would begin at ({first}, {self.min_s}), outside {shown}"
            )
        return Window(shown, first, max(0, self.min_s))

    def may_deduce(self, structure: Structure) -> bool:
        """Tell whether the chart may need more than the computed d₂."""
        is_settled = structure.ext.is_ring and not why_undefined(structure.ext.resolution.module)
        return self.is_informed or self.page > (3 if is_settled else 2)

    def last_stem(self, structure: Structure) -> int:
        """Return the stem through which the chart of a range looks for differentials."""
        if self.may_deduce(structure):
            return last_stem_needed(self.statements, structure)
        return structure.ext.region.stem + 1


def _rows(matrix: Callable[[Bidegree], Ints]) -> Callable[[Place], list[Sparse]]:
    return cache(lambda place: list(map(sparse, matrix(bidegree_of(place)))))


class _Artist:
    """An artist gathers a chart's parts on all ranks, and then draws it on one."""

    def __init__(self, structure: Structure, request: ChartRequest) -> None:
        self._structure, self._request, self._ext = structure, request, structure.ext
        self._problem: Problem | None = None
        if self._deduces():
            self._problem = Problem(structure, request.statements, request.links, False)
        wants_d2 = request.computes_d2 or (request.page == 3 and not self._problem)
        self._d2 = structure.computed_d2() if wants_d2 else None
        self._factors, self._label = self._chosen_factors(), self._labeller()
        self._names = self._names_for_a_web_page() if request.format == "html" else None

    def _deduces(self) -> bool:
        request, structure = self._request, self._structure
        if request.page != 3 or request.is_informed:
            return request.may_deduce(structure)
        has_none = self._ext.kind or why_undefined(self._ext.resolution.module)
        return bool(has_none or structure.started_d2().choices)

    def _chosen_factors(self) -> list[tuple[Multiplier, Sparse]]:
        """Return the Hopf classes and the others whose lines are asked for, with their vectors."""
        ext, structure, texts = self._ext, self._structure, self._request.lines
        names = {rule.at: k for k, rule in rules_for(ext.resolution.module).items()}
        hopf = {names.get(h, spell(h.n, h.s, [(0, 1)])): h for h in ext.hopf_bidegrees}
        drawn = list(hopf)[: 3 if ext.prime == 2 else 2] if texts is None else texts
        found = list[tuple[Multiplier, Sparse]]()
        for name, h in hopf.items():
            rows = _rows(partial(ext.hopf_matrix, h))
            weight = ext.hopf_weight(h) if isinstance(ext, MotivicExt) else None
            found.append((Multiplier(name, place_of(h), rows, 2, name in drawn, weight), {0: 1}))
        if isinstance(ext, MotivicExt):
            rows = _rows(lambda at: np.diag(ext.summands(at).orders != 1).astype(np.int64))
            found.append((Multiplier(TAU, (0, 0), rows, 2, False, -1), {0: 1}))
        for text in dict.fromkeys(text for text in drawn if text not in hopf):
            y, sphere = structure.sphere.read(text), structure.sphere.ext
            if not (y and y.bidegree.s):
                raise ExtforgeError(f"no lines can be drawn for {text}, which is a number or zero")
            rows = _rows(multiplication(ext, sphere, y, structure.solver).matrix)
            name = " ".join(text.split()) if text.isascii() and "\\" not in text else str(y)
            factor = Multiplier(y.label or name, place_of(y.bidegree), rows, 2, True, y.weight)
            found.append((factor, sparse(y.vector)))
        return found

    def _labeller(self) -> Labeller:
        algebra, kind, region = self._structure.algebra, self._request.labels, self._ext.region
        if kind in ("names", "none"):
            named = algebra.names_in(region) if kind == "names" else {}
            # A dot is a class in its own weight, and no multiple of τ.
            dots = {
                k: x
                for k, (x, _) in named.items()
                if x.weight is None or x in self._ext.basis(x.bidegree)
            }
            return labels_from(dots)
        speller = algebra.speller(region)

        def label(place: Place, x: Sparse, is_multiple: bool) -> str:
            text = "" if is_multiple and kind == "generators" else speller.terms(*place, x)
            return text * (text != spell(*place, sorted(x.items())))

        return label

    def _names_for_a_web_page(self) -> Names:
        algebra, region = self._structure.algebra, self._ext.region
        part = algebra.printed_part(region)
        table, sphere = None, {}
        if self._ext.has_chain_maps:
            table = BasisProducts(algebra.presentation(part))
            sphere = algebra.ring.names_in(part.moved(0, 0, part.bottom) or part)

        def rows(y: ExtClass, place: Place) -> list[Sparse]:
            assert table is not None
            a, terms = place_of(y.bidegree), sparse(y.vector).items()
            return [
                combination(
                    y.prime, ((c, table.of_basis_classes(*a, i, *place, j)) for i, c in terms)
                )
                for j in range(self._ext.dimension(bidegree_of(place)))
            ]

        factors = [
            Multiplier(name, place_of(y.bidegree), partial(rows, y), 2, False)
            for name, (y, _) in sphere.items()
        ]
        own = {name: x for name, (x, _) in algebra.names_in(region).items()}
        known = {*own, *sphere, *(y.name for y, _ in self._factors if y.name != TAU)}
        spellings = {k: v for k, v in algebra.vocabulary.spellings(True).items() if v in known}
        return Names(spellings, own, factors, part.stem, algebra.named_bases(part))

    def _pages(self) -> tuple[Pages, Pages | None]:
        """Return the spectrum's pages, and its sphere's if they are known."""
        if problem := self._problem:
            assert problem.spectrum.ring is not None
            return problem.solution[problem.spectrum], problem.solution[problem.spectrum.ring]
        reserve = self._structure.solver.reserve
        d2 = None if self._ext.kind else self._d2 or saved_differential(self._ext, reserve)
        pages = first_pages(Spectrum(self._ext, d2))
        return pages, pages if self._ext.is_ring else None

    def _chart(self, name: str, window: Window) -> Chart:
        (pages, sphere), request = self._pages(), self._request

        def last_page(y: Multiplier, vector: Sparse) -> int:
            if sphere is None or y.shift not in sphere.last:
                return 3 if y.shift[0] <= _LAST_HOPF_STEM and y.shift[1] == 1 else 2
            end, r, _ = fate(sphere, y.shift, vector)
            return INFINITY if end is End.MAY_BE_HIT else r

        inputs = self._problem.inputs if self._problem else []
        return Chart(
            name,
            window,
            pages,
            bool(pages.is_whole or pages.spectrum.d2),
            [y._replace(last_page=last_page(y, vector)) for y, vector in self._factors],
            [x for each in inputs for x in each.extensions if x.spectrum is pages.spectrum],
            self._label,
            request.title,
            request.caption,
        )

    def draw(self, name: str, window: Window) -> str | bytes:
        chart, kind = self._chart(name, window), self._request.format
        if self._names:
            return as_html(chart, self._request.page, self._names)
        page = drawn_page(chart, self._request.page)
        if kind in ("pdf", "png"):
            # Matplotlib takes a second to load.
            from extforge.render.images import as_pdf, as_png

            return as_pdf(page) if kind == "pdf" else as_png(page)
        return {"svg": as_svg, "tex": as_tex, "json": as_seqsee}[kind](page)


def draw_chart(
    structure: Structure, name: str, window: Window, request: ChartRequest
) -> str | bytes:
    """Return a chart's file, on all ranks. The range may go beyond the window."""
    return structure.solver.once(partial(_Artist(structure, request).draw, name, window))
