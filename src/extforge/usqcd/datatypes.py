"""This module turns a form into an HDF5 datatype, and takes a stored datatype apart."""

from typing import Any

from h5py import h5t

from extforge.usqcd.entries import TypeStructure
from extforge.usqcd.kinds import Form, Nesting

_PARTS = (b"r", b"i")
_BUILT_FROM = {"DiracFermion": "ColorVector", "DiracPropagator": "ColorMatrix"}
_CLASSES = {h5t.INTEGER: "integer", h5t.FLOAT: "float", h5t.COMPOUND: "compound"}


def _leaf_type(leaf: str, width: int, order: str) -> Any:
    if leaf == "string":
        text = h5t.C_S1.copy()
        text.set_size(width)
        return text
    if leaf == "complex":
        pair = h5t.create(h5t.COMPOUND, 2 * width)
        for place, name in enumerate(_PARTS):
            pair.insert(name, place * width, _leaf_type("real", width, order))
        return pair
    family = "STD_I" if leaf == "int" else "IEEE_F"
    return getattr(h5t, f"{family}{8 * width}{'BE' if order == '>' else 'LE'}")


def _nested(datatype: Any, nesting: Nesting) -> Any:
    for level in reversed(nesting):
        datatype = h5t.array_create(datatype, level)
    return datatype


def datatype_of(form: Form, order: str = ">") -> Any:
    """Return the HDF5 datatype of a form, in a byte order."""
    width = form.size if form.leaf == "string" else form.width
    return _nested(_leaf_type(form.leaf, width, order), form.nesting)


def committed_types(form: Form) -> dict[str, Form]:
    """Return by name the types that a file commits for a form: its parts first, its own last."""
    kind, types = form.kind.removeprefix("Lattice"), dict[str, Form]()
    if kind in _BUILT_FROM:
        types = committed_types(Form(_BUILT_FROM[kind], form.width, form.nesting[-1]))
    elif form.leaf == "complex" and form.shape:
        types = committed_types(Form("Complex", form.width, ()))
    elif form.leaf != "complex" and not form.nesting:
        return types
    precision = "" if form.leaf == "int" else "Double" if form.width == 8 else "Float"
    sizes = form.shape if kind.startswith("Matrix") else form.shape[-1:]
    return types | {f".{kind}{precision}{'x'.join(map(str, sizes))}": form}


def _leaf_of(datatype: Any) -> tuple[str, int]:
    family, size = datatype.get_class(), datatype.get_size()
    if family == h5t.STRING:
        return "variable-length string" if datatype.is_variable_str() else "string", size
    if (family, size) == (h5t.INTEGER, 4):
        return "int", size
    if family == h5t.FLOAT and size in (4, 8):
        return "real", size
    if family == h5t.COMPOUND and datatype.get_nmembers() == 2:
        parts = {datatype.get_member_name(i): _leaf_of(datatype.get_member_type(i)) for i in (0, 1)}
        if parts == dict.fromkeys(_PARTS, ("real", size / 2)):
            return "complex", size // 2
    return f"{_CLASSES.get(family, 'foreign type')} of {size} bytes", size


def structure_of(datatype: Any) -> TypeStructure:
    """Return the array extents and the innermost type of an HDF5 datatype."""
    nesting: list[tuple[int, ...]] = []
    while datatype.get_class() == h5t.ARRAY:
        nesting.append(datatype.get_array_dims())
        datatype = datatype.get_super()
    leaf, width = _leaf_of(datatype)
    order = ">" if leaf == "string" else None
    if leaf in ("int", "real", "complex"):
        order = next((sign for sign in "><" if datatype == _leaf_type(leaf, width, sign)), None)
    return TypeStructure(leaf, width, tuple(nesting), order)
