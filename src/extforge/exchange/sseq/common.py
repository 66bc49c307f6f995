"""This module has what sseq's two kinds of save share: algebras, differentials and folders."""

import logging
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from extforge.degrees import Bidegree
from extforge.errors import FormatError
from extforge.exchange.base import Place
from extforge.linalg.packing import packed_words
from extforge.modules.parsing import build_module
from extforge.modules.spec import MAX_PRIME, ModuleSpec
from extforge.records.payloads import Payloads
from extforge.resolution.generators import Generators
from extforge.store.keys import (
    BidegreeKey,
    BidegreeKind,
    GeneratorKey,
    GeneratorKind,
    Group,
    RecordKey,
)
from extforge.store.metadata import METADATA

NASSAU, CLASSICAL = BidegreeKind.NASSAU_DIFFERENTIAL, BidegreeKind.DIFFERENTIAL
MAP_KINDS = (
    BidegreeKind.CHAIN_MAP,
    BidegreeKind.CHAIN_HOMOTOPY,
    GeneratorKind.SECONDARY_COMPOSITE,
    BidegreeKind.SECONDARY_HOMOTOPY,
)
RECOMPUTED = "extforge computes what it needs of these"
UNSTABLE = "this is an unstable resolution, and extforge has only stable ones"
_COFIBRE = (
    "sseq resolves a cofibre as a chain complex that it does not save, and extforge as a module "
    "with a map, so the basis cannot be kept; compute it anew with extforge resolve"
)

_FAMILIES = {0: "adem", 0x8000: "milnor", 0x8001: "milnor"}
_UNSTABLE_ADEM, _WITH_PROFILE = 1, 0x8001
_log = logging.getLogger("extforge")


class Algebra(NamedTuple):
    """An algebra is known by sseq's magic number: 65536 times the prime, plus its kind's code."""

    magic: int

    @property
    def prime(self) -> int:
        """The prime is the magic's upper half."""
        return self.magic >> 16

    @property
    def basis(self) -> str:
        """The basis is `adem`, `milnor` or `unstable adem`."""
        return _FAMILIES.get(self.magic & 0xFFFF, "unstable adem")

    @property
    def has_profile(self) -> bool:
        """A sub-Hopf algebra has a profile, though the magic does not say which."""
        return self.magic & 0xFFFF == _WITH_PROFILE

    def facts(self) -> dict[str, object]:
        """Describe the algebra for `inspect`."""
        return {"prime": self.prime, "basis": self.basis, "profile": self.has_profile}

    def require_stable(self, place: Place) -> None:
        """Raise if the magic shows that the resolution is unstable."""
        if self.magic & 0xFFFF == _UNSTABLE_ADEM:
            raise place.error(UNSTABLE)


def read_algebra(magic: int, place: Place) -> Algebra:
    """Return the algebra that a magic names, or raise an error at `place`."""
    prime = magic >> 16
    is_prime = 2 <= prime <= MAX_PRIME and all(prime % divisor for divisor in range(2, prime))
    if not is_prime or magic & 0xFFFF not in (*_FAMILIES, _UNSTABLE_ADEM):
        raise place.error(f"{magic:#010x} is not the magic of an algebra")
    return Algebra(magic)


def count_entries(folder: Path) -> int:
    """Count a folder's entries other than Zarr's metadata. There may be hundreds of thousands."""
    with os.scandir(folder) as entries:
        return sum(entry.name != METADATA for entry in entries)


def count_size(kind: str) -> int:
    """Return the bytes that begin a differential: the number of generators, and the lengths."""
    return 16 if kind == NASSAU else 24


def _counts(kind: str, body: bytes) -> list[int]:
    return [int.from_bytes(body[at : at + 8], "little") for at in range(0, count_size(kind), 8)]


def differential_size(kind: str, prime: int, body: bytes) -> int:
    """Return the size in bytes that the beginning of a differential promises."""
    count, *lengths = _counts(kind, body)
    return count_size(kind) + 8 * count * sum(packed_words(prime, length) for length in lengths)


def decode_differential(kind: str, prime: int, s: int, body: bytes, place: Place) -> Generators:
    """Return the generators in a differential's payload, once its counts are checked."""
    if len(body) != (size := differential_size(kind, prime, body)):
        raise place.error(f"the differential has {len(body)} bytes, where its counts give {size}")
    count, *lengths = _counts(kind, body)
    if s > 0 and any(lengths[1:]):
        raise place.error(f"what is resolved has a term in filtration {s}. {_COFIBRE}")
    if s == 0 and lengths[0]:
        raise place.error(f"d in filtration 0 has length {lengths[0]}, but must have none")
    if count > sum(lengths):
        raise place.error(f"{count} vectors of length {sum(lengths)} cannot be independent")
    if max(lengths) >> 40:
        raise place.error(f"the length {max(lengths)} is past any resolution's")
    return Payloads(prime, kind == NASSAU).decode(s, body)


def nassau_origin(spec: ModuleSpec, path: Path) -> int:
    """Return the true degree of a Nassau save's degree 0. That resolver ignores `shift`."""
    bottom = build_module(spec).bottom
    if bottom < spec.shift:
        raise FormatError(
            path,
            None,
            f"sseq's Nassau algorithm drops the classes in negative degrees, and {spec.name} has "
            'some in "gens", so this is a resolution of another module',
        )
    if bottom:
        _log.info("sseq's degree 0 is taken as %d, the bottom degree of %s", bottom, spec.name)
    return bottom


def record_key(kind: str, names: tuple[str, ...], at: Bidegree, *idx: int) -> RecordKey:
    """Return the key that a store has for a record of a map."""
    if idx:
        return GeneratorKey(GeneratorKind(kind), at.n, at.s, idx[0], Group(names))
    return BidegreeKey(BidegreeKind(kind), at.n, at.s, Group(names))


class Node(NamedTuple):
    """A node is the folder of one kind of data."""

    path: Path
    kind: str
    names: tuple[str, ...]
    """The resolution has no name, a map has one, and a homotopy its maps' as they are applied."""


def _named_folders(top: Path, folders: Collection[str]) -> Iterator[tuple[str, Path]]:
    """Yield each folder of data with its map's name. A name with a slash lies in nested folders."""

    def refuse(error: OSError) -> None:
        raise error

    for parent, children, _ in os.walk(top, onerror=refuse) if top.is_dir() else ():
        children.sort()
        if name := "/".join(Path(parent).relative_to(top).parts):
            yield from ((name, Path(parent, child)) for child in children if child in folders)
            children[:] = [child for child in children if child not in folders]


def find_nodes(root: Path, kinds: dict[str, str], homotopies: str, separator: str) -> list[Node]:
    """List a save's folders of data. `kinds` gives the kind for each name of a folder."""
    nodes = [Node(root / name, kind, ()) for name, kind in kinds.items() if (root / name).is_dir()]
    products = list(_named_folders(root / "products", kinds))
    nodes += [Node(path, kinds[path.name], (name,)) for name, path in products]
    maps = {name for name, _ in products}
    for name, path in _named_folders(root / homotopies, kinds):
        cuts = (at for at in range(len(name)) if name.startswith(separator, at))
        pairs = [(name[:at], name[at + len(separator) :]) for at in cuts]
        # The first map is saved beside the homotopy; the second may be saved with its own source.
        pair = max(pairs, key=lambda p: (p[0] in maps, p[1] in maps), default=(name, name))
        nodes.append(Node(path, kinds[path.name], pair))
    return nodes


def damage_line(what: str, errors: list[FormatError]) -> list[str]:
    """Return one line for `skipped` that stands for all these errors, or none if there are none."""
    more = f" (and {len(errors) - 1} more)" * (len(errors) > 1)
    return [f"{what}: {error}{more}" for error in errors[:1]]
