"""Poisson and negative binomial draws that remain accurate at very large means."""

import math

import numpy as np

from ..core.typing import Array

# NumPy's rejection test subtracts terms of size mean·log(mean). Its rounding error changes the
# variance by under 1e-6 up to this mean, by 0.4% at 1e13, and by 4% at 1e15.
MAX_NUMPY_POISSON_MEAN = 1e11


def _draw_large_poisson(rng: np.random.Generator, means: Array) -> Array:
    """Draw by the Cornish–Fisher expansion, whose distribution function has an O(1/mean) error."""
    z = rng.standard_normal(means.shape)
    return np.rint(means + (np.sqrt(means) * z + (z * z - 1) / 6))


def draw_poisson(rng: np.random.Generator, mean: float | Array, count: int | None = None) -> Array:
    """Draw counts, equal to `rng.poisson(mean, count)` if mean ≤ `MAX_NUMPY_POISSON_MEAN`."""
    counts = np.asarray(rng.poisson(mean, count))
    if np.max(mean, initial=0) > MAX_NUMPY_POISSON_MEAN:
        means = np.broadcast_to(mean, counts.shape)
        is_large = means > MAX_NUMPY_POISSON_MEAN
        # A child stream keeps a short block a prefix of a longer one.
        counts[is_large] = _draw_large_poisson(rng.spawn(1)[0], means[is_large])
    return counts


def draw_negative_binomial(
    rng: np.random.Generator, size: float, probability: float, count: int
) -> Array:
    """Draw like `rng.negative_binomial`: a Poisson count with a gamma-distributed mean."""
    scale = (1 - probability) / probability
    if scale * (size + 5 * math.sqrt(size)) <= MAX_NUMPY_POISSON_MEAN:
        return rng.negative_binomial(size, probability, count)
    return draw_poisson(rng.spawn(1)[0], rng.gamma(size, scale, count))
