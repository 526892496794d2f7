"""Matplotlib figures of studies, comparisons and claims. Imports no Numba."""
