"""The normalizing constant of a sampled density, and the distances that need it.

Arrays of shape (G, K) hold K values from each of G independent groups of chains.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from ...core.typing import Array
from ...kernels.univariate.distances import HELLINGER, KL, TV
from ..cubature.grid_densities import compute_group_error

_MIN_OVERLAP_COUNT = 200.0  # draws in the overlap of the two densities
_MAX_NEWTON_STEPS = 100


class LogNormalizer(NamedTuple):
    """An estimate of log Z, and each group's first-order deviation (G,) from it; NaN on failure."""

    value: float
    deviations: Array

    @property
    def error(self) -> float:
        return float(compute_group_error(self.deviations))


def estimate_log_normalizer(target_log_ratios: Array, base_log_ratios: Array) -> LogNormalizer:
    """Solve the optimal bridge sampling equation for equal sample sizes.

    Both arguments are log(target/base) (G, K), at draws of the unnormalized target and at draws of
    the normalized base.
    """
    value = float(np.median(target_log_ratios))
    for _ in range(_MAX_NEWTON_STEPS):
        first = special.expit(value - target_log_ratios)
        second = special.expit(base_log_ratios - value)
        slope = (first * (1 - first)).mean() + (second * (1 - second)).mean()
        deviations = (second.mean(axis=1) - first.mean(axis=1)) / slope
        value += float(np.clip(step := deviations.mean(), -2.0, 2.0))
        if abs(step) < 1e-10 and slope * first.size > _MIN_OVERLAP_COUNT:
            return LogNormalizer(value, deviations)
        if not abs(step) >= 1e-10:
            break
    return LogNormalizer(math.nan, np.full(len(target_log_ratios), math.nan))


def estimate_distance(
    metric_code: int, log_ratios: Array, normalizer: LogNormalizer
) -> tuple[float, float]:
    """Return a distance from p to q and its error, given log(q/(Z·p)) (G, K) at draws of p.

    TV = E(1 − q/p)₊, H² = 1 − E√(q/p) and KL = −E log(q/p) hold whatever the mass of q where p
    has no draws, and the first two have a variance of at most 1.
    """
    log_ratios = log_ratios + normalizer.value
    if metric_code == TV:
        terms = -np.expm1(np.minimum(log_ratios, 0.0))
        slope = -((1 - terms) * (terms > 0)).mean()
    elif metric_code == HELLINGER:
        terms = -np.expm1(log_ratios / 2)
        slope = (terms.mean() - 1) / 2
    else:
        assert metric_code == KL
        terms, slope = -log_ratios, -1.0
    estimates = terms.mean(axis=1) + slope * normalizer.deviations
    value, error = float(np.maximum(estimates.mean(), 0.0)), float(compute_group_error(estimates))
    if value == math.inf:
        return value, 0.0
    if metric_code == KL:
        return value, error
    # An overlap that no draw has reached does not show in the spread of the groups.
    error = math.hypot(error, 1 / terms.size)
    if metric_code == TV:
        return value, error
    return math.sqrt(value), math.sqrt(value + error) - math.sqrt(value)
