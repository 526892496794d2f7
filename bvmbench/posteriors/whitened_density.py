"""The posterior of one data set in the whitened coordinates of a sampler."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..core.typing import Array
from ..kernels import glm
from ..likelihoods.derivatives import evaluate_gradient
from ..likelihoods.glm import GLMLikelihood
from ..likelihoods.linear_predictor import LinearPredictorLikelihood
from ..numerics.cubature.proposals import Proposal
from .batch import PosteriorBatch

_CHECK_POINT_COUNT = 8
_MAX_GRADIENT_ERROR = 1e-4  # of single precision, relative to the norm of the gradient


def to_offsets(frame: Proposal, z: Array) -> tuple[Array, Array]:
    """Return the offsets (1, p, K) of `z` (K, p), and the log Jacobians (K,) of the transform."""
    x = frame.factor @ z.T.astype(float)
    x += frame.center[:, :, None]
    if frame.transform is None:
        return x, np.zeros(len(z))
    offsets, log_jacobians = frame.transform.transform_nodes(x)
    return offsets, log_jacobians[0]


class _SingleGradient:
    """The gradient in z of a regression's log-posterior, by single-precision matrix products.

    The design is whitened in double precision, so collinear covariates lose no digits.
    """

    def __init__(self, batch: PosteriorBatch, row: int, frame: Proposal) -> None:
        assert isinstance(batch.likelihood, LinearPredictorLikelihood)
        self._likelihood, self._row, self._prior = batch.likelihood, row, batch.prior
        self._origin, factor = batch.center[row] + frame.center[0], frame.factor[0]
        self._factor, self._prior_hessian = factor.astype(np.float32), None
        constant = np.zeros(len(factor))
        if batch.prior.is_normal:
            gradient, hessian = batch.prior.compute_gradient_and_hessian(tuple(self._origin))
            self._prior_hessian = (factor.T @ hessian @ factor).astype(np.float32)
            constant += gradient @ factor
        self._blocks = []
        for design, predictors, compute_scores in self._iter_blocks():
            whitened = (factor.T @ design).astype(np.float32)
            self._blocks.append((whitened, predictors.astype(np.float32), compute_scores))
        self._constant = constant.astype(np.float32)

    def _iter_blocks(self) -> Iterator[tuple[Array, Array, Callable[[Array], Array]]]:
        """Yield a design (p, m), its predictors at z = 0, and the map from predictors to scores."""
        likelihood, row, n = self._likelihood, self._row, self._likelihood.data.shape[2]
        is_logit = isinstance(likelihood, GLMLikelihood) and likelihood.link == glm.LOGIT
        for block, design in likelihood.iter_design_blocks(row):
            if not is_logit:
                yield design, self._origin @ design, partial(self._compute_scores, block)
                continue
            offsets = np.broadcast_to(likelihood.get_offsets(row), n)[block]
            weights = None if likelihood.weights is None else likelihood.weights[row, block]
            half_predictors = (self._origin @ design + offsets) / 2
            signs = (2 * likelihood.data[row, -1, block] - 1).astype(np.float32)
            yield design / 2, half_predictors, partial(_compute_logit_scores, signs, weights)

    def _compute_scores(self, block: slice | Array, eta: Array) -> Array:
        series = self._likelihood.compute_term_series(self._row, block, eta.astype(float), 1)
        return series[1].astype(np.float32)

    def __call__(self, z: Array) -> Array:
        if self._prior_hessian is None:
            theta = (self._factor @ z.T + self._origin[:, None])[None]
            slopes = evaluate_gradient(self._prior.density, theta, np.zeros(1, np.intp))[0]
            gradients = slopes.T.astype(np.float32) @ self._factor
        else:
            gradients = z @ self._prior_hessian
            gradients += self._constant
        for design, initial_predictors, compute_scores in self._blocks:
            predictors = z @ design
            predictors += initial_predictors
            gradients += compute_scores(predictors) @ design.T
        return gradients


def _compute_logit_scores(signs: Array, weights: Array | None, u: Array) -> Array:
    """Overwrite u = η/2 with the log-likelihood's derivative in u, w·(2y − 1 − tanh u)."""
    np.subtract(signs, np.tanh(u, out=u), out=u)
    return u if weights is None else np.multiply(u, weights, out=u, dtype=np.float32)


class WhitenedPosterior:
    """The `WhitenedDensity` of the data set `row`.

    Attributes
    ----------
    single_gradient : callable or None
        The single-precision gradient, if it exists and agrees with the double-precision one.
    """

    def __init__(self, batch: PosteriorBatch, row: int, frame: Proposal) -> None:
        self.frame, self._batch, self._rows = frame, batch, np.array([row])
        self._log_volume = np.linalg.slogdet(frame.factor[0])[1]
        self.single_gradient: _SingleGradient | None = None
        if isinstance(batch.likelihood, LinearPredictorLikelihood) and frame.transform is None:
            gradient = _SingleGradient(batch, row, frame)
            z = np.random.default_rng(0).standard_normal((_CHECK_POINT_COUNT, batch.dim), "f")
            exact = self.evaluate_gradient(z)
            errors = np.linalg.norm(gradient(z) - exact, axis=1)
            if (errors <= _MAX_GRADIENT_ERROR * np.linalg.norm(exact, axis=1)).all():
                self.single_gradient = gradient

    def evaluate_log_density(self, z: Array) -> Array:
        h, log_jacobians = to_offsets(self.frame, z)
        logs = self._batch.evaluate_exact_log_density(self._rows, h)[0]
        return logs + log_jacobians + self._log_volume

    def evaluate_gradient(self, z: Array) -> Array:
        if self.single_gradient:
            return self.single_gradient(z)
        h, transform = to_offsets(self.frame, z)[0], self.frame.transform
        gradients = self._batch.evaluate_gradient(self._rows, h)[0].T
        if transform:
            a, b = transform.inverse_lower_distance, transform.inverse_upper_distance
            above, below = 1 + a * h[0].T, 1 - b * h[0].T  # dh/dx is their product
            gradients = gradients * above * below + a * below - b * above
        return (gradients @ self.frame.factor[0]).astype(np.float32)
