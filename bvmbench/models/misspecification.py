"""Data from outside the model: the pseudo-true value, and the curvature and score variance."""

import math
from typing import Any

import numpy as np
from scipy import special

from ..core.errors import InputError
from ..core.fingerprints import compute_fingerprint
from ..core.limits import MAX_TENSOR_DIMENSION
from ..core.protocols import SupportsSampling
from ..core.typing import Array, Theta
from ..core.values import format_call
from ..expressions.graph import make_symbol
from ..expressions.summation import SummedExpression
from ..generators.misspecified import MisspecifiedProcess
from ..generators.named_distributions import DistributionSpec
from ..numerics.newton import QuadraticExpansion, maximize_newton
from .base import StatisticalModel
from .user_simulator import LARGE_SAMPLE_SIZE, UserSimulator, wrap_user_simulator

_MAX_OUTCOME_COUNT = 10**7
_NOMINAL_SAMPLE_SIZE = 1e6  # scales the objective, since Newton's tolerance is absolute


def _build_quadrature(frozen: Any, step: float, extent: float) -> tuple[Array, Array]:
    """Return the nodes and weights of the SciPy distribution `frozen`.

    A discrete one is enumerated. For a continuous one, the tanh-sinh rule with `step` on
    (−extent, extent) is applied to the quantile function.
    """
    support_low, support_high = frozen.support()
    if hasattr(frozen, "pmf"):
        low, high = frozen.ppf(1e-15), frozen.isf(1e-15)
        if high - low > _MAX_OUTCOME_COUNT:
            raise InputError("truth", None, f"must span at most 1e7 counts; got {high - low:g}")
        x = np.arange(max(2 * low - high, 0), min(2 * high + 50, support_high) + 1)
        return x, frozen.pmf(x)
    t = np.arange(step / 2, extent, step)
    tails = special.expit(-np.pi * np.sinh(t))
    x = np.append(frozen.ppf(tails), frozen.isf(tails))
    weights = np.tile(step * np.pi * np.cosh(t) * tails * (1 - tails), 2)
    is_interior = (support_low < x) & (x < support_high)
    return x[is_interior], weights[is_interior]


def _find_pseudo_true(
    model: StatisticalModel, text: str, observations: Array, weights: Array
) -> tuple[Theta, Array, Array]:
    """Maximize the mean log-likelihood of `observations` (column, K) under `weights` (K,).

    Returns the maximizer, and there the curvature and the score variance, of shape (p, p). The
    maximizer is rounded to 13 digits, so that an exact value such as 2 prints as 2.
    """
    weighted_term = model.build_expression() * make_symbol("#weight")
    summand = SummedExpression(weighted_term, model.parameters, (*model.columns, "#weight"))
    data, indices = np.vstack([observations, weights])[None], np.zeros(1, np.intp)

    def expand_objective(theta: Array, rows: Array) -> QuadraticExpansion:
        series = summand.compute_taylor_series(theta, data, indices, 2)
        return QuadraticExpansion.from_series(_NOMINAL_SAMPLE_SIZE * series, model.dim)

    result = maximize_newton(expand_objective, np.atleast_2d(model.default_theta0), *model.bounds)
    if not result.converged[0]:
        problem = f"{model.name} has no pseudo-true value inside its parameter space"
        raise InputError("truth", text, problem)
    theta, hessian = result.theta[0], expand_objective(result.theta, indices).hessian[0]
    curvature = -hessian / _NOMINAL_SAMPLE_SIZE
    digits = 13 - np.floor(np.log10(np.maximum(abs(theta), np.diag(curvature) ** -0.5)))
    rounded = tuple(value + 0.0 for value in map(round, theta.tolist(), map(int, digits)))
    variance = model.sum_score_products(theta, observations, weights)
    return rounded if model.dim > 1 else rounded[0], curvature, variance


def build_named_truth(
    model: StatisticalModel, spec: DistributionSpec, arguments: tuple[float, ...]
) -> MisspecifiedProcess:
    """Return the process of independent draws from `spec`, with expectations by quadrature."""
    from scipy import stats

    text = format_call(spec.name, arguments)
    distribution: SupportsSampling = spec.freeze(stats, *arguments)
    if len(model.columns) > 1:
        problem = f"{model.name} has covariates, so give a simulator of all its columns"
        raise InputError("truth", text, problem)
    estimates = []
    for step, extent in ((1 / 16, 3.3), (1 / 32, 4.2)):
        x, weights = _build_quadrature(distribution, step, extent)
        if model.support and not model.support.contains_values(x).all():
            problem = f"{model.name} needs values that are {model.support.description}"
            raise InputError("truth", text, problem)
        estimates.append(_find_pseudo_true(model, text, x[None], weights))
    (_, _, coarse_variance), (theta0, curvature, variance) = estimates
    if not abs(np.diag(coarse_variance) / np.diag(variance) - 1).max() < 1e-3:
        problem = f"the tails are too heavy to compute the variance of the score of {model.name}"
        raise InputError("truth", text, problem)

    def simulate(rng: np.random.Generator, count: int, n: int) -> Array:
        return distribution.rvs((count, 1, n), random_state=rng).astype(float)

    build_sum_generator = spec.build_sum_generator
    sums = (lambda n: build_sum_generator(n, *arguments)) if build_sum_generator else None
    return MisspecifiedProcess(text, theta0, simulate, sums, curvature, variance, math.inf)


def build_simulator_truth(model: StatisticalModel, draw: UserSimulator) -> MisspecifiedProcess:
    """Return the process of `draw(rng, n)`, with expectations from one large sample."""
    text = getattr(draw, "__name__", "simulator")
    if model.dim > MAX_TENSOR_DIMENSION:
        raise InputError("truth", text, f"requires dim ≤ {MAX_TENSOR_DIMENSION}; got {model.dim}")
    n = LARGE_SAMPLE_SIZE // len(model.columns)
    simulate = wrap_user_simulator(model, "truth", text, draw)
    observations = simulate(np.random.default_rng(0), 1, n)[0]
    theta0, curvature, variance = _find_pseudo_true(model, text, observations, np.full(n, 1 / n))
    fingerprint = compute_fingerprint(draw)
    return MisspecifiedProcess(text, theta0, simulate, None, curvature, variance, n, fingerprint)
