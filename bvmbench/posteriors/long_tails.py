"""Detects a tail along one coordinate that nodes around the Laplace approximation would miss."""

import numpy as np

from .batch import PosteriorBatch

_DISTANCE = 5.0  # in standard deviations, where a Gaussian's log density is −12.5
_MAX_LOG_DENSITY = -6.0  # relative to the mode


def has_long_marginal_tail(batch: PosteriorBatch, row: int) -> bool:
    """Test the density of the data set `row` on both sides of each coordinate's regression line.

    Such a tail has few nodes or none, so neither the weights nor the standard errors reveal it.
    Simulated designs have no rare columns, so there only a heavy-tailed prior can cause one.
    """
    if batch.prior.is_log_concave and not batch.is_observed:
        return False
    factor = batch.factor[row]
    steps = _DISTANCE * factor @ factor.T / np.linalg.norm(factor, axis=1)
    logs = batch.evaluate_exact_log_density(np.array([row]), np.hstack([steps, -steps])[None])
    return bool(logs.max() > _MAX_LOG_DENSITY)
