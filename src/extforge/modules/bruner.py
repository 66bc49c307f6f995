"""This module reads Robert Bruner's `Def` files: a dimension, degrees, and `g r k g1 … gk`."""

import re
from collections.abc import Iterator
from typing import Any

from extforge.modules.finite import MAX_DIMENSION
from extforge.modules.spec import FINITE, ModuleSpec, quote


def is_def(text: str) -> bool:
    """Tell a Def file from JSON, by the number that it begins with."""
    return re.match(r"\s*\+?\d", text) is not None


def read_def(spec: ModuleSpec, text: str) -> dict[str, Any]:
    """Convert a Def file to JSON, with class g named x{g}. Only messages heed its line breaks."""
    words: Iterator[tuple[int, str]] = (
        (number, word) for number, line in enumerate(text.splitlines(), 1) for word in line.split()
    )

    def take(what: str, allowed: range | None, found: tuple[int, str] | None = None) -> int:
        if (found := found or next(words, None)) is None:
            raise spec.error(f"this Def file ends where {what} should be")
        line, word = found
        value = spec.integer(f"on line {line}, {what}", word)
        if allowed is not None and value not in allowed:
            bounds = f"from {allowed.start} to {allowed.stop - 1}"
            raise spec.error(f"on line {line}, {what} is {quote(value)}, but must be {bounds}")
        return value

    classes = range(take("the dimension", range(MAX_DIMENSION + 1)))
    gens = {f"x{g}": take(f"the degree of class {g}", None) for g in classes}
    actions, seen = [], dict[tuple[int, int], tuple[int, int]]()
    for first in words:
        source = take("the class that a square acts on", classes, first)
        square = take(f"the square that acts on class {source}", range(10**9))
        what = f"Sq{square} of class {source}"
        count = take(f"the number of terms of {what}", range(len(classes) + 1))
        if (earlier := seen.get((source, square))) and (count or earlier[1]):
            raise spec.error(
                f"{what} is given twice, on lines {earlier[0]} and {first[0]}, which is "
                "ambiguous; give it once, with its whole sum"
            )
        seen[source, square] = first[0], count
        terms = [f"x{take(f'a term of {what}', classes)}" for _ in range(count)]
        actions.append(f"Sq{square} x{source} = {' + '.join(terms) or 0}")
    return {"p": 2, "type": FINITE, "gens": gens, "actions": actions}
