"""Each kernel of the algebra against products that are read from the dual's coproduct."""

import random
from functools import cache
from itertools import product

import numpy as np
import plain
import plain_primes
import pytest
from support import module, shared

import extforge
from extforge.algebra import formula
from extforge.algebra.adem import to_admissible
from extforge.algebra.binary import horner
from extforge.algebra.free import FreeMap
from extforge.algebra.horner_plan import alphabet
from extforge.algebra.milnor import elements_in_file_order, milnor_basis
from extforge.algebra.profiles import letters_up_to, missing_commutator, profile_of, whole_algebra
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.cli.main import main
from extforge.linalg.packing import pack, unpack
from extforge.modules.base import max_stem_span
from extforge.modules.lookup import find_spec
from extforge.modules.parsing import build_module
from extforge.resolution import boundaries
from extforge.resolution.generators import Generators
from extforge.resolution.partial import PartialResolution

ALGEBRAS = {
    "A at 2": (plain_primes.Algebra(2), 30),
    "A(2) at 2": (plain_primes.Algebra(2, [3, 2, 1]), 30),
    "(0, 2, 1, 1) at 2": (plain_primes.Algebra(2, [0, 2, 1, 1]), 34),
    "A at 3": (plain_primes.Algebra(3), 76),
    "(0, 1, 1) at 3": (plain_primes.Algebra(3, [0, 1, 1], [1, 2, 3]), 110),
    "A at 5": (plain_primes.Algebra(5), 130),
    "A at 251": (plain_primes.Algebra(251), 3100),
}
each_algebra = pytest.mark.parametrize("name", ALGEBRAS)


def new_complex(name, fields=None):
    slow, top = ALGEBRAS[name]
    return PartialResolution(
        build_module(find_spec(fields or module({"x": 0}) | slow.json())), top - 2, top
    )


@cache
def algebra(name):
    return new_complex(name).algebra


def as_plain(element):
    return tuple(element.indices), element.exponents


def at_place(basis, n, place):
    order = basis.file_order[basis.starts[n] : basis.starts[n + 1]].tolist()
    return as_plain(elements_in_file_order(basis, n)[order.index(place)])


def occupied(name):
    return np.flatnonzero(algebra(name).basis.dims).tolist()


def has_signature_zero(element, b):
    outside = not any(b.bocksteins >> k & 1 for k in element[0])
    return outside and not any(r % b.prime**e for r, e in zip(element[1], b.powers, strict=False))


@each_algebra
def test_the_basis_is_in_sseq_order(name):
    (slow, top), fast = ALGEBRAS[name], algebra(name)
    for n in range(top + 1):
        assert list(map(as_plain, elements_in_file_order(fast.basis, n))) == slow.basis(n)
        assert list(map(as_plain, formula.elements(fast.profile, n))) == slow.basis(n)
    assert plain.basis(10) == [(10,), (7, 1), (4, 2), (1, 3), (3, 0, 1), (0, 1, 1)]


def test_dimensions_equal_those_of_sseq():
    lines = shared("data/sseq-golden/algebra_dim").read_text().splitlines()[1:]
    dims = milnor_basis(whole_algebra(2), 125).dims.tolist()
    assert dims == [int(line.split()[-1]) for line in lines]


@pytest.mark.parametrize("p", [2, 3, 5, 7, 11, 13, 17, 19, 23, 37, 41, 97, 251])
def test_keys_and_monomials_reach_the_stated_limit(p):
    top = max_stem_span(build_module(find_spec(f"S_{p}"))) + 3
    assert len(milnor_basis(whole_algebra(p), top).dims) == top + 1
    letters = letters_up_to(whole_algebra(p), top)
    assert alphabet(p, letters, [0] * len(letters), top).width * len(letters) < 64


@each_algebra
def test_milnors_formula(name):
    (slow, top), profile, chance = ALGEBRAS[name], algebra(name).profile, random.Random(0)
    every = [a for n in occupied(name) for a in formula.elements(profile, n)]
    for a, b in (chance.choices(every, k=2) for _ in range(1500)):
        if a.degree(slow.p) + b.degree(slow.p) <= top:
            found = {as_plain(ab): c for ab, c in formula.multiply(slow.p, a, b).items()}
            assert found == slow.multiply(as_plain(a), as_plain(b))


@pytest.mark.parametrize(("p", "top"), [(2, 18), (3, 60), (5, 110)])
def test_milnor_elements_are_sums_of_admissible_monomials(p, top):
    for a in (a for n in range(top) for a in formula.elements(whole_algebra(p), n)):
        words = to_admissible(p, {a: 1})
        terms = (
            (b, c * d) for word, c in words.items() for b, d in formula.expand(p, word).items()
        )
        assert formula.collect(p, terms) == {a: 1}
        for word in words:
            least = 0
            for factor in reversed(word):
                assert factor.bocksteins or factor.exponents[0] >= least
                least = least + 1 if factor.bocksteins else p * factor.exponents[0]


@each_algebra
def test_left_multiplication_by_each_letter(name):
    slow, fast = ALGEBRAS[name][0], algebra(name)
    for number, letter in enumerate(fast.letters):
        factor = as_plain(formula.letter_element(letter))
        for n in occupied(name):
            found = [
                (at_place(fast.basis, n - letter.degree, i), at_place(fast.basis, n, o), *c)
                for o, i, *c in fast.tables.pairs[slice(*fast.tables.spans[number, n])].tolist()
            ]
            assert sorted(found) == sorted(
                (a, b, *[c] * (slow.p > 2))
                for a in slow.basis(n - letter.degree)
                for b, c in slow.multiply(factor, a).items()
            )


def random_map(name, seed, t):
    """Any map F_2 → F_1 with no unit in it, plainly and as the package holds it."""
    slow, resolution, chance = ALGEBRAS[name][0], new_complex(name), random.Random(seed)
    most, degrees = [2, 11][seed % 2], [t - n for n in occupied(name) if 0 < n <= t]
    low = sorted({degrees[-1], *chance.sample(degrees, 3)})
    target = plain_primes.Free(slow, sorted(d for d in low for _ in range(chance.randint(1, 3))))
    degrees = sorted({*chance.sample(degrees[:-1], 3), t})
    source = plain_primes.Free(slow, [d for d in degrees for _ in range(chance.randint(1, most))])
    for degree in low:
        resolution.add_count(1, degree, target.degrees.count(degree))
    values = []
    for degree in degrees:
        shape = source.degrees.count(degree), target.dim(degree) - target.degrees.count(degree)
        new = np.random.default_rng(seed).integers(0, slow.p, shape, np.uint8)
        resolution.add_generators(2, degree, Generators(shape[1], pack(slow.p, new)))
        values += list(new)
    rows = np.array(plain_primes.matrix(source, values, target, t), np.int64)
    return resolution, source, target, rows


@each_algebra
@pytest.mark.parametrize(("seed", "count"), list(enumerate([1, 3, 7, 21, 64, 70])))
def test_horner_equals_term_by_term_products(name, seed, count):
    p, t = ALGEBRAS[name][0].p, ALGEBRAS[name][1] - 2 - seed
    resolution, _, _, rows = random_map(name, seed, t)
    vectors = np.random.default_rng(seed).integers(0, p, (count, len(rows)), np.uint8)
    images = unpack(p, boundaries.boundaries(resolution, 2, t, pack(p, vectors)), rows.shape[1])
    assert np.array_equal(images, vectors @ rows % p)
    assert images.any()


@each_algebra
@pytest.mark.parametrize(("seed", "count"), list(enumerate([1, 5, 29, 70])))
def test_what_large_degrees_do_equals_term_by_term_products(name, seed, count, monkeypatch):
    """They change to monomials a layer at a time, and take the last letters depth first."""
    p, t = ALGEBRAS[name][0].p, ALGEBRAS[name][1] - 2 - seed
    resolution, _, _, rows = random_map(name, seed, t)
    vectors = np.random.default_rng(seed).integers(0, p, (count, len(rows)), np.uint8)
    for quotient, large, step in product([0, 3, 4096], [0, 100], [2, 8, 1024]):
        monkeypatch.setattr(boundaries, "_LARGEST_QUOTIENT", quotient)
        monkeypatch.setattr(horner, "_LARGE_BYTES", large)
        monkeypatch.setattr(horner, "_PREFIX_STEP", step)
        images = boundaries.boundaries(resolution, 2, t, pack(p, vectors))
        assert np.array_equal(unpack(p, images, rows.shape[1]), vectors @ rows % p)


@pytest.mark.parametrize(
    ("name", "options"),
    [("S_2", {"stem": 56}), ("S_2", {"max_t": 50, "motivic": True}), ("S_3", {"stem": 120})],
)
def test_what_large_degrees_do_resolves_and_verifies(name, options, monkeypatch, tmp_path):
    usual = extforge.resolve(name, **options).digest()
    monkeypatch.setattr(horner, "_LARGE_BYTES", 2000)
    monkeypatch.setattr(boundaries, "_LARGEST_QUOTIENT", 8)
    assert extforge.resolve(name, store=tmp_path / "a", **options).digest() == usual
    assert main(["verify", str(tmp_path / "a"), "--deep"]) == 0


@pytest.mark.parametrize("powers", [(2, 1), (3, 2, 1)])
@pytest.mark.parametrize("large", [1 << 16, 1 << 27])
def test_the_estimate_of_the_products_memory_is_close(powers, large, monkeypatch):
    monkeypatch.setattr(horner, "_LARGE_BYTES", large)
    fast, wanted, t = SteenrodAlgebra(whole_algebra(2), 120), [], 120
    monkeypatch.setattr(
        fast.scratch, "run", lambda kernel, *given: measured(wanted, kernel, *given)
    )
    counts = np.ones(t + 1, np.int64)
    batch = fast.subalgebra(profile_of(2, powers)).batch((64,))
    f = FreeMap(counts, *np.zeros((2, t + 1), np.int64), np.zeros(0, np.uint8))
    for drop in None, *batch.drops:
        x = batch.zero(drop, counts, t)
        x.words[:] = 1
        if drop is None:
            batch.to_milnor(None, counts, x, range(1))
        else:
            batch.image(drop, f, counts, x, range(1))
    assert 0.9 < batch.product_bytes(t) / (8 * max(wanted)) < 3


def measured(wanted, kernel, *given):
    first, values, words = kernel(*given, np.empty(0, np.uint64))
    wanted.append(words)
    return first, values


@each_algebra
def test_the_quotient_matrix_is_the_block_of_signature_zero(name):
    t = ALGEBRAS[name][1] - 2
    for seed, (b, *_) in enumerate(new_complex(name).rules.candidates):
        resolution, source, target, rows = random_map(name, seed, t)
        kept = ([has_signature_zero(a, b) for _, a in free.basis(t)] for free in (source, target))
        fast, d = resolution.algebra, resolution.differential(2, t + 1)
        sides = fast.basis, fast.subalgebra(b).quotient, d, resolution.counts(1), t
        width = resolution.quotient_dimension(1, t, b)
        matrix = fast.matrices.rows(*sides[1:])
        parts = matrix, fast.backend.generator_rows(*sides, width)
        found = np.concatenate([fast.field.entries(part, width) for part in parts])
        assert np.array_equal(found, rows[np.ix_(*kept)])


@each_algebra
def test_milnor_elements_act_on_a_truncated_algebra_as_themselves(name):
    slow, top = ALGEBRAS[name][0], ALGEBRAS[name][1] * 2 // 3
    resolution = new_complex(name, plain_primes.Quotient(slow, [0], [], top).finite_json())
    for n in range(1, top + 1):
        identity = np.eye(len(slow.basis(n)), dtype=np.uint8)
        assert np.array_equal(resolution.augmentation.apply(n, pack(slow.p, identity)), identity)


def test_milnor_elements_skip_empty_degrees():
    resolution = PartialResolution(
        build_module(find_spec(module({"x": 0, "y": 32}, "Sq32 x = y"))), 32, 32
    )
    dim = len(plain.basis(32))
    images = resolution.augmentation.apply(32, pack(2, np.eye(dim, dtype=np.uint8)))
    assert images[:, 0].tolist() == [1] + [0] * (dim - 1)


@pytest.mark.parametrize("p", [2, 3])
def test_a_profile_is_accepted_exactly_if_products_stay_inside_it(p):
    chance, verdicts = random.Random(p), set()
    for _ in range(60):
        profile = profile_of(p, (chance.randint(0, 3), chance.randint(0, 2)), chance.randrange(8))
        letters = [formula.letter_element(a) for a in letters_up_to(profile, 200)]
        terms = (ab for a in letters for b in letters for ab in formula.multiply(p, a, b))
        verdicts.add(is_closed := all(ab.is_in(profile) for ab in terms))
        assert is_closed == (missing_commutator(profile) is None)
    assert verdicts == {True, False}


@each_algebra
@pytest.mark.parametrize("count", [1, 7, 16])
def test_the_conversion_to_the_milnor_basis_undoes_that_to_monomials(name, count):
    p, t = ALGEBRAS[name][0].p, ALGEBRAS[name][1] - 2
    resolution, *_ = random_map(name, count, t)
    fast, counts = resolution.algebra, resolution.counts(1)
    length = resolution.decomposables(1, t)
    entries = np.random.default_rng(count).integers(0, p, (count, length), np.uint8)
    batch = fast.subalgebra(resolution.trivial).batch((count,))
    x = batch.coefficients(counts, t, fast.field.rows(entries))
    found = np.zeros_like(pack(p, entries))
    batch.to_file_order(counts, t, batch.to_milnor(None, counts, x, range(t))[1], 0, found)
    assert np.array_equal(unpack(p, found, length), entries)
    assert entries.any()
