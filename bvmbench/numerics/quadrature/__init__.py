"""Deterministic integration of batches of one-dimensional densities."""
