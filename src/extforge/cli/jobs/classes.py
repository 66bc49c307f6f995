"""This module checks the classes, brackets and maps of a job before its module is resolved.

Their spelling and their bidegrees need no resolution. Whether a class exists, or a bracket is
defined, does; so those in low degrees are tried on a small resolution in memory.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from extforge.adams.inputs import locate
from extforge.adams.statements import Statement
from extforge.compute.settings import Settings
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.classes import LAMBDA
from extforge.ext.groups import is_unit
from extforge.ext.induced import induced_map
from extforge.ext.map_text import parse_map
from extforge.ext.mod_lambda2 import MARGINS
from extforge.ext.names import ParsedClass, Vocabulary, is_name
from extforge.maps.base import D_SHIFT, TooSmall
from extforge.modules.parsing import build_module
from extforge.modules.spec import ModuleSpec, quote
from extforge.mpi.world import World
from extforge.operations.answers import Answers
from extforge.operations.compute_maps import MapSolver
from extforge.operations.resolve import ResolveRequest, run_job
from extforge.operations.structure import Structure
from extforge.operations.workspace import Workspace
from extforge.records.cofibres import resolved_region
from extforge.records.map_registry import unit_spec
from extforge.resolution.regions import Region, up_to
from extforge.stopping import stop_on_signals

_MOST_DEGREES_TRIED = 64
_MOST_CELLS_TRIED = 32
"""Within both, a resolution takes about a second at most."""


def _trial(spec: ModuleSpec, at: Bidegree) -> Structure | None:
    """Return a resolution in memory that reaches a bidegree, or None if that would take long."""
    module = build_module(spec)
    span = at.t - module.bottom
    if not at.s <= span <= _MOST_DEGREES_TRIED * (module.prime - 1):
        return None
    if len(module.spheres(span)) > _MOST_CELLS_TRIED:
        return None
    world, settings = World(None), Settings()
    with stop_on_signals() as stop:
        job = ResolveRequest(spec, None, at.n, None, at.s, settings)
        saved, region = run_job(world, job, stop, None)
        return Structure(MapSolver(world, settings, stop), Workspace(saved), region)


class ClassChecks:
    """These are the checks for one module in one range. Each raises ExtforgeError if it fails."""

    def __init__(
        self,
        spec: ModuleSpec,
        region: Region,
        is_secondary: bool,
        own_names: Mapping[str, Bidegree],
        sphere_names: Mapping[str, Bidegree],
    ) -> None:
        """The names are those that the module's store and its sphere's have already."""
        self._spec, self._region, self._is_secondary = spec, region, is_secondary
        self._module = module = build_module(spec)
        self.is_ring, self.sphere = is_unit(module), unit_spec(module)
        self._sphere_names = dict(own_names if self.is_ring else sphere_names)
        self._module_names = {} if self.is_ring else dict(own_names)
        self._vocabulary = Vocabulary(module, self._sphere_names, self._module_names)

    def _can_try(self, *texts: str) -> bool:
        """Tell whether these texts are without a user's names, which a new resolution lacks."""
        own = [*self._sphere_names, *self._module_names]
        return not any(name in text.rpartition("=")[2] for text in texts for name in own)

    def _require(self, place: Bidegree, of_sphere: bool, what: str) -> None:
        """Refuse a bidegree outside the range. The sphere's is the module's, moved to 0."""
        s, t, region = place.s, place.t, self._region
        if of_sphere:
            t, region = t + region.bottom, resolved_region(self._module, region)
        if t - s >= region.bottom and not region.holds(t - s, s):
            whole = self._region.joined(up_to(region.bottom, s, t))
            raise ExtforgeError(
                f"{what} needs {place}, outside the range of "
                f"{self._spec.name}, {self._region}; set stem = {whole.stem} and "
                f"max_s = {whole.max_s}"
            )

    def _require_result(self, at: Bidegree, of_sphere: bool, what: str) -> None:
        """Refuse a result outside the range, or modulo λ², too near its edge."""
        for place in [at + margin for margin in MARGINS] if self._is_secondary else [at]:
            self._require(place, of_sphere, what)

    def _check_class(self, text: str, of_sphere: bool) -> ParsedClass:
        x = self._vocabulary.parse(text, of_sphere, self._is_secondary)
        at = x.bidegree + LAMBDA if x.lambda_tree else x.bidegree
        self._require(at, of_sphere, f"the class {quote(text)}")
        if self._can_try(text) and (trial := _trial(self.sphere if of_sphere else self._spec, at)):
            # The rule of a name, or the products in a bracket, may need more than the trial has.
            with suppress(TooSmall):
                trial.read(text, self._is_secondary)
        if x.is_definition and is_name(x.label):
            names = self._sphere_names if of_sphere or self.is_ring else self._module_names
            names[x.label] = x.bidegree
        return x

    def check_multiplier(self, text: str) -> None:
        """Check a class of the sphere."""
        self._check_class(text, of_sphere=True)

    def check_statements(self, statements: Sequence[Statement]) -> None:
        """Check the spelling and the degrees of known differentials."""
        for statement in statements:
            locate(statement, self._vocabulary)

    def check_bracket(self, texts: Sequence[str], has_our_basis: bool) -> None:
        """Check a bracket of two classes of the sphere, and perhaps a third of the module."""
        classes = [self._check_class(text, of_sphere=i < 2) for i, text in enumerate(texts)]
        (a, b, *c), what = classes, f"the bracket <{', '.join(texts)}>"
        if not (self._module.is_motivic or (a.bidegree.s and b.bidegree.s)):
            raise ExtforgeError(f"the first two classes of {what} need s >= 1")
        if self._is_secondary and not (c or self.is_ring):
            raise ExtforgeError("a secondary bracket in a module needs all three classes")
        total = sum((x.bidegree for x in classes[1:]), a.bidegree)
        self._require_result(a.bidegree + b.bidegree, True, what)
        if c:
            self._require_result(total - D_SHIFT, False, what)
        if not (has_our_basis and self._can_try(*texts)) or any(x.lambda_tree for x in classes):
            return
        # What is undefined in Ext is undefined modulo λ² too.
        trial = _trial(self._spec, total + Bidegree(n=1, s=0)) if c else _trial(self.sphere, total)
        if trial:
            with suppress(TooSmall):
                Answers(trial).massey(texts[0], texts[1], texts[2] if c else None, False)

    def check_map(self, text: str, target: ModuleSpec) -> None:
        """Check a map from the module to another."""
        other = build_module(target)
        parsed = parse_map(text, self._vocabulary, other, target.name)
        classes = [self._check_class(part, False) for part, _ in parsed.parts if parsed.is_cocycle]
        if any(x.bidegree.s for x in classes) or (classes and not self._can_try(text)):
            return
        # A map of modules is checked in all degrees, however small the range.
        top = max((x.bidegree.t for x in classes), default=self._module.bottom)
        ours = _trial(self._spec, Bidegree(n=top, s=0))
        theirs = _trial(target, Bidegree(n=other.bottom, s=0))
        if ours and theirs:
            induced_map(ours.algebra, theirs.ext, text, None)
