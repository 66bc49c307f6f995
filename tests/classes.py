"""Reading tables, charts and sseq's output back, as linear algebra."""

import re
import shutil
import subprocess
import xml.etree.ElementTree as ET
from collections import Counter

import numpy as np
import plain_primes
import pytest
from support import shared


def terms(text):
    """{(n, s, i): coefficient}, or None for ?. A multiple of λ has its own (n, s, i)."""
    if text == "?":
        return None
    found = re.findall(r"(?:(\d+) )?(?:λ )?x_(-?\d+)_(\d+)_(\d+)", text)
    return {(int(n), int(s), int(i)): int(c or 1) for c, n, s, i in found}


def key(text):
    (only,) = terms(text)
    return only


class Linear:
    """A map, from rows (class, image). Calling it gives None where it is unknown."""

    def __init__(self, rows, p=2):
        self.images, self.p = {key(x): terms(image) for x, image in rows}, p

    def __call__(self, vector):
        images = [self.images.get(x, {}) for x in vector or ()]
        if vector is None or None in images:
            return None
        return combine(self.p, zip(vector.values(), images, strict=True))

    def rank(self, n, s):
        images = [image for x, image in self.images.items() if x[:2] == (n, s)]
        return None if None in images else rank(self.p, images)


def combine(p, multiples):
    total = Counter()
    for factor, vector in multiples:
        total.update({x: factor * c for x, c in vector.items()})
    return {x: c % p for x, c in total.items() if c % p}


def rank(p, vectors):
    columns = sorted({x for vector in vectors for x in vector})
    rows = np.array([[vector.get(x, 0) for x in columns] for vector in vectors])
    return plain_primes.rank(p, rows) if columns else 0


def multipliers(table, p=2):
    """Each left class's map."""
    rows = {}
    for left, *rest in table:
        rows.setdefault(left, []).append(rest)
    return {key(left): Linear(own, p) for left, own in rows.items()}


def basis(ext):
    return [(n, s, i) for (n, s), dim in ext.table().items() for i in range(dim)]


def name(x):
    return "x_{}_{}_{}".format(*x)


ZERO = Linear([])


def golden(file, pattern):
    lines = shared(f"data/sseq-golden/{file}").read_text().splitlines()[1:]
    matches = [re.fullmatch(pattern, line) for line in lines]
    assert all(matches)
    return [match.groups() for match in matches]


def golden_ranks(rows):
    """From (n, s, vector as text)."""
    vectors = {}
    for n, s, text in rows:
        entries = dict(enumerate(map(int, re.findall(r"\d+", text))))
        vectors.setdefault((int(n), int(s)), []).append(entries)
    return {place: rank(2, own) for place, own in vectors.items()}


SVG = "{http://www.w3.org/2000/svg}"


def dots(svg):
    """Whether each class is drawn open."""
    circles = ET.fromstring(svg).iter(f"{SVG}circle")
    return {circle[0].text: circle.get("fill") == "white" for circle in circles}


def compiled(tex, folder):
    """Run pdflatex on a document, and return its number of pages."""
    if shutil.which("pdflatex") is None:
        pytest.skip("there is no pdflatex on the PATH")
    (folder / "figure.tex").write_text(tex, encoding="ascii")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "figure.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout
    found = re.search(r"Output written on figure.pdf \((\d+) page", log)
    assert found, log[-2000:]
    return int(found[1])


def dot_chart(file, first_stem):
    """The dimensions in one of sseq's charts of dots."""
    lines = shared(f"data/sseq-golden/{file}").read_text().rstrip("\n").split("\n")[1:]
    cells = ((n, s, c) for s, line in enumerate(reversed(lines)) for n, c in enumerate(line[::2]))
    return {(first_stem + n, s): " ·:∴⁘⁙".index(c) for n, s, c in cells if c != " "}
