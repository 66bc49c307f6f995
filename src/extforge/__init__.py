"""This package computes minimal resolutions over the Steenrod algebra, and Ext from them.

Start with `resolve`, `load` and `Module`. The names in `__all__` are the public API.

>>> import extforge
>>> extforge.resolve("S_2", stem=8).dimension(8, 3)
1
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from extforge.errors import (
    DamageError,
    ExtforgeError,
    FormatError,
    ModuleError,
    RankError,
    Stopped,
    StoreError,
)

if TYPE_CHECKING:
    # ruff: noqa: F403, F405
    from extforge.api import *

__all__ = [
    "Coset",
    "DamageError",
    "ExtClass",
    "Extension",
    "ExtforgeError",
    "FormatError",
    "Imported",
    "InducedMap",
    "LongExactSequence",
    "Module",
    "ModuleError",
    "Progress",
    "RankError",
    "Resolution",
    "SpectralSequence",
    "Stopped",
    "StoreError",
    "Table",
    "Verdict",
    "export_store",
    "import_store",
    "inspect_file",
    "load",
    "prune",
    "resolve",
    "verify",
]


def __getattr__(name: str) -> Any:
    # Imported late, so that the command catches signals from its first moment.
    if name in __all__:
        return getattr(import_module("extforge.api"), name)
    raise AttributeError(f"module 'extforge' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
