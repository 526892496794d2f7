"""Evaluation, moments and linear substitution for polynomials in p variables.

The M monomials are in depth-first order (1, z₀, z₀², …, z₀z₁, …). Each is the most recent monomial
of the next lower degree times one variable, so all can be formed with a stack that has one row per
degree. `plan`, of shape (M, 2), holds the degree and that variable for each monomial.
"""

from ..core.typing import Array
from .dtypes import VECTOR_BLOCK_SIZE
from .jit import compile_kernel, compile_reduction, compile_strict
from .math.intrinsics import fma


@compile_strict
def multiply_block(
    matrix: Array, points: Array, start: int, width: int, out: Array, offset: int
) -> None:
    """Set `width` columns of `out` from `offset` to `matrix` @ `points[:, start:start + width]`."""
    for j in range(matrix.shape[0]):
        row = out[j, offset:]
        for i in range(width):
            row[i] = 0.0
        for k in range(matrix.shape[1]):
            factor, source = matrix[j, k], points[k, start:]
            if factor != 0.0:
                for i in range(width):
                    row[i] = fma(factor, source[i], row[i])


@compile_kernel
def multiply_points(matrices: Array, points: Array, out: Array) -> None:
    """Set `out[r]` = `matrices[r]` @ `points[r]`.

    Parameters
    ----------
    matrices : ndarray, shape (R, m, p)
    points : ndarray, shape (R, p, K) or (1, p, K)
    out : ndarray, shape (R, m, K)
    """
    for r in range(len(out)):
        for start in range(0, out.shape[2], VECTOR_BLOCK_SIZE):
            width = min(VECTOR_BLOCK_SIZE, out.shape[2] - start)
            source = points[r if len(points) > 1 else 0]
            multiply_block(matrices[r], source, start, width, out[r], start)


@compile_kernel
def evaluate_polynomials(
    plan: Array,
    coefficients: Array,
    bases: Array,
    points: Array,
    scratch: Array,
    values: Array,
    squares: Array,
) -> None:
    """Evaluate one polynomial for each r at the points z = `bases[r]` @ `points[r]`.

    Parameters
    ----------
    plan : ndarray of int, shape (M, 2)
    coefficients : ndarray, shape (R, M)
    bases : ndarray, shape (R, p, p)
    points : ndarray, shape (R, p, K)
    scratch : ndarray, shape (p + degree + 1, VECTOR_BLOCK_SIZE)
    values, squares : ndarray, shape (R, K)
        Receive the value of the polynomial and |z|².
    """
    dim = bases.shape[1]
    z, stack = scratch[:dim], scratch[dim:]
    for r in range(len(values)):
        for start in range(0, points.shape[2], VECTOR_BLOCK_SIZE):
            width = min(VECTOR_BLOCK_SIZE, points.shape[2] - start)
            multiply_block(bases[r], points[r], start, width, z, 0)
            out, square, ones = values[r, start:], squares[r, start:], stack[0]
            for i in range(width):
                out[i], square[i], ones[i] = coefficients[r, 0], 0.0, 1.0
            for j in range(dim):
                variable = z[j]
                for i in range(width):
                    square[i] = fma(variable[i], variable[i], square[i])
            for m in range(1, len(plan)):
                degree, factor = plan[m, 0], coefficients[r, m]
                parent, variable, monomial = stack[degree - 1], z[plan[m, 1]], stack[degree]
                if m + 1 < len(plan) and plan[m + 1, 0] > degree:
                    for i in range(width):
                        monomial[i] = parent[i] * variable[i]
                        out[i] = fma(factor, monomial[i], out[i])
                else:
                    for i in range(width):
                        out[i] = fma(factor * parent[i], variable[i], out[i])


@compile_reduction
def add_moments(
    plan: Array, z: Array, weights: Array, width: int, stack: Array, out: Array
) -> None:
    """Add Σᵢ weights[degree of m, i] · (monomial m of z[:, i]) to `out[m]`, over i < `width`.

    `z` has at least p rows. `weights` and the scratch array `stack` have degree + 1 rows.
    """
    total, ones = 0.0, stack[0]
    for i in range(width):
        ones[i] = 1.0
        total += weights[0, i]
    out[0] += total
    for m in range(1, len(plan)):
        degree, total = plan[m, 0], 0.0
        parent, variable, monomial = stack[degree - 1], z[plan[m, 1]], stack[degree]
        weight = weights[degree]
        if m + 1 < len(plan) and plan[m + 1, 0] > degree:
            for i in range(width):
                monomial[i] = parent[i] * variable[i]
                total += weight[i] * monomial[i]
        else:
            for i in range(width):
                total += weight[i] * parent[i] * variable[i]
        out[m] += total


@compile_kernel
def substitute_basis(
    plan: Array,
    graded: Array,
    counts: Array,
    products: Array,
    coefficients: Array,
    bases: Array,
    stack: Array,
    out: Array,
) -> None:
    """Compute the coefficients of z ↦ polynomial(`bases[r]` @ z), by Horner's scheme.

    Parameters
    ----------
    plan : ndarray of int, shape (M, 2)
    graded, counts : ndarray of int, shapes (M,) and (degree + 1,)
        `graded[:counts[k]]` are the indices of the monomials of degree at most k.
    products : ndarray of int, shape (M, p)
        `products[m, j]` is the index of monomial m times zⱼ.
    coefficients : ndarray, shape (R, M)
    bases : ndarray, shape (R, p, p)
    stack : ndarray, shape (degree + 1, M)
        Scratch that must be zero on entry, and is zero on return.
    out : ndarray, shape (R, M)
    """
    max_degree = len(counts) - 1
    for r in range(len(out)):
        nonzero_rows = 0  # bit k is set if stack[k] is nonzero
        for m in range(len(plan) - 1, 0, -1):
            degree, direction = plan[m, 0], bases[r, plan[m, 1]]
            child, parent = stack[degree], stack[degree - 1]
            if coefficients[r, m] == 0.0 and not nonzero_rows >> degree & 1:
                continue
            child[0] += coefficients[r, m]
            for k in range(counts[max_degree - degree]):
                source = graded[k]
                value, child[source] = child[source], 0.0
                if value != 0.0:
                    for j in range(len(direction)):
                        parent[products[source, j]] += value * direction[j]
            nonzero_rows = (nonzero_rows & ~(1 << degree)) | 1 << (degree - 1)
        for m in range(len(plan)):
            out[r, m], stack[0, m] = stack[0, m], 0.0
        out[r, 0] = coefficients[r, 0]
