"""This module writes the differentials of a saved resolution, in the Milnor or the Adem basis."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import numpy as np

from extforge.algebra.adem import spell_word, to_admissible
from extforge.algebra.formula import Sum
from extforge.algebra.milnor import elements_in_file_order, milnor_basis
from extforge.degrees import Bidegree
from extforge.ext.classes import spell
from extforge.linalg.packing import unpack
from extforge.modules.finite import spell_sum
from extforge.modules.spec import encodable
from extforge.records.saved import SavedResolution


def _spelled(prime: int, basis: str, coefficient: Sum) -> dict[str, int]:
    if basis == "milnor":
        return {str(element): c for element, c in coefficient.items()}
    words = reversed(to_admissible(prime, coefficient).items())
    return {spell_word(prime, word): c for word, c in words}


def differential_lines(
    saved: SavedResolution, is_wanted: Callable[[int, int], bool], basis: str
) -> Iterator[str]:
    """Yield d of each generator, by stem and then filtration. At s = 0 it goes to the module."""
    module, prime, counts = saved.module, saved.module.prime, saved.counts
    places = sorted(p for p, count in counts.items() if count and is_wanted(p.n, p.s))
    top = max((p.n for p in places), default=module.bottom) - module.bottom + 1
    elements = lru_cache(None)(partial(elements_in_file_order, milnor_basis(module.profile, top)))
    for bidegree in places:
        n, s = bidegree.n, bidegree.s
        length, vectors = saved.generators(bidegree)
        for index, entries in enumerate(unpack(prime, vectors, length)):
            terms, first = {}, 0
            for place in np.flatnonzero(entries).tolist() if s == 0 else ():
                terms[encodable(module.class_name(n, place, length))] = entries[place]
            for stem in range(module.bottom, n + 1) if s else ():
                for generator in range(counts[Bidegree(n=stem, s=s - 1)]):
                    own = elements(n + 1 - stem)
                    block, first = entries[first : first + len(own)], first + len(own)
                    coefficient = {own[i]: int(block[i]) for i in np.flatnonzero(block)}
                    for operation, c in _spelled(prime, basis, coefficient).items():
                        terms[f"{operation} {spell(stem, s - 1, [(generator, 1)])}"] = c
            yield f"d {spell(n, s, [(index, 1)])} = {spell_sum(terms)}"
