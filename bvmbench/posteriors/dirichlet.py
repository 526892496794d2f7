"""Dirichlet posteriors, whose point estimates are formulas.

Their integrals use the general methods, so the closed forms remain an independent check of those.
"""

import numpy as np

from ..core.caching import cached_property
from ..core.status import Status
from ..core.typing import Array
from ..numerics.linalg import cholesky
from ..priors.dirichlet import DirichletPrior
from .batch import PosteriorBatch
from .mode_search import SecondaryModes


class DirichletBatch(PosteriorBatch):
    """The posteriors of multinomial counts under a `DirichletPrior`."""

    prior: DirichletPrior

    def __post_init__(self) -> None:
        super().__post_init__()
        self.degrees = []  # the density costs less than any Taylor surrogate

    def _find_modes(self) -> None:
        """The center is the mode, or the mean where the mode is on the boundary."""
        concentrations = self.likelihood.data[:, 0] + self.prior.concentration
        on_boundary = concentrations.min(axis=1) <= 1
        weights = concentrations - ~on_boundary[:, None]
        total = weights.sum(axis=1, keepdims=True)
        self.center = center = weights[:, :-1] / total
        covariance = (center / total)[:, :, None] * (np.eye(self.dim) - center[:, None])
        self.factor, self.whitening = cholesky(covariance)
        self.secondary_modes = SecondaryModes.create_empty(len(center))
        self.offset_error = np.zeros(len(center))
        self.has_laplace_factor = ~on_boundary
        self.status = Status.NOT_POSITIVE_DEFINITE.assign_where(np.isnan(self.factor[:, 0, 0]))
        self.mode_status = Status.MODE_ON_BOUNDARY.assign_where(on_boundary, self.status)

    def compute_exact_covariance(self, rows: Array) -> Array:
        """Return the posterior covariances (R, p, p) of the data sets `rows`."""
        concentrations = self.likelihood.data[rows, 0] + self.prior.concentration
        total = concentrations.sum(axis=1, keepdims=True)
        mean = concentrations[:, :-1] / total
        return (mean / (total + 1))[:, :, None] * (np.eye(self.dim) - mean[:, None])

    @cached_property
    def _mle_and_status(self) -> tuple[Array, Array]:
        counts = self.likelihood.data[:, 0]
        status = Status.MLE_ON_BOUNDARY.assign_where((counts == 0).any(axis=1))
        return counts[:, :-1] / counts.sum(axis=1, keepdims=True), status

    @cached_property
    def _distance_to_bound(self) -> Array:
        """From the center to the nearest face of the simplex, in standard deviations."""
        last = (1 - self.center.sum(axis=1)) / np.linalg.norm(self.factor.sum(axis=1), axis=1)
        return np.minimum(last, (self.center / np.linalg.norm(self.factor, axis=2)).min(axis=1))
