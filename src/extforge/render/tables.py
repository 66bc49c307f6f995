"""This module writes products, brackets, d₂, induced maps, names and presentations as tables."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from extforge.degrees import Bidegree
from extforge.ext.classes import BasisKey, Coset, ExtClass, Images
from extforge.ext.d2 import D2
from extforge.ext.groups import ExtMap
from extforge.ext.massey import BracketListing
from extforge.ext.mod_lambda2 import SecondaryProducts
from extforge.ext.presentation import Presentation
from extforge.ext.product_tables import Products
from extforge.ext.spelling import Speller, spell_polynomial
from extforge.linalg.spans import Sparse
from extforge.maps.base import D2_SHIFT
from extforge.render.dimensions import UNKNOWN
from extforge.render.table import Row, Table
from extforge.resolution.regions import Region

_PRODUCTS = ("left", "right", "product")
_BRACKETS = ("a", "b", "c", "bracket", "indeterminacy")


class Spellers(NamedTuple):
    """These write the classes that act or are mapped, and those of the Ext that results lie in."""

    left: Speller
    own: Speller


def _coverage(what: str, region: Region, known_only: bool = False) -> str:
    rest = "no others are listed" if known_only else f"{UNKNOWN} is a target outside that range"
    return f"complete for {what} in {region}, with zeros left out; {rest}"


def _name(spell: Speller, key: BasisKey) -> str:
    s, t, index = key
    return spell.terms(t - s, s, {index: 1})


def _image(spell: Speller, key: BasisKey, shift: Bidegree, terms: Sparse | None) -> str:
    s, t, _ = key
    return UNKNOWN if terms is None else spell.terms(t - s + shift.n, s + shift.s, terms)


def _image_rows(spell: Spellers, images: Images, shift: Bidegree) -> Iterator[Row]:
    return ((_name(spell.left, key), _image(spell.own, key, shift, terms)) for key, terms in images)


def product_table(
    spell: Spellers, products: Products, what: str, region: Region, in_range: bool
) -> Table:
    """Return the table of some products, which `what` describes."""

    def rows() -> Iterator[Row]:
        name = cache(lambda key: _name(spell.own, key))
        for y in products.factors:
            left, shift = spell.left(y), y.bidegree
            for key, terms in products.images(y, in_range):
                yield left, name(key), _image(spell.own, key, shift, terms)

    return Table(_PRODUCTS, _coverage(f"{what} that lie", region, in_range), rows)


def class_product_table(
    spell: Spellers, factors: Sequence[ExtClass], basis: Sequence[ExtClass],
    products: Mapping[tuple[ExtClass, ExtClass], ExtClass], what: str, region: Region,
    in_range: bool,
) -> Table:  # fmt: skip
    """Return the table of products that are whole classes. A pair without one is out of range."""

    def rows() -> Iterator[Row]:
        left, own = cache(spell.left), cache(spell.own)
        for y, x in product(factors, basis):
            if value := products.get((y, x)):
                yield left(y), own(x), own(value)
            elif value is None and not in_range:
                yield left(y), own(x), UNKNOWN

    return Table(_PRODUCTS, _coverage(f"{what} that lie", region, in_range), rows)


def secondary_product_table(spell: Spellers, products: SecondaryProducts, in_range: bool) -> Table:
    """Return the table of products modulo λ², without the zeros."""

    def rows() -> Iterator[Row]:
        for y, x, value in products.values(in_range):
            if value is None or not value.is_zero:
                yield spell.left(y), spell.own(x), UNKNOWN if value is None else spell.own(value)

    words = (
        f"complete modulo λ² for a basis of the d2-cycles, where the product lies a stem and two "
        f"filtrations inside {products.own.ext.region}, with zeros left out; {UNKNOWN} is any other"
    )
    if products.own.d2.choices:
        words += ", or may depend on the spectrum"
    return Table(_PRODUCTS, words, rows)


def _coset_fields(spell: Speller, coset: Coset | None) -> Row:
    if coset is None:
        return UNKNOWN, UNKNOWN
    return spell(coset.representative), "; ".join(map(spell, coset.indeterminacy)) or "0"


def _bracket_row(
    spell: Spellers, a: ExtClass, b: ExtClass, x: ExtClass, coset: Coset | None
) -> Row:
    return spell.left(a), spell.left(b), spell.own(x), *_coset_fields(spell.own, coset)


def bracket_table(
    spell: Spellers, a: ExtClass, b: ExtClass, x: ExtClass, coset: Coset | None, region: Region
) -> Table:
    """Return the table of one bracket. None is one that a choice of spectrum may change."""
    words = f"the bracket lies within {region}"
    if coset is None:
        words = "the bracket may depend on the spectrum, or be undefined"
    return Table(_BRACKETS, words, lambda: iter([_bracket_row(spell, a, b, x, coset)]))


def brackets_table(
    spell: Spellers,
    a: ExtClass,
    b: ExtClass,
    listing: BracketListing,
    region: Region,
    is_secondary: bool,
) -> Table:
    """Return the table of ⟨a, b, x⟩ for every x."""
    margin = ", a stem and two filtrations from its edge" * is_secondary
    words = (
        f"complete for brackets that lie in {region}{margin}, for a basis of the classes c for "
        f"which they are defined; {UNKNOWN} is one outside that range, which may be undefined"
    )
    return Table(_BRACKETS, words, lambda: (_bracket_row(spell, a, b, *row) for row in listing()))


def d2_table(spell: Speller, d2: D2) -> Table:
    """Return the table of d₂ on the basis classes."""
    words, both = _coverage("d2 with source and target", d2.ext.region), Spellers(spell, spell)
    if d2.choices:
        words += ", or a value that spectra with this cohomology need not share"
    return Table(("source", "target"), words, lambda: _image_rows(both, d2.images(), D2_SHIFT))


def map_table(spell: Spellers, f: ExtMap) -> Table:
    """Return the table of an induced map on the basis classes."""
    words = _coverage(f"the classes of {f.source.region} with images", f.target.region)
    return Table(("class", "image"), words, lambda: _image_rows(spell, f.images(), f.shift))


def names_table(spell: Speller, names: Mapping[str, Coset], region: Region) -> Table:
    """Return the table of the classes that some names stand for."""

    def rows() -> Iterator[Row]:
        for name, coset in sorted(names.items(), key=lambda item: item[1].representative.bidegree):
            at = coset.representative.bidegree
            yield name, str(at.n), str(at.s), *_coset_fields(spell, coset)

    words = f"these are the names that can be settled in {region}"
    return Table(("name", "n", "s", "class", "indeterminacy"), words, rows)


def ring_table(presentation: Presentation, region: Region, has_relations: bool) -> Table:
    """Return the table of the generators in a range, or of the relations, each of which is zero."""

    def rows() -> Iterator[Row]:
        for at in sorted(region.bidegrees(), key=lambda at: (at.t, at.s)):
            group = presentation.groups[at]
            texts = [name for name, _ in group.generators.values()]
            if has_relations:
                texts = [
                    spell_polynomial(presentation, {leading: 1} | {m: -c for m, c in rest.items()})
                    for leading, rest in group.relations.items()
                ]
            yield from ((text, str(at.n), str(at.s)) for text in texts)

    header, what = ("relation", "relations") if has_relations else ("name", "generators")
    over = "" if presentation.ext.is_ring else " over the sphere"
    return Table((header, "n", "s"), f"complete for the {what}{over} in {region}", rows)


def squares_table(
    spell: Speller, i: int, images: Sequence[tuple[ExtClass, ExtClass | None]], region: Region
) -> Table:
    """Return the table of Sq^i on the basis classes."""

    def rows() -> Iterator[Row]:
        shown = ((x, y) for x, y in images if y is None or y)
        return ((spell(x), UNKNOWN if y is None else spell(y)) for x, y in shown)

    return Table(("class", "image"), _coverage(f"Sq^{i} with source and target", region), rows)


def root_invariant_table(
    spell: Speller, found: Sequence[tuple[ExtClass, Coset | None]], region: Region
) -> Table:
    """Return the table of some classes with their root invariants."""
    words = f"the root invariants lie within {region}"
    if any(coset is None for _, coset in found):
        words += f", and {UNKNOWN} is one that lies beyond"
    header = "class", "root_invariant", "indeterminacy"
    return Table(header, words, lambda: ((spell(x), *_coset_fields(spell, c)) for x, c in found))
