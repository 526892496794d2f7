"""The candidate distributions of a finite model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import special

from ..core.errors import InputError
from ..core.typing import Array, FloatOrArray
from ..core.values import format_call
from ..distributions.supports import Support
from ..generators.base import DataGenerator
from ..generators.sufficient_statistics import CategoryCounts
from .univariate.base import UnivariateModel
from .univariate.bernoulli import Bernoulli
from .univariate.exponential import Exponential
from .univariate.gaussian import GaussianMean
from .univariate.poisson import Poisson


@dataclass(frozen=True)
class ExponentialFamily:
    """A family with the log-likelihood η·Σx − n·cumulant(η), for η = natural(θ)."""

    model: UnivariateModel
    natural: Callable[[float], float]
    cumulant: Callable[[float], float]
    mean: Callable[[float], float] = float  # of one observation, as a function of θ


CANDIDATE_FAMILIES = {
    "bernoulli": ExponentialFamily(Bernoulli(), special.logit, lambda eta: np.logaddexp(0.0, eta)),
    "poisson": ExponentialFamily(Poisson(), math.log, math.exp),
    "exponential": ExponentialFamily(
        Exponential(), lambda rate: -rate, lambda eta: -math.log(-eta), lambda rate: 1 / rate
    ),
    "gaussian": ExponentialFamily(GaussianMean(), float, lambda eta: eta * eta / 2),
}


class FamilyCandidate:
    """The member `theta` of an entry of `CANDIDATE_FAMILIES`."""

    shape: tuple[int, ...] = ()  # of the statistic

    def __init__(self, family: str, theta: float) -> None:
        entry = CANDIDATE_FAMILIES[family]
        self.family, self.theta, self.text = family, theta, format_call(family, [theta])
        self.model, self.support = entry.model, entry.model.support
        self.natural, self.mean = entry.natural(theta), entry.mean(theta)
        self.cumulant = entry.cumulant(self.natural)

    def get_generator(self, n: int) -> DataGenerator:
        return self.model.get_generator(n, self.theta)

    def check_statistic(self, n: Array, statistic: Array) -> None:
        self.model.check_statistic(n, statistic)

    def compute_log_ratio(
        self, truth: "Candidate", n: FloatOrArray, statistic: FloatOrArray
    ) -> FloatOrArray:
        """Return the log-likelihood ratio against `truth`, for each sum `statistic`."""
        assert isinstance(truth, FamilyCandidate)
        return (self.natural - truth.natural) * statistic - n * (self.cumulant - truth.cumulant)

    def compute_log_affinity(self, truth: "Candidate") -> float:
        """Return log ∫√(pq) for one observation from this candidate and one from `truth`."""
        assert isinstance(truth, FamilyCandidate)
        midpoint = CANDIDATE_FAMILIES[self.family].cumulant((self.natural + truth.natural) / 2)
        return midpoint - (self.cumulant + truth.cumulant) / 2


class CategoricalCandidate:
    """A distribution on the categories 1 to k, with the methods of `FamilyCandidate`."""

    family = "categorical"

    def __init__(self, probabilities: tuple[float, ...]) -> None:
        self.text = format_call(self.family, probabilities)
        self.mean = np.array(probabilities)  # of the counts of one observation
        self.shape = self.mean.shape
        self.support = Support(1, len(probabilities), is_discrete=True)

    def get_generator(self, n: int) -> DataGenerator:
        return CategoryCounts(n, tuple((self.mean / math.fsum(self.mean)).tolist()))

    def check_statistic(self, n: Array, statistic: Array) -> None:
        are_counts = ((statistic >= 0) & (statistic == statistic.round())).all()
        if not (are_counts and (statistic.sum(axis=-1) == n).all()):
            raise InputError("sum", None, "give a count for each category, with the total n")

    def compute_log_ratio(
        self, truth: "Candidate", n: FloatOrArray, statistic: FloatOrArray
    ) -> FloatOrArray:
        true_terms = special.xlogy(statistic, truth.mean)
        if np.isinf(true_terms).any():
            raise InputError("sum", None, f"the counts are impossible under the true {truth.text}")
        return (special.xlogy(statistic, self.mean) - true_terms).sum(axis=-1)

    def compute_log_affinity(self, truth: "Candidate") -> float:
        affinity = np.sqrt(self.mean * truth.mean).sum()
        return math.log(affinity) if affinity else -math.inf


Candidate: TypeAlias = FamilyCandidate | CategoricalCandidate
