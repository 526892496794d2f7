"""y ~ N(x·β, sigma²)."""

import numpy as np

from ..core.errors import InputError
from ..core.typing import Array
from ..distributions.supports import REAL
from ..generators.base import DatasetBatch
from ..likelihoods.linear import LinearLikelihood
from ..posteriors.batch import PosteriorBatch
from .base import MODELS
from .regression import RegressionDesign, RegressionModel

_EXACT_FIT = 1e-14  # the relative size of residuals that rounding explains


def _fit_least_squares(data: Array) -> tuple[Array, Array]:
    """Return the coefficients (R, p − 1) and the residual norms (R,) of `data` (R, column, n)."""
    design, y = data[:, :-1], data[:, -1, :, None]
    norms = np.linalg.norm(design, axis=2, keepdims=True) + 1e-300
    coefficients = np.linalg.pinv((design / norms).mT, 1e-12) @ y / norms
    return coefficients[:, :, 0], np.linalg.norm(y - design.mT @ coefficients, axis=(1, 2))


class LinearRegression(RegressionModel):
    name = "linear-regression"
    description = "normal with mean x.theta and standard deviation sigma"
    support = REAL
    loglik = "-log(sigma) - ((y - eta)/sigma)**2/2"
    dispersion = ("sigma",)
    default_dispersion = (1.0,)
    default_prior = "*=normal(0,5),sigma=gamma(2,1)"

    def __init__(self, design: RegressionDesign | None = None) -> None:
        super().__init__(design)
        self.jeffreys = f"-{self.dim}*log(sigma)"

    def draw_responses(self, eta: Array, theta0: Array, rng: np.random.Generator) -> Array:
        return eta + theta0[-1] * rng.standard_normal(eta.shape)

    def build_likelihood(self, observations: Array) -> LinearLikelihood:
        design = self.design
        return LinearLikelihood.from_observations(observations, design.offsets, design.weights)

    def get_likelihood_type(self) -> type:
        return LinearLikelihood

    def compute_statistic(self, observations: Array) -> DatasetBatch:
        """Refuse a response with residual degrees of freedom but only rounding for residuals."""
        likelihood = self.build_likelihood(observations[None])
        (coefficients,), residual_norm = _fit_least_squares(likelihood.data)
        magnitude = np.linalg.norm(abs(coefficients) @ abs(likelihood.data[0, :-1]))
        if likelihood.n > len(coefficients) and residual_norm[0] <= _EXACT_FIT * magnitude:
            problem = "the covariates fit the response exactly, so sigma is 0; check the formula"
            raise InputError("data", None, problem)
        return super().compute_statistic(observations)

    def choose_start(self, data: Array, theta0: Array | None) -> Array | None:
        """For observed data, return least squares, and a sigma above the MLE."""
        if theta0 is not None:
            return super().choose_start(data, theta0)
        (coefficients, sigma), y_norm = (
            _fit_least_squares(data),
            np.linalg.norm(data[:, -1], axis=1),
        )
        sigma = np.where(sigma > _EXACT_FIT * y_norm, sigma, y_norm + (y_norm == 0))
        return np.column_stack([coefficients, sigma])

    def compute_information(self, batch: PosteriorBatch, theta: Array) -> Array:
        likelihood, factor = batch.likelihood, batch.factor
        assert isinstance(likelihood, LinearLikelihood)
        sigma_column = np.sqrt(2 * likelihood.n) * factor[:, -1, :, None]
        root = np.dstack([factor[:, :-1].mT @ likelihood.data[:, :-1], sigma_column])
        return root @ root.mT / theta[:, -1, None, None] ** 2

    def suggest_prior(self, observations: Array) -> str:
        return "*=flat,sigma=-log(sigma)"


MODELS.register(LinearRegression())
