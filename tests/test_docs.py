"""These tests check the docs' links, and the example that docs/algorithm.md works by hand."""

import re

import plain
import pytest
from support import PROJECT

from extforge.algebra.profiles import profile_of
from extforge.modules.lookup import find_spec
from extforge.modules.parsing import build_module
from extforge.resolution.partial import PartialResolution
from extforge.resolution.subalgebra_choice import SubalgebraChoice

PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted(PROJECT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """Return the anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]|²", "", title.lower()).replace(" ", "-") for title in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_leads_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_links_to_every_page():
    readme = prose(PAGES[0])
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []


def terms(text):
    """Return the terms of a sum such as "Sq(3) a + Sq(0,1) a", as (exponents, generator)."""
    found = re.findall(r"Sq\(([\d,]+)\) (\w)", text)
    return {(tuple(map(int, exponents.split(","))), g) for exponents, g in found}


def test_the_worked_example_follows_milnors_formula():
    example = prose(PROJECT / "docs/algorithm.md").split("## An example")[1].split("\n## ")[0]
    rows = [line[2:-2].split(" | ") for line in example.splitlines() if line.startswith("| ")]
    d = {row[0]: terms(row[3]) for row in rows if row[0] in ("a", "b", "c")}
    products = [row for row in rows if row[0].startswith("Sq")]
    assert len(products) == 5
    for element, _, signature, in_f, *in_q in products:
        [(left, g)] = terms(element)
        [(right, below)] = d[g]
        image = {(term, below) for term in plain.multiply(left, right)}
        assert terms(in_f) == image
        assert (signature == "zero") == (left[0] % 2 == 0)
        if signature == "zero":
            assert terms(in_q[0]) == {(term, g) for term, g in image if term[0] % 2 == 0}


def test_the_worked_example_uses_the_subalgebra_that_a_run_does():
    sphere = PartialResolution(build_module(find_spec("S_2", None)), 4, 6)
    assert SubalgebraChoice(sphere).subalgebra(2, 4) == profile_of(2, (1,))
