"""What `help()` shows of the public API is complete, and its examples work."""

import doctest
import inspect
import re

import pytest

import extforge
from extforge.api.reader import ResolutionReader
from extforge.compute.settings import MAP_OPTIONS, RUN_OPTIONS

STRUCTURE = (
    "long_exact_sequence",
    "transfer",
    "suspension",
    "stabilisation",
    "invert_tau",
    "squares",
    "root_invariants",
    "yoneda",
    "adams",
    "products",
    "massey",
    "induced_map",
    "d2",
    "chart",
    "eval",
    "ring",
    "names",
)
FUNCTIONS = [
    function
    for holder in (extforge, extforge.Module, extforge.Resolution, extforge.ExtClass)
    for name, function in inspect.getmembers(holder, inspect.isfunction)
    if not name.startswith("_")
]


def examples():
    finder, names = doctest.DocTestFinder(), {"extforge": extforge}
    found = doctest.DocTestFinder(recurse=False).find(extforge, globs=names)
    for name in extforge.__all__:
        found += finder.find(getattr(extforge, name), globs=names)
    found += finder.find(ResolutionReader, globs=names)
    return [test for test in found if test.examples]


@pytest.mark.parametrize("example", examples(), ids=lambda test: test.name)
def test_an_example_gives_what_it_shows(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    assert not runner.run(example).failed


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__qualname__)
def test_a_function_has_an_example_and_explains_its_arguments(function):
    text, _, example = function.__doc__.partition(">>>")
    assert example
    if function.__name__ in STRUCTURE:
        text += extforge.Resolution.__doc__
    words = set(re.findall(r"\w+", text))
    assert inspect.signature(function).parameters.keys() - words <= {"self"}


@pytest.mark.parametrize("name", ["resolve", *STRUCTURE])
def test_each_run_option_is_a_named_keyword_with_its_default(name):
    is_resolve = name == "resolve"
    function = getattr(extforge if is_resolve else extforge.Resolution, name)
    keywords = inspect.signature(function).parameters
    for option in RUN_OPTIONS if is_resolve else MAP_OPTIONS:
        assert keywords[option].default == RUN_OPTIONS[option].default
