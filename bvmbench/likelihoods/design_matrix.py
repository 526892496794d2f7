"""Conditioning, rank and separation of a design matrix, which has the shape (p, n)."""

import numpy as np

from ..core.typing import Array
from ..kernels.glm import POISSON

_MIN_GRAM_EIGENVALUE = 1e-6  # smaller values make Newton's method use whitened coordinates
_MIN_SINGULAR_VALUE = 1e-13  # of unit columns; smaller values mean linear dependence


def _normalize_columns(design: Array) -> Array:
    return design / (np.linalg.norm(design, axis=-1, keepdims=True) + 1e-300)


def _center_columns(design: Array, is_free: Array) -> tuple[Array, Array]:
    """Return (basis.T @ design, basis), with the means subtracted if a free column is constant."""
    basis = np.eye(len(design))
    is_intercept = (design == design[:, :1]).all(axis=1) & (design[:, 0] != 0) & is_free
    if not is_intercept.any():
        return design, basis
    index, means = is_intercept.argmax(), design.mean(axis=1)
    means[index] = 0.0
    basis[index] -= means / design[index, 0]
    return design - means[:, None], basis


def find_collinear_columns(design: Array) -> Array:
    """Return the indices of the columns that are in a linear dependence, up to rounding."""
    triangle = np.linalg.qr(_normalize_columns(design).T, mode="r")
    _, singular_values, directions = np.linalg.svd(triangle)
    rank = np.count_nonzero(singular_values > _MIN_SINGULAR_VALUE)
    return np.flatnonzero((abs(directions[rank:]) > 1e-4).any(axis=0))


def is_ill_conditioned(designs: Array) -> Array:
    """Return for each of `designs` (R, p, n) whether the normal equations lose over 6 digits."""
    gram = designs @ designs.mT
    norms = np.sqrt(np.diagonal(gram, axis1=1, axis2=2)) + 1e-150
    correlations = gram / norms[:, None] / norms[:, :, None]
    return np.linalg.eigvalsh(correlations)[:, 0] < _MIN_GRAM_EIGENVALUE


def whiten_design(design: Array, precisions: Array, is_free: Array) -> tuple[Array, Array]:
    """Return (basis.T @ design, basis) for coordinates u in which theta = basis @ u.

    The block of design @ design.T + diag(precisions) where `is_free` becomes the identity. The
    other coordinates equal those of theta, so that their bounds still apply. If that block is
    singular, the basis is the identity.
    """
    prior_root = np.diag(np.sqrt(precisions))
    if not is_free.any() or len(find_collinear_columns(np.hstack([design, prior_root])[is_free])):
        return design, np.eye(len(design))
    centered, centering = _center_columns(design, is_free & (precisions == 0))
    free, bounded = np.flatnonzero(is_free), np.flatnonzero(~is_free)
    augmented = np.vstack([centered.T, prior_root @ centering])
    triangle = np.asarray(np.linalg.qr(augmented[:, [*free, *bounded]], mode="r"))[: len(free)]
    inverse, basis = np.linalg.inv(triangle[:, : len(free)]), np.eye(len(design))
    basis[np.ix_(free, free)] = inverse
    basis[np.ix_(free, bounded)] = -inverse @ triangle[:, len(free) :]
    return basis.T @ centered, centering @ basis


def has_recession_direction(design: Array, response: Array, link: int, candidate: Array) -> bool:
    """Return whether some d ≠ 0 exists along which no observation's likelihood decreases.

    That holds for collinear columns, and under complete or quasi-complete separation:
    (2y − 1)·x·d ≥ 0 for binary y; for counts, x·d ≤ 0 with equality wherever y > 0.
    The direction `candidate` is tested first, and a linear program decides otherwise.
    """
    signs = -np.ones(len(response)) if link == POISSON else 2 * response - 1
    is_equality = (response > 0) & (link == POISSON)
    margins = signs * (candidate @ design) - 1e-12 * (abs(candidate) @ abs(design))
    if ((margins > 0) & ~is_equality).all() or len(find_collinear_columns(design)):
        return True
    from scipy.optimize import linprog

    whitened = whiten_design(design, np.zeros(len(design)), np.ones(len(design), bool))[0]
    # The solver's feasibility tolerance is 1e-7, which this scale makes 1e-11 of a row's norm.
    rows = 1e4 * _normalize_columns((whitened * signs).T)
    solution = linprog(
        -rows.mean(axis=0),
        A_ub=-rows[~is_equality],
        b_ub=np.zeros(np.count_nonzero(~is_equality)),
        A_eq=rows[is_equality],
        b_eq=np.zeros(np.count_nonzero(is_equality)),
        bounds=(-1.0, 1.0),
    )
    # Without separation only d = 0 is feasible, and the sum of the margins is 0.
    return bool(solution.success and -solution.fun * len(rows) > 1.0)
