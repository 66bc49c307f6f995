"""This package has the public objects and functions, which `extforge` gives under its own name."""

from extforge.api.adams import SpectralSequence
from extforge.api.classes import Coset, ExtClass
from extforge.api.extensions import Extension
from extforge.api.functions import (
    Imported,
    export_store,
    import_store,
    inspect_file,
    load,
    prune,
    resolve,
    verify,
)
from extforge.api.maps import InducedMap, LongExactSequence
from extforge.api.module import Module
from extforge.api.resolution import Resolution
from extforge.operations.verify import Verdict
from extforge.progress import Progress
from extforge.render.table import Table

__all__ = [
    "Coset",
    "ExtClass",
    "Extension",
    "Imported",
    "InducedMap",
    "LongExactSequence",
    "Module",
    "Progress",
    "Resolution",
    "SpectralSequence",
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
