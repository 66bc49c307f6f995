"""A short tour through every dependency, at its lowest declared version: make test-lowest"""

import os
import tomllib
from importlib import metadata

import pytest
import zarr
from packaging.requirements import Requirement
from packaging.version import Version
from support import PROJECT, run

import extforge

pytestmark = pytest.mark.skipif(
    "EXTFORGE_TEST_LOWEST" not in os.environ,
    reason="needs the environment that `make test-lowest` builds",
)

SPHERE_TO_70 = "94e41c884264813b0b256537874ce6a6ef6ddea7f809987a0a739dbbfce3749e"


@pytest.fixture(scope="module")
def sphere(tmp_path_factory):
    store = tmp_path_factory.mktemp("lowest") / "s.zarr"
    for ranks, max_t in [(1, 40), (2, 70)]:
        options = ["--max-t", max_t, "--store", store, "--qi-min-bytes", 500]
        run("resolve", "S_2", *options, ranks=ranks)
    return store


def test_each_dependency_is_at_its_lower_bound():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"] + project["optional-dependencies"]["mpich"]
    for requirement in map(Requirement, lines):
        (bound,) = (each.version for each in requirement.specifier if each.operator == ">=")
        assert Version(metadata.version(requirement.name)) == Version(bound), requirement


def test_a_store_is_extended_on_ranks_and_zarr_opens_it(sphere):
    assert extforge.load(sphere).digest() == SPHERE_TO_70
    assert extforge.verify(sphere).problems == []
    root = zarr.open_group(sphere, mode="r")
    n = 14 + root.attrs["stem_offset"]
    assert root["nassau_differential"][n : n + 1, 4:5][0, 0]


def test_an_odd_prime():
    found = extforge.resolve("S_3", stem=170, max_s=12).digest()
    assert found.startswith("388b6a36b9f4146d")


def test_d2(sphere):
    assert "x_15_1_0,x_14_3_0" in run("d2", sphere, "--stem", 16).stdout


@pytest.mark.parametrize("kind", ["hdf5", "sseq"])
def test_export_and_import(kind, tmp_path):
    table = extforge.resolve("S_2", max_t=20, store=tmp_path / "s.zarr").table()
    run("export", tmp_path / "s.zarr", tmp_path / "exported", "--format", kind)
    run("import", tmp_path / "exported", tmp_path / "back.zarr", "--module", "S_2")
    assert extforge.load(tmp_path / "back.zarr").table() == table
