"""The Euler characteristic, which `verify` checks without reading a differential."""

import re

import pytest
from support import contents, run

import extforge
from extforge import DamageError
from extforge.degrees import Bidegree
from extforge.exchange import importer
from extforge.operations.findings import Findings
from extforge.operations.verify import Checks
from extforge.operations.verify_euler import check_euler, saved_characteristics
from extforge.records.saved import SavedResolution
from extforge.schedule.placement import Coverage
from extforge.service import open_service, open_snapshot

FINITE = {"type": "finite dimensional module"}
PROJECTIVE = {"p": 2, "type": "real projective space"}
WEDGE = FINITE | {"p": 2, "gens": {"a": -3, "b": -2, "c": -2, "d": 4}, "actions": ["Sq1 a = b"]}
ODD = FINITE | {"p": 3, "gens": {"a": 0, "b": 1, "c": 6}, "actions": ["b a = b"]}


def reach(verdict):
    return int(re.search(r"the Euler characteristic for t <= (-?\d+)", verdict.summary)[1])


def drop_class(store, place):
    """Through the service, so that every checksum is right."""
    saved = SavedResolution(open_snapshot(store))
    generators = saved.generators(place)
    fewer = generators._replace(vectors=generators.vectors[1:])
    with open_service(store) as service:
        service.put(saved.payloads.key(place), saved.payloads.encode(place.s, fewer))


@pytest.mark.parametrize(
    ("module", "options", "last"),
    [
        ("S_2", {"max_t": 30}, 30),
        ("S_2", {"stem": 30}, 31),
        ("S_2", {"stem": 0}, 1),
        ("S_2", {"stem": 30, "max_s": 5}, 14),
        ("S_2", {"max_t": 25, "over": "A(1)"}, 25),
        ("S_2", {"stem": 20, "max_s": 9, "over": "E(2)"}, 9),
        (WEDGE, {"stem": 20}, 21),
        (PROJECTIVE | {"min": -3}, {"stem": 18}, 18),
        (PROJECTIVE | {"min": 2, "max": 7}, {"stem": 18}, 19),
        ("S_3", {"stem": 50}, 51),
        ("S_3", {"max_t": 30, "over": "A(1)"}, 30),
        (ODD, {"stem": 40}, 41),
        ("S_5", {"stem": 60}, 61),
    ],
)
def test_it_holds_as_far_as_the_diagonals_are_known(module, options, last, tmp_path):
    extforge.resolve(module, store=tmp_path, **options)
    verdict = extforge.verify(tmp_path)
    assert (verdict.problems, reach(verdict)) == ([], last)


@pytest.mark.parametrize("module", [WEDGE, ODD, PROJECTIVE | {"min": 0}])
def test_the_towers_agree_with_a_resolution_of_whole_diagonals(module, tmp_path):
    ext = extforge.resolve(module, max_t=24, store=tmp_path)
    saved = SavedResolution(open_snapshot(tmp_path))
    degrees = range(saved.module.bottom, 25)
    sums = [sum((-1) ** s * d for (n, s), d in ext.table().items() if n + s == t) for t in degrees]
    reached = set()
    for rows in range(1, len(saved.ends)):
        found = saved_characteristics(Coverage.of(saved.module, saved.ends[:rows], saved.counts))
        assert found == sums[: len(found)]
        reached.add(len(found) - rows)
    assert max(reached) > 10


def test_every_class_within_reach_is_missed(tmp_path):
    extforge.resolve(WEDGE, stem=14, store=tmp_path)
    saved = SavedResolution(open_snapshot(tmp_path))
    places = [place for place, count in saved.counts.items() if count and place.t <= 15]
    assert len(places) > 20
    for place in places:
        (problem,) = check_euler(saved, saved.counts | {place: saved.counts[place] - 1}).problems
        assert f"at t = {place.t} is" in problem.fault


def test_a_presented_module_is_said_to_be_left_out(tmp_path):
    module = {"p": 2, "type": "finitely presented module", "gens": {"x": 0}}
    extforge.resolve(module | {"adem_relations": ["Sq1 x", "Sq2 x"]}, stem=8, store=tmp_path)
    verdict = extforge.verify(tmp_path)
    assert (verdict.problems, "no Euler characteristic" in verdict.summary) == ([], True)


@pytest.fixture
def lacking(tmp_path):
    """A store of the sphere without d_0, and the digest that it should have."""
    digest = extforge.resolve("S_2", stem=20, store=tmp_path).digest()
    drop_class(tmp_path, Bidegree(n=14, s=4))
    return tmp_path, digest


def test_a_missing_class_is_found_and_is_repaired_only_by_force(lacking):
    store, digest = lacking
    files = contents(store)
    report = run("verify", store, ranks=2, code=1).stdout
    assert "the Euler characteristic at t = 18 is" in report
    (problem,) = extforge.verify(store, deep=True).problems
    assert str(problem).endswith("a generator is missing, at (n, s) = (14, 4)")
    assert contents(store) == files

    wrong = extforge.load(store).digest()
    with pytest.raises(DamageError, match=r"--force.* n >= 14 and s >= 4"):
        extforge.verify(store, repair=True)
    assert extforge.load(store).digest() == wrong
    verdict = extforge.verify(store, repair=True, force=True)
    assert (verdict.problems, reach(verdict)) == ([], 21)
    assert extforge.load(store).digest() == digest


@pytest.mark.parametrize(
    ("max_t", "n", "s", "message"),
    [(11, 8, 3, "a generator is missing"), (24, 14, 4, "have length"), (24, 20, 4, "at t = 24 is")],
)
def test_a_copy_is_checked_deeply_to_a_stem_and_then_by_its_dimensions(
    tmp_path, monkeypatch, max_t, n, s, message
):
    monkeypatch.setattr(importer, "_LAST_CHECKED_STEM", 10)
    digest = extforge.resolve("S_2", max_t=max_t, store=tmp_path / "store").digest()
    imported = extforge.import_store(tmp_path / "store", tmp_path / "copy")
    assert imported.resolution.digest() == digest
    assert [line.split(",")[0] for line in imported.skipped] == ["the deep check past stem 10"]
    drop_class(tmp_path / "store", Bidegree(n=n, s=s))
    with pytest.raises(extforge.FormatError, match=message):
        extforge.import_store(tmp_path / "store", tmp_path / "wrong")


def test_nothing_is_discarded_if_no_record_can_be_blamed(lacking, monkeypatch):
    store, _ = lacking
    files = contents(store)
    monkeypatch.setattr(Checks, "resolution", lambda *_: Findings([], ""))
    with pytest.raises(DamageError, match="no check tells in which record"):
        extforge.verify(store, repair=True, force=True)
    assert contents(store) == files


def test_a_damaged_record_only_shortens_the_reach(tmp_path):
    extforge.resolve("S_2", stem=20, store=tmp_path)
    (tmp_path / "nassau_differential/c/129/0").unlink()
    verdict = extforge.verify(tmp_path)
    assert ([problem.fault for problem in verdict.problems], reach(verdict)) == (["missing"], 8)
