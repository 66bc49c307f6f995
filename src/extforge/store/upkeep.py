"""Comparing a store's files with its checkpoint, and clearing what a killed job left."""

from collections.abc import Iterator

from extforge.store.checkpoint import CHECKPOINT, LABEL_ATTRIBUTE, Checkpoint
from extforge.store.files import Files
from extforge.store.keys import SHARD_KINDS
from extforge.store.metadata import Document, ancestors, encode
from extforge.store.snapshot import read_document

_OWN_FOLDERS = SHARD_KINDS | {"qi", "products", "homotopies"}


def describes(found: Document, listed: Document) -> bool:
    """Whether a metadata file is as listed, or differs only as a kill can leave it."""
    shape = found.get("shape")
    if "shape" in listed and isinstance(shape, list) and len(shape) == len(listed["shape"]):
        sizes = zip(shape, listed["shape"], strict=True)
        if all(
            isinstance(size, int) and size >= least and size.bit_count() == 1
            for size, least in sizes
        ):
            found = found | {"shape": listed["shape"]}
    attributes, label = found.get("attributes"), listed.get("attributes", {}).get(LABEL_ATTRIBUTE)
    if label is not None and isinstance(attributes, dict) and LABEL_ATTRIBUTE in attributes:
        found = found | {"attributes": attributes | {LABEL_ATTRIBUTE: label}}
    return encode(found) == encode(listed)


def wrong_metadata(files: Files, checkpoint: Checkpoint) -> Iterator[str]:
    """The wrong metadata files outside the streams."""
    for path, listed in checkpoint.documents().items():
        if not describes(read_document(files, path), listed):
            yield path


def tidy(files: Files, checkpoint: Checkpoint) -> None:
    """Make the folders and metadata those of the checkpoint. Files of the user's are left alone."""
    for path, document in checkpoint.documents().items():
        if files.read(path) != encode(document):
            files.write(path, encode(document))
    remove_unlisted(files, checkpoint)
    files.sync()


def remove_unlisted(files: Files, checkpoint: Checkpoint) -> None:
    listed = {*checkpoint.documents(), *checkpoint.shards, *checkpoint.streams}
    folders = {folder for path in listed for folder in ancestors(path)} - {CHECKPOINT}
    pending = [name for name in files.children("") if name in _OWN_FOLDERS]
    while pending:
        path = pending.pop()
        if path in folders:
            pending += [f"{path}/{name}" for name in files.children(path)]
        elif path not in listed:
            files.remove(path)
