"""This module has `Resolution`, through which Python programs ask for the structure of Ext."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Unpack

from extforge.adams.statements import Statement
from extforge.api.adams import Known, PageNumber, SpectralSequence, page_number, statements_of
from extforge.api.classes import Coset, ExtClass, basis, bidegree, bracket_of, value_in
from extforge.api.extensions import Extension, extension_for
from extforge.api.maps import InducedMap, LongExactSequence
from extforge.api.module import Module, as_source
from extforge.api.options import StructureOptions, showing_options
from extforge.api.reader import ResolutionReader
from extforge.compute.settings import Settings
from extforge.errors import ExtforgeError
from extforge.ext.groups import ExtMap, is_unit
from extforge.modules.algebras import profile_fields
from extforge.modules.constructions import dual, restricted
from extforge.modules.lookup import ModuleSource, find_spec
from extforge.modules.spec import ModuleSpec
from extforge.mpi.world import World
from extforge.operations import sequences
from extforge.operations.adams import Link, Problem, last_stem_needed, widened
from extforge.operations.answers import Answers
from extforge.operations.charts import ChartRequest, draw_chart
from extforge.operations.compute_maps import MapSolver, root_of
from extforge.operations.structure import Structure
from extforge.records.complexes import WithCoefficients
from extforge.records.saved import SavedResolution
from extforge.records.scratch import reopened
from extforge.render.table import Table
from extforge.render.tables import Spellers
from extforge.resolution.regions import Region

Linked = tuple["Resolution", str] | tuple["Resolution", str, Known]


class Resolution(ResolutionReader):
    """A resolution is a module's minimal resolution as of one checkpoint, with its Ext.

    Get one from `resolve` or `load`. In a notebook it shows as its chart. A bidegree is (n, s): the
    stem n = t − s, and the filtration s.

    `S["e0^2 + d0 g"]` is the `ExtClass` that an expression stands for. `S["r"] = x` saves a name
    for a class, and `del S["r"]` forgets it. These, `basis` and `bracket` work on the calling rank.

    The methods that return a table, and `eval` and `chart`, compute the maps that they need, and
    save the long ones. Every rank of `comm` must make the same call. They raise ExtforgeError for a
    range that is not complete, and Stopped as `resolve` does. They share:

    Args:
        stem, max_t, max_s: A range, as for `resolve`; by default the largest complete one.
        unit: For a module, the store of the sphere; by default one inside the module's store.
        names: Write classes by name, and not as x_n_s_i.
        save_maps: Save also the short maps, as for an export.
        checkpoint_every, time_limit, memory, threads, comm, progress: As for `resolve`.

    >>> extforge.resolve("S_2", stem=8, max_s=4)
    Ext of S_2, complete for ...
    """

    # Indexing takes text, and must not be taken for a sequence's.
    __iter__ = None

    def _range(self, options: StructureOptions) -> Region:
        bounds = options.get("stem"), options.get("max_t"), options.get("max_s")
        return self._chosen(*bounds) or self._largest_range()

    def __getitem__(self, expression: str) -> ExtClass:
        if not isinstance(expression, str):
            raise TypeError(f'expected text such as "h0 h2", not {expression!r}; see basis(n, s)')
        return ExtClass(self._calculator, self._calculator.ask(lambda own: own.read(expression)))

    def __setitem__(self, name: str, x: ExtClass | str) -> None:
        self._calculator.ask(lambda own: own.name(name, value_in(self._calculator, x, own)))

    def __delitem__(self, name: str) -> None:
        self._calculator.ask(lambda own: own.name(name, None))

    def basis(self, n: int, s: int, w: int | None = None) -> list[ExtClass]:
        """Return the classes x_n_s_i at (n, s). Outside the range this raises ExtforgeError.

        For motivic Ext, a weight `w` asks for their nonzero multiples by τ that lie in it.

        >>> extforge.resolve("S_2", stem=8).basis(8, 2)
        [h1 h3]
        """
        return basis(self._calculator, bidegree(n, s), weight=w)

    def bracket(self, *classes: ExtClass | str) -> Coset:
        """Return the Massey product of three or four `classes`, each of which may be text.

        The last is a class of this Ext, and the others are the sphere's. A bracket of four must be
        strictly defined. One that is undefined or outside the range raises ExtforgeError.

        >>> extforge.resolve("S_2", stem=9).bracket("h1", "h0^4", "h3")
        Ph1
        """
        return bracket_of(self._calculator, classes)

    @contextmanager
    def _answers(
        self, options: StructureOptions, last_stem: Callable[[Structure], int] | None = None
    ) -> Iterator[Answers]:
        """Open the range of the options, or a wider one that goes to a `last_stem`."""
        for name in options.keys() - StructureOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        world, workspace, unit = World.of(options.get("comm")), self._workspace, options.get("unit")
        (settings := Settings.of(options)).check()
        region = self._range(options)
        if root_of(workspace.saved) is not None:
            # It may have gained maps since this object was made.
            latest = world.from_root(lambda: reopened(workspace.saved.snapshot))
            workspace.saved = SavedResolution(latest)
        with settings.stopping() as stop:
            saves_all = options.get("save_maps", False)
            solver = MapSolver(world, settings, stop, options.get("progress"), saves_all)
            sphere = Path(unit) if unit else self._unit
            structure = Structure(solver, workspace, region, sphere, self._complex)
            if last_stem:
                around = (other for other in self._finished if other.covers(region))
                complete = max(around, key=lambda other: sum(other.widths), default=region)
                wider = widened(self._saved.module, region, complete, last_stem(structure))
                structure = structure.in_range(wider)
            with structure.at_work(stop):
                yield Answers(structure, options.get("names", False))

    def _table(self, options: StructureOptions, ask: Callable[[Answers], Table]) -> Table:
        with self._answers(options) as answers:
            return answers.structure.solver.capped(ask(answers))

    @showing_options
    def eval(self, *expressions: str, **options: Unpack[StructureOptions]) -> list[str]:
        """Return the values of some `expressions`, as the lines that `extforge eval` prints.

        See `Resolution` for the keywords.

        >>> extforge.resolve("S_2", stem=9).eval("h0 h1", "<h1, h0^4, h3>")
        ['0', 'x_9_5_0']
        """
        with self._answers(options) as answers:
            return [answers.value(text) for text in expressions]

    @showing_options
    def ring(self, *, relations: bool = False, **options: Unpack[StructureOptions]) -> Table:
        """List the generators of the ring, or of a module over it, in rows (name, n, s).

        Args:
            relations: List a reduced Gröbner basis of the relations, in rows (relation, n, s).

        See `Resolution` for the other keywords.

        >>> extforge.resolve("S_2", stem=1).ring(relations=True)[0]
        ('h0 h1', '1', '2')
        """
        return self._table(options, lambda ask: ask.ring(relations))

    @showing_options
    def names(self, **options: Unpack[StructureOptions]) -> Table:
        """List the named classes, in rows (name, n, s, class, indeterminacy).

        See `Resolution` for the keywords.

        >>> extforge.resolve("S_2", stem=8).names()[-1]
        ('c0', '8', '3', 'x_8_3_0', '0')
        """
        return self._table(options, Answers.names)

    @showing_options
    def products(
        self,
        by: str | Sequence[str] = (),
        *,
        all: bool = False,
        secondary: bool = False,
        in_range: bool = False,
        **options: Unpack[StructureOptions],
    ) -> Table:
        """Multiply Ext by classes of the sphere, in rows (left, right, product).

        Args:
            by: A class, such as "d0" or "x_14_4_0", or a list; by default those of filtration 1.
            all: Multiply by every class but 1. It goes with neither `by` nor `secondary`.
            secondary: Work modulo λ², at p = 2.
            in_range: Leave out the rows with ?, whose product is outside the range.

        See `Resolution` for the other keywords. A class that cannot be read raises ExtforgeError.

        >>> ("x_1_1_0", "x_1_1_0", "x_2_2_0") in extforge.resolve("S_2", stem=3).products("h1")
        True
        """
        classes = [by] if isinstance(by, str) else by
        return self._table(options, lambda ask: ask.products(classes, all, secondary, in_range))

    @showing_options
    def massey(
        self,
        a: str,
        b: str,
        c: str | None = None,
        *,
        secondary: bool = False,
        **options: Unpack[StructureOptions],
    ) -> Table:
        """Compute the Massey product ⟨a, b, c⟩, in rows (a, b, c, bracket, indeterminacy).

        Args:
            a, b: Classes of the sphere, of positive filtration.
            c: A class of this Ext; by default each of a basis of those with b·c = 0.
            secondary: Work modulo λ², at p = 2.

        See `Resolution` for the other keywords. An undefined bracket raises ExtforgeError.

        >>> list(extforge.resolve("S_2", stem=3).massey("h0", "h1", "h0"))
        [('x_0_1_0', 'x_1_1_0', 'x_0_1_0', 'x_2_2_0', '0')]
        """
        return self._table(options, lambda ask: ask.massey(a, b, c, secondary))

    @showing_options
    def d2(self, **options: Unpack[StructureOptions]) -> Table:
        """Compute the Adams differential d2, in rows (source, target).

        See `Resolution` for the keywords. An odd prime, a subalgebra, a cofibre, or a module that
        is seen to be the cohomology of no spectrum, raises ExtforgeError.

        >>> ("x_15_1_0", "x_14_3_0") in extforge.resolve("S_2", stem=15, max_s=4).d2()
        True
        """
        return self._table(options, Answers.d2)

    @showing_options
    def induced_map(
        self,
        target: "Resolution",
        map: str,
        *,
        name: str | None = None,
        **options: Unpack[StructureOptions],
    ) -> InducedMap:
        """Compute the map from the target's Ext to this one, which is also a table (class, image).

        Args:
            target: The resolution of the module that the map goes to.
            map: A map of modules from this one, such as "x0 -> y0; x4 -> 0", or a class of Ext.
            name: The word to save it under; by default one made from its content.

        See `Resolution` for the other keywords. Text that gives no map raises ExtforgeError.

        >>> moore, sphere = (extforge.resolve(name, stem=3) for name in ("C2", "S_2"))
        >>> ("x_1_1_0", "x_1_1_0") in moore.induced_map(sphere, "x0 -> x0")
        True
        """
        with self._beside(target, options) as (answers, other):
            f = answers.structure.induced_map(other, map, name)
            spell = Spellers(*(answers.speller_of(each) for each in (other, answers.structure)))
        return InducedMap(target._calculator, self._calculator, f, spell)

    @contextmanager
    def _beside(
        self, other: "Resolution", options: StructureOptions
    ) -> Iterator[tuple[Answers, Structure]]:
        """Open the range of the options, and the largest one of another resolution."""
        with self._answers(options) as answers, ExitStack() as stack:
            own = answers.structure
            second = own.beside(other._workspace, other._largest_range(), other._complex)
            if second is not own:
                stack.enter_context(second.at_work(own.solver.stop))
            yield answers, second

    def _map_to(
        self, other: "Resolution", options: StructureOptions, find: Callable[..., ExtMap]
    ) -> InducedMap:
        with self._beside(other, options) as (answers, second):
            f = find(answers.structure, second)
            spell = Spellers(*(answers.speller_of(each) for each in (answers.structure, second)))
        return InducedMap(self._calculator, other._calculator, f, spell)

    @showing_options
    def transfer(self, sphere: "Resolution", **options: Unpack[StructureOptions]) -> InducedMap:
        """Compute the algebraic Kahn–Priddy transfer, from RP_inf or BZ/p to the `sphere`.

        It keeps the stem, and raises the filtration by 1. See `Resolution` for the keywords.

        >>> P, S = (extforge.resolve(name, stem=8) for name in ("RP_inf", "S_2"))
        >>> P.transfer(S)(P.basis(3, 0)[0])
        h2
        """
        return self._map_to(sphere, options, sequences.transfer_map)

    @showing_options
    def suspension(self, target: "Resolution", **options: Unpack[StructureOptions]) -> InducedMap:
        """Compute the map from this unstable Ext to the `target`, which is that of a suspension.

        See `Resolution` for the keywords.

        >>> S2, S3 = (extforge.resolve(f"S_2[{m}]", unstable=True, stem=8) for m in (2, 3))
        >>> S2.suspension(S3).matrix(3, 1).tolist()
        [[1]]
        """
        return self._map_to(target, options, partial(sequences.suspension_map, is_stable=False))

    @showing_options
    def stabilisation(
        self, target: "Resolution", **options: Unpack[StructureOptions]
    ) -> InducedMap:
        """Compute the map from this unstable Ext to the `target`, the stable Ext of any suspension.

        See `Resolution` for the keywords.

        >>> S2 = extforge.resolve("S_2[2]", unstable=True, stem=8)
        >>> S2.stabilisation(extforge.resolve("S_2", stem=6))(S2.basis(3, 1)[0])
        h1
        """
        return self._map_to(target, options, partial(sequences.suspension_map, is_stable=True))

    @showing_options
    def invert_tau(self, target: "Resolution", **options: Unpack[StructureOptions]) -> InducedMap:
        """Compute the map from this motivic Ext to the `target`, the module's classical Ext.

        See `Resolution` for the keywords.

        >>> M, S = extforge.resolve("S_2", motivic=True, max_t=8), extforge.resolve("S_2", max_t=8)
        >>> M.invert_tau(S)(M["h1^3"]), M.invert_tau(S)(M["h1^4"])
        (h0^2 h2, 0)
        """
        return self._map_to(target, options, sequences.tau_inverting_map)

    @showing_options
    def long_exact_sequence(
        self,
        submodule: str | Sequence[str] = (),
        *,
        target: "Resolution | None" = None,
        map: str | None = None,
        stores: Sequence[str | os.PathLike[str]] = (),
        **options: Unpack[StructureOptions],
    ) -> LongExactSequence:
        """Compute the long exact sequence of a submodule, of a map, or else of this cofibre.

        Args:
            submodule: An element such as "x1", or a list, which generates the submodule.
            target, map: As for `induced_map`. The third term is the Ext of the map's cone.
            stores: Where to save the resolutions of the submodule and the quotient, or that of a
                cofibre's module. By default they are only in memory.

        See `Resolution` for the other keywords.

        >>> extforge.resolve("Ceta", stem=4).long_exact_sequence("x2")[0]
        ('first', 'x_0_0_0', 'x_0_0_0')
        """
        elements = [submodule] if isinstance(submodule, str) else submodule
        if (target is None) != (map is None) or (target and (elements or stores)):
            raise ExtforgeError("give a submodule, or else both a target and a map, with no stores")
        paths = [Path(store) for store in stores]
        with self._beside(target or self, options) as (answers, other):
            own = answers.structure
            if map is not None:
                terms, maps = sequences.of_map(own, other, map)
            elif elements:
                terms, maps = sequences.of_submodule(own, elements, paths)
            else:
                terms, maps = sequences.of_cofibre(own, paths)
            spell = [answers.speller_of(term) for term in terms]
        known = {other: target or self, own: self}
        for term in (term for term in terms if term not in known):
            known[term] = Resolution(term.workspace, term.ext.region, None, term.complex)
        ends = [known[term]._calculator for term in terms]
        induced = [
            InducedMap(ends[i], ends[i - 2], maps[i], Spellers(spell[i], spell[i - 2]))
            for i in range(3)
        ]
        return LongExactSequence([known[term] for term in terms], induced)

    def with_coefficients(self, module: ModuleSource | Module) -> "Resolution":
        """Return Ext(M, N), where M is this resolution's module and N is a finite `module`.

        Nothing more is resolved. Its range ends N's top degree earlier, and a filtration lower.

        >>> extforge.resolve("C2", stem=8).with_coefficients("C2").dimension(1, 1)
        2
        """
        spec = self._over_own_algebra(module)
        return self._on(
            WithCoefficients(self._complex, spec, f"({self._complex.name}, {spec.name})")
        )

    def ext_of(self, module: ModuleSource | Module) -> "Resolution":
        """Return the Ext of a finite `module` from this resolution of the sphere, by duality.

        >>> extforge.resolve("S_2", stem=8).ext_of("Ceta").dimension(2, 1)
        1
        """
        if not is_unit(self._complex.module):
            raise ExtforgeError(
                f"the Ext of a module is read from the sphere, not {self._complex.name}"
            )
        spec = self._over_own_algebra(module)
        return self._on(WithCoefficients(self._complex, dual(spec), spec.name))

    def _over_own_algebra(self, module: ModuleSource | Module) -> ModuleSpec:
        spec, own = find_spec(as_source(module)).as_unstable(False), self._complex.module
        if spec.prime != own.prime:
            raise spec.error(
                f"it is at p = {spec.prime}, and {self._complex.name} at p = {own.prime}"
            )
        return restricted(spec, profile_fields(own.profile))

    def _on(self, complex_: WithCoefficients) -> "Resolution":
        region = self._region and complex_.region_from(self._region)
        if self._region and not region:
            raise ExtforgeError(f"{self!r}, which leaves no range for coefficients")
        return Resolution(self._workspace, region, self._unit, complex_)

    @showing_options
    def squares(self, i: int, **options: Unpack[StructureOptions]) -> Table:
        """Compute Sq^`i` of every basis class of the Ext of F_2, in rows (class, image).

        See `Resolution` for the keywords.

        >>> ("x_1_1_0", "x_3_1_0") in extforge.resolve("S_2", stem=3).squares(0)
        True
        """
        return self._table(options, lambda ask: ask.squares(operator.index(i)))

    @showing_options
    def root_invariants(self, *classes: str, **options: Unpack[StructureOptions]) -> Table:
        """Find the root invariants of some `classes`, by default of every basis class.

        The rows are (class, root_invariant, indeterminacy). See `Resolution` for the keywords.

        >>> extforge.resolve("S_2", stem=8).root_invariants("h1", names=True)[0]
        ('h1', 'h2', '0')
        """
        return self._table(options, lambda ask: ask.root_invariants(classes))

    @showing_options
    def yoneda(self, expression: str, **options: Unpack[StructureOptions]) -> Extension:
        """Return a Yoneda representative of the class that an `expression` stands for.

        See `Resolution` for the keywords.

        >>> extforge.resolve("S_2", stem=8).yoneda("h2")
        An extension by modules of dimensions 2, 1
        """
        with self._answers(options) as answers:
            return extension_for(answers.structure, answers.structure.read(expression))

    @showing_options
    def adams(
        self,
        known: Known = None,
        *,
        maps_to: Sequence[Linked] = (),
        maps_from: Sequence[Linked] = (),
        **options: Unpack[StructureOptions],
    ) -> SpectralSequence:
        """Deduce the Adams spectral sequence from the computed d2 and from what is known.

        Args:
            known: A file of differentials, "published" for the sphere's, the text of such a
                file, or a list of these.
            maps_to: Maps from this module to others, which maps of spectra induce. Each is
                (resolution, map) as for `induced_map`, or (resolution, map, known).
            maps_from: The same, from others to this one.

        See `Resolution` for the other keywords. Inputs that clash raise ExtforgeError.

        >>> extforge.resolve("S_2", stem=18).adams("published").d(3, "h0 h4")
        h0 d0
        """
        statements, links = _what_is_known(options, known, maps_to, maps_from)
        with self._answers(options, partial(last_stem_needed, statements)) as answers:
            problem = Problem(answers.structure, statements, links, answers.by_name)
            shown, solver = self._range(options), answers.structure.solver
            return solver.each(
                partial(SpectralSequence, self._calculator, problem, shown, answers.by_name)
            )

    @showing_options
    def chart(
        self,
        format: str = "svg",
        *,
        page: PageNumber = 2,
        d2: bool = False,
        known: Known = None,
        maps_to: Sequence[Linked] = (),
        maps_from: Sequence[Linked] = (),
        min_stem: int | None = None,
        min_s: int = 0,
        labels: str | None = None,
        lines: str | Sequence[str] | None = None,
        title: str | None = None,
        caption: str | None = None,
        **options: Unpack[StructureOptions],
    ) -> str | bytes:
        """Draw the Adams chart, and return its file: bytes for PDF and PNG, and otherwise text.

        Args:
            format: "svg", "tex", "pdf", "png", "json" for SeqSee, or "html".
            page: A number from 2 upwards, or "inf". Any page after the second computes d2.
            d2: Compute d2 first; by default the chart has only the d2 that is saved.
            known, maps_to, maps_from: As for `adams`.
            min_stem, min_s: Where the chart begins.
            labels: "names", which is the default, "generators", "all" or "none".
            lines: The classes of the sphere whose products are drawn.
            title, caption: Text in place of the usual.

        See `Resolution` for the other keywords. A choice that there is not raises ExtforgeError.

        >>> "<svg" in extforge.resolve("S_2", stem=8).chart()
        True
        """
        statements, links = _what_is_known(options, known, maps_to, maps_from)
        request = ChartRequest(
            format, page_number(page), d2, statements, links, bool(known or links), min_stem, min_s,
            labels or ("all" if options.get("names") else "names"),
            [lines] if isinstance(lines, str) else lines, title, caption,
        )  # fmt: skip
        window = request.window(self._range(options))
        with self._answers(options, request.last_stem) as answers:
            return draw_chart(answers.structure, self._complex.name, window, request)

    def _repr_svg_(self) -> str | None:
        """Draw the chart on this rank alone, as a notebook asks whenever it likes."""
        if not self._complete:
            return None
        name, request = self._complex.name, ChartRequest()
        window = request.window(self._largest_range())
        return str(self._calculator.ask(lambda own: draw_chart(own, name, window, request)))


def _what_is_known(
    options: StructureOptions, known: Known, maps_to: Sequence[Linked], maps_from: Sequence[Linked]
) -> tuple[list[Statement], list[Link]]:
    """Read the files on one rank."""
    world = World.of(options.get("comm"))

    def link(is_outgoing: bool, other: Resolution, text: str, theirs: Known = None) -> Link:
        statements = world.from_root(lambda: statements_of(theirs))
        return Link(other._workspace, other._largest_range(), text, is_outgoing, statements)

    links = [*(link(True, *each) for each in maps_to), *(link(False, *each) for each in maps_from)]
    return world.from_root(lambda: statements_of(known)), links
