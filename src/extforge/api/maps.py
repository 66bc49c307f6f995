"""This module has the maps on Ext that maps of modules induce, and sequences of them."""

from collections.abc import Sequence
from typing import Any

from extforge.api.calculator import Calculator
from extforge.api.classes import ExtClass, bidegree, image_of, kernel_of
from extforge.arrays import Ints
from extforge.ext.groups import ExtMap
from extforge.render.table import Table
from extforge.render.tables import Spellers, map_table


class InducedMap(Table):
    """An induced map is a linear map between two Exts, and the table of its values.

    `f(x)` is the image of a class, and `g @ f` is f followed by g. Where a value lies outside a
    range, ExtforgeError says how far to resolve.

    >>> moore, sphere = (extforge.resolve(name, stem=3) for name in ("C2", "S_2"))
    >>> bottom_cell = moore.induced_map(sphere, "x0 -> x0")
    >>> bottom_cell(sphere["h1"]), bottom_cell(sphere["h0"])
    (h1[0], 0)
    """

    def __init__(self, source: Calculator, target: Calculator, f: ExtMap, spell: Spellers) -> None:
        table = map_table(spell, f)
        super().__init__(table.header, table.coverage, table.__iter__)
        self._source, self._target, self._map, self._spell = source, target, f, spell

    def __call__(self, x: ExtClass) -> ExtClass:
        """Return the image of a class."""
        if not isinstance(x, ExtClass):
            raise TypeError(f"expected a class, not {x!r}")
        value = x._in(self._source)
        self._map.require(value.bidegree)
        image = self._map(value)
        assert image is not None
        return ExtClass(self._target, image)

    def __matmul__(self, first: "InducedMap") -> "InducedMap":
        if not isinstance(first, InducedMap):
            return NotImplemented
        middle = first._map.target.region
        self._source.require_basis_of(first._target, bidegree(middle.stem, middle.max_s))
        spell = Spellers(first._spell.left, self._spell.own)
        return InducedMap(first._source, self._target, first._map.then(self._map), spell)

    def matrix(self, n: int, s: int) -> Ints:
        """Return its matrix, with a row for each class of its source at (n, s).

        >>> sphere = extforge.resolve("S_2", stem=3)
        >>> sphere.induced_map(sphere, "h1").matrix(1, 1).tolist()
        [[1]]
        """
        self._map.require(at := bidegree(n, s))
        return self._map.matrix(at)

    def kernel(self, n: int, s: int) -> list[ExtClass]:
        """Return a basis of the classes at (n, s) that it takes to zero.

        >>> sphere = extforge.resolve("S_2", stem=3)
        >>> sphere.induced_map(sphere, "h1").kernel(0, 1)
        [h0]
        """
        return kernel_of(self._source, bidegree(n, s), self.matrix(n, s))

    def image(self, n: int, s: int) -> list[ExtClass]:
        """Return a basis of the images of the classes at (n, s).

        >>> sphere = extforge.resolve("S_2", stem=3)
        >>> sphere.induced_map(sphere, "h1").image(1, 1)
        [h1^2]
        """
        return image_of(self._target, bidegree(n, s) + self._map.shift, self.matrix(n, s))


class LongExactSequence(Table):
    """A long exact sequence is three Exts and three maps, and the table (map, class, image).

    Attributes:
        terms: The three resolutions, in order.
        maps: The `InducedMap` out of each. The third goes back to the first term.
        connecting: That third map.

    >>> sequence = extforge.resolve("C2", stem=4).long_exact_sequence("x1")
    >>> quotient, moore, sub = sequence.terms
    >>> sequence.connecting(sub.basis(1, 0)[0]) == quotient["h0"]
    True
    """

    def __init__(self, terms: Sequence[Any], maps: Sequence[InducedMap]) -> None:
        self.terms, self.maps, self.connecting = tuple(terms), tuple(maps), maps[2]
        named = list(zip(("first", "second", "connecting"), maps, strict=True))
        names = "; ".join(f._source.name for f in maps)
        words = f"the terms are {names}. Zeros are left out, and ? is an image outside the range"
        super().__init__(
            ("map", "class", "image"), words, lambda: ((k, *row) for k, f in named for row in f)
        )

    def check(self) -> int:
        """Test exactness wherever both maps are known, and return the number of nonzero groups.

        ExtforgeError is raised at a group where it fails.

        >>> extforge.resolve("C2", stem=4).long_exact_sequence("x1").check() > 10
        True
        """
        from extforge.ext.sequences import exact_groups

        return exact_groups([f._map for f in self.maps])
