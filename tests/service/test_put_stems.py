import random
from dataclasses import replace

import pytest

from extforge import StoreError
from extforge.service import BidegreeKey, BidegreeKind, Group, open_service


def test_a_run_of_stems_is_saved_as_its_records_are_one_by_one(tmp_path):
    chance, expected = random.Random(5), {}
    with open_service(tmp_path / "s.zarr", buffer_bytes=40_000) as service:
        for _ in range(30):
            group = chance.choice([Group(), Group.product("h0")])
            n, s = chance.randrange(-20, 20), chance.randrange(6, 10)
            first = BidegreeKey(BidegreeKind.KERNEL, n, s, group)
            payloads = [chance.randbytes(chance.randrange(4)) for _ in range(chance.randrange(30))]
            service.put_stems(first, payloads)
            expected |= {replace(first, n=n): p or None for n, p in enumerate(payloads, first.n)}
            assert {key: service.get(key) for key in expected} == expected
    assert {key: service.snapshot.get(key) for key in expected} == expected
    listed = [*service.snapshot.keys("kernel"), *service.snapshot.keys("products/h0/kernel")]
    assert set(listed) == {key for key in expected if expected[key]}


def test_a_run_that_passes_the_last_stem_is_refused_whole(tmp_path):
    key = BidegreeKey(BidegreeKind.KERNEL, (1 << 21) - 2, 0)
    with open_service(tmp_path / "s.zarr") as service:
        with pytest.raises(StoreError, match="past the limits"):
            service.put_stems(key, [b"a", b"b", b"c"])
        assert service.get(key) is None
