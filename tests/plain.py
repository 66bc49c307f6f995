"""The textbook algorithms, slow and obvious. Nothing here is shared with the package.

A Milnor element is a tuple of exponents, a sum of them is a set, and a vector is an integer.
"""

import struct
from functools import cache
from itertools import product


def trim(exponents):
    exponents = list(exponents)
    while exponents and not exponents[-1]:
        exponents.pop()
    return tuple(exponents)


def degree_of(element):
    return sum(r * (2**i - 1) for i, r in enumerate(element, 1))


@cache
def basis(n):
    """Of A_n, in sseq's order."""
    if n < 0:
        return []
    choices = [range(n // (2**i - 1) + 1) for i in range(2, (n + 1).bit_length())]
    tails = [tail for tail in product(*choices) if degree_of((0, *tail)) <= n]
    elements = [trim((n - degree_of((0, *tail)), *tail)) for tail in tails]
    return sorted(elements, key=lambda element: (len(element), element[::-1]))


@cache
def multiply(left, right):
    """Milnor's formula: a term for each matrix whose diagonals have odd multinomials."""

    def rows(r):
        ranges = [range(min(s, r >> j) + 1) for j, s in enumerate(right, 1)]
        for rest in product(*ranges):
            first = r - sum(x << j for j, x in enumerate(rest, 1))
            if first >= 0:
                yield (first, *rest)

    total = set()
    for lower in product(*map(rows, left)):
        top = (0, *(s - sum(row[j] for row in lower) for j, s in enumerate(right, 1)))
        if min(top) < 0:
            continue
        diagonals = [0] * (len(left) + len(right) + 1)
        is_odd = True
        for i, row in enumerate([top, *lower]):
            for j, x in enumerate(row):
                is_odd &= not diagonals[i + j] & x
                diagonals[i + j] += x
        if is_odd:
            total ^= {trim(diagonals[1:])}
    return frozenset(total)


def ones(vector):
    return [i for i in range(vector.bit_length()) if vector >> i & 1]


def total(vectors):
    result = 0
    for vector in vectors:
        result ^= vector
    return result


class Span:
    """A subspace that grows, and remembers how each of its vectors was made."""

    def __init__(self):
        self.rows = {}

    def reduce(self, vector, recipe=0):
        for pivot in sorted(self.rows, reverse=True):
            if vector >> pivot & 1:
                vector, recipe = vector ^ self.rows[pivot][0], recipe ^ self.rows[pivot][1]
        return vector, recipe

    def add(self, vector, recipe=0):
        """Returns None if the vector was new, and otherwise the recipe for zero."""
        vector, recipe = self.reduce(vector, recipe)
        if not vector:
            return recipe
        self.rows[vector.bit_length() - 1] = vector, recipe
        return None


def kernel(rows):
    span = Span()
    recipes = (span.add(row, 1 << i) for i, row in enumerate(rows))
    return [recipe for recipe in recipes if recipe is not None]


def rank(rows):
    return len(rows) - len(kernel(rows))


class Free:
    def __init__(self, degrees=()):
        self.degrees = list(degrees)

    def basis(self, t):
        return [(g, a) for g, degree in enumerate(self.degrees) for a in basis(t - degree)]

    def dim(self, t):
        return len(self.basis(t))

    def act(self, element, t, vector):
        source = self.basis(t)
        target = {pair: i for i, pair in enumerate(self.basis(t + degree_of(element)))}
        terms = (source[i] for i in ones(vector))
        return total(1 << target[g, b] for g, a in terms for b in multiply(element, a))


class Quotient:
    """A free module modulo some relations and everything above a degree."""

    def __init__(self, degrees, relations, top):
        self.free, self.bottom, self.top = Free(degrees), min(degrees), top
        self.zero, self.kept = {}, {}
        for t in range(self.bottom, top + 1):
            self.zero[t] = Span()
            for degree, vector in relations:
                for a in basis(t - degree):
                    self.zero[t].add(self.free.act(a, degree, vector))
            self.kept[t] = [i for i in range(self.free.dim(t)) if i not in self.zero[t].rows]

    def dim(self, t):
        return len(self.kept.get(t, []))

    def act(self, element, t, vector):
        u = t + degree_of(element)
        if u > self.top:
            return 0
        lifted = total(1 << self.kept[t][i] for i in ones(vector))
        reduced, _ = self.zero[u].reduce(self.free.act(element, t, lifted))
        return total(1 << self.kept[u].index(i) for i in ones(reduced))

    def json(self):
        classes = [(t, i) for t in self.kept for i in range(self.dim(t))]
        actions = []
        for (t, i), power in product(classes, range(8)):
            if targets := ones(self.act((2**power,), t, 1 << i)):
                names = " + ".join(f"x{t + 2**power}_{j}" for j in targets)
                actions.append(f"Sq{2**power} x{t}_{i} = {names}")
        gens = {f"x{t}_{i}": t for t, i in classes}
        return {"p": 2, "type": "finite dimensional module", "gens": gens, "actions": actions}


def random_module(random):
    bottom = random.randint(-4, 3)
    degrees = sorted(
        [bottom, *(bottom + random.randint(0, 4) for _ in range(random.randint(0, 2)))]
    )
    top = bottom + random.randint(2, 9)
    relations = []
    for _ in range(random.randint(0, 4)):
        t = random.randint(bottom + 1, top)
        relations.append((t, random.getrandbits(Free(degrees).dim(t))))
    return Quotient(degrees, relations, top)


def matrix(source, values, target, t):
    """Of the map that sends the generators of `source` to `values`."""
    return [target.act(a, source.degrees[g], values[g]) for g, a in source.basis(t)]


def resolve(module, max_t, max_s):
    """dim Ext by (n, s): add a generator for each cycle that is not yet a boundary."""
    dimensions, target = {}, module
    degrees = range(module.bottom, max_t + 1)
    cycles = {t: [1 << i for i in range(module.dim(t))] for t in degrees}
    for s in range(max_s + 1):
        free, values = Free(), []
        for t in degrees:
            image = Span()
            for row in matrix(free, values, target, t):
                image.add(row)
            for cycle in cycles[t]:
                if image.add(cycle) is None:
                    free.degrees.append(t)
                    values.append(cycle)
                    dimensions[t - s, s] = dimensions.get((t - s, s), 0) + 1
            cycles[t] = kernel(matrix(free, values, target, t))
        target = free
    return dimensions


def read_resolution(root, bottom, max_t, max_s):
    """A list of (free module, values of d), read from a store that zarr-python has opened."""
    offset, rows = root.attrs["stem_offset"], []
    for s in range(max_s + 1):
        array = root["nassau_differential" if s else "differential"]
        free, values = Free(), []
        payloads = array[offset + bottom : offset + max_t - s + 1, s : s + 1][:, 0]
        for t, payload in enumerate(payloads, bottom + s):
            header = struct.Struct("<QQ" if s else "<QQQ")
            count, *_, length = header.unpack_from(payload)
            size = 8 * -(-length // 64)
            assert len(payload) == header.size + count * size
            for at in range(header.size, len(payload), size or 1):
                free.degrees.append(t)
                values.append(int.from_bytes(payload[at : at + size], "little"))
        rows.append((free, values))
    return rows
