"""The log-posterior of a batch of data sets, as an objective for Newton's method."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..core.typing import Array
from ..likelihoods.base import Likelihood, RegressionLikelihood
from ..likelihoods.design_matrix import is_ill_conditioned, whiten_design
from ..numerics.linalg import contract_vector
from ..numerics.newton import MAX_STEPS, OptimizeResult, QuadraticExpansion, maximize_newton
from ..numerics.transforms import UnconstrainingTransform
from ..priors.joint import JointPrior
from .smoothing import choose_widths, expand_smoothed, maximize_nonsmooth


@dataclass(frozen=True)
class LogPosteriorObjective:
    """`weight` × log-likelihood + log-prior. `rows` are indices of data sets.

    With a `basis` (R, p, p), `likelihood` is a function of u, where theta = basis @ u. All methods
    still take and return values of theta.
    """

    likelihood: Likelihood
    prior: JointPrior
    weight: float = 1.0
    basis: Array | None = None

    def precondition_design(self) -> Self:
        """Return the same objective, with ill-conditioned regression designs whitened."""
        data, prior = self.likelihood.data, self.prior
        is_regression = isinstance(self.likelihood, RegressionLikelihood)
        if not (is_regression and len(rows := np.flatnonzero(is_ill_conditioned(data[:, :-1])))):
            return self
        data, basis = data.copy(), np.tile(np.eye(len(prior.low)), (len(data), 1, 1))
        width = data.shape[1] - 1  # a dispersion parameter may follow the coefficients
        is_free = np.isinf(prior.low) & np.isinf(prior.high)
        for row in rows:
            data[row, :-1], basis[row, :width, :width] = whiten_design(
                data[row, :-1], prior.precisions[:width], is_free[:width]
            )
        return replace(self, likelihood=replace(self.likelihood, data=data), basis=basis)

    def select_subsample(self, size: int) -> Self:
        """Return an additive objective on at most `size` observations, the same in every call.

        The observations are random, since a fixed stride can miss a cluster of periodic data.
        """
        data = self.likelihood.data
        if data.shape[2] <= size or not self.likelihood.is_additive:
            return self
        indices = np.random.default_rng(0).choice(data.shape[2], size, replace=False)
        likelihood = self.likelihood.select_observations(indices)
        return replace(self, likelihood=likelihood, weight=self.weight * data.shape[2] / size)

    def create_transform(self, theta: Array) -> UnconstrainingTransform:
        """Return the unconstrained coordinates of the prior's support, centered on `theta`."""
        return UnconstrainingTransform.from_bounds(theta, self.prior.low, self.prior.high)

    def evaluate(self, rows: Array, theta: Array) -> Array:
        """Return the values (R, K) at `theta` (R, p, K); -inf outside the prior's support."""
        u = theta if self.basis is None else np.linalg.solve(self.basis[rows], theta)
        values = self.weight * self.likelihood.evaluate_log_density(u, rows)
        return np.fmax(values + self.prior.evaluate_log_density(theta), -np.inf)

    def maximize(
        self,
        rows: Array,
        start: Array,
        with_jacobian: bool = False,
        is_coarse: bool = False,
        max_steps: int = MAX_STEPS,
    ) -> OptimizeResult:
        """Find a local maximum from each row of `start` (R, p).

        `with_jacobian` selects the density of the unconstrained coordinates. With `is_coarse`,
        kinks stay smoothed.
        """
        prior, prior_rows = self.prior, np.zeros(len(rows), np.intp)
        basis = None if self.basis is None else self.basis[rows]
        likelihood_widths = choose_widths(self.likelihood, start, rows)
        prior_widths = choose_widths(prior.density, start, prior_rows)

        def run_newton(indices: Array, initial: Array, scale: float, steps: int) -> OptimizeResult:
            def expand_objective(u: Array, active: Array) -> QuadraticExpansion:
                batch = indices[active]
                theta = u if basis is None else contract_vector(basis[batch], u)
                widths = scale * prior_widths[batch]
                expansion = expand_smoothed(prior.density, theta, prior_rows[batch], widths)
                if basis is not None:
                    expansion = expansion.substitute_basis(basis[batch])
                widths = scale * likelihood_widths[batch]
                terms = expand_smoothed(self.likelihood, u, rows[batch], widths)
                return expansion.add_weighted(terms, self.weight)

            bounds = prior.low, prior.high
            return maximize_newton(expand_objective, initial, *bounds, with_jacobian, steps)

        if basis is not None:
            start = np.linalg.solve(basis, start[:, :, None])[:, :, 0]
        if likelihood_widths.size or prior_widths.size:
            result = maximize_nonsmooth(run_newton, start, is_coarse)
        else:
            result = run_newton(np.arange(len(rows)), start, 0.0, max_steps)
        if basis is None:
            return result
        theta = contract_vector(basis, result.theta)
        return result._replace(theta=theta, factor=basis @ result.factor)

    def find_center(self, rows: Array, start: Array) -> tuple[OptimizeResult, Array]:
        """Return the maxima, and where the mode is on a bound.

        For those rows, the result is the maximum in the unconstrained coordinates.
        """
        mode, on_boundary = self.maximize(rows, start), np.zeros(len(rows), bool)
        failed = np.flatnonzero(~mode.converged)
        if len(failed) and not self.prior.has_unbounded_support:
            interior = self.maximize(rows[failed], start[failed], with_jacobian=True)
            mode.set_rows(failed, interior)
            on_boundary[failed] = interior.converged
        return mode, on_boundary
