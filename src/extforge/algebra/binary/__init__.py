"""This package has the kernels for p = 2.

A batch's elements are the bits of a word, or of a few words if they lie in several degrees.
"""
