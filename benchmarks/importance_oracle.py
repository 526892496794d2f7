"""Total variation distances of regression posteriors by importance sampling, in NumPy and SciPy."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

Array = NDArray[np.float64]
APPROXIMATIONS = ("laplace", "skew-modal", "skew-symmetric")
_REPLICATE_COUNT = 32


@dataclass(frozen=True)
class RegressionProblem:
    """A regression with independent N(0, prior_sd²) priors. `design` has the shape (n, p)."""

    model: str
    design: Array
    response: Array
    prior_sd: float

    def compute_log_posterior(self, theta: Array) -> Array:
        """Return the unnormalised log-posterior at points with the shape (K, p)."""
        eta = theta @ self.design.T
        if self.model == "poisson-regression":
            terms = self.response * eta - np.exp(np.minimum(eta, 600))
        else:
            log_cdf = special.log_ndtr if self.model == "probit" else special.log_expit
            terms = log_cdf((2 * self.response - 1) * eta)
        return terms.sum(axis=1) - (theta**2).sum(axis=1) / (2 * self.prior_sd**2)

    def compute_derivatives(self, theta: Array) -> tuple[Array, Array, Array]:
        """Return the first three derivatives of each row's log-likelihood in its predictor."""
        eta, sign = self.design @ theta, 2 * self.response - 1
        if self.model == "poisson-regression":
            return self.response - np.exp(eta), -np.exp(eta), -np.exp(eta)
        if self.model == "logit":
            mean = special.expit(eta)
            variance = mean * (1 - mean)
            return self.response - mean, -variance, -variance * (1 - 2 * mean)
        x = sign * eta
        ratio = np.exp(stats.norm.logpdf(x) - special.log_ndtr(x))
        third = ratio * ((x + ratio) * (x + 2 * ratio) - 1)
        return sign * ratio, -ratio * (x + ratio), sign * third

    def fit_laplace(self) -> tuple[Array, Array]:
        """Return the mode and the inverse of the negative Hessian, by damped Newton steps."""
        mode = np.zeros(self.design.shape[1])
        for _ in range(500):
            first, second, _ = self.compute_derivatives(mode)
            gradient = first @ self.design - mode / self.prior_sd**2
            precision = np.eye(len(mode)) / self.prior_sd**2 - self.design.T * second @ self.design
            step = np.linalg.solve(precision, gradient)
            if step @ gradient < 1e-20:
                return mode, np.linalg.inv(precision)
            mode = mode + step / max(1.0, abs(self.design @ step).max())
        raise ArithmeticError("Newton's method did not converge in 500 steps")


def _draw_mixture(
    components: list[tuple[Array, Array]], draw_count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return scrambled Sobol draws from an equal Gaussian mixture, and their log-densities."""
    points = np.vstack(
        [
            stats.qmc.MultivariateNormalQMC(mean, covariance, seed=rng).random(draw_count)
            for mean, covariance in components
        ]
    )
    densities = [stats.multivariate_normal(*component).logpdf(points) for component in components]
    return points, np.logaddexp.reduce(densities) - np.log(len(components))


def estimate_distances(
    problem: RegressionProblem, draw_count: int, rng: np.random.Generator
) -> dict[str, tuple[float, float]]:
    """Return the TV of each approximation and its jackknife standard error.

    `draw_count` is a power of two. The draws form 32 independently scrambled replicates.
    """
    mode, covariance = problem.fit_laplace()
    mean, spread, inflation = mode, covariance, (1 + 2 / np.sqrt(len(mode))) ** 2

    def list_components() -> list[tuple[Array, Array]]:
        return [(mode, covariance), *((mean, scale * spread) for scale in (1, 1.2, inflation))]

    for _ in range(8):
        points, log_proposal = _draw_mixture(list_components(), min(draw_count // 64, 4096), rng)
        log_weights = problem.compute_log_posterior(points) - log_proposal
        while ((weights := special.softmax(log_weights)) ** 2).sum() > 1 / (15 * len(mode)):
            log_weights *= 0.7
        mean, spread = weights @ points, np.cov(points.T, aweights=weights)
    third = problem.compute_derivatives(mode)[2]
    peak = problem.compute_log_posterior(mode[None])
    replicates = []
    for _ in range(_REPLICATE_COUNT):
        points, log_proposal = _draw_mixture(
            list_components(), draw_count // (4 * _REPLICATE_COUNT), rng
        )
        log_p = problem.compute_log_posterior(points)
        log_odds = log_p - problem.compute_log_posterior(2 * mode - points)
        laplace = np.exp(stats.multivariate_normal(mode, covariance).logpdf(points) - log_proposal)
        delta = (points - mode) @ problem.design.T
        cubic = (delta * delta * delta) @ third * np.sqrt(2 * np.pi) / 12
        skewed = 2 * laplace * special.ndtr(cubic), 2 * laplace * special.expit(log_odds)
        replicates.append([np.exp(log_p - peak - log_proposal), laplace, *skewed])
    masses = np.array(replicates).swapaxes(0, 1)  # (density, replicate, draw)

    def compute_distances(selected: Array) -> Array:
        normalised = selected / selected.sum(axis=(1, 2), keepdims=True)
        return abs(normalised[1:] - normalised[0]).sum(axis=(1, 2)) / 2

    jackknife = [compute_distances(np.delete(masses, k, axis=1)) for k in range(_REPLICATE_COUNT)]
    errors = np.std(jackknife, axis=0) * np.sqrt(_REPLICATE_COUNT - 1)
    estimates = zip(compute_distances(masses).tolist(), errors.tolist(), strict=True)
    return dict(zip(APPROXIMATIONS, estimates, strict=True))
