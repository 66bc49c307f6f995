"""The sphere's classical tables in docs/results, and the script that makes two of them."""

import sys
from collections import Counter

import pytest
from support import PROJECT, read_table, run, shared, shared_rows

import extforge

RESULTS = PROJECT / "docs/results"
SCRIPT = [sys.executable, PROJECT / "jobs/invariants.py"]
DIMENSIONS = "sphere-stem-300.csv"
INDECOMPOSABLES = "sphere-indecomposables-t261.csv"
RANKS = "sphere-d2-ranks-t200.csv"
COLUMNS = {DIMENSIONS: "dim", INDECOMPOSABLES: "count", RANKS: "rank"}


def published(name, max_t=300):
    table = read_table((RESULTS / name).read_text(), COLUMNS[name])
    return Counter({(n, s): number for (n, s), number in table.items() if n + s <= max_t})


def test_the_dimensions_begin_as_a_new_run_does():
    assert published(DIMENSIONS, 90) == extforge.resolve("S_2", max_t=90).table()


def test_the_dimensions_have_the_published_totals():
    rows = shared_rows("data/beyond/ext-sphere-p2-totals.csv")
    totals = {row["max_t"]: row["total_dim"] for row in rows}
    expected = {t: total for t, total in totals.items() if total and t <= 300}
    assert {275, 299, 300} <= expected.keys()
    # Only powers of h0 lie above filtration 152.
    assert {t: published(DIMENSIONS, t).total() + max(0, t - 152) for t in expected} == expected


def test_the_dimensions_begin_as_lins_do():
    assert published(DIMENSIONS, 140) == read_table(shared("data/ext-sphere-p2.csv").read_text())


@pytest.mark.parametrize(("command", "name"), [("ring", INDECOMPOSABLES), ("d2", RANKS)])
def test_a_published_table_begins_as_a_new_run_does(command, name, tmp_path):
    extforge.resolve("S_2", max_t=71, store=tmp_path / "s.zarr")
    run(command, tmp_path / "s.zarr", "-o", tmp_path / "table.csv")
    found = run(tmp_path / "table.csv", 70, program=SCRIPT).stdout
    assert read_table(found, COLUMNS[name]) == published(name, 70) != {}


def test_the_indecomposables_have_the_published_totals():
    rows = shared_rows("data/beyond/ext-sphere-p2-totals.csv")
    expected = {row["max_t"]: row["indecomposables"] for row in rows if row["max_t"] <= 261}
    assert expected[261] == 2914
    assert {t: published(INDECOMPOSABLES, t).total() for t in expected} == expected


def test_the_ranks_of_d2_are_the_published_ones():
    rows = shared_rows("data/beyond/adams-differential-ranks-p2.csv")
    expected = {(row["n"], row["s"]): row["rank"] for row in rows if row["r"] == 2}
    assert {(n, s): rank for (n, s), rank in published(RANKS).items() if n <= 70} == expected


def test_d2_on_the_lowest_lines_is_that_of_the_hopf_classes():
    """d2(h_i) = h0 h_(i-1)^2, which is not zero from h4 on, and their squares are cycles."""
    ranks = published(RANKS)
    assert {n: rank for (n, s), rank in ranks.items() if s == 1} == {15: 1, 31: 1, 63: 1, 127: 1}
    assert not any(ranks[2 ** (i + 1) - 2, 2] for i in range(7))


def test_the_published_numbers_fit_in_the_published_groups():
    dimensions = published(DIMENSIONS)
    assert published(INDECOMPOSABLES) <= dimensions
    out = published(RANKS)
    into = Counter({(n - 1, s + 2): rank for (n, s), rank in out.items()})
    assert out + into <= dimensions


def test_a_rank_counts_independent_values(tmp_path):
    values = ["x_8_5_0 + x_8_5_1", "x_8_5_1 + x_8_5_2", "x_8_5_0 + x_8_5_2"]
    rows = [f"x_9_3_{i},{value}" for i, value in enumerate(values)]
    (path := tmp_path / "d2.csv").write_text("\n".join(["source,target", *rows, "x_9_4_0,?"]))
    assert run(path, 12, program=SCRIPT).stdout == "n,s,rank\n9,3,2\n"


@pytest.mark.parametrize("text", ["", "n,s,dim\n0,0,1\n", "source,target\nx_1_0_0,?\n"])
def test_the_script_refuses_other_tables_and_unknown_values(text, tmp_path):
    (path := tmp_path / "table.csv").write_text(text)
    result = run(path, 12, program=SCRIPT, code=1)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert str(path) in result.stderr
