"""This module checks that a module is unstable, as the cohomology of a space is."""

import numpy as np

from extforge.algebra.formula import in_slot
from extforge.algebra.profiles import BOCKSTEIN, Letter, slot_degree
from extforge.linalg.small import product
from extforge.modules.base import max_stem_span
from extforge.modules.bases import basis_through
from extforge.modules.parsing import build_module
from extforge.modules.spec import ModuleSpec

_LEAST_SPAN = 48
"""An infinite module is checked this many times p − 1 above its bottom, even for a short range."""


def check_unstable(spec: ModuleSpec, last: int) -> None:
    """Refuse a module in which an operation acts above its class's degree.

    An infinite module is checked at least through the degree `last`.
    """
    module = build_module(spec)
    prime, bottom, step = module.prime, module.bottom, slot_degree(module.prime, 1)
    span = min(max(last - bottom, _LEAST_SPAN * (prime - 1)), max_stem_span(module))
    last = bottom + span if module.top is None or module.top > bottom + 8 * span else module.top
    basis, weight = basis_through(module, last), 1 if prime == 2 else 2
    for t in filter(basis.dimension, range(bottom, last + 1)):
        if t < 0:
            name = basis.class_name(t, 0, basis.dimension(t))
            raise spec.error(f"it is not unstable: {name} lies in the negative degree {t}")
        for i in range(t // weight, (last - t) // step + 1):
            if not basis.dimension(end := t + i * step):
                continue
            word, matrix = f"{'Sq' if prime == 2 else 'P'}{i}", basis.operation(in_slot(1, i), t)
            if weight * i <= t:
                if prime == 2 or 2 * i < t or end == last or not basis.dimension(end + 1):
                    continue
                bockstein = basis.letter_matrix(Letter(BOCKSTEIN, 1, prime), end)
                word, matrix = f"b {word}" if i else "b", product(prime, matrix, bockstein)
            for place in np.flatnonzero(matrix.any(axis=1)).tolist():
                name = basis.class_name(t, place, len(matrix))
                raise spec.error(
                    f"it is not unstable: {word} {name} is not zero, and {name} has only degree {t}"
                )
