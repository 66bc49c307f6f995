"""This module holds what a file says of an object, and checks that against the convention."""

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


class TypeStructure(NamedTuple):
    """A type's structure is its nested arrays, and the leaf type of `width` bytes within them."""

    leaf: str
    width: int
    nesting: Nesting
    order: str | None
    """It is `<` or `>` if the bytes are plain numbers in that order, which need no conversion."""


class ObjectInfo(NamedTuple):
    """An object's info describes a group, a committed type or a dataset, as plain data."""

    category: str
    attributes: dict[str, Any]
    """These are those of the convention's three that it has. A malformed one is a `Refusal`."""
    structure: TypeStructure = TypeStructure("", 0, (), None)
    extents: Shape = ()
    chunk: Shape | None = None
    offset: int | None = None
    """The data begins at this byte of the file, if it lies in one run."""
    obstacle: str | None = None
    """This says why the data cannot be read, if it cannot."""

    def attribute(self, name: str) -> Any:
        """Return an attribute, or None if it is absent. Raise `Refusal` if it is malformed."""
        value = self.attributes.get(name)
        if isinstance(value, Refusal):
            raise value
        return value

    @property
    def kind(self) -> str:
        """The kind is the one that the attribute names, or else the object's category."""
        stored = self.attribute(KIND)
        return self.category if stored is None else check_kind(stored)

    def form(self, kind: str | None) -> Form:
        """Return the form in which a dataset is read as `kind`, by default its own, or refuse."""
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
