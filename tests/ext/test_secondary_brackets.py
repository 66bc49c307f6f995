"""The λ parts of secondary brackets: they obey juggling, and do not depend on the lifts."""

import shutil
from collections import Counter

import numpy as np
import pytest

import extforge
from extforge.compute import maps as mapping
from extforge.ext.massey import bracket_degree
from extforge.ext.secondary_massey import SecondaryBrackets
from extforge.maps.linear import Free, Vectors
from extforge.maps.linear_maps import linear_map

TERMS = ("a∘h_H", "a′∘H", "w∘h_x", "ρ")
CASES = [("λ h3^2", 18, 7, range(8)), ("x_37_8_0 + x_37_8_1", 41, 12, [4])]
"""A class whose product with h0 is λ·d₂ of something, a range, and seeds. The last has a ρ."""


class Ring:
    """Ext modulo λ², with brackets that can leave out a term."""

    def __init__(self, answers):
        self.group, self._solver = answers._mod_lambda2()[0], answers.structure.solver
        self._structure = answers.structure

    def read(self, text):
        return self._structure.read(text, allows_lambda=True)

    def times(self, y, x):
        group = self.group
        self._solver.compute(group.requests(x, group, group.up_to(y.bidegree + x.bidegree)), "")
        return group.reduced(group.product(y, x, group))

    def bracket(self, a, b, x, without=None):
        group = self.group
        for left, right in ((a, b), (b, x)):
            assert self.times(left, right).is_zero
        brackets = SecondaryBrackets(group, group, b, x)
        self._solver.compute(brackets.requests(group.up_to(bracket_degree(a, b, x))), "")
        whole = brackets.lambda_terms
        brackets.lambda_terms = lambda *given: {
            name: term * (name != without) for name, term in whole(*given).items()
        }
        return brackets.coset(a)

    def agree(self, x, y, members):
        """Whether x = ±y, modulo what the members generate."""
        group = self.group
        generators = group.subgroup(x.bidegree, members)
        total = group.add(x, y)
        difference = group.add(total, group.add(y, y))
        return any(group.residue(z, generators).is_zero for z in (total, difference))


def at_random(ext, seed):
    """A `lift` that adds a random boundary to each preimage."""
    lift, seen = mapping.lift, Counter()
    with ext._answers({}) as answers:
        chain = answers.structure.ext.resolution

    def other_lift(known, s, t, *rest):
        lifts, algebra = lift(known, s, t, *rest), known.algebra
        above, own = Free(0, chain.counts(s + 1)), Free(0, chain.counts(s))
        d, total = linear_map(algebra, above, own, 0), np.zeros_like(lifts)
        for u in np.flatnonzero(above.counts[: t + 1]).tolist():
            values = chain.values(chain.d, s + 1, u)
            d.add(u, Vectors.from_file_order(algebra, own, u, values).entries)
        # Seeded row by row, so that the batches do not matter.
        z = np.zeros((len(lifts), above.dimension(algebra, t)), np.uint8)
        for row, value in zip(z, lifts, strict=True):
            seen[place := (s, t, *np.flatnonzero(value))] += 1
            row[:] = np.random.default_rng([seed, seen[place], *place]).integers(0, 2, len(row))
        d.add_image(Vectors(above, t, z), 1, total)
        return lifts ^ Vectors(own, t, total).in_file_order(algebra)

    return other_lift


def findings(ring, text):
    """By the term that is left out: ⟨a, h0, h1²⟩, and whether it holds ±⟨a, h0, h1⟩·h1."""
    a, h0, h1 = map(ring.read, (text, "h0", "h1"))
    found = {}
    for without in (None, *TERMS):
        outer, indeterminacy = ring.bracket(a, h0, ring.times(h1, h1), without)
        inner, _ = ring.bracket(a, h0, h1, without)
        found[without] = str(outer), ring.agree(ring.times(inner, h1), outer, indeterminacy)
    return found


@pytest.fixture(scope="module")
def by_lifts(tmp_path_factory):
    """For each case and choice of lifts. d's own homotopy stays, as it says what [x] means."""
    found = {}
    for text, stem, max_s, seeds in CASES:
        folder = tmp_path_factory.mktemp("lifts")
        extforge.resolve("S_2", stem=stem, max_s=max_s, store=folder / "sphere").d2()
        for seed in (None, *seeds):
            ext = extforge.load(shutil.copytree(folder / "sphere", folder / str(seed)))
            with pytest.MonkeyPatch.context() as patch:
                if seed is not None:
                    patch.setattr(mapping, "lift", at_random(ext, seed))
                with ext._answers({}) as answers:
                    found.setdefault(text, []).append(findings(Ring(answers), text))
    return list(found.values())


@pytest.mark.slow
@pytest.mark.parametrize("without", [None, *TERMS])
def test_just_the_whole_formula_is_independent_of_the_lifts(by_lifts, without):
    values = [{found[without][0] for found in case} for case in by_lifts]
    if without is None:
        assert values == [{"x_17_3_0"}, {"x_40_10_0"}]
    else:
        assert max(map(len, values)) == 2


@pytest.mark.parametrize("without", [None, *TERMS])
def test_just_the_whole_formula_obeys_the_juggling_identity(by_lifts, without):
    assert all(found[without][1] for case in by_lifts for found in case) == (without is None)
