"""What a file says of an object, as plain data, and the convention's checks of that."""

from typing import Any, NamedTuple

from extforge.usqcd.kinds import (
    LATTICE_KINDS,
    MAX_ELEMENT_BYTES,
    Form,
    Nesting,
    Refusal,
    Shape,
    check_kind,
    stored_form,
)

KIND, TIME, SHA256 = ".kind", ".time", ".sha256"
GROUP, DATATYPE, DATASET = "Group", "DataType", "DataSet"


class Structure(NamedTuple):
    """Of a datatype."""

    leaf: str
    width: int
    nesting: Nesting
    order: str | None
    """`<` or `>` if its bytes are plain numbers in that order, and need no conversion."""


class Entry(NamedTuple):
    category: str
    attributes: dict[str, Any]
    """Those of the convention's three that it has. A malformed one is a `Refusal`."""
    structure: Structure = Structure("", 0, (), None)
    extents: Shape = ()
    chunk: Shape | None = None
    offset: int | None = None
    """Where the data begins, if it lies in one run."""
    obstacle: str | None = None
    """Why the data cannot be read."""

    def attribute(self, name: str) -> Any:
        value = self.attributes.get(name)
        if isinstance(value, Refusal):
            raise value
        return value

    @property
    def kind(self) -> str:
        stored = self.attribute(KIND)
        return self.category if stored is None else check_kind(stored)

    def form(self, kind: str | None) -> Form:
        """That in which it is read: as `kind`, or else as its own."""
        if self.category != DATASET:
            raise Refusal(f"it is a {self.category}, and not a dataset")
        if kind is None and KIND not in self.attributes:
            raise Refusal(f"it has no attribute {KIND}, so it is no USQCD object")
        kind = self.kind if kind is None else check_kind(kind)
        form = stored_form(kind, *self.structure[:3])
        if (kind in LATTICE_KINDS) != bool(self.extents):
            found = f"has the extents {self.extents}" if self.extents else "is scalar"
            raise Refusal(f"its dataspace {found}, which that of a {kind} cannot")
        if form.size > MAX_ELEMENT_BYTES:
            raise Refusal(f"its datatype takes {form.size} bytes; the limit is {MAX_ELEMENT_BYTES}")
        if self.obstacle is not None:
            raise Refusal(self.obstacle)
        return form
