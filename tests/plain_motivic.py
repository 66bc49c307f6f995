"""Motivic Ext by the textbook, one weight at a time. Nothing here is shared with the package.

The part of weight w of a free F_2[τ]-module is held as the span of its basis of weight at most w.
"""

from collections import Counter

from plain import Free, Span, degree_of, kernel, matrix, ones, rank, total


def weight_of(element):
    return (degree_of(element) - sum(r % 2 for r in element)) // 2


def random_weights(module, chance):
    """Weights by (degree, index) for which every action is homogeneous, many with a τ."""
    weights = {}
    classes = [(t, i) for t in module.kept for i in range(module.dim(t))]
    for t, i in classes:
        bounds = [
            weight + weight_of((t - u,))
            for (u, j), weight in weights.items()
            if (t - u).bit_count() == 1 and module.act((t - u,), u, 1 << j) >> i & 1
        ]
        weights[t, i] = min(bounds, default=t // 2 + 1) - chance.choice([0, 0, 0, 1, 2])
    return weights


def resolve(module, weights, max_t, max_s):
    """Return the generators by (n, s, w), and the dimension of Ext as a function of (n, s, w)."""
    degrees = range(module.bottom, max_t + 1)
    own = {t: [weights[t, i] for i in range(module.dim(t))] for t in degrees}
    outgoing = {t: [0] * module.dim(t) for t in degrees}
    target, generators, units = module, {}, {}
    for s in range(max_s + 2):
        free, values, listed = Free(), [], []
        for t in degrees:
            rows, image = matrix(free, values, target, t), Span()
            of_rows = [listed[g] + weight_of(a) for g, a in free.basis(t)]
            for w in sorted({*own[t], *of_rows}):
                for row in (row for row, v in zip(rows, of_rows, strict=True) if v == w):
                    image.add(row)
                part = [i for i, v in enumerate(own[t]) if v <= w]
                for recipe in kernel([outgoing[t][i] for i in part]):
                    if image.add(cycle := total(1 << part[i] for i in ones(recipe))) is None:
                        free.degrees.append(t)
                        values.append(cycle)
                        listed.append(w)
            new = [g for g, degree in enumerate(free.degrees) if degree == t]
            generators[s, t] = [listed[g] for g in new]
            first = len(own[t]) - len(generators.get((s - 1, t), ())) if s else len(own[t])
            units[s, t] = [values[g] >> first for g in new]
            own[t] = of_rows + generators[s, t]
            outgoing[t] = rows + [values[g] for g in new]
        target = free

    def coboundaries(s, t, w):
        mask = total(1 << h for h, v in enumerate(generators.get((s - 1, t), ())) if v >= w)
        return rank([row & mask for row in units[s, t]])

    def dimension(n, s, w):
        cochains = sum(v >= w for v in generators[s, n + s])
        return cochains - coboundaries(s, n + s, w) - coboundaries(s + 1, n + s, w)

    pairs = ((s, t, w) for (s, t), row in generators.items() for w in row if s <= max_s)
    return dict(Counter((t - s, s, w) for s, t, w in pairs)), dimension
