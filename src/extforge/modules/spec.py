"""A module as it is described: its name, its JSON, and the basis that its results are shown in."""

import json
import re
from typing import Any, NamedTuple

from extforge.errors import ModuleError

FINITE = "finite dimensional module"
PRESENTED = "finitely presented module"
PROJECTIVE = "real projective space"
BASES = ("milnor", "adem")

MAX_PRIME = 251
MAX_DEGREE = 1_000_000


def read_integer(value: Any) -> int | None:
    """People also type 2 as 2.0 or "2"."""
    if re.fullmatch(r"\s*[-+]?\d{1,18}(\.0*)?\s*", str(value), re.ASCII):
        return int(str(value).partition(".")[0])
    return None


def encodable(text: str) -> str:
    """The text with any lone surrogate spelled out. JSON and file names can hold them."""
    return text.encode(errors="backslashreplace").decode()


def quote(value: Any) -> str:
    text = encodable(json.dumps(value, ensure_ascii=False))
    return text if len(text) <= 200 else f"{text[:200]}…"


class ModuleSpec(NamedTuple):
    name: str
    """As the user gave it, for messages and as the store's label."""
    fields: dict[str, Any]
    """The module's JSON, with any `[k]` added to its shift."""
    basis: str = "milnor"

    def error(self, problem: str) -> ModuleError:
        return ModuleError(f"module {self.name}: {problem}")

    def integer(self, what: str, value: Any) -> int:
        if (number := read_integer(value)) is None:
            raise self.error(f"{what} must be an integer, not {quote(value)}")
        return number

    def flag(self, what: str, value: Any) -> bool:
        if (word := str(value).strip().lower()) not in ("true", "false", "1", "0"):
            raise self.error(f"{what} must be true or false, not {quote(value)}")
        return word in ("true", "1")

    def degree(self, what: str, value: Any) -> int:
        """With the shift."""
        degree = self.integer(f"the degree of {what}", value) + self.shift
        if abs(degree) > MAX_DEGREE:
            raise self.error(f"{what} is in degree {degree}, past the limit of ±{MAX_DEGREE}")
        return degree

    def required(self, key: str) -> Any:
        if key not in self.fields:
            raise self.error(f'the key "{key}" is missing; the keys are {quote(list(self.fields))}')
        return self.fields[key]

    def lines(self, key: str, example: str) -> list[str]:
        lines = self.required(key)
        if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
            raise self.error(f'"{key}" must be a list of strings such as "{example}"')
        return lines

    def updated(self, **fields: Any) -> "ModuleSpec":
        return self._replace(fields=self.fields | fields)

    @property
    def prime(self) -> int:
        prime = self.integer('"p"', self.required("p"))
        if prime > MAX_PRIME:
            raise self.error(f"p = {prime} is past the limit: it must be a prime below 256")
        if prime < 2 or any(prime % divisor == 0 for divisor in range(2, prime)):
            raise self.error(f"p = {prime} is not a prime")
        return prime

    @property
    def shift(self) -> int:
        return self.integer('"shift"', self.fields.get("shift", 0))

    @property
    def kind(self) -> str:
        kind = " ".join(re.split(r"[\s_-]+", str(self.required("type")).strip().lower()))
        if kind not in (FINITE, PRESENTED, PROJECTIVE):
            raise self.error(
                f"the type {quote(self.fields['type'])} is unknown; "
                f'it must be "{FINITE}", "{PRESENTED}" or "{PROJECTIVE}"'
            )
        return kind
