"""What a careful user would write instead: SciPy, threaded NumPy and JAX."""
