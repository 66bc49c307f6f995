"""This module checks the options of a reader or writer, which have the convention's names."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

from extforge.errors import ExtforgeError
from extforge.usqcd.kinds import Refusal, Shape
from extforge.usqcd.lattice import Lattice, positive_extents

_log = logging.getLogger("extforge")

_CHOICES = {
    "method": ("posix", "phdf5", "mpiposix"),
    "precision": ("double", "float"),
    "chunk": ("contiguous", "natural"),
    "transfer": ("independent", "collective"),
    "sha256": ("check", "ignore"),
    "metadata": ("auto", "deferred"),
}
_RANGES = {
    "alignment": range(1, 1 << 40),
    "threshold": range(1 << 63),
    "istoreK": range(1, 1 << 15),
    "gpfsHints": range(1, 1 << 63),
}
_OF_A_CALL = ("precision", "chunk", "transfer", "sha256")


def _checked(name: str, value: Any) -> Any:
    if name in _RANGES:
        allowed = _RANGES[name]
        if value is None:
            return None
        if isinstance(value, Integral) and int(value) in allowed:
            return int(value)
        expected = f"an integer from {allowed[0]} to {allowed[-1]}"
    elif name == "chunk" and not isinstance(value, str):
        return positive_extents("the option chunk", value)
    elif isinstance(value, str) and value in _CHOICES[name]:
        return value
    else:
        expected = " or ".join(_CHOICES[name]) + " or a list of extents" * (name == "chunk")
    raise ExtforgeError(f"the option {name} must be {expected}, not {value!r:.60}")


@dataclass(frozen=True)
class Hdf5Options:
    """The options say how a file is read and written. docs/hdf5.md describes each."""

    method: str = "posix"
    precision: str = "double"
    chunk: str | Shape = "contiguous"
    transfer: str = "independent"
    sha256: str = "check"
    metadata: str = "auto"
    alignment: int | None = None
    threshold: int | None = None
    istoreK: int | None = None
    gpfsHints: int | None = None

    @staticmethod
    def of_file(given: Mapping[str, Any]) -> "Hdf5Options":
        """Check the options that a file is opened with, and fill in the defaults."""
        options = Hdf5Options()._with(
            given, tuple(field.name for field in fields(Hdf5Options)), "a file"
        )
        if options.threshold is not None and options.alignment is None:
            raise ExtforgeError("the option threshold needs the option alignment")
        return options

    def of_call(self, given: Mapping[str, Any]) -> "Hdf5Options":
        """Return these options with the changes that one read or write asks for."""
        return self._with(given, _OF_A_CALL, "one call") if given else self

    def _with(self, given: Mapping[str, Any], names: tuple[str, ...], owner: str) -> "Hdf5Options":
        for name in given.keys() - names:
            raise ExtforgeError(f"{name} is no option of {owner}; those are {', '.join(names)}")
        return replace(self, **{name: _checked(name, value) for name, value in given.items()})

    def announce(self) -> None:
        """Warn of an option that has no effect."""
        if self.gpfsHints is not None:
            _log.warning("gpfsHints has no effect: HDF5 no longer has the driver that took them")

    @property
    def is_parallel(self) -> bool:
        """A parallel method is one in which all ranks take part."""
        return self.method != "posix"

    @property
    def width(self) -> int:
        """The width is the number of bytes in a stored real."""
        return 8 if self.precision == "double" else 4

    def chunk_of(self, lattice: Lattice) -> Shape | None:
        """Return the extents of a lattice's chunks, or None if it is stored in one run."""
        extents = lattice.extents
        if self.chunk == "natural":
            return tuple(max(1, a // b) for a, b in zip(extents, lattice.grid, strict=True))
        if isinstance(self.chunk, str):
            return None
        if len(self.chunk) != len(extents) or any(map(int.__gt__, self.chunk, extents)):
            raise Refusal(f"the chunk {self.chunk} does not fit the lattice {extents}")
        return self.chunk
