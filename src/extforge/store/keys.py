"""A key names a record or a stream of a store, by its kind, its place and its group."""

import operator
import re
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from urllib.parse import unquote

from extforge.errors import StoreError

DEFAULT_STEM_OFFSET = 1024
MAX_INDEX = 1 << 21
"""|n|, s and idx are below this."""
MAX_NAME_LENGTH = 120


class BidegreeKind(StrEnum):
    """These are the kinds of record of which a bidegree has one. Each is an array of the store."""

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
    """These are the kinds of record of which each generator has one."""

    SECONDARY_COMPOSITE = "secondary_composite"
    SECONDARY_INTERMEDIATE = "secondary_intermediate"


class StreamKind(StrEnum):
    """These are the kinds of stream. Each holds a quasi-inverse of the differential.

    `RES_QI` is a matrix, `QUOTIENT_QI` is one for the quotient by a subalgebra, and `NASSAU_QI` is
    a list of commands that go through that subalgebra's signatures.
    """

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
    """A group says whose records these are: the resolution's, a map's or a homotopy's.

    They have no name, one and two. Any text of up to 120 characters, once escaped, is a name.

    Example:
        BidegreeKey(BidegreeKind.CHAIN_MAP, n=3, s=1, group=Group.product("h0"))
    """

    names: tuple[str, ...] = ()

    @staticmethod
    def product(name: str) -> "Group":
        """Return the group of the map with this name."""
        return Group((name,))

    @staticmethod
    def homotopy(left: str, right: str) -> "Group":
        """Return the group of the homotopy of the two maps with these names."""
        return Group((left, right))

    @staticmethod
    def at(path: str) -> "Group":
        """Return the group whose folder has this path in a store."""
        names = path.partition("/")[2].split("__") if path else []
        return Group(tuple(unquote(name, errors="surrogatepass") for name in names))

    @property
    def is_saved(self) -> bool:
        """Return whether its records are kept. They are not under an empty name."""
        return all(self.names)

    @property
    def prefix(self) -> str:
        """Return what comes before the kind in the path of each of its arrays."""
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
    """This key names the record of one kind at stem `n` and filtration `s`, in a group.

    Raises:
        TypeError: The kind is no `BidegreeKind`, or the group is no `Group`.
        StoreError: s is negative, or |n| or s is 2²¹ or more.

    Example:
        BidegreeKey(BidegreeKind.KERNEL, n=14, s=4)
    """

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
    """This key names the record of generator number `idx` at stem `n` and filtration `s`.

    Raises:
        TypeError: The kind is no `GeneratorKind`.
        StoreError: s or idx is negative, or |n|, s or idx is 2²¹ or more.

    Example:
        GeneratorKey(GeneratorKind.SECONDARY_COMPOSITE, n=14, s=4, idx=0)
    """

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
    """This key names the stream of one kind at stem `n` and filtration `s`.

    Raises:
        TypeError: The kind is no `StreamKind`, or has no use for a profile.
        StoreError: s is negative, or |n| or s is 2²¹ or more.

    Example:
        StreamKey(StreamKind.QUOTIENT_QI, n=14, s=4, profile=(2, 1))
    """

    kind: StreamKind
    n: int
    s: int
    profile: tuple[int, ...] = ()
    """Only `quotient_qi` has a profile: that of the subalgebra that was divided out."""

    def __post_init__(self) -> None:
        _check(self, self.kind, StreamKind, self.n, self.s, *self.profile)
        if self.profile and self.kind is not StreamKind.QUOTIENT_QI:
            raise TypeError(f"{self.kind} is not keyed by a profile")

    @property
    def path(self) -> str:
        """Return the path of the stream's folder in a store."""
        return "_".join([f"qi/n{self.n:d}_s{self.s:d}/{self.kind}", *map(str, self.profile)])

    @staticmethod
    def at(path: str) -> "StreamKey":
        """Return the key of the stream with this path, or raise StoreError."""
        match = re.fullmatch(r"qi/n(-?\d+)_s(\d+)/([a-z]+_qi)((?:_\d+)*)", path)
        if match is None:
            raise StoreError(f"{path} is not the path of a stream")
        profile = tuple(map(int, match[4].split("_")[1:]))
        return StreamKey(StreamKind(match[3]), int(match[1]), int(match[2]), profile)
