"""Generators and relations, against products that are taken one by one and published counts."""

import csv
import re
from collections import Counter
from itertools import product

import pytest
from classes import rank
from support import shared

import extforge


def test_the_numbers_of_indecomposables_are_the_published_ones():
    rows = csv.DictReader(shared("data/beyond/ext-sphere-p2-totals.csv").read_text().splitlines())
    totals = {int(row["max_t"]): int(row["indecomposables"]) for row in rows}
    degrees = [int(n) + int(s) for _, n, s in extforge.resolve("S_2", max_t=110).ring()]
    for t in (50, 64, 80, 100, 110):
        assert sum(degree <= t for degree in degrees) == totals[t]


def monomials(polynomial):
    """Return each term's generators with their exponents."""

    def factors(term):
        words = term.replace(" * ", " ").split()
        for word in words[words[0].isdecimal() :]:
            base, power = re.fullmatch(r"\((.*)\)\^(\d+)|(.*?)(?:\^(\d+))?", word).group(3, 4)
            if base is None:
                base, power = re.fullmatch(r"\((.*)\)\^(\d+)", word).groups()
            yield base, int(power or 1)

    return [Counter(dict(factors(term))) for term in polynomial.split(" + ")]


@pytest.mark.parametrize(
    ("name", "stem", "max_s"), [("S_2", 29, 12), ("S_3", 62, 9), ("tmf2", 42, 9)]
)
def test_the_relations_are_a_reduced_groebner_basis(name, stem, max_s):
    ring = extforge.resolve(name, stem=stem, max_s=max_s)
    relations = [row[0] for row in ring.ring(relations=True)]
    assert ring.eval(*relations) == ["0"] * len(relations)
    leading, *_ = zip(*(monomials(relation)[:1] for relation in relations), strict=True)
    for own, relation in zip(leading, relations, strict=True):
        for term in monomials(relation):
            assert [other for other in leading if other <= term] == [own] * (term == own)
    # What no leading term divides is a basis. At odd p an odd class has square zero.
    found = [(Counter(), 0, 0)]
    for generator, n, s in ((name, int(n), int(s)) for name, n, s in ring.ring()):
        for monomial, stem_, filtration in list(found):
            for power in range(1, 2 if name == "S_3" and n % 2 else max_s + 1):
                longer = monomial + Counter({generator: power})
                place = stem_ + power * n, filtration + power * s
                if ring.is_computed(*place) and not any(term <= longer for term in leading):
                    found.append((longer, *place))
    assert Counter((n, s) for _, n, s in found) == ring.table()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "stem"), [("C2", 24), ("C3", 45), ("C9", 40), ("Joker[2]", 20)])
def test_a_modules_generators_and_relations(name, stem):
    own = extforge.resolve(name, stem=stem, max_s=8)
    relations = [row[0] for row in own.ring(relations=True)]
    assert relations
    assert own.eval(*relations) == ["0"] * len(relations)
    sphere = extforge.resolve("S_3" if name in ("C3", "C9") else "S_2", stem=stem, max_s=8)
    generators = Counter((int(n), int(s)) for _, n, s in own.ring())
    for (n, s), dimension in own.table().items():
        rows = [
            dict(enumerate(row.tolist()))
            for a, b in product(range(n + 1), range(1, s + 1))
            for y in sphere.basis(a, b)
            for row in y.matrix(n - a, s - b, own)
        ]
        assert generators[n, s] == dimension - rank(own.status()["prime"], rows)


def test_a_presentation_that_grew_is_that_of_the_whole_range():
    whole, grown = (extforge.resolve("S_2", stem=50, max_s=15) for _ in range(2))
    places = sorted(whole.table(), key=lambda place: (place[1], -place[0]))
    expected = [x.decompose() for place in reversed(places) for x in whole.basis(*place)[::-1]]
    assert [x.decompose() for place in places for x in grown.basis(*place)] == expected[::-1]
