"""Each row's probability of success, averaged over the posterior or an approximation."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ..core.typing import Array, FloatOrArray
from ..kernels import glm
from ..likelihoods.glm import GLMLikelihood
from ..metrics.weighted_samples import WeightedSample
from ..numerics.cubature.proposals import WeightedNodes, compute_standard_error, sum_subrules
from ..numerics.cubature.rules import get_max_rule_level

_MAX_NORMAL_DEVIATION = 0.05  # a linear predictor with less deviation is normal to within 1e-5
_VALUE_BATCH_SIZE = 1 << 20
_HERMITE_NODES, _HERMITE_WEIGHTS = hermegauss(4)


def _compute_probabilities(link: int, eta: Array) -> Array:
    """Return the inverse link of `eta`, as the likelihood of one success."""
    success, index = GLMLikelihood(np.ones((1, 2, 1)), link), np.zeros(1, np.intp)
    return np.exp(success.evaluate_log_density(eta.reshape(1, 1, -1), index)).reshape(eta.shape)


def has_predictive(link: int | None) -> bool:
    return link in (glm.PROBIT, glm.LOGIT)


def compute_predictive(
    link: int,
    design: Array,
    offsets: FloatOrArray,
    center: Array,
    get_nodes: Callable[[int], WeightedNodes | WeightedSample],
    tolerance: float,
) -> Array:
    """Return the predictive probability of each of n rows, or NaN where it did not converge.

    Parameters
    ----------
    design : ndarray, shape (p, n)
    offsets : float or ndarray, shape (n,)
        Added to the linear predictors.
    center : ndarray, shape (p,)
        The origin of the nodes' offsets.
    get_nodes : callable
        Maps a rule level to the weighted nodes of one distribution of θ.
    tolerance : float
        The maximum absolute standard error.
    """
    nodes = get_nodes(0)
    mean, covariance = (moment[0] for moment in nodes.moments)
    deviations = np.sqrt(np.einsum("sn,sn->n", covariance @ design, design))
    is_normal, out = deviations < _MAX_NORMAL_DEVIATION, np.full(design.shape[1], np.nan)
    offsets = np.broadcast_to(offsets, out.shape)
    eta = ((center + mean) @ design + offsets)[is_normal, None]
    eta = eta + deviations[is_normal, None] * _HERMITE_NODES
    out[is_normal] = _compute_probabilities(link, eta) @ (_HERMITE_WEIGHTS / _HERMITE_WEIGHTS.sum())
    for level in range(get_max_rule_level(len(design)) + 1):
        if not len(pending := np.flatnonzero(np.isnan(out))):
            break
        nodes = get_nodes(level) if level else nodes
        theta, masses = center[:, None] + nodes.offsets[0], nodes.masses
        step = max(1, _VALUE_BATCH_SIZE // masses.size)
        for rows in np.split(pending, range(step, len(pending), step)):
            eta = design[:, rows].T @ theta
            eta += offsets[rows, None]
            sums = sum_subrules(_compute_probabilities(link, eta) * masses)
            converged = compute_standard_error(sums / sum_subrules(masses)) <= tolerance
            out[rows[converged]] = sums[converged].sum(axis=1)
    return out
