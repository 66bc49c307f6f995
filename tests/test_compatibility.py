"""What earlier releases made. Neither the files nor the digests here may ever be made again."""

import tarfile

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
    digests = {1: "94e41c884264813b0b256537874ce6a6ef6ddea7f809987a0a739dbbfce3749e"}
    assert extforge.resolve("S_2", max_t=70).digest() == digests[RULES_VERSION]
