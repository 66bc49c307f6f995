"""What a store holds, and where: kinds, groups and keys."""

import operator
import re
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from urllib.parse import unquote

from extforge.errors import StoreError

DEFAULT_STEM_OFFSET = 1024
MAX_INDEX = 1 << 21
"""The bound on |n|, s and idx."""
MAX_NAME_LENGTH = 120


class BidegreeKind(StrEnum):
    KERNEL = "kernel"
    DIFFERENTIAL = "differential"
    AUGMENTATION_QI = "augmentation_qi"
    NASSAU_DIFFERENTIAL = "nassau_differential"
    CHAIN_MAP = "chain_map"
    CHAIN_HOMOTOPY = "chain_homotopy"
    SECONDARY_HOMOTOPY = "secondary_homotopy"
    # Not sseq's: `resolve` keeps its own notes in these, and may discard them.
    PARTIAL_DIFFERENTIAL = "partial_differential"
    RUN_LOG = "run_log"


class GeneratorKind(StrEnum):
    SECONDARY_COMPOSITE = "secondary_composite"
    SECONDARY_INTERMEDIATE = "secondary_intermediate"


class StreamKind(StrEnum):
    RES_QI = "res_qi"
    NASSAU_QI = "nassau_qi"
    QUOTIENT_QI = "quotient_qi"


SHARD_KINDS = frozenset({*BidegreeKind, *GeneratorKind})

# Capitals are escaped for disks that ignore case, and an underscore wherever it could join the
# two that part a homotopy's names.
_ESCAPED = re.compile(r"[^a-z0-9_-]|\A_|_\Z|_(?=_)|(?<=_)_")


@lru_cache(maxsize=1 << 12)
def _escape(name: str) -> str:
    def escape(match: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))

    escaped = _ESCAPED.sub(escape, name)
    if len(escaped) > MAX_NAME_LENGTH:
        raise StoreError(
            f"the name {name[:40]!r}… takes {len(escaped)} characters on disk; "
            f"the limit is {MAX_NAME_LENGTH}"
        )
    return escaped


@dataclass(frozen=True, slots=True)
class Group:
    """Whose records these are: the resolution's (no names), a map's (one) or a homotopy's (two)."""

    names: tuple[str, ...] = ()

    @staticmethod
    def product(name: str) -> "Group":
        return Group((name,))

    @staticmethod
    def homotopy(left: str, right: str) -> "Group":
        return Group((left, right))

    @staticmethod
    def at(path: str) -> "Group":
        names = path.partition("/")[2].split("__") if path else []
        return Group(tuple(unquote(name, errors="surrogatepass") for name in names))

    @property
    def is_saved(self) -> bool:
        """Nothing is saved for a map whose name is empty."""
        return all(self.names)

    @property
    def prefix(self) -> str:
        if not self.names:
            return ""
        parent = "products" if len(self.names) == 1 else "homotopies"
        return f"{parent}/{'__'.join(map(_escape, self.names))}/"


ROOT = Group()


def _check(key: object, kind: object, kinds: type[StrEnum], n: int, *counts: int) -> None:
    if not isinstance(kind, kinds):
        raise TypeError(f"a {type(key).__name__} takes a {kinds.__name__}, not {kind!r}")
    indices = [abs(operator.index(n)), *map(operator.index, counts)]
    if min(indices) < 0 or max(indices) >= MAX_INDEX:
        raise StoreError(
            f"{key} is past the limits: |n|, s and idx must be below {MAX_INDEX}, "
            "and only n may be negative"
        )


@dataclass(frozen=True, slots=True)
class BidegreeKey:
    kind: BidegreeKind
    n: int
    s: int
    group: Group = ROOT

    def __post_init__(self) -> None:
        _check(self, self.kind, BidegreeKind, self.n, self.s)
        if not isinstance(self.group, Group):
            raise TypeError(f"{self.kind} has one record for each bidegree, and takes no index")


@dataclass(frozen=True, slots=True)
class GeneratorKey:
    kind: GeneratorKind
    n: int
    s: int
    idx: int
    group: Group = ROOT

    def __post_init__(self) -> None:
        _check(self, self.kind, GeneratorKind, self.n, self.s, self.idx)


RecordKey = BidegreeKey | GeneratorKey


@dataclass(frozen=True, slots=True)
class StreamKey:
    kind: StreamKind
    n: int
    s: int
    profile: tuple[int, ...] = ()
    """For `quotient_qi` alone: the subalgebra that was divided out."""

    def __post_init__(self) -> None:
        _check(self, self.kind, StreamKind, self.n, self.s, *self.profile)
        if self.profile and self.kind is not StreamKind.QUOTIENT_QI:
            raise TypeError(f"{self.kind} is not keyed by a profile")

    @property
    def path(self) -> str:
        return "_".join([f"qi/n{self.n:d}_s{self.s:d}/{self.kind}", *map(str, self.profile)])

    @staticmethod
    def at(path: str) -> "StreamKey":
        match = re.fullmatch(r"qi/n(-?\d+)_s(\d+)/([a-z]+_qi)((?:_\d+)*)", path)
        if match is None:
            raise StoreError(f"{path} is not the path of a stream")
        profile = tuple(map(int, match[4].split("_")[1:]))
        return StreamKey(StreamKind(match[3]), int(match[1]), int(match[2]), profile)
