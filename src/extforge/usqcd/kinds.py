"""This module has the convention's kinds of object, and the form that a value takes as one.

A lattice object has a value at each site of a grid. A serial object is a single value.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from extforge.errors import ExtforgeError

Array = NDArray[Any]
Shape = tuple[int, ...]
Nesting = tuple[Shape, ...]
"""A nesting lists the extents of nested array types, outermost first."""

MAX_ELEMENT_BYTES = (1 << 31) - 1
"""This is NumPy's limit on a type. A vector or matrix is a single element."""


class Refusal(ExtforgeError):
    """A refusal is the cause of an error, to which a reader or writer adds the file and object."""


class Kind(NamedTuple):
    """A kind is a pattern of nested arrays around a leaf: `string`, `int`, `real` or `complex`."""

    leaf: str
    nesting: tuple[tuple[int | str, ...], ...] = ()
    """A letter stands for any extent, and for the same one wherever it occurs."""

    def __str__(self) -> str:
        return spell_type(self.leaf, self.nesting)


_SERIAL_ONLY = {
    "String": Kind("string"),
    "VectorInt": Kind("int", (("M",),)),
    "VectorReal": Kind("real", (("M",),)),
    "VectorComplex": Kind("complex", (("M",),)),
    "MatrixReal": Kind("real", (("N", "M"),)),
    "MatrixComplex": Kind("complex", (("N", "M"),)),
}
_EITHER = {
    "Real": Kind("real"),
    "Complex": Kind("complex"),
    "ColorVector": Kind("complex", (("N",),)),
    "ColorMatrix": Kind("complex", (("N", "N"),)),
    "DiracFermion": Kind("complex", ((4,), ("N",))),
    "DiracPropagator": Kind("complex", ((4, 4), ("N", "N"))),
}
LATTICE_KINDS = {f"Lattice{name}": kind for name, kind in ({"Int": Kind("int")} | _EITHER).items()}
KINDS = _SERIAL_ONLY | _EITHER | LATTICE_KINDS

_LEAVES = {"b": "int", "i": "int", "u": "int", "f": "real", "c": "complex"}
_WIDENING = ("int", "real", "complex")


def spell_type(leaf: str, nesting: tuple[tuple[int | str, ...], ...]) -> str:
    """Return a type in words, such as `array [3, 3] of complex`."""
    return "".join(f"array [{', '.join(map(str, level))}] of " for level in nesting) + leaf


class Form(NamedTuple):
    """A form is a kind with its precision and extents: the type of a serial value or of a site."""

    kind: str
    width: int
    """An int, a real or either part of a complex number has this many bytes; a string has 1."""
    shape: Shape
    """This is the shape of the numbers in it, or of a string's bytes."""

    @property
    def leaf(self) -> str:
        """The leaf is the type within all the arrays."""
        return KINDS[self.kind].leaf

    @property
    def is_lattice(self) -> bool:
        """A lattice form is the type of one site, and any other that of a whole object."""
        return self.kind in LATTICE_KINDS

    @property
    def nesting(self) -> Nesting:
        """The nesting is the shape, grouped into the kind's array types."""
        extents = iter(self.shape)
        return tuple(tuple(next(extents) for _ in level) for level in KINDS[self.kind].nesting)

    @property
    def scalar(self) -> np.dtype[Any]:
        """The scalar type is in this machine's byte order. A complex number is two scalars."""
        return np.dtype({"string": "u", "int": "i"}.get(self.leaf, "f") + str(self.width))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype is that of the arrays that a reader gives."""
        return np.dtype(f"c{2 * self.width}") if self.leaf == "complex" else self.scalar

    @property
    def size(self) -> int:
        """The size is the number of bytes in one value."""
        return self.dtype.itemsize * math.prod(self.shape)

    def scalars(self, values: Array) -> Array:
        """Return values of this form as one row of scalars, copied only if they are scattered."""
        return np.ascontiguousarray(values).reshape(-1).view(self.scalar)


def check_kind(kind: object) -> str:
    """Return `kind` if the convention has a kind of that name, and refuse otherwise."""
    if not isinstance(kind, str) or kind not in KINDS:
        raise Refusal(f"{kind!r:.60} is no kind of the USQCD convention")
    return kind


def _fits(kind: Kind, shape: Shape) -> bool:
    pattern = [extent for level in kind.nesting for extent in level]
    letters = {4: 4} | {a: b for a, b in zip(pattern, shape, strict=False) if isinstance(a, str)}
    return shape == tuple(letters.get(extent) for extent in pattern)


def stored_form(kind: str, leaf: str, width: int, nesting: Nesting) -> Form:
    """Return the form of a datatype with this structure. Refuse unless it fits the kind."""
    numbers = tuple(extent for level in nesting for extent in level)
    form = Form(kind, 1, (width,)) if leaf == "string" else Form(kind, width, numbers)
    if leaf != form.leaf or not _fits(KINDS[kind], numbers) or nesting != form.nesting:
        raise Refusal(f"a {kind} is {KINDS[kind]}, but its datatype is {spell_type(leaf, nesting)}")
    return form


def _usual_kind(leaf: str, axes: int, is_lattice: bool) -> str:
    prefixes = ["Lattice"] if is_lattice else ["", "Vector", "Matrix"]
    kind = prefixes[axes] + leaf.title() if axes < len(prefixes) else ""
    if kind not in KINDS:
        what = f"{leaf}s with {axes} axes" if axes else f"a single {leaf}"
        raise Refusal(f"no kind is implied by {what}{' at each site' * is_lattice}; give `kind`")
    return kind


def _text(value: str) -> tuple[Form, Array]:
    if "\0" in value:
        raise Refusal("a String cannot hold a NUL")
    try:
        data = value.encode(errors="surrogateescape") + b"\0"
    except UnicodeError as error:
        raise Refusal(f"the text has no UTF-8 form: {error}") from error
    return Form("String", 1, (len(data),)), np.frombuffer(data, np.uint8)


def _numbers(value: object, kind: str | None, width: int, box: Shape | None) -> tuple[Form, Array]:
    try:
        values = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise Refusal(f"the value is no array of numbers: {error}") from error
    if values.dtype.kind not in _LEAVES:
        raise Refusal(f"no kind holds a {type(value).__name__} with the type {values.dtype}")
    sites = box or ()
    if values.shape[: len(sites)] != sites:
        raise Refusal(f"the value has the shape {values.shape}, but this rank's box is {sites}")
    leaf, shape = _LEAVES[values.dtype.kind], values.shape[len(sites) :]
    if 0 in shape:
        raise Refusal("there is no empty vector or matrix")
    kind = kind or _usual_kind(leaf, len(shape), box is not None)
    form = Form(kind, 4 if KINDS[kind].leaf == "int" else width, shape)
    if form.leaf not in _WIDENING[_WIDENING.index(leaf) :] or not _fits(KINDS[kind], shape):
        raise Refusal(f"a {kind} is {KINDS[kind]}, but the value is {leaf} of the shape {shape}")
    if form.leaf == "int" and not np.can_cast(values.dtype, np.int32):
        for extreme in map(int, (values.min(initial=0), values.max(initial=0))):
            if not -(1 << 31) <= extreme < 1 << 31:
                raise Refusal(f"{extreme} does not fit the 32 bits of an int")
    return form, values


def form_of(value: object, kind: str | None, width: int, box: Shape | None) -> tuple[Form, Array]:
    """Return a value's form, and the value as an array of it. `box` is None for a serial value."""
    if kind is not None and (check_kind(kind) in LATTICE_KINDS) != (box is not None):
        raise Refusal(f"a {kind} {'needs a' if box is None else 'takes no'} `lattice`")
    if isinstance(value, str) and kind in (None, "String") and box is None:
        form, values = _text(value)
    else:
        form, values = _numbers(value, kind, width, box)
    if form.size > MAX_ELEMENT_BYTES:
        raise Refusal(f"the {form.kind} takes {form.size} bytes; the limit is {MAX_ELEMENT_BYTES}")
    try:
        with np.errstate(over="raise"):
            return form, values.astype(form.dtype, copy=False)
    except FloatingPointError as error:
        raise Refusal(f"a number is too large for a real of {width} bytes") from error


def value_of(form: Form, values: Array) -> Any:
    """Return what a reader gives for these values: text, a Python number, or the array."""
    if form.leaf == "string":
        return values.tobytes().partition(b"\0")[0].decode(errors="surrogateescape")
    return values if values.ndim else values.item()
