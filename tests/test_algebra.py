"""Each kernel of the algebra against Milnor's formula."""

import random
from functools import cache

import numpy as np
import plain
import pytest
from support import module, shared

from extforge.algebra.milnor import milnor_basis
from extforge.algebra.quotient import generator_rows, quotient_matrix
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.modules.parsing import build_module
from extforge.modules.spec import find_spec
from extforge.records.regions import MAX_STEM_SPAN
from extforge.resolution.augmentation import Augmentation
from extforge.resolution.complex import Complex
from extforge.resolution.generators import Generators

TOP = 34
PROFILES = [(), (1,), (1, 1), (2, 1), (2, 1, 1), (2, 2, 1), (3, 2, 1), (3, 2, 1, 1), (4, 3, 2, 1)]


@cache
def algebra():
    return SteenrodAlgebra(TOP)


def element(n, tail):
    basis = algebra().basis
    return plain.trim([int(n - basis.weights[tail]), *basis.exponents[tail, 2:].tolist()])


def packed(vectors, length):
    words = -(-length // 64)
    data = b"".join(vector.to_bytes(8 * words, "little") for vector in vectors)
    return np.frombuffer(data, np.uint64).reshape(len(vectors), words).copy()


def as_integers(rows):
    return [int.from_bytes(row.tobytes(), "little") for row in rows]


def signature(element, profile):
    return plain.trim(r % 2**e for r, e in zip(element, profile, strict=False))


def test_the_basis_is_in_sseq_order():
    basis = algebra().basis
    for n in range(TOP + 1):
        tails = basis.file_order[basis.starts[n] : basis.starts[n + 1]]
        assert [element(n, tail) for tail in tails] == plain.basis(n)
    assert plain.basis(10) == [(10,), (7, 1), (4, 2), (1, 3), (3, 0, 1), (0, 1, 1)]


def test_dimensions_equal_those_of_sseq():
    lines = shared("data/sseq-golden/algebra_dim").read_text().splitlines()[1:]
    assert milnor_basis(125).dims.tolist() == [int(line.split()[-1]) for line in lines]


def test_the_keys_reach_the_stated_limit():
    assert len(milnor_basis(MAX_STEM_SPAN + 2).dims) == MAX_STEM_SPAN + 3


def test_left_multiplication_by_each_letter():
    tables = algebra().tables
    for number, letter in enumerate(algebra().letters):
        factor = (0,) * (letter.slot - 1) + (2**letter.power,)
        for n in range(letter.degree, TOP + 1):
            pairs = tables.pairs[slice(*tables.spans[number, n])]
            found = sorted((element(n - letter.degree, i), element(n, o)) for o, i in pairs)
            sources = plain.basis(n - letter.degree)
            assert found == sorted((a, b) for a in sources for b in plain.multiply(factor, a))


@pytest.mark.parametrize("profile", PROFILES)
def test_monomials_expand_into_the_quotient(profile):
    b = algebra().subalgebra(profile)
    outer = [letter for letter in algebra().letters if letter not in b.inner]
    for n in range(TOP + 1):
        expansions, first, dim = b.expansions(n), b.quotient.starts[n], b.quotient.dims[n]
        kept = [a for a in plain.basis(n) if not signature(a, profile)]
        assert [element(n, tail) for tail in b.quotient.tails[first : first + dim]] == kept
        words = expansions.words[expansions.starts[n] : expansions.starts[n + 1]]
        rows = as_integers(words.reshape(dim, -1)) if dim else []
        for at in range(first, first + dim):
            value = {()}
            for m in reversed(plain.ones(int(expansions.monomials[at]))):
                factor, terms = (0,) * (outer[m].slot - 1) + (2 ** outer[m].power,), value
                value = set()
                for term in terms:
                    value ^= plain.multiply(factor, term)
            assert [row >> int(expansions.lanes[at]) & 1 for row in rows] == [
                a in value for a in kept
            ]


def random_map(seed, t):
    """Any map F_2 → F_1 with no unit in it, plainly and as the package holds it."""
    chance = random.Random(seed)
    most = [2, 11][seed % 2]
    target = plain.Free(
        sorted(d for d in chance.sample(range(t - 3), 4) for _ in range(chance.randint(1, 3)))
    )
    degrees = [*chance.sample(range(target.degrees[0] + 1, t), 3), t]
    source = plain.Free(sorted(d for d in degrees for _ in range(chance.randint(1, most))))
    known, values = Complex(build_module(find_spec("S_2")), TOP - 2, TOP), []
    for degree in set(target.degrees):
        known.add_count(1, degree, target.degrees.count(degree))
    for degree in sorted(degrees):
        length = target.dim(degree) - target.degrees.count(degree)
        new = [chance.getrandbits(length) for _ in range(source.degrees.count(degree))]
        known.add_count(2, degree, len(new))
        known.add_differentials(2, degree, Generators(length, packed(new, length)))
        values += new
    return known, source, values, target


@pytest.mark.parametrize(("seed", "count"), list(enumerate([1, 2, 3, 7, 21, 33, 64, 70])))
def test_horner_equals_term_by_term_products(seed, count):
    t = 30 - seed
    known, source, values, target = random_map(seed, t)
    rows, chance = plain.matrix(source, values, target, t), random.Random(seed)
    vectors = [chance.getrandbits(len(rows)) for _ in range(count)]
    images = known.apply(2, t, packed(vectors, len(rows)))
    assert as_integers(images) == [plain.total(rows[i] for i in plain.ones(x)) for x in vectors]


@pytest.mark.parametrize(("seed", "profile"), list(enumerate(PROFILES)))
def test_the_quotient_matrix_is_the_block_of_signature_zero(seed, profile):
    t = 32
    known, source, values, target = random_map(seed, t)
    columns = [c for c, (_, a) in enumerate(target.basis(t)) if not signature(a, profile)]
    block = [
        plain.total((row >> c & 1) << i for i, c in enumerate(columns))
        for row, (_, a) in zip(
            plain.matrix(source, values, target, t), source.basis(t), strict=True
        )
        if not signature(a, profile)
    ]
    quotient, d = known.algebra.subalgebra(profile).quotient, known._rows[2].d
    matrix, width = quotient_matrix(known.algebra.basis, quotient, d, known.counts(1), t)
    last = generator_rows(known.algebra.basis.dims, quotient, d, known.counts(1), t, width)
    assert width == len(columns)
    assert as_integers(matrix) + as_integers(last) == block


@pytest.mark.parametrize("top", [7, 16, 24])
def test_milnor_elements_act_on_a_truncated_algebra_as_themselves(top):
    truncated = build_module(find_spec(plain.Quotient([0], [], top).json()))
    augmentation = Augmentation(truncated, algebra().basis)
    for n in range(1, top + 1):
        dim = len(plain.basis(n))
        assert np.array_equal(
            augmentation.apply(n, packed([1 << i for i in range(dim)], dim)), np.eye(dim)
        )


def test_milnor_elements_skip_empty_degrees():
    sparse = build_module(find_spec(module({"x": 0, "y": 32}, "Sq32 x = y")))
    dim = len(plain.basis(32))
    images = Augmentation(sparse, algebra().basis).apply(
        32, packed([1 << i for i in range(dim)], dim)
    )
    assert images[:, 0].tolist() == [1] + [0] * (dim - 1)
