"""This module has F_0 and its map onto the module. Degrees count from the module's bottom class."""

import threading

import numpy as np

from extforge.algebra.orbits import Classes, Orbits
from extforge.algebra.profiles import Letter, is_generator
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Bytes, Words
from extforge.linalg.echelon import DenseEchelon
from extforge.linalg.field import echelon_of
from extforge.linalg.packing import pack, unpack
from extforge.linalg.small import product
from extforge.modules.base import GradedBasis
from extforge.modules.presentation import Presentation
from extforge.resolution.generators import Generators


class Augmentation:
    """The augmentation is the map from F_0 onto the module."""

    def __init__(self, algebra: SteenrodAlgebra, classes: Classes, bottom: int) -> None:
        self.classes, self._algebra, self._bottom = classes, algebra, bottom
        self._letters = [a for a in algebra.letters if is_generator(algebra.profile, a)]
        self._orbits = Orbits(algebra, classes)
        self._planted: list[int] = []
        self._planted_below = 0
        self._lock = threading.Lock()

    def dimension(self, t: int) -> int:
        """Return the module's dimension in degree t."""
        return self.classes.dimension(self._bottom + t)

    def elimination_bytes(self, t: int) -> int:
        """Return the memory that it takes to know the module in this degree."""
        classes = self.classes
        return (
            classes.elimination_bytes(self._bottom + t) if isinstance(classes, GradedBasis) else 0
        )

    def _decomposables(self, letter: Letter, t: int) -> Bytes:
        return self.classes.letter_matrix(letter, self._bottom + t - letter.degree)

    def images(self, t: int) -> Bytes:
        """Return the basis classes in which no decomposable begins, as in sseq."""
        dimension = self.dimension(t)
        decomposables = [np.zeros((0, dimension), np.uint8)]
        for letter in self._letters if dimension else ():
            if self.dimension(t - letter.degree):
                decomposables.append(self._decomposables(letter, t))
        mirrored = echelon_of(self._algebra.field, np.concatenate(decomposables)[:, ::-1])
        identity = np.eye(dimension, dtype=np.uint8)
        return np.delete(identity, dimension - 1 - mirrored.image_pivots, axis=0)

    def matrix(self, t: int) -> Bytes:
        """Return the map from the decomposables of degree t, where the module is not zero."""
        with self._lock:
            while (degree := self._planted_below) < t:
                if self.dimension(degree) and len(images := self.images(degree)):
                    self._orbits.plant(self._bottom + degree, images)
                    self._planted.append(degree)
                self._planted_below += 1
            blocks = (self._orbits.rows(self._bottom + u, t - u) for u in self._planted if u < t)
            return np.concatenate([np.zeros((0, self.dimension(t)), np.uint8), *blocks])

    def generators(self, t: int) -> Generators:
        """Return the generators of F_0 in degree t."""
        images = self.images(t) if self.dimension(t) else np.zeros((0, 0), np.uint8)
        return Generators(images.shape[1], pack(self._algebra.prime, images))

    def apply(self, t: int, vectors: Words) -> Bytes:
        """Return the images of packed decomposable vectors."""
        if not self.dimension(t):
            return np.zeros((len(vectors), 0), np.uint8)
        prime, matrix = self._algebra.prime, self.matrix(t)
        return product(prime, unpack(prime, vectors, len(matrix)), matrix)

    def preimages(self, t: int, images: Bytes) -> Bytes:
        """Lift classes to F_0, with its generators of degree t, in sseq's order."""
        field = self._algebra.field
        inverse = field.quasi_inverse(self.echelon(t), field.rows(self.images(t)))
        lifts = field.entries(inverse.rows, inverse.source_dim)
        return product(field.prime, images[:, inverse.pivots >= 0], lifts)

    def echelon(self, t: int) -> DenseEchelon:
        """Return the echelon form of the map from the decomposables of degree t."""
        return echelon_of(self._algebra.field, self.matrix(t))


class PresentedAugmentation(Augmentation):
    """This is the augmentation of a minimal presentation, whose free module is F_0."""

    classes: Presentation

    def images(self, t: int) -> Bytes:
        """Return the presentation's generators, which are its last classes."""
        count, dimension = self.classes.counts[t], self.dimension(t)
        return np.eye(count, dimension, dimension - count, dtype=np.uint8)

    def matrix(self, t: int) -> Bytes:
        """Return the presentation's projection, on the decomposables."""
        projection = self.classes.projection(self._bottom + t)
        return projection[: len(projection) - self.classes.counts[t]]
