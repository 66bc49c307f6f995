"""This package has the kernels for odd primes.

A batch has up to 16 elements, as the bytes of one vector.
"""
