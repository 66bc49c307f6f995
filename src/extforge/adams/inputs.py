"""This module turns statements into inputs, by finding the classes that they speak of."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from extforge.adams.places import INFINITY, place_of
from extforge.adams.spectra import Claim, Extension, Input, Spectrum
from extforge.adams.statements import PUBLISHED, Statement, about
from extforge.algebra.profiles import whole_algebra
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.algebra import ExtAlgebra
from extforge.ext.classes import sparse
from extforge.ext.groups import is_unit
from extforge.ext.names import Vocabulary
from extforge.linalg.spans import Sparse
from extforge.maps.base import TooSmall
from extforge.modules.spec import quote


class Placed(NamedTuple):
    """This says where the classes of a statement lie."""

    of_sphere: bool
    source: Bidegree
    target: Bidegree | None
    """A permanent cycle has none, nor has a value that is written 0."""


def _whose(vocabulary: Vocabulary, text: str) -> tuple[bool, Bidegree]:
    """Read a class as the module's, and else as the sphere's."""
    try:
        return is_unit(vocabulary.module), vocabulary.parse(text, of_sphere=False).bidegree
    except ExtforgeError:
        with suppress(ExtforgeError):
            return True, vocabulary.parse(text, of_sphere=True).bidegree
        raise


def locate(statement: Statement, vocabulary: Vocabulary) -> Placed:
    """Check a statement's spelling and degrees, which needs no resolution."""
    _, r, source, target, factor, is_published = statement
    if is_published:
        if (profile := vocabulary.module.profile) != whole_algebra(2):
            raise ExtforgeError(
                f'"{PUBLISHED}" has the differentials of the sphere at p = 2, and this is a module '
                f"over {profile} at p = {profile.prime}"
            )
        vocabulary = Vocabulary(vocabulary.module)
    with about(statement.line):
        of_sphere, at = _whose(vocabulary, source)
        if target is None or (target.strip() == "0" and factor is None):
            return Placed(of_sphere, at, None)
        end = vocabulary.parse(target, of_sphere).bidegree
        if factor is None and end != (expected := at + Bidegree(n=-1, s=r)):
            raise ExtforgeError(f"d{r} from {at} ends at {expected}, but the value lies at {end}")
        if factor is not None:
            least = at + vocabulary.parse(factor, of_sphere=True).bidegree
            if end.n != least.n or end.s <= least.s:
                raise ExtforgeError(
                    f"a hidden extension ends in stem {least.n} above filtration {least.s}, but "
                    f"the value lies at {end}"
                )
    return Placed(of_sphere, at, end)


def _vector(algebra: ExtAlgebra, text: str, may_be_zero: bool = False) -> Sparse | None:
    """Return a class, or None if it or the rule of one of its names is outside the range."""
    try:
        x = algebra.read(text)
    except TooSmall:
        return None
    if not (x or may_be_zero):
        raise ExtforgeError(f"{quote(text.strip())} is zero in Ext")
    return sparse(x.vector)


def input_of(
    statement: Statement, algebra: ExtAlgebra, spectrum_of: Callable[[bool], Spectrum]
) -> Input | None:
    """Return what a statement says within the range, if anything. This is collective.

    `spectrum_of(True)` is the sphere's.
    """
    line, r, source, target, factor, is_published = statement
    of_sphere, at, end = locate(statement, algebra.vocabulary)
    spectrum, own = spectrum_of(of_sphere), algebra.ring if of_sphere else algebra
    own = own.standard if is_published else own
    with about(line):
        if (x := _vector(own, source)) is None:
            return None
        y = None if target is None else _vector(own, target, factor is None) if end else {}
    if factor is None:
        return Input(line, (Claim(spectrum, place_of(at), x, r, y, r != INFINITY),))
    if not (y and end):
        return None
    extension = Extension(spectrum, factor.strip(), place_of(at), x, place_of(end), y)
    return Input(line, extensions=(extension,))
