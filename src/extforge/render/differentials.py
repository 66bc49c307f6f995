"""This module writes the differentials of a saved resolution, in the Milnor or the Adem basis."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from extforge.algebra.adem import spell_word, to_admissible
from extforge.algebra.formula import Sum
from extforge.algebra.milnor import elements_in_file_order, milnor_basis
from extforge.degrees import Bidegree
from extforge.ext.classes import spell
from extforge.ext.motivic import spell_tau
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
    elements = cache(partial(elements_in_file_order, milnor_basis(module.profile, top)))
    for bidegree in places:
        n, s = bidegree.n, bidegree.s
        length, vectors, _ = saved.generators(bidegree)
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


def motivic_differential_lines(
    saved: SavedResolution, is_wanted: Callable[[int, int], bool]
) -> Iterator[str]:
    """Yield d of each generator g_n_s_i of a motivic resolution, with its powers of τ."""
    module, counts = saved.module, saved.counts
    places = sorted(p for p, count in counts.items() if count and is_wanted(p.n, p.s))
    top = max((p.n for p in places), default=module.bottom) - module.bottom + 1
    elements = cache(partial(elements_in_file_order, milnor_basis(module.profile, top)))

    @cache
    def weights(at: Bidegree) -> list[int]:
        found = saved.generators(at).weights
        return [] if found is None else found.tolist()

    for at in places:
        length, vectors, _ = saved.generators(at)
        terms = [
            (f"{a} g_{n}_{at.s - 1}_{i}", a.weight + weight)
            for n in range(module.bottom, at.n + 2) if at.s
            for i, weight in enumerate(weights(Bidegree(n=n, s=at.s - 1)))
            for a in elements(at.n + 1 - n)
        ]  # fmt: skip
        if at.s == 0:
            terms = [(module.class_name(at.n, i, length), -1) for i in range(length)]
        for index, (entries, own) in enumerate(
            zip(unpack(2, vectors, length), weights(at), strict=True)
        ):
            chosen = (terms[place] for place in np.flatnonzero(entries).tolist())
            value = (
                spell_tau(own - weight if at.s else 0, encodable(name)) for name, weight in chosen
            )
            yield f"d g_{at.n}_{at.s}_{index} = {' + '.join(value)}"
