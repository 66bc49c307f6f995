"""This module builds a module from its JSON."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from functools import cache, lru_cache

import numpy as np

from extforge.algebra.adem import spell_word
from extforge.algebra.formula import Word, collect
from extforge.algebra.profiles import Profile, named_algebra, whole_algebra
from extforge.arrays import Bytes
from extforge.errors import ModuleError
from extforge.modules.algebras import read_algebra
from extforge.modules.base import Cofiber, SteenrodModule
from extforge.modules.composite import DirectSum, Subquotient, TensorProduct, Truncation
from extforge.modules.finite import MAX_DIMENSION, FiniteModule, generators_up_to, max_span
from extforge.modules.finite_adem import SquaresModule
from extforge.modules.finite_milnor import DerivedModule
from extforge.modules.presented import MAX_RELATIONS, PresentedModule
from extforge.modules.projective import ProjectiveSpace
from extforge.modules.spec import (
    BASES,
    COMPOSITES,
    FINITE,
    MAX_DEGREE,
    PRESENTED,
    QUOTIENT,
    SPACES,
    SUBMODULE,
    SUM,
    TENSOR,
    TRUNCATION,
    ModuleSpec,
    quote,
)
from extforge.modules.syntax import LineReader
from extforge.modules.weights import read_weights

RESTRICTION_KEY = "restricted_to"
_DEEPEST = 24


class _BrokenRelation(ModuleError):
    """The actions are well written, but make no module over this algebra."""


def build_module(spec: ModuleSpec) -> SteenrodModule:
    """Build the module that a spec describes. Raise ModuleError if it is none, or past a limit."""
    return _build(spec.name, json.dumps(spec.fields), spec.basis)


def own_algebra(spec: ModuleSpec) -> Profile:
    """Return the algebra in which a module's actions or relations are written."""
    if "profile" in spec.fields:
        return read_algebra(spec, spec.fields["profile"])
    return whole_algebra(spec.prime)


def algebra_of(spec: ModuleSpec) -> Profile:
    """Return the algebra over which a module is resolved."""
    if RESTRICTION_KEY in spec.fields and spec.kind == PRESENTED:
        return read_algebra(spec, spec.fields[RESTRICTION_KEY]) & own_algebra(spec)
    return own_algebra(spec)


@lru_cache(maxsize=8)
def _build(name: str, fields: str, basis: str) -> SteenrodModule:
    """Build with a cache, since a run asks several times and a large module takes seconds."""
    spec = ModuleSpec(name, json.loads(fields), basis)
    module = _of_kind(spec, own_algebra(spec))
    module.is_unstable = spec.is_unstable
    if module.is_unstable and (module.cofiber or not module.profile.is_whole):
        why = 'has a "cofiber"' if module.cofiber else f"is over {module.profile}"
        raise spec.error(f"unstable Ext needs a module over the whole algebra, and this {why}")
    if spec.is_motivic:
        _add_weights(spec, module)
    return module


def _add_weights(spec: ModuleSpec, module: SteenrodModule) -> None:
    if spec.prime > 2:
        raise spec.error(f"motivic Ext is only for p = 2, and this is at p = {spec.prime}")
    if spec.is_unstable or module.cofiber:
        what = "unstable" if spec.is_unstable else 'for a "cofiber"'
        raise spec.error(f"motivic Ext cannot be {what}")
    if spec.kind != FINITE or not isinstance(module, FiniteModule):
        raise spec.error(
            f"motivic Ext needs a {FINITE}, and this is a {spec.kind}; for ko and tmf, take the "
            "built-in ko and mmf"
        )
    reader = LineReader(spec, module.profile, read_gens(spec), "action")
    module.weights, module.is_mod_tau = read_weights(spec, module, reader), spec.is_mod_tau


def _of_kind(spec: ModuleSpec, profile: Profile) -> SteenrodModule:
    if (kind := spec.kind) == FINITE:
        try:
            module = _finite(spec, profile)
        except _BrokenRelation as error:
            raise spec.error(f"{error}{_suggested_algebra(spec, profile)}") from error
        module.cofiber = _cofiber(spec, module) if "cofiber" in spec.fields else None
        return module
    if "cofiber" in spec.fields:
        raise spec.error(f'"cofiber" needs a {FINITE}')
    if kind == PRESENTED:
        reader = LineReader(spec, profile, read_gens(spec), "relation")
        return PresentedModule(reader, _relations(spec), algebra_of(spec))
    return ProjectiveSpace(spec, profile) if kind in SPACES else _composite(spec, profile)


def check_depth(spec: ModuleSpec) -> None:
    """Refuse a module that is made in too many steps."""
    level = [spec]
    for _ in range(_DEEPEST + 1):
        level = [part for each in level if each.kind in COMPOSITES for part in each.parts]
    if level:
        raise spec.error(f"it is nested more than {_DEEPEST} deep")


def _composite(spec: ModuleSpec, profile: Profile) -> SteenrodModule:
    check_depth(spec)
    kind, specs = spec.kind, [part.as_unstable(False) for part in spec.parts]
    if len(specs) != (count := {SUM: len(specs), TENSOR: 2}.get(kind, 1)):
        raise spec.error(f'a {kind} needs {count} module(s) under "of", not {len(specs)}')
    shifts = [0, spec.shift] if kind == TENSOR else [spec.shift] * count
    parts = [build_module(part.shifted(shift)) for part, shift in zip(specs, shifts, strict=True)]
    has_own_cone = kind == TENSOR and specs[0].kind == FINITE
    if any(part.cofiber for part in parts[has_own_cone:]):
        raise spec.error(
            'one with a "cofiber" is a complex, and can only be tensored, with a module'
        )
    if kind in (SUBMODULE, QUOTIENT):
        return Subquotient(spec, profile, parts[0], build_module(specs[0]), kind == QUOTIENT)
    made = {SUM: DirectSum, TENSOR: TensorProduct, TRUNCATION: Truncation}[kind]
    return made(spec, profile, parts)


def _suggested_algebra(spec: ModuleSpec, profile: Profile) -> str:
    """Hint at a subalgebra over which the actions do make a module, if one is found."""
    if "cofiber" in spec.fields:
        return ""
    reader = LineReader(spec, profile, read_gens(spec), "action")
    factors = {factor for word, _ in _stated_actions(spec, reader) for factor in word}
    for family in "AE":
        algebras = (named_algebra(profile.prime, family, n) for n in range(10))
        holding = [b for b in algebras if all(factor.is_in(b) for factor in factors)]
        # The least one that has the operations decides. Above A(2), trying more is slow.
        small = [b for b in holding if b.lies_in(named_algebra(profile.prime, family, 2))]
        for algebra in reversed(small or holding[:1]):
            if algebra.lies_in(profile):
                with suppress(ModuleError):
                    _finite(spec, algebra)
                    return f". It is a module over {algebra}: try --over '{algebra}'"
    return ""


def _cofiber(spec: ModuleSpec, module: FiniteModule) -> Cofiber:
    given = spec.fields["cofiber"]
    fields = (
        {str(k).strip().lower(): v for k, v in given.items()} if isinstance(given, dict) else {}
    )
    if fields.keys() != set(Cofiber._fields):
        raise spec.error(f'"cofiber" must have the keys s, t and idx, but is {quote(given)}')
    s, t, index = (spec.integer(f'"{key}" in "cofiber"', fields[key]) for key in Cofiber._fields)
    if not 1 <= s <= t <= MAX_DEGREE or index < 0:
        raise spec.error(f'"cofiber" needs 1 <= s <= t and idx >= 0, but is {quote(given)}')
    if module.dimension(module.bottom) != 1:
        raise spec.error('"cofiber" needs a module with one bottom class')
    return Cofiber(s, t, index)


def read_gens(spec: ModuleSpec) -> dict[str, int]:
    """Return the degree, with the shift, of each name under "gens"."""
    gens = spec.required("gens")
    if not isinstance(gens, dict):
        raise spec.error('"gens" must map names to degrees, as in {"x0": 0}')
    if len(gens) > MAX_DIMENSION:
        raise spec.error(f"it has {len(gens)} classes, past the limit of {MAX_DIMENSION}")
    for name in gens:
        if not re.fullmatch(r"\S+", name):
            raise spec.error(f"{quote(name)} cannot name a class: a name is one word")
    return {name: spec.degree(name, degree) for name, degree in gens.items()}


def _relations(spec: ModuleSpec) -> list[str]:
    """List the relations of the basis in use, or else the other's. Both take both notations."""
    keys = [f"{basis}_relations" for basis in (spec.basis, *BASES)]
    return relation_lines(spec, next((key for key in keys if key in spec.fields), keys[0]))


def relation_lines(spec: ModuleSpec, key: str) -> list[str]:
    """Return the list of relations under a key, or refuse it if it is too long."""
    lines = spec.lines(key, "Sq2 x + Sq1 y")
    if len(lines) > MAX_RELATIONS:
        raise spec.error(f"it has {len(lines)} relations, past the limit of {MAX_RELATIONS}")
    return lines


def _stated_actions(spec: ModuleSpec, reader: LineReader) -> dict[tuple[Word, int], dict[int, int]]:
    """Read the actions. Repeated lines add up, and one that is zero by degree says nothing."""
    terms: dict[tuple[Word, int], list[tuple[int, int]]] = defaultdict(list)
    degrees, cells = reader.degrees, set(reader.degrees)
    for line in spec.lines("actions", "Sq2 x0 = x2"):
        word, source, value = reader.action(line)
        degree = degrees[source] + reader.degree(word)
        for target in (term.number for term in value):
            if degrees[target] != degree:
                raise reader.error(
                    line,
                    f"{reader.names[target]} is in degree {degrees[target]}, "
                    f"but the left side is in degree {degree}",
                )
        if degree in cells:
            reader.expand(line, word)
            terms[word, source] += [(term.number, term.coefficient) for term in value]
    return {key: collect(reader.profile.prime, value) for key, value in terms.items()}


def _finite(spec: ModuleSpec, profile: Profile) -> FiniteModule:
    reader = LineReader(spec, profile, read_gens(spec), "action")
    names, degrees = reader.names, reader.degrees
    span, limit = max(degrees, default=0) - min(degrees, default=0), max_span(profile.prime)
    if span > limit:
        raise spec.error(f"its degrees span {span}, past the limit of {limit}")
    generators = [(generator,) for generator in generators_up_to(profile, span)]
    stated = _stated_actions(spec, reader)
    actions = {
        (word[0], source): value
        for (word, source), value in stated.items()
        if value and word in generators
    }
    kind = SquaresModule if profile == whole_algebra(2) else DerivedModule
    module = kind(profile, names, degrees, actions)
    try:
        module.check_relations()
    except ModuleError as error:
        raise _BrokenRelation(str(error)) from error

    @cache
    def derived(word: Word, degree: int) -> Bytes:
        return module.sum_of_operations(reader.expand("", word), reader.degree(word), degree)

    for (word, source), value in stated.items():
        if word not in generators:
            degree, n = degrees[source], reader.degree(word)
            row = derived(word, degree)[module.classes(degree).index(source)]
            if {module.classes(degree + n)[i]: row[i] for i in np.flatnonzero(row)} != value:
                listed = ", ".join(spell_word(profile.prime, generator) for generator in generators)
                raise _BrokenRelation(
                    f"{spell_word(profile.prime, word)} {names[source]} follows from the action of "
                    f"the generators ({listed}), which makes it {module.spell(row, degree + n)}, "
                    "not what the actions say"
                )
    return module
