"""This module reads job files: TOML that says what to compute, and how to ask SLURM for it."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from string import Template
from typing import Any

from extforge import units
from extforge.adams.statements import PUBLISHED
from extforge.api.adams import page_number
from extforge.cli.map_files import has_arrow
from extforge.compute.settings import RUN_OPTIONS, RunOption, Settings
from extforge.errors import ExtforgeError
from extforge.modules.lookup import ModuleName
from extforge.modules.spec import read_integer
from extforge.operations.resolve import ResolveRequest
from extforge.render.charts import FORMATS

STAGES = (
    "resolve", "products", "massey", "maps", "ring", "d2", "page", "chart", "verify",
    "verify-deep", "prune",
)  # fmt: skip
CONTINUATIONS = ("requeue", "chain", "none")
ALLOCATION = {"nodes": 1, "tasks_per_node": 4}
"""`submit` asks for this, and `plan` assumes it, unless the [slurm] table says otherwise."""
PINNED = "EXTFORGE_PATH_"
"""`submit` keeps the value of a path's $NAME under this prefix, for all the runs of its job."""
_PLACEHOLDER = "{module}"
_MAX_BYTES = 1 << 20

_ValueReader = Callable[[Any], Any]


def _suggestion(word: str, choices: Sequence[str]) -> str:
    close = get_close_matches(word, choices, 1)
    return f'did you mean "{close[0]}"?' if close else f"the choices are: {', '.join(choices)}"


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or not value.strip().isprintable():
        raise ValueError(f"{value!r} is not one line of text in quotes")
    return value.strip()


def _integer(value: Any, least: int | None = None) -> int:
    if (number := read_integer(value)) is None:
        raise ValueError(f"{value!r} is not an integer")
    if least is not None and number < least:
        raise ValueError(f"{number} is less than {least}")
    return number


def _choice(choices: Sequence[str], value: Any) -> str:
    if (word := _text(value).lower().replace("_", "-")) not in choices:
        raise ValueError(f"{value!r} is unknown; {_suggestion(word, choices)}")
    return word


def _list(read: _ValueReader, value: Any) -> list[Any]:
    return [read(item) for item in (value if isinstance(value, list) else [value])]


def _word(value: Any) -> str:
    """Read a word for an #SBATCH line, which has no quoting. An account may be a number."""
    word = _text(str(value) if type(value) is int else value)
    if not re.fullmatch(r"[\w.,:@+/-]+", word):
        raise ValueError(f"{value!r} may hold only letters, digits and . , : @ + / - _")
    return word


def _sbatch_line(value: Any) -> str:
    if not (line := _text(value).removeprefix("#SBATCH").strip()).startswith("-"):
        raise ValueError(f'{value!r} is no option of sbatch, such as "--constraint=avx2"')
    return line


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{value!r} is neither true nor false")
    return value


def _rows(lengths: range, example: str, value: Any) -> list[list[str]]:
    """Read a list of lists of text. One row needs no outer brackets."""
    rows = value if isinstance(value, list) and value and isinstance(value[0], list) else [value]
    if not all(isinstance(row, list) and len(row) in lengths for row in rows):
        raise ValueError(f"{value!r} is not a list such as {example}")
    return [_list(_text, row) for row in rows]


def _chart_format(value: Any) -> str:
    return _choice(list(FORMATS), _text(value).lstrip("."))


def _page(value: Any) -> str:
    try:
        page_number(value)
    except ExtforgeError as error:
        raise ValueError(str(error)) from None
    return str(value)


def _run_option(option: RunOption, value: Any) -> Any:
    if option.choices:
        return _choice(option.choices, value)
    return _integer(value) if option.read is int else option.read(value)


_positive = partial(_integer, least=1)
_SLURM_KEYS: dict[str, _ValueReader] = {
    "account": _word,
    "partition": _word,
    "qos": _word,
    "time": partial(units.duration, bare_unit=60),
    "nodes": _positive,
    "tasks_per_node": _positive,
    "cpus_per_task": _positive,
    "memory": partial(units.size, bare_unit=1 << 20),
    "mpi": _word,
    "continue_by": partial(_choice, CONTINUATIONS),
    "max_restarts": partial(_integer, least=0),
    "sbatch": partial(_list, _sbatch_line),
    "setup": partial(_list, _text),
}
_STRUCTURE_KEYS: dict[str, _ValueReader] = {
    "products": partial(_list, _text),
    "massey": partial(_rows, range(2, 4), '[["h3", "h0^4"], ["h0", "h1", "h0"]]'),
    "maps": partial(_rows, range(2, 3), '[["target.zarr", "x0 -> x0"]]'),
    "secondary": _flag,
    "names": _flag,
    "save_maps": _flag,
    "unit": _text,
    "chart": partial(_list, _chart_format),
    "known": partial(_list, _text),
    "page": _page,
    "sample": partial(_integer, least=1),
    "seed": _integer,
}
_KEYS: dict[str, _ValueReader] = {
    "module": partial(_list, _text),
    "over": _text,
    "unstable": _flag,
    "motivic": _flag,
    "store": _text,
    "stem": _integer,
    "max_t": _integer,
    "max_s": _integer,
    "stages": partial(_list, partial(_choice, STAGES)),
    "overwrite": _flag,
    **{name: partial(_run_option, option) for name, option in RUN_OPTIONS.items()},
    **_STRUCTURE_KEYS,
}


@dataclass(frozen=True)
class JobFile:
    """A job file lists modules to resolve, the stages to run on each, and an allocation."""

    path: Path
    jobs: list[ResolveRequest]
    """There is one for each module, and all have the same settings."""
    stages: list[str]
    slurm: dict[str, Any]
    structure: dict[str, Any]
    """These keys say what the stages after `resolve` are to do."""
    overwrite: bool
    variables: dict[str, str]
    """These are the environment variables in its paths, with their values."""

    def located(self, path: str) -> Path:
        """Return a path from the file, counted from the file's own folder."""
        return _located(self.path.parent, path)

    @property
    def multipliers(self) -> list[str] | None:
        """List the classes that the products stage multiplies by, or return None for all."""
        words: list[str] = self.structure.get("products", [])
        return None if [word.lower() for word in words] == ["all"] else words

    @property
    def known(self) -> list[str | Path]:
        """List the files of known differentials."""
        texts = self.structure.get("known", [])
        return [text if text == PUBLISHED else self.located(text) for text in texts]

    def chosen(self, index: int | None) -> list[ResolveRequest]:
        """Return the job of this index, or of this task of a SLURM array, or else all jobs."""
        task = os.environ.get("SLURM_ARRAY_TASK_ID", "")
        if index is None and not (task.isdecimal() and len(self.jobs) > 1):
            return self.jobs
        index = int(task) if index is None else index
        if not 0 <= index < len(self.jobs):
            raise ExtforgeError(
                f"{self.path}: there is no module {index}; "
                f"they count from 0 to {len(self.jobs) - 1}"
            )
        return [self.jobs[index]]


def _located(folder: Path, path: str) -> Path:
    return folder / os.path.expanduser(path)  # noqa: PTH111 (never raises)


def _expand_paths(values: dict[str, Any]) -> dict[str, str]:
    """Replace $NAME and ${NAME} in each path, and return the variables that were used."""
    used: dict[str, str] = {}

    def expanded(key: str, text: str) -> str:
        if not (template := Template(text)).is_valid():
            raise ValueError(f"{key}: in {text!r}, write $NAME, ${{NAME}}, or $$ for a dollar sign")
        for name in template.get_identifiers():
            used[name] = os.environ.get(PINNED + name, os.environ.get(name, ""))
            if not used[name].strip():
                raise ValueError(f"{key}: the variable {name} in {text!r} is unset or empty")
        path = template.substitute(used)
        if os.path.expanduser(path).startswith("~"):  # noqa: PTH111 (never raises)
            raise ValueError(f"{key}: {text!r} is in the home folder of no user")
        return path

    for key in ("store", "unit"):
        if key in values:
            values[key] = expanded(key, values[key])
    for key in ("module", "known"):
        if key in values:
            values[key] = [expanded(key, text) for text in values[key]]
    for row in values.get("maps", []):
        row[:] = expanded("maps", row[0]), row[1] if has_arrow(row[1]) else expanded("maps", row[1])
    return used


def _read_table(
    table: Mapping[str, Any], readers: Mapping[str, _ValueReader], prefix: str
) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for given, value in table.items():
        key = re.sub(r"[\s-]+", "_", given.strip().lower())
        if key not in readers:
            if key in _KEYS or key in _SLURM_KEYS:
                hint = f"it belongs {'above' if prefix else 'under'} the line [slurm]"
            else:
                hint = _suggestion(key, [*readers, *["slurm"] * (not prefix)])
            raise ValueError(f'the key "{prefix}{given}" is unknown; {hint}')
        if key in values:
            raise ValueError(f'the key "{prefix}{key}" is given twice')
        try:
            values[key] = readers[key](value)
        except ValueError as error:
            raise ValueError(f"{prefix}{given}: {error}") from error
    return values


def _jobs(values: dict[str, Any], folder: Path) -> list[ResolveRequest]:
    for key in ("module", "store"):
        if not values.get(key):
            raise ValueError(f'the key "{key}" is missing')
    if ("stem" in values) == ("max_t" in values):
        raise ValueError('give one of the keys "stem" and "max_t"')
    settings = Settings.of(values)
    stem, max_t, max_s, over = (values.get(key) for key in ("stem", "max_t", "max_s", "over"))
    jobs = []
    for module in values["module"]:
        name = re.sub(r"[^\w-]+", "_", Path(module).name.replace(".json", "")).strip("_")
        store = _located(folder, values["store"].replace(_PLACEHOLDER, name))
        source = ModuleName(module, folder)
        variant = values.get("unstable", False), values.get("motivic", False)
        jobs.append(ResolveRequest(source, store, stem, max_t, max_s, settings, over, *variant))
    if len({str(job.store).lower() for job in jobs}) < len(jobs):
        raise ValueError(
            f'each module needs a store of its own: put {_PLACEHOLDER} in "store", '
            "and give the modules different names"
        )
    return jobs


def read_job_file(path: Path) -> JobFile:
    """Read a job file and check its keys. Paths in it count from its own folder."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise ValueError(f"it is past the limit of {_MAX_BYTES} bytes")
        table = tomllib.loads(data.decode("utf-8-sig"))
        slurm: Any = next((table.pop(key) for key in list(table) if key.lower() == "slurm"), {})
        if not isinstance(slurm, dict):
            raise ValueError("slurm must be a table, which begins with the line [slurm]")
        values, slurm = _read_table(table, _KEYS, ""), _read_table(slurm, _SLURM_KEYS, "slurm.")
        variables = _expand_paths(values)
        stages = values.get("stages", ["resolve"])
        if not stages:
            raise ValueError("stages is empty")
        structure = {key: values[key] for key in _STRUCTURE_KEYS if key in values}
        for name in ("products", "massey", "maps", "chart"):
            if name in structure and name not in stages:
                raise ValueError(f'the key "{name}" is given, but "stages" lacks "{name}"')
            if name in stages and name in ("massey", "maps") and name not in structure:
                raise ValueError(f'the stage "{name}" needs the key "{name}"')
        for name in ("sample", "seed"):
            if name in structure and "verify-deep" not in stages:
                raise ValueError(f'the key "{name}" is given, but "stages" lacks "verify-deep"')
        for name in ("known", "page"):
            if name in structure and not {"page", "chart"} & set(stages):
                raise ValueError(
                    f'the key "{name}" is given, but "stages" lacks "page" and "chart"'
                )
        jobs = _jobs(values, path.parent)
        overwrite = values.get("overwrite", False)
        return JobFile(path, jobs, stages, ALLOCATION | slurm, structure, overwrite, variables)
    except OSError as error:
        raise ExtforgeError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ExtforgeError(f"{path} is not UTF-8 text, as TOML must be") from error
    except (ValueError, RuntimeError) as error:
        raise ExtforgeError(f"{path}: {error}") from error
