"""Numba kernels that read and write preallocated arrays and import nothing else from bvmbench.

Shapes in docstrings use R for the batch size, p for the parameter dimension, n for the sample
size, K for the number of evaluation points and M for the number of monomials. A scratch argument
is overwritten, and its contents are unspecified on return.
"""
