"""What posteriors require of a model. `models` is a higher layer, and documents the methods."""

from typing import Any, Protocol

from ..core.typing import Array, FloatOrArray
from ..likelihoods.base import Likelihood
from ..priors.joint import JointPrior


class ClosedFormModel(Protocol):
    """The part of `UnivariateModel` that `ClosedFormPosterior` uses."""

    name: str
    parameters: tuple[str, ...]

    @property
    def space(self) -> tuple[float, float]: ...
    def get_likelihood_coefficients(self, n: Array, x: Array, /) -> dict[str, Array]: ...
    def compute_mle(self, n: Array, statistic: Array, /) -> Array: ...
    def compute_information(self, theta: float, /) -> FloatOrArray: ...
    def compute_variance(self, theta: Array, /) -> FloatOrArray: ...


class LikelihoodModel(Protocol):
    """The part of `NumericalModel` that `PosteriorBatch` uses."""

    parameters: tuple[str, ...]
    columns: tuple[str, ...]
    is_log_concave: bool

    @property
    def flat_prior(self) -> JointPrior: ...
    def build_likelihood(self, observations: Array, /) -> Likelihood: ...
    def choose_start(self, data: Array, theta0: Array | None, /) -> Array | None: ...
    def compute_information(self, batch: Any, theta: Array, /) -> Array: ...  # a PosteriorBatch
    def sum_score_products(self, theta: Array, observations: Array, /) -> Array: ...
    def get_public_data(self, observations: Array, /) -> Array | dict[str, Array]: ...
    def get_public_statistic(self, data: Array, /) -> Array: ...
