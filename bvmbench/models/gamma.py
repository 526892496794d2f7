"""X ~ Gamma(shape, rate), whose likelihood is evaluated from the statistics Σx and Σlog x."""

import numpy as np

from ..core.typing import Array
from ..distributions.supports import POSITIVE
from ..expressions.graph import make_symbol
from ..expressions.parser import parse_expression
from ..expressions.summation import SummedExpression
from ..likelihoods.expression import ExpressionLikelihood
from .base import MODELS
from .numerical import NumericalModel

_PARAMETERS = ("shape", "rate")
_STATISTICS = ("n", "total", "log_total")
_SYMBOLS = {name: make_symbol(name, name in _PARAMETERS) for name in _PARAMETERS + _STATISTICS}
_LOGLIK = "n*(shape*log(rate) - loggamma(shape)) + (shape - 1)*log_total - rate*total"
_SUMMAND = SummedExpression(parse_expression("loglik", _LOGLIK, _SYMBOLS), _PARAMETERS, _STATISTICS)


class Gamma(NumericalModel):
    name = "gamma"
    description = "positive values, with unknown shape and rate"
    parameters = _PARAMETERS
    ranges = (POSITIVE, POSITIVE)
    support = POSITIVE
    loglik = "shape*log(rate) - loggamma(shape) + (shape - 1)*log(x) - rate*x"
    jeffreys = "log(shape*trigamma(shape) - 1)/2 - log(rate)"
    default_theta0 = (2.0, 2.0)
    default_prior = "exponential(2)"
    default_replicates = 2000
    is_log_concave = True

    def simulate_datasets(
        self, theta0: Array, rng: np.random.Generator, count: int, n: int
    ) -> Array:
        return rng.gamma(theta0[0], 1 / theta0[1], (count, 1, n))

    def build_likelihood(self, observations: Array) -> ExpressionLikelihood:
        x = observations[:, 0]
        sums = np.column_stack([np.full(len(x), x.shape[1]), x.sum(axis=1), np.log(x).sum(axis=1)])
        return ExpressionLikelihood(sums[:, :, None], _SUMMAND)

    def choose_start(self, data: Array, theta0: Array | None) -> Array:
        """Return Thom's approximate MLE, from two terms of log(shape) − digamma(shape)."""
        n, total, log_total = data[:, :, 0].T
        log_ratio = np.log(total / n) - log_total / n  # of the arithmetic to the geometric mean
        shape = np.clip((1 + np.sqrt(1 + 4 * log_ratio / 3)) / (4 * abs(log_ratio)), 0.01, 100.0)
        return np.column_stack([shape, shape * n / total])

    def suggest_prior(self, observations: Array) -> str:
        return f"shape=exponential(0.1),rate=exponential({0.1 * observations.mean():.1g})"

    def get_public_statistic(self, data: Array) -> Array:
        """Return Σx and Σlog x, with shape (R, 2)."""
        return data[:, 1:, 0]


MODELS.register(Gamma())
