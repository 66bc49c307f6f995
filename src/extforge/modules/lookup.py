"""This module finds a module by name or path, and reads its file."""

import json
import logging
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from extforge.errors import ModuleError
from extforge.modules.algebras import AlgebraSource, read_algebra
from extforge.modules.ambiguity import refuse_ambiguity
from extforge.modules.bruner import is_def, read_def
from extforge.modules.constructions import restricted
from extforge.modules.expressions import is_expression, read_expression, words_of
from extforge.modules.files import read_limited
from extforge.modules.keys import OVER_KEY, check_keys
from extforge.modules.library import LIBRARY, built_in
from extforge.modules.parsing import check_depth
from extforge.modules.spec import BASES, COMPOSITES, MOD_TAU_KEY, ModuleSpec, encodable, quote

MAX_FILE_BYTES = 1 << 24
_MAX_CHART_BYTES = 1 << 27


@dataclass(frozen=True)
class ModuleName:
    """This is a module's name, or a path that counts from `folder` and not the working folder."""

    text: str
    folder: Path

    def __str__(self) -> str:
        return self.text


ModuleSource = str | os.PathLike[str] | Mapping[str, Any] | ModuleSpec | ModuleName

_log = logging.getLogger("extforge")
_NAME = re.compile(
    r"\s*(?P<name>.*?)\s*(?:\[(?P<shift>[^\[\]/]*)(?P<closed>\])?)?\s*(?:@(?P<basis>[^@/.]*))?",
    re.DOTALL,
)


def find_spec(source: ModuleSource, over: AlgebraSource | None = None) -> ModuleSpec:
    """Read `NAME[k]@basis`, for a file, a built-in or an expression, or the JSON object itself.

    A `ModuleSpec` has been read before, perhaps for a store, and is taken as it is.
    """
    if isinstance(source, ModuleSpec):
        return source if over is None else restricted(source, over)
    if isinstance(source, Mapping):
        label = str(source.get("name", "from Python"))
        spec = _in_basis(_vetted(_parse(label, json.dumps(dict(source), default=str))), None)
    else:
        spec = _find_named(_as_name(source))
    return _with_algebra(spec, over)


def _with_algebra(spec: ModuleSpec, over: AlgebraSource | None) -> ModuleSpec:
    """Restrict a module to the algebra that is asked for, or else to the one in its file."""
    fields = dict(spec.fields)
    named = fields.pop(OVER_KEY, None)
    spec = spec._replace(name=encodable(spec.name), fields=fields)
    if named is not None:
        own = read_algebra(spec, named)
        if over is None:
            over = named
        elif not (asked := read_algebra(spec, over)).lies_in(own):
            raise spec.error(f"it is a module over {own}, which does not contain {asked}")
    return spec if over is None else restricted(spec, over)


def recorded_spec(label: str, fields: Mapping[str, Any], basis: str) -> ModuleSpec:
    """Read the module of another program's resolution in the way that it was resolved."""
    return _parse(encodable(label), json.dumps(fields))._replace(basis=basis)


def module_files(source: ModuleSource) -> list[Path]:
    """List the files that a module is read from."""
    if isinstance(source, ModuleSpec | Mapping):
        return []
    name = _as_name(source)
    if path := _exact_file(name) or _file_for(_parts(name.text)["name"], name.folder):
        return [path]
    words = words_of(name.text) if is_expression(name.text) else []
    return [path for word in words if (path := _file_for(word, name.folder))]


def _as_name(source: str | os.PathLike[str] | ModuleName) -> ModuleName:
    return source if isinstance(source, ModuleName) else ModuleName(os.fspath(source), Path())


def _parts(text: str) -> re.Match[str]:
    parts = _NAME.fullmatch(text)
    assert parts is not None
    return parts


def _exact_file(name: ModuleName) -> Path | None:
    path = name.folder / os.path.expanduser(name.text)  # noqa: PTH111 (never raises)
    return path if os.path.isfile(path) else None  # noqa: PTH113 (never raises)


def _find_named(name: ModuleName) -> ModuleSpec:
    text, parts = name.text, _parts(name.text)
    if path := _exact_file(name):
        return _in_basis(_read(text, path), None)
    spec, basis = ModuleSpec(text, {}), parts["basis"] and parts["basis"].strip().lower()
    if basis not in (None, *BASES):
        raise spec.error(f"the basis after @ must be milnor or adem, not {quote(parts['basis'])}")
    if is_expression(parts["name"]) and not _file_for(parts["name"], name.folder):
        typed = text if basis is None else text[: parts.start("basis") - 1]
        made = read_expression(typed, lambda word: find_spec(ModuleName(word, name.folder)))
        return _in_basis(made._replace(name=text), basis)
    if parts["shift"] is not None and not parts["closed"]:
        raise spec.error("the bracket of the shift is not closed")
    shift = 0 if parts["shift"] is None else spec.integer("the shift in brackets", parts["shift"])
    spec = _in_basis(_look_up(text, parts["name"], name.folder), basis)
    return spec.shifted(shift)


def _in_basis(spec: ModuleSpec, asked: str | None) -> ModuleSpec:
    """Set the basis. As in sseq, a file that does not allow it gets the one that it allows."""
    listed = spec.fields.get("algebra", list(BASES))
    allowed = [basis for basis in BASES if basis in str(listed).lower()]
    if not allowed:
        raise spec.error(f'"algebra" must list milnor or adem, not {quote(listed)}')
    if asked not in (None, *allowed):
        _log.warning("module %s allows only the basis %s, so that is used", spec.name, allowed[0])
    return spec._replace(basis=asked if asked in allowed else allowed[0])


def _file_for(name: str, folder: Path) -> Path | None:
    if path := _exact_file(ModuleName(name, folder)):
        return path
    paths = [f"{name}.json", f"steenrod_modules/{name}.json"]
    # Bruner keeps each module in a folder of its own.
    paths += [f"{name}/Def"] * (built_in(name) is None)
    found = (_exact_file(ModuleName(path, folder)) for path in paths)
    return next((path for path in found if path and not _holds_chart(path)), None)


def _is_chart(fields: Any) -> bool:
    """Recognise SeqSee's JSON, which people name after the module that it shows."""
    return isinstance(fields, dict) and "nodes" in fields and not {"p", "type"} & fields.keys()


def _holds_chart(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return _is_chart(json.loads(file.read(_MAX_CHART_BYTES)))
    except (OSError, ValueError, RecursionError):
        return False


def _look_up(label: str, name: str, folder: Path) -> ModuleSpec:
    if (path := _file_for(name, folder)) is not None:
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
    data = read_limited(path, MAX_FILE_BYTES, lambda why: ModuleError(f"module {label}: {why}"))
    text = data.decode(json.detect_encoding(data), errors="replace")
    if not text.strip():
        raise ModuleError(f"module {label}: this is not JSON or a Def file: {path} is empty")
    if is_def(text):
        return ModuleSpec(label, read_def(ModuleSpec(label, {}), text))
    return _vetted(_parse(label, data))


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
    if _is_chart(fields):
        raise spec.error("this is a chart for SeqSee, and no module")
    fields = without_repeats([(key.lower(), value) for key, value in fields.items()])
    return spec._replace(fields={key: value for key, value in fields.items() if value is not None})


def _vetted(spec: ModuleSpec) -> ModuleSpec:
    """Refuse what a user may have meant in another way than it would be read."""
    text = json.dumps(spec.fields, ensure_ascii=False)
    if broken := re.search("[\ud800-\udfff]", text):
        raise spec.error(f"{encodable(broken[0])} is half of a surrogate pair, and no character")
    if "unstable" in spec.fields:
        fields = dict(spec.fields)
        is_unstable = spec.flag('"unstable"', fields.pop("unstable"))
        spec = spec._replace(fields=fields).as_unstable(is_unstable)
    if "motivic" in spec.fields or MOD_TAU_KEY in spec.fields:
        fields = dict(spec.fields)
        flags = {
            "motivic": fields.pop("motivic", False),
            MOD_TAU_KEY: fields.get(MOD_TAU_KEY, False),
        }
        is_motivic = [spec.flag(f'"{key}"', value) for key, value in flags.items()]
        spec = spec._replace(fields=fields)
        spec = spec.as_motivic() if any(is_motivic) else spec
    check_keys(spec)
    refuse_ambiguity(spec)
    if spec.kind not in COMPOSITES:
        return spec
    check_depth(spec)
    parts = [_vetted(_parse(spec.name, json.dumps(part.fields))) for part in spec.parts]
    if any(part.is_motivic for part in parts):
        raise spec.error(
            'a module under "of" cannot be motivic; write an expression such as "Ctau * C2"'
        )
    return spec.updated(of=[_with_algebra(part, None).fields for part in parts])
