"""Parallel expectation propagation (EP), for likelihoods with a linear predictor η.

The site of an observation is exp(a·u − b·u²/2), where u is η minus its value at the mode.
`sites` has the shape (2, n), and holds a and b. An observation of frequency weight w has w
identical sites, so that the result equals that of the expanded data.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ..core.protocols import LogDensity, SupportsLinearPredictor
from ..core.status import Status
from ..core.typing import Array
from ..distributions import Gaussian
from ..likelihoods.derivatives import compute_taylor_series
from ..likelihoods.linear_predictor import LinearPredictorLikelihood
from ..models.base import StatisticalModel
from ..numerics.cubature.proposals import compute_softmax
from ..numerics.linalg import contract_vector, invert_positive_definite
from ..posteriors.base import Posterior
from ..posteriors.batch import PosteriorBatch
from ..posteriors.numerical import NumericalPosterior
from ..priors.base import Prior
from ..priors.joint import JointPrior
from .base import define_built_in
from .gaussian import build_whitened_gaussian

_MAX_SWEEPS = 400
_MAX_NODE_COUNT = 20_000
_VALUE_BATCH_SIZE = 1 << 20
_HERMITE_NODES, _HERMITE_WEIGHTS = hermegauss(12)


def _build_rule(scale: float) -> tuple[Array, Array]:
    """Return nodes and log-weights for N(0, 1) times a function with features of width 1/scale."""
    if scale < 0.25:
        return _HERMITE_NODES, np.log(_HERMITE_WEIGHTS)
    nodes = np.linspace(-13, 13, 1 + 2 * math.ceil(26 * max(scale, 1.0)))
    return nodes, -(nodes**2) / 2


def _compute_tilted_moments(
    density: LogDensity, counts: Array, eta_at_mode: Array, mean: Array, sd: Array, sites: Array
) -> Array:
    """Return the mean and variance (2, n) of (u − mean)/sd, with `density` replacing each site."""
    nodes, log_weights = _build_rule(sd.max())
    moments, batch_size = np.full((2, len(mean)), np.nan), _VALUE_BATCH_SIZE // len(nodes)
    if len(nodes) > _MAX_NODE_COUNT:
        return moments
    for rows in np.split(np.arange(len(mean)), range(batch_size, len(mean), batch_size)):
        u = mean[rows, None] + sd[rows, None] * nodes
        log_values = density.evaluate_log_density((eta_at_mode[rows, None] + u)[:, None], rows)
        log_values /= counts[rows, None]
        log_sites = u * (sites[0, rows, None] - sites[1, rows, None] * u / 2)
        weights = compute_softmax(log_values + log_weights - log_sites)[0]
        moments[0, rows] = tilted_mean = np.einsum("ik,k->i", weights, nodes)
        moments[1, rows] = np.einsum("ik,k->i", weights, nodes**2) - tilted_mean**2
    return moments


class _WhitenedDesign:
    """Products with the design (p, n) of one data set, in the coordinates z of the batch.

    A large simulated design is read in blocks. It is well conditioned, so its sums are whitened.
    """

    def __init__(self, batch: PosteriorBatch, row: int) -> None:
        likelihood, self._row, self._basis = batch.likelihood, row, batch.factor[row]
        self._likelihood, self._stored = likelihood, None
        assert isinstance(likelihood, SupportsLinearPredictor)
        if (
            batch.has_tensors
            or batch.is_observed
            or not isinstance(likelihood, LinearPredictorLikelihood)
        ):
            design = likelihood.get_design(row)
            self.eta_at_mode, self._stored = batch.mode[row] @ design, self._basis.T @ design
            self._basis = np.eye(batch.dim)
        else:
            self.eta_at_mode = np.hstack([batch.mode[row] @ x for _, x in self._iter_blocks()])

    def _iter_blocks(self) -> Iterable[tuple[slice | Array, Array]]:
        if self._stored is not None:
            return [(slice(None), self._stored)]
        assert isinstance(self._likelihood, LinearPredictorLikelihood)
        return self._likelihood.iter_design_blocks(self._row)

    def sum_sites(self, sites: Array) -> tuple[Array, Array]:
        """Return the gradient (p,) and the precision (p, p) of the sum of `sites` (2, n)."""
        gradient, precision = np.zeros(len(self._basis)), np.zeros(self._basis.shape)
        for block, design in self._iter_blocks():
            gradient += design @ sites[0, block]
            precision += (design * sites[1, block]) @ design.T
        return gradient @ self._basis, self._basis.T @ precision @ self._basis

    def project_gaussian(self, mean: Array, covariance: Array) -> Array:
        """Return the mean and the variance (2, n) of each u."""
        mean, covariance = self._basis @ mean, self._basis @ covariance @ self._basis.T
        blocks = (design for _, design in self._iter_blocks())
        return np.hstack([[mean @ x, np.einsum("sn,sn->n", covariance @ x, x)] for x in blocks])


def _run_ep(batch: PosteriorBatch, row: int) -> tuple[Array, Array]:
    """Return the whitened mean and covariance of one data set; NaN if EP does not converge.

    The initial sites are those of the Laplace approximation.
    """
    likelihood, prior = batch.likelihood, batch.prior.coefficients
    assert isinstance(likelihood, SupportsLinearPredictor)
    mode, factor, design = batch.mode[row], batch.factor[row], _WhitenedDesign(batch, row)
    eta_at_mode = design.eta_at_mode
    prior_gradient = factor.T @ (prior["precision"] * (prior["mean"] - mode))
    prior_precision = factor.T @ (prior["precision"][:, None] * factor)
    density = likelihood.build_predictor_density(row)
    series = compute_taylor_series(density, eta_at_mode[:, None], np.arange(len(eta_at_mode)), 2)[0]
    counts = np.broadcast_to(likelihood.get_weights(row), eta_at_mode.shape)
    sites = (series[:, 1:] * [1, -2]).T / counts
    mean, covariance = np.full(len(mode), np.inf), np.eye(len(mode))
    damping, previous_change = 1.0, np.inf
    for _ in range(_MAX_SWEEPS):
        old_mean, old_covariance = mean, covariance
        gradient, precision = design.sum_sites(counts * sites)
        covariance = invert_positive_definite((prior_precision + precision)[None])[0]
        mean = covariance @ (prior_gradient + gradient)
        change = math.hypot(*(mean - old_mean), np.linalg.norm(covariance - old_covariance) / 2)
        if np.isnan(covariance).any():
            break
        if change <= damping * batch.tolerance / 100 * np.linalg.norm(mean) + 1e-10:
            return mean, covariance
        damping = max(damping * 0.6, 0.1) if change > 0.9 * previous_change else damping
        previous_change, (u_mean, u_variance) = change, design.project_gaussian(mean, covariance)
        u_sd = np.sqrt(u_variance) + 1e-100
        shift, variance = _compute_tilted_moments(density, counts, eta_at_mode, u_mean, u_sd, sites)
        b_update = (1 / variance - 1) / u_sd**2
        sites += damping * np.array([b_update * u_mean + shift / (variance * u_sd), b_update])
    return mean * np.nan, covariance * np.nan


def _check_prior(model: StatisticalModel, prior: Prior) -> str | None:
    is_normal = isinstance(prior, JointPrior) and prior.is_normal
    return None if is_normal else f"requires a normal or flat prior; got {prior.text}"


@define_built_in(
    "ep", slope=-0.5, required_capabilities=(SupportsLinearPredictor,), check_support=_check_prior
)
def build_ep(posterior: Posterior) -> Gaussian:
    """Expectation propagation, for the regressions."""
    assert isinstance(posterior, NumericalPosterior)
    results = [_run_ep(posterior.batch, row) for row in posterior.dataset_indices]
    mean, covariance = map(np.array, zip(*results, strict=True))
    gaussian = build_whitened_gaussian(
        posterior, covariance, contract_vector(posterior.factor, mean)
    )
    is_unconverged = np.isnan(mean[:, 0]) & (posterior.mode_status == 0)
    return gaussian.with_status(Status.UNCONVERGED.assign_where(is_unconverged))
