"""The support of an observation, and rules for summing or integrating over it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..core.typing import Array
from ..core.values import format_value


@dataclass(frozen=True)
class Support:
    """The interval (low, high), or [low, high) if `includes_low`, or the integers low to high."""

    low: float
    high: float
    is_discrete: bool = False
    includes_low: bool = False

    @property
    def description(self) -> str:
        """The constraint on a value, for error messages."""
        low, high = format_value(self.low), format_value(self.high)
        if self.is_discrete and (self.low, self.high) == (0, 1):
            return "0 or 1"
        if self.is_discrete:
            return f"integers from {low}" + f" to {high}" * (self.high < math.inf)
        bounds = [f"{'at least' if self.includes_low else 'above'} {low}"] * (self.low > -math.inf)
        return " and ".join(bounds + [f"below {high}"] * (self.high < math.inf)) or "finite"

    def contains_values(self, x: Array) -> Array:
        """Return whether each element of `x` is in the support."""
        if self.is_discrete:
            return (x >= self.low) & (x <= self.high) & (x == x.round())
        return ((x >= self.low) if self.includes_low else (x > self.low)) & (x < self.high)

    def _to_unconstrained(self, x: Array) -> Array:
        below = np.log(x - self.low) if self.low > -math.inf else 0.0
        above = np.log(self.high - x) if self.high < math.inf else 0.0
        return x if (self.low, self.high) == (-math.inf, math.inf) else np.subtract(below, above)

    def _from_unconstrained(self, u: Array) -> tuple[Array, Array]:
        """Return the inverse of `_to_unconstrained` at `u`, and its derivative."""
        if self.low > -math.inf and self.high < math.inf:
            fraction, width = special.expit(u), self.high - self.low
            return self.low + width * fraction, width * fraction * special.expit(-u)
        if self.low > -math.inf:
            return self.low + np.exp(u), np.exp(u)
        return (u, np.ones_like(u)) if self.high == np.inf else (self.high - np.exp(-u), np.exp(-u))

    def build_quadrature(self, centers: Array, sample: Array, level: int) -> tuple[Array, Array]:
        """Return nodes and weights (len(centers), K) around `centers`, on the scale of `sample`.

        A continuous support gets a double-exponential rule. Each `level` halves its step, and
        doubles the range of a discrete support's sum.
        """
        if self.is_discrete:
            radius = int((8 + 4 * sample.std()) * 2**level)
            count = int(min(2 * radius, self.high - self.low)) + 1
            starts = np.clip(centers.round() - radius, self.low, self.high - count + 1)
            return starts[:, None] + np.arange(count), np.ones((len(starts), count))
        step = 0.2 / 2**level
        t = step * np.arange(-(count := round((3.5 + 0.4 * level) / step)), count + 1)
        scale = np.subtract(*np.quantile(self._to_unconstrained(sample), [0.75, 0.25])) or 1.0
        u = self._to_unconstrained(centers)[:, None] + scale * np.sinh(1.5 * np.sinh(t / 1.5))
        x, slope = self._from_unconstrained(u)
        weights = slope * scale * np.cosh(1.5 * np.sinh(t / 1.5)) * np.cosh(t / 1.5) * step
        is_valid = self.contains_values(x) & np.isfinite(weights)
        return np.where(is_valid, x, centers[:, None]), np.where(is_valid, weights, 0.0)


REAL, POSITIVE = Support(-math.inf, math.inf), Support(0.0, math.inf)
NON_NEGATIVE = Support(0.0, math.inf, includes_low=True)
BINARY, COUNTS = Support(0.0, 1.0, True), Support(0.0, math.inf, True)
NAMED_RANGES = {"real": REAL, "positive": POSITIVE, "unit": Support(0.0, 1.0)}
NAMED_SUPPORTS = NAMED_RANGES | {"binary": BINARY, "counts": COUNTS, "count": COUNTS}
