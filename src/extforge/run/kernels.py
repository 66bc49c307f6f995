"""Compiling or loading every kernel before the work begins."""

import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product

from extforge.algebra.profiles import Profile
from extforge.jit import cache_folder
from extforge.linalg.elimination import QuasiInverse
from extforge.modules.parsing import build_module
from extforge.modules.spec import find_spec
from extforge.resolution.complex import Complex
from extforge.resolution.rules import subalgebra_for
from extforge.resolution.search import Search, run_slice

_FULL = "full"
_TWO_CELLS = {
    "p": 2,
    "type": "finite dimensional module",
    "gens": {"x": 0, "y": 1},
    "actions": ["Sq1 x = y"],
}
_log = logging.getLogger("extforge")


def _exercise(pause: Callable[[], None]) -> None:
    """Resolve the least corner of a module that calls each kernel."""
    known = Complex(build_module(find_spec(_TWO_CELLS)), 6, 6)

    def quasi_inverse(s: int, profile: Profile, t: int) -> QuasiInverse:
        return known.quasi_inverse(s, t, profile, known.reduce(s, t, profile))

    known.add_count(0, 0, len(known.augmentation.generators(0).vectors))
    for t, s in product(range(1, 7), (1, 2)):
        pause()
        profile = subalgebra_for(s, t, 1)
        image, outgoing = known.reduce(s, t, profile), known.reduce(s - 1, t, profile)
        below = partial(quasi_inverse, s - 1, profile)
        search = Search(known, s, t, profile, outgoing.homology(image.image_pivots), below, 1)
        while slices := search.advance(1):
            pause()
            search.absorb(run_slice(known, slices[0]))
        known.algebra.subalgebra(profile).product_bytes(1, t)
        new = search.new
        known.add_count(s, t, len(new.vectors))
        known.add_differentials(s, t, new)


def load_kernels(pause: Callable[[], None]) -> None:
    """Compiles those that the cache lacks."""
    try:
        _exercise(pause)
    except (pickle.UnpicklingError, EOFError):
        folder = cache_folder()
        if folder is None:
            raise
        # Numba does not sync its files, so a loss of power can leave them cut short.
        _log.warning("the kernel cache %s is damaged, so the kernels are compiled again", folder)
        for index in folder.rglob("*.nbi"):
            index.unlink(missing_ok=True)
        _exercise(pause)


def fill_cache(pause: Callable[[], None]) -> None:
    """For one rank to call before the others load, so that only that one compiles."""
    folder = cache_folder()
    if folder is None:
        _log.warning(
            "compiling the kernels, which cannot be cached: "
            "set EXTFORGE_CACHE_DIR to a writable folder to do this only once"
        )
    elif not (folder / _FULL).exists():
        _log.info("compiling the kernels, once, into %s", folder)
        load_kernels(pause)
        with suppress(OSError):
            (folder / _FULL).touch()
