"""This module gives a Yoneda representative as modules and maps."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from extforge.algebra.profiles import Letter
from extforge.api.module import Module
from extforge.errors import ExtforgeError
from extforge.ext.classes import ExtClass
from extforge.modules.constructions import finite_fields
from extforge.modules.finite import (
    Entries,
    FiniteModule,
    entries_by_degree,
    spell_sum,
)
from extforge.modules.spec import ModuleSpec
from extforge.operations.structure import Structure
from extforge.resolution.regions import up_to

if TYPE_CHECKING:
    from extforge.maps import yoneda


class Extension:
    """An extension is an exact sequence 0 → E_s → … → E_0 → M → 0, where E_s is one class.

    Attributes:
        modules: E_0 to E_s, as a list of `Module`.
        maps: The map out of each, as the text that `Resolution.induced_map` takes.

    >>> extforge.resolve("S_2", stem=8)["h0^2"].yoneda()
    An extension by modules of dimensions 2, 2, 1
    """

    def __init__(self, specs: list[ModuleSpec], maps: list[str]) -> None:
        self.modules, self.maps = list(map(Module, specs)), maps

    def json(self) -> dict[str, Any]:
        """Return the dict that `extforge yoneda` prints, with the JSON of each module.

        >>> list(extforge.resolve("S_2", stem=8)["h1"].yoneda().json())
        ['modules', 'maps']
        """
        return {"modules": [module.json() for module in self.modules], "maps": self.maps}

    def __repr__(self) -> str:
        sizes = (str(len(module.json()["gens"])) for module in self.modules)
        return f"An extension by modules of dimensions {', '.join(sizes)}"


def _names(sequence: "yoneda.Extension", j: int, t: int) -> list[str]:
    count = sequence.size(j, t)
    return [f"x{t}_{i}" if count > 1 else f"x{t}" for i in range(count)]


def _term(sequence: "yoneda.Extension", module: FiniteModule, j: int) -> ModuleSpec:
    degrees = [t for t in sequence.span for _ in range(sequence.size(j, t))]
    firsts = {t: degrees.index(t) for t in set(degrees)}

    def action(a: Letter) -> Entries:
        return entries_by_degree(partial(sequence.action, j, a), firsts, a.degree)

    spec = ModuleSpec(f"E_{j}", {})
    names = [x for t in sequence.span for x in _names(sequence, j, t)]
    return spec._replace(fields=finite_fields(spec, module.profile, names, degrees, action))


def _map(sequence: "yoneda.Extension", module: FiniteModule, j: int) -> str:
    lines = []
    for t in sequence.span:
        matrix = sequence.differential(j, t).astype(np.int64)
        if j == sequence.s and len(matrix):
            matrix = matrix * pow(int(sequence.values[t][0, 0]), -1, module.prime) % module.prime
        targets = _names(sequence, j - 1, t) if j else [module.names[i] for i in module.classes(t)]
        for name, row in zip(_names(sequence, j, t), matrix.tolist(), strict=True):
            if terms := {y: c for y, c in zip(targets, row, strict=True) if c}:
                lines.append(f"{name} -> {spell_sum(terms)}")
    return "; ".join(lines)


def _described(
    own: Structure, module: FiniteModule, x: ExtClass
) -> tuple[list[ModuleSpec], list[str]]:
    # It loads the kernels.
    from extforge.maps.yoneda import extension_of

    sequence = extension_of(own.ext.resolution, x.bidegree, x.vector, own.solver.reserve)
    steps = range(sequence.s + 1)
    return [_term(sequence, module, j) for j in steps], [_map(sequence, module, j) for j in steps]


def extension_for(own: Structure, x: ExtClass) -> Extension:
    """Return a Yoneda representative of a class, or refuse one that has none."""
    ext, module = own.ext, own.complex.module
    ext.require_plain("Yoneda representatives are")
    if not isinstance(module, FiniteModule):
        raise ExtforgeError(
            f"a Yoneda representative needs a finite dimensional module, but {own.complex.name} is "
            f"{module.describe()}"
        )
    if not (x and x.bidegree.s):
        raise ExtforgeError("a Yoneda representative needs a nonzero class of positive filtration")
    ext.require(x.bidegree, "the class")
    ext.resolution.require(up_to(module.bottom, 0, module.top), "a Yoneda representative")
    return Extension(*own.solver.once(partial(_described, own, module, x)))
