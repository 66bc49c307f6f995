"""The store through the service on one rank, read back by us and by plain zarr-python."""

import json
import random
import subprocess
import sys
import warnings

import numpy as np
import pytest
import zarr
from support import PROJECT, contents
from zarr.core import indexing

import extforge
from extforge import StoreError
from extforge.service import (
    BidegreeKey,
    BidegreeKind,
    Fix,
    GeneratorKey,
    GeneratorKind,
    Group,
    Pivot,
    Signature,
    StreamKey,
    StreamKind,
    morton_order,
    open_service,
    open_snapshot,
)
from extforge.store import streams
from extforge.store.morton import morton_code

KEY = BidegreeKey(BidegreeKind.KERNEL, 3, 2)
ROWS = StreamKey(StreamKind.RES_QI, -3, 2)
COMMANDS = StreamKey(StreamKind.NASSAU_QI, -3, 2)


def element(root, key):
    index = [key.n + root.attrs["stem_offset"], key.s, *([key.idx] if hasattr(key, "idx") else [])]
    return root[key.group.prefix + key.kind][tuple(slice(i, i + 1) for i in index)].flat[0]


def walk(store):
    """Every node, with any warning of zarr's about a stranger in the hierarchy as an error."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Object at")
        return dict(zarr.open_group(store, mode="r").members(max_depth=None))


def test_every_kind_at_any_place(tmp_path):
    places = [(0, 0), (-1024, 1), (-1, 1023), (3072, 5), (50_000, 2000)]
    groups = [Group(), Group.product("h_0"), Group.homotopy("h_0", "Ph1")]
    keys = [BidegreeKey(k, *place, g) for k in BidegreeKind for place in places for g in groups]
    keys += [
        GeneratorKey(k, 7, 3, i, g) for k in GeneratorKind for i in range(300) for g in groups[:2]
    ]
    payloads = {key: repr(key).encode() + b"\0\0" for key in keys}
    with open_service(tmp_path) as service:
        for key, payload in payloads.items():
            service.put(key, payload)
            assert service.get(key) == payload
    snapshot, root = open_snapshot(tmp_path), zarr.open_group(tmp_path, mode="r")
    assert {key: snapshot.get(key) for key in snapshot.keys()} == payloads  # noqa: SIM118
    assert all(element(root, key) == payloads[key] for key in keys[::7])
    assert walk(tmp_path)["products/h_0/secondary_composite"].shape == (4096, 1024, 512)
    assert not extforge.verify(tmp_path).problems


def test_arrays_are_made_lazily_with_sseqs_metadata(tmp_path):
    with open_service(tmp_path) as service:
        service.put(KEY, b"x")
    assert set(walk(tmp_path)) == {"kernel", "extforge_checkpoint"}
    document = json.loads((tmp_path / "kernel/zarr.json").read_text())
    assert (document["shape"], document["fill_value"]) == ([4096, 1024], "")
    assert document["chunk_grid"]["configuration"]["chunk_shape"] == [8, 8]
    (sharding,) = document["codecs"]
    inner = sharding["configuration"]
    assert (inner["chunk_shape"], inner["index_location"]) == ([1, 1], "end")
    assert [codec["name"] for codec in inner["codecs"]] == ["vlen-bytes", "crc32c"]
    assert [codec["name"] for codec in inner["index_codecs"]] == ["bytes", "crc32c"]
    assert (tmp_path / "kernel/c/128/0").stat().st_size == 13 + 1028


@pytest.mark.parametrize("seed", range(4))
def test_the_store_behaves_as_a_dictionary(seed, tmp_path):
    chance, model = random.Random(seed), {}
    keys = [BidegreeKey(BidegreeKind.CHAIN_MAP, n, s) for n in range(-2, 3) for s in (0, 7, 8)]
    for _ in range(4):
        with open_service(tmp_path, buffer_bytes=chance.choice([2000, 1 << 20])) as service:
            for _ in range(60):
                key, action = chance.choice(keys), chance.random()
                if action < 0.5:
                    service.put(key, payload := chance.randbytes(chance.randint(1, 99)))
                    model[key] = payload
                elif action < 0.85:
                    service.delete(key)
                    model.pop(key, None)
                elif action < 0.92:
                    service.checkpoint()
                key = chance.choice(keys)
                assert service.get(key) == model.get(key)
        root = zarr.open_group(tmp_path, mode="r")
        assert [element(root, key) for key in keys] == [model.get(key, b"") for key in keys]
        # What was replaced or deleted takes no room afterwards.
        shards = [
            data for path, data in contents(tmp_path).items() if path.startswith("chain_map/c")
        ]
        assert sum(len(data) - 1028 for data in shards) == sum(len(p) + 12 for p in model.values())


def test_a_key_of_the_wrong_shape_fails_at_run_time_and_in_mypy(tmp_path):
    wrong = [
        "BidegreeKey(GeneratorKind.SECONDARY_COMPOSITE, 1, 2)",
        "GeneratorKey(BidegreeKind.KERNEL, 1, 2, 3)",
        "BidegreeKey(BidegreeKind.KERNEL, 1, 2, 3)",
    ]
    for expression in wrong:
        with pytest.raises(TypeError):
            eval(expression)
    lines = ["from extforge.service import *", "BidegreeKey(BidegreeKind.KERNEL, 1, 2)", *wrong]
    (tmp_path / "keys.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", tmp_path / "keys.py"]
    report = subprocess.run(
        command, cwd=PROJECT, capture_output=True, text=True, check=False
    ).stdout
    assert [line.split(":")[1] for line in report.splitlines() if ": error:" in line] == [
        "3",
        "4",
        "5",
    ]


def test_past_the_limits_is_refused_and_costs_nothing(tmp_path):
    for place in [(1 << 21, 0), (0, -1), (0, 1 << 21)]:
        with pytest.raises(StoreError, match="past the limits"):
            BidegreeKey(BidegreeKind.KERNEL, *place)
    with open_service(tmp_path) as service:
        with pytest.raises(StoreError, match="lowest stem is -1024"):
            service.put(BidegreeKey(BidegreeKind.KERNEL, -1025, 0), b"x")
        with pytest.raises(StoreError, match="past the limit of 1073741824"):
            service.put(KEY, np.zeros((2 << 30) + 1, np.uint8))
        with pytest.raises(StoreError, match="the limit is 120"):
            service.put(BidegreeKey(BidegreeKind.KERNEL, 0, 0, Group.product("x" * 121)), b"x")
        service.put(KEY, b"kept")
    with pytest.raises(StoreError, match="after it was closed"):
        service.put(KEY, b"late")
    assert open_snapshot(tmp_path).get(KEY) == b"kept"


def test_no_name_leaves_the_store_or_meets_another(tmp_path):
    names = [
        "a",
        "A",
        "%41",
        "a_",
        "_a",
        "a__b",
        "b",
        "b__c",
        "c",
        "_",
        "..",
        ".",
        "../../x",
        "/abs",
    ]
    names += [
        "a/b",
        "a\\b",
        "zarr.json",
        "c/0",
        "é",
        "e\u0301",
        " a",
        "a\0",
        "a\n",
        "\udc80",
        "kernel",
    ]
    groups = [Group.product(name) for name in names]
    groups += [Group.homotopy(left, right) for left in names[:10] for right in names[:10]]
    store = tmp_path / "deep" / "store"
    with open_service(store) as service:
        for number, group in enumerate(groups):
            service.put(BidegreeKey(BidegreeKind.CHAIN_MAP, 0, 0, group), b"%d" % number)
    assert all(path.startswith("deep/store/") for path in contents(tmp_path))
    assert len({group.prefix.lower() for group in groups}) == len(groups)
    snapshot = open_snapshot(store)
    assert {key.group: int(snapshot.get(key)) for key in snapshot.keys()} == {  # noqa: SIM118
        group: number for number, group in enumerate(groups)
    }
    assert sum(isinstance(node, zarr.Array) for node in walk(store).values()) == len(groups) + 1


def test_anonymous_maps_are_not_saved(tmp_path):
    with open_service(tmp_path) as service:
        for group in (Group.product(""), Group.homotopy("h0", "")):
            service.put(key := BidegreeKey(BidegreeKind.CHAIN_MAP, 0, 0, group), b"x")
            assert service.get(key) is None
    assert set(walk(tmp_path)) == {"extforge_checkpoint"}


@pytest.mark.parametrize(
    ("source_dim", "pivots"), [(130, [-1, *range(50), -1]), (0, []), (5, [-1, -1])]
)
def test_row_streams(source_dim, pivots, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 200)
    rank = sum(pivot >= 0 for pivot in pivots)
    rows = np.random.default_rng(0).integers(0, 256, (rank, 8 * -(-source_dim // 64)), np.uint8)
    with open_service(tmp_path, zstd_level=7) as service:
        with service.write_rows(ROWS, source_dim=source_dim, pivots=pivots) as writer:
            writer.append(rows[:3].tobytes())
            writer.append(rows[3:].view(np.uint64))
        assert service.stream(ROWS) is None
    stream, group = open_snapshot(tmp_path).stream(ROWS), walk(tmp_path)["qi/n-3_s2/res_qi"]
    sizes = {"source_dim": source_dim, "target_dim": len(pivots), "image_dim": rank}
    assert stream.attributes == group.attrs.asdict() == sizes | {"finished": True}
    assert stream.pivots().tolist() == pivots
    assert group["pivots"][:].tolist() == (pivots or [0])
    assert b"".join(block.tobytes() for block in stream.rows()) == rows.tobytes()
    assert group["rows"][:rank].tobytes() == rows.tobytes()
    assert all(block.nbytes <= 200 for block in stream.rows())
    codecs = json.loads((tmp_path / ROWS.path / "rows/zarr.json").read_text())["codecs"]
    assert [codec["name"] for codec in codecs] == ["bytes", "zstd", "crc32c"]
    assert codecs[1]["configuration"] == {"level": 7, "checksum": False}


def test_command_streams(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 60)
    monkeypatch.setattr(streams, "DEFAULT_COMMANDS", 4)
    commands = [
        Pivot(1, b"l" * 8, b"i" + bytes(7)),
        Fix(),
        Signature((3, 1)),
        Pivot(0, b"", b""),
        Fix(),
    ]
    with open_service(tmp_path) as service:
        sizes = {"target_dim": 9, "zero_mask_dim": 4, "subalgebra_profile": [2, 1]}
        with service.write_commands(COMMANDS, **sizes) as writer:
            for bad in (Pivot(9, b"", b""), Pivot(0, b"", bytes(16)), Signature((1,))):
                with pytest.raises(StoreError):
                    writer.append(bad)
            for command in commands:
                writer.append(command)
    assert list(open_snapshot(tmp_path).stream(COMMANDS).commands()) == commands
    group = walk(tmp_path)[COMMANDS.path]
    assert group.attrs.asdict() == sizes | {"num_commands": 5, "finished": True}
    assert group["commands"].chunks == (2,)
    assert [bytes(command).hex() for command in group["commands"][:5]][:3] == [
        "0100000000000000" + "08000000" + "6c" * 8 + "69" + "00" * 7,
        "fdffffffffffffff",
        "feffffffffffffff" + "0300" + "0100",
    ]


def write_one_row(service, value):
    with service.write_rows(ROWS, source_dim=8, pivots=[0]) as writer:
        writer.append(bytes([value]) * 8)


def test_streams_can_be_rewritten_abandoned_and_deleted(tmp_path):
    with open_service(tmp_path) as service:
        service.write_rows(ROWS, source_dim=999, pivots=[0, 1]).append(bytes(128))
        service.checkpoint()
        assert (
            json.loads((tmp_path / ROWS.path / "zarr.json").read_text())["attributes"]["finished"]
            is False
        )
        assert service.stream(ROWS) is None
        for value in (1, 2, 3):
            write_one_row(service, value)
    assert next(open_snapshot(tmp_path).stream(ROWS).rows())[0, 0] == 3
    assert not extforge.verify(tmp_path).problems
    with open_service(tmp_path) as service:
        service.delete(ROWS)
    assert set(walk(tmp_path)) == {"extforge_checkpoint"}


def test_a_stream_that_is_closed_short_is_an_error(tmp_path):
    with (
        pytest.raises(StoreError, match="closed with 0 of its 2 rows"),
        open_service(tmp_path) as service,
    ):
        service.write_rows(ROWS, source_dim=8, pivots=[0, 1]).close()
    assert open_snapshot(tmp_path).stream(ROWS) is None


def test_an_unfinished_stream_counts_as_missing(tmp_path):
    with open_service(tmp_path) as service:
        write_one_row(service, 1)
    zarr.open_group(tmp_path / ROWS.path).attrs["finished"] = False
    assert open_snapshot(tmp_path).stream(ROWS) is None


def test_attributes_bind_the_store(tmp_path):
    open_service(tmp_path, attributes={"prime": 3, "complex_name": "a"}).close()
    open_service(tmp_path, attributes={"prime": 3, "complex_name": "b"}).close()
    assert zarr.open_group(tmp_path, mode="r").attrs["complex_name"] == "b"
    with pytest.raises(StoreError, match="different algebra: its prime is 3, not 5"):
        open_service(tmp_path, attributes={"prime": 5})


def test_plain_zarr_reads_all_of_a_resolution(small_store):
    nodes = walk(small_store)
    assert (
        zarr.open_group(small_store, mode="r").attrs.asdict().items()
        >= {
            "extforge_format_version": 1,
            "algebra_magic": 163840,
            "prime": 2,
            "algebra_prefix": "milnor",
            "complex_name": "Joker",
        }.items()
    )
    snapshot = open_snapshot(small_store)
    assert snapshot.stream_keys()
    for key in snapshot.stream_keys():
        assert np.array_equal(
            nodes[f"{key.path}/rows"][:], np.concatenate(list(snapshot.stream(key).rows()))
        )
    assert json.loads(nodes["extforge_checkpoint"][0:1][0])["number"] == snapshot.checkpoint.number


@pytest.mark.parametrize(
    "shape",
    [(1,), (8, 8), (5, 1, 3), (8, 8, 8), (10, 10, 10), (33, 33, 33), (2, 70), (3, 0), (3, 9, 2, 5)],
)
def test_morton_order_is_zarrs(shape):
    cells = list(map(tuple, morton_order(shape).tolist()))
    zarrs = getattr(indexing, "morton_order_coords", None) or indexing.morton_order_iter
    assert cells == list(zarrs(shape))
    assert cells == sorted(np.ndindex(shape), key=morton_code)
