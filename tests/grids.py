"""Posteriors of two or three parameters on dense grids, computed with NumPy and SciPy only."""

import numpy as np
from scipy import optimize, special, stats

KAPPA = np.sqrt(2 * np.pi) / 12


def build_regression_posterior(link, design, y, sd=5.0):
    """Return the log-posterior function of points (…, p), under independent normal priors."""

    def compute_log_posterior(theta):
        total = -0.5 * ((theta / sd) ** 2).sum(axis=-1)
        for row, response in zip(design, y, strict=True):
            eta = theta @ row
            if link == "poisson-regression":
                total = total + response * eta - np.exp(eta)
            else:
                log_cdf = special.log_ndtr if link == "probit" else special.log_expit
                total = total + log_cdf((2 * response - 1) * eta)
        return total

    return compute_log_posterior


def build_gamma_posterior(x, rate=2.0):
    def compute_log_posterior(theta):
        a, b = np.moveaxis(np.maximum(theta, 1e-300), -1, 0)
        logs = len(x) * (a * np.log(b) - special.gammaln(a)) + (a - 1) * np.log(x).sum()
        return np.where((theta > 0).all(axis=-1), logs - b * x.sum() - rate * (a + b), -np.inf)

    return compute_log_posterior


class Grid:
    """A uniform grid that extends `extent` standard deviations of N(center, covariance)."""

    def __init__(self, log_posterior, center, covariance, extent=9.0, points=401):
        axis = np.linspace(-extent, extent, points)
        lower = np.linalg.cholesky(covariance)
        z = np.stack(np.meshgrid(*[axis] * len(lower), indexing="ij"), axis=-1)
        self.theta = center + z.reshape(-1, len(lower)) @ lower.T
        self.cell = np.linalg.det(lower) * (axis[1] - axis[0]) ** len(lower)
        self.p = special.softmax(log_posterior(self.theta))

    def compute_gaussian_masses(self, mean, covariance):
        return stats.multivariate_normal(mean, covariance).pdf(self.theta) * self.cell

    def compute_tv(self, q):
        return 0.5 * (abs(self.p - q).sum() + 1 - q.sum())

    def compute_moments(self):
        return self.p @ self.theta, np.cov(self.theta.T, aweights=self.p, bias=True)


def build_gamma_skew_modal(x, rate=2.0):
    """Return the posterior's grid, and the cell masses of laplace and skew-modal on it."""
    n, total = len(x), x.sum() + rate

    def compute_score(a):
        return n * (np.log(n * a / total) - special.digamma(a)) + np.log(x).sum() - rate

    a = optimize.brentq(compute_score, 1e-3, 1e3, xtol=1e-14)
    b = n * a / total
    covariance = np.linalg.inv(
        n * np.array([[special.polygamma(1, a), -1 / b], [-1 / b, a / b**2]])
    )
    grid = Grid(build_gamma_posterior(x, rate), [a, b], covariance, extent=12, points=801)
    u, v = (grid.theta - [a, b]).T
    cubic = n * (-special.polygamma(2, a) * u**3 - 3 * u * v**2 / b**2 + 2 * a * v**3 / b**3)
    laplace = grid.compute_gaussian_masses([a, b], covariance)
    return grid, laplace, 2 * laplace * special.ndtr(KAPPA * cubic)
