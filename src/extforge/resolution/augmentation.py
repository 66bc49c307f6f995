"""F_0 and its map onto the module. Degrees count from the module's bottom class."""

import numpy as np

from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.squares import milnor_orbit
from extforge.arrays import Bytes, Words
from extforge.linalg.bits import pack, unpack
from extforge.linalg.elimination import Echelon, blank_matrix, echelon
from extforge.modules.finite import FiniteModule
from extforge.resolution.generators import Generators


class Augmentation:
    def __init__(self, module: FiniteModule, basis: MilnorBasis) -> None:
        self._module, self._basis = module, basis
        self._orbits: dict[int, list[list[Bytes]]] = {}

    def _images(self, t: int) -> Bytes:
        degree = t + self._module.bottom
        identity = np.eye(len(self._module.classes(degree)), dtype=np.uint8)
        return identity[self._module.generators(degree)]

    def generators(self, t: int) -> Generators:
        images = self._images(t)
        length = images.shape[1]
        return Generators(length, pack(images)[:, : -(-length // 64)].copy())

    def _rows(self, degree: int, n: int) -> list[Bytes]:
        """For each generator of this degree, the images of A_n times it, in sseq's order."""
        if degree not in self._orbits:
            self._orbits[degree] = [[image[np.newaxis]] for image in self._images(degree)]
        basis, start = self._basis, degree + self._module.bottom
        for orbit in self._orbits[degree]:
            while len(orbit) <= n:
                orbit.append(
                    milnor_orbit(
                        basis, len(orbit), orbit, lambda a, k: self._module.square(a, start + k)
                    )
                )
        order = basis.file_order[basis.starts[n] : basis.starts[n + 1]]
        return [orbit[n][order] for orbit in self._orbits[degree]]

    def _matrix(self, t: int) -> Bytes:
        """The map from the decomposables of degree t."""
        dim = len(self._module.classes(t + self._module.bottom))
        blocks = [rows for degree in range(t) for rows in self._rows(degree, t - degree)]
        return np.concatenate([np.zeros((0, dim), np.uint8), *blocks])

    def apply(self, t: int, vectors: Words) -> Bytes:
        """The images of packed decomposable vectors."""
        if not self._module.classes(t + self._module.bottom):
            return np.zeros((len(vectors), 0), np.uint8)
        matrix = self._matrix(t)
        return (unpack(vectors, len(matrix)) @ matrix & 1).astype(np.uint8)

    def echelon(self, t: int) -> Echelon:
        entries = self._matrix(t)
        matrix, images = blank_matrix(*entries.shape), pack(entries)
        matrix[:, : images.shape[1]] = images
        return echelon(matrix, entries.shape[1])
