"""This module writes products, brackets, d₂ and induced maps as rows of text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from extforge.degrees import Bidegree
from extforge.ext.classes import BasisKey, Coset, ExtClass, Images, spell
from extforge.ext.d2 import D2
from extforge.ext.groups import ExtMap
from extforge.ext.massey import BracketListing
from extforge.ext.mod_lambda2 import SecondaryProducts
from extforge.ext.products import Products
from extforge.maps.base import D2_SHIFT
from extforge.render.dimensions import UNKNOWN
from extforge.resolution.regions import Region

Row = tuple[str, ...]

_PRODUCTS = ("left", "right", "product")
_BRACKETS = ("a", "b", "c", "bracket", "indeterminacy")


@dataclass(frozen=True)
class Table:
    """A table is an answer as rows of text, which are made as they are read.

    Iterating gives each row as a tuple, in the order of `header`; `csv()` and `lines()` give CSV.
    `?` stands for an unknown value, and `coverage` says in words where the table is complete.

    >>> table = extforge.resolve("S_2", stem=3).products("h1", in_range=True)
    >>> table.header, list(table)[0]
    (('left', 'right', 'product'), ('x_1_1_0', 'x_0_0_0', 'x_1_1_0'))
    """

    header: Row
    coverage: str
    _rows: Callable[[], Iterator[Row]]

    def __iter__(self) -> Iterator[Row]:
        return self._rows()

    def lines(self) -> Iterator[str]:
        """Yield the lines of its CSV, header first. No field holds a comma or a quote."""
        yield ",".join(self.header) + "\n"
        yield from (",".join(row) + "\n" for row in self)

    def csv(self) -> str:
        """Return the whole table as CSV."""
        return "".join(self.lines())

    def __repr__(self) -> str:
        return f"{self.csv()}({self.coverage})"


def _coverage(what: str, region: Region, known_only: bool = False) -> str:
    rest = "no others are listed" if known_only else f"{UNKNOWN} is a target outside that range"
    return f"complete for {what} in {region}, with zeros left out; {rest}"


def _name(key: BasisKey) -> str:
    s, t, index = key
    return spell(t - s, s, [(index, 1)])


def _image(key: BasisKey, shift: Bidegree, terms: dict[int, int]) -> str:
    s, t, _ = key
    return spell(t - s + shift.n, s + shift.s, sorted(terms.items()))


def _image_rows(images: Images, shift: Bidegree) -> Iterator[Row]:
    for key, terms in images:
        yield _name(key), UNKNOWN if terms is None else _image(key, shift, terms)


def product_table(products: Products, what: str, region: Region, in_range: bool) -> Table:
    """Return the table of some products, which `what` describes."""

    def rows() -> Iterator[Row]:
        name = cache(_name)
        for y in products.factors:
            left, shift = str(y), y.bidegree
            for key, terms in products.images(y, in_range):
                yield left, name(key), UNKNOWN if terms is None else _image(key, shift, terms)

    return Table(_PRODUCTS, _coverage(f"{what} that lie", region, in_range), rows)


def secondary_product_table(products: SecondaryProducts, in_range: bool) -> Table:
    """Return the table of products modulo λ², without the zeros."""

    def rows() -> Iterator[Row]:
        for y, x, value in products.values(in_range):
            if value is None or not value.is_zero:
                yield str(y), str(x), UNKNOWN if value is None else str(value)

    words = (
        f"complete modulo λ² for a basis of the d2-cycles, where the product lies a stem and two "
        f"filtrations inside {products.own.ext.region}, with zeros left out; {UNKNOWN} is any other"
    )
    if products.own.d2.choices:
        words += ", or may depend on the spectrum"
    return Table(_PRODUCTS, words, rows)


def _bracket_row(a: ExtClass, b: ExtClass, x: ExtClass, coset: Coset | None) -> Row:
    if coset is None:
        return str(a), str(b), str(x), UNKNOWN, UNKNOWN
    others = "; ".join(map(str, coset.indeterminacy)) or "0"
    return str(a), str(b), str(x), str(coset.representative), others


def bracket_table(
    a: ExtClass, b: ExtClass, x: ExtClass, coset: Coset | None, region: Region
) -> Table:
    """Return the table of one bracket. None is one that a choice of spectrum may change."""
    words = f"the bracket lies within {region}"
    if coset is None:
        words = "the bracket may depend on the spectrum, or be undefined"
    return Table(_BRACKETS, words, lambda: iter([_bracket_row(a, b, x, coset)]))


def brackets_table(
    a: ExtClass, b: ExtClass, listing: BracketListing, region: Region, is_secondary: bool
) -> Table:
    """Return the table of ⟨a, b, x⟩ for every x."""
    margin = ", a stem and two filtrations from its edge" * is_secondary
    words = (
        f"complete for brackets that lie in {region}{margin}, for a basis of the classes c for "
        f"which they are defined; {UNKNOWN} is one outside that range, which may be undefined"
    )
    return Table(_BRACKETS, words, lambda: (_bracket_row(a, b, *found) for found in listing()))


def d2_table(d2: D2) -> Table:
    """Return the table of d₂ on the basis classes."""
    words = _coverage("d2 with source and target", d2.ext.region)
    if d2.choices:
        words += ", or a value that spectra with this cohomology need not share"
    return Table(("source", "target"), words, lambda: _image_rows(d2.images(), D2_SHIFT))


def map_table(f: ExtMap) -> Table:
    """Return the table of an induced map on the basis classes."""
    words = _coverage(f"the classes of {f.source.region} with images", f.target.region)
    return Table(("class", "image"), words, lambda: _image_rows(f.images(), f.shift))
