"""The kernels that differ between p = 2 and odd primes, under the names that both give them."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import NamedTuple

from extforge.algebra.free import Coefficients
from extforge.arrays import Bytes, Ints, Rows


class Backend(NamedTuple):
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
    """Only the kernels in use are imported."""
    package = f"extforge.algebra.{'binary' if prime == 2 else 'odd'}"
    planes, matrix, horner, monomials, layers = (
        import_module(f"{package}.{name}")
        for name in ("planes", "matrix", "horner", "monomials", "layers")
    )
    return Backend(
        planes.BATCH,
        planes.PLANE,
        planes.zero_batch,
        planes.add_batch,
        planes.batch_of,
        planes.planes_of,
        planes.add_entries,
        planes.to_file_order,
        planes.to_planes,
        matrix.matrix_maker,
        matrix.generator_rows,
        horner.zero_coefficients,
        horner.image,
        horner.to_milnor,
        monomials.expansion_strides,
        monomials.take_steps,
        layers.solve_layers,
        layers.add_lifts,
    )
