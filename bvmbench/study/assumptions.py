"""Checks of the assumptions under which asymptotic theory applies to a `PosteriorConfig`."""

import math
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ..approximations import APPROXIMATIONS
from ..core.typing import Array
from ..evaluation.refinement import evaluate_request
from ..evaluation.request import EvaluationRequest
from ..generators.base import Simulator
from ..kernels.univariate import distances
from ..likelihoods.derivatives import expand_quadratically
from ..metrics.distances import Distance
from ..models.base import PosteriorConfig
from ..models.fisher_information import compute_mean_curvature
from ..models.numerical import NumericalModel
from ..models.univariate.base import UnivariateModel
from ..models.user_simulator import LARGE_SAMPLE_SIZE
from ..numerics.linalg import invert_positive_definite
from ..priors.base import ContinuousPrior
from ..priors.joint import JointPrior

_CURVATURE_SAMPLE_SIZE = 2000
_IDENTIFICATION_SAMPLE_SIZE = 10_000
_MAX_IDENTIFIED_TV = 0.1
_BATCH_COUNT = 64
_BLOCK_SIZES = (4, 64, 1024)
_SHORT_SAMPLE_SHAPE = 500, 50  # count, n
_MAX_Z_SCORE = 5.0
# Quadrature nodes in standard deviations: about θ₀, and about each point that may hold a spike.
_UNIFORM_NODES = np.linspace(-8.0, 8.0, 2049)
_SPIKE_NODES = np.outer([-1, 1], np.geomspace(1e-17, 1.0, 400)).ravel()


class VarianceRatios(NamedTuple):
    """For each parameter, the posterior's limiting variance over that of the MLE."""

    values: Array
    relative_errors: Array


def _get_simulator(config: PosteriorConfig) -> Simulator:
    if config.truth:
        return config.truth.simulate_datasets
    return partial(config.model.simulate_datasets, np.atleast_1d(config.theta0))


def _has_additive_variance(scores: Array, block_size: int) -> bool:
    """Test that sums of `block_size` consecutive scores have the variance of independent terms."""
    block_count = scores.shape[1] // block_size
    blocks = scores[:, : block_count * block_size].reshape(len(scores), block_count, block_size)
    cross_products = blocks.sum(axis=2) ** 2 - np.einsum("pbk,pbk->pb", blocks, blocks)
    standard_errors = cross_products.std(axis=1) / math.sqrt(block_count)
    return bool((abs(cross_products.mean(axis=1)) <= _MAX_Z_SCORE * standard_errors).all())


def _is_identified(config: PosteriorConfig) -> bool:
    """Test whether the posterior of one large sample is close to a single Gaussian."""
    n = _IDENTIFICATION_SAMPLE_SIZE
    generator = config.model.build_sample_generator(n, _get_simulator(config), False)
    data = generator.draw_datasets(np.random.default_rng(0), 1)
    request = EvaluationRequest(config, APPROXIMATIONS["laplace"], Distance(distances.TV))
    tv = evaluate_request(request, n, data)
    return bool(tv.columns[0, 0] < _MAX_IDENTIFIED_TV)


def _simulate_variance_ratios(config: PosteriorConfig) -> VarianceRatios | None:
    model, simulate, rng = config.model, _get_simulator(config), np.random.default_rng(1)
    theta0 = np.atleast_1d(config.theta0)
    compute_scores = partial(model.compute_scores, theta0)
    # Separate short samples reveal an effect that all observations of one sample share.
    short_samples = np.hstack(list(simulate(rng, *_SHORT_SAMPLE_SHAPE)))
    if not _has_additive_variance(compute_scores(short_samples), _SHORT_SAMPLE_SHAPE[1]):
        return None
    observations = simulate(rng, 1, LARGE_SAMPLE_SIZE // len(model.columns))[0]
    batches = [batch.copy() for batch in np.array_split(observations, _BATCH_COUNT, axis=1)]
    scores = list(map(compute_scores, batches))
    if not all(map(partial(_has_additive_variance, np.hstack(scores)), _BLOCK_SIZES)):
        return None
    curvatures = np.array([compute_mean_curvature(model, theta0, batch) for batch in batches])
    variances = np.array([np.einsum("sn,tn->st", s, s) / s.shape[1] for s in scores])

    def compute_ratios(curvature: Array, score_variance: Array) -> Array:
        covariance = invert_positive_definite(curvature[None])[0]
        return np.diag(covariance) / np.diag(covariance @ score_variance @ covariance)

    ratios = compute_ratios(curvatures.mean(axis=0), variances.mean(axis=0))
    errors = np.std(list(map(compute_ratios, curvatures, variances)), axis=0) / _BATCH_COUNT**0.5
    if not np.isfinite([ratios, errors]).all():
        return None
    if not config.truth and (abs(ratios - 1) <= _MAX_Z_SCORE * errors).all():
        return VarianceRatios(np.ones(model.dim), np.zeros(model.dim))
    return VarianceRatios(ratios, errors / ratios)


@lru_cache(maxsize=64)
def compute_variance_ratios(config: PosteriorConfig) -> VarianceRatios | None:
    """Return the ratios, which are 1 under the information equality, or None if unverified.

    The assumptions are a prior that is regular at θ₀, independent observations and an identified
    parameter. The last two are tested by simulation for a user's model or simulator, which
    requires a log-likelihood expression: a model with only a log density is never verified.
    """
    model, truth = config.model, config.truth
    if not config.prior.is_regular_at(config.theta0):
        return None
    with np.errstate(all="ignore"):
        if model.is_user_defined and not (model.has_expression and _is_identified(config)):
            return None
        if math.isfinite(truth.sample_size) if truth else model.is_user_defined:
            return _simulate_variance_ratios(config)
    ratios = (
        np.divide(*map(np.diag, truth.compute_limit_covariances())) if truth else np.ones(model.dim)
    )
    return VarianceRatios(ratios, np.zeros(model.dim))


@lru_cache(maxsize=64)
def _simulate_curvature(config: PosteriorConfig) -> Array:
    """Return the mean negative Hessian of one observation at θ₀, of shape (p, p)."""
    model, theta0 = config.model, np.atleast_1d(config.theta0)
    assert isinstance(model, NumericalModel)
    n = max(_CURVATURE_SAMPLE_SIZE, 10 * model.dim)
    sample = model.simulate_datasets(theta0, np.random.default_rng(0), 1, n)
    likelihood = model.build_likelihood(sample)
    return -expand_quadratically(likelihood, theta0[None], np.zeros(1, np.intp)).hessian[0] / n


def _integrate_prior_remainder(prior: JointPrior, theta0: Array, index: int, scale: float) -> float:
    """Return E|π(θ) − π₂(θ)|/π(θ₀), where log π₂ is the quadratic expansion of log π at θ₀.

    The coordinate `index` of θ is normal with the standard deviation `scale`, and the others equal
    θ₀. The result is large if a spike nearby holds posterior mass, which no derivative at θ₀ shows.
    """
    gradient, hessian = prior.compute_gradient_and_hessian(tuple(theta0))
    spike_nodes = np.add.outer(prior.peaks[index], scale * _SPIKE_NODES)
    nodes = np.unique(np.append(theta0[index] + scale * _UNIFORM_NODES, spike_nodes))
    points = np.tile(theta0[:, None].astype(float), len(nodes) + 1)  # the last is θ₀
    points[index, :-1] = nodes
    log_prior = prior.evaluate_log_density(points[None])[0]
    h = nodes - theta0[index]
    log_weights = -((h / scale) ** 2) / 2 - math.log(scale * math.sqrt(2 * math.pi))
    exact = log_prior[:-1] - log_prior[-1]
    quadratic = gradient[index] * h + hessian[index, index] * h**2 / 2
    remainders = abs(np.exp(exact + log_weights) - np.exp(quadratic + log_weights))
    is_defined = exact < math.inf  # false at an integrable pole, and for NaN
    return float(np.trapezoid(remainders[is_defined], h[is_defined]))


def compute_expansion_parameter(config: PosteriorConfig, n: float) -> float:
    """Return the magnitude of the finite-sample effects at `n`; asymptotic theory needs ≪ 1.

    The result is the maximum of the prior's shift of the posterior in standard deviations, the
    prior's precision over the likelihood's, the standard deviation over the distance from θ₀ to a
    bound, and the prior's relative departure from its quadratic expansion over the posterior's
    width. The result is 0 if the prior is not regular at θ₀, where no such expansion exists.
    """
    model, prior, theta0 = config.model, config.prior, np.atleast_1d(config.theta0)
    if not (isinstance(prior, ContinuousPrior) and prior.is_regular_at(config.theta0)):
        return 0.0
    gradient, hessian = prior.compute_gradient_and_hessian(config.theta0)
    with np.errstate(all="ignore"):
        if model.has_closed_form and not config.truth:
            covariance = np.array([[model.estimate_posterior_scale(int(n), config.theta0) ** 2]])
        else:
            curvature = config.truth.curvature if config.truth else _simulate_curvature(config)
            covariance = invert_positive_definite(n * curvature[None])[0]
        effects = [
            np.sqrt(gradient @ covariance @ gradient),
            abs(np.trace(hessian @ covariance)) / model.dim,
            *np.sqrt(np.diag(covariance)) / np.minimum(theta0 - prior.low, prior.high - theta0),
        ]
        # For larger effects the quadratic expansion need not be integrable.
        if isinstance(prior, JointPrior) and not prior.has_only_families and max(effects) < 0.25:
            # Averaging the posterior over the MLE's distribution doubles the variance.
            for index, scale in enumerate(np.sqrt(2 * np.diag(covariance))):
                effects.append(_integrate_prior_remainder(prior, theta0, index, scale))
    return float(np.nan_to_num(np.max(effects), nan=math.inf))


def has_first_order_term(request: EvaluationRequest) -> bool:
    """Test whether the distance of a built-in Gaussian approximation has a nonzero n^(−1/2) term.

    In a one-parameter family the term is nonzero if the likelihood is skewed at θ₀, or if the
    approximation is centered on the MLE and the log-prior has a nonzero slope at θ₀.
    """
    config, approximation = request.config, request.approximation
    model, prior, theta0 = config.model, config.prior, config.theta0
    if not (isinstance(model, UnivariateModel) and approximation and approximation.is_built_in):
        return False
    if config.truth or approximation.slope != -0.5:
        return False
    assert isinstance(prior, ContinuousPrior) and not isinstance(theta0, tuple)
    scale = model.estimate_posterior_scale(1, theta0)
    step = 1e-4 * min(scale, theta0 - model.space[0], model.space[1] - theta0)
    below, above = map(model.compute_information, (theta0 - step, theta0 + step))
    is_skewed = not math.isclose(below, above, rel_tol=1e-13)
    is_shifted = abs(prior.evaluate_slope(theta0)) * scale > 1e-9
    return is_skewed or (approximation.built_at == "mle" and is_shifted)
