"""Compile two small kernels, and print their results and how many came from the cache."""

from extforge.jit import kernel


@kernel
def double(x):
    return 2 * x


@kernel
def square(x):
    return x * x


results = double(3), square(3)
print(*results, "loaded:", sum(sum(each.stats.cache_hits.values()) for each in (double, square)))
