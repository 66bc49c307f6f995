"""This module reads the stores of sseq's Zarr branch. Only those of Nassau's algorithm import."""

from collections.abc import Collection, Iterator
from pathlib import Path

from extforge.degrees import Bidegree
from extforge.errors import FormatError, ModuleError
from extforge.exchange.base import Facts, MapRecord, Place, Source
from extforge.exchange.inputs import reading
from extforge.exchange.sseq.arrays import ShardArray, ShardElement, read_metadata
from extforge.exchange.sseq.common import (
    CLASSICAL,
    MAP_KINDS,
    NASSAU,
    RECOMPUTED,
    Node,
    count_entries,
    damage_line,
    decode_differential,
    find_nodes,
    nassau_origin,
    read_algebra,
    record_key,
)
from extforge.modules.keys import unread_keys
from extforge.modules.lookup import recorded_spec
from extforge.modules.parsing import build_module
from extforge.modules.spec import ModuleSpec, quote
from extforge.progress import ProgressCallback
from extforge.resolution.generators import Generators
from extforge.store.checkpoint import LABEL_ATTRIBUTE
from extforge.store.keys import SHARD_KINDS, GeneratorKind
from extforge.store.metadata import METADATA

_FOLDERS = {str(kind): str(kind) for kind in sorted(SHARD_KINDS)}
_BITCODE = (
    "sseq's classical algorithm saves with the Rust crate bitcode, which is no stable format. "
    "Only stores of its Nassau algorithm, and the save directories of its releases, can be imported"
)


class _Store:
    """A store is the root attributes and the folders of one of sseq's Zarr groups."""

    def __init__(self, path: Path) -> None:
        self.path, attributes = path, read_metadata(path, "group").get("attributes")
        self.attributes = attributes if isinstance(attributes, dict) else {}
        magic = self.attributes.get("algebra_magic")
        if not isinstance(magic, int):
            cause = f"it is {quote(magic)} and no integer, so this Zarr group is no store of sseq's"
            raise self.place("algebra_magic").error(cause)
        self.algebra = read_algebra(magic, self.place("algebra_magic"))
        self.label = str(self.attributes.get(LABEL_ATTRIBUTE) or path.name)
        with reading(path):
            self.nodes = find_nodes(path, _FOLDERS, "homotopies", "__")
            self.streams = count_entries(path / "qi") if (path / "qi").is_dir() else 0

    def place(self, attribute: str) -> Place:
        return Place(self.path / METADATA, f'"{attribute}"')

    def node(self, kind: str) -> Node | None:
        """Return the resolution's own folder of a kind, if it has one."""
        return next((node for node in self.nodes if (node.kind, node.names) == (kind, ())), None)

    def spec(self) -> ModuleSpec | None:
        """Return the module. sseq records none for a unit that it resolves on the side."""
        fields = self.attributes.get("module_spec")
        if fields is None:
            return None
        if not isinstance(fields, dict):
            raise self.place("module_spec").error(f"{quote(fields)} is no JSON object")
        try:
            spec = recorded_spec(self.label, fields, self.algebra.basis)
            build_module(spec)
        except ModuleError as error:
            raise self.place("module_spec").error(str(error)) from error
        return spec

    def unread_streams(self) -> list[str]:
        return [f"the quasi-inverses of {self.streams} bidegrees: {RECOMPUTED}"] * bool(
            self.streams
        )


def _empty_line(array: ShardArray) -> list[str]:
    what = f"{len(array.empty)} shards that are empty, from an interrupted run"
    return [f"{what}, such as {path}" for path in array.empty[:1]]


def _has_records(node: Node) -> bool:
    """Tell whether an array has records or damage. sseq empties some arrays as it goes."""
    try:
        return any(ShardArray(node))
    except FormatError:
        return True


class ZarrSource(Source):
    """A Zarr source is a store that sseq's Nassau algorithm wrote."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._store = store = _Store(path)
        store.algebra.require_stable(store.place("algebra_magic"))
        if (node := store.node(NASSAU)) is None:
            if classical := store.node(CLASSICAL):
                raise FormatError(classical.path, None, _BITCODE)
            raise FormatError(path, None, "the store has no differentials")
        self.spec, self.algebra_magic = store.spec(), store.algebra.magic
        array, self._origin = ShardArray(node), 0
        self._elements = {element.at: element for element in array}
        self.skipped += _empty_line(array) + store.unread_streams()
        for key in unread_keys(self.spec) if self.spec else ():
            self.skipped.append(f'the key "{key}" of its module: it was resolved without that')
        for other in store.nodes:
            if other is not node and other.kind not in MAP_KINDS and _has_records(other):
                is_portable = other.kind == GeneratorKind.SECONDARY_INTERMEDIATE
                reason = RECOMPUTED if is_portable else "its encoding, bitcode, is not portable"
                self.skipped.append(f"{other.path.relative_to(path)}: {reason}")

    def bind(self, spec: ModuleSpec) -> None:
        """Take the module, and move sseq's degrees to the true ones."""
        self._origin = nassau_origin(self.spec or spec, self.path)
        self._elements = {at + Bidegree(n=self._origin, s=0): e for at, e in self._elements.items()}
        super().bind(spec)

    def bidegrees(self) -> Collection[Bidegree]:
        return self._elements.keys()

    def generators(self, at: Bidegree) -> Generators:
        element = self._elements[at]
        return decode_differential(
            NASSAU, self._store.algebra.prime, at.s, element.read(), element.place
        )

    def place(self, at: Bidegree) -> Place:
        element = self._elements.get(at)
        return Place(self.path) if element is None else element.place

    def _record(self, node: Node, element: ShardElement) -> MapRecord:
        at = element.at + Bidegree(n=self._origin, s=0)
        key = record_key(node.kind, node.names, at, *element.idx)
        return MapRecord(key, element.read(), element.place)

    def map_records(self) -> Iterator[MapRecord]:
        damaged: list[FormatError] = []
        for node in (node for node in self._store.nodes if node.kind in MAP_KINDS):
            # Once a part of a map is lost, little of what follows it can be used.
            try:
                array = ShardArray(node)
                self.skipped += _empty_line(array)
                yield from (self._record(node, element) for element in array)
            except FormatError as error:
                damaged.append(error)
        self.skipped += damage_line("the rest of a damaged map", damaged)


open_source = ZarrSource


def inspect(path: Path, advance: ProgressCallback) -> Facts:
    """Verify the CRC of every record in a store's shards, and list its arrays."""
    store = _Store(path)
    arrays = {node: ShardArray(node) for node in store.nodes}
    total, done, rows = sum(len(array.shards) for array in arrays.values()), 0, []
    places: set[Bidegree] = set()
    for node, array in arrays.items():
        sizes = []
        for shard in array.shards:
            elements = array.elements(shard)
            sizes += [len(element.read()) for element in elements]
            if node.kind in (NASSAU, CLASSICAL):
                places.update(element.at for element in elements)
            advance(done := done + 1, total)
        name = node.path.relative_to(path).as_posix()
        rows.append({"array": name, "records": len(sizes), "bytes": sum(sizes)})
    return {
        "format": "sseq Zarr store",
        "module": store.label if "module_spec" in store.attributes else None,
        **store.algebra.facts(),
        "portable": store.node(NASSAU) is not None,
        "bidegrees": len(places),
        "largest stem": max((at.n for at in places), default=None),
        "largest filtration": max((at.s for at in places), default=None),
        "verified": rows,
        "not read": [
            *store.unread_streams(),
            *(line for a in arrays.values() for line in _empty_line(a)),
        ],
    }
