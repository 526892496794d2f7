"""Evidence that a posterior is improper, or that a likelihood has no maximum.

The evidence is a direction of recession. A failure of the search is not evidence.
"""

import itertools

import numpy as np

from ..core.limits import MAX_TENSOR_DIMENSION
from ..core.typing import Array
from ..kernels.glm import POISSON
from ..likelihoods.base import RegressionLikelihood
from ..likelihoods.design_matrix import find_collinear_columns, has_recession_direction
from ..likelihoods.glm import GLMLikelihood
from ..likelihoods.linear import LinearLikelihood
from ..likelihoods.negative_binomial import NegativeBinomialLikelihood
from .objective import LogPosteriorObjective

_LOG_STEPS = np.array([0.0, 2, 4, 8, 12, 16, 20])  # along a ray, in the log of the distance
_TAIL_LOG_STEPS = np.array([30.0, 90, 150])
_TOLERANCE = 1e-3  # of a decrease in the log-density along a ray


def _has_nondecreasing_ray(
    objective: LogPosteriorObjective, row: int, theta: Array, with_jacobian: bool, best_value: float
) -> bool:
    """Return whether neither the density nor the prior decreases along some ray.

    The directions are the axes, the diagonals of two axes, and that of `theta` from the origin.

    Rays start at `theta`, run in the unconstrained coordinates, and move only parameters whose
    prior is not known to be proper.
    """
    prior = objective.prior
    axes = np.eye(len(theta))[~prior.is_proper_by_parameter | (not with_jacobian)]
    paired = axes if len(axes) <= MAX_TENSOR_DIMENSION else axes[:0]
    pairs = [a + sign * b for a, b in itertools.combinations(paired, 2) for sign in (-1, 1)]
    if not len(axes):
        return False
    radial = theta * axes.any(axis=0) * (np.isinf(prior.low) & np.isinf(prior.high))
    directions = np.array([*axes, *pairs, *([radial / abs(radial).max()] if radial.any() else [])])
    directions = np.vstack([directions, -directions])[:, :, None]
    transform = objective.create_transform(np.tile(theta, (len(directions), 1)))
    rate, scale = transform.rate[:, :, None], abs(theta).max() + 1
    moves = directions * np.where(rate > 0, _LOG_STEPS / rate, scale * np.expm1(_LOG_STEPS))
    offsets, log_jacobian = transform.transform_nodes(moves)
    points = theta[:, None] + offsets
    log_posterior = objective.evaluate(np.full(len(points), row), points)
    values = np.array([log_posterior, prior.evaluate_log_density(points)])
    if with_jacobian:
        values += log_jacobian
    is_nondecreasing = (values[:, :, 1:] >= values[:, :, :1] - _TOLERANCE).all(axis=(0, 2))
    if not with_jacobian:  # a plateau below `best_value`, as after underflow, is not a maximum
        is_nondecreasing &= values[0, :, -1] > np.minimum(
            values[0, :, 0] + 1, best_value - _TOLERANCE
        )
    return bool((is_nondecreasing & np.isfinite(values[0, :, 0])).any())


def has_nonintegrable_tail(objective: LogPosteriorObjective, rows: Array, theta: Array) -> Array:
    """Return whether the density decays no faster than 1/|θⱼ| along some axis through `theta`.

    A likelihood with a positive limit gives such a tail under an improper prior, however high the
    mode is. In a linear regression, the integral over each flat coefficient grows with sigma.
    """
    prior, is_improper = objective.prior, np.zeros(len(rows), bool)
    for j in np.flatnonzero(~prior.is_proper_by_parameter):
        is_sigma = isinstance(objective.likelihood, LinearLikelihood) and j == theta.shape[1] - 1
        volume_exponent = 1 + is_sigma * prior.is_flat_by_parameter.sum()
        for bound in filter(np.isinf, (prior.low[j], prior.high[j])):
            points = theta[:, :, None].repeat(len(_TAIL_LOG_STEPS), axis=2)
            points[:, j] += np.sign(bound) * (abs(theta[:, [j]]) + 1) * np.exp(_TAIL_LOG_STEPS)
            values = np.array(
                [objective.evaluate(rows, points), prior.evaluate_log_density(points)]
            )
            # Below -1e12, rounding would hide a decrease.
            is_resolved = (abs(values) < 1e12).all(axis=(0, 2))
            changes = np.diff(values + volume_exponent * _TAIL_LOG_STEPS)
            is_improper |= is_resolved & (changes >= -_TOLERANCE).all(axis=(0, 2))
    return is_improper


def _has_degenerate_design(
    likelihood: RegressionLikelihood, row: int, is_flat: Array, theta: Array
) -> bool:
    """Return whether the columns of the coefficients `is_flat` are collinear, or separate y."""
    design, response = likelihood.data[row, np.flatnonzero(is_flat)], likelihood.data[row, -1]
    if isinstance(likelihood, GLMLikelihood):
        return has_recession_direction(design, response, likelihood.link, theta[is_flat])
    if isinstance(likelihood, NegativeBinomialLikelihood):
        return has_recession_direction(design, response, POISSON, theta[is_flat])
    return bool(len(find_collinear_columns(design)))


def find_recession(
    objective: LogPosteriorObjective,
    rows: Array,
    theta: Array,
    with_jacobian: bool,
    best_values: Array,
) -> Array:
    """Return for each of `rows` whether the density never decreases along some direction.

    Rays start at `theta`, and `best_values` are the highest values that a search has reached. With
    `with_jacobian`, the result means an improper posterior. Otherwise, and with a flat prior, the
    result means that no unique MLE exists.
    """
    likelihood, prior = objective.likelihood, objective.prior
    is_flat, recedes = prior.is_flat_by_parameter, np.zeros(len(rows), bool)
    is_exhaustive = isinstance(likelihood, GLMLikelihood) and prior.has_only_families
    for index, (row, point) in enumerate(zip(rows, theta, strict=True)):
        if isinstance(likelihood, RegressionLikelihood) and is_flat.any():
            recedes[index] = _has_degenerate_design(likelihood, row, is_flat, point)
        if not (recedes[index] or is_exhaustive):
            recedes[index] = _has_nondecreasing_ray(
                objective, row, point, with_jacobian, best_values[index]
            )
    return recedes
