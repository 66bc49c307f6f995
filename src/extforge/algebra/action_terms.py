"""This module lists how every Milnor element acts on a finite set of classes."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from extforge.arrays import Ints

if TYPE_CHECKING:
    from extforge.algebra.orbits import Classes
    from extforge.algebra.steenrod import SteenrodAlgebra


class ActionTerms(NamedTuple):
    """These are the nonzero entries of the action on some classes, which are numbered by degree."""

    degrees: Ints
    rows: Ints
    """Each is (source, target, the element's degree, its place in sseq's order, coefficient)."""


def trivial_action(degrees: Ints) -> ActionTerms:
    """Return the terms of classes on which only 1 acts."""
    numbers, zeros = np.arange(len(degrees)), np.zeros(len(degrees), np.int64)
    return ActionTerms(degrees, np.column_stack([numbers, numbers, zeros, zeros, zeros + 1]))


def action_terms(algebra: "SteenrodAlgebra", classes: "Classes", span: range) -> ActionTerms:
    """Return the terms among the classes in some degrees, as far as the algebra reaches."""
    # It loads the kernels.
    from extforge.algebra.orbits import Orbits

    dims = {t: dimension for t in span if (dimension := classes.dimension(t))}
    degrees = np.repeat(np.array(list(dims), np.int64), list(dims.values()))
    orbits, found = Orbits(algebra, classes), [np.zeros((0, 5), np.int64)]
    for t, count in dims.items():
        orbits.plant(t, np.eye(count, dtype=np.uint8))
        for n in (end - t for end in dims if 0 <= end - t <= algebra.top):
            matrix, (first, later) = orbits.rows(t, n), np.searchsorted(degrees, [t, t + n])
            rows, targets = np.nonzero(matrix)
            sources, places = np.divmod(rows, max(1, algebra.basis.dims[n]))
            columns = first + sources, later + targets, np.full(len(rows), n), places
            found.append(np.column_stack([*columns, matrix[rows, targets]]))
        orbits.forget(t)
    return ActionTerms(degrees, np.concatenate(found))
