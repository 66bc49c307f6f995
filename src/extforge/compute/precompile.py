"""This module compiles a prime's kernels ahead of some work.

Its *purpose* is "resolving", "motivic" resolving, "maps" or "secondary".
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np

from extforge.algebra.profiles import Profile
from extforge.jit import KernelCache, cache_folder
from extforge.linalg.binary.sketch import reduce_by_sketches
from extforge.linalg.echelon import QuasiInverse
from extforge.maps.linear import Free, Vectors
from extforge.maps.linear_maps import linear_map
from extforge.maps.secondary_composites import alpha_from, contraction
from extforge.modules.base import SteenrodModule
from extforge.modules.lookup import find_spec
from extforge.modules.parsing import build_module
from extforge.resolution.correction import Correction, Slice, run_slice
from extforge.resolution.motivic import MotivicResolution
from extforge.resolution.partial import PartialResolution
from extforge.resolution.runs import Runs

_log = logging.getLogger("extforge")


def load_kernels(prime: int, pause: Callable[[], None], purpose: str = "resolving") -> None:
    """Load the kernels, and compile those that the cache lacks. Odd primes share theirs.

    This resolves the least corner of a module that calls each of them.
    """
    gens, actions = {"x": 0, "y": 1}, ["b x = y"]
    fields = {"p": min(prime, 3), "type": "finite dimensional module"}
    module = build_module(find_spec(fields | {"gens": gens, "actions": actions}))
    top = 6 if prime == 2 else 22
    resolution = PartialResolution(module, top, top)

    def quasi_inverse(s: int, profile: Profile, t: int) -> QuasiInverse:
        inverse = resolution.quasi_inverse(s, t, profile, resolution.reduce(s, t, profile))
        # One that is read from a store is dense.
        return inverse.dense() if t % 2 else inverse

    def run(work: Slice) -> None:
        pause()
        run_slice(work)

    resolution.add_generators(0, 0, resolution.augmentation.generators(0))
    for t, s in product(range(1, top + 1), (1, 2)):
        pause()
        profile = resolution.rules.largest_bounded(s, t).profile
        image, outgoing = resolution.reduce(s, t, profile), resolution.reduce(s - 1, t, profile)
        below = partial(quasi_inverse, s - 1, profile)
        cycles = {t: outgoing.homology(image.image_pivots)}
        new = Correction(resolution, s, profile, cycles, below, 1).complete(run)
        resolution.algebra.subalgebra(profile).product_bytes(1, t)
        resolution.add_generators(s, t, new[t])
    Runs(resolution).trivial(3, 3, [True], 1)
    if prime > 2:
        Runs(resolution).odd_block(2, resolution.rules.candidates[1].profile, [top])
    else:
        batch = resolution.algebra.subalgebra(resolution.trivial).batch((1,))
        row = resolution.field.zero_rows(1, 1)
        reduce_by_sketches(row.__getitem__, np.arange(1), 1, 1).quasi_inverse(row)
        batch.divide_by_sq1(0, *np.zeros((2, 1), np.uint64))
    if purpose == "motivic":
        _exercise_weights()
    elif purpose != "resolving":
        _exercise_maps(resolution, is_secondary=purpose == "secondary")


def _exercise_weights() -> None:
    resolution = MotivicResolution(build_module(find_spec("Ctau")), 1, 1)
    resolution.add_generators(0, 0, resolution.augmentation.generators(0))
    reduced = resolution.reduce(0, 1, resolution.trivial)
    resolution.cycles(0, 1, resolution.trivial, reduced, np.zeros(0, np.int64))


def resolving_purpose(module: SteenrodModule) -> str:
    """Return the purpose whose kernels resolve a module, and check its resolution."""
    return "motivic" if module.is_motivic else "resolving"


def _exercise_maps(resolution: PartialResolution, is_secondary: bool) -> None:
    algebra, free = resolution.algebra, Free(0, resolution.counts(0))
    z = Vectors.from_file_order(
        algebra, free, 1, np.ones((1, free.dimension(algebra, 1)), np.uint8)
    )
    identity = linear_map(algebra, free, free, 0)
    identity.add(0, np.ones((1, 1), np.uint8))
    identity.add_image(z, 1, z.entries.copy())
    algebra.backend.batch_of(z.entries)
    resolution.augmentation.preimages(0, np.ones((1, 1), np.uint8))
    if is_secondary:
        contraction(algebra, z, 1, 0, 0)
        alpha_from(algebra, z, 0, 1, 0)


def fill_cache(prime: int, pause: Callable[[], None], purpose: str = "resolving") -> None:
    """Compile what the cache lacks. One rank calls this before the others load."""
    folder, marker = cache_folder(), f"{purpose}-{'binary' if prime == 2 else 'odd'}"
    if folder is None:
        _log.warning(
            "compiling the kernels, which cannot be cached: "
            "set EXTFORGE_CACHE_DIR to a writable folder to do this only once"
        )
    elif not (folder / marker).exists():
        _log.info("compiling the kernels, once, into %s", folder)
        load_kernels(prime, pause, purpose)
        if not KernelCache.has_failed:
            with suppress(OSError):
                (folder / marker).touch()
