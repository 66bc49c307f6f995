"""This module gives kernels atomic operations on an integer that threads share."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from extforge.arrays import Ints


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(
        context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]]
    )


def _read(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, args), "acquire", 8)

    return types.int64(array, types.int64), emit


def _update(operation: str) -> Any:
    def lower(_: Any, array: Any, at: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address = _address(context, builder, signature, args)
            return builder.atomic_rmw(operation, address, args[2], "acq_rel")

        return types.int64(array, types.int64, types.int64), emit

    return intrinsic(lower)


read: Callable[[Ints, int], int] = intrinsic(_read)
"""Return an entry. What a thread wrote before it stored that entry is then visible too."""
exchange: Callable[[Ints, int, int], int] = _update("xchg")
"""Store an entry, and return the old one."""
fetch_add: Callable[[Ints, int, int], int] = _update("add")
"""Add to an entry, and return the old one."""
