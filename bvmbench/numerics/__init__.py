"""Batched linear algebra, polynomials, Newton iteration, quadrature and cubature."""
