"""This module finds descriptions of a module that can be read in two ways.

These are refused where a user gives them. A store's own module is read as it was resolved, in
sseq's way: repeated lines add up, and the relations are those of the basis in use.
"""

import numpy as np

from extforge.algebra.adem import spell_word
from extforge.algebra.formula import Word, collect, elements, multiply
from extforge.algebra.profiles import dimensions, whole_algebra
from extforge.linalg.small import row_reduce
from extforge.modules.parsing import own_algebra, read_gens, relation_lines
from extforge.modules.presented import Relation, read_relation
from extforge.modules.spec import BASES, FINITE, PRESENTED, ModuleSpec, quote
from extforge.modules.syntax import LineReader

_MOST_PRODUCTS = 1000
_WIDEST_GAP = 64
"""The gap is in multiples of p − 1. Within both limits, a comparison takes seconds at most."""


def refuse_ambiguity(spec: ModuleSpec) -> None:
    """Refuse an action that is given twice, and two lists of relations that differ."""
    if spec.kind == FINITE:
        _refuse_repeated_lines(spec)
    elif spec.kind == PRESENTED and all(f"{basis}_relations" in spec.fields for basis in BASES):
        _refuse_unequal_lists(spec)


def _refuse_repeated_lines(spec: ModuleSpec) -> None:
    reader = LineReader(spec, whole_algebra(spec.prime), read_gens(spec), "action")
    seen: dict[tuple[Word, int], tuple[str, bool]] = {}
    for line in spec.lines("actions", "Sq2 x0 = x2"):
        word, source, terms = reader.action(line)
        if (earlier := seen.get((word, source))) and (terms or earlier[1]):
            raise spec.error(
                f"{spell_word(reader.profile.prime, word)} {reader.names[source]} is given twice, "
                f"as {quote(earlier[0])} and {quote(line)}, which is ambiguous; "
                "give it once, with its whole sum"
            )
        seen[word, source] = line, bool(terms)


def _refuse_unequal_lists(spec: ModuleSpec) -> None:
    reader = LineReader(spec, own_algebra(spec), read_gens(spec), "relation")
    lists = {
        key: {line: read_relation(reader, line) for line in relation_lines(spec, key)}
        for key in (f"{basis}_relations" for basis in BASES)
    }
    for key, other in zip(lists, reversed(lists), strict=True):
        given = [relation for relation in lists[other].values() if relation]
        literal = {frozenset(relation.items()) for relation in given}
        for line, relation in lists[key].items():
            if relation and frozenset(relation.items()) not in literal:
                if (follows := _follows(reader, relation, given)) is None:
                    raise spec.error(
                        f"it is past the limit to check that {quote(line)} in "
                        f'"{key}" follows from "{other}"; keep one list'
                    )
                if not follows:
                    raise spec.error(
                        f'{quote(line)} in "{key}" does not follow from "{other}", '
                        "so the module is ambiguous; keep one list"
                    )


def _follows(reader: LineReader, relation: Relation, given: list[Relation]) -> bool | None:
    """Tell whether a relation is in the submodule that others generate; None if too large."""
    profile, prime = reader.profile, reader.profile.prime

    def degree(terms: Relation) -> int:
        generator, element = next(iter(terms))
        return reader.degrees[generator] + element.degree(prime)

    gaps = [(n, other) for other in given if (n := degree(relation) - degree(other)) >= 0]
    widest = max((n for n, _ in gaps), default=0)
    if widest > _WIDEST_GAP * (prime - 1):
        return None
    if sum(dimensions(profile, widest)[n] for n, _ in gaps) > _MOST_PRODUCTS:
        return None
    multiples = [
        collect(
            prime,
            (
                ((generator, ab), c * d)
                for (generator, b), c in other.items()
                for ab, d in multiply(prime, a, b).items()
            ),
        )
        for n, other in gaps
        for a in elements(profile, n)
    ]
    columns = [*multiples, relation]
    rows = {term: row for row, term in enumerate({term for terms in columns for term in terms})}
    matrix = np.zeros((len(rows), len(columns)), np.uint8)
    for column, terms in enumerate(columns):
        matrix[[rows[term] for term in terms], column] = list(terms.values())
    return len(multiples) not in row_reduce(prime, matrix, len(columns))[1]
