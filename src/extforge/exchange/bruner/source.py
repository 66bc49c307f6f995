"""This module reads Robert Bruner's `hDiff.s` files, each the differential on one F_s at p = 2.

A file has a header with its number of generators and its largest t. Each generator has its degree,
its number of terms, and the terms `j deg dim i(r₁,r₂,…)(…).` So a full stop ends every term, and
spaces and line breaks mean nothing more than that numbers are parted.
"""

from collections.abc import Callable, Collection
from functools import cache
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from extforge.algebra.formula import element_of
from extforge.algebra.milnor import MilnorBasis, exponents_in_file_order, milnor_basis
from extforge.algebra.orbits import Classes
from extforge.arrays import Bytes
from extforge.degrees import Bidegree
from extforge.errors import FormatError
from extforge.exchange.base import Facts, Place, Source
from extforge.exchange.bruner.syntax import DiffParser, DiffTerm, Position, parsing
from extforge.exchange.registry import BRUNER_FILE
from extforge.linalg.packing import pack
from extforge.modules.base import max_stem_span
from extforge.modules.lookup import find_spec
from extforge.modules.parsing import build_module
from extforge.modules.presented import PresentedModule
from extforge.modules.spec import ModuleSpec
from extforge.progress import ProgressCallback
from extforge.resolution.generators import Generators, blank_generators

MAX_GENERATORS = 4096
"""One bidegree may have this many."""


def _spelled(exponents: list[int]) -> bytes:
    return b",".join(b"%d" % r for r in element_of(exponents).exponents) or b"0"


def spelled_basis(basis: MilnorBasis, n: int) -> list[bytes]:
    """Return the elements of degree n in sseq's order, each as it stands between its brackets."""
    return list(map(_spelled, exponents_in_file_order(basis, n)[:, 1:].tolist()))


class FileIndex(NamedTuple):
    """A file's index has the largest t that it states, and the degree of each generator."""

    path: Path
    last: int | None
    degrees: list[int]
    starts: dict[int, tuple[Position, int]]
    """This tells for each degree where its first generator is, and how many it has."""


def _index(path: Path, visit: Callable[[DiffParser, DiffTerm], None]) -> FileIndex:
    with parsing(path, Position(0, 1)) as parser:
        count, last = parser.header()
        row = FileIndex(path, last, [], {})
        for _ in range(count):
            start, t = parser.position, parser.degree()
            if row.degrees and t < row.degrees[-1]:
                raise parser.error(f"a generator of degree {t} follows one of {row.degrees[-1]}")
            start, before = row.starts.get(t, (start, 0))
            if before == MAX_GENERATORS:
                raise parser.error(f"degree {t} is past the limit of {MAX_GENERATORS} generators")
            row.starts[t] = start, before + 1
            row.degrees.append(t)
            for term in parser.terms():
                visit(parser, term)
        parser.end(count)
    return row


def _files(path: Path) -> dict[int, Path]:
    """Return the files by filtration. `hDiff.s` goes before `Diff.s`, whose encoding may differ."""
    found = sorted(path.iterdir(), key=lambda file: len(file.name)) if path.is_dir() else [path]
    matches = ((BRUNER_FILE.fullmatch(file.name), file) for file in found)
    return dict(sorted({int(match[1]): file for match, file in matches if match}.items()))


class BrunerSource(Source):
    """A Bruner source is a folder of hDiff files. Each is indexed once, then read by degree."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if not path.is_dir():
            raise FormatError(path, None, "it is one filtration; import the folder of all of them")
        if (path / "Def").is_file():
            self.spec = find_spec(path / "Def")
        self._places_of = cache(self._number_elements)

    def bind(self, spec: ModuleSpec) -> None:
        """Take the module, and index the files."""
        super().bind(spec)
        if spec.prime != 2:
            raise FormatError(self.path, None, f"hDiff files are at p = 2, and {spec.name} is not")
        self._module = module = build_module(spec)
        files = _files(self.path).items()
        self._rows = {s: _index(file, lambda *_: self.pause()) for s, file in files}
        # Files of the older variant go at least as far as any of their generators.
        highest = max((t for row in self._rows.values() for t in row.starts), default=module.bottom)
        self._ends = {s: highest if r.last is None else r.last for s, r in self._rows.items()}
        for s, row in self._rows.items():
            if row.degrees and (n := row.degrees[0] - s) < module.bottom:
                cause = f"a generator lies in stem {n}, but {spec.name} begins in {module.bottom}"
                raise self.place(Bidegree(n=n, s=s)).error(cause)
        if late := sum(t > self._ends[s] for s, row in self._rows.items() for t in row.degrees):
            self.skipped.append(f"{late} generator(s): they lie past their file's largest degree")
        self._basis = milnor_basis(module.profile, 1)

    def bidegrees(self) -> Collection[Bidegree]:
        """Return the files' range, but at most one stem past the limit, which is then refused."""
        stems = range(self._module.bottom, self._module.bottom + max_stem_span(self._module) + 2)
        return [Bidegree(n=n, s=s) for s, end in self._ends.items() for n in stems if n + s <= end]

    def place(self, at: Bidegree) -> Place:
        s, t = at.s, at.t
        if s not in self._rows:
            return Place(self.path)
        if t not in self._rows[s].starts:
            return Place(self._rows[s].path, f"degree {t}")
        with parsing(self._rows[s].path, self._rows[s].starts[t][0]) as parser:
            parser.degree()
            return Place(self._rows[s].path, f"line {parser.position.line}")

    def _reach(self, degree: int) -> MilnorBasis:
        """Return the basis through a degree. It grows with need, as a header can state any."""
        if degree >= len(self._basis.dims):
            self._basis = milnor_basis(self._module.profile, degree | 15)
        return self._basis

    def _number_elements(self, degree: int) -> dict[bytes, int]:
        return {text: i for i, text in enumerate(spelled_basis(self._reach(degree), degree))}

    def generators(self, at: Bidegree) -> Generators:
        s, t, row = at.s, at.t, self._rows[at.s]
        if t not in row.starts:
            return blank_generators(2, 0, 0)
        start, count = row.starts[t]
        with parsing(row.path, start) as parser:
            read = self._differentials if s else self._images
            entries = read(parser, s, t, count)
        return Generators(entries.shape[1], pack(2, entries))

    def _images(self, parser: DiffParser, s: int, t: int, count: int) -> Bytes:
        """Read the images of F_0's generators in the module: no columns if the file omits them."""
        module, given = self._module, []
        for _ in range(count):
            parser.degree()
            given.append(list(islice(parser.terms(), MAX_GENERATORS)))
        for term in (term for terms in given for term in terms):
            if term.degree or [any(parser.exponents(term, e)) for e in term.elements] != [False]:
                raise parser.error("in filtration 0 a term must be a class: j 0 1 i(0).", term.line)
        # sseq writes class 0 for every generator.
        is_blank = all(term.generator == 0 for terms in given for term in terms)
        if (is_blank and (t != module.bottom or count > 1)) or isinstance(module, PresentedModule):
            return np.zeros((count, 0), np.uint8)
        *lower, dimension = map(cast(Classes, module).dimension, range(module.bottom, t + 1))
        entries = np.zeros((count, dimension), np.uint8)
        for image, terms in zip(entries, given, strict=True):
            for term in terms:
                if not 0 <= term.generator - sum(lower) < dimension:
                    cause = f"class {term.generator} of the module does not have degree {t}"
                    raise parser.error(cause, term.line)
                image[term.generator - sum(lower)] ^= 1
        return entries

    def _differentials(self, parser: DiffParser, s: int, t: int, count: int) -> Bytes:
        if s - 1 not in self._rows:
            raise FormatError(self.path / f"hDiff.{s - 1}", None, "it is missing")
        degrees = [u for u in self._rows[s - 1].degrees if u <= t]
        dims = self._reach(t - min(degrees, default=t)).dims
        starts = [0, *accumulate(int(dims[t - u]) for u in degrees)]
        entries = np.zeros((count, starts[-1]), np.uint8)
        for vector in entries:
            parser.degree()
            for term in parser.terms():
                j, degree = term.generator, term.degree
                if j >= len(degrees) or degrees[j] != t - degree:
                    cause = f"filtration {s - 1} has no generator {j} in degree {t - degree}"
                    raise parser.error(cause, term.line)
                if term.dimension != dims[degree]:
                    cause = (
                        f"{self._module.profile} has dimension {dims[degree]} in degree {degree}"
                    )
                    raise parser.error(f"{cause}, not {term.dimension}", term.line)
                np.bitwise_xor.at(vector, starts[j] + np.array(self._places(parser, term)), 1)
        return entries

    def _places(self, parser: DiffParser, term: DiffTerm) -> list[int]:
        places = self._places_of(term.degree)

        def respelled(element: bytes) -> int:
            if (text := _spelled(parser.exponents(term, element))) not in places:
                cause = f"Sq({text.decode()}) is not in {self._module.profile}"
                raise parser.error(cause, term.line)
            return places[text]

        return [places[e] if e in places else respelled(e) for e in term.elements]


open_source = BrunerSource


def inspect(path: Path, advance: ProgressCallback) -> Facts:
    """Check the syntax and the degrees, and list the files. The rest would need the module."""
    files, rows, table = _files(path), dict[int, FileIndex](), []
    *starts, total = 0, *accumulate(file.lstat().st_size for file in files.values())
    for start, (s, file) in zip(starts, files.items(), strict=True):

        def visit(parser: DiffParser, term: DiffTerm, start: int = start, s: int = s) -> None:
            advance(start + parser.position.offset, total)
            for element in term.elements:
                parser.exponents(term, element)
            if s - 1 in rows and term.generator >= len(rows[s - 1].degrees):
                cause = f"filtration {s - 1} has no generator {term.generator}"
                raise parser.error(cause, term.line)

        row = rows[s] = _index(file, visit)
        table.append({"file": file.name, "generators": len(row.degrees), "largest_t": row.last})
    return {"format": "bruner", "prime": 2, "files": table}
