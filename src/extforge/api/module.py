"""This module lets Python programs build modules over the Steenrod algebra."""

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
    """A module over the Steenrod algebra is checked when it is made, and never changes.

    Its `source` is a built-in name, a path, or the dict that a module file holds. A name or path
    may end in `[k]` for a shift, and `@adem` for that basis. Here and in every method, what is no
    module, or is past a limit, raises ModuleError.

    >>> extforge.Module("C2")
    C2: a module over A at p = 2, of dimension 2, in degrees 0 to 1
    """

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
        """Make a finite dimensional module from a basis and the actions on it.

        Args:
            gens: The degree of each basis class, by name.
            actions: Lines such as "Sq2 x0 = x2". A generator's action that is left out is zero.
            p: The prime.
            over: The sub-Hopf algebra that acts, by default the whole Steenrod algebra.

        >>> moore = extforge.Module.finite({"x": 0, "y": 1}, ["b x = y"], p=3)
        """
        return Module._from_fields(over, p=p, type=FINITE, gens=dict(gens), actions=_lines(actions))

    @staticmethod
    def presented(
        gens: Mapping[str, int],
        relations: Iterable[str] = (),
        *,
        p: int = 2,
        over: AlgebraSource | None = None,
    ) -> "Module":
        """Make a finitely presented module from generators and relations.

        Args:
            gens: The degree of each generator, by name.
            relations: Sums that are zero, such as "Sq8 x0 + Sq1 x7".
            p, over: As for `finite`.

        >>> ko = extforge.Module.presented({"x": 0}, ["Sq1 x", "Sq2 x"])
        """
        return Module._from_fields(
            over, p=p, type=PRESENTED, gens=dict(gens), milnor_relations=_lines(relations)
        )

    @staticmethod
    def projective_space(bottom: int, top: int | None = None) -> "Module":
        """Make the stunted real projective space with cells from `bottom` to `top`, or with no end.

        >>> rp4 = extforge.Module.projective_space(1, 4)
        """
        return Module._from_fields(None, p=2, type=PROJECTIVE, min=bottom, max=top)

    def shift(self, degrees: int) -> "Module":
        """Return the module with every class this many degrees higher.

        >>> extforge.Module("C2").shift(3)
        C2[3]: a module over A at p = 2, of dimension 2, in degrees 3 to 4
        """
        spec, degrees = self._spec, operator.index(degrees)
        return Module(
            spec.updated(shift=spec.shift + degrees)._replace(name=f"{spec.name}[{degrees}]")
        )

    def over(self, algebra: AlgebraSource) -> "Module":
        """Return the same module over a sub-Hopf algebra, given by a name or a profile.

        >>> ko = extforge.Module("S_2").over("A(1)")
        """
        return Module(constructions.restricted(self._spec, algebra))

    def tensor(self, other: "ModuleSource | Module") -> "Module":
        """Return the tensor product with `other`, a module or its source. Both must be finite.

        >>> extforge.Module("C2").tensor("Ceta")
        C2 ⊗ Ceta: a module over A at p = 2, of dimension 4, in degrees 0 to 3
        """
        return Module(constructions.tensor(self._spec, Module(other)._spec))

    def dual(self) -> "Module":
        """Return the dual of a finite module, which is the cohomology of a Spanier-Whitehead dual.

        >>> extforge.Module("C2").dual()
        D(C2): a module over A at p = 2, of dimension 2, in degrees -1 to 0
        """
        return Module(constructions.dual(self._spec))

    def json(self) -> dict[str, Any]:
        """Return the dict that a file of this module would hold.

        >>> extforge.Module("C2").json()["actions"]
        ['Sq1 x0 = x1']
        """
        basis = {"algebra": ["adem"]} if self._spec.basis == "adem" else {}
        return copy.deepcopy(self._spec.fields) | basis

    def __repr__(self) -> str:
        module = self._module
        algebra = f"a module over {module.profile} at p = {module.prime}"
        return f"{self._spec.name}: {algebra}, {module.describe()}"


def _lines(lines: Iterable[str]) -> list[str]:
    return [lines] if isinstance(lines, str) else list(lines)


def as_source(source: ModuleSource | Module) -> ModuleSource:
    """Return what `find_spec` takes for a module, which may be a `Module`."""
    return source._spec if isinstance(source, Module) else source
