"""This module writes and checks the root attributes, which bind a store to its mathematics."""

from typing import Any

from extforge.errors import StoreError
from extforge.modules.base import SteenrodModule
from extforge.modules.parsing import algebra_of, build_module
from extforge.modules.spec import ModuleSpec, encodable, quote
from extforge.store.checkpoint import (
    BINDING_ATTRIBUTES,
    LABEL_ATTRIBUTE,
    STEM_OFFSET_ATTRIBUTE,
    VARIANT_VERSION,
    VERSION_ATTRIBUTE,
)
from extforge.store.keys import DEFAULT_STEM_OFFSET
from extforge.store.metadata import METADATA
from extforge.store.shards import SIDE
from extforge.store.snapshot import Snapshot, damage, read_attributes


def _algebra(spec: ModuleSpec) -> dict[str, Any]:
    family = 0 if spec.basis == "adem" else 0x8000 if algebra_of(spec).is_whole else 0x8001
    return {
        "algebra_magic": spec.prime << 16 | family,
        "prime": spec.prime,
        "algebra_prefix": spec.basis,
    }


def root_attributes(spec: ModuleSpec, module: SteenrodModule) -> dict[str, Any]:
    """Return the root attributes of a new store for a module."""
    offset = max(DEFAULT_STEM_OFFSET, -(module.bottom // SIDE) * SIDE)
    labels: dict[str, Any] = {"module_spec": spec.fields, LABEL_ATTRIBUTE: spec.name}
    labels |= {VERSION_ATTRIBUTE: VARIANT_VERSION} if spec.is_unstable or spec.is_motivic else {}
    return _algebra(spec) | labels | {STEM_OFFSET_ATTRIBUTE: offset}


def stored_spec(snapshot: Snapshot) -> ModuleSpec:
    """Return the module that a store was made for, or raise if it records none."""
    attributes = snapshot.attributes
    if not isinstance(attributes.get("module_spec"), dict):
        raise StoreError(f"{snapshot.files.name} holds no resolution: it records no module")
    name = encodable(str(attributes.get(LABEL_ATTRIBUTE, snapshot.files.name)))
    return ModuleSpec(name, attributes["module_spec"], attributes.get("algebra_prefix", "milnor"))


def _spell_algebra(spec: ModuleSpec) -> str:
    profile = "" if algebra_of(spec).is_whole else f", over {algebra_of(spec)}"
    magic = _algebra(spec)["algebra_magic"]
    return f"p = {spec.prime}, {spec.basis} basis{profile} (algebra_magic {magic})"


def check_root(snapshot: Snapshot) -> None:
    """Refuse a store whose root file names other mathematics than its checkpoint does."""
    found = read_attributes(snapshot.files, METADATA)
    for name, what in BINDING_ATTRIBUTES.items():
        listed = snapshot.attributes.get(name)
        if found.get(name, listed) != listed:
            problem = f"it names a different {what}, with {name} {quote(found[name])}"
            raise damage(
                snapshot.files, METADATA, f"{problem} where the checkpoint has {quote(listed)}"
            )


def check_binding(snapshot: Snapshot, spec: ModuleSpec) -> None:
    """Refuse to reopen a store with other mathematics than it was made with."""
    stored, store = stored_spec(snapshot), snapshot.files.name
    if (_algebra(stored), algebra_of(stored)) != (_algebra(spec), algebra_of(spec)):
        raise StoreError(
            f"{store} was made with a different algebra: it has {_spell_algebra(stored)}, "
            f"but {spec.name} has {_spell_algebra(spec)}"
        )
    if stored.is_motivic != spec.is_motivic:
        held, hint = ("a motivic", "give") if stored.is_motivic else ("a classical", "leave out")
        raise StoreError(
            f"{store} holds {held} resolution; {hint} --motivic, or name another store"
        )
    if stored.is_unstable != spec.is_unstable:
        held, hint = ("an unstable", "give") if stored.is_unstable else ("a stable", "leave out")
        raise StoreError(
            f"{store} holds {held} resolution; {hint} --unstable, or name another store"
        )
    if build_module(stored).identity() == build_module(spec).identity():
        return
    raise StoreError(
        f"{store} was made for a different complex: it has {stored.name} = {quote(stored.fields)}, "
        f"but was opened with {spec.name} = {quote(spec.fields)}"
    )
