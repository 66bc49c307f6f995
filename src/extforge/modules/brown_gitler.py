"""This module builds the Brown–Gitler modules.

The homology of one is spanned by the monomials of low weight in the dual of A//A(n), where ξ_i and
τ_i have weight p^i; at p = 2 the classical ξ_i has weight 2^(i−1). Without the conjugation, those
monomials span the dual module, on which θ acts as the transpose of right multiplication.
"""

from collections.abc import Iterator
from itertools import islice

from extforge.algebra.formula import Element, element_of, letter_element, multiply
from extforge.algebra.profiles import Letter, Profile, named_algebra, profile_of, whole_algebra
from extforge.modules.constructions import as_finite, dual, finite_fields
from extforge.modules.finite import MAX_DIMENSION, Entries, entries_of, max_span
from extforge.modules.spec import ModuleSpec


def _monomials(b: Profile, slot: int, weight: int) -> Iterator[Element]:
    """Yield the Milnor elements of signature zero from a slot on, up to a weight."""
    prime = b.prime
    if (least := prime ** (slot - 1)) > weight:
        yield Element()
        return
    bit, own = 1 << slot - 1, least if prime == 2 else least * prime
    for q in range(1 if prime == 2 or b.bocksteins & bit else 2):
        for r in range(0, (weight - q * least) // own + 1, prime ** b.bound(slot)):
            for rest in _monomials(b, slot + 1, weight - q * least - r * own):
                yield element_of((r, *rest.exponents), rest.bocksteins | q * bit)


def brown_gitler(name: str, prime: int, k: int, n: int | None = None) -> ModuleSpec:
    """Describe the k-th Brown–Gitler module: a quotient of A, or with n one of A//A(n)."""
    spec = ModuleSpec(name, {"p": prime})
    if k < 0 or not 0 <= (n or 0) <= 9:
        raise spec.error("a Brown–Gitler module needs k >= 0, and A(n) with n <= 9")
    b = profile_of(spec.prime) if n is None else named_algebra(spec.prime, "A", n)
    weight = k * (1 if n is None else prime ** (n + 1))
    found = list(islice(_monomials(b, 1, min(weight, max_span(prime) * prime)), MAX_DIMENSION + 1))
    if len(found) > MAX_DIMENSION or weight > max_span(prime):
        raise spec.error(f"it is past the limit of {MAX_DIMENSION} classes or of their degrees")
    numbers = {x: number for number, x in enumerate(found)}

    def action(letter: Letter) -> Entries:
        products = ((i, multiply(prime, x, letter_element(letter))) for x, i in numbers.items())
        return entries_of(
            (numbers[y], i, c) for i, terms in products for y, c in terms.items() if y in numbers
        )

    names, degrees = [f"c{i}" for i in range(len(found))], [-x.degree(prime) for x in found]
    fields = finite_fields(spec, whole_algebra(prime), names, degrees, action)
    module = as_finite(dual(spec._replace(fields=fields)))
    names = [
        f"x{t}_{number - classes.start}" if len(classes) > 1 else f"x{t}"
        for t, classes in module.classes_by_degree.items()
        for number in classes
    ]

    def renamed(letter: Letter) -> Entries:
        return module.entries(letter_element(letter))

    return spec._replace(fields=finite_fields(spec, module.profile, names, module.degrees, renamed))
