"""Sums over observations of univariate polynomials in projections of the nodes."""

from ..core.typing import Array
from .dtypes import VECTOR_BLOCK_SIZE
from .jit import compile_inline, compile_kernel
from .math.intrinsics import fma
from .polynomials import add_moments

RIDGE_DEGREES = 8, 12, 16, 24


@compile_inline
def _accumulate_rows(degree: int, coefficients: Array, arguments: Array, out: Array) -> None:
    """With a constant `degree`, Horner's scheme unrolls and the loop over the nodes vectorizes."""
    even_sums, odd_sums, max_squares = out[0], out[1], out[2]
    for row in range(len(arguments)):
        c, u = coefficients[row], arguments[row]
        for k in range(len(u)):
            square = u[k] * u[k]
            even, odd = c[degree - 1], c[degree - 2]
            for m in range(degree - 4, -1, -2):
                even, odd = fma(even, square, c[m + 1]), fma(odd, square, c[m])
            even_sums[k] = fma(even, square, even_sums[k])
            odd_sums[k] = fma(odd, u[k], odd_sums[k])
            max_squares[k] = square if square > max_squares[k] else max_squares[k]


@compile_kernel
def accumulate_ridge_polynomials(coefficients: Array, arguments: Array, out: Array) -> None:
    """Add the even and odd parts of Σᵢ Σₘ coefficients[i, m]·arguments[i, k]ᵐ⁺¹ to `out[:2, k]`.

    `out[2, k]` is raised to the largest arguments[i, k]². The degree, `coefficients.shape[1]`, is
    one of `RIDGE_DEGREES`.
    """
    degree = coefficients.shape[1]
    if degree == RIDGE_DEGREES[0]:
        _accumulate_rows(RIDGE_DEGREES[0], coefficients, arguments, out)
    elif degree == RIDGE_DEGREES[1]:
        _accumulate_rows(RIDGE_DEGREES[1], coefficients, arguments, out)
    elif degree == RIDGE_DEGREES[2]:
        _accumulate_rows(RIDGE_DEGREES[2], coefficients, arguments, out)
    else:
        _accumulate_rows(RIDGE_DEGREES[3], coefficients, arguments, out)


@compile_kernel
def accumulate_ridge_moments(
    plan: Array, directions: Array, coefficients: Array, scratch: Array, out: Array
) -> None:
    """Add Σᵢ coefficients[degree of m, i]·(monomial m of directions[:, i]) to `out[m]`.

    `scratch` has shape (p + 2·(degree + 1), VECTOR_BLOCK_SIZE).
    """
    dim, size = len(directions), len(coefficients)
    for start in range(0, directions.shape[1], VECTOR_BLOCK_SIZE):
        width = min(VECTOR_BLOCK_SIZE, directions.shape[1] - start)
        for j in range(dim + size):
            source = directions[j, start:] if j < dim else coefficients[j - dim, start:]
            row = scratch[j]
            for i in range(width):
                row[i] = source[i]
        add_moments(plan, scratch[:dim], scratch[dim:], width, scratch[dim + size :], out)
