"""The spare notes copy what a checkpoint knows and the records do not: root attributes and notes.

They lie outside the checkpoint's folder, and are read only to rebuild a checkpoint that is lost.
"""

import json
from dataclasses import replace
from typing import Any

from extforge.store.checkpoint import Checkpoint
from extforge.store.codecs import fingerprint
from extforge.store.metadata import METADATA, Document, encode, group_document

SPARE = "extforge_notes"
SPARE_FILE = f"{SPARE}/{METADATA}"


def _document(text: str) -> Document:
    return group_document({"text": text, "fingerprint": fingerprint(text.encode(errors="replace"))})


def with_spare(checkpoint: Checkpoint) -> Checkpoint:
    """Return the checkpoint, listing a spare copy of its notes if it has any."""
    if not checkpoint.notes:
        return checkpoint
    fields = {"attributes": checkpoint.attributes, "notes": checkpoint.notes}
    document = _document(json.dumps(fields, separators=(",", ":")))
    return replace(checkpoint, arrays=checkpoint.arrays | {SPARE: document})


def spare_fields(document: Document) -> dict[str, Any] | None:
    """Return the `attributes` and `notes` in a spare copy, or None if it is damaged."""
    match document:
        case {"attributes": {"text": str(text)}} if encode(document) == encode(_document(text)):
            return dict(json.loads(text))
    return None
