"""Convergence diagnostics of many chains, for the first and second moments of each coordinate."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...core.typing import Array, Row

BATCH_COUNT = 8  # batch means of each chain; the chain length must be a multiple of this


class ChainDiagnostics(NamedTuple):
    """The least effective sample size and the largest split R-hat; 0 and inf if undefined."""

    min_ess: float
    max_rhat: float

    def to_row(self) -> Row:
        """Return the entry `reference` of a result's settings."""
        return {"method": "hmc", **self._asdict()}

    def __str__(self) -> str:
        return f"min_ess {self.min_ess:,.0f}, max_rhat {self.max_rhat:.3f}"


def compute_diagnostics(chain_groups: Iterable[Array]) -> ChainDiagnostics:
    """Diagnose x and x², given arrays (chain, iteration, coordinate) of roughly centered x.

    The effective sample size comes from batch means about the mean of all chains. An R-hat near 1
    implies that a batch is much longer than the autocorrelation time, as that estimate requires.
    """
    batch_moments, length = [], 0
    for chains in chain_groups:
        count, length, dim = chains.shape
        x = chains.reshape(count * BATCH_COUNT, -1, dim)
        squares = x * x
        batch_moments.append([power.mean(axis=1) for power in (x, squares, squares * squares)])
    first, second, fourth = np.concatenate(batch_moments, axis=1, dtype=float)
    means, squares = np.hstack([first, second]), np.hstack([second, fourth])
    variance = squares.mean(axis=0) - means.mean(axis=0) ** 2
    ess = len(means) * variance / means.var(axis=0, ddof=1)
    half_means = means.reshape(-1, BATCH_COUNT // 2, means.shape[1]).mean(axis=1)
    within = (squares.mean(axis=0) - (half_means**2).mean(axis=0)) / (1 - 2 / length)
    rhat = np.sqrt(1 - 2 / length + half_means.var(axis=0, ddof=1) / within)
    return ChainDiagnostics(float(np.fmax(ess.min(), 0.0)), float(np.fmin(rhat.max(), np.inf)))
