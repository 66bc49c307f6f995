"""This module chooses between the kernels for p = 2 and those for odd primes."""

from collections import ChainMap
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple

from extforge.algebra.free import Coefficients
from extforge.arrays import Bytes, Ints, Rows


class Backend(NamedTuple):
    """A backend has the kernels that `binary` and `odd` both define, under the same names."""

    batch: int
    """The most elements in a batch."""
    plane: int
    """The generators in a plane."""
    zero_batch: Callable[[int], Rows]
    add_batch: Callable[[int, Rows, Rows], None]
    batch_of: Callable[[Bytes], Rows]
    planes_of: Callable[[Bytes], Bytes]
    add_entries: Callable[[int, Bytes, int, Rows], None]
    to_file_order: Callable[..., None]
    to_planes: Callable[..., None]
    matrix_maker: Callable[..., Callable[..., Rows]]
    generator_rows: Callable[..., Rows]
    zero_coefficients: Callable[..., Coefficients]
    image: Callable[..., tuple[int, Rows]]
    to_milnor: Callable[..., tuple[int, Rows]]
    expansion_strides: Callable[[Ints], Ints]
    take_steps: Callable[[int, Rows, Ints], None]
    solve_layers: Callable[..., None]
    add_lifts: Callable[..., None]


@cache
def backend_of(prime: int) -> Backend:
    """Return a prime's backend, importing only its own kernels."""
    package = f"extforge.algebra.{'binary' if prime == 2 else 'odd'}"
    names = ("planes", "matrix", "horner", "monomials", "layers")
    found = ChainMap(*(vars(import_module(f"{package}.{name}")) for name in names))
    return Backend(found["BATCH"], found["PLANE"], *(found[name] for name in Backend._fields[2:]))
