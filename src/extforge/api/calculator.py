"""This module keeps open what the classes of one `Resolution` compute with."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from extforge.compute.settings import Settings
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.groups import is_unit
from extforge.maps.base import TooSmall
from extforge.mpi.world import World
from extforge.operations.compute_maps import MapSolver
from extforge.operations.structure import Structure
from extforge.operations.workspace import Workspace
from extforge.records.complexes import Complex
from extforge.resolution.regions import Region, up_to
from extforge.stopping import stop_on_signals

Result = TypeVar("Result")


class Calculator:
    """A calculator answers single questions in some complete ranges, on the calling rank alone."""

    def __init__(
        self, workspace: Workspace, regions: list[Region], unit: Path | None, complex_: Complex
    ) -> None:
        self.workspace, self._unit, self.complex = workspace, unit, complex_
        self.module, self.name = workspace.saved.module, complex_.name
        self.is_ring = is_unit(self.module) and complex_.is_the_stores_own
        self._regions = sorted(regions, key=lambda region: -sum(region.widths))
        self._structures: dict[Region, Structure] = {}
        self._agreed: dict[Calculator, list[Region]] = {}
        self._others: dict[str, Calculator] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Calculator, (self.workspace, self._regions, self._unit, self.complex)

    def ask(self, question: Callable[[Structure], Result]) -> Result:
        """Return the answer from the largest range that has one, or say how far to resolve."""
        refusals = []
        with stop_on_signals() as stop:
            for region in self._regions:
                if region not in self._structures:
                    solver = MapSolver(World(None), Settings(), stop)
                    where = self.workspace, region, self._unit, self.complex
                    self._structures[region] = Structure(solver, *where)
                try:
                    with self._structures[region].at_work(stop):
                        return question(self._structures[region])
                except TooSmall as refusal:
                    refusals.append(refusal)
        if refusals:
            raise refusals[0]
        raise ExtforgeError(
            f"{self.workspace.saved.snapshot.files.name} is complete for no range yet"
        )

    def ask_with(
        self, sphere: "Calculator", question: Callable[[Structure, Structure], Result]
    ) -> Result:
        """Ask about the action of a sphere's classes. The question gets this Ext and theirs."""
        if not sphere.is_ring:
            raise ExtforgeError(
                f"only classes of the sphere can multiply, and not those of {sphere.name}"
            )
        if sphere.module.profile != self.module.profile:
            algebras = (
                f"{c.name} is over {c.module.profile} at p = {c.module.prime}"
                for c in (sphere, self)
            )
            raise ExtforgeError(f"the algebras differ: {', and '.join(algebras)}")
        if sphere.module.is_motivic != self.module.is_motivic:
            raise ExtforgeError("a motivic class and a classical one cannot be multiplied")
        if sphere.module.is_mod_tau and not self.is_ring:
            raise ExtforgeError(f"the classes of {sphere.name} do not act on those of {self.name}")
        if self.is_ring:
            return self.ask(lambda own: question(own, own))
        return self.ask(lambda own: sphere.ask(lambda unit: question(own, unit)))

    def on(self, complex_: Complex) -> "Calculator":
        """Return the calculator of another complex on the same resolution."""
        if complex_.identity() == self.complex.identity():
            return self
        if (key := str(complex_.identity())) not in self._others:
            regions = complex_.finished(self.workspace.saved)
            self._others[key] = Calculator(self.workspace, regions, self._unit, complex_)
        return self._others[key]

    def has_basis_of(self, other: "Calculator", at: Bidegree) -> bool:
        """Tell whether two calculators have the same complex, resolved alike up to a bidegree."""
        if other is self:
            return True
        if self.complex.identity() != other.complex.identity():
            return False
        bottom = self.complex.bottom
        region = self.complex.resolved_region(
            up_to(bottom, max(0, at.s), max(0, at.s) + max(at.n, bottom))
        )
        if any(agreed.covers(region) for agreed in self._agreed.get(other, [])):
            return True
        modules = [(each.module.prime, each.module.identity()) for each in (self, other)]
        if modules[0] != modules[1] or not self.workspace.saved.agrees_with(
            other.workspace.saved, region
        ):
            return False
        self._agreed.setdefault(other, []).append(region)
        return True

    def require_basis_of(self, other: "Calculator", at: Bidegree) -> None:
        """Refuse a class from another module, or from a resolution with another basis."""
        if not self.has_basis_of(other, at):
            raise ExtforgeError(
                f"a class of {other.name} at {at} is no class of this resolution of {self.name}: "
                "the modules or their bases differ"
            )
