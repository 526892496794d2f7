"""A model defined by a user's expression, simulator and optional Fisher information.

`theta` has shape (p,) and `observations` have shape (column, n), unless stated otherwise.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..core.caching import cached_property
from ..core.errors import InputError
from ..core.fingerprints import compute_fingerprint
from ..core.typing import Array, Theta
from ..core.user_code import translate_user_errors
from ..distributions.supports import Support
from ..expressions.summation import SummedExpression
from ..expressions.taylor import derive_taylor_coefficient
from ..numerics.linalg import cholesky, transform_tensor
from ..numerics.polynomials import get_monomial_basis
from ..posteriors.batch import PosteriorBatch
from .base import InformationConsumer, StatisticalModel
from .fisher_information import (
    compute_mean_curvature,
    estimate_relative_error,
    integrate_information,
)
from .numerical import NumericalModel
from .user_simulator import LARGE_SAMPLE_SIZE, UserSimulator, wrap_user_simulator

DEFAULT_NAME = "model"
MAX_PARAMETERS = 12
_VALIDATION_SAMPLE_SIZE = 200_000
_DIFFERENCE_SAMPLE_SIZE = 20_000  # for the change in the information between θ₀ and θ
_MAX_SCORE_Z = 5.5  # a correct model exceeds this z-score with probability 4e-8


class UserModel(NumericalModel):
    """The typed form of `bvmbench.Model`, which documents the arguments."""

    def __init__(
        self,
        name: str,
        ranges: Mapping[str, Support],
        columns: tuple[str, ...],
        support: Support | None,
        loglik: str,
        simulate: UserSimulator | None,
        information: Callable[..., ArrayLike] | None,
    ) -> None:
        self.name, self.parameters, self.ranges = name, tuple(ranges), tuple(ranges.values())
        self.columns, self.support, self.loglik = columns, support, loglik
        self._simulate, self._information = simulate, information
        self._information_cache: dict[tuple[float, ...], tuple[Array, float]] = {}
        self.default_replicates = 1000 if self.dim <= 2 else 300 if self.dim <= 4 else 50

    @property
    def is_user_defined(self) -> bool:
        return True

    @property
    def fingerprint(self) -> str:
        declarations = self.loglik, self.parameters, self.ranges, self.columns, self.support
        return compute_fingerprint(*declarations, self._simulate, self._information)

    def compute_probe_matrices(
        self, points: Sequence[Array], observations: Array, max_count: int
    ) -> list[Array]:
        """Return the score products, then the result of any `information` function at θ₀."""
        matrices = StatisticalModel.compute_probe_matrices(self, points, observations, max_count)
        if self._information:
            matrices.append(self._call_information(points[0], observations))
        return matrices

    def simulate_datasets(
        self, theta0: Array, rng: np.random.Generator, count: int, n: int
    ) -> Array:
        if self._simulate is None:
            raise InputError("model", self.name, "needs a function simulate(rng, n, ...)")
        draw = _bind_parameters(self._simulate, self._to_keywords(theta0))
        return wrap_user_simulator(self, "model", self.name, draw)(rng, count, n)

    def _to_keywords(self, theta: Array) -> dict[str, float]:
        return dict(zip(self.parameters, theta.tolist(), strict=True))

    def _draw_seeded_sample(self, theta: Array, n: int) -> Array:
        return self.simulate_datasets(theta, np.random.default_rng(0), 1, n)[0]

    @cached_property
    def _log_density(self) -> SummedExpression:
        """`summand` with the terms that are constant in θ."""
        return SummedExpression(self.build_expression(), self.parameters, self.columns, True)

    @cached_property
    def _is_hessian_free_of_response(self) -> bool:
        basis, expression = get_monomial_basis(self.dim, 2), self.build_expression()
        return all(
            "x" not in derive_taylor_coefficient(expression, self.parameters, tuple(powers)).symbols
            for powers in basis.powers[basis.degrees == 2].tolist()
        )

    @property
    def _is_information_simulated(self) -> bool:
        return not (self._information or self._is_hessian_free_of_response or self.support)

    def get_data_requirement_error(self, approximation: InformationConsumer) -> str | None:
        can_simulate = self._simulate and len(self.columns) == 1
        if approximation.needs_information and self._is_information_simulated and not can_simulate:
            return "needs the Fisher information; give the model support= or information="
        return None

    @np.errstate(all="ignore")
    def validate_definition(self, theta0: Theta) -> None:
        theta = np.atleast_1d(theta0)
        sample = self._draw_seeded_sample(theta, _VALIDATION_SAMPLE_SIZE)
        problem = self._find_density_error(theta, sample) or self._find_hessian_error(theta, sample)
        if problem:
            raise InputError("model", self.name, problem)

    def _find_density_error(self, theta: Array, sample: Array) -> str | None:
        """Check that the density is finite and normalized, and that the mean score is 0."""
        series = self._log_density.compute_pointwise_series(theta[:, None], sample, 1)
        if not (is_finite := np.isfinite(series).all(axis=0)).all():
            x = sample[-1, ~is_finite][0]
            return f"at theta0, loglik is not finite for the simulated x = {x:g}"
        if self.support:
            mass, _ = integrate_information(self._log_density, self.support, theta, sample[:, :200])
            if not abs(mass - 1) < 1e-5:
                result = (
                    "is not integrable" if np.isnan(mass) else f"integrates to {mass:.6g}, not 1,"
                )
                return f"exp(loglik) {result} over the support; keep every term of the density"
        scores = series[get_monomial_basis(self.dim, 1).get_tensor_indices(1)]
        for name, score in zip(self.parameters, scores, strict=True):
            if abs(score.mean()) > _MAX_SCORE_Z * score.std() / np.sqrt(len(score)):
                problem = f"at theta0 the score for {name} averages {score.mean():.3g}, not 0"
                return f"{problem}: simulate and loglik describe different distributions"
        return None

    def _find_hessian_error(self, theta: Array, sample: Array) -> str | None:
        """Check that the mean curvature is positive definite and agrees with `information`."""
        curvature = compute_mean_curvature(self, theta, sample)
        if np.isnan(cholesky(curvature[None])[0]).any():
            problem = "loglik has no curvature at theta0 in some direction"
            return f"{problem}: loglik is not smooth, or a parameter is not identified"
        if self._information:
            ratio = np.linalg.solve(curvature, self._call_information(theta, sample))
            tolerance = 8 * estimate_relative_error(self, theta, sample) + 1e-6
            if abs(np.linalg.eigvals(ratio - np.eye(self.dim))).max() > tolerance:
                return "information differs from the mean curvature of loglik at theta0"
        return None

    def _call_information(self, theta: Array, observations: Array) -> Array:
        assert self._information
        covariates = dict(zip(self.columns[:-1], observations, strict=False))
        with translate_user_errors("model", self.name):
            matrix = np.asarray(self._information(**self._to_keywords(theta), **covariates), float)
            if matrix.size != self.dim**2:
                problem = f"returned the shape {matrix.shape}, not ({self.dim}, {self.dim})"
                raise InputError("information", None, problem)
        return matrix.reshape(self.dim, self.dim)

    def _simulate_information(self, theta: Array) -> tuple[Array, float]:
        """Return I(θ) averaged over the covariates, and its relative standard error."""
        key = tuple(theta.tolist())
        if key not in self._information_cache:
            sample = self._draw_seeded_sample(theta, LARGE_SAMPLE_SIZE // len(self.columns))
            error = estimate_relative_error(self, theta, sample)
            self._information_cache[key] = compute_mean_curvature(self, theta, sample), error
        return self._information_cache[key]

    def estimate_information_error(self, theta0: Theta) -> float:
        if not self._is_information_simulated:
            return 0.0
        return self._simulate_information(np.atleast_1d(theta0))[1]

    def _compute_unit_information(
        self, batch: PosteriorBatch, theta: Array, observations: Array
    ) -> Array:
        """Return I(θ) of one observation, for one data set of `batch`."""
        if self._information:
            return self._call_information(theta, observations)
        if self.support:
            return integrate_information(self._log_density, self.support, theta, observations)[1]
        if (theta == batch.theta0).all() or batch.is_observed:
            return self._simulate_information(theta)[0]
        # With common random numbers, the difference has far less variance than either term.
        at_theta, at_theta0 = (
            compute_mean_curvature(self, at, self._draw_seeded_sample(at, _DIFFERENCE_SAMPLE_SIZE))
            for at in (theta, batch.theta0)
        )
        return self._simulate_information(batch.theta0)[0] + at_theta - at_theta0

    def compute_information(self, batch: PosteriorBatch, theta: Array) -> Array:
        if self._is_hessian_free_of_response and not self._information:
            return batch.compute_observed_information(theta)
        observations = batch.datasets.observations
        if len(self.columns) == 1 and (theta == batch.theta0).all() and not batch.is_observed:
            # Without covariates, every data set has the same I(θ₀).
            theta, observations = theta[:1], self._draw_seeded_sample(theta[0], 1000)[None]
        pairs = zip(theta, observations, strict=True)
        total = batch.n * np.array([self._compute_unit_information(batch, *pair) for pair in pairs])
        return transform_tensor(np.broadcast_to(total, batch.factor.shape), batch.factor)


def _bind_parameters(simulate: UserSimulator, theta: dict[str, float]) -> UserSimulator:
    """Pass `theta` by keyword if `simulate` accepts those names, and otherwise by position."""
    try:
        inspect.signature(simulate).bind(None, 0, **theta)
    except TypeError:
        return lambda rng, n: simulate(rng, n, *theta.values())
    return partial(simulate, **theta)
