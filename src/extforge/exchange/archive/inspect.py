"""This module lists all objects of an HDF5 file, and verifies them in bounded memory."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from extforge.errors import FormatError
from extforge.progress import ProgressCallback
from extforge.usqcd.entries import DATASET, SHA256, TIME, ObjectInfo
from extforge.usqcd.handle import spell_object
from extforge.usqcd.kinds import spell_type
from extforge.usqcd.lattice import ALONE, Box
from extforge.usqcd.reader import Reader, ReadPlan, check_time

_OTHERS_NAMED = 3


def _spell_time(microseconds: int) -> str:
    try:
        return f"{datetime.fromtimestamp(microseconds // 10**6, UTC):%Y-%m-%dT%H:%M:%SZ}"
    except (ValueError, OverflowError, OSError):
        return str(microseconds)


def _row(name: str, entry: ObjectInfo | None) -> dict[str, Any]:
    row = {"path": name, "kind": entry.kind if entry else "Link"}
    row |= dict.fromkeys(("geometry", "type", "time", "sha256"), "")
    if entry is not None and entry.category == DATASET:
        leaf, width, nesting, _ = entry.structure
        if leaf in ("real", "complex"):
            leaf = f"{'double' if width == 8 else 'float'} {leaf}"
        row["geometry"] = "x".join(map(str, entry.extents)) or "scalar"
        row["type"] = spell_type(leaf, nesting)
        if entry.attributes:
            row["time"] = _spell_time(entry.attribute(TIME))
            row["sha256"] = entry.attribute(SHA256).hex()
    return row


class Inspector(Reader):
    """An inspector is a reader that goes through a whole file and reports its progress."""

    def __init__(self, path: Path, advance: ProgressCallback) -> None:
        super().__init__(path)
        self.size, self._advance, self._done = self._file.size, advance, 0

    def _count(self, read: int) -> None:
        self._done += read
        self._advance(min(self._done, self.size), self.size)

    def _verify(self, name: str, entry: ObjectInfo) -> None:
        with self._explained(name):
            form = entry.form(None)
            check_time(entry, True)
        self._status(
            ReadPlan(name, entry, form, Box.whole(entry.extents)), ALONE, None, True, self._count
        )

    def rows(self) -> list[dict[str, Any]]:
        """Describe each object, and verify each dataset that has an attribute of the convention."""
        rows, errors = [], dict[str, FormatError]()
        for name, entry in self._file.walk(self._explained):
            self._count(0)
            try:
                if entry is not None and entry.attributes:
                    self._verify(name, entry)
                rows.append(_row(name, entry))
            except FormatError as error:
                errors[name] = error
        if errors:
            (_, first), *others = errors.items()
            names = ", ".join(spell_object(name) for name, _ in others[:_OTHERS_NAMED])
            more = f"; {len(others)} more cannot be read, such as {names}" if others else ""
            raise FormatError(self.path, first.within, first.cause + more)
        plain = [row["path"] for row in rows if row["kind"] == DATASET]
        if plain and not any(row["sha256"] for row in rows):
            cause = "it has no attribute .kind, and the file has no object in the USQCD conventions"
            raise FormatError(self.path, spell_object(plain[0]), cause)
        return rows[1:]
