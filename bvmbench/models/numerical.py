"""The base class of models whose posterior has no closed form.

Shapes use R data sets, p parameters and n observations.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ..core.caching import cached_property
from ..core.errors import InputError
from ..core.fingerprints import compute_fingerprint
from ..core.protocols import SupportsPointwiseScores
from ..core.typing import Array, Theta
from ..core.user_code import translate_user_errors
from ..generators.base import (
    DatasetBatch,
    DatasetGenerator,
    Datasets,
    Simulator,
    choose_block_size,
    draw_rotation_normals,
)
from ..likelihoods.base import Likelihood
from ..likelihoods.expression import ExpressionLikelihood
from ..posteriors.batch import PosteriorBatch
from ..priors.joint import JointPrior, build_flat_prior
from .base import PosteriorConfig, StatisticalModel


class NumericalModel(StatisticalModel):
    """A model whose posteriors are found by optimization and cubature.

    A subclass defines `parameters`, `simulate_datasets`, and either `loglik` or `build_likelihood`.
    One from outside this package is fingerprinted and probed like a `bvmbench.Model`.

    Attributes
    ----------
    is_log_concave : bool
        Whether every likelihood is log-concave, so that a search for other modes can be skipped.
    """

    is_log_concave = False
    default_sizes = "50:1e5"
    default_replicates = 500
    statistic = "data"

    def build_likelihood(self, observations: Array) -> Likelihood:
        """Return the log-likelihoods of `observations` (R, column, n)."""
        return ExpressionLikelihood(observations, self.summand)

    def get_likelihood_type(self) -> type:
        return type(self.build_likelihood(np.ones((1, len(self.columns), 2))))

    def choose_start(self, data: Array, theta0: Array | None) -> Array | None:
        """Return the initial point (R, p) of each mode search, from the likelihood's `data`.

        `theta0` is the true value of simulated data, and None for observed data. A result of None
        selects the general search over values derived from the data.
        """
        return None if theta0 is None else np.tile(theta0, (len(data), 1))

    @cached_property
    def flat_prior(self) -> JointPrior:
        return build_flat_prior(self.parameters, *self.bounds)

    @property
    def is_user_defined(self) -> bool:
        return not type(self).__module__.startswith(f"{__package__}.")

    @property
    def fingerprint(self) -> str | None:
        definition = self.loglik, self.parameters, self.columns, self
        return compute_fingerprint(*definition) if self.is_user_defined else None

    def compute_scores(self, theta: Array, observations: Array) -> Array:
        if self.has_expression:
            return super().compute_scores(theta, observations)
        likelihood = self.build_likelihood(observations[None])
        if not isinstance(likelihood, SupportsPointwiseScores):
            problem = "sandwich needs a loglik expression or Likelihood.compute_pointwise_scores"
            raise InputError("model", self.name, problem)
        return likelihood.compute_pointwise_scores(theta, 0)

    def compute_probe_matrices(
        self, points: Sequence[Array], observations: Array, max_count: int
    ) -> list[Array]:
        """Return each log-likelihood value as a 1 × 1 matrix, since scores may be unavailable."""
        likelihood = self.build_likelihood(observations[None, :, :max_count].copy())
        values = likelihood.evaluate_log_density(
            np.column_stack(points)[None], np.zeros(1, np.intp)
        )
        return list(values.reshape(-1, 1, 1))

    def validate_definition(self, theta0: Theta) -> None:
        if not self.is_user_defined:
            return
        theta, expected_shape = np.atleast_1d(theta0), (2, len(self.columns), 100)
        with translate_user_errors("model", self.name):
            observations = self.simulate_datasets(theta, np.random.default_rng(0), 2, 100)
            if np.shape(observations) != expected_shape:
                problem = f"returned the shape {np.shape(observations)}, not {expected_shape}"
                raise InputError("simulate_datasets", None, problem)
            if not np.isfinite(self.compute_probe_matrices([theta], observations[0], 100)).all():
                raise InputError("build_likelihood", None, "is not finite at theta0")

    def compute_information(self, batch: PosteriorBatch, theta: Array) -> Array:
        """Return n I(θ) (R, p, p) at `theta` (R, p), in the whitened coordinates of `batch`.

        The default is the observed information, which is exact if the Hessian is not random.
        """
        return batch.compute_observed_information(theta)

    def get_public_data(self, observations: Array) -> Array | dict[str, Array]:
        """Return `posterior.data`: shape (R, n), or with covariates a dictionary of such arrays."""
        columns = dict(zip(self.columns, observations.swapaxes(0, 1), strict=True))
        return columns if len(columns) > 1 else observations[:, 0]

    def get_public_statistic(self, data: Array) -> Array:
        """Return `posterior.statistic`, from the likelihood's `data`."""
        raise InputError("posterior.statistic", None, f"{self.name} has none; use posterior.data")

    def get_generator(self, n: int, theta0: Theta) -> DatasetGenerator:
        simulate = partial(self.simulate_datasets, np.atleast_1d(theta0))
        return self.build_sample_generator(n, simulate, False)

    def build_sample_generator(
        self, n: int, simulate: Simulator, store_sum_squares: bool
    ) -> DatasetGenerator:
        max_block_size = min(2048 // self.dim**2 * 2, 2**22 // self.dim**4)
        block_size = choose_block_size(n, len(self.columns), max_block_size)
        return DatasetGenerator(n, block_size, simulate, self.dim)

    def build_posterior(self, n: Array, data: Datasets, config: PosteriorConfig) -> PosteriorBatch:
        prior, truth, backend = config.prior, config.truth, config.backend
        assert isinstance(data, DatasetBatch) and isinstance(prior, JointPrior)
        return PosteriorBatch(self, n, data, config.theta0, prior, truth, config.tolerance, backend)

    def compute_statistic(self, observations: Array) -> DatasetBatch:
        rotation_normals = draw_rotation_normals(np.random.default_rng(0), 1, self.dim)
        return DatasetBatch(observations[None], rotation_normals, is_observed=True)

    def estimate_posterior_scale(self, n: int, theta0: Theta) -> float:
        return float(np.max(np.abs(theta0)) or 1.0) / math.sqrt(n)
