"""This module sums up and draws the run logs."""

import time
from collections.abc import Iterator
from typing import Any

from extforge.records.run_log import Activity, RunLog
from extforge.render.typesetting import markup
from extforge.units import size_text

_COLOURS = {
    Activity.MULTIPLY: "#0072b2",
    Activity.SOLVE: "#009e73",
    Activity.ELIMINATE: "#e69f00",
    Activity.ROUTE: "#cc79a7",
    Activity.START: "#777777",
    Activity.WAIT: "#e8e8e8",
}
_RUNS_DRAWN = 8
_LEFT, _WIDTH, _RIGHT = 70, 900, 230


def summarise(logs: dict[int, RunLog]) -> dict[str, Any]:
    """Return the totals of one run over its ranks, as `status` prints them."""
    ranks = list(logs.values())
    return {
        "began": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(min(log.began for log in ranks))),
        "ranks": len(ranks),
        "seconds": round(max(log.seconds for log in ranks), 3),
        "rank_seconds": {
            activity.name.lower(): round(
                sum(float(log.timeline[:, activity].sum()) for log in ranks), 3
            )
            for activity in Activity
        },
        "bytes_sent": sum(log.bytes_sent for log in ranks),
        "bytes_saved": sum(log.bytes_saved for log in ranks),
        "peak_bytes": int(max(log.peak_bytes for log in ranks)),
    }


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{markup(words)}</text>'


def _lane(log: RunLog, top: int, height: int, scale: float) -> Iterator[str]:
    """Yield the share of each activity over time, stacked. The tallest layer is drawn first."""
    shares = log.timeline / log.timeline.sum(axis=1, keepdims=True).clip(1e-9)
    heights = shares[:, list(_COLOURS)].cumsum(axis=1) * height
    ends = [
        min(log.seconds, (number + 1) * log.bin_seconds) * scale + _LEFT
        for number in range(len(shares))
    ]
    for layer, colour in reversed(list(enumerate(_COLOURS.values()))):
        steps = "".join(
            f"V{top + height - y:.1f}H{x:.1f}" for x, y in zip(ends, heights[:, layer], strict=True)
        )
        yield f'<path fill="{colour}" d="M{_LEFT} {top + height}{steps}V{top + height}Z"/>'


def _run(number: int, logs: dict[int, RunLog], top: int, parts: list[str]) -> int:
    """Add the drawing of one run to `parts`, and return the height at which the next can begin."""
    facts = summarise(logs)
    seconds = max(facts["seconds"], 1e-3)
    parts.append(_text(_LEFT, top, f"Run {number + 1}, from {facts['began']}: {seconds:.1f} s"))
    height, top = 32 if len(logs) <= 8 else 13, top + 8
    for rank, log in logs.items():
        busy = 1 - log.timeline[:, Activity.WAIT].sum() / max(log.seconds, 1e-3)
        note = (
            f"{busy:.0%} busy, {size_text(log.bytes_sent)} sent, {size_text(log.peak_bytes)} peak"
        )
        parts += _lane(log, top, height, _WIDTH / seconds)
        parts.append(_text(_LEFT - 8, top + height / 2 + 4, f"rank {rank}", "end"))
        parts.append(_text(_LEFT + _WIDTH + 8, top + height / 2 + 4, note))
        top += height + 2
    for tick in range(6):
        parts.append(
            _text(_LEFT + _WIDTH * tick / 5, top + 14, f"{seconds * tick / 5:.1f} s", "middle")
        )
    return top + 48


def draw_timeline(title: str, runs: dict[int, dict[int, RunLog]]) -> str:
    """Return an SVG image of what each rank did in the latest runs."""
    parts, top = [_text(_LEFT, 22, f"What each rank did for {title}")], 76
    for place, (activity, colour) in enumerate(_COLOURS.items()):
        parts.append(
            f'<rect x="{_LEFT + 110 * place}" y="34" width="12" height="12" fill="{colour}"/>'
        )
        parts.append(_text(_LEFT + 110 * place + 17, 45, activity.name.lower()))
    for number, logs in list(runs.items())[-_RUNS_DRAWN:]:
        top = _run(number, logs, top, parts)
    size = f'width="{_LEFT + _WIDTH + _RIGHT}" height="{top}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    )
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
