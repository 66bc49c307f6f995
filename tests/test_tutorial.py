"""These tests run the commands that the docs show, and compare what they print with the page.

In a `console` block, a line that begins with "$ " is a command, and the lines below it are its
output. If the first of those is "^C", the command is interrupted once it has saved new work.
"""

import os
import re
import shlex
import signal

import pytest
from support import EXTFORGE, PROJECT, finish, launcher, saved_bidegrees, start, wait_for

_PASSING_NEWS = re.compile(r"extforge: (compiling the kernels|\d+% of the work)")
_VARYING = [
    r"[\d.]+(?= s on \d+ rank)",
    r"(?<=stopped, with sphere.zarr complete for ).*(?=; run)",
    r"(?<=^complete    ).*",
]
"""These match what depends on the machine's speed: times, and how far a stopped run got."""


def steady(lines):
    kept = [line for line in lines if not _PASSING_NEWS.match(line)]
    return [re.sub("|".join(_VARYING), "…", line) for line in kept]


def transcript(page):
    """Return each command of the page's console blocks, with the lines shown below it."""
    blocks = re.findall(r"^```console\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    steps = re.split(r"^\$ ", "".join(blocks), flags=re.MULTILINE)[1:]
    return [(command, shown) for command, *shown in map(str.splitlines, steps)]


def type_in(command, folder, interrupt=False, fails=False):
    line = command.replace("extforge", shlex.join(EXTFORGE), 1)
    if line.startswith("mpiexec -n 2"):
        line = line.replace("mpiexec -n 2", shlex.join(launcher(2)))
    store = folder / "sphere.zarr"
    before = saved_bidegrees(store)
    process = start(line, program=["bash", "-c"], cwd=folder, process_group=0)
    if interrupt:
        wait_for(lambda: saved_bidegrees(store) > before, process)
        os.killpg(process.pid, signal.SIGINT)
    return finish(process, 75 if interrupt else int(fails))


def follow(steps, folder):
    for command, shown in steps:
        interrupt = shown[:1] == ["^C"]
        fails = any(line.startswith("extforge: error") for line in shown)
        result, shown = type_in(command, folder, interrupt, fails), shown[interrupt:]
        messages = [line for line in shown if line.startswith("extforge: ")]
        results = [line for line in shown if line not in messages]
        assert steady(result.stdout.splitlines()) == steady(results), command
        assert steady(result.stderr.splitlines()) == steady(messages), command


def test_the_tutorial_prints_what_it_shows(tmp_path):
    page = (PROJECT / "docs/tutorial.md").read_text()
    name, text = re.search(r"as `(\S+)`:\n\n```json\n(.*?)```", page, re.DOTALL).groups()
    (tmp_path / name).write_text(text)
    steps = transcript(page)
    assert sum(shown[:1] == ["^C"] for _, shown in steps) == 1
    follow(steps, tmp_path)
    assert (tmp_path / "sphere.html").read_text().startswith("<!doctype html>")


WITH_PYTHON = ["coefficients.md", "sequences.md", "squares.md", "unstable.md", "motivic.md"]


@pytest.mark.parametrize("name", WITH_PYTHON)
def test_the_python_examples_hold(name):
    page = (PROJECT / "docs" / name).read_text()
    program = "".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    assert "assert" in program
    exec(program, {})


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["algorithm.md", "classes.md", "structure.md", "pages.md", *WITH_PYTHON]
)
def test_examples_on_the_tutorials_store_print_what_they_show(name, tmp_path):
    type_in("extforge resolve S_2 --stem 20 --store sphere.zarr", tmp_path)
    steps = transcript((PROJECT / "docs" / name).read_text())
    assert steps
    follow(steps, tmp_path)
