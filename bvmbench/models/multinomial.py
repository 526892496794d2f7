"""Counts in p + 1 categories. The parameters are the first p probabilities."""

import math
from dataclasses import replace

import numpy as np

from ..core.errors import InputError
from ..core.typing import Array, Theta
from ..distributions.supports import Support
from ..generators.base import DatasetBatch, DatasetGenerator, Datasets
from ..likelihoods.simplex import SimplexLikelihood, append_last_category
from ..posteriors.batch import PosteriorBatch
from ..posteriors.dirichlet import DirichletBatch
from ..priors.dirichlet import DirichletPrior
from .base import MODELS, PosteriorConfig
from .numerical import NumericalModel


class Multinomial(NumericalModel):
    """A data set is its counts, stored as `observations` of the shape (1, p + 1)."""

    name = "multinomial"
    description = "counts in dim + 1 categories, with a Dirichlet prior"
    default_prior = "dirichlet(1)"
    needs_prior = False
    support = None
    statistic = "sum"
    is_log_concave = True

    def __init__(self, parameters: tuple[str, ...] = ("theta1", "theta2", "theta3")) -> None:
        self.parameters, p = parameters, len(parameters)
        self.ranges = (Support(0.0, 1.0),) * p
        self.default_theta0 = (1 / (p + 1),) * p if p > 1 else 0.5
        low = math.ceil(math.log10(max(30 * p, 2 * p * p)))
        self.default_sizes = f"1e{low}:1e{low + (3 if p <= 30 else 2)}"
        self.default_replicates = 500 if p <= 3 else 100 if p <= 30 else 20 if p <= 200 else 4

    def with_dim(self, dim: int) -> "Multinomial":
        return Multinomial(tuple(f"theta{j}" for j in range(1, dim + 1)))

    def simulate_datasets(
        self, theta0: Array, rng: np.random.Generator, count: int, n: int
    ) -> Array:
        probabilities = append_last_category(theta0[None], 1.0)[0]
        return rng.multinomial(n, probabilities, (count, 1)).astype(float)

    def get_generator(self, n: int, theta0: Theta) -> DatasetGenerator:
        """Only the counts are drawn, so n affects neither the limits nor the block size."""
        return replace(super().get_generator(self.dim + 1, theta0), n=n)

    def build_likelihood(self, observations: Array) -> SimplexLikelihood:
        return SimplexLikelihood(observations)

    def build_posterior(self, n: Array, data: Datasets, config: PosteriorConfig) -> PosteriorBatch:
        assert isinstance(data, DatasetBatch) and isinstance(config.prior, DirichletPrior)
        settings = config.theta0, config.prior, None, config.tolerance, config.backend
        return DirichletBatch(self, n, data, *settings)

    def compute_information(self, batch: PosteriorBatch, theta: Array) -> Array:
        expected_counts = np.reshape(batch.n, (-1, 1)) * append_last_category(theta, 1.0)
        return batch.compute_observed_information(
            theta, SimplexLikelihood(expected_counts[:, None])
        )

    def get_statistic_shape(self) -> tuple[int, ...]:
        return (self.dim + 1,)

    def check_statistic(self, n: Array, statistic: Array) -> None:
        raise InputError("model", self.name, "has several parameters; use compare(model, sum=...)")

    def get_public_data(self, observations: Array) -> Array:
        return observations[:, 0]

    def get_public_statistic(self, data: Array) -> Array:
        """Return the counts, with the shape (R, p + 1)."""
        return data[:, 0]


MODELS.register(Multinomial())
