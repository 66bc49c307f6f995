"""This module holds the description of a module, and reads the values in it."""

import json
import re
from typing import Any, NamedTuple

from extforge.errors import ModuleError

FINITE = "finite dimensional module"
PRESENTED = "finitely presented module"
PROJECTIVE = "real projective space"
COMPLEX, QUATERNIONIC = "complex projective space", "quaternionic projective space"
LENS = "lens space"
PROJECTIVE_OVER = {"R": PROJECTIVE, "C": COMPLEX, "H": QUATERNIONIC}
SPACES = (PROJECTIVE, COMPLEX, QUATERNIONIC, LENS)
SUM, TENSOR, TRUNCATION = "direct sum", "tensor product", "truncation"
SUBMODULE, QUOTIENT = "submodule", "quotient module"
COMPOSITES = (SUM, TENSOR, TRUNCATION, SUBMODULE, QUOTIENT)
"""A module of these types is made from those under the key "of"."""
KINDS = (FINITE, PRESENTED, *SPACES, *COMPOSITES)
UNSTABLE_KEY = "unstable_ext"
"""Stores record this in place of "unstable", which older ones may hold with no meaning."""
MOTIVIC_KEY = "motivic_ext"
"""Likewise, this stands for "motivic"."""
WEIGHTS_KEY, MOD_TAU_KEY = "weights", "mod_tau"
BASES = ("milnor", "adem")

MAX_PRIME = 251
MAX_DEGREE = 1_000_000


def read_integer(value: Any) -> int | None:
    """Read an integer, which people also type as 2.0 or "2", or return None."""
    if re.fullmatch(r"\s*[-+]?\d{1,18}(\.0*)?\s*", str(value), re.ASCII):
        return int(str(value).partition(".")[0])
    return None


def encodable(text: str) -> str:
    """Spell out any lone surrogate in the text. JSON and file names can hold them."""
    return text.encode(errors="backslashreplace").decode()


def quote(value: Any) -> str:
    """Write a value as JSON for a message, cut short if it is long."""
    text = encodable(json.dumps(value, ensure_ascii=False))
    return text if len(text) <= 200 else f"{text[:200]}…"


class ModuleSpec(NamedTuple):
    """A spec describes a module by its name, its JSON, and the basis that results are shown in."""

    name: str
    """The name is as the user gave it, and serves in messages and as the store's label."""
    fields: dict[str, Any]
    """The fields are the module's JSON, with any `[k]` added to its shift."""
    basis: str = "milnor"

    def error(self, problem: str) -> ModuleError:
        """Return an error that names this module."""
        return ModuleError(f"module {self.name}: {problem}")

    def integer(self, what: str, value: Any) -> int:
        """Read a value as an integer, or refuse it under the name `what`."""
        if (number := read_integer(value)) is None:
            raise self.error(f"{what} must be an integer, not {quote(value)}")
        return number

    def flag(self, what: str, value: Any) -> bool:
        """Read a value as true or false, or refuse it under the name `what`."""
        if (word := str(value).strip().lower()) not in ("true", "false", "1", "0"):
            raise self.error(f"{what} must be true or false, not {quote(value)}")
        return word in ("true", "1")

    def degree(self, what: str, value: Any, step: int = 1) -> int:
        """Read a value as a degree in multiples of `step`, and add the module's shift."""
        degree = self.integer(f"the degree of {what}", value) * step + self.shift
        if abs(degree) > MAX_DEGREE:
            raise self.error(f"{what} is in degree {degree}, past the limit of ±{MAX_DEGREE}")
        return degree

    def required(self, key: str) -> Any:
        """Return the value of a key, or refuse the module for lacking it."""
        if key not in self.fields:
            raise self.error(f'the key "{key}" is missing; the keys are {quote(list(self.fields))}')
        return self.fields[key]

    def lines(self, key: str, example: str) -> list[str]:
        """Return the list of strings under a required key."""
        lines = self.required(key)
        if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
            raise self.error(f'"{key}" must be a list of strings such as "{example}"')
        return lines

    def updated(self, **fields: Any) -> "ModuleSpec":
        """Return a copy with these keys set."""
        return self._replace(fields=self.fields | fields)

    def shifted(self, degrees: int) -> "ModuleSpec":
        """Return a copy with every class so many degrees higher."""
        return self.updated(shift=self.shift + degrees) if degrees else self

    def as_unstable(self, is_unstable: bool = True) -> "ModuleSpec":
        """Return a copy that is resolved unstably, or else stably."""
        fields = {key: value for key, value in self.fields.items() if key != UNSTABLE_KEY}
        return self._replace(fields=fields | {UNSTABLE_KEY: True} if is_unstable else fields)

    @property
    def is_unstable(self) -> bool:
        """Tell whether it is resolved by free unstable modules."""
        return self.flag(f'"{UNSTABLE_KEY}"', self.fields.get(UNSTABLE_KEY, False))

    def as_motivic(self) -> "ModuleSpec":
        """Return a copy that is resolved motivically."""
        return self.updated(**{MOTIVIC_KEY: True})

    @property
    def is_motivic(self) -> bool:
        """Tell whether it is resolved over the C-motivic Steenrod algebra."""
        return self.flag(f'"{MOTIVIC_KEY}"', self.fields.get(MOTIVIC_KEY, False))

    @property
    def is_mod_tau(self) -> bool:
        """Tell whether it is motivic, and smashed with Cτ."""
        return self.is_motivic and self.flag(
            f'"{MOD_TAU_KEY}"', self.fields.get(MOD_TAU_KEY, False)
        )

    @property
    def parts(self) -> list["ModuleSpec"]:
        """Return the modules under "of", which one of the `COMPOSITES` is made from."""
        parts = self.required("of")
        parts = parts if isinstance(parts, list) else [parts]
        if not parts or not all(isinstance(part, dict) for part in parts):
            raise self.error('"of" must hold the JSON of a module, or a list of them')
        return [self._replace(fields=part) for part in parts]

    @property
    def prime(self) -> int:
        """Return "p", which must be a prime below 256."""
        prime = self.integer('"p"', self.required("p"))
        if prime > MAX_PRIME:
            raise self.error(f"p = {prime} is past the limit: it must be a prime below 256")
        if prime < 2 or any(prime % divisor == 0 for divisor in range(2, prime)):
            raise self.error(f"p = {prime} is not a prime")
        return prime

    @property
    def shift(self) -> int:
        """Return the amount that is added to every degree in the file."""
        return self.integer('"shift"', self.fields.get("shift", 0))

    @property
    def kind(self) -> str:
        """Return "type" as one of the `KINDS`."""
        kind = " ".join(re.split(r"[\s_-]+", str(self.required("type")).strip().lower()))
        if kind not in KINDS:
            raise self.error(
                f"the type {quote(self.fields['type'])} is unknown; "
                f"it must be one of {', '.join(map(quote, KINDS))}"
            )
        return kind
