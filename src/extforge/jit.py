"""Compiling kernels with Numba, and the folder in which the machine code is kept."""

import hashlib
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.registry import cpu_target
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_KERNEL_SOURCES = ("jit.py", "linalg/**/*.py", "algebra/**/*.py", "resolution/*.py")


@cache
def cache_folder() -> Path | None:
    """The folder for this code on this CPU, or None if it cannot be written.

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


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    folder = cache_folder()
    # Numba reads this setting as it decorates; other users of Numba keep theirs.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        compile_ = numba.njit(nogil=True, cache=folder is not None, error_model="numpy")
        return cast(Function, compile_(function))
    finally:
        numba.config.CACHE_DIR = theirs


def helper(function: Function) -> Function:
    """Compile a part of a kernel. It cannot allocate, which spares it all reference counting."""
    compile_ = register_jitable(
        _nrt=False, forceinline=True, no_cfunc_wrapper=True, error_model="numpy"
    )
    return cast(Function, compile_(function))
