"""The base class of one-parameter models whose likelihood fits `LOG_DENSITY_COEFFICIENTS`."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, TypeVar

import numpy as np

from ...core.caching import cached_property
from ...core.errors import InputError
from ...core.typing import Array, FloatOrArray, Theta
from ...core.values import format_value
from ...expressions.graph import Node, as_node, make_symbol
from ...generators.base import (
    DataGenerator,
    DatasetBatch,
    Datasets,
    SampleSumGenerator,
    Simulator,
    choose_block_size,
)
from ...posteriors import ClosedFormPosterior, ModelPosterior, PosteriorBatch
from ...priors.families import FamilyPrior, Interval
from ...priors.joint import build_coefficient_expression
from ..base import PosteriorConfig, StatisticalModel
from ..numerical import NumericalModel

Operand = TypeVar("Operand", Array, Node)


class UnivariateModel(StatisticalModel):
    """A model whose posterior under a `FamilyPrior` has a closed form.

    Attributes
    ----------
    statistic_generator : type
        Called with n and θ, it gives the distribution of the sufficient statistic.
    statistic_constraint : str
        The condition of `is_valid_statistic`, for error messages.
    jeffreys_coefficients : mapping
        The nonzero `LOG_DENSITY_COEFFICIENTS` of the Jeffreys prior.
    """

    has_closed_form = True
    statistic_generator: Callable[[int, float], DataGenerator]
    statistic_constraint: str
    jeffreys_coefficients: ClassVar[Mapping[str, float]] = {}

    @abstractmethod
    def get_likelihood_coefficients(self, n: Operand, statistic: Operand) -> dict[str, Operand]:
        """Return the nonzero `LOG_DENSITY_COEFFICIENTS` of the log-likelihood."""

    @abstractmethod
    def is_valid_statistic(self, n: Array, statistic: Array) -> Array:
        """Return whether n observations can produce each `statistic`."""

    def compute_mle(self, n: Array, statistic: Array) -> Array:
        """Return the MLE. The default applies if θ is the mean of an observation."""
        return statistic / n

    def compute_information(self, theta: FloatOrArray) -> FloatOrArray:
        """Return the Fisher information of one observation; NaN if the model is not regular."""
        return math.nan

    def compute_variance(self, theta: FloatOrArray) -> FloatOrArray:
        """Return the variance of one observation. The default applies if θ is the mean."""
        return 1.0 / self.compute_information(theta)

    @cached_property
    def space(self) -> Interval:
        """The bounds of θ."""
        return self.bounds[0].item(), self.bounds[1].item()

    def get_generator(self, n: int, theta0: Theta) -> DataGenerator:
        return self.statistic_generator(n, np.asarray(theta0).item())

    def build_expression(self) -> Node:
        return self.build_sum_expression(as_node(1.0), make_symbol("x"))

    def build_sum_expression(self, n: Node, statistic: Node) -> Node:
        """Return the log-likelihood of `n` observations as an expression in `statistic`."""
        coefficients = self.get_likelihood_coefficients(n, statistic)
        return build_coefficient_expression(coefficients, make_symbol("theta", self.space[0] >= 0))

    def estimate_posterior_scale(self, n: int, theta0: Theta) -> float:
        return 1.0 / math.sqrt(n * self.compute_information(np.asarray(theta0).item()))

    def build_sample_generator(
        self, n: int, simulate: Simulator, store_sum_squares: bool
    ) -> DataGenerator:
        if self.no_gaussian_limit:
            return super().build_sample_generator(n, simulate, store_sum_squares)
        return SampleSumGenerator(n, choose_block_size(n, 1, 4096), simulate, store_sum_squares)

    def simulate_datasets(
        self, theta0: Array, rng: np.random.Generator, count: int, n: int
    ) -> Array:
        draws = self.get_generator(1, theta0[0]).draw_datasets(rng, count * n)
        return np.asarray(draws, float).reshape(count, 1, n)

    @cached_property
    def _numerical_model(self) -> "SufficientStatisticModel":
        return SufficientStatisticModel(self)

    def build_posterior(self, n: Array, data: Datasets, config: PosteriorConfig) -> ModelPosterior:
        assert isinstance(data, np.ndarray)
        if isinstance(config.prior, FamilyPrior):
            return ClosedFormPosterior(
                self, n, data, np.asarray(config.theta0).item(), config.prior
            )
        return self._numerical_model.build_batch(n, data, config)

    def compute_statistic(self, observations: Array) -> Array:
        """Return the statistic and the sum of squares about the mean, with shape (1, 2)."""
        statistic = np.asarray(super().compute_statistic(observations))
        return np.column_stack([statistic, observations.size * observations.var()])

    def compute_weighted_statistic(self, observations: Array, weights: Array) -> Array:
        x, n = observations[0], weights.sum()
        statistic = np.array([x.max() if self.statistic == "max" else x @ weights])
        self.check_statistic(np.array(n), statistic)
        return np.column_stack([statistic, (x - x @ weights / n) ** 2 @ weights])

    def suggest_prior(self, observations: Array) -> str:
        return "jeffreys"

    def check_statistic(self, n: Array, statistic: Array) -> None:
        is_valid = self.is_valid_statistic(n, statistic)
        if np.count_nonzero(is_valid) < is_valid.size:
            invalid_value = np.broadcast_to(statistic, is_valid.shape).flat[np.argmin(is_valid)]
            problem = f"{self.name} needs {self.statistic_constraint}"
            raise InputError(self.statistic, format_value(float(invalid_value)), problem)


class SufficientStatisticModel(NumericalModel):
    """The numerical form of a `UnivariateModel`, for priors that have no closed form.

    A data set is stored as one observation of n, Σx and the sum of squares about the mean.
    """

    columns = ("n", "sum", "squares")
    is_log_concave = True

    def __init__(self, family: UnivariateModel) -> None:
        self.family, self.name, self.ranges = family, family.name, family.ranges

    def build_expression(self) -> Node:
        return self.family.build_sum_expression(make_symbol("n"), make_symbol("sum"))

    def build_batch(self, n: Array, statistic: Array, config: PosteriorConfig) -> PosteriorBatch:
        """Return the posteriors of `statistic`: sums (R,), or sums and sums of squares (R, 2)."""
        sums, squares = (statistic, np.nan) if statistic.ndim == 1 else statistic.T
        observations = np.stack(np.broadcast_arrays(n, sums, squares), axis=1)[:, :, None].copy()
        datasets = DatasetBatch(observations, np.ones((len(sums), 1, 1)))
        return self.build_posterior(n, datasets, config)

    def choose_start(self, data: Array, theta0: Array | None) -> Array:
        return self.family.compute_mle(data[:, 0], data[:, 1])

    def compute_information(self, batch: PosteriorBatch, theta: Array) -> Array:
        information = batch.datasets.observations[:, 0] * self.family.compute_information(theta)
        return information[:, None] * batch.factor**2

    def sum_score_products(
        self, theta: Array, observations: Array, weights: FloatOrArray = 1.0
    ) -> Array:
        """Return the sum at the MLE `theta`, where each score is proportional to x − x̄."""
        sum_squares, family = observations[2:], self.family
        return sum_squares * family.compute_information(theta) / family.compute_variance(theta)

    def get_public_statistic(self, data: Array) -> Array:
        return data[:, 1, 0]
