"""What earlier releases made. Neither the files nor the digests here may ever be made again."""

import tarfile

import pytest
from support import PROJECT

import extforge
from extforge.resolution.rules import RULES_VERSION
from extforge.service import GeneratorKey, GeneratorKind, Group, open_snapshot


def test_a_store_of_format_1_opens_whole_and_extends(tmp_path):
    with tarfile.open(PROJECT / "tests/data/format-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert (
        extforge.load(tmp_path).digest()
        == "90458aee11f916bc4c06c53c5ee97351a9865b6246eaac0559235609fdd52612"
    )
    key = GeneratorKey(GeneratorKind.SECONDARY_COMPOSITE, 3, 2, 1, Group.homotopy("h0", "Ph1"))
    assert open_snapshot(tmp_path).get(key) == b"kept\0"
    assert {key.kind for key in open_snapshot(tmp_path).stream_keys()} == {
        "quotient_qi",
        "nassau_qi",
    }
    assert (
        extforge.resolve(stem=30, store=tmp_path).table()
        == extforge.resolve("C2[-1]", stem=30).table()
    )
    assert extforge.verify(tmp_path, deep=True).problems == []


def test_the_generators_change_only_with_the_rules_version():
    digest = "94e41c884264813b0b256537874ce6a6ef6ddea7f809987a0a739dbbfce3749e"
    assert (RULES_VERSION, extforge.resolve("S_2", max_t=70).digest()) == (2, digest)


@pytest.mark.parametrize(("first_stem", "version"), [(120, 2), (121, 1)])
def test_a_store_keeps_its_rules_once_they_have_mattered(
    first_stem, version, tmp_path, monkeypatch
):
    digests = {1: "ba7b4d1a2b5bbdca", 2: "fe50d59967c17310"}
    with monkeypatch.context() as first_release:
        first_release.setattr("extforge.operations.resolve.RULES_VERSION", 1)
        extforge.resolve("S_2", stem=first_stem, max_s=4, store=tmp_path)
    assert extforge.resolve(stem=128, max_s=4, store=tmp_path).digest()[:16] == digests[version]
    assert open_snapshot(tmp_path).checkpoint.notes["rules_versions"] == [version]
    shard = max((tmp_path / "nassau_differential/c").glob("*/*"), key=lambda p: p.stat().st_size)
    shard.write_bytes(shard.read_bytes()[:-9])
    extforge.verify(tmp_path, repair=True)
    assert extforge.load(tmp_path).digest()[:16] == digests[version]


@pytest.mark.parametrize(
    ("name", "over", "stem", "max_s", "digest"),
    [
        ("S_3", None, 170, 12, "388b6a36b9f4146d"),
        ("S_5", None, 520, 8, "51d18857c95dd87b"),
        ("C3v1", None, 150, 9, "daf432806b6a4c90"),
        ("C2", None, 66, 9, "2cd33e4c5b442f98"),
        ("RP_inf", None, 52, 7, "f3abfaa8ea3ad3c6"),
        ("tmf2", None, 70, 16, "2e732e7a6e847602"),
        ("S_2", "A(3)", 80, 9, "b3c1a3f3ecfb6b20"),
        ("j", None, 60, 9, "18964633ae474bb7"),
    ],
)
def test_so_do_those_of_other_modules(name, over, stem, max_s, digest):
    found = extforge.resolve(name, over=over, stem=stem, max_s=max_s).digest()
    assert (RULES_VERSION, found[:16]) == (2, digest)
