"""The USQCD conventions on one rank, against their plain twin."""

import ctypes
import re
import shutil
import subprocess
import time

import h5py
import numpy as np
import plain_hdf5 as plain
import pytest

from extforge.errors import ExtforgeError, FormatError
from extforge.hdf5 import Lattice, Reader, Writer
from extforge.usqcd import checksums
from extforge.usqcd.kinds import Form
from extforge.usqcd.lattice import Box

EXTENTS = (3, 2, 4)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.h5"


def geometry(kind):
    return EXTENTS if kind in plain.LATTICE_KINDS else ()


def write_every_kind(path, **options):
    with Writer(path, method="phdf5", **options) as writer:
        for kind in plain.KINDS:
            lattice = Lattice(EXTENTS) if geometry(kind) else None
            writer.write(kind, plain.sample(kind, geometry(kind)), kind=kind, lattice=lattice)


def test_known_checksums(path):
    with Writer(path, method="mpiposix") as writer:
        found = [
            writer.write("a", "abc"),
            writer.write("b", 1.5),
            writer.write("c", 1.5, precision="float"),
            writer.write("d", 1 + 2j),
            writer.write("e", (1, -2, 3)),
            writer.write("f", [[0, 1, 2], [3, 4, 5]], lattice=Lattice((2, 3))),
        ]
    assert found == [
        "dc1114cd074914bd872cc1f9a23ec910ea2203bc79779ab2e17da25782a624fc",
        "e163f8cb0f7067a7fc78ca859a77f849aea3214f38fb75b884e4a16be725c905",
        "c0e336a5f371ef22cd534e094269f2c1a9635cd080b71ffa671086832d3b60b7",
        "dc91ce9a50ddc828740aa26743716897fdb2bb64f1db662fe263a59be56145ae",
        "214dc283c98cc80b6204b36c3cd59e09a53f93b50027627fb2802b690f494980",
        "a4024930696aa1de55fa6de5fe08e95181de095e7e0264bfeac80a8c5c12beb6",
    ]
    with Reader(path) as reader:
        assert [reader.stat(name)["sha256"] for name in "abcdef"] == found
        assert [reader.read(name).value for name in "abcd"] == ["abc", 1.5, 1.5, 1 + 2j]


@pytest.mark.parametrize("precision", ["double", "float"])
def test_every_kind_is_written_as_the_conventions_say(path, precision):
    before = time.time_ns() // 1000
    write_every_kind(path, precision=precision)
    types = {
        "Complex": ".Complex{}",
        "VectorInt": ".VectorInt5",
        "VectorReal": ".VectorReal{}5",
        "VectorComplex": ".VectorComplex{}2",
        "MatrixReal": ".MatrixReal{}3x5",
        "MatrixComplex": ".MatrixComplex{}2x3",
        "ColorVector": ".ColorVector{}3",
        "ColorMatrix": ".ColorMatrix{}3",
        "DiracFermion": ".DiracFermion{}3",
        "DiracPropagator": ".DiracPropagator{}2",
        "the part of a propagator": ".ColorMatrix{}2",
    }
    types = {kind: name.format(precision.title()) for kind, name in types.items()}
    with h5py.File(path) as file, Reader(path) as reader:
        assert reader.list("/") == sorted([*types.values(), *plain.KINDS])
        for kind in plain.KINDS:
            values = plain.rounded(plain.sample(kind, geometry(kind)), precision)
            plain.check(file[kind], kind, values, len(geometry(kind)))
            value, status = reader.read(kind, lattice=Lattice(EXTENTS))
            assert status == "OK"
            assert np.array_equal(value, values)
            assert not values.ndim or value.dtype == values.dtype
            facts, site = reader.stat(kind), kind.removeprefix("Lattice")
            assert before <= facts.pop("time") <= time.time_ns() // 1000
            assert facts.pop("type", None) == {"Int": None, "Real": "real"}.get(
                site, f"/{types.get(site)}"
            )
            digest = file[kind].attrs[".sha256"].tobytes().hex()
            extents = list(geometry(kind)) or "scalar"
            assert facts == {"kind": kind, "geometry": extents, "sha256": digest}


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("precision", "legacy"), [("double", 0), ("float", 0), ("float", 1)])
def test_another_programs_objects_are_read(path, order, precision, legacy):
    values = {k: plain.rounded(plain.sample(k, geometry(k)), precision) for k in plain.KINDS}
    with h5py.File(path, "w", userblock_size=512) as file:
        for number, kind in enumerate(plain.KINDS):
            axes = len(geometry(kind))
            chunk = (2, 2, 3) if axes and number % 2 else None
            plain.write(file, kind, kind, values[kind], axes, order, legacy, chunk)
            file[kind].attrs["unknown"] = "is ignored"
    with Writer(path) as writer:
        writer.write("added", [1, 2, 3])
    with Reader(path) as reader:
        for kind in plain.KINDS:
            value, status = reader.read(kind, lattice=Lattice(EXTENTS))
            assert status == "OK"
            assert np.array_equal(value, values[kind])
        assert reader.read("added").value.tolist() == [1, 2, 3]


def test_unusual_layouts_are_converted(path):
    values = plain.sample("LatticeComplex", (40, 50))
    swapped = np.zeros(values.shape, [("i", "<f8"), ("r", ">f8")])
    swapped["r"], swapped["i"] = values.real, values.imag
    with h5py.File(path, "w") as file:
        for name, options in {"mixed": {}, "packed": {"compression": "gzip"}}.items():
            dataset = file.create_dataset(name, data=swapped, **options)
            plain.label(dataset, "LatticeComplex", plain.checksum(values, 2))
        file["one"] = swapped[0, 0]
        plain.label(file["one"], "Complex", plain.checksum(values[0, :1]))
    with Reader(path) as reader:
        for name in ("mixed", "packed"):
            assert np.array_equal(reader.read(name, lattice=Lattice((40, 50))).value, values)
        assert reader.read("one").value == values[0, 0]


def test_the_checksums_of_pieces_combine_to_that_of_the_lattice():
    random = np.random.default_rng(1)
    for colours in range(1, 19):
        extents = tuple(random.integers(1, 5, colours % 4 + 1).tolist())
        values = random.normal(size=(*extents, colours, 2)).astype("f4").view("c8")[..., 0]
        for form, sites in [
            (Form("LatticeColorVector", 4, (colours,)), values),
            (Form("LatticeReal", 4, ()), values[..., 0].real),
            (Form("LatticeInt", 4, ()), values[..., 0].real.copy().view("i4")),
        ]:
            whole, legacy = Box.whole(extents), form.leaf != "int" and colours % 3 == 0
            parts = whole.pieces(1, limit=int(random.integers(1, 30)))
            digests = (checksums.checksum(form, b, sites[b.within(whole)], legacy) for b in parts)
            assert checksums.combined(digests) == plain.checksum(sites, len(extents), legacy)


@pytest.fixture(scope="module")
def large_field():
    values = plain.sample("LatticeReal", (130, 300, 5)).T
    return values, plain.checksum(values, 3).hex()


@pytest.mark.parametrize("chunk", ["contiguous", "natural", (3, 200, 70), (2, 5, 9)])
def test_objects_of_many_pieces(path, chunk, large_field):
    values, expected = large_field
    lattice, vector = Lattice(values.shape), np.arange(-(10**6), 10**5)
    with Writer(path, method="phdf5", chunk=chunk) as writer:
        digest = writer.write("field", values, lattice=lattice)
        writer.write("vector", vector)
    assert digest == expected
    with Reader(path) as reader, h5py.File(path) as file:
        assert np.array_equal(reader.read("field", lattice=lattice).value, values)
        assert np.array_equal(reader.read("vector").value, vector)
        assert np.array_equal(file["field"], values)
        expected = {"contiguous": None, "natural": lattice.extents}.get(chunk, chunk)
        assert (file["field"].chunks, file["vector"].chunks) == (expected, None)


def test_paths_groups_and_removal(path):
    with Writer(path) as writer:
        writer.write("a/b/text", "λ² ≠ 0\n")
        writer.chpath("/a/b")
        writer.write("/top", "")
        writer.write("../é x/./v", [1.0, 2.0])
        writer.mkpath("c/d")
        writer.mkpath("c")
        assert writer.cwd() == "/a/b"
        writer.flush()
        with Reader(path) as reader:
            assert reader.read("top").value == ""
    with Writer(path) as writer:
        writer.write("gone/x", [3.0, 4.0])
        for name in ("gone", "gone/x", "top/below", "/a/b/c/d"):
            writer.remove(name)
        writer.write("gone", 2.5)
    with Reader(path) as reader:
        assert reader.list() == [".VectorRealDouble2", "a", "gone", "top"]
        reader.chpath("a")
        assert (reader.cwd(), reader.list(), reader.list("b/c")) == ("/a", ["b", "é x"], [])
        assert reader.read("b/text") == ("λ² ≠ 0\n", "OK")
        assert reader.stat("é x/v")["type"] == "/.VectorRealDouble2"
        assert reader.stat("b") == {"kind": "Group"}
        assert reader.stat("/.VectorRealDouble2") == {"kind": "DataType"}
        assert reader.stat("nothing/here") is reader.stat("b/text/below") is None
        for call in (reader.chpath, reader.list):
            with pytest.raises(FormatError, match="object /top: there is no such group"):
                call("/top")
    with pytest.raises(ExtforgeError, match="is closed"):
        reader.list()


@pytest.mark.parametrize(
    ("name", "value", "options", "message"),
    [
        ("old", 2.0, {}, "/old: it exists already"),
        ("/", 2.0, {}, "it exists already"),
        ("old/x", 2.0, {}, "/old is not a group"),
        ("a\0b", 2.0, {}, "is no path"),
        ("a/x", "a\0b", {}, "cannot hold a NUL"),
        ("a/x", 3, {}, "no kind is implied by a single int"),
        ("a/x", [[1]], {}, "no kind is implied by ints with 2 axes"),
        ("a/x", [], {}, "no empty vector"),
        ("a/x", [2**31], {}, "2147483648 does not fit"),
        ("a/x", [[1.0], [1.0, 2.0]], {}, "no array of numbers"),
        ("a/x", b"bytes", {}, "no kind holds a bytes"),
        ("a/x", 1e300, {"precision": "float"}, "too large"),
        ("a/x", [1.5], {"kind": "VectorInt"}, "a VectorInt is array [M] of int"),
        ("a/x", np.ones((2, 3)), {"kind": "ColorMatrix"}, "array [N, N]"),
        ("a/x", 1.0, {"kind": "String"}, "a String is string"),
        ("a/x", 1.0, {"kind": "Group"}, "is no kind"),
        ("a/x", [1.0], {"kind": "LatticeReal"}, "needs a `lattice`"),
        ("a/x", [1.0], {"lattice": (2,)}, "this rank's box is (2,)"),
        ("a/x", [1.0], {"lattice": (1,), "chunk": (1, 1)}, "does not fit the lattice"),
        ("a/x", [1.0], {"lattice": (1,), "chunk": (0,)}, "positive"),
        ("a/x", 1.0, {"precision": "half"}, "must be double or float"),
        ("a/x", 1.0, {"alignment": 8}, "no option of one call"),
    ],
)
def test_a_refused_write_changes_nothing(path, name, value, options, message):
    options = options | ({"lattice": Lattice(options["lattice"])} if "lattice" in options else {})
    with Writer(path, method="phdf5") as writer:
        writer.write("old", 1.0)
        with pytest.raises(ExtforgeError, match=re.escape(message)):
            writer.write(name, value, **options)
    with h5py.File(path) as file:
        assert {name: file[name][()] for name in file} == {"old": 1.0}


def test_options_of_a_file(path, caplog):
    options = {"alignment": 4096, "threshold": 100, "istoreK": 77, "metadata": "deferred"}
    with Writer(path, gpfsHints=1, transfer="collective", **options) as writer:
        cache = writer._output.file.get_access_plist().get_mdc_config()
        assert (cache.evictions_enabled, cache.incr_mode, cache.decr_mode) == (0, 0, 0)
        for name, length in {"short": 2, "long": 20, "longer": 30}.items():
            writer.write(name, np.ones(length))
        with pytest.raises(ExtforgeError, match="posix writes no lattice objects"):
            writer.write("field", [1.0], lattice=Lattice([1]))
    assert "gpfsHints has no effect" in caplog.text
    with h5py.File(path) as file:
        aligned = [
            name for name in ("short", "long", "longer") if file[name].id.get_offset() % 4096 == 0
        ]
        assert aligned == ["long", "longer"]
        creation, k = file.id.get_create_plist(), ctypes.c_uint()
        ctypes.PyDLL(h5py.h5p.__file__).H5Pget_istore_k(
            ctypes.c_int64(creation.id), ctypes.byref(k)
        )
        assert k.value == 77
    Reader(path, method="mpiposix", **options).close()
    for wrong in ({"method": "mpio"}, {"threshold": 1}, {"istoreK": 0}, {"gpfs": 1}, {"sha256": 0}):
        for handle in (Reader, Writer):
            with pytest.raises(ExtforgeError, match=next(iter(wrong))):
                handle(path.with_name("never.h5"), **wrong)
    assert not path.with_name("never.h5").exists()


def test_attributes_are_checked(path):
    values = plain.sample("ColorVector")
    changes = {
        "altered": (".sha256", np.zeros(32, "u1"), "checksum is mismatched"),
        "hex": (".sha256", "00" * 32, ".sha256 is not an array of 32 bytes"),
        "unsummed": (".sha256", None, "checksum is missing"),
        "timeless": (".time", None, "it has no .time"),
        "late": (".time", 1.5, ".time is not one 64-bit integer"),
        "kindless": (".kind", None, "no attribute .kind"),
        "unknown": (".kind", "Spinor", "'Spinor' is no kind"),
        "numbered": (".kind", 7, ".kind is not one short string"),
        "real": (".kind", "VectorReal", "its datatype is array [3] of complex"),
        "field": (".kind", "LatticeColorVector", "its dataspace is scalar"),
    }
    with h5py.File(path, "w") as file:
        for name, (attribute, value, _) in changes.items():
            plain.write(file, name, "ColorVector", values)
            del file[name].attrs[attribute]
            if value is not None:
                file[name].attrs[attribute] = value
        flat = file.create_dataset("flat", (), np.dtype((">c16", (4, 3))))
        plain.label(flat, "DiracFermion", bytes(32))
        plain.write(file, "lattice", "LatticeReal", np.ones((2, 3)), 2)
    with Reader(path) as reader, Reader(path, sha256="ignore") as lenient:
        for name, (_, _, message) in changes.items():
            with pytest.raises(
                FormatError, match=f"file.h5, at object /{name}: .*{re.escape(message)}"
            ):
                reader.read(name)
        statuses = [
            lenient.read(name).status for name in ("altered", "hex", "unsummed", "timeless")
        ]
        assert statuses == ["mismatched", "mismatched", "missing", "OK"]
        assert np.array_equal(reader.read("altered", sha256="ignore").value, values)
        with pytest.raises(FormatError, match="mismatched"):
            lenient.read("altered", sha256="check")
        for name in ("kindless", "unknown", "real"):
            assert np.array_equal(reader.read(name, kind="VectorComplex").value, values)
        assert reader.stat("kindless")["kind"] == "DataSet"
        assert "time" not in reader.stat("timeless")
        for call, message in [
            (lambda: reader.stat("unknown"), "is no kind"),
            (lambda: reader.read("flat"), r"datatype is array \[4, 3\] of complex"),
            (lambda: reader.read("lattice"), "needs a `lattice`"),
            (lambda: reader.read("lattice", lattice=Lattice((3, 2))), r"\(2, 3\), not \(3, 2\)"),
            (lambda: reader.read("/"), "it is a Group"),
            (lambda: reader.read("absent"), "no such object"),
        ]:
            with pytest.raises(FormatError, match=message):
                call()


def test_a_taken_type_name_is_not_used(path):
    with Writer(path) as writer:
        writer.write(".VectorInt2", "no type")
        writer.write("a", [1, 2])
        writer.write("b", [1, 2, 3])
        writer.remove(".VectorInt3")
        writer.write("c", [4, 5, 6])
    with Reader(path) as reader:
        assert [reader.read(name).value.tolist() for name in "abc"] == [
            [1, 2],
            [1, 2, 3],
            [4, 5, 6],
        ]
        assert [reader.stat(name).get("type") for name in "abc"] == [None, None, "/.VectorInt3"]


@pytest.mark.skipif(not shutil.which("h5dump"), reason="there is no h5dump")
def test_h5dump_reads_every_kind(path):
    write_every_kind(path, chunk="natural")
    text = subprocess.run(["h5dump", path], check=True, capture_output=True, text=True).stdout
    assert text.count('ATTRIBUTE ".sha256"') == len(plain.KINDS)
    assert 'DATATYPE  "/.MatrixRealDouble3x5"' in text
    assert ", ".join(map(str, plain.sample("VectorInt")[:3])) in text
