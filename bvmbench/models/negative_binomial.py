"""Counts with mean exp(x·β) and variance mean + mean²/size."""

import numpy as np
from numpy.polynomial import Chebyshev

from ..core.typing import Array
from ..distributions.supports import COUNTS
from ..generators.counts import draw_poisson
from ..likelihoods.negative_binomial import GAMMA_TERMS, LOGISTIC_TERMS, NegativeBinomialLikelihood
from ..posteriors.batch import PosteriorBatch
from .base import MODELS
from .regression import RegressionDesign, RegressionModel, compute_count_means

_LOG_STEP = 0.3  # of the trapezoid rule in log t, whose error is about exp(−π²/step)


def _integrate_size_information(means: Array, size: float) -> Array:
    """Return the Fisher information for `size` of one observation at each of `means`.

    It equals E[ψ′(size) − ψ′(y + size)] − 1/size + 1/(size + mean). Both parts are Laplace
    transforms, and the expectation of exp(−t·y) is the probability generating function.
    """
    if not (np.isfinite(means.max()) and 0 < size < np.inf):
        return np.full(means.shape, np.nan)
    log_range = -14 - np.log(max(means.max(), size, 1.0)), np.log(45 / size)
    t = np.exp(np.arange(*log_range, _LOG_STEP))
    gap = -np.expm1(-t)
    complement = -np.expm1(-size * np.log1p(np.outer(means, gap / size)))
    integrand = t / gap * complement + np.expm1(-np.outer(means, t))
    return integrand @ (_LOG_STEP * t * np.exp(-size * t))


def compute_size_information(means: Array, size: float) -> Array:
    """Return `_integrate_size_information`, interpolated in the log of many `means`."""
    log_means = np.log(means)
    low, high = log_means.min(), log_means.max()
    if not (0 < high - low < np.inf and len(means) > (degree := 16 + int(4 * (high - low)))):
        return _integrate_size_information(means, size)
    interpolant = Chebyshev.interpolate(
        lambda x: _integrate_size_information(np.exp(x), size), degree, (low, high)
    )
    return interpolant(log_means)


class NegativeBinomialRegression(RegressionModel):
    name = "negative-binomial-regression"
    description = "counts with log-mean x.theta and variance mean + mean^2/size"
    support = COUNTS
    loglik = f"{GAMMA_TERMS} {LOGISTIC_TERMS}"
    dispersion = ("size",)
    default_dispersion = (2.0,)
    default_prior = "*=normal(0,5),size=gamma(2,0.5)"
    no_mle_reason = "the counts are not overdispersed, or the zeros are separated"

    def __init__(self, design: RegressionDesign | None = None) -> None:
        super().__init__(design)
        if self.dim <= 6:  # at smaller sizes, the posterior of size is far from normal
            defaults = ("500:5e4", 400) if self.dim <= 3 else ("500:1e5", 150)
            self.default_sizes, self.default_replicates = defaults

    def draw_responses(self, eta: Array, theta0: Array, rng: np.random.Generator) -> Array:
        """Draw a gamma mixture of Poisson counts, with one stream for each stage."""
        mixing = rng.spawn(1)[0].gamma(theta0[-1], 1 / theta0[-1], eta.shape)
        return draw_poisson(rng, compute_count_means(eta + np.log(mixing + 1e-300), theta0))

    def build_likelihood(self, observations: Array) -> NegativeBinomialLikelihood:
        offsets, weights = self.design.offsets, self.design.weights
        return NegativeBinomialLikelihood(observations, offsets=offsets, weights=weights)

    def choose_start(self, data: Array, theta0: Array | None) -> Array | None:
        """For observed data, return the null model with geometric counts."""
        if theta0 is not None:
            return super().choose_start(data, theta0)
        return np.array([[*self.fit_null_model(observations, True), 1.0] for observations in data])

    def compute_information(self, batch: PosteriorBatch, theta: Array) -> Array:
        likelihood, information = batch.likelihood, np.empty(batch.factor.shape)
        assert isinstance(likelihood, NegativeBinomialLikelihood)
        for row, (design, factor) in enumerate(
            zip(likelihood.data[:, :-1], batch.factor, strict=True)
        ):
            means = np.exp(theta[row, :-1] @ design + likelihood.get_offsets(row))
            size, weights, z = theta[row, -1], likelihood.get_weights(row), factor[:-1].T @ design
            size_information = (weights * compute_size_information(means, size)).sum()
            information[row] = (z * (weights * means / (1 + means / size))) @ z.T
            information[row] += size_information * np.outer(factor[-1], factor[-1])
        return information


MODELS.register(NegativeBinomialRegression())
