"""Elementary and special functions that kernels can inline and vectorize."""
