"""This module sets names and users' text for each format, so that nothing in them can act."""

import html
import re

from extforge.ext.spelling import class_as_tex

_LOWERED, _RAISED = (str.maketrans("0123456789", digits) for digits in ("₀₁₂₃₄₅₆₇₈₉", "⁰¹²³⁴⁵⁶⁷⁸⁹"))
_PARTS = re.compile(r"(x_-?\d+_\d+_\d+|\[[^\]]*\])|\bP(\d+)(?=[^\W\d])|\^(\d+)|(?<=[^\W\d_])(\d+)")
_TEX_SIGNS = {"∞": r"$\infty$", "≤": r"$\le$", "≥": r"$\ge$", "∧": r"$\wedge$", "∨": r"$\vee$"}
_TEX_SIGNS |= {
    letter: f"$\\{name}$"
    for letter, name in zip(
        "αβγδεζηθκλμνξπρστφχψωΔΣΩ",
        "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau phi "  # noqa: SIM905
        "chi psi omega Delta Sigma Omega".split(),
        strict=True,
    )
}
_TEX_SIGNS |= {str(d).translate(_LOWERED): f"$_{d}$" for d in range(10)}
_TEX_SIGNS |= {str(d).translate(_RAISED): f"$^{d}$" for d in range(10)}


def printable(text: str) -> str:
    """Return text without control characters."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def markup(text: str) -> str:
    """Return text for HTML or SVG."""
    return html.escape(printable(text))


def label_as_unicode(label: str) -> str:
    """Return a class with its indices and powers set as such, as P²d₀ for `P2d0`."""

    def part(found: re.Match[str]) -> str:
        plain, period, power, index = found.groups()
        if plain or index:
            return plain or index.translate(_LOWERED)
        return "P" * bool(period) + (period or power).translate(_RAISED)

    return _PARTS.sub(part, label).replace(" * ", "·").replace("'", "′")


def label_as_tex(label: str) -> str:
    """Return a class as a formula. pdfTeX knows no letters past ASCII."""
    formula = re.sub(
        r"[^\0-\x7f]", lambda f: _TEX_SIGNS.get(f[0], "?").strip("$") + " ", class_as_tex(label)
    )
    return f"${formula}$"


def text_as_tex(text: str) -> str:
    """Return text for TeX. Signs go by their codes, in the one font that has them all."""

    def sign(found: re.Match[str]) -> str:
        code = ord(found[0])
        return rf"\texttt{{\symbol{{{code}}}}}" if code < 127 else _TEX_SIGNS.get(found[0], "?")

    return re.sub(r"[^A-Za-z0-9 .,:;=()+/-]", sign, printable(text))
