"""This module has the equations that the values of a map must satisfy, however they were found."""

from dataclasses import replace

import numpy as np

from extforge.linalg.packing import pack
from extforge.linalg.small import add_multiple, product
from extforge.maps.base import Map, Term
from extforge.maps.evaluation import Evaluator
from extforge.resolution.augmentation import Augmentation


def is_lift(evaluator: Evaluator, f: Map, s: int, t: int) -> bool:
    """Tell whether d of the values of f on (s, t) is what the map's recursion says."""
    defect = replace(f, terms=[*f.terms, Term(-1, f.target.d, f)])
    return not evaluator.boundary(defect, s, t).any()


def lifts_seeds(augmentation: Augmentation, f: Map, s: int, t: int) -> bool:
    """Tell whether the values of f on (s, t), which lie in filtration 0, lie over its seeds."""
    target, (_, degree), values = f.target, f.image(s, t), f.source.values(f, s, t)
    own = target.count(0, degree)
    decomposables, generators = np.hsplit(values, [values.shape[1] - own])
    images = augmentation.apply(degree - target.bottom, pack(target.prime, decomposables))
    if own:
        on_generators = product(target.prime, generators, target.generator_images(degree))
        images = add_multiple(target.prime, images, 1, on_generators)
    return np.array_equal(images, f.seeds.get(t, np.zeros_like(images)))
