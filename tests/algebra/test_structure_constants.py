"""The table of all products in low degrees, against Milnor's formula."""

from collections import defaultdict
from itertools import product

import pytest

from extforge.algebra.formula import elements, multiply
from extforge.algebra.profiles import named_algebra, whole_algebra
from extforge.algebra.structure_constants import structure_constants


@pytest.mark.parametrize(
    ("profile", "top"),
    [
        (whole_algebra(2), 20),
        (whole_algebra(3), 60),
        (whole_algebra(5), 110),
        (named_algebra(2, "A", 2), 25),
        (named_algebra(2, "E", 2), 12),
        (named_algebra(3, "A", 1), 30),
    ],
    ids=str,
)
def test_every_product_is_milnors(profile, top):
    table = structure_constants(profile, top)
    for d, e in product(range(top + 1), repeat=2):
        for number, a in enumerate(elements(profile, d) if d + e <= top else (), table.starts[d]):
            found = defaultdict(dict)
            for b, term, c in table.terms[slice(*table.spans[d + e, number : number + 2])].tolist():
                found[b][elements(profile, d + e)[term]] = c
            for place, b in enumerate(elements(profile, e)):
                assert found[place] == multiply(profile.prime, a, b)
