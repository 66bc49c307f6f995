"""Building modules in Python."""

import copy
import operator
from collections.abc import Iterable, Mapping
from typing import Any

from extforge.modules import constructions
from extforge.modules.algebras import AlgebraSource, profile_fields, read_algebra
from extforge.modules.lookup import ModuleSource, find_spec
from extforge.modules.parsing import build_module
from extforge.modules.spec import FINITE, PRESENTED, PROJECTIVE, ModuleSpec


class Module:
    """A checked module, from anything that `resolve` takes. It never changes."""

    def __init__(self, source: "ModuleSource | Module") -> None:
        self._spec: ModuleSpec = find_spec(as_source(source))
        self._module = build_module(self._spec)

    @staticmethod
    def _from_fields(over: AlgebraSource | None, **fields: Any) -> "Module":
        spec = find_spec(fields)
        if over is not None:
            spec = spec.updated(profile=profile_fields(read_algebra(spec, over)))
        return Module(spec)

    @staticmethod
    def finite(
        gens: Mapping[str, int],
        actions: Iterable[str] = (),
        *,
        p: int = 2,
        over: AlgebraSource | None = None,
    ) -> "Module":
        """From a basis with its degrees, and lines such as "Sq2 x0 = x2"."""
        return Module._from_fields(over, p=p, type=FINITE, gens=dict(gens), actions=_lines(actions))

    @staticmethod
    def presented(
        gens: Mapping[str, int],
        relations: Iterable[str] = (),
        *,
        p: int = 2,
        over: AlgebraSource | None = None,
    ) -> "Module":
        """From generators over the algebra, and sums such as "Sq8 x0 + Sq1 x7" that are zero."""
        return Module._from_fields(
            over, p=p, type=PRESENTED, gens=dict(gens), milnor_relations=_lines(relations)
        )

    @staticmethod
    def projective_space(bottom: int, top: int | None = None) -> "Module":
        """The stunted real projective space with these cells; with no top, it is infinite."""
        return Module._from_fields(None, p=2, type=PROJECTIVE, min=bottom, max=top)

    def shift(self, degrees: int) -> "Module":
        spec, degrees = self._spec, operator.index(degrees)
        return Module(
            spec.updated(shift=spec.shift + degrees)._replace(name=f"{spec.name}[{degrees}]")
        )

    def over(self, algebra: AlgebraSource) -> "Module":
        """The same module over a sub-Hopf algebra, such as "A(2)"."""
        return Module(constructions.restricted(self._spec, algebra))

    def tensor(self, other: "ModuleSource | Module") -> "Module":
        return Module(constructions.tensor(self._spec, Module(other)._spec))

    def dual(self) -> "Module":
        return Module(constructions.dual(self._spec))

    def json(self) -> dict[str, Any]:
        """The object that a module file holds."""
        basis = {"algebra": ["adem"]} if self._spec.basis == "adem" else {}
        return copy.deepcopy(self._spec.fields) | basis

    def __repr__(self) -> str:
        module = self._module
        algebra = f"a module over {module.profile} at p = {module.prime}"
        return f"{self._spec.name}: {algebra}, {module.describe()}"


def _lines(lines: Iterable[str]) -> list[str]:
    return [lines] if isinstance(lines, str) else list(lines)


def as_source(source: ModuleSource | Module) -> ModuleSource:
    return source._spec if isinstance(source, Module) else source
