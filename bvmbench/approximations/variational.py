"""Gaussians q that minimize KL(q‖p), by natural-gradient steps on a fixed quadrature rule.

Means and precisions are in the coordinates in which the Laplace approximation is N(0, I).
"""

import itertools
from functools import cache, partial

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ..core.status import Status
from ..core.typing import Array
from ..distributions import Gaussian
from ..likelihoods.linear_predictor import LinearPredictorLikelihood
from ..models.base import StatisticalModel
from ..numerics import linalg
from ..numerics.cubature.rules import build_cubature_rule, count_node_pairs
from ..numerics.linalg import contract_vector, transform_points, transform_tensor
from ..posteriors.base import Posterior
from ..posteriors.batch import PosteriorBatch
from ..posteriors.cubic_term import compute_mean_corrections, needs_cubic_control
from ..posteriors.numerical import NumericalPosterior
from ..priors.base import ContinuousPrior, Prior
from .base import define_built_in
from .predictor_expectations import compute_predictor_expectations

_HERMITE_NODE_COUNTS = {1: (16, 40, 90, 170), 2: (8, 14, 28, 64), 3: (6, 10, 18, 36)}  # [p][level]
_MAX_STEPS = 200
_ROUNDING_ERROR = 1e-13
_NODE_BATCH_SIZE = 1 << 14


@cache
def _build_normal_rule(dim: int, level: int) -> tuple[Array, Array]:
    """Return nodes (p, K) and weights (K,) for expectations under N(0, I)."""
    if dim in _HERMITE_NODE_COUNTS:
        points, weights = hermegauss(_HERMITE_NODE_COUNTS[dim][level])
        indices = np.array(list(itertools.product(range(len(points)), repeat=dim))).T
        nodes, weights = points[indices], weights[indices].prod(axis=0)
    else:
        rule = build_cubature_rule(dim, count_node_pairs(dim, level), False)
        nodes, weights = rule.nodes, rule.normal_weights
    is_significant = weights > 1e-22 * weights.max()
    return nodes[:, is_significant], weights[is_significant] / weights.sum()


def _get_regression_batch(posterior: Posterior) -> PosteriorBatch | None:
    """Return the batch of a regression with many parameters and a prior that is a product."""
    if not isinstance(posterior, NumericalPosterior):
        return None
    batch = posterior.batch
    is_large = not batch.has_tensors or (
        batch.dim >= linalg.MIN_MATRIX_DIMENSION and batch.prior.is_normal
    )
    return batch if is_large and isinstance(batch.likelihood, LinearPredictorLikelihood) else None


def _compute_expected_derivatives(
    posterior: Posterior, factor: Array, mean: Array, root: Array, level: int
) -> tuple[Array, Array]:
    """Return the log-posterior's mean gradient and negative Hessian under N(mean, root·rootᵀ).

    Stein's lemma gives both from values. The quadratic Laplace term is integrated exactly.
    """
    inverse = (linalg.invert_positive_definite(linalg.compute_gram(root)) @ root).mT
    if batch := _get_regression_batch(posterior):
        assert isinstance(posterior, NumericalPosterior)
        inputs = posterior.dataset_indices, contract_vector(factor, mean), factor @ root
        results = map(partial(compute_predictor_expectations, batch, level=level), *inputs)
        gradient, precision = map(np.array, zip(*results, strict=True))
        return contract_vector(inverse.mT, gradient), transform_tensor(precision, inverse)
    nodes, weights = _build_normal_rule(mean.shape[1], level)
    identity, first, second = np.eye(mean.shape[1]), np.zeros(mean.shape), np.zeros(root.shape)
    for start in range(0, len(weights), _NODE_BATCH_SIZE):
        z = nodes[:, start : start + _NODE_BATCH_SIZE]
        x = transform_points(root, z) + mean[:, :, None]
        residual = posterior.evaluate_log_density(transform_points(factor, x))
        residual = residual + np.einsum("rsk,rsk->rk", x, x) / 2
        residual *= weights[start : start + _NODE_BATCH_SIZE]
        first += np.einsum("rk,sk->rs", residual, z)
        second += np.einsum("rsk,tk->rst", residual[:, None] * z, z)
        second -= residual.sum(axis=1)[:, None, None] * identity
    return contract_vector(inverse.mT, first) - mean, identity - transform_tensor(second, inverse)


def _correct_gradient(posterior: Posterior, factor: Array, whitening: Array, level: int) -> Array:
    """Return the term (R, p) that removes the rule's error on the cubic from the mean gradient."""
    nodes, weights = _build_normal_rule(factor.shape[1], level)
    corrections = compute_mean_corrections(posterior, transform_points(factor, nodes), weights)
    return contract_vector(whitening, corrections[:, 0])


def _compute_norm(mean_change: Array, precision_change: Array) -> Array:
    return np.sqrt((mean_change**2).sum(axis=1) + (precision_change**2).sum(axis=(1, 2)) / 4)


def _minimize_kl(posterior: Posterior, is_diagonal: bool) -> Gaussian:
    """Iterate on finer rules, each from the previous solution, until two solutions agree."""
    count, dim = posterior.center.shape
    factor, whitening = linalg.cholesky(posterior.covariance)

    def compute_covariance_root(precision: Array) -> Array:
        if not is_diagonal:
            return linalg.cholesky(precision)[1].mT
        diagonal = np.einsum("rss->rs", transform_tensor(precision, whitening))
        return whitening / np.sqrt(diagonal)[:, None]

    mean, precision = np.zeros((count, dim)), np.tile(np.eye(dim), (count, 1, 1))
    is_random = needs_cubic_control(posterior) and not _get_regression_batch(posterior)
    has_control = is_random and not is_diagonal
    is_unconverged = np.isfinite(factor[:, 0, 0])
    for level in range(4 if dim <= 3 else 3):
        old_mean, old_precision, is_active = mean.copy(), precision.copy(), is_unconverged.copy()
        damping, previous_norm = np.ones(count), np.full(count, np.inf)
        correction = _correct_gradient(posterior, factor, whitening, level) if has_control else 0.0
        for _ in range(_MAX_STEPS):
            root = compute_covariance_root(precision)
            gradient, target = _compute_expected_derivatives(posterior, factor, mean, root, level)
            mean_step = contract_vector(
                linalg.invert_positive_definite(precision), gradient + correction
            )
            norm = _compute_norm(mean_step, target - precision)
            scale = _compute_norm(mean, precision - np.eye(dim)) + (is_diagonal and dim > 1)
            damping = np.where(norm > 0.9 * previous_norm, np.maximum(damping * 0.6, 0.1), damping)
            step_size = np.where(is_active, damping / np.maximum(2 * norm, 1.0), 0.0)
            previous_norm = norm
            mean += np.nan_to_num(step_size[:, None] * mean_step)
            precision += np.nan_to_num(step_size[:, None, None] * (target - precision))
            tolerance = posterior.tolerance * scale + _ROUNDING_ERROR + 10 * posterior.rounding
            is_active &= ~(norm <= tolerance / 10)
            if not is_active.any():
                break
        is_stable = _compute_norm(mean - old_mean, precision - old_precision) <= 2 * tolerance
        is_unconverged &= is_active | (level == 0) | ~is_stable
        if not is_unconverged.any():
            break
    covariance = linalg.compute_gram(factor @ compute_covariance_root(precision))
    gaussian = Gaussian(posterior.center, covariance, contract_vector(factor, mean))
    return gaussian.with_status(Status.UNCONVERGED.assign_where(is_unconverged))


def _check_support(model: StatisticalModel, prior: Prior) -> str | None:
    if isinstance(prior, ContinuousPrior) and not prior.has_unbounded_support:
        return "KL(q‖p) is infinite for every Gaussian q, since the posterior's support is bounded"
    return None


@define_built_in("variational", slope=-0.5, is_iterative=True, check_support=_check_support)
def build_variational(posterior: Posterior) -> Gaussian:
    """The full-rank Gaussian that minimizes KL(q, posterior)."""
    return _minimize_kl(posterior, is_diagonal=False)


@define_built_in(
    "mean-field",
    slope=lambda theta0, prior: None if np.ndim(theta0) else -0.5,
    is_iterative=True,
    check_support=_check_support,
)
def build_mean_field(posterior: Posterior) -> Gaussian:
    """The Gaussian with independent coordinates that minimizes KL(q, posterior)."""
    return _minimize_kl(posterior, is_diagonal=True)
