"""Initial points for a likelihood that is log-concave at each value of its last parameter."""

import numpy as np

from ..core.typing import Array
from ..likelihoods.derivatives import expand_quadratically
from ..numerics.linalg import contract_vector
from ..numerics.newton import QuadraticExpansion, maximize_newton
from .objective import LogPosteriorObjective

_RATIOS = 3.0 ** np.array([-12, -8, -5, -3, -2, -1, 0, 1, 2, 3, 5, 8, 12])
_MAX_STEPS = 10


def profile_dispersion(objective: LogPosteriorObjective, rows: Array, theta: Array) -> Array:
    """Return points (R, p, S) that maximize over the coefficients at multiples of the dispersion.

    Where the prior and the data conflict, a second mode explains the data by a larger dispersion.
    Every mode is on this profile.
    """
    prior, (count, dim) = objective.prior, theta.shape
    rows, start = rows.repeat(len(_RATIOS)), theta.repeat(len(_RATIOS), axis=0)
    start[:, -1] *= np.tile(_RATIOS, count)
    start = prior.move_inside_bounds(start)
    identity = np.tile(np.eye(dim), (len(rows), 1, 1))
    basis = identity if objective.basis is None else objective.basis[rows]
    u = np.linalg.solve(basis, start[:, :, None])[:, :, 0]

    def expand_objective(coefficients: Array, active: Array) -> QuadraticExpansion:
        point = np.hstack([coefficients, u[active, -1:]])
        terms = expand_quadratically(objective.likelihood, point, rows[active])
        point = contract_vector(basis[active], point)
        prior_terms = expand_quadratically(prior.density, point, 0 * active, basis[active])
        value, gradient, hessian = prior_terms.add_weighted(terms, objective.weight)
        return QuadraticExpansion(value, gradient[:, :-1], hessian[:, :-1, :-1].copy())

    bounds = prior.low[:-1], prior.high[:-1]
    u[:, :-1] = maximize_newton(expand_objective, u[:, :-1], *bounds, True, _MAX_STEPS).theta
    return contract_vector(basis, u).reshape(count, len(_RATIOS), dim).mT
