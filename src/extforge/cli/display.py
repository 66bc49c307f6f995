"""This module lays out progress, status and plans for people to read."""

import logging
import shutil
import sys
import time
from typing import Any, Self

from tqdm import tqdm

from extforge.progress import Progress
from extforge.units import size_text

_FIRST_LINE_SECONDS = 2.0
_LONGEST_SILENCE = 300.0
_MODELS = {
    "fitted": "fitted to this module",
    "upper bound": "an upper bound for this module",
    "guess": "only a guess for this module",
}
_log = logging.getLogger("extforge")


class ProgressDisplay:
    """The display is a bar on a terminal, and otherwise log lines that grow rarer over time."""

    def __init__(self, unit: str = "bidegrees") -> None:
        self._unit = unit
        self._bar: tqdm[Any] | None = None
        self._began: float | None = None
        self._next_line = _FIRST_LINE_SECONDS

    def show(self, progress: Progress) -> None:
        """Redraw the bar, or log a line if one is due."""
        now = time.monotonic()
        if self._began is None:
            self._began = now
            if sys.stderr.isatty():
                # tqdm draws nothing on a terminal that gives its size as 0.
                columns, rows = shutil.get_terminal_size()
                self._bar = tqdm(
                    total=1.0,
                    bar_format="{percentage:3.0f}% |{bar}| {desc}",
                    leave=False,
                    nrows=rows,
                    ncols=columns - 1,
                )
        elapsed, left = now - self._began, progress.seconds_left
        interval = tqdm.format_interval
        rest = "time left not known yet" if left is None else f"about {interval(left)} left"
        done = f"{progress.bidegrees_done}/{progress.bidegrees_total} {self._unit}"
        text = f"{done} in {interval(elapsed)}, {rest}"
        if self._bar is not None:
            self._bar.n = progress.fraction
            self._bar.set_description_str(text)
        elif elapsed >= self._next_line:
            self._next_line = elapsed + min(_LONGEST_SILENCE, _FIRST_LINE_SECONDS + elapsed / 5)
            _log.info("%d%% of the work: %s", 100 * progress.fraction, text)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


def describe_status(facts: dict[str, Any]) -> str:
    """Lay out the result of `Resolution.status` as text."""

    def ranges(key: str) -> str:
        return "; ".join(region["range"] for region in facts[key]) or "none"

    over = "" if facts["algebra"] == "A" else f", over {facts['algebra']}"
    over += ", unstable" * facts["unstable"] + ", motivic" * facts["motivic"]
    spent = tqdm.format_interval(sum(run["seconds"] for run in facts["runs"]))
    lines = [
        f"module      {facts['module']} (p = {facts['prime']}, {facts['basis']} basis{over})",
        f"complete    {ranges('complete')}",
        f"unfinished  {ranges('unfinished')}",
        f"bidegrees   {facts['bidegrees']}",
        f"runs        {len(facts['runs'])}, of {spent} in all",
        f"format      version {facts['format_version']}",
        "",
        f"{'kind':<24}{'files':>8}{'size':>10}",
    ]
    for kind, used in [*facts["kinds"].items(), ("total", facts)]:
        lines.append(f"{kind:<24}{used['files']:>8}{size_text(used['bytes']):>10}")
    return "\n".join(lines)


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value)) or "-"
    text = "-" if value is None else str(value)
    # Names come from the file, and must not steer the terminal.
    return text if text.isprintable() else repr(text)


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def describe_facts(facts: dict[str, Any]) -> str:
    """Lay out the result of `inspect_file`. Each list of objects is a table, after the rest."""
    lines, tables = [], []
    for name, value in facts.items():
        title = name.replace("_", " ")
        if value and isinstance(value, list) and isinstance(value[0], dict):
            keys = list({key: None for row in value for key in row})
            rows = [[_cell(row.get(key)) for key in keys] for row in value]
            tables += ["", f"{title}:", *_aligned([[key.replace("_", " ") for key in keys], *rows])]
        else:
            lines.append([title, _cell(value)])
    return "\n".join([*_aligned(lines), *tables])


def describe_plan(facts: dict[str, Any]) -> str:
    """Lay out the prediction for one module of a job as text."""
    interval, share = tqdm.format_interval, facts["memory_share_bytes"]
    lines = [
        f"Predicted for {facts['module']}, {facts['range']}, on {facts['ranks']} rank(s):",
        f"threads a rank  {facts['threads']}",
        f"bidegrees left  {facts['bidegrees_left']}",
        f"model           {_MODELS[facts['model']]}",
        f"stages covered  {', '.join(facts['stages_covered'])}",
        f"stages left out {', '.join(facts['stages_left_out']) or 'none'}",
        f"wall time       {interval(facts['seconds'])}",
        f"CPU time        {interval(facts['cpu_seconds'])}",
        f"efficiency      {facts['efficiency']:.0%}",
        f"busiest rank    {interval(facts['busiest_rank_seconds'])} of work",
        f"memory a rank   {size_text(facts['memory_bytes'])}",
        f"share of a rank {'not known' if share is None else size_text(share)}",
        f"store           {size_text(facts['store_bytes'])} in {facts['store_files']} files",
    ]
    if advice := facts["memory_advice"]:
        lines.append(f"It {'may' if facts['fits'] is None else 'does'} not fit: {advice}")
    return "\n".join(lines)
