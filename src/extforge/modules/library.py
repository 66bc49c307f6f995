"""The built-in modules, under sseq's names."""

from typing import Any

FINITE = "finite dimensional module"


def _module(degrees: dict[str, int], *actions: str) -> dict[str, Any]:
    return {"p": 2, "type": FINITE, "gens": degrees, "actions": list(actions)}


def _cells(*degrees: int) -> dict[str, int]:
    return {f"x{degree}": degree for degree in degrees}


def _hopf_cofibre(degree: int) -> dict[str, Any]:
    return _module(_cells(0, degree), f"Sq{degree} x0 = x{degree}")


def _projective_space(top: int) -> dict[str, Any]:
    """Sq^a x^j = C(j, a)·x^(j+a), and for a power of 2 that coefficient is a digit of j."""
    squares = [(1 << k, j) for j in range(1, top + 1) for k in range(j.bit_length())]
    actions = [f"Sq{a} x{j} = x{j + a}" for a, j in squares if j & a and j + a <= top]
    return _module(_cells(*range(1, top + 1)), *actions)


LIBRARY = {
    "S_2": _module(_cells(0)),
    "C2": _hopf_cofibre(1),
    "Ceta": _hopf_cofibre(2),
    "Cnu": _hopf_cofibre(4),
    "Csigma": _hopf_cofibre(8),
    # A(1) / A(1)·Sq3: Sq2 steps up by two, and Sq1 joins the two lowest and the two highest.
    "Joker": _module(
        _cells(*range(5)),
        *(f"Sq2 x{j} = x{j + 2}" for j in range(3)),
        *(f"Sq1 x{j} = x{j + 1}" for j in (0, 3)),
    ),
    "RP4": _projective_space(4),
}
