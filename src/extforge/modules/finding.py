"""Finding a module by name or path, and reading its file."""

import json
import logging
import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from extforge.errors import ModuleError
from extforge.modules.algebras import AlgebraSource
from extforge.modules.bruner import is_def, read_def
from extforge.modules.constructions import restricted
from extforge.modules.library import LIBRARY, built_in
from extforge.modules.parsing import RESTRICTION_KEY
from extforge.modules.spec import BASES, FINITE, PRESENTED, PROJECTIVE, ModuleSpec, quote

MAX_FILE_BYTES = 1 << 24

ModuleSource = str | os.PathLike[str] | Mapping[str, Any] | ModuleSpec

_COMMON_KEYS = ("p", "type", "algebra", "profile", "shift", "cofiber", "name")
_KEYS = {
    FINITE: ("gens", "actions"),
    PRESENTED: ("gens", "milnor_relations", "adem_relations", RESTRICTION_KEY),
    PROJECTIVE: ("min", "max", "clear_bottom"),
}
_LABELS = ("name", "products", "self_maps", "comment", "description")
_log = logging.getLogger("extforge")
_NAME = re.compile(
    r"\s*(?P<name>.*?)\s*(?:\[(?P<shift>[^\[\]/]*)(?P<closed>\])?)?\s*(?:@(?P<basis>[^@/.]*))?",
    re.DOTALL,
)


def find_spec(source: ModuleSource, over: AlgebraSource | None = None) -> ModuleSpec:
    """`NAME[k]@basis`, where NAME is a file or a built-in; or the JSON object itself."""
    if isinstance(source, ModuleSpec):
        spec = source
    elif isinstance(source, Mapping):
        label = str(source.get("name", "from Python"))
        spec = _in_basis(_parse(label, json.dumps(dict(source), default=str)), None)
    else:
        spec = _find_named(os.fspath(source))
    return spec if over is None else restricted(spec, over)


def _find_named(text: str) -> ModuleSpec:
    if os.path.isfile(text):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return _in_basis(_read(text, Path(text)), None)
    parts = _NAME.fullmatch(text)
    assert parts is not None
    spec, basis = ModuleSpec(text, {}), parts["basis"] and parts["basis"].strip().lower()
    if basis not in (None, *BASES):
        raise spec.error(f"the basis after @ must be milnor or adem, not {quote(parts['basis'])}")
    if parts["shift"] is not None and not parts["closed"]:
        raise spec.error("the bracket of the shift is not closed")
    shift = 0 if parts["shift"] is None else spec.integer("the shift in brackets", parts["shift"])
    spec = _in_basis(_look_up(text, parts["name"]), basis)
    return spec.updated(shift=spec.shift + shift) if shift else spec


def _in_basis(spec: ModuleSpec, asked: str | None) -> ModuleSpec:
    """As in sseq, a file that does not allow the basis asked for gets the one that it allows."""
    listed = spec.fields.get("algebra", list(BASES))
    allowed = [basis for basis in BASES if basis in str(listed).lower()]
    if not allowed:
        raise spec.error(f'"algebra" must list milnor or adem, not {quote(listed)}')
    if asked not in (None, *allowed):
        _log.warning("module %s allows only the basis %s, so that is used", spec.name, allowed[0])
    return spec._replace(basis=asked if asked in allowed else allowed[0])


def _file_for(name: str, folder: Path) -> Path | None:
    paths = [name, f"{name}.json", f"steenrod_modules/{name}.json"]
    # Bruner keeps each module in a folder of its own.
    paths += [f"{name}/Def"] * (built_in(name) is None)
    return next(filter(os.path.isfile, (folder / path for path in paths)), None)


def beside(folder: Path, text: str) -> str:
    """The name of a module, with the path of its file if that is to be found from this folder."""
    parts = _NAME.fullmatch(text)
    assert parts is not None
    path = _file_for(os.path.expanduser(parts["name"]), folder)  # noqa: PTH111 (never raises)
    return text if path is None else f"{path}{text[parts.end('name') :]}"


def _look_up(label: str, name: str) -> ModuleSpec:
    if (path := _file_for(name, Path())) is not None:
        return _read(label, path)
    if (fields := built_in(name)) is not None:
        return ModuleSpec(label, fields)
    close = "".join(
        f'did you mean "{meant}"? ' for meant in get_close_matches(name[:99], LIBRARY, 1)
    )
    raise ModuleError(
        f"module {label}: there is no such file or built-in module; "
        f"{close}extforge module list shows those"
    )


def _read(label: str, path: Path) -> ModuleSpec:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ModuleError(f"module {label}: cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_FILE_BYTES:
        raise ModuleError(f"module {label}: {path} is past the limit of {MAX_FILE_BYTES} bytes")
    text = data.decode(json.detect_encoding(data), errors="replace")
    if is_def(text):
        return ModuleSpec(label, read_def(ModuleSpec(label, {}), text))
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
    spec = spec._replace(fields={key: value for key, value in fields.items() if value is not None})
    _check_keys(spec, list(fields))
    return spec


def _check_keys(spec: ModuleSpec, keys: list[str]) -> None:
    """sseq ignores unknown keys. But a misspelt shift, profile or max would change the answer."""
    kind = spec.kind if "type" in spec.fields else FINITE
    known = {*_COMMON_KEYS, *_KEYS[kind]}
    for key in keys:
        if key not in {*known, *_LABELS}:
            absent, cutoff = known - {*keys, "name"}, 0.75 if kind == FINITE else 0.6
            for meant in get_close_matches(key, absent, 1, cutoff):
                raise spec.error(f'the key {quote(key)} is unknown; did you mean "{meant}"?')
            if kind != FINITE and any(key in others for others in _KEYS.values()):
                raise spec.error(f"the key {quote(key)} has no meaning for a {kind}")
