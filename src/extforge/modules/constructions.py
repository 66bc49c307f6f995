"""This module makes new modules from old, as descriptions that sseq can read too."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from extforge.algebra.adem import spell_factor
from extforge.algebra.formula import UNIT, Element, in_slot, letter_element
from extforge.algebra.profiles import (
    BOCKSTEIN,
    Letter,
    Profile,
    letters_up_to,
    named_algebra,
    whole_algebra,
)
from extforge.errors import ModuleError
from extforge.linalg.small import product
from extforge.modules.algebras import AlgebraSource, profile_fields, read_algebra
from extforge.modules.finite import (
    MAX_DIMENSION,
    Entries,
    FiniteModule,
    entries_of,
    max_span,
    nonzero_entries,
    spell_sum,
)
from extforge.modules.finite_milnor import checked_gaps
from extforge.modules.parsing import RESTRICTION_KEY, algebra_of, build_module
from extforge.modules.projective import ProjectiveSpace
from extforge.modules.spec import FINITE, PRESENTED, ModuleSpec


def _algebra_fields(profile: Profile) -> dict[str, Any]:
    return {} if profile.is_whole else {"profile": profile_fields(profile)}


def _listed_letters(profile: Profile, span: int) -> list[Letter]:
    """List what a file must state: sseq derives the later slots only over A and A(n)."""
    a_n = named_algebra(profile.prime, "A", max(0, len(profile.powers) - (profile.prime == 2)))
    derives = profile.is_whole or profile == a_n
    return [letter for letter in letters_up_to(profile, span) if letter.slot == 1 or not derives]


def finite_fields(
    spec: ModuleSpec,
    profile: Profile,
    names: Sequence[str],
    degrees: Sequence[int],
    action: Callable[[Letter], Entries],
) -> dict[str, Any]:
    """Describe a finite module. A letter's `action` may have further entries, of other degrees."""
    if profile != whole_algebra(2):
        try:
            checked_gaps(profile, degrees)
        except ModuleError as error:
            raise spec.error(str(error)) from error
    degree_of = np.array(degrees, np.int64)
    order = np.argsort(degree_of, kind="stable").tolist()
    places = np.argsort(order)
    values: dict[tuple[int, int, str], dict[str, int]] = {}
    for letter in _listed_letters(profile, max(degrees, default=0) - min(degrees, default=0)):
        entries, operation = action(letter), spell_factor(profile.prime, letter_element(letter))
        entries = entries[degree_of[entries[:, 1]] - degree_of[entries[:, 0]] == letter.degree]
        for i, j, c in sorted(np.column_stack([places[entries[:, :2]], entries[:, 2]]).tolist()):
            values.setdefault((i, letter.degree, operation), {})[names[order[j]]] = c
    actions = [
        f"{operation} {names[order[i]]} = {spell_sum(value)}"
        for (i, _, operation), value in sorted(values.items())
    ]
    gens = {names[i]: degrees[i] for i in order}
    fields = {"p": profile.prime, "type": FINITE, "gens": gens, "actions": actions}
    return fields | _algebra_fields(profile)


def _check_size(spec: ModuleSpec, dimension: int, span: int) -> None:
    if dimension > MAX_DIMENSION:
        raise spec.error(f"it would have {dimension} classes, past the limit of {MAX_DIMENSION}")
    if span > max_span(spec.prime):
        raise spec.error(f"its degrees would span {span}, past the limit of {max_span(spec.prime)}")


def as_finite(spec: ModuleSpec) -> FiniteModule:
    """Build a module as a finite one, or refuse it. A finite projective space is converted."""
    module = build_module(spec)
    if module.cofiber:
        raise spec.error('this needs a module, and one with a "cofiber" is a complex')
    if isinstance(module, FiniteModule):
        return module
    if not isinstance(module, ProjectiveSpace) or module.top is None:
        raise spec.error(f"this needs a finite dimensional module, but it is {module.describe()}")
    _check_size(spec, 0, span := module.top - module.bottom)
    degrees = [module.bottom + n for n in module.cells(span)]

    numbers = {degree: number for number, degree in enumerate(degrees)}

    def action(letter: Letter) -> Entries:
        sources = (degree for degree in degrees if module.letter_matrix(letter, degree).any())
        return entries_of((numbers[n], numbers[n + letter.degree], 1) for n in sources)

    names = [module.class_name(degree, 0, 1) for degree in degrees]
    fields = finite_fields(spec, module.profile, names, degrees, action)
    return as_finite(spec._replace(fields=fields))


def _conjugate_total(module: FiniteModule, slot: int) -> Entries:
    """Return χ(1 + P_t(1) + P_t(2) + …), for t the slot. It is group-like, so χ inverts it."""
    prime, letters = module.prime, letters_up_to(module.profile, module.top - module.bottom)
    last = max(prime**a.power for a in letters if a.slot == slot and a.power != BOCKSTEIN)
    entries = np.concatenate([module.entries(in_slot(slot, r)) for r in range(1, last + 1)])
    if not len(entries):
        return entries
    positive, inverse = (np.zeros((len(module.degrees),) * 2, np.uint8) for _ in range(2))
    positive[entries[:, 0], entries[:, 1]] = prime - entries[:, 2]
    np.fill_diagonal(inverse, 1)
    for classes in reversed(module.classes_by_degree.values()):
        rows, above = slice(classes.start, classes.stop), slice(classes.stop, None)
        reached = np.flatnonzero(positive[rows].any(axis=0))
        inverse[rows, above] = product(prime, positive[rows, reached], inverse[reached, above])
    return nonzero_entries(inverse)


def _signed(module: FiniteModule, element: Element) -> Entries:
    """Return an operation's entries, times (−1)^degree of the class that it acts on."""
    entries = module.entries(element)
    is_odd = np.array(module.degrees, np.int64)[entries[:, 0]] % 2 == 1
    entries[is_odd, 2] = module.prime - entries[is_odd, 2]
    return entries


def tensor(left: ModuleSpec, right: ModuleSpec) -> ModuleSpec:
    """Describe the tensor product of finite modules, over the operations that act on both."""
    spec = left._replace(name=f"{left.name} ⊗ {right.name}")
    if left.prime != right.prime:
        raise spec.error(f"the primes differ: p = {left.prime} and p = {right.prime}")
    a, b, prime = as_finite(left), as_finite(right), left.prime
    _check_size(spec, len(a.degrees) * len(b.degrees), a.top - a.bottom + b.top - b.bottom)

    def kron(first: Entries, second: Entries) -> Entries:
        i, j = np.divmod(np.arange(len(first) * len(second)), max(len(second), 1))
        classes = first[i, :2] * len(b.degrees) + second[j, :2]
        return np.column_stack([classes, first[i, 2] * second[j, 2] % prime])

    @cache
    def power(module: FiniteModule, slot: int, r: int) -> Entries:
        return module.entries(in_slot(slot, r))

    def action(letter: Letter) -> Entries:
        """Apply the Cartan formula. The terms have different targets, so none need be added."""
        if letter.power == BOCKSTEIN:
            q = letter_element(letter)
            terms = [(a.entries(q), b.entries(UNIT)), (_signed(a, UNIT), b.entries(q))]
        else:
            slot, r = letter.slot, prime**letter.power
            terms = [(power(a, slot, i), power(b, slot, r - i)) for i in range(r + 1)]
        return np.concatenate([kron(*term) for term in terms])

    names = [f"{x}.{y}" for x in a.names for y in b.names]
    if len(set(names)) < len(names):
        names = [f"{name}#{number}" for number, name in enumerate(names)]
    degrees = [m + n for m in a.degrees for n in b.degrees]
    return spec._replace(fields=finite_fields(spec, a.profile & b.profile, names, degrees, action))


def dual(spec: ModuleSpec) -> ModuleSpec:
    """Describe Hom(M, F_p), with (θf)(x) = (−1)^(|θ||f|) f(χθ·x), as for Spanier-Whitehead."""
    module = as_finite(spec)
    conjugate = cache(partial(_conjugate_total, module))

    def action(letter: Letter) -> Entries:
        is_q = letter.power == BOCKSTEIN
        entries = _signed(module, letter_element(letter)) if is_q else conjugate(letter.slot)
        return entries[:, [1, 0, 2]]

    names, degrees = [f"D{name}" for name in module.names], [-n for n in module.degrees]
    fields = finite_fields(spec, module.profile, names, degrees, action)
    return spec._replace(name=f"D({spec.name})", fields=fields)


def restricted(spec: ModuleSpec, algebra: AlgebraSource) -> ModuleSpec:
    """Describe the same module over a subalgebra."""
    profile, own = read_algebra(spec, algebra), algebra_of(spec)
    if profile == own:
        return spec
    if not profile.lies_in(own):
        raise spec.error(f"it is a module over {own}, which does not contain {profile}")
    if "cofiber" in spec.fields:
        raise spec.error('its "cofiber" names a class over its own algebra, so that cannot change')
    spec = spec._replace(name=f"{spec.name} over {profile}")
    if spec.kind == PRESENTED:
        return spec.updated(**{RESTRICTION_KEY: profile_fields(profile)})
    if spec.kind != FINITE:
        return spec.updated(**_algebra_fields(profile))
    try:
        module = as_finite(spec)
    except ModuleError as error:
        # People write a module over A(1), say, and name the algebra only now.
        try:
            build_module(direct := spec.updated(**_algebra_fields(profile)))
        except ModuleError:
            raise error from None
        return direct
    fields = finite_fields(
        spec,
        profile,
        module.names,
        module.degrees,
        lambda letter: module.entries(letter_element(letter)),
    )
    return spec._replace(fields=fields)
