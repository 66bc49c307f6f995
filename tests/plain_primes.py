"""The textbook algorithms at any prime and over any profile. Nothing is shared with the package.

A Milnor element is (Bocksteins, exponents), both tuples. Products are read from the coproduct of
the dual algebra, multiplied out as polynomials. A vector is a list of residues.
"""

from collections import Counter
from functools import cache
from itertools import combinations, product, zip_longest

import numpy as np
from plain import trim

ONE = ((), ())


class Algebra:
    """`powers` is a truncated profile, and `bocksteins` the Q_k that go with it."""

    def __init__(self, p, powers=None, bocksteins=range(5)):
        self.p, self.powers, self.bocksteins = p, powers, bocksteins if p > 2 else ()
        self.basis, self._table = cache(self._basis), cache(self._products)

    def json(self):
        profile = {"truncated": True, "p_part": self.powers}
        profile["q_part"] = sum(1 << k for k in self.bocksteins)
        return {"p": self.p} | ({} if self.powers is None else {"profile": profile})

    def degree(self, element):
        p, (taus, xis) = self.p, element
        even = sum(r * (p**i - 1) * (1 if p == 2 else 2) for i, r in enumerate(xis, 1))
        return even + sum(2 * p**k - 1 for k in taus)

    def _basis(self, n):
        """In sseq's order."""
        bounds = [n // self.degree(((), xi(i))) + 1 for i in range(1, 7)]
        if self.powers is not None:
            bounds = [min(b, self.p**e) for b, e in zip(bounds, self.powers, strict=False)]
        subsets = (c for size in range(5) for c in combinations(self.bocksteins, size))
        exponents = [trim(r) for r in product(*map(range, bounds))]
        found = [(q, r) for q in subsets for r in exponents if self.degree((q, r)) == n]
        return sorted(found, key=lambda a: (sum(1 << k for k in a[0]), len(a[1]), a[1][::-1]))

    def _products(self, n):
        table = {}
        for element in self.basis(n):
            for pair, c in coproduct(self.p, element).items():
                table.setdefault(pair, {})[element] = c
        return table

    def multiply(self, a, b):
        return self._table(self.degree(a) + self.degree(b)).get((a, b), {})

    def letters(self, top):
        every = [((k,), ()) for k in self.bocksteins]
        every += [((), xi(i, self.p**k)) for i in range(1, 6) for k in range(6)]
        return [a for a in every if self.degree(a) <= top and a in self.basis(self.degree(a))]


def xi(i, power=1):
    return (0,) * (i - 1) + (power,) if i else ()


def times(a, b):
    """In the dual algebra, as (sign, monomial)."""
    taus = a[0] + b[0]
    sign = (len(set(taus)) == len(taus)) * (-1) ** sum(i > j for i in a[0] for j in b[0])
    return sign, (tuple(sorted(taus)), tuple(map(sum, zip_longest(a[1], b[1], fillvalue=0))))


@cache
def coproduct(p, element):
    taus, xis = element
    if element == ONE:
        return {(ONE, ONE): 1}
    if xis:
        n, rest = len(xis), (taus, trim([*xis[:-1], xis[-1] - 1]))
        last = [(((), xi(n - j, p**j)), ((), xi(j))) for j in range(n + 1)]
    else:
        n, rest = taus[-1], (taus[:-1], ())
        last = [(((n,), ()), ONE)] + [(((), xi(n - j, p**j)), ((j,), ())) for j in range(n + 1)]
    total = Counter()
    for ((a, b), c), (x, y) in product(coproduct(p, rest).items(), last):
        (left_sign, left), (right_sign, right) = times(a, x), times(b, y)
        total[left, right] += c * left_sign * right_sign * (-1) ** (len(b[0]) * len(x[0]))
    return {pair: c % p for pair, c in total.items() if c % p}


def spell(element):
    words = [f"Q_{k}" for k in element[0]]
    return " ".join(words + [f"P({', '.join(map(str, element[1]))})"] * bool(element[1]))


class Span:
    """A subspace that grows. Entries past `length` only record how a vector was made."""

    def __init__(self, p, length):
        self.p, self.length, self.rows = p, length, {}

    def reduce(self, vector):
        vector = np.array(vector, np.int64)
        for pivot in sorted(self.rows, reverse=True):
            vector = (vector - vector[pivot] * self.rows[pivot]) % self.p
        return vector

    def add(self, vector):
        """Returns None if the vector was new, and otherwise the recipe for zero."""
        vector = self.reduce(vector)
        if not vector[: self.length].any():
            return vector[self.length :]
        pivot = int(np.flatnonzero(vector[: self.length])[-1])
        self.rows[pivot] = vector * pow(int(vector[pivot]), -1, self.p) % self.p
        return None


def kernel(p, rows):
    span, identity = Span(p, len(rows[0]) if len(rows) else 0), np.eye(len(rows), dtype=np.int64)
    recipes = (span.add([*row, *unit]) for row, unit in zip(rows, identity, strict=True))
    return [recipe for recipe in recipes if recipe is not None]


def rank(p, rows):
    return len(rows) - len(kernel(p, rows))


class Free:
    def __init__(self, algebra, degrees=()):
        self.algebra, self.degrees = algebra, list(degrees)

    def basis(self, t):
        return [(g, a) for g, d in enumerate(self.degrees) for a in self.algebra.basis(t - d)]

    def dim(self, t):
        return len(self.basis(t))

    def act(self, element, t, vector):
        target = {pair: i for i, pair in enumerate(self.basis(t + self.algebra.degree(element)))}
        result = np.zeros(len(target), np.int64)
        for (g, a), c in zip(self.basis(t), vector, strict=False):
            for b, d in self.algebra.multiply(element, a).items() if c else ():
                result[target[g, b]] += int(c) * d
        return result % self.algebra.p


class UnstableFree(Free):
    """Without the operations whose excess is above their generator's degree."""

    def excess(self, element):
        return len(element[0]) + sum(element[1]) * (1 if self.algebra.p == 2 else 2)

    def basis(self, t):
        return [(g, a) for g, a in super().basis(t) if self.excess(a) <= self.degrees[g]]

    def act(self, element, t, vector):
        whole, u = Free(self.algebra, self.degrees), t + self.algebra.degree(element)
        given = dict(zip(self.basis(t), vector, strict=False))
        result = whole.act(element, t, [given.get(pair, 0) for pair in whole.basis(t)])
        return result[[whole.basis(u).index(pair) for pair in self.basis(u)]]


class Quotient:
    """A free module modulo some relations, and everything above `top`."""

    def __init__(self, algebra, degrees, relations, top):
        self.algebra, self.free, self.relations = algebra, Free(algebra, degrees), relations
        self.bottom, self.top, self.zero, self.kept = min(degrees), top, {}, {}
        for t in range(self.bottom, top + 1):
            self.zero[t] = Span(algebra.p, self.free.dim(t))
            for degree, vector in relations:
                for a in algebra.basis(t - degree):
                    self.zero[t].add(self.free.act(a, degree, vector))
            self.kept[t] = [i for i in range(self.free.dim(t)) if i not in self.zero[t].rows]

    def dim(self, t):
        return len(self.kept.get(t, []))

    def act(self, element, t, vector):
        u = t + self.algebra.degree(element)
        if u > self.top:
            return np.zeros(0, np.int64)
        lifted = np.zeros(self.free.dim(t), np.int64)
        lifted[self.kept[t]] = vector
        return self.zero[u].reduce(self.free.act(element, t, lifted))[self.kept[u]]

    def finite_json(self):
        """With every letter, also those that the others determine."""
        classes, actions = [(t, i) for t in self.kept for i in range(self.dim(t))], []
        for (t, i), a in product(classes, self.algebra.letters(self.top - self.bottom)):
            value, u = self.act(a, t, np.eye(self.dim(t))[i]), t + self.algebra.degree(a)
            terms = " + ".join(f"{c} x{u}_{j}" for j, c in enumerate(value) if c)
            actions.append(f"{spell(a)} x{t}_{i} = {terms or 0}")
        gens = {f"x{t}_{i}": t for t, i in classes}
        fields = {"type": "finite dimensional module", "gens": gens, "actions": actions}
        return self.algebra.json() | fields

    def presented_json(self):
        """Without the top."""
        lines = [
            " + ".join(
                f"{c} {spell(a)} g{g}" for (g, a), c in zip(self.free.basis(t), vector, strict=True)
            )
            for t, vector in self.relations
            if len(vector)
        ]
        gens = {f"g{g}": degree for g, degree in enumerate(self.free.degrees)}
        fields = {"type": "finitely presented module", "gens": gens, "milnor_relations": lines}
        return self.algebra.json() | fields


class ProjectiveSpace:
    def __init__(self, algebra, bottom, top):
        self.algebra, self.bottom, self.top = algebra, bottom, top

    def dim(self, t):
        return int(self.bottom <= t <= self.top)

    def act(self, element, t, vector):
        """By the multinomial coefficient of (j − Σr, r₁, r₂, …), which has period 2¹⁰ in j."""
        parts = [t + 1024 - sum(element[1]), *element[1]]
        is_odd = sum(part.bit_count() for part in parts) == (t + 1024).bit_count()
        return np.array([vector[0] * is_odd] * self.dim(t + self.algebra.degree(element)), np.int64)


def random_module(algebra, random, top=None):
    """With no `top`, a low one is chosen."""
    bottom, step = random.randint(-4, 3), 2 * algebra.p - 2
    others = (bottom + random.choice([0, 1, step, step + 1]) for _ in range(random.randint(0, 2)))
    free, span = Free(algebra, sorted([bottom, *others])), random.randint(step, 4 * step + 1)
    degrees = [t for t in range(bottom + 1, bottom + span + 1) if free.dim(t)]
    relations = [
        (t, [random.randrange(algebra.p) for _ in range(free.dim(t))])
        for t in random.choices(degrees, k=random.randint(1, 4) if degrees else 0)
    ]
    return Quotient(algebra, free.degrees, relations, bottom + (top or span))


def matrix(source, values, target, t):
    """Of the map that sends the generators of `source` to `values`."""
    return [target.act(a, source.degrees[g], values[g]) for g, a in source.basis(t)]


def resolve(module, max_t, max_s, algebra=None, kind=Free):
    """dim Ext by (n, s): add a generator for each cycle that is not yet a boundary."""
    algebra, dimensions, target = algebra or module.algebra, Counter(), module
    degrees = range(module.bottom, max_t + 1)
    cycles = {t: list(np.eye(module.dim(t), dtype=np.int64)) for t in degrees}
    for s in range(max_s + 1):
        free, values = kind(algebra), []
        for t in degrees:
            image = Span(algebra.p, target.dim(t))
            for row in matrix(free, values, target, t):
                image.add(row)
            for cycle in cycles[t]:
                if image.add(cycle) is None:
                    free.degrees.append(t)
                    values.append(cycle)
                    dimensions[t - s, s] += 1
            cycles[t] = kernel(algebra.p, matrix(free, values, target, t))
        target = free
    return dict(dimensions)


def read_resolution(root, algebra, bottom, max_t, max_s):
    """A list of (free module, values of d), from a store of `differential` records."""
    p, offset, rows = algebra.p, root.attrs["stem_offset"], []
    bits = 1 if p == 2 else (p * (p - 1)).bit_length()
    for s in range(max_s + 1):
        free, values = Free(algebra), []
        payloads = root["differential"][offset + bottom : offset + max_t - s + 1, s : s + 1][:, 0]
        for t, payload in enumerate(payloads, bottom + s):
            count, in_free, in_module, *words = np.frombuffer(payload, "<u8").tolist()
            entries = [w >> at & (1 << bits) - 1 for w in words for at in range(0, 65 - bits, bits)]
            for vector in np.reshape(entries, (count, -1)) if count else ():
                free.degrees.append(t)
                values.append(vector[: in_free + in_module])
        rows.append((free, values))
    return rows
