"""This module names the objects in an archive of a store."""

VERSION = 1
VERSION_KEY = "archive_version"

MANIFEST = "/extforge"
MODULE = "/module"
DIMENSIONS = "/dimensions"
DIFFERENTIALS = "/differentials"
MATRICES = "/matrices"

UNKNOWN = -1
"""This stands for a dimension that was not computed."""


def group_of(array: str) -> str:
    """Return the group for one of the store's arrays. The maps at a store's top give d2."""
    return f"/{array}" if "/" in array else f"/d2/{array}"
