"""Reading and writing of output directories, described in docs/storage.md. Imports no Numba."""
