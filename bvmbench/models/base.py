"""The interface of every model, the registry of named models, and `PosteriorConfig`."""

import copy
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from ..backends.cpu import CPU, Backend
from ..core.caching import cached_property
from ..core.errors import InputError
from ..core.limits import MAX_DATASET_VALUES
from ..core.protocols import has_capability
from ..core.registry import Registry
from ..core.typing import Array, FloatOrArray, Theta
from ..distributions.supports import REAL, Support
from ..expressions.graph import Node, make_symbol
from ..expressions.parser import parse_expression
from ..expressions.summation import SummedExpression
from ..generators.base import DataGenerator, Datasets, Simulator
from ..generators.misspecified import MisspecifiedProcess
from ..likelihoods.expression import ExpressionLikelihood
from ..posteriors import ModelPosterior
from ..priors.base import Prior
from ..priors.joint import make_parameter_symbols

UserSample = ArrayLike | Mapping[str, ArrayLike]  # the result of a user's simulator


class InformationConsumer(Protocol):
    """The part of an approximation that a model inspects."""

    @property
    def needs_information(self) -> bool: ...


class StatisticalModel(ABC):
    """A sampling distribution with p parameters, and the construction of its posteriors.

    Attributes
    ----------
    name : str
        The key in `MODELS` and in stored studies. The default is the name of the class.
    default_theta0, default_prior, default_sizes, default_replicates, default_metric
        The defaults of the options. `default_theta0` is only an initial value for searches unless
        `has_theta0`.
    needs_prior : bool
        Whether observed data require an explicit prior.
    parameters, ranges : tuple
        The name and the open interval of each parameter. Empty `ranges` mean the real line.
    parameter_groups : mapping
        Names that a prior may use for several parameters, such as the levels of a factor.
    columns : tuple of str
        The variables of one observation: the covariates, then the response.
    support : Support or None
        The values of the response, if known.
    loglik : str or None
        The log-likelihood of one observation as an expression, if the model has one.
    jeffreys : str or None
        The log-density of the Jeffreys prior as an expression, if known.
    statistic : {"sum", "max", "data"}
        The summary of a data set that determines the posterior.
    scale_slope : float or None
        The log-log slope of the posterior radius against n.
    no_gaussian_limit : str or None
        The reason why the Bernstein–von Mises theorem does not apply, if it does not.
    no_mle_reason : str
        The explanation of the status `no-mle`.
    distributions : list of str or None
        The canonical option `distribution`, for a model that takes it.
    has_closed_form : bool
        Whether p = 1 and the likelihood and the information are formulas in a scalar statistic.
    is_regression : bool
        Whether the model is a `RegressionModel`, which takes any `dim` and a `formula`.
    is_gaussian_location : bool
        Whether one observation is N(θ, 1).
    """

    name: str
    description = "a user's model"
    default_prior: str | None = None
    default_sizes = "10:1e6"
    default_replicates = 100_000
    default_metric = "tv"
    needs_prior = True
    parameters: tuple[str, ...] = ("theta",)
    ranges: tuple[Support, ...] = ()
    parameter_groups: Mapping[str, tuple[str, ...]] = {}
    columns: tuple[str, ...] = ("x",)
    support: Support | None = REAL
    loglik: str | None = None
    jeffreys: str | None = None
    statistic = "sum"
    scale_slope: float | None = -0.5
    no_gaussian_limit: str | None = None
    no_mle_reason = "the likelihood has no unique maximum"
    distributions: list[str] | None = None
    continuous_parameter = True
    has_closed_form = False
    is_regression = False
    is_gaussian_location = False

    @abstractmethod
    def get_generator(self, n: int, theta0: Theta) -> DataGenerator:
        """Return the distribution at `theta0` of n observations or their sufficient statistic."""

    @abstractmethod
    def build_posterior(
        self, n: Array, data: Datasets, config: "PosteriorConfig"
    ) -> ModelPosterior:
        """Return the posteriors of R data sets, whose sizes `n` have the shape () or (R,)."""

    @abstractmethod
    def estimate_posterior_scale(self, n: int, theta0: Theta) -> float:
        """Return the typical width of a posterior, in the units of the parameter."""

    def simulate_datasets(
        self, theta0: Array, rng: np.random.Generator, count: int, n: int
    ) -> Array:
        """Return observations of shape (count, column, n), drawn at `theta0` of shape (p,).

        For one state of `rng`, the result for a smaller `count` must be a prefix.
        """
        raise InputError("model", self.name, "has no simulator of individual observations")

    def build_sample_generator(
        self, n: int, simulate: Simulator, store_sum_squares: bool
    ) -> DataGenerator:
        """Return a generator that reduces the draws of `simulate` for `build_posterior`."""
        raise InputError("truth", None, f"the {self.name} model does not take one")

    def select_generator(
        self, n: int, theta0: Theta, truth: MisspecifiedProcess | None, store_sum_squares: bool
    ) -> DataGenerator:
        """Return the cheapest generator of data from `truth`, or else from the model at `theta0`.

        `store_sum_squares` requests the sum of squares about the mean beside a sufficient sum.
        """
        if truth and truth.build_sum_generator and self.has_closed_form and not store_sum_squares:
            return truth.build_sum_generator(n)
        if not (truth or store_sum_squares):
            return self.get_generator(n, theta0)
        simulate_model = partial(self.simulate_datasets, np.atleast_1d(theta0))
        simulate = truth.simulate_datasets if truth else simulate_model
        return self.build_sample_generator(n, simulate, store_sum_squares)

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)

    @functools.cached_property
    def default_theta0(self) -> Theta:
        return self._interior_point

    @cached_property
    def _interior_point(self) -> Theta:
        """The point nearest to 0 that is 1 away from each bound, or a short range's midpoint."""
        point = tuple(
            min(max(0.0, low + 1), high - 1) if high - low > 2 else (low + high) / 2
            for low, high in np.transpose(self.bounds).tolist()
        )
        return point if self.dim > 1 else point[0]

    @property
    def has_theta0(self) -> bool:
        """Whether the class or the instance overrides `default_theta0`."""
        return self.default_theta0 is not self._interior_point

    @property
    def dim(self) -> int:
        return len(self.parameters)

    @property
    def is_user_defined(self) -> bool:
        """Whether the definition is a user's code, which a study fingerprints and probes."""
        return False

    @property
    def fingerprint(self) -> str | None:
        """The digest of the definition if `is_user_defined`, and otherwise None."""
        return None

    @property
    def has_expression(self) -> bool:
        """Whether `build_expression` and `summand` are available."""
        return self.has_closed_form or self.loglik is not None

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The lower and upper bounds of the parameters, each of shape (p,)."""
        ranges = self.ranges or (REAL,) * self.dim
        return np.array([span.low for span in ranges]), np.array([span.high for span in ranges])

    def with_dim(self, dim: int) -> "StatisticalModel":
        """Return the model with `dim` parameters."""
        if dim != self.dim:
            problem = f"must be {self.dim} for {self.name}; only regressions and multinomial vary"
            raise InputError("dim", dim, problem)
        return self

    def with_name(self, name: str) -> Self:
        """Return a shallow copy that is named `name`."""
        renamed = copy.copy(self)
        renamed.name = name
        return renamed

    def build_expression(self) -> Node:
        """Return the log-likelihood of one observation, in `parameters` and `columns`."""
        if self.loglik is None:
            raise InputError("model", self.name, "has no loglik expression, which a truth requires")
        symbols = make_parameter_symbols(self.parameters, self.bounds[0])
        symbols |= {name: make_symbol(name) for name in self.columns}
        return parse_expression("loglik", self.loglik, symbols)

    @cached_property
    def summand(self) -> SummedExpression:
        return SummedExpression(self.build_expression(), self.parameters, self.columns)

    def compute_scores(self, theta: Array, observations: Array) -> Array:
        """Return the scores (p, n) of `observations` (column, n) at `theta` (p,)."""
        likelihood = ExpressionLikelihood(observations[None], self.summand)
        return likelihood.compute_pointwise_scores(theta, 0)

    def sum_score_products(
        self, theta: Array, observations: Array, weights: FloatOrArray = 1.0
    ) -> Array:
        """Return Σᵢ wᵢ sᵢ sᵢᵀ (p, p) for the scores sᵢ of `observations` (column, n) at `theta`."""
        scores = self.compute_scores(theta, observations)
        return np.einsum("sn,tn->st", scores * weights, scores)

    def compute_probe_matrices(
        self, points: Sequence[Array], observations: Array, max_count: int
    ) -> list[Array]:
        """Return square matrices that change when the definition of the likelihood changes.

        Parameters
        ----------
        points : sequence of ndarray, shape (p,)
            Parameter values, starting with θ₀.
        observations : ndarray, shape (column, n)
        max_count : int
            The number of leading observations whose scores are used.
        """
        return [self.sum_score_products(point, observations[:, :max_count]) for point in points]

    def validate_definition(self, theta0: Theta) -> None:
        """Raise InputError if a user's definition is inconsistent at `theta0`."""
        return

    def estimate_information_error(self, theta0: Theta) -> float:
        """Return the relative error of I(θ₀), which is 0 unless I(θ₀) is simulated."""
        return 0.0

    def extract_columns(self, sample: UserSample) -> list[ArrayLike]:
        """Return the values of `columns` in the result of a user's simulator."""
        if len(self.columns) == 1 and not hasattr(sample, "keys"):
            return [sample]
        return select_named_columns(sample, self.columns)

    def compute_statistic(self, observations: Array) -> Datasets:
        """Reduce observed data of shape (column, n) to a batch of one for `build_posterior`."""
        x = observations[0]
        statistic = np.array([x.max() if self.statistic == "max" else x.sum()])
        self.check_statistic(np.array(len(x)), statistic)
        return statistic

    def compute_weighted_statistic(self, observations: Array, weights: Array) -> Datasets:
        """Return `compute_statistic` of `observations`, repeated by their `weights` (n,)."""
        if weights.sum() > (limit := MAX_DATASET_VALUES // len(observations)):
            raise InputError("weights", None, f"must sum to at most {limit:,} for {self.name}")
        return self.compute_statistic(observations.repeat(weights.astype(np.intp), axis=1))

    def suggest_prior(self, observations: Array) -> str:
        """Return the example in the error message that asks for a prior."""
        return self.default_prior or "flat"

    def get_likelihood_type(self) -> type:
        """Return the class that has the model's capabilities. A closed form is an expression."""
        return ExpressionLikelihood

    def describe_missing_capability(self, capabilities: Iterable[type]) -> str | None:
        """Return a message that names the first of `capabilities` that the likelihood lacks."""
        for capability in capabilities:
            if not has_capability(self.get_likelihood_type(), capability):
                return f"requires {capability.__name__}, which the {self.name} likelihood lacks"
        return None

    def get_data_requirement_error(self, approximation: InformationConsumer) -> str | None:
        """Return the reason why observed data do not determine `approximation`, or None."""
        return None

    def get_statistic_shape(self) -> tuple[int, ...]:
        """Return the shape of the sufficient statistic of one data set."""
        return ()

    def check_statistic(self, n: Array, statistic: Array) -> None:
        """Raise InputError if n observations cannot produce `statistic`."""
        return

    def compute_exponential_rates(self, theta0: Theta, prior: Prior) -> dict[str, float]:
        """Return the theoretical values of c for a posterior error that decays as exp(−cn)."""
        return {}


MODELS = Registry[StatisticalModel]()


def select_named_columns(sample: object, names: Sequence[str]) -> list[ArrayLike]:
    """Return the columns `names` of a dictionary or data frame from a user's simulator."""
    columns = dict(sample) if hasattr(sample, "keys") else {}  # type: ignore[call-overload]
    if missing := [name for name in names if name not in columns]:
        problem = f"must return a dictionary with the keys {', '.join(names)}"
        raise InputError("simulate", None, f"{problem}; {missing[0]} is missing")
    return [columns[name] for name in names]


@dataclass(frozen=True)
class PosteriorConfig:
    """Everything that a posterior depends on, except the data.

    Attributes
    ----------
    theta0 : float or tuple
        The true value, or the pseudo-true value under `truth`.
    tolerance : float
        The relative error allowed in a computed metric.
    largest_scale : float
        The cap on the magnitude of a distance that `tolerance` is relative to.
    """

    model: StatisticalModel
    prior: Prior
    theta0: Theta
    tolerance: float
    truth: MisspecifiedProcess | None = None
    largest_scale: float = math.inf
    backend: Backend = field(default=CPU, compare=False)

    def build_posterior(self, n: FloatOrArray, data: Datasets) -> ModelPosterior:
        """Return the posteriors of the R data sets in `data`, each of size `n`."""
        return self.model.build_posterior(np.asarray(n, float), data, self)
