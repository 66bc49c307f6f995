"""Finding a module by name or path, and reading its JSON."""

import json
import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from extforge.errors import ModuleError
from extforge.modules.library import LIBRARY

MAX_FILE_BYTES = 1 << 24

ModuleSource = str | os.PathLike[str] | Mapping[str, Any]

_KEYS = ("p", "type", "gens", "actions", "algebra", "profile", "shift", "cofiber", "name")
_NAME = re.compile(
    r"\s*(?P<name>.*?)\s*(?:\[(?P<shift>[^\[\]/]*)(?P<closed>\])?)?\s*(?:@(?P<basis>[^@/.]*))?",
    re.DOTALL,
)


class ModuleSpec(NamedTuple):
    name: str
    """As the user gave it, for messages and as the store's label."""
    fields: dict[str, Any]
    """The module's JSON, with any `[k]` added to its shift."""
    basis: str = "milnor"

    def error(self, problem: str) -> ModuleError:
        return ModuleError(f"module {self.name}: {problem}")

    def integer(self, what: str, value: Any) -> int:
        """People also type 2 as 2.0 or "2"."""
        if re.fullmatch(r"\s*[-+]?\d{1,18}(\.0*)?\s*", str(value), re.ASCII):
            return int(str(value).partition(".")[0])
        raise self.error(f"{what} must be an integer, not {quote(value)}")

    def required(self, key: str) -> Any:
        if key not in self.fields:
            raise self.error(f'the key "{key}" is missing')
        return self.fields[key]

    @property
    def prime(self) -> int:
        return self.integer('"p"', self.required("p"))

    @property
    def shift(self) -> int:
        return self.integer('"shift"', self.fields.get("shift", 0))


def quote(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 200 else f"{text[:200]}…"


def find_spec(source: ModuleSource) -> ModuleSpec:
    """`NAME[k]@basis`, where NAME is a file or a built-in; or the JSON object itself."""
    if isinstance(source, Mapping):
        return _parse(str(source.get("name", "from Python")), json.dumps(dict(source), default=str))
    text = os.fspath(source)
    if os.path.isfile(text):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return _read(text, Path(text))
    parts = _NAME.fullmatch(text)
    assert parts is not None
    spec = ModuleSpec(text, {}, (parts["basis"] or "milnor").strip().lower())
    if parts["basis"] == "" or spec.basis not in ("milnor", "adem"):
        raise spec.error(f"the basis after @ must be milnor or adem, not {quote(parts['basis'])}")
    if parts["shift"] is not None and not parts["closed"]:
        raise spec.error("the bracket of the shift is not closed")
    shift = 0 if parts["shift"] is None else spec.integer("the shift in brackets", parts["shift"])
    spec = _look_up(text, parts["name"])._replace(basis=spec.basis)
    if shift:
        spec.fields["shift"] = spec.shift + shift
    return spec


def _file_for(name: str, folder: Path) -> Path | None:
    paths = (folder / path for path in (name, f"{name}.json", f"steenrod_modules/{name}.json"))
    return next(filter(os.path.isfile, paths), None)


def beside(folder: Path, text: str) -> str:
    """The name of a module, with the path of its file if that is to be found from this folder."""
    parts = _NAME.fullmatch(text)
    assert parts is not None
    path = _file_for(os.path.expanduser(parts["name"]), folder)  # noqa: PTH111 (never raises)
    return text if path is None else f"{path}{text[parts.end('name') :]}"


def _look_up(label: str, name: str) -> ModuleSpec:
    if (path := _file_for(name, Path())) is not None:
        return _read(label, path)
    for known, fields in LIBRARY.items():
        if known.lower() == name.lower():
            return ModuleSpec(label, dict(fields))
    raise ModuleError(
        f"module {label}: there is no such file, and the built-in modules are {', '.join(LIBRARY)}"
    )


def _read(label: str, path: Path) -> ModuleSpec:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ModuleError(f"module {label}: cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise ModuleError(f"module {label}: {path} is past the limit of {MAX_FILE_BYTES} bytes")
    return _parse(label, data)


def _parse(label: str, text: str | bytes) -> ModuleSpec:
    spec = ModuleSpec(label, {})

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in pairs:
            if key.strip() in fields:
                raise spec.error(f"{quote(key)} is given twice")
            fields[key.strip()] = value
        return fields

    try:
        fields = json.loads(text, object_pairs_hook=without_repeats, parse_constant=str)
    except (ValueError, RecursionError) as error:
        raise spec.error(f"this is not JSON: {error}") from error
    if not isinstance(fields, dict):
        raise spec.error("the file must hold one JSON object")
    fields = without_repeats([(key.lower(), value) for key, value in fields.items()])
    # sseq ignores unknown keys. But a misspelt shift, profile or cofiber would change the answer.
    for key in fields:
        for meant in get_close_matches(key, set(_KEYS) - {*fields, "name"}, 1, cutoff=0.75):
            if key not in _KEYS:
                raise spec.error(f'the key {quote(key)} is unknown; did you mean "{meant}"?')
    return spec._replace(fields={key: value for key, value in fields.items() if value is not None})
