"""This module compiles kernels with Numba, and keeps their machine code in a folder."""

import hashlib
import logging
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_KERNEL_SOURCES = ("jit.py", "linalg/**/*.py", "algebra/**/*.py")
_DAMAGE = (pickle.UnpicklingError, EOFError)
_log = logging.getLogger("extforge")


@cache
def cache_folder() -> Path | None:
    """Return the folder for this code on this CPU, or None if it cannot be written.

    Numba notices a change only in a kernel's own file, and numbers a kernel's variants without a
    lock. So everything that can change the machine code is in the folder's name. Processes that
    share a folder then write equal files, each by an atomic rename.
    """
    package = Path(__file__).parent
    target = cpu_target.target_context.codegen().magic_tuple()
    identity = hashlib.sha256(
        repr(
            (str(package), sys.version, numba.__version__, numba.config.BOUNDSCHECK, target)
        ).encode()
    )
    for pattern in _KERNEL_SOURCES:
        for source in sorted(package.glob(pattern)):
            identity.update(source.read_bytes())
    root = os.environ.get("EXTFORGE_CACHE_DIR") or platformdirs.user_cache_dir("extforge")
    folder = Path(root, f"kernels-{identity.hexdigest()[:16]}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


class KernelCache(FunctionCache):  # type: ignore[misc]
    """This class reads and writes one kernel's files.

    Trouble with them costs a compilation, and never ends the run.
    """

    has_failed = False
    """Whether this process has a kernel that it cannot save."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the saved machine code, or None if it is absent or damaged."""
        # Numba's own method first imports all that it needs to compile, which takes 0.2 s.
        # Machine code needs only the runtime.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except (OSError, *_DAMAGE):
            # Numba does not sync its files, so a loss of power can leave them cut short.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Save the machine code if there is room. Numba removes what a failed write has left."""
        try:
            super().save_overload(signature, compiled)
        except (OSError, *_DAMAGE) as error:
            self.note_failure(getattr(error, "strerror", None) or "a file is damaged")

    @classmethod
    def note_failure(cls, cause: str) -> None:
        """Warn, once for each process, that a kernel cannot be saved."""
        if not cls.has_failed:
            _log.warning(
                "going on without saving the kernels in %s: %s. To compile them only once, "
                "make room there or set EXTFORGE_CACHE_DIR",
                cache_folder(),
                cause,
            )
        cls.has_failed = True


def _cache_of(function: Callable[..., Any], folder: Path) -> KernelCache | None:
    """Return the function's cache in this folder, or None if there is no room for its subfolder."""
    # Numba reads this setting as it makes a cache; other users of Numba keep theirs.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        # Numba would fall back on a folder of its own, where stale code goes unnoticed.
        with suppress(RuntimeError):
            if Path((found := KernelCache(function)).cache_path).is_relative_to(folder):
                return found
    finally:
        numba.config.CACHE_DIR = theirs
    KernelCache.note_failure("a folder cannot be made")
    return None


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, error_model="numpy")(function)
    if (folder := cache_folder()) and (found := _cache_of(function, folder)):
        dispatcher._cache = found
    return cast(Function, dispatcher)


def routine(function: Function) -> Function:
    """Compile a part of a kernel that allocates. It has no files of its own in the cache."""
    return cast(Function, register_jitable(no_cfunc_wrapper=True, error_model="numpy")(function))


def helper(function: Function) -> Function:
    """Compile a part of a kernel. It cannot allocate, which spares it all reference counting."""
    compile_ = register_jitable(
        _nrt=False, forceinline=True, no_cfunc_wrapper=True, error_model="numpy"
    )
    return cast(Function, compile_(function))
