"""This module compares a store's files with its checkpoint, and clears what a killed job left."""

from collections.abc import Iterator

from extforge.store.checkpoint import CHECKPOINT, LABEL_ATTRIBUTE, Checkpoint
from extforge.store.files import Files
from extforge.store.keys import SHARD_KINDS
from extforge.store.metadata import Document, ancestors, encode
from extforge.store.snapshot import read_document
from extforge.store.spare import SPARE, SPARE_FILE, spare_fields

OWN_FOLDERS = SHARD_KINDS | {"qi", "products", "homotopies", SPARE}


def describes(found: Document, listed: Document) -> bool:
    """Return whether a metadata file is as listed, or differs only as a kill can leave it."""
    shape = found.get("shape")
    if "shape" in listed and isinstance(shape, list) and len(shape) == len(listed["shape"]):
        sizes = zip(shape, listed["shape"], strict=True)
        if all(
            isinstance(size, int) and size >= least and size.bit_count() == 1
            for size, least in sizes
        ):
            found = found | {"shape": listed["shape"]}
            if shape != listed["shape"] and "dimension_names" not in listed:
                # An array that had none gets them when it grows.
                found.pop("dimension_names", None)
    attributes, label = found.get("attributes"), listed.get("attributes", {}).get(LABEL_ATTRIBUTE)
    if label is not None and isinstance(attributes, dict) and LABEL_ATTRIBUTE in attributes:
        found = found | {"attributes": attributes | {LABEL_ATTRIBUTE: label}}
    return encode(found) == encode(listed)


def wrong_metadata(files: Files, checkpoint: Checkpoint) -> Iterator[str]:
    """Yield the path of each wrong metadata file outside the streams."""
    for path, listed in checkpoint.documents().items():
        found = read_document(files, path)
        # The spare notes are written before the commit, so a kill may leave them ahead.
        if not (spare_fields(found) if path == SPARE_FILE else describes(found, listed)):
            yield path


def tidy(files: Files, checkpoint: Checkpoint) -> None:
    """Make the folders and metadata those of the checkpoint. Files of the user's are left alone."""
    for path, document in checkpoint.documents().items():
        if files.read(path) != encode(document):
            files.write(path, encode(document))
    remove_unlisted(files, checkpoint)
    files.sync()


def unlisted(files: Files, checkpoint: Checkpoint) -> Iterator[str]:
    """Yield the files and whole folders that the checkpoint does not list."""
    listed = {*checkpoint.documents(), *checkpoint.shards, *checkpoint.streams}
    folders = {folder for path in listed for folder in ancestors(path)} - {CHECKPOINT}
    pending = [name for name in files.children("") if name in OWN_FOLDERS]
    while pending:
        path = pending.pop()
        if path in folders:
            pending += [f"{path}/{name}" for name in files.children(path)]
        elif path not in listed:
            yield path


def remove_unlisted(files: Files, checkpoint: Checkpoint) -> None:
    """Remove what the checkpoint does not list from the store's own folders."""
    for path in unlisted(files, checkpoint):
        files.remove(path)
