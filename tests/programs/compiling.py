"""Compile the kernels once, so that the tests' workers do not each compile them."""

from multiprocessing import Pool

from extforge.compute.precompile import fill_cache


def compile_for(prime, purposes):
    for purpose in purposes:
        fill_cache(prime, lambda: None, purpose)


if __name__ == "__main__":
    with Pool(2) as pool:
        pool.starmap(compile_for, [(2, ["motivic", "secondary"]), (3, ["maps"])])
