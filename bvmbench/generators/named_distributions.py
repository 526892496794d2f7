"""The distributions that the option `truth` can name."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..core import families
from ..core.families import DistributionFamily
from ..core.limits import MIN_SHAPE
from ..core.registry import Registry
from .base import DataGenerator
from .sufficient_statistics import BinomialSum, GammaSum, NegativeBinomialSum, NormalSum, PoissonSum

_COUNT = (MIN_SHAPE, 1e9)
_PROBABILITY = (1e-9, 1 - 1e-9)
_BERNOULLI = "bernoulli", {"prob": _PROBABILITY}, {"bernoulli": lambda p: (p,)}
_POISSON = "poisson", {"expected": _COUNT}, {"poisson": lambda mu: (mu,)}
_NEGATIVE_BINOMIAL = (
    "negative-binomial",
    {"size": _COUNT, "prob": _PROBABILITY},
    {"nbinom": lambda n, p: (n, p)},
)


@dataclass(frozen=True, eq=False)
class DistributionSpec(DistributionFamily):
    """A family of distributions of one observation.

    Attributes
    ----------
    freeze : callable
        `freeze(scipy.stats, *arguments)` returns the frozen distribution. The module is an
        argument because importing it slows start-up.
    build_sum_generator : callable, optional
        `build_sum_generator(n, *arguments)` returns the distribution of a sum of n observations.
    """

    freeze: Callable[..., Any]
    build_sum_generator: Callable[..., DataGenerator] | None = None


TRUTHS = Registry[DistributionSpec]()

for _spec in (
    DistributionSpec(*families.NORMAL, lambda stats, mean, sd: stats.norm(mean, sd), NormalSum),
    DistributionSpec(*families.BETA, lambda stats, a, b: stats.beta(a, b)),
    DistributionSpec(
        *families.GAMMA,
        lambda stats, shape, rate: stats.gamma(shape, scale=1 / rate),
        lambda n, shape, rate: GammaSum(n * shape, rate),
    ),
    DistributionSpec(*families.EXPONENTIAL, lambda stats, rate: stats.expon(0, 1 / rate), GammaSum),
    DistributionSpec(*families.UNIFORM, lambda stats, low, high: stats.uniform(low, high - low)),
    DistributionSpec(*families.STUDENT_T, lambda stats, df, loc, scale: stats.t(df, loc, scale)),
    DistributionSpec(
        *families.LOGNORMAL, lambda stats, mean, sd: stats.lognorm(sd, scale=math.exp(mean))
    ),
    DistributionSpec(
        *_NEGATIVE_BINOMIAL,
        lambda stats, size, prob: stats.nbinom(size, prob),
        lambda n, size, prob: NegativeBinomialSum(n * size, prob),
    ),
    DistributionSpec(*_POISSON, lambda stats, mean: stats.poisson(mean), PoissonSum),
    DistributionSpec(*_BERNOULLI, lambda stats, prob: stats.bernoulli(prob), BinomialSum),
):
    TRUTHS.register(_spec)
