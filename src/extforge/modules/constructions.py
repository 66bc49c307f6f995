"""This module makes new modules from old, as descriptions.

A finite result is written out class by class, so that sseq can read it too.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial, reduce
from itertools import chain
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
    top_degree,
    whole_algebra,
)
from extforge.errors import ModuleError
from extforge.linalg.small import product
from extforge.modules.algebras import AlgebraSource, profile_fields, read_algebra
from extforge.modules.base import GradedBasis, max_stem_span
from extforge.modules.bases import basis_through
from extforge.modules.composite import Subquotient
from extforge.modules.finite import (
    MAX_DIMENSION,
    Entries,
    FiniteModule,
    entries_by_degree,
    generators_up_to,
    max_span,
    nonzero_entries,
    spell_sum,
)
from extforge.modules.finite_milnor import checked_gaps
from extforge.modules.parsing import RESTRICTION_KEY, algebra_of, build_module
from extforge.modules.presented import PresentedModule
from extforge.modules.spec import (
    FINITE,
    MAX_DEGREE,
    MOD_TAU_KEY,
    PRESENTED,
    QUOTIENT,
    SUBMODULE,
    SUM,
    TENSOR,
    TRUNCATION,
    WEIGHTS_KEY,
    ModuleSpec,
)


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


def _is_weighted(spec: ModuleSpec) -> bool:
    return spec.is_motivic or WEIGHTS_KEY in spec.fields


def _weighted(
    made: ModuleSpec, parts: Sequence[ModuleSpec],
    classes: Callable[[list[list[tuple[int, int]]]], Iterable[tuple[int, int]]],
) -> ModuleSpec:  # fmt: skip
    """Give weights to a finite module, if any of the parts that it is made from has them.

    `classes` takes the (degree, weight) of each part's classes to those of the new module's.
    """
    if not any(map(_is_weighted, parts)):
        return made
    modules = [as_finite(part.as_motivic()) for part in parts]
    found = classes([list(zip(m.degrees, m.weights or (), strict=True)) for m in modules])
    weights = (weight for _, weight in sorted(found, key=operator.itemgetter(0)))
    made = made.updated(**{WEIGHTS_KEY: dict(zip(made.fields["gens"], weights, strict=True))})
    made = made.as_motivic() if any(part.is_motivic for part in parts) else made
    return made.updated(**{MOD_TAU_KEY: True}) if any(part.is_mod_tau for part in parts) else made


def _refuse_weights(spec: ModuleSpec, what: str) -> None:
    if _is_weighted(spec):
        raise spec.error(
            f'{what} of a motivic module, or one with "{WEIGHTS_KEY}", is not supported'
        )


def _check_size(spec: ModuleSpec, dimension: int, span: int) -> None:
    if dimension > MAX_DIMENSION:
        raise spec.error(f"it would have {dimension} classes, past the limit of {MAX_DIMENSION}")
    if span > max_span(spec.prime):
        raise spec.error(f"its degrees would span {span}, past the limit of {max_span(spec.prime)}")


def written_out(spec: ModuleSpec, last: int | None = None) -> ModuleSpec:
    """Describe a module as a finite one in its own basis, without its classes above `last`."""
    module = build_module(spec)
    last = module.last_degree if last is None else last
    assert last is not None
    if last - module.bottom > max(max_span(module.prime), max_stem_span(module)):
        _check_size(spec, 0, last - module.bottom)
    if not isinstance(module, GradedBasis) and last - module.bottom > max_stem_span(module):
        raise spec.error(f"its basis is needed to degree {last}, which is past the limit")
    basis, firsts = basis_through(module, last), dict[int, int]()
    names, degrees = list[str](), list[int]()
    for t in range(module.bottom, last + 1):
        if count := basis.dimension(t):
            _check_size(spec, len(names) + count, t - min(firsts, default=t))
            firsts[t], degrees = len(names), degrees + [t] * count
            names += (basis.class_name(t, place, count) for place in range(count))

    def action(letter: Letter) -> Entries:
        return entries_by_degree(partial(basis.letter_matrix, letter), firsts, letter.degree)

    return spec._replace(
        fields=finite_fields(spec, module.profile, _distinct(names), degrees, action)
    )


def _distinct(names: list[str]) -> list[str]:
    is_clear = len(set(names)) == len(names)
    return names if is_clear else [f"{name}#{number}" for number, name in enumerate(names)]


def as_finite(spec: ModuleSpec) -> FiniteModule:
    """Build a module as a finite one, or refuse it. One of another type is written out."""
    module = build_module(spec)
    if module.cofiber:
        raise spec.error('this needs a module, and one with a "cofiber" is a complex')
    if isinstance(module, FiniteModule):
        return module
    if module.last_degree is None:
        raise spec.error(f"this needs a finite dimensional module, but it is {module.describe()}")
    return as_finite(written_out(spec))


def composite(name: str, kind: str, parts: Sequence[ModuleSpec], **more: Any) -> ModuleSpec:
    """Describe a module by its parts, over the operations that act on all of them."""
    spec = parts[0]._replace(name=name)
    for part in (part for part in parts if part.prime != spec.prime):
        raise spec.error(f"the primes differ: p = {spec.prime} and p = {part.prime}")
    profile = reduce(operator.and_, map(algebra_of, parts))
    of = [part.as_unstable(False).fields for part in parts]
    fields = {"p": spec.prime, "type": kind, "of": of} | more | _algebra_fields(profile)
    return spec._replace(fields=fields)


def _written_out_if_finite(spec: ModuleSpec) -> ModuleSpec:
    module = build_module(spec)
    if isinstance(module, Subquotient):
        # This checks that the classes exist.
        basis_through(module, max([module.bottom, *(t for t, _ in module.elements)]))
    return spec if module.last_degree is None or module.cofiber else written_out(spec)


def direct_sum(*parts: ModuleSpec) -> ModuleSpec:
    """Describe a direct sum. The names of its classes end in the number of their summand."""
    spec = composite(" ⊕ ".join(p.name for p in parts), SUM, parts)
    if len({part.is_mod_tau for part in parts}) > 1:
        raise spec.error("either every summand or none must be smashed with Ctau")
    return _weighted(_written_out_if_finite(spec), parts, chain.from_iterable)


def submodule(spec: ModuleSpec, elements: Sequence[str]) -> ModuleSpec:
    """Describe the submodule that some elements generate."""
    _refuse_weights(spec, "a submodule")
    name = f"sub({', '.join([spec.name, *elements])})"
    return _written_out_if_finite(composite(name, SUBMODULE, [spec], by=list(elements)))


def quotient(spec: ModuleSpec, elements: Sequence[str]) -> ModuleSpec:
    """Describe the quotient by the submodule that some elements generate."""
    _refuse_weights(spec, "a quotient")
    name = f"quotient({', '.join([spec.name, *elements])})"
    return _written_out_if_finite(composite(name, QUOTIENT, [spec], by=list(elements)))


def truncation(spec: ModuleSpec, bottom: int | None, top: int | None) -> ModuleSpec:
    """Describe the classes between two degrees, which is a quotient of a submodule."""
    bounds = {key: t for key, t in (("min", bottom), ("max", top)) if t is not None}
    name = f"cells({spec.name}, {bottom}, {'inf' if top is None else top})"
    name = f"skeleton({spec.name}, {top})" if bottom is None else name
    made = _written_out_if_finite(composite(name, TRUNCATION, [spec], **bounds))
    low, high = bounds.get("min", -MAX_DEGREE), bounds.get("max", MAX_DEGREE)
    return _weighted(made, [spec], lambda parts: (x for x in parts[0] if low <= x[0] <= high))


def induced(spec: ModuleSpec, algebra: AlgebraSource = "A") -> ModuleSpec:
    """Describe A ⊗_B M, for a module M over B, or the same for a smaller algebra than A."""
    _refuse_weights(spec, "an induced module")
    module, profile = build_module(spec), read_algebra(spec, algebra)
    own, spec = module.profile, spec._replace(name=f"induced({spec.name})")
    if not own.lies_in(profile):
        raise spec.error(f"it is a module over {own}, which does not lie in {profile}")
    if own == profile:
        return spec
    if isinstance(module, PresentedModule) and module.own_profile == own:
        kept = {k: v for k, v in spec.fields.items() if k not in ("profile", RESTRICTION_KEY)}
        return spec._replace(fields=kept | _algebra_fields(profile))
    if module.last_degree is None or module.cofiber:
        return _induced_from_restriction(spec, own, profile)
    if not own.is_finite:
        raise spec.error(f"it would have infinitely many relations, as {own} is infinite")
    finite, relations = as_finite(spec), list[str]()
    for a in generators_up_to(own, top_degree(own)):
        for x, name in enumerate(finite.names):
            value = {finite.names[y]: c for y, c in finite.actions.get((a, x), {}).items()}
            relations.append(f"{spell_factor(spec.prime, a)} {name} = {spell_sum(value)}")
    fields = {"p": spec.prime, "type": PRESENTED, "gens": finite.named_classes("")}
    return spec._replace(fields=fields | {"milnor_relations": relations} | _algebra_fields(profile))


def _induced_from_restriction(spec: ModuleSpec, own: Profile, profile: Profile) -> ModuleSpec:
    """Use that A ⊗_B M is A//B ⊗ M, if M is the restriction of a module over A."""
    key = RESTRICTION_KEY if spec.kind == PRESENTED else "profile"
    whole = spec.updated(**{key: profile_fields(profile)})
    try:
        is_restriction = build_module(whole).profile == profile
    except ModuleError:
        is_restriction = False
    if not is_restriction:
        raise spec.error(f"it is infinite, and is no restriction of a module over {profile}")
    unit = {"p": spec.prime, "type": FINITE, "gens": {"x0": 0}, "actions": []}
    cosets = induced(spec._replace(fields=unit | _algebra_fields(own)), profile_fields(profile))
    return tensor(cosets, whole)._replace(name=spec.name)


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
    """Describe a tensor product, over the operations that act on both factors."""
    spec = composite(name := f"{left.name} ⊗ {right.name}", TENSOR, [left, right])
    first, second = map(build_module, (left, right))
    if left.is_mod_tau and right.is_mod_tau:
        raise spec.error("only one factor may be smashed with Ctau")
    for part in (left, right) if _is_weighted(left) or _is_weighted(right) else ():
        # This refuses a factor that can have no weights.
        build_module(part.as_motivic())
    if first.cofiber and second.cofiber:
        raise spec.error('only one factor may have a "cofiber"')
    if second.cofiber:
        return tensor(right, left)._replace(name=name)
    if first.cofiber and left.kind == TENSOR:
        cone, rest = left.parts
        factor = restricted(
            tensor(rest.shifted(left.shift), right), profile_fields(algebra_of(spec))
        )
        return tensor(cone, factor)._replace(name=name)
    if first.cofiber or first.last_degree is None or second.last_degree is None:
        return spec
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

    names = _distinct([f"{x}.{y}" for x in a.names for y in b.names])
    degrees = [m + n for m in a.degrees for n in b.degrees]
    made = spec._replace(fields=finite_fields(spec, a.profile & b.profile, names, degrees, action))
    return _weighted(
        made,
        [left, right],
        lambda parts: ((m + n, v + w) for m, v in parts[0] for n, w in parts[1]),
    )


def dual(spec: ModuleSpec) -> ModuleSpec:
    """Describe Hom(M, F_p), with (θf)(x) = (−1)^(|θ||f|) f(χθ·x), as for Spanier-Whitehead."""
    if spec.is_mod_tau:
        raise spec.error("the dual of a module that is smashed with Ctau is not supported")
    module = as_finite(spec)
    conjugate = cache(partial(_conjugate_total, module))

    def action(letter: Letter) -> Entries:
        is_q = letter.power == BOCKSTEIN
        entries = _signed(module, letter_element(letter)) if is_q else conjugate(letter.slot)
        return entries[:, [1, 0, 2]]

    names, degrees = [f"D{name}" for name in module.names], [-n for n in module.degrees]
    fields = finite_fields(spec, module.profile, names, degrees, action)
    made = spec._replace(name=f"D({spec.name})", fields=fields)
    return _weighted(made, [spec], lambda parts: ((-n, -w) for n, w in parts[0]))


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
    made = spec._replace(fields=fields).as_unstable(spec.is_unstable)
    return _weighted(made, [spec], chain.from_iterable)
