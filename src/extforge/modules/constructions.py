"""New modules from old, as descriptions that sseq can read too."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from extforge.algebra.adem import spell_factor
from extforge.algebra.formula import Element, in_slot, letter_element
from extforge.algebra.profiles import (
    BOCKSTEIN,
    Letter,
    Profile,
    letters_up_to,
    named_algebra,
    slot_degree,
)
from extforge.arrays import Bytes
from extforge.errors import ModuleError
from extforge.linalg.small import add_multiple, product
from extforge.modules.algebras import AlgebraSource, profile_fields, read_algebra
from extforge.modules.finite import MAX_DIMENSION, FiniteModule, max_span, spell_sum
from extforge.modules.parsing import RESTRICTION_KEY, algebra_of, build_module
from extforge.modules.projective import ProjectiveSpace
from extforge.modules.spec import FINITE, PRESENTED, ModuleSpec


def _algebra_fields(profile: Profile) -> dict[str, Any]:
    return {} if profile.is_whole else {"profile": profile_fields(profile)}


def _listed_letters(profile: Profile, span: int) -> list[Letter]:
    """sseq derives the letters outside the first slot over A and A(n), and otherwise reads them."""
    a_n = named_algebra(profile.prime, "A", max(0, len(profile.powers) - (profile.prime == 2)))
    derives = profile.is_whole or profile == a_n
    return [letter for letter in letters_up_to(profile, span) if letter.slot == 1 or not derives]


def finite_fields(
    profile: Profile,
    names: Sequence[str],
    degrees: Sequence[int],
    matrix: Callable[[Letter], Bytes],
) -> dict[str, Any]:
    """`matrix` gives a letter's action on all classes, with any entries in other degrees."""
    order = np.argsort(degrees, kind="stable").tolist()
    values: dict[tuple[int, int, str], dict[str, int]] = {}
    for letter in _listed_letters(profile, max(degrees, default=0) - min(degrees, default=0)):
        entries = matrix(letter)[np.ix_(order, order)]
        operation = spell_factor(profile.prime, letter_element(letter))
        for i, j in np.argwhere(entries).tolist():
            if degrees[order[j]] - degrees[order[i]] == letter.degree:
                value = values.setdefault((i, letter.degree, operation), {})
                value[names[order[j]]] = entries[i, j]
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
    module = build_module(spec)
    if module.cofiber:
        raise spec.error('this needs a module, and one with a "cofiber" is a complex')
    if isinstance(module, FiniteModule):
        return module
    if not isinstance(module, ProjectiveSpace) or module.top is None:
        raise spec.error(f"this needs a finite dimensional module, but it is {module.describe()}")
    _check_size(spec, 0, span := module.top - module.bottom)
    degrees = [module.bottom + n for n in module.cells(span)]

    def matrix(letter: Letter) -> Bytes:
        acts = [module.letter_matrix(letter, degree).any() for degree in degrees]
        return np.outer(acts, np.ones(len(degrees))).astype(np.uint8)

    names = [module.class_name(degree, 0, 1) for degree in degrees]
    return as_finite(spec._replace(fields=finite_fields(module.profile, names, degrees, matrix)))


def _on_all_classes(module: FiniteModule, elements: Sequence[Element]) -> Bytes:
    """The sum of operations of different degrees."""
    matrix = np.zeros((len(module.degrees),) * 2, np.uint8)
    for element in elements:
        n = element.degree(module.prime)
        for degree, rows in module.classes_by_degree.items():
            if columns := module.classes(degree + n):
                block = module.operation(element, degree)
                matrix[rows.start : rows.stop, columns.start : columns.stop] = block
    return matrix


def _total(module: FiniteModule, letter: Letter) -> Bytes:
    """1 + P_t(1) + P_t(2) + … up to a letter, or 1 + Q_k. Up to its degree this is group-like."""
    if letter.power == BOCKSTEIN:
        return _on_all_classes(module, [Element(), letter_element(letter)])
    most = (module.top - module.bottom) // slot_degree(module.prime, letter.slot)
    exponents = range(min(most, module.prime**letter.power) + 1)
    return _on_all_classes(module, [in_slot(letter.slot, r) for r in exponents])


def _signs(module: FiniteModule) -> Bytes:
    return np.array([module.prime - 1 if n % 2 else 1 for n in module.degrees], np.uint8)


def _signed(module: FiniteModule, letter: Letter) -> Bytes:
    """The action of a Q_k, times (−1)^degree of the class that it acts on."""
    matrix = _on_all_classes(module, [letter_element(letter)])
    return product(module.prime, np.diag(_signs(module)), matrix)


def tensor(left: ModuleSpec, right: ModuleSpec) -> ModuleSpec:
    """Over the operations that act on both."""
    spec = left._replace(name=f"{left.name} ⊗ {right.name}")
    if left.prime != right.prime:
        raise spec.error(f"the primes differ: p = {left.prime} and p = {right.prime}")
    a, b, prime = as_finite(left), as_finite(right), left.prime
    _check_size(spec, len(a.degrees) * len(b.degrees), a.top - a.bottom + b.top - b.bottom)

    def kron(first: Bytes, second: Bytes) -> Bytes:
        return (np.kron(first.astype(np.uint16), second) % prime).astype(np.uint8)

    def matrix(letter: Letter) -> Bytes:
        if letter.power != BOCKSTEIN:
            return kron(_total(a, letter), _total(b, letter))
        on_left = kron(_total(a, letter), np.eye(len(b.degrees), dtype=np.uint8))
        return add_multiple(prime, on_left, 1, kron(np.diag(_signs(a)), _total(b, letter)))

    names = [f"{x}.{y}" for x in a.names for y in b.names]
    if len(set(names)) < len(names):
        names = [f"{name}#{number}" for number, name in enumerate(names)]
    degrees = [m + n for m in a.degrees for n in b.degrees]
    return spec._replace(fields=finite_fields(a.profile & b.profile, names, degrees, matrix))


def dual(spec: ModuleSpec) -> ModuleSpec:
    """Hom(M, F_p), with (θf)(x) = (−1)^(|θ||f|) f(χθ·x), as for a Spanier-Whitehead dual."""
    module, prime = as_finite(spec), spec.prime
    identity = np.eye(len(module.degrees), dtype=np.uint8)

    def matrix(letter: Letter) -> Bytes:
        if letter.power == BOCKSTEIN:
            return _signed(module, letter).T
        # χ inverts a group-like 1 − N, and that inverse is (1 + N)(1 + N²)(1 + N⁴)….
        power, inverse = add_multiple(prime, identity, -1, _total(module, letter)), identity
        for _ in range(int(prime**letter.power).bit_length()):
            inverse = add_multiple(prime, inverse, 1, product(prime, inverse, power))
            power = product(prime, power, power)
        return inverse.T

    names, degrees = [f"D{name}" for name in module.names], [-n for n in module.degrees]
    fields = finite_fields(module.profile, names, degrees, matrix)
    return spec._replace(name=f"D({spec.name})", fields=fields)


def restricted(spec: ModuleSpec, algebra: AlgebraSource) -> ModuleSpec:
    """The same module, over a subalgebra."""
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
        profile,
        module.names,
        module.degrees,
        lambda letter: _on_all_classes(module, [letter_element(letter)]),
    )
    return spec._replace(fields=fields)
