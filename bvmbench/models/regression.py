"""The base class of regressions, whose observations depend on β through η = offset + x·β."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.caching import cached_property
from ..core.errors import InputError
from ..core.limits import MAX_TENSOR_DIMENSION
from ..core.protocols import SupportsPointwiseScores
from ..core.typing import Array, FloatOrArray
from ..distributions.supports import POSITIVE, REAL
from ..expressions.graph import ZERO, Node, make_symbol
from ..expressions.parser import parse_expression
from ..expressions.summation import SummedExpression
from ..generators.standard_designs import draw_standard_datasets
from ..numerics.polynomials import get_monomial_basis
from .base import UserSample, select_named_columns
from .numerical import NumericalModel

_DEFAULT_INTERCEPT, _DEFAULT_SLOPES = 0.3, (0.7, -0.5)
_MAX_LOG_MEAN = 40.0


@dataclass(frozen=True, eq=False)
class RegressionDesign:
    """What a formula determines, except the values of the covariates and the response.

    Attributes
    ----------
    coefficients : tuple of str
        The name of each column of the design matrix.
    terms : mapping
        The coefficients of each term, such as the levels of a factor.
    offsets, weights : ndarray, shape (1, n), or None
        The offsets and the positive frequency weights of one observed data set.
    """

    coefficients: tuple[str, ...]
    terms: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    offsets: Array | None = None
    weights: Array | None = None


class RegressionModel(NumericalModel):
    """A model whose columns are those of the design matrix, then the response.

    Simulated covariates are an intercept and independent standard normal variables.

    Attributes
    ----------
    loglik : str
        The log-likelihood of one observation, in `eta`, `y` and `dispersion`.
    dispersion, default_dispersion : tuple
        The name and default value of the positive last parameter; empty if there is none.
    """

    loglik: str
    dispersion: tuple[str, ...] = ()
    default_dispersion: tuple[float, ...] = ()
    is_regression = True
    is_read_in_blocks = False  # whether the likelihood never needs the design as one array

    def __init__(self, design: RegressionDesign | None = None) -> None:
        self.design = design or self._create_standard_design(3)
        coefficients, width = self.design.coefficients, len(self.design.coefficients)
        self.parameters, self.parameter_groups = (
            (*coefficients, *self.dispersion),
            self.design.terms,
        )
        self.ranges = (REAL,) * width + (POSITIVE,) * len(self.dispersion)
        self.columns = (*(f"column {index}" for index in range(width)), "y")
        slopes = np.resize(_DEFAULT_SLOPES, width - 1)
        if width not in (1, 3):  # the variance of the linear predictor is the same for every p
            slopes *= math.hypot(*_DEFAULT_SLOPES) / math.hypot(*slopes)
        theta0 = (_DEFAULT_INTERCEPT, *slopes.round(6).tolist(), *self.default_dispersion)
        p = self.dim
        self.default_theta0 = theta0 if p > 1 else theta0[0]
        min_size = 100 if p <= 3 else 200 if p <= 6 else 50 * p
        self.default_sizes = f"{min_size}:{'1e5' if p <= 10 else '2e4' if p <= 100 else 200 * p}"
        self.default_replicates = 1000 if p <= 3 else 300 if p <= 6 else 100 if p <= 10 else 20

    @abstractmethod
    def draw_responses(self, eta: Array, theta0: Array, rng: np.random.Generator) -> Array:
        """Draw responses at the linear predictors `eta` (R, n). Fewer rows give a prefix."""

    def _create_standard_design(self, dim: int) -> RegressionDesign:
        width = dim - len(self.dispersion)
        if width < 1:
            problem = f"must be at least 2 for {self.name}, since it counts {self.dispersion[0]}"
            raise InputError("dim", dim, problem)
        return RegressionDesign(("Intercept", *(f"x{j}" for j in range(1, width))))

    def with_design(self, design: RegressionDesign) -> Self:
        """Return the model of the same family for `design`."""
        return type(self)(design)

    def with_dim(self, dim: int) -> Self:
        return self.with_design(self._create_standard_design(dim))

    def _parse_loglik(self, eta: Node) -> Node:
        symbols = {name: make_symbol(name, True) for name in self.dispersion}
        symbols |= {"eta": eta, "y": make_symbol("y")}
        return parse_expression("loglik", self.loglik, symbols)

    def build_expression(self) -> Node:
        pairs = zip(self.design.coefficients, self.columns, strict=False)
        terms = (make_symbol(name) * make_symbol(column) for name, column in pairs)
        return self._parse_loglik(sum(terms, ZERO))

    @cached_property
    def _predictor_summand(self) -> SummedExpression:
        expression = self._parse_loglik(make_symbol("eta"))
        return SummedExpression(expression, ("eta", *self.dispersion), ("y",))

    def compute_scores(self, theta: Array, observations: Array) -> Array:
        design, offsets = observations[:-1], self.design.offsets
        inputs = np.repeat(theta[len(design) - 1 :, None], design.shape[1], axis=1)
        inputs[0] = theta[: len(design)] @ design + (0.0 if offsets is None else offsets[0])
        series = self._predictor_summand.compute_pointwise_series(inputs, observations[-1:], 1)
        scores = series[get_monomial_basis(len(inputs), 1).get_tensor_indices(1)]
        return np.vstack([design * scores[0], scores[1:]])

    def sum_score_products(
        self, theta: Array, observations: Array, weights: FloatOrArray = 1.0
    ) -> Array:
        counts = 1.0 if self.design.weights is None else self.design.weights[0]
        return super().sum_score_products(theta, observations, weights * counts)

    def describe_missing_capability(self, capabilities: Iterable[type]) -> str | None:
        """`compute_scores` does not use the likelihood, which may hold only statistics."""
        required = (entry for entry in capabilities if entry is not SupportsPointwiseScores)
        return super().describe_missing_capability(required)

    def simulate_datasets(
        self, theta0: Array, rng: np.random.Generator, count: int, n: int
    ) -> Array:
        if (width := len(self.columns) - 1) > MAX_TENSOR_DIMENSION:
            return draw_standard_datasets(
                rng,
                count,
                n,
                theta0[:width],
                lambda eta, rng: self.draw_responses(eta, theta0, rng),
                self.is_read_in_blocks,
            )
        data = np.empty((count, len(self.columns), n))
        response_rng = rng.spawn(1)[0]
        data[:, 0] = 1.0
        for covariates in data[:, 1:-1]:
            rng.standard_normal(out=covariates)
        eta = np.einsum("rsn,s->rn", data[:, :-1], theta0[: len(self.columns) - 1])
        data[:, -1] = self.draw_responses(eta, theta0, response_rng)
        return data

    def extract_columns(self, sample: UserSample) -> list[ArrayLike]:
        """Prepend the intercept column. The simulator may name the response x or y."""
        keys = sample.keys() if hasattr(sample, "keys") else ()
        response = "x" if "x" in keys and "y" not in keys else "y"
        return [1.0, *select_named_columns(sample, [*self.design.coefficients[1:], response])]

    def get_public_data(self, observations: Array) -> dict[str, Array]:
        optional = {"offset": self.design.offsets, "weights": self.design.weights}
        data = {"X": observations[:, :-1].mT, "y": observations[:, -1]}
        return data | {name: values for name, values in optional.items() if values is not None}

    def fit_null_model(self, observations: Array, has_log_link: bool) -> Array:
        """Return the coefficients that make the linear predictor most nearly constant.

        With `has_log_link` the fitted mean equals the mean response; otherwise the constant is 0.
        """
        design, offsets = observations[:-1], self.design.offsets
        if offsets is None and not has_log_link:
            return np.zeros(len(design))
        norms = np.linalg.norm(design, axis=1) + 1e-300
        correlations = design @ design.T / norms / norms[:, None]

        def project_values(inner_products: Array) -> Array:
            return np.linalg.lstsq(correlations, inner_products / norms, 1e-8)[0] / norms

        weights = None if self.design.weights is None else self.design.weights[0]
        theta, log_exposure = np.zeros(len(design)), 0.0
        if offsets is not None:
            theta = -project_values(design @ offsets[0])
            eta = theta @ design + offsets[0]
            log_exposure = eta.max() + np.log(np.average(np.exp(eta - eta.max()), weights=weights))
        if not has_log_link:
            return theta
        log_mean = np.log(np.average(observations[-1], weights=weights) + 0.1)
        return theta + (log_mean - log_exposure) * project_values(design.sum(axis=1))


def compute_count_means(log_means: Array, theta0: Array) -> Array:
    """Return exp(`log_means`), or raise InputError if `theta0` makes a count too large to draw."""
    if not log_means.max() < _MAX_LOG_MEAN:
        problem = "gives Poisson means above 1e17; use smaller coefficients"
        raise InputError("theta0", tuple(theta0.tolist()), problem)
    return np.exp(log_means)
