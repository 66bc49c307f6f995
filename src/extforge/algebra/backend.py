"""This module chooses between the kernels for p = 2 and those for odd primes."""

from collections import ChainMap
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from extforge.algebra.free import Coefficients, FreeMap
from extforge.algebra.horner_plan import Alphabet
from extforge.algebra.quotient import QuotientBasis
from extforge.algebra.sweep import Found
from extforge.arrays import Bytes, Flags, Ints, Rows
from extforge.linalg.echelon import Echelon


class QuotientMatrices(Protocol):
    """This makes the matrix of a map f into a free module, between the quotients' decomposables."""

    tables: Any
    """What its kernels take beside the basis."""

    def rows(self, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int) -> Rows:
        """Return the matrix in degree t."""

    def echelon(
        self,
        quotient: QuotientBasis,
        f: FreeMap,
        target: Ints,
        t: int,
        wanted: Flags,
        is_cleared: bool,
        /,
    ) -> Echelon:
        """Eliminate the matrix in degree t, with zeros in the columns that are not wanted.

        It `is_cleared` if few of the wanted columns depend on others.
        """


class BatchImages(Protocol):
    """This applies a map f into a free module to the coefficients x of a batch."""

    def __call__(
        self, rows: Ints, letters: Alphabet, f: FreeMap, target: Ints, x: Coefficients, low: int,
        high: int,
    ) -> tuple[int, Rows]:  # fmt: skip
        """Return where the run on generators of degree low … high − 1 begins, and that run."""

    def room_bytes(self, letters: Alphabet, degree: int) -> int:
        """Estimate the memory of a call, for values up to this degree."""


class MilnorConversion(Protocol):
    """This converts coefficients to the Milnor basis. The first `inner` letters are B's."""

    def __call__(
        self, rows: Ints, letters: Alphabet, inner: int, counts: Ints, x: Coefficients, low: int,
        high: int,
    ) -> tuple[int, Rows]:  # fmt: skip
        """Return where the run on generators of degree low … high − 1 begins, and that run."""

    def room_bytes(self, letters: Alphabet, inner: int, degree: int) -> int:
        """Estimate the memory of a call, for coefficients up to this degree."""


class Backend(NamedTuple):
    """A backend has the kernels that `binary` and `odd` both define, under the same names."""

    batch: int
    """The most elements of one degree in a batch."""
    widest_batch: int
    """The most of all its degrees together."""
    plane: int
    """The generators in a plane."""
    zero_batch: Callable[[int], Rows]
    add_batch: Callable[[int, Rows, Rows], None]
    batch_of: Callable[[Bytes], Rows]
    planes_of: Callable[[Bytes], Bytes]
    add_entries: Callable[[int, Bytes, int, Rows], None]
    to_file_order: Callable[..., None]
    to_planes: Callable[..., None]
    Matrices: Callable[..., QuotientMatrices]
    generator_rows: Callable[..., Rows]
    round_lanes: Callable[[int], int]
    zero_coefficients: Callable[..., Coefficients]
    Images: Callable[..., BatchImages]
    Conversion: Callable[..., MilnorConversion]
    expansion_strides: Callable[[Ints], Ints]
    take_steps: Callable[[int, Rows, Ints], None]
    solve_layers: Callable[..., None]
    add_lifts: Callable[..., None]
    sweep: Callable[..., Found]


@cache
def backend_of(prime: int) -> Backend:
    """Return a prime's backend, importing only its own kernels."""
    package = f"extforge.algebra.{'binary' if prime == 2 else 'odd'}"
    names = ["planes", "matrix", "horner", "monomials", "layers", "sweep"]
    names += ["conversion", "lanes"] * (prime == 2)
    found = ChainMap(*(vars(import_module(f"{package}.{name}")) for name in names))
    sizes = found["BATCH"], found["WIDEST_BATCH"], found["PLANE"]
    return Backend(*sizes, *(found[name] for name in Backend._fields[3:]))
