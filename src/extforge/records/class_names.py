"""This module keeps the names that a user has given to classes, in a note of the checkpoint.

A name has its class's coordinates, and the hash of the record that gives them their meaning.
A motivic one has its weight after those.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from extforge.degrees import Bidegree
from extforge.errors import StoreError
from extforge.ext.classes import ExtClass
from extforge.ext.names import is_name
from extforge.ext.syntax import name_key
from extforge.records.saved import SavedResolution
from extforge.store.checkpoint import Checkpoint
from extforge.store.snapshot import Snapshot

NAMES_NOTE = "class_names"


def _record_hash(saved: SavedResolution, at: Bidegree) -> str | None:
    return saved.snapshot.fingerprint(saved.payloads.key(at))


def is_sound(note: Any) -> bool:
    """Tell whether a note from outside has the form of this one."""

    def is_entry(entry: Any) -> bool:
        match entry:
            case [int(), int(s), list(vector), str() | None] if s >= 0:
                return all(type(c) is int and 0 <= c < 256 for c in vector)
        return False

    return isinstance(note, dict) and all(is_name(k) and is_entry(v) for k, v in note.items())


def saved_names(saved: SavedResolution) -> dict[str, ExtClass]:
    """Return the user's names, but for any whose basis a forced repair has changed."""
    entries = saved.snapshot.checkpoint.notes.get(NAMES_NOTE, {}).items()
    return {
        name: ExtClass(
            saved.spec.prime,
            Bidegree(n=n, s=s),
            np.array(vector, np.int64),
            weight=next(iter(weight), None),
        )
        for name, (n, s, vector, record, *weight) in entries
        if _record_hash(saved, Bidegree(n=n, s=s)) == record
    }


def _is_same(x: ExtClass, y: ExtClass) -> bool:
    return (x.bidegree, x.vector.tolist(), x.weight) == (y.bidegree, y.vector.tolist(), y.weight)


def renamed(name: str, x: ExtClass | None, snapshot: Snapshot) -> Checkpoint | None:
    """Return the checkpoint in which a class has this name, or with None no class has.

    Return None if that is so already. Refuse a name that another class has.
    """
    saved, checkpoint = SavedResolution(snapshot), snapshot.checkpoint
    same = {k: y for k, y in saved_names(saved).items() if name_key(k) == name_key(name)}
    if x is not None and (others := [y for y in same.values() if not _is_same(x, y)]):
        raise StoreError(
            f'{snapshot.files.name} has the name "{name}" for another class, {others[0]}; use a '
            f"new name, or first run `extforge names` with --forget {name}"
        )
    if bool(same) == (x is not None):
        return None
    note = {k: v for k, v in checkpoint.notes.get(NAMES_NOTE, {}).items() if k not in same}
    if x is not None:
        at = x.bidegree
        note[name] = [at.n, at.s, x.vector.tolist(), _record_hash(saved, at)]
        note[name] += [] if x.weight is None else [x.weight]
    return replace(checkpoint, notes=checkpoint.notes | {NAMES_NOTE: note})
