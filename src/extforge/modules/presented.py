"""This module holds finitely presented modules: generators, and sums that are set to zero."""

from collections import defaultdict
from typing import Any

from extforge.algebra.formula import UNIT, Element, collect
from extforge.algebra.profiles import Profile, top_degree
from extforge.modules.base import SteenrodModule, numbered_classes
from extforge.modules.syntax import LineReader

MAX_RELATIONS = 4096

Relation = dict[tuple[int, Element], int]
"""A relation has a coefficient for each (generator, Milnor element)."""


def read_relation(reader: LineReader, line: str) -> Relation:
    """Read a homogeneous relation, and multiply it out in the Milnor basis."""
    terms, degrees = reader.relation(line), reader.degrees
    found = [degrees[generator] + reader.degree(word) for _, word, generator, _ in terms]
    if len(set(found)) > 1:
        raise reader.error(line, f"the terms have different degrees: {', '.join(map(str, found))}")
    products = (
        ((generator, element), coefficient * c)
        for coefficient, word, generator, _ in terms
        for element, c in reader.expand(line, word).items()
    )
    return collect(reader.profile.prime, products)


def _substituted(
    reader: LineReader, line: str, relation: Relation, generator: int, value: Relation
) -> Relation:
    terms = [(key, c) for key, c in relation.items() if key[0] != generator]
    for (g, a), c in relation.items():
        for (h, b), d in value.items() if g == generator else ():
            word = tuple(factor for factor in (a, b) if factor != UNIT)
            terms += [((h, ab), c * d * e) for ab, e in reader.expand(line, word).items()]
    return collect(reader.profile.prime, terms)


class PresentedModule(SteenrodModule):
    """A presented module is a free module modulo relations.

    Generators that a relation makes decomposable are removed, so the rest are minimal. The
    presentation is over `own_profile`, and it may be resolved over a subalgebra of that.
    """

    def __init__(self, reader: LineReader, lines: list[str], profile: Profile) -> None:
        self._own_profile, self.profile = reader.profile, profile
        self.bottom, self.top = min(reader.degrees, default=0), None
        relations = [(line, read_relation(reader, line)) for line in lines]
        kept, users = dict.fromkeys(range(len(reader.names))), defaultdict(set)
        for at, (_, relation) in enumerate(relations):
            for generator, _ in relation:
                users[generator].add(at)
        self.redundant: dict[str, tuple[int, list[tuple[str, Element, int]]]] = {}
        """This has each removed generator's degree, and its value in later or kept ones."""
        for at in range(len(relations)):
            relation = relations[at][1]
            if bare := [generator for generator, element in relation if element == UNIT]:
                del kept[generator := max(bare)]
                scale = pow(-relation[generator, UNIT], -1, self.prime)
                value = {key: c * scale for key, c in relation.items() if key[0] != generator}
                terms = [(reader.names[g], a, c % self.prime) for (g, a), c in value.items()]
                self.redundant[reader.names[generator]] = reader.degrees[generator], terms
                for user in sorted(users.pop(generator)):
                    line, other = relations[user]
                    relations[user] = line, _substituted(reader, line, other, generator, value)
                    for g, _ in relations[user][1]:
                        users[g].add(user)
        numbers = {old: new for new, old in enumerate(kept)}
        self.names = [reader.names[old] for old in kept]
        self.degrees = [reader.degrees[old] for old in kept]
        self.names_by_degree: dict[int, list[str]] = {}
        for name, degree in zip(self.names, self.degrees, strict=True):
            self.names_by_degree.setdefault(degree, []).append(name)
        self.relations = [
            {(numbers[g], a): c for (g, a), c in relation.items()}
            for _, relation in relations
            if relation
        ]

    @property
    def own_profile(self) -> Profile:
        """This is the algebra that the presentation is over."""
        return self._own_profile

    @property
    def last_degree(self) -> int | None:
        """Over a finite algebra it ends with the free module on its generators."""
        if not self._own_profile.is_finite:
            return None
        return max(self.degrees, default=0) + top_degree(self._own_profile)

    def relation_degree(self, relation: Relation) -> int:
        """Return the degree that a relation's terms share."""
        generator, element = next(iter(relation))
        return self.degrees[generator] + element.degree(self.prime)

    def _structure(self) -> list[Any]:
        relations = sorted(sorted(relation.items()) for relation in self.relations)
        return ["presented", self.bottom, self.degrees, relations, list(self.own_profile[1:])]

    def cells(self, span: int) -> list[int]:
        """List every degree up to `span`, as any may be nonzero."""
        return list(range(span + 1))

    def spheres(self, span: int) -> list[int]:
        """List the degree of each generator, less the bottom one."""
        return [degree - self.bottom for degree in self.degrees]

    def class_name(self, degree: int, place: int, dimension: int) -> str:
        """Name a class. The generators of a degree come last, and the rest are numbered."""
        names = self.names_by_degree.get(degree, [])
        is_generator = place >= dimension - len(names)
        return names[place - dimension] if is_generator else f"m_{degree}_{place}"

    def named_classes(self, text: str) -> dict[str, int]:
        """Return the degrees of the generators, and of the m_t_i in a text."""
        redundant = {name: degree for name, (degree, _) in self.redundant.items()}
        return numbered_classes(text) | redundant | dict(zip(self.names, self.degrees, strict=True))

    def describe(self) -> str:
        """Count its generators and relations, in words."""
        sizes = f"{len(self.degrees)} generator(s) and {len(self.relations)} relation(s)"
        return f"presented by {sizes}, from degree {self.bottom} upwards"
