"""This module computes what the Adams spectral sequence of a saved Ext starts from."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import NamedTuple

from extforge.adams.clashes import consistent_pages
from extforge.adams.inputs import input_of, locate
from extforge.adams.sequence import Pages
from extforge.adams.spectra import COMPUTED_D2, Input, Spectrum, SpectrumMap
from extforge.adams.statements import Statement
from extforge.ext.d2 import why_undefined
from extforge.ext.product_tables import BasisProducts
from extforge.ext.spelling import BY_COORDINATES
from extforge.modules.base import SteenrodModule, max_stem_span
from extforge.modules.projective import ProjectiveSpace
from extforge.modules.spec import quote
from extforge.operations.resolve import run_job
from extforge.operations.structure import Structure
from extforge.operations.workspace import Workspace, job_covering
from extforge.records.map_values import stored_view
from extforge.resolution.regions import Region, region_for, up_to

MARGIN = 8
"""Deductions use so many more stems than are shown, if the store has them."""
_RULE_MARGIN = 7
"""The rule of a standard name needs products by h3 at most."""
_LONGER_FILTRATIONS = 4


class Link(NamedTuple):
    """A link is a typed map between this module and another, with what is known of the other."""

    workspace: Workspace
    complete: Region
    text: str
    is_outgoing: bool
    """This says that the map of modules goes to the other, and so the map of Ext comes from it."""
    statements: Sequence[Statement]


def widened(module: SteenrodModule, shown: Region, complete: Region, stem: int) -> Region:
    """Return a range through a later stem, with all that its differentials may hit, if complete."""
    wanted = region_for(module, max(shown.stem, min(stem, complete.stem)), None, None, shown.bottom)
    wanted = wanted.joined(shown._replace(max_t=shown.max_t + 1, max_s=shown.max_s + 2))
    if shown.max_t < shown.stem + shown.max_s:
        wanted = wanted.through(shown.max_t + stem - shown.stem)
    return wanted.within(complete).joined(shown)


def last_stem_needed(statements: Sequence[Statement], structure: Structure) -> int:
    """Return the stem through which a range is to be studied, so that every statement counts."""
    region, vocabulary = structure.ext.region, structure.algebra.vocabulary
    placed = (locate(statement, vocabulary) for statement in statements)
    stems = [(end or at).n + 1 + of_sphere * region.bottom for of_sphere, at, end in placed]
    return max([region.stem + MARGIN, *(n + _RULE_MARGIN for n in stems)])


class Problem:
    """A problem is some spectra with all that is known of them. Making one is collective."""

    def __init__(
        self,
        structure: Structure,
        statements: Sequence[Statement],
        links: Sequence[Link],
        by_name: bool,
    ) -> None:
        self.structure, self._by_name = structure, by_name
        self._spectra: dict[Structure, Spectrum] = {}
        self.inputs, self.left_out = [COMPUTED_D2], 0
        """Statements outside the range are left out."""
        self.spectrum = self._spectrum(structure)
        self._add_longer_projective_space()
        for link in links:
            self._add_link(link)
        self._add_statements(structure, statements)

    def _spectrum(self, structure: Structure, has_products: bool = True) -> Spectrum:
        if structure in self._spectra:
            return self._spectra[structure]
        ext, region = structure.ext, structure.ext.region
        ext.require_chain_maps("pages after E2 are")
        ring = self._spectrum(structure.sphere) if has_products and not ext.is_ring else None
        d2 = None if why_undefined(ext.resolution.module) else structure.computed_d2()
        is_named = has_products and (self._by_name or ext.is_ring)
        spell = structure.algebra.speller(region) if is_named else BY_COORDINATES
        spectrum = self._spectra[structure] = Spectrum(ext, d2, spell)
        if has_products:
            spectrum.act(ring or spectrum, BasisProducts(structure.algebra.presentation(region)))
        return spectrum

    def _add_statements(self, structure: Structure, statements: Sequence[Statement]) -> None:
        def spectrum_of(of_sphere: bool) -> Spectrum:
            return self._spectra[structure.sphere if of_sphere else structure]

        found = [input_of(each, structure.algebra, spectrum_of) for each in statements]
        self.inputs += filter(None, found)
        self.left_out += found.count(None)

    def _add_map(self, source: Structure, target: Structure, text: str, name: str) -> None:
        """Add a map of modules, whose map of Ext goes the other way."""
        f = source.induced_map(target, text, None)
        self.inputs.append(
            Input(name, maps=(SpectrumMap(self._spectra[target], self._spectra[source], f),))
        )

    def _add_link(self, link: Link) -> None:
        own = self.structure
        other = own.beside(link.workspace, link.complete)
        if other is not own:
            module, ours = other.ext.resolution.module, own.ext.region
            stem = ours.stem + max(0, module.bottom - ours.bottom) + MARGIN
            least = up_to(module.bottom, 0, module.bottom)
            other = other.in_range(widened(module, least, link.complete, stem))
        with ExitStack() as stack:
            if other is not own:
                stack.enter_context(other.at_work(own.solver.stop))
            self._spectrum(other)
            source, target = (own, other) if link.is_outgoing else (other, own)
            names = (structure.ext.resolution.name for structure in (source, target))
            name = f"the map {quote(link.text)} from {' to '.join(names)}"
            self._add_map(source, target, link.text, name)
            self._add_statements(other, link.statements)

    def _add_longer_projective_space(self) -> None:
        """Map the space into an infinite one, in whose longer range the start of d₂ is settled."""
        own, module = self.structure, self.structure.ext.resolution.module
        if not (
            isinstance(module, ProjectiveSpace) and self.spectrum.d2 and self.spectrum.d2.choices
        ):
            return
        cells = module.cells(own.ext.region.stem - module.bottom)
        spec, solver = stored_view(own.ext.resolution).saved.spec, own.solver
        infinite = spec._replace(fields={k: v for k, v in spec.fields.items() if k != "max"})
        span = min(2 * cells[-1] + abs(module.bottom - spec.shift) + MARGIN, max_stem_span(module))
        region = region_for(module, module.bottom + span, None, _LONGER_FILTRATIONS)
        job = job_covering(infinite, None, region, solver.settings)
        saved, region = run_job(solver.world, job, solver.stop, None)
        longer = Structure(solver, Workspace(saved), region)
        self._spectrum(longer, has_products=False)
        names = (module.class_name(module.bottom + n, 0, 1) for n in cells)
        text = "; ".join(f"{name} -> {name}" for name in names)
        self._add_map(longer, own, text, f"the projective space through degree {region.stem}")

    @property
    def spectra(self) -> list[Spectrum]:
        """These are the spectra, each after its sphere."""
        return list(self._spectra.values())

    @cached_property
    def solution(self) -> dict[Spectrum, Pages]:
        """This is all that follows. It is found on the calling rank."""
        return consistent_pages(self.spectra, self.inputs)
