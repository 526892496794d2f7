"""Spherical–radial cubature of batches of densities in several dimensions."""
