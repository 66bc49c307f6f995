"""Whole resolutions, against the plain algorithm and against other programs' tables."""

import os
import random

import plain
import pytest
import zarr
from support import module, read_table, run, shared, use_subalgebras

import extforge
from extforge.modules.lookup import find_spec
from extforge.modules.parsing import build_module
from extforge.resolution import rules
from extforge.service import Pivot, Signature, StreamKey, StreamKind, open_snapshot


@pytest.mark.parametrize("seed", range(24))
def test_random_modules_have_the_plain_algorithms_dimensions(seed):
    chosen = plain.random_module(random.Random(seed))
    max_t, max_s = chosen.bottom + 22, 9
    found = extforge.resolve(chosen.json(), max_t=max_t, max_s=max_s).table()
    assert found == plain.resolve(chosen, max_t, max_s)


@pytest.mark.parametrize(
    ("seed", "span", "max_s"), [(1, 20, 6), (2, 20, 6), (5, 20, 6), (None, 40, 3)]
)
def test_the_stored_bytes_are_an_exact_complex(seed, span, max_s, tmp_path):
    chosen = (
        plain.Quotient([0], [], 0) if seed is None else plain.random_module(random.Random(seed))
    )
    max_t = chosen.bottom + span
    extforge.resolve(chosen.json(), max_t=max_t, max_s=max_s, store=tmp_path)
    rows = plain.read_resolution(zarr.open_group(tmp_path, mode="r"), chosen.bottom, max_t, max_s)
    for t in range(chosen.bottom, max_t + 1):
        target, below, cycles = chosen, [0] * chosen.dim(t), chosen.dim(t)
        for free, values in rows:
            matrix = plain.matrix(free, values, target, t)
            assert not any(plain.total(below[i] for i in plain.ones(row)) for row in matrix)
            assert plain.rank(matrix) == cycles
            target, below, cycles = free, matrix, len(matrix) - cycles


def test_the_sphere_in_low_stems():
    """The chart of every textbook, such as Ravenel's."""
    stems = {
        1: [1],
        2: [2],
        3: [1, 2, 3],
        6: [2],
        7: [1, 2, 3, 4],
        8: [2, 3],
        9: [3, 4, 5],
        10: [6],
    }
    expected = {(0, s): 1 for s in range(8)} | {(n, s): 1 for n in stems for s in stems[n]}
    assert extforge.resolve("S_2", stem=10).table() == expected


def test_the_sphere_equals_lins_table():
    expected = read_table(shared("data/ext-sphere-p2.csv").read_text())
    found = extforge.resolve("S_2", max_t=110).table()
    assert found == {(n, s): dim for (n, s), dim in expected.items() if n + s <= 110}


@pytest.mark.parametrize("name", ["C2", "Ceta", "Joker", "RP4"])
def test_built_in_modules_equal_sseqs_tables_and_files(name):
    expected = read_table(shared(f"data/ext-tables/{name}.n50.s25.csv").read_text())
    built_in = extforge.resolve(name, stem=50, max_s=25)
    assert built_in.table() == expected
    assert extforge.resolve(
        shared(f"data/modules/{name}.json"), stem=9
    ).digest() == built_in.digest(stem=9)


@pytest.mark.parametrize(
    "largest", [(1,), (2, 1), (3, 2, 1, 1), (3, 2, 2, 1), (3, 3, 2, 1), (4, 3, 2, 1)]
)
def test_every_subalgebra_finds_the_same_groups(largest, monkeypatch):
    """The largest ones are otherwise used only in stems that no test reaches."""
    bounds = {"max_t": 50, "max_s": 6} if len(largest) < 4 else {"max_t": 110, "max_s": 3}
    expected = extforge.resolve("C2", **bounds).table()
    use_subalgebras(monkeypatch, rules._AT_TWO[: rules._AT_TWO.index(largest) + 1])
    chosen = rules.Rules(build_module(find_spec("C2")), 200).largest_bounded(3, bounds["max_t"])
    assert chosen.profile.powers == largest
    assert extforge.resolve("C2", **bounds).table() == expected


def test_a_bidegree_may_have_hundreds_of_generators():
    sphere = extforge.resolve("S_2", max_t=20, max_s=5).table()
    wedge = extforge.resolve(module({f"x{i}": 0 for i in range(150)}), max_t=20, max_s=5).table()
    assert wedge == {place: 150 * dim for place, dim in sphere.items()}
    assert max(wedge.values()) == 300


def test_cells_far_apart_keep_their_own_towers():
    sphere = extforge.resolve("S_2", stem=45, max_s=30)
    wedge = extforge.resolve(module({"x": 0, "y": 40}), stem=45, max_s=30)
    for n in range(46):
        for s in range(31):
            assert wedge.dimension(n, s) == sphere.dimension(n, s) + sphere.dimension(n - 40, s)


@pytest.mark.parametrize("shift", [-3000, -5, 7, 4000])
def test_shifts_shift(shift, tmp_path):
    plain_table = extforge.resolve("Ceta", stem=12).table()
    extforge.resolve(f"Ceta[{shift}]", stem=12 + shift, store=tmp_path)
    assert extforge.load(tmp_path).table() == {
        (n + shift, s): d for (n, s), d in plain_table.items()
    }


def test_the_zero_module():
    assert extforge.resolve(module({}), stem=5).table() == {}


def test_filtrations_past_sseqs_bound(tmp_path):
    table = extforge.resolve("S_2", stem=1, max_s=1100, store=tmp_path).table()
    assert table == {(0, s): 1 for s in range(1101)} | {(1, 1): 1}
    assert zarr.open_group(tmp_path, mode="r")["nassau_differential"][1024:1025, 1100:1101][0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_any_order_of_extensions_gives_the_same_bytes(seed, tmp_path):
    chance = random.Random(seed)
    name = chance.choice(["S_2", "Joker[-2]", "Cnu"])
    for _ in range(4):
        bound = {
            chance.choice(["stem", "max_t"]): chance.randint(0, 38),
            "max_s": chance.randint(0, 12),
        }
        part = extforge.resolve(name, store=tmp_path, qi_min_bytes=300, **bound)
        assert part.digest() == extforge.resolve(name, **bound).digest()
    extforge.resolve(stem=40, max_s=12, store=tmp_path)
    assert extforge.load(tmp_path).digest() == extforge.resolve(name, stem=40, max_s=12).digest()


def test_saved_quasi_inverses_are_read_and_not_computed_again(tmp_path, monkeypatch):
    from extforge.resolution.partial import PartialResolution

    extforge.resolve("S_2", max_t=44, max_s=3, store=tmp_path, qi_min_bytes=0)
    saved = {(key.s, key.n + key.s, key.profile) for key in open_snapshot(tmp_path).stream_keys()}
    computed, compute = set(), PartialResolution.quasi_inverse
    monkeypatch.setattr(
        PartialResolution,
        "quasi_inverse",
        lambda *a: computed.add((*a[1:3], a[3].key)) or compute(*a),
    )
    digest = extforge.resolve(max_t=50, max_s=3, store=tmp_path).digest()
    assert (2, 44, (3, 2, 1)) in saved
    assert (2, 45, (3, 2, 1)) in computed
    # The lowest degrees are those of the warm-up.
    assert all(t <= 6 for _, t, _ in saved & computed)
    assert digest == extforge.resolve("S_2", max_t=50, max_s=3).digest()


@pytest.mark.parametrize("seed", [None, 3])
def test_full_quasi_inverses_lift_every_boundary(seed, tmp_path):
    """By the reader's rules in sseq's format."""
    chosen = (
        plain.Quotient([0], [], 0) if seed is None else plain.random_module(random.Random(seed))
    )
    max_t, max_s = chosen.bottom + (32 if seed is None else 20), 3
    digest = extforge.resolve(chosen.json(), max_t=max_t, max_s=max_s, store=tmp_path).digest()
    assert extforge.resolve(max_t=max_t, max_s=max_s, store=tmp_path, qi="full").digest() == digest
    rows = plain.read_resolution(zarr.open_group(tmp_path, mode="r"), chosen.bottom, max_t, max_s)
    snapshot = open_snapshot(tmp_path)
    for s in range(1, max_s + 1):
        for t in range(chosen.bottom + s, max_t + 1):
            stream = snapshot.stream(StreamKey(StreamKind.NASSAU_QI, t - s, s))
            matrix = plain.matrix(*rows[s], rows[s - 1][0], t)
            commands = list(unmasked(stream, rows[s][0].basis(t)))
            assert len(commands) == plain.rank(matrix)
            for _, lift, image in commands:
                assert plain.total(matrix[i] for i in plain.ones(lift)) == image
            for row in matrix:
                for column, _, image in commands:
                    row ^= image if row >> column & 1 else 0
                assert row == 0


def unmasked(stream, source_basis):
    profile = stream.attributes["subalgebra_profile"]

    def mask(signature):
        return [
            i
            for i, (_, a) in enumerate(source_basis)
            if plain.trim(r % 2**e for r, e in zip(a, profile, strict=False))
            == plain.trim(signature)
        ]

    places = mask(())
    assert len(places) == stream.attributes["zero_mask_dim"]
    for command in stream.commands():
        if isinstance(command, Signature):
            places = mask(command.entries)
        else:
            assert isinstance(command, Pivot)
            assert len(command.lift) == 8 * -(-len(places) // 64)
            assert len(command.image) == 8 * -(-stream.attributes["target_dim"] // 64)
            lift = plain.total(
                1 << places[i] for i in plain.ones(int.from_bytes(command.lift, "little"))
            )
            yield command.column, lift, int.from_bytes(command.image, "little")


def test_sseq_computes_products_from_our_store(tmp_path):
    """EXTFORGE_TEST_SSEQ is the example `product` of its Zarr branch, built with `nassau`."""
    if "EXTFORGE_TEST_SSEQ" not in os.environ:
        pytest.skip("EXTFORGE_TEST_SSEQ does not name a binary of sseq")
    extforge.resolve("S_2", stem=14, max_s=8, store=tmp_path / "ours", qi="full")
    ours, theirs = (
        run(
            "S_2", tmp_path / name, 14, 7, 1, 1, "[1]", program=[os.environ["EXTFORGE_TEST_SSEQ"]]
        ).stdout
        for name in ("ours", "theirs")
    )
    assert "x_(7, 1, 0) = [1]" in ours
    assert ours == theirs
