"""This module describes the modules that are made from others, and are not written out.

A finite one is usually written out as such, so these are mostly infinite. `bases` has their
actions.
"""

from typing import Any

from extforge.algebra.profiles import Profile, top_degree, whole_algebra
from extforge.modules.base import SteenrodModule, numbered_classes
from extforge.modules.finite import spell_cone
from extforge.modules.presented import Relation, read_relation
from extforge.modules.spec import ModuleSpec
from extforge.modules.syntax import LineReader

_MOST_SPHERES = 4096


class CompositeModule(SteenrodModule):
    """A composite module is made from some `parts`. Class i of its degree t is named m_t_i."""

    def __init__(self, spec: ModuleSpec, profile: Profile, parts: list[SteenrodModule]) -> None:
        self.spec, self.profile, self.parts = spec, profile, parts
        for part in parts:
            if not (part.prime == profile.prime and profile.lies_in(part.profile)):
                raise spec.error(
                    f"it is over {profile} at p = {profile.prime}, but a part is only over "
                    f"{part.profile} at p = {part.prime}"
                )
        self.bottom = min(part.bottom for part in parts)
        ends = [end for part in parts if (end := part.last_degree) is not None]
        self.top = max(ends) if len(ends) == len(parts) else None

    @property
    def own_profile(self) -> Profile:
        """This is the largest algebra that a part needs."""
        profiles = [part.own_profile for part in self.parts]
        is_finite = all(profile.is_finite for profile in profiles)
        return max(profiles, key=top_degree) if is_finite else whole_algebra(self.prime)

    def _structure(self) -> list[Any]:
        return [self.spec.kind, self.bottom, self.top, [part.identity() for part in self.parts]]

    def cells(self, span: int) -> list[int]:
        """List every degree up to `span` or the top one, as any may be nonzero."""
        return list(range(1 + (span if self.top is None else min(span, self.top - self.bottom))))

    def spheres(self, span: int) -> list[int]:
        """List those of all the parts."""
        every = (n + part.bottom - self.bottom for part in self.parts for n in part.spheres(span))
        return sorted({0, *(n for n in every if n >= 0)})

    def class_name(self, degree: int, place: int, dimension: int) -> str:
        """Name a class by its degree and number."""
        return f"m_{degree}_{place}"

    def named_classes(self, text: str) -> dict[str, int]:
        """Return the degrees of the first class, and of those in a text."""
        return {self.class_name(self.bottom, 0, 1): self.bottom} | numbered_classes(text)

    def describe(self) -> str:
        """Give its type and its degrees, in words."""
        end = "upwards" if self.top is None else f"to {self.top}"
        return f"a {self.spec.kind}, from degree {self.bottom} {end}{spell_cone(self)}"


class DirectSum(CompositeModule):
    """In each degree, a direct sum has the classes of each part in turn."""


class TensorProduct(CompositeModule):
    """A tensor product has two parts. If the first is a cofibre, so is the product."""

    def __init__(self, spec: ModuleSpec, profile: Profile, parts: list[SteenrodModule]) -> None:
        super().__init__(spec, profile, parts)
        left, right = parts
        self.bottom, self.cofiber = left.bottom + right.bottom, left.cofiber
        if left.last_degree is not None and right.last_degree is not None:
            self.top = left.last_degree + right.last_degree

    def spheres(self, span: int) -> list[int]:
        """List the sums of those of the two parts."""
        left, right = (part.spheres(span) for part in self.parts)
        return sorted(m + n for m in left for n in right if m + n <= span)[:_MOST_SPHERES]


class Truncation(CompositeModule):
    """A truncation has a module's classes from the degree "min" to the degree "max"."""

    def __init__(self, spec: ModuleSpec, profile: Profile, parts: list[SteenrodModule]) -> None:
        super().__init__(spec, profile, parts)
        if "min" in spec.fields:
            self.bottom = max(self.bottom, spec.degree('"min"', spec.fields["min"]))
        if "max" in spec.fields:
            top = spec.degree('"max"', spec.fields["max"])
            self.top = top if self.top is None else min(top, self.top)
        if self.top is not None and self.top < self.bottom:
            raise spec.error(f"it would have no class, from degree {self.bottom} to {self.top}")


class Subquotient(CompositeModule):
    """This is the submodule that some elements generate, or the quotient by it.

    The elements are written in the classes of the `unshifted` part. They generate over the part's
    algebra, even if the result is restricted to a smaller one.
    """

    def __init__(
        self, spec: ModuleSpec, profile: Profile, part: SteenrodModule, unshifted: SteenrodModule,
        is_quotient: bool,
    ) -> None:  # fmt: skip
        super().__init__(spec, profile, [part])
        self.unshifted, self.is_quotient = unshifted, is_quotient
        lines = spec.lines("by", "Sq2 x0 + x2")
        reader = LineReader(spec, part.profile, unshifted.named_classes(" ".join(lines)), "element")
        self.names, self.degrees = reader.names, reader.degrees
        self.elements: list[tuple[int, Relation]] = []
        """Each comes with its degree in the unshifted part."""
        for relation in filter(None, (read_relation(reader, line) for line in lines)):
            number, operation = next(iter(relation))
            self.elements.append((self.degrees[number] + operation.degree(self.prime), relation))
        if not is_quotient and self.elements:
            self.bottom = max(self.bottom, min(t for t, _ in self.elements) + spec.shift)

    def _structure(self) -> list[Any]:
        places = self.names
        elements = (
            [[places[i], *a, c] for (i, a), c in sorted(x.items())] for _, x in self.elements
        )
        return [*super()._structure(), self.spec.shift, sorted(elements)]
