import shutil

import pytest

import extforge


@pytest.fixture(scope="session")
def _small_store(tmp_path_factory):
    store = tmp_path_factory.mktemp("small") / "joker.zarr"
    extforge.resolve("Joker", max_t=36, max_s=11, store=store, qi_min_bytes=150)
    return store


@pytest.fixture
def small_store(_small_store, tmp_path):
    """A finished store of the Joker, with both tiers, for the test to do with as it likes."""
    return shutil.copytree(_small_store, tmp_path / "joker.zarr")
