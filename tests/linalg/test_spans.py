"""Sparse spans and partial maps, against the list of all their vectors."""

import random
from itertools import product

import pytest

from extforge.linalg.spans import PartialMap, Span, combination, kernel


def frozen(vector):
    return tuple(sorted(vector.items()))


def everything(prime, vectors):
    choices = product(range(prime), repeat=len(vectors))
    return {frozen(combination(prime, zip(c, vectors, strict=True))) for c in choices}


@pytest.mark.parametrize("prime", [2, 3, 5])
def test_spans_kernels_and_partial_maps(prime):
    chance = random.Random(prime)

    def vectors(count):
        return [{i: c for i in range(4) if (c := chance.randrange(prime))} for _ in range(count)]

    def f(x):
        return combination(prime, ((c, matrix[i]) for i, c in x.items()))

    for _ in range(30):
        first, second, matrix = vectors(3), vectors(2), vectors(2) * 2
        ours, theirs = everything(prime, first), everything(prime, second)
        assert everything(prime, Span(prime, first).basis()) == ours
        assert (
            everything(prime, list(Span(prime, first).meet(Span(prime, second)))) == ours & theirs
        )
        pairs = [(x, f(x)) for x in first]
        assert everything(prime, kernel(prime, pairs)) == {x for x in ours if not f(dict(x))}
        known = PartialMap(prime, 4, pairs)
        for x in vectors(10):
            assert known(x) == (f(x) if frozen(x) in ours else None)
