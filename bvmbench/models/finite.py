"""The finite model: the data come from one of k candidates, and θ is its index from 1."""

from collections.abc import Sequence

import numpy as np

from ..core.errors import InputError
from ..core.typing import Array, Theta
from ..generators.base import DataGenerator, Datasets
from ..posteriors.discrete import FinitePosterior
from ..priors.base import Prior
from ..priors.discrete import DiscretePrior, to_candidate_index
from .base import MODELS, PosteriorConfig, StatisticalModel
from .finite_candidates import Candidate, FamilyCandidate


class FiniteModel(StatisticalModel):
    name = "finite"
    description = "one of k given distributions; theta is its position, from 1"
    default_theta0 = 1.0
    default_prior = "flat"
    default_sizes = "10:2000"
    default_metric = "tail,log-tail"
    scale_slope = None
    no_gaussian_limit = "the finite model has no density, so no Gaussian limit applies"
    continuous_parameter = needs_prior = False

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self.candidates, first = list(candidates), candidates[0]
        self.distributions = [candidate.text for candidate in candidates]
        self.support = first.support
        for index, candidate in enumerate(candidates):
            if (candidate.family, candidate.shape) != (first.family, first.shape):
                problem = f"must have the family and the number of arguments of {first.text}"
                raise InputError("distribution", candidate.text, problem)
            if candidate.text in self.distributions[:index]:
                raise InputError("distribution", candidate.text, "is given twice")

    def get_generator(self, n: int, theta0: Theta) -> DataGenerator:
        return self.candidates[to_candidate_index(theta0)].get_generator(n)

    def compute_statistic(self, observations: Array) -> Datasets:
        if shape := self.get_statistic_shape():
            counts = np.bincount(observations[0].astype(int) - 1, minlength=shape[0])
            return counts[None].astype(float)
        return super().compute_statistic(observations)

    def get_statistic_shape(self) -> tuple[int, ...]:
        return self.candidates[0].shape

    def check_statistic(self, n: Array, statistic: Array) -> None:
        self.candidates[0].check_statistic(n, statistic)

    def build_posterior(self, n: Array, data: Datasets, config: PosteriorConfig) -> FinitePosterior:
        assert isinstance(data, np.ndarray) and isinstance(config.prior, DiscretePrior)
        true_index = to_candidate_index(config.theta0)
        truth = self.candidates[true_index]
        log_ratios = np.array([item.compute_log_ratio(truth, n, data) for item in self.candidates])
        with np.errstate(divide="ignore"):
            log_weights = np.log(config.prior.weights)[:, None]
            return FinitePosterior(n, log_ratios, log_ratios + log_weights, true_index)

    def estimate_posterior_scale(self, n: int, theta0: Theta) -> float:
        return 1.0

    def compute_exponential_rates(self, theta0: Theta, prior: Prior) -> dict[str, float]:
        """Return the minimum KL divergence and Hellinger exponent over the false candidates."""
        assert isinstance(prior, DiscretePrior)
        truth = self.candidates[to_candidate_index(theta0)]
        pairs = zip(self.candidates, prior.weights, strict=True)
        alternatives = [item for item, weight in pairs if weight > 0 and item is not truth]
        if not alternatives or not prior.is_regular_at(theta0):
            return {}
        divergences = [-item.compute_log_ratio(truth, 1, truth.mean) for item in alternatives]
        log_affinities = [item.compute_log_affinity(truth) for item in alternatives]
        return {"typical": float(min(divergences)), "hellinger": -float(max(log_affinities))}


MODELS.register(FiniteModel([FamilyCandidate("bernoulli", mean) for mean in (0.3, 0.5, 0.7)]))
