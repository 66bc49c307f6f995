"""This module lets Python programs build modules over the Steenrod algebra."""

import copy
import operator
from collections.abc import Iterable, Mapping
from typing import Any

from extforge.errors import ModuleError
from extforge.modules import constructions
from extforge.modules.algebras import AlgebraSource, profile_fields, read_algebra
from extforge.modules.base import max_stem_span
from extforge.modules.bases import basis_through
from extforge.modules.brown_gitler import brown_gitler
from extforge.modules.lookup import ModuleSource, find_spec
from extforge.modules.parsing import build_module
from extforge.modules.spec import FINITE, LENS, PRESENTED, PROJECTIVE_OVER, WEIGHTS_KEY, ModuleSpec


class Module:
    """A module over the Steenrod algebra is checked when it is made, and never changes.

    Its `source` is a built-in name, a path, an expression such as "tmf * C2", or the dict that a
    module file holds. Text may end in `[k]` for a shift, and `@adem` for that basis. `M + N` is the
    direct sum, and `M * N` the tensor product. Here and in every method, what is no module, or is
    past a limit, raises ModuleError.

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
        weights: Mapping[str, int] | None = None,
    ) -> "Module":
        """Make a finite dimensional module from a basis and the actions on it.

        Args:
            gens: The degree of each basis class, by name.
            actions: Lines such as "Sq2 x0 = x2". A generator's action that is left out is zero.
            p: The prime.
            over: The sub-Hopf algebra that acts, by default the whole Steenrod algebra.
            weights: The weight of each class, for a motivic resolution.

        >>> moore = extforge.Module.finite({"x": 0, "y": 1}, ["b x = y"], p=3)
        """
        fields = {
            "gens": dict(gens),
            "actions": _lines(actions),
            WEIGHTS_KEY: weights and dict(weights),
        }
        return Module._from_fields(over, p=p, type=FINITE, **fields)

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
    def projective_space(
        bottom: int, top: int | None = None, *, field: str = "R", p: int = 2
    ) -> "Module":
        """Make a stunted projective space.

        Args:
            bottom, top: The first and the last power of the generator; by default it has no end.
            field: "R", "C" or "H".
            p: The prime, which for "R" must be 2.

        >>> rp4 = extforge.Module.projective_space(1, 4)
        """
        if (kind := PROJECTIVE_OVER.get(field.upper())) is None:
            raise ModuleError(f'the field must be "R", "C" or "H", not {field!r}')
        return Module._from_fields(None, p=p, type=kind, min=bottom, max=top)

    @staticmethod
    def lens_space(p: int, bottom: int = 1, top: int | None = None) -> "Module":
        """Make the cells of BZ/`p` from degree `bottom` to `top`, or with no end.

        >>> extforge.Module.lens_space(3, 1, 4).dimensions(4)
        {1: 1, 2: 1, 3: 1, 4: 1}
        """
        return Module._from_fields(None, p=p, type=LENS, min=bottom, max=top)

    @staticmethod
    def brown_gitler(k: int, n: int | None = None, *, p: int = 2) -> "Module":
        """Make the `k`-th Brown–Gitler module at the prime `p`: a quotient of A, or of A//A(`n`).

        >>> extforge.Module.brown_gitler(1, 1).dimensions(7)
        {0: 1, 4: 1, 6: 1, 7: 1}
        """
        name = f"BG({k}{'' if n is None else f', A({n})'}{f', p={p}' * (p != 2)})"
        return Module(brown_gitler(name, p, operator.index(k), n))

    def shift(self, degrees: int) -> "Module":
        """Return the module with every class this many degrees higher.

        >>> extforge.Module("C2").shift(3)
        C2[3]: a module over A at p = 2, of dimension 2, in degrees 3 to 4
        """
        spec, degrees = self._spec, operator.index(degrees)
        return Module(spec.shifted(degrees)._replace(name=f"{spec.name}[{degrees}]"))

    def over(self, algebra: AlgebraSource) -> "Module":
        """Return the same module over a sub-Hopf algebra, given by a name or a profile.

        >>> ko = extforge.Module("S_2").over("A(1)")
        """
        return Module(constructions.restricted(self._spec, algebra))

    def tensor(self, other: "ModuleSource | Module") -> "Module":
        """Return the tensor product with `other`, a module or its source, of any type.

        >>> extforge.Module("C2").tensor("Ceta")
        C2 ⊗ Ceta: a module over A at p = 2, of dimension 4, in degrees 0 to 3
        """
        return Module(constructions.tensor(self._spec, Module(other)._spec))

    def __mul__(self, other: "Module") -> "Module":
        return self.tensor(other) if isinstance(other, Module) else NotImplemented

    def direct_sum(self, *others: "ModuleSource | Module") -> "Module":
        """Return the direct sum with some `others`, which are modules or their sources.

        >>> extforge.Module("C2").direct_sum("Ceta").dimensions(2)
        {0: 2, 1: 1, 2: 1}
        """
        return Module(constructions.direct_sum(self._spec, *(Module(m)._spec for m in others)))

    def __add__(self, other: "Module") -> "Module":
        return self.direct_sum(other) if isinstance(other, Module) else NotImplemented

    def submodule(self, *elements: str) -> "Module":
        """Return the submodule that some `elements` generate, such as "x2" or "Sq1 x0 + y1".

        >>> extforge.Module("Joker").submodule("x1").dimensions(4)
        {1: 1, 3: 1, 4: 1}
        """
        return Module(constructions.submodule(self._spec, elements))

    def quotient(self, *elements: str) -> "Module":
        """Return the quotient by the submodule that some `elements` generate.

        >>> extforge.Module("Joker").quotient("x1").dimensions(4)
        {0: 1, 2: 1}
        """
        return Module(constructions.quotient(self._spec, elements))

    def skeleton(self, top: int) -> "Module":
        """Return the quotient by the classes above the degree `top`.

        >>> extforge.Module("tmf").skeleton(12).dimensions(20)
        {0: 1, 8: 1, 12: 1}
        """
        return Module(constructions.truncation(self._spec, None, operator.index(top)))

    def cells(self, bottom: int, top: int | None = None) -> "Module":
        """Return the classes from the degree `bottom` to `top`, or with no end.

        >>> extforge.Module("tmf").cells(1).dimensions(12)
        {8: 1, 12: 1}
        """
        last = None if top is None else operator.index(top)
        return Module(constructions.truncation(self._spec, operator.index(bottom), last))

    def induced(self, algebra: AlgebraSource = "A") -> "Module":
        """Return A ⊗_B M, where this module M is over B, or the same for another `algebra` than A.

        >>> extforge.Module("S_2").over("A(1)").induced().dimensions(7)
        {0: 1, 4: 1, 6: 1, 7: 1}
        """
        return Module(constructions.induced(self._spec, algebra))

    def dimensions(self, top: int) -> dict[int, int]:
        """Return the nonzero dimensions up to the degree `top`.

        >>> extforge.Module("Ceta").dimensions(5)
        {0: 1, 2: 1}
        """
        module = self._module
        if top - module.bottom > max_stem_span(module):
            raise self._spec.error(f"degree {top} is past the limit")
        basis, degrees = basis_through(module, top), range(module.bottom, top + 1)
        return {t: dimension for t in degrees if (dimension := basis.dimension(t))}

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
