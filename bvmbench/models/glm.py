"""Probit, logit and Poisson regressions."""

from dataclasses import replace
from typing import Self

import numpy as np

from ..core.errors import InputError
from ..core.limits import MAX_DATASET_VALUES, MAX_REGENERATED_SIZE, MAX_TENSOR_DIMENSION
from ..core.typing import Array
from ..distributions.supports import BINARY, COUNTS
from ..generators.base import DatasetGenerator, Simulator
from ..generators.counts import draw_poisson
from ..kernels import glm
from ..likelihoods.glm import GLMLikelihood
from ..posteriors.batch import PosteriorBatch
from .base import MODELS
from .regression import RegressionDesign, RegressionModel, compute_count_means

# The link code, the log-likelihood in the linear predictor eta, and the description.
_REGRESSIONS = {
    "probit": (glm.PROBIT, "log_ndtr((2*y - 1)*eta)", "0 or 1, with mean Phi(x.theta)"),
    "logit": (glm.LOGIT, "y*eta - softplus(eta)", "0 or 1, with log-odds x.theta"),
    "poisson-regression": (glm.POISSON, "y*eta - exp(eta)", "counts with log-mean x.theta"),
}


class GeneralizedLinearModel(RegressionModel):
    """A regression without a dispersion parameter, whose `name` selects the link."""

    default_prior = "normal(0,5)"
    no_mle_reason = "the data are separated"
    is_log_concave = is_read_in_blocks = True

    def __init__(self, name: str, design: RegressionDesign | None = None) -> None:
        self.name = name
        self.link, self.loglik, self.description = _REGRESSIONS[name]
        self.support = COUNTS if self.link == glm.POISSON else BINARY
        super().__init__(design)

    def with_design(self, design: RegressionDesign) -> Self:
        return type(self)(self.name, design)

    def draw_responses(self, eta: Array, theta0: Array, rng: np.random.Generator) -> Array:
        if self.link == glm.PROBIT:
            return rng.standard_normal(eta.shape) < eta
        if self.link == glm.LOGIT:
            return rng.random(eta.shape) * (1 + np.exp(-eta.clip(-700))) < 1
        return draw_poisson(rng, compute_count_means(eta, theta0))

    def build_sample_generator(
        self, n: int, simulate: Simulator, store_sum_squares: bool
    ) -> DatasetGenerator:
        """Beyond `MAX_TENSOR_DIMENSION`, the likelihood reads the design only in blocks."""
        if self.dim <= MAX_TENSOR_DIMENSION or n * len(self.columns) <= MAX_DATASET_VALUES:
            return super().build_sample_generator(n, simulate, store_sum_squares)
        if n > MAX_REGENERATED_SIZE:
            problem = f"every observation is simulated, so the limit is {MAX_REGENERATED_SIZE:,}"
            raise InputError("n", n, problem)
        return DatasetGenerator(n, 1, simulate, self.dim)

    def build_likelihood(self, observations: Array) -> GLMLikelihood:
        offsets, weights = self.design.offsets, self.design.weights
        return GLMLikelihood(observations, self.link, offsets=offsets, weights=weights)

    def choose_start(self, data: Array, theta0: Array | None) -> Array | None:
        """For observed data, return the null model, whose linear predictor is constant."""
        if theta0 is not None:
            return super().choose_start(data, theta0)
        return np.array([self.fit_null_model(rows, self.link == glm.POISSON) for rows in data])

    def compute_information(self, batch: PosteriorBatch, theta: Array) -> Array:
        if self.link != glm.PROBIT:  # under a canonical link, the Hessian is free of the response
            return batch.compute_observed_information(theta)
        assert isinstance(batch.likelihood, GLMLikelihood)
        return batch.compute_observed_information(
            theta, replace(batch.likelihood, link=glm.PROBIT_EXPECTED)
        )


for _name in _REGRESSIONS:
    MODELS.register(GeneralizedLinearModel(_name))
