"""Kernels that integrate one-dimensional densities on adaptive Chebyshev meshes."""
