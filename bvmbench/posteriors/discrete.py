"""Posteriors over a finite set of candidate distributions."""

from dataclasses import dataclass

import numpy as np

from ..core.status import Estimate, Status
from ..core.typing import Array, FloatOrArray


def _create_estimate(values: Array) -> Estimate:
    return Estimate(values[None], Status.IMPROPER_POSTERIOR.assign_where(np.isnan(values)))


@dataclass(frozen=True)
class FinitePosterior:
    """R posteriors over the candidates, which `mle` and `mode` number from 1."""

    n: FloatOrArray
    log_ratios: Array  # (candidate, R): log-likelihood ratios to the true candidate
    log_posterior: Array  # (candidate, R), unnormalized
    true_index: int
    is_closed_form = True

    @property
    def densities(self) -> "FinitePosterior":
        return self

    @property
    def mle(self) -> Array:
        return self.log_ratios.argmax(axis=0)[:, None] + 1.0

    @property
    def mode(self) -> Array:
        return self.log_posterior.argmax(axis=0)[:, None] + 1.0

    @np.errstate(invalid="ignore")
    def estimate_tail_odds(self, theta0: object, radius: object) -> Estimate:
        """Return the log-odds against the true candidate. The arguments have no effect."""
        log_tail = np.logaddexp.reduce(np.delete(self.log_posterior, self.true_index, axis=0))
        return _create_estimate(log_tail - self.log_posterior[self.true_index])

    def compute_max_log_ratio(self) -> Estimate:
        """Return the largest log-likelihood ratio of a false candidate to the true one."""
        return _create_estimate(np.delete(self.log_ratios, self.true_index, axis=0).max(axis=0))
