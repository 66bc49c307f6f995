"""Where the secondary homotopy h of d starts, which stands for a spectrum with cohomology M.

In filtration 2, εh is a cochain η: F_2 → M that lowers degrees by one, with η(d g) equal to ε of
the rest of Φ(d g). That equation is obstructed by a class of Ext^(3,1)(M, M), and its solutions
differ by Ext^(2,1)(M, M).
"""

import numpy as np

from extforge.algebra.formula import elements
from extforge.arrays import Bytes, Ints
from extforge.errors import ExtforgeError
from extforge.ext.chains import Chain, Map
from extforge.ext.groups import Solver
from extforge.ext.vectors import solve, span
from extforge.modules.finite import FiniteModule
from extforge.resolution.regions import up_to


def _degrees(chain: Chain, s: int) -> list[int]:
    """Of each generator of F_s."""
    return [t for row, t in chain.occupied() if row == s for _ in range(chain.count(s, t))]


def _active_degrees(chain: Chain, module: FiniteModule, s: int) -> list[int]:
    """Those on which a cochain can be nonzero, each once."""
    return [t for t in dict.fromkeys(_degrees(chain, s)) if module.dimension(t - 1)]


def _evaluation(
    chain: Chain, module: FiniteModule, s: int, t: int, vectors: Bytes, drop: int
) -> Ints:
    """From maps F_s → M that lower degrees by `drop`, to their values on vectors of degree t."""
    blocks, first = [np.zeros((0, len(vectors) * module.dimension(t - drop)), np.int64)], 0
    for u in _degrees(chain, s):
        basis = elements(module.profile, t - u) if module.dimension(u - drop) else []
        sums = [{a: 1 for a, c in zip(basis, row[first:], strict=False) if c} for row in vectors]
        blocks.append(np.hstack([module.sum_of_operations(c, t - u, u - drop) for c in sums]))
        first += chain.dims[t - u] if u <= t else 0
    return np.vstack(blocks)


def _coboundaries(chain: Chain, module: FiniteModule, s: int) -> list[Ints]:
    """From cochains on F_(s−1) to those on F_s, with a block of columns for each active degree."""
    height = sum(module.dimension(u - 1) for u in _degrees(chain, s - 1))
    values = ((t, chain.values(chain.d, s, t)) for t in _active_degrees(chain, module, s))
    blocks = [_evaluation(chain, module, s - 1, t, vectors, 1) for t, vectors in values]
    return [np.zeros((height, 0), np.int64), *blocks]


def may_depend_on_a_choice(chain: Chain) -> bool:
    module = chain.module
    cells = set(module.cells(chain.top))
    if not any(t - 1 - module.bottom in cells for t in _degrees(chain, 2)):
        return False
    if not isinstance(module, FiniteModule) or not chain.region.holds(module.top - 1, 3):
        return True
    incoming, outgoing = (np.hstack(_coboundaries(chain, module, s)) for s in (2, 3))
    return len(outgoing) > len(span(2, incoming)[1]) + len(span(2, outgoing)[1])


def _solve_start(h: Map, module: FiniteModule, degrees: list[int]) -> dict[int, Bytes]:
    from extforge.ext.workspace import intermediates

    chain, sides = h.source, [np.zeros(0, np.int64)]
    images = [chain.generator_images(t).ravel() for t in dict.fromkeys(_degrees(chain, 0))]
    for t, vectors in zip(degrees, intermediates(h, 3, degrees), strict=True):
        sides.append(np.concatenate(images) @ _evaluation(chain, module, 0, t - 1, vectors, 0) % 2)
    blocks, cochain = _coboundaries(chain, module, 3), np.zeros(0, np.int64)
    for count, t in enumerate(degrees, 2):
        if (found := solve(2, np.hstack(blocks[:count]), np.concatenate(sides[:count]))) is None:
            raise ExtforgeError(
                f"d2 is obstructed at (n, s) = ({t - 3}, 3): a secondary operation is not zero on "
                "the module, so no spectrum has it as its cohomology"
            )
        cochain = found
    seeds, first = {}, 0
    for t in _active_degrees(chain, module, 2):
        shape = chain.count(2, t), module.dimension(t - 1)
        block, first = cochain[first : first + shape[0] * shape[1]], first + shape[0] * shape[1]
        if block.any():
            seeds[t] = block.reshape(shape).astype(np.uint8)
    return seeds


def find_start(h: Map, solver: Solver) -> None:
    """Set the seeds of h for a finite module. For others they stay zero."""
    chain, module = h.source, h.source.module
    if not isinstance(module, FiniteModule) or h.composite is None:
        return
    degrees = [t for t in _active_degrees(chain, module, 3) if t - 3 < chain.region.stem]
    if degrees:
        solver.compute([(h.composite, up_to(chain.bottom, 2, degrees[-1] - 1))], "d2")
        h.seeds = solver.once(lambda: _solve_start(h, module, degrees))
        h.definition = [[t, seed.tolist()] for t, seed in h.seeds.items()]
    if h.seeds:
        # Any later equation could change the solution.
        chain.require(up_to(chain.bottom, 3, module.top + 2), "d2 of this module")
