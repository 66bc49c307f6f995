"""This module writes the dimensions of Ext as text."""

from collections.abc import Callable, Mapping

Dimensions = Mapping[tuple[int, int], int]

ZERO, UNKNOWN = ".", "?"


def as_csv(counts: Mapping[tuple[int, ...], int], header: str = "n,s,dim") -> str:
    """Return a line for each degree, under a header."""
    rows = (",".join(map(str, (*degree, count))) for degree, count in sorted(counts.items()))
    return "\n".join([header, *rows, ""])


def as_grid(
    dimensions: Dimensions, stems: range, is_known: Callable[[int, int], bool], width: int
) -> str:
    """Return a grid with stems across and filtrations up, in panels at most `width` wide."""
    highest = max((s for _, s in dimensions), default=0)
    margin = len(str(highest)) + 2
    cell = len(str(max(dimensions.values(), default=0))) + 1
    step = max(5, (width - margin) // cell // 5 * 5)
    panels = []
    for first in range(0, len(stems), step):
        shown = stems[first : first + step]
        top = max((s for n, s in dimensions if n in shown), default=0)
        lines = []
        for s in range(top, -1, -1):
            marks = (dimensions.get((n, s)) or (ZERO if is_known(n, s) else UNKNOWN) for n in shown)
            lines.append(f"{s} |".rjust(margin) + "".join(f"{mark:>{cell}}" for mark in marks))
        labels = "".join(f"{n:<{5 * cell - 1}} " for n in shown[::5])
        lines += [
            "+".rjust(margin) + "-" * cell * len(shown),
            " " * (margin + cell - 1) + labels.rstrip(),
        ]
        panels.append("\n".join(lines) + "\n")
    return "\n".join(panels)
