"""The names in an archive of a store."""

VERSION = 1
VERSION_KEY = "archive_version"

MANIFEST = "/extforge"
MODULE = "/module"
DIMENSIONS = "/dimensions"
DIFFERENTIALS = "/differentials"
MATRICES = "/matrices"

UNKNOWN = -1
"""In place of a dimension that was not computed."""


def group_of(array: str) -> str:
    """That of an array of the store. The maps at its top are those that give d2."""
    return f"/{array}" if "/" in array else f"/d2/{array}"
