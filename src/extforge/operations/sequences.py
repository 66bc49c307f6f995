"""This module finds the three terms and the three maps of a long exact sequence.

Each function imports what loads the kernels for itself.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from extforge.errors import ExtforgeError
from extforge.ext.cofibre import CofibreExt
from extforge.ext.groups import Ext, ExtMap
from extforge.ext.motivic import MotivicExt
from extforge.modules import constructions
from extforge.modules.composite import Subquotient
from extforge.modules.parsing import build_module
from extforge.modules.spec import LENS, MOTIVIC_KEY, PROJECTIVE, QUOTIENT, TENSOR, ModuleSpec
from extforge.operations.resolve import run_job
from extforge.operations.structure import Structure
from extforge.operations.workspace import Workspace, job_covering
from extforge.records.complexes import ConeOfMap
from extforge.resolution.regions import Region


class ExactSequence(NamedTuple):
    """Map i goes from term i to the next. The last is the connecting map, back to the first."""

    terms: list[Structure]
    maps: list[ExtMap]


def _stores(given: Sequence[Path], count: int) -> Sequence[Path | None]:
    if len(given) not in (0, count):
        raise ExtforgeError(f"this sequence needs {count} more store(s), not {len(given)}")
    return given or [None] * count


def _resolved(own: Structure, spec: ModuleSpec, store: Path | None, like: Region) -> Structure:
    """Resolve another module through the same stem, degree and filtration."""
    solver, module = own.solver, build_module(spec)
    if not module.cells(0) or (region := like.moved(module.bottom, 0, 0)) is None:
        raise spec.error(f"it is zero in the range {like}, so there is no sequence to compute")
    job = job_covering(spec, store, region, solver.settings)
    saved, region = run_job(solver.world, job, solver.stop, solver.report)
    return Structure(solver, Workspace(saved), region)


def of_submodule(own: Structure, elements: Sequence[str], stores: Sequence[Path]) -> ExactSequence:
    """Return Ext(M/K) → Ext(M) → Ext(K), for the submodule K that some elements generate."""
    from extforge.ext.sequences import short_exact_maps

    spec, solver = own.complex.spec, own.solver
    if not own.complex.is_minimal:
        own.ext.require_plain("submodules are")
    makers = constructions.submodule, constructions.quotient
    specs = solver.once(
        lambda: [make(spec, elements).as_unstable(spec.is_unstable) for make in makers]
    )
    sub, quotient = (
        _resolved(own, part, store, own.ext.region)
        for part, store in zip(specs, _stores(stores, 2), strict=True)
    )
    module = build_module(constructions.composite(spec.name, QUOTIENT, [spec], by=list(elements)))
    assert isinstance(module, Subquotient)
    with sub.at_work(solver.stop), quotient.at_work(solver.stop):
        maps = short_exact_maps(module, sub.ext, own.ext, quotient.ext, solver)
    return ExactSequence([quotient, own, sub], maps)


def of_map(own: Structure, other: Structure, text: str) -> ExactSequence:
    """Return the sequence of the cone of a typed map from one module to another."""
    from extforge.ext.induced import lifted_map, typed_seeds

    for structure in own, other:
        structure.ext.require_plain("the cone of a map is")
    shift, seeds = typed_seeds(own.algebra, other.ext, text)
    f, known = lifted_map(own.ext, other.ext, shift, seeds, own.solver)
    if known is None:
        raise ExtforgeError("the map is known in no range; resolve both modules further")
    own.hand_on()
    complex_ = ConeOfMap(f, known)
    ext = complex_.open(saved := own.workspace.saved, complex_.region, saved.counts)
    cone = Structure(own.solver, own.workspace, ext.region, None, complex_, ext)
    into, out = ext.from_first_part(own.ext), ext.to_second_part(other.ext)
    induced = ExtMap(other.ext, own.ext, shift, f.induced)
    if shift.s:
        return ExactSequence([own, cone, other], [into, out, induced])
    return ExactSequence([cone, other, own], [out, induced, into])


def _without_cone(spec: ModuleSpec) -> ModuleSpec:
    if spec.kind == TENSOR:
        first, second = spec.parts
        return spec.updated(of=[_without_cone(first).fields, second.fields])
    return spec._replace(fields={k: v for k, v in spec.fields.items() if k != "cofiber"})


def of_cofibre(own: Structure, stores: Sequence[Path]) -> ExactSequence:
    """Return Ext(M) → Ext(C) → Ext(M), for the cofibre C of a map from M to itself."""
    if not isinstance(ext := own.ext, CofibreExt):
        raise ExtforgeError(f'{own.complex.name} is no "cofiber", so name a submodule or a map')
    spec = _without_cone(own.complex.spec)._replace(name=f"the module of {own.complex.name}")
    module, f = _resolved(own, spec, _stores(stores, 1)[0], ext.region), ext.attaching
    if not module.workspace.saved.agrees_with(own.workspace.saved, module.ext.region):
        raise ExtforgeError(
            f"{module.ext.resolution.name} has another basis than {own.complex.name}"
        )
    plain = Ext(ext.resolution, module.ext.region)
    attaching = ExtMap(plain, plain, f.shift, f.induced)
    maps = [ext.from_first_part(plain), ext.to_second_part(plain), attaching]
    return ExactSequence([module, own, module], maps)


def transfer_map(space: Structure, sphere: Structure) -> ExtMap:
    """Return the algebraic Kahn–Priddy transfer, from a space's Ext to the sphere's."""
    from extforge.ext.sequences import transfer

    spec = space.complex.spec
    longer = build_module(spec.updated(min=-1)) if spec.kind in (PROJECTIVE, LENS) else None
    return transfer(space.ext, sphere.ext, longer, space.solver)


def suspension_map(low: Structure, high: Structure, is_stable: bool) -> ExtMap:
    """Return the map from an unstable Ext to that of a suspension, or to the stable Ext."""
    from extforge.ext.sequences import suspension

    first, second = low.complex.spec, high.complex.spec
    if not first.is_unstable:
        raise ExtforgeError(f"{low.ext.resolution.name} holds no unstable resolution")
    if second.is_unstable == is_stable or not high.complex.is_minimal:
        wanted = "stable" if is_stable else "unstable"
        raise ExtforgeError(f"{high.ext.resolution.name} holds no {wanted} resolution of a module")
    shifted = first.shifted(high.complex.bottom - low.complex.bottom).as_unstable(not is_stable)
    if (
        first.prime != second.prime
        or build_module(shifted).identity() != high.complex.module.identity()
    ):
        raise ExtforgeError(f"{second.name} is no suspension of {first.name}")
    return suspension(low.ext, high.ext, low.solver)


def tau_inverting_map(motivic: Structure, classical: Structure) -> ExtMap:
    """Return the map from a module's motivic Ext to its classical Ext."""
    from extforge.ext.sequences import tau_inverted

    ours, theirs = motivic.ext.resolution, classical.ext.resolution
    if not isinstance(motivic.ext, MotivicExt):
        raise ExtforgeError(f"{ours.name} holds no motivic resolution")
    if ours.module.is_mod_tau:
        raise ExtforgeError(f"τ is zero on {motivic.complex.name}, so inverting it leaves nothing")
    spec = motivic.complex.spec.updated(**{MOTIVIC_KEY: False})
    is_same = theirs.prime == 2 and build_module(spec).identity() == theirs.module.identity()
    if not (is_same and classical.complex.is_minimal):
        raise ExtforgeError(f"{theirs.name} holds no classical resolution of {spec.name}")
    return tau_inverted(motivic.ext, classical.ext, motivic.solver)
