"""This module has the keywords that all the questions to a `Resolution` share."""

import inspect
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from extforge.compute.settings import Settings
from extforge.progress import Progress

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_Method = TypeVar("_Method", bound=Callable[..., Any])


class StructureOptions(TypedDict, total=False):
    """These are the keywords that products, brackets, maps, d2 and charts all take."""

    stem: int | None
    max_t: int | None
    max_s: int | None
    unit: str | os.PathLike[str] | None
    names: bool
    save_maps: bool
    checkpoint_every: float
    time_limit: float | None
    memory: int | None
    threads: int | None
    comm: "Intracomm | None"
    progress: Callable[[Progress], None] | None


def showing_options(method: _Method) -> _Method:
    """Make `help()` show each of the `StructureOptions` in a method's signature."""
    signature = inspect.signature(method)
    *named, rest = signature.parameters.values()
    named += (
        rest.replace(
            name=name,
            kind=rest.KEYWORD_ONLY,
            default=False if kind is bool else getattr(Settings, name, None),
            annotation=kind,
        )
        for name, kind in StructureOptions.__annotations__.items()
    )
    vars(method)["__signature__"] = signature.replace(parameters=named)
    return method
