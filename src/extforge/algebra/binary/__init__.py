"""This package has the kernels for p = 2.

A batch has up to 64 elements, as the bits of one word.
"""
