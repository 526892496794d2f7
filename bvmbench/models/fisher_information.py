"""The Fisher information of a model whose Hessian depends on the response.

`theta` has shape (p,), `observations` have shape (column, n), and matrices have shape (p, p).
"""

import math

import numpy as np

from ..core.typing import Array
from ..distributions.supports import Support
from ..expressions.summation import SummedExpression
from ..numerics.polynomials import get_monomial_basis
from .base import StatisticalModel

_MAX_LEVEL = 6
_ROW_BATCH_SIZE = 2048  # observations whose quadrature nodes are in memory together
_ERROR_BATCH_COUNT = 64


def compute_mean_curvature(model: StatisticalModel, theta: Array, observations: Array) -> Array:
    """Return the negative Hessian of the log-likelihood, averaged over `observations`."""
    indices = np.zeros(1, np.intp)
    series = model.summand.compute_taylor_series(theta[None], observations[None], indices, 2)
    hessian = get_monomial_basis(model.dim, 2).extract_derivative(series, 2)[0]
    return -hessian / observations.shape[1]


def estimate_relative_error(model: StatisticalModel, theta: Array, observations: Array) -> float:
    """Return the standard error of the whitened `compute_mean_curvature`, by batch means."""
    batches = np.array_split(observations, _ERROR_BATCH_COUNT, axis=1)
    curvatures = np.array([compute_mean_curvature(model, theta, batch.copy()) for batch in batches])
    deviations = np.linalg.solve(curvatures.mean(axis=0), curvatures) - np.eye(model.dim)
    sum_squares = np.einsum("bst,bts->", deviations, deviations)
    return math.sqrt(sum_squares / (_ERROR_BATCH_COUNT * (_ERROR_BATCH_COUNT - 1)))


def _integrate_at_level(
    log_density: SummedExpression, support: Support, theta: Array, observations: Array, level: int
) -> tuple[Array, Array]:
    """Return the integral of the density at each row of covariates, and the mean information."""
    response, masses, total = observations[-1], [], 0.0
    if len(observations) == 1:  # without covariates, one rule about the median suffices
        observations = np.sort(response)[None, len(response) // 2, None]
    for start in range(0, observations.shape[1], _ROW_BATCH_SIZE):
        batch = observations[:, start : start + _ROW_BATCH_SIZE]
        x, weights = support.build_quadrature(batch[-1], response, level)
        points = np.vstack([np.repeat(batch[:-1], x.shape[1], axis=1), x.ravel()])
        series = log_density.compute_pointwise_series(theta[:, None], points, 2)
        probabilities = np.nan_to_num(np.exp(series[0]) * weights.ravel(), posinf=np.inf)
        masses.append(probabilities.reshape(x.shape).sum(axis=1))
        has_mass = probabilities > 1e-60
        total = total + np.einsum("mk,k->m", series[:, has_mass], probabilities[has_mass])
    hessian = get_monomial_basis(len(theta), 2).extract_derivative(np.atleast_2d(total), 2)[0]
    return np.concatenate(masses), -hessian / observations.shape[1]


def integrate_information(
    log_density: SummedExpression, support: Support, theta: Array, observations: Array
) -> tuple[float, Array]:
    """Integrate over the response at the covariates of `observations`, refining to 1e-7.

    `log_density` must include the terms that are constant in `theta`.

    Returns
    -------
    mass : float
        The integral of the density that is farthest from 1; NaN without convergence.
    information : ndarray, shape (p, p)
        I(θ) averaged over the covariates; NaN without convergence.
    """
    masses, information = _integrate_at_level(log_density, support, theta, observations, 0)
    is_converged = support.is_discrete and support.high - support.low <= 16  # an exhaustive sum
    for level in range(1, 1 if is_converged else _MAX_LEVEL + 1):
        previous_masses, previous_information = masses, information
        masses, information = _integrate_at_level(log_density, support, theta, observations, level)
        scale = np.sqrt(abs(np.outer(np.diag(information), np.diag(information))))
        is_stable = bool((abs(information - previous_information) <= 1e-7 * scale).all())
        if is_converged := is_stable and np.allclose(masses, previous_masses, rtol=1e-7, atol=0):
            break
    if not is_converged:
        return math.nan, information * np.nan
    return float(masses[abs(masses - 1).argmax()]), information
