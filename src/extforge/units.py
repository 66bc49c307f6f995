"""This module reads and writes durations and sizes, as people and SLURM write them."""

import math
import re

from tqdm import tqdm

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_NUMBER = r"\d{1,15}(?:\.\d+)?"


def duration(value: object, bare_unit: int = 1) -> float:
    """Read seconds from `90` (bare units), `1h30m`, `MM:SS`, `HH:MM:SS` or `D-HH[:MM[:SS]]`."""
    text = "".join(str(value).lower().split())
    seconds = math.nan
    if re.fullmatch(_NUMBER, text):
        seconds = float(text) * bare_unit
    elif re.fullmatch(f"(?:{_NUMBER}[dhms])+", text):
        seconds = sum(
            float(count) * _UNITS[unit] for count, unit in re.findall(f"({_NUMBER})(.)", text)
        )
    elif re.fullmatch(r"\d{1,9}(?:-\d{1,9})?(?::\d{1,9}){0,2}", text):
        fields = [int(field) for field in re.split("[-:]", text)]
        units = list(_UNITS.values())[0 if "-" in text else -len(fields) :]
        seconds = sum(field * unit for field, unit in zip(fields, units, strict=False))
    if not seconds > 0:
        raise ValueError(f"{value!r} is no positive duration, such as 90s, 45m, 12h or 1-12:00:00")
    return seconds


def size(value: object, bare_unit: int = 1) -> int:
    """Read bytes from `4096`, `500M` or `1.5 GiB`. Multiples are of 1024, as in SLURM."""
    match = re.fullmatch(f"({_NUMBER})(?:([kmgt])i?)?(b?)", "".join(str(value).lower().split()))
    if match is None:
        raise ValueError(f"{value!r} is no size, such as 500M or 4G")
    unit = 1024 ** " kmgt".index(match[2] or " ") if match[2] or match[3] else bare_unit
    return int(float(match[1]) * unit)


def memory(value: object) -> int:
    """Read a size, but refuse a small bare number, which was surely meant as SLURM's megabytes."""
    if size(value) < 1 << 20:
        raise ValueError(f"{value!r} is too little memory; give a unit, as in 500M or 4G")
    return size(value)


def slurm_duration(seconds: float) -> str:
    """Write a duration as `D-HH:MM:SS`, rounded up."""
    minutes, second = divmod(math.ceil(seconds), 60)
    return f"{minutes // 1440}-{minutes // 60 % 24:02}:{minutes % 60:02}:{second:02}"


def size_text(size: float) -> str:
    """Write a number of bytes for people, in multiples of 1000, such as `1.50MB`."""
    return tqdm.format_sizeof(size, "B") if size >= 1000 else f"{size:.0f}B"
