"""Batches of polynomials in p variables, and their conversion to and from symmetric tensors."""

import itertools
from functools import cache, cached_property

import numpy as np
from scipy.special import factorial

from ..core.typing import Array
from ..kernels import polynomials
from ..kernels.dtypes import VECTOR_BLOCK_SIZE, allocate_aligned
from .linalg import as_contiguous


class MonomialBasis:
    """The M monomials of `dim` variables up to `degree`, in the kernels' depth-first order.

    The coefficients of a batch of polynomials have the shape (R, M).

    Attributes
    ----------
    plan : ndarray of int, shape (M, 2)
        The degree of each monomial and the index of its last variable.
    powers : ndarray of int, shape (M, dim)
        The exponent of each variable.
    factorials : ndarray, shape (M,)
        The product of the factorials of `powers`.
    """

    def __init__(self, dim: int, degree: int) -> None:
        self.dim, self.degree = dim, degree
        self._monomials = monomials = sorted(
            variables
            for k in range(degree + 1)
            for variables in itertools.combinations_with_replacement(range(dim), k)
        )
        self.traversal = np.array([(len(term), term[-1] if term else 0) for term in monomials])
        self.degrees = self.traversal[:, 0]
        self.powers = np.array([[term.count(j) for j in range(dim)] for term in monomials])
        self.factorials = factorial(self.powers).prod(axis=1)
        self._tensor_indices = {0: np.array(0)}

    @cached_property
    def _product_indices(self) -> Array:
        """The index of the product of each monomial and each variable, shape (M, dim)."""
        indices = {term: m for m, term in enumerate(self._monomials)}
        products = np.zeros((len(indices), self.dim), np.intp)
        for term, m in indices.items():
            if len(term) < self.degree:
                products[m] = [indices[tuple(sorted((*term, j)))] for j in range(self.dim)]
        return products

    def get_tensor_indices(self, order: int) -> Array:
        """Return the monomial index of each entry of a tensor with `order` axes."""
        if order not in self._tensor_indices:
            self._tensor_indices[order] = self._product_indices[self.get_tensor_indices(order - 1)]
        return self._tensor_indices[order]

    def extract_derivative(self, coefficients: Array, order: int) -> Array:
        """Return the tensor (R, dim, …) of the derivatives of `order` at zero."""
        indices = self.get_tensor_indices(order)
        return coefficients[:, indices] * self.factorials[indices]

    def convert_tensors(self, *tensors: Array) -> Array:
        """Return the coefficients of Σ tensor[z, …, z], for symmetric `tensors` (R, dim, …)."""
        coefficients = np.zeros((len(tensors[0]), len(self.traversal)))
        for tensor in tensors:
            indices = self.get_tensor_indices(order := tensor.ndim - 1)
            coefficients[:, indices] = tensor * (factorial(order) / self.factorials[indices])
        return coefficients

    def multiply_linear(self, coefficients: Array, slopes: Array) -> Array:
        """Return the coefficients of polynomial(z)·(slopes·z), truncated to `degree`."""
        product, sources = np.zeros(coefficients.shape), np.flatnonzero(self.degrees < self.degree)
        for j in np.flatnonzero(slopes.any(axis=0)):
            product[:, self._product_indices[sources, j]] += (
                coefficients[:, sources] * slopes[:, [j]]
            )
        return product

    @cached_property
    def _second_moments(self) -> Array:
        return (factorial(2 * self.powers) / 2.0**self.powers).prod(axis=1) / self.factorials

    def estimate_degree_norms(self, coefficients: Array) -> Array:
        """Return the approximate L² norm under N(0, I) of each degree's terms, (degree + 1, R)."""
        squares = coefficients**2 * self._second_moments
        return np.sqrt([squares[:, self.degrees == k].sum(axis=1) for k in range(self.degree + 1)])

    def evaluate_polynomials(
        self, coefficients: Array, bases: Array, points: Array
    ) -> tuple[Array, Array]:
        """Return the values (R, K) at z = basis·point, and |z|², for `points` (R, p, K)."""
        values, squares = (allocate_aligned(len(points), points.shape[2]) for _ in range(2))
        scratch = allocate_aligned(self.dim + self.degree + 1, VECTOR_BLOCK_SIZE)
        inputs = as_contiguous(coefficients), as_contiguous(bases), as_contiguous(points)
        polynomials.evaluate_polynomials(self.traversal, *inputs, scratch, values, squares)
        return values, squares

    def substitute_basis(self, coefficients: Array, bases: Array) -> Array:
        """Return the coefficients of z ↦ polynomial(basis·z), for `bases` (R, dim, dim)."""
        grading = np.argsort(self.degrees, kind="stable"), np.bincount(self.degrees).cumsum()
        out, stack = np.empty(coefficients.shape), np.zeros((self.degree + 1, len(self.traversal)))
        inputs = self._product_indices, as_contiguous(coefficients), as_contiguous(bases)
        polynomials.substitute_basis(self.traversal, *grading, *inputs, stack, out)
        return out


@cache
def get_monomial_basis(dim: int, degree: int) -> MonomialBasis:
    """Return the shared `MonomialBasis` of `dim` variables up to `degree`."""
    return MonomialBasis(dim, degree)
