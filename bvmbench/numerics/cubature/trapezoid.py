"""Summaries of one-dimensional densities with many kinks, which polynomial pieces cannot fit."""

import numpy as np

from ...core.status import Estimate, Status, mask_invalid
from ...core.typing import Array, FloatOrArray
from ...kernels.univariate import summaries
from ..quadrature.tabulation import TabulatedDensityBatch


class _Grid:
    """One density of the unconstrained coordinate, at the points `x` with the given `offsets`."""

    def __init__(self, x: Array, offsets: Array, densities: Array) -> None:
        masses, weights = np.diff(x) * (densities[1:] + densities[:-1]), np.gradient(x) * densities
        self.offsets, masses = offsets, masses / masses.sum()
        self.weights = weights / weights.sum()
        self.cdf = np.append(0.0, masses.cumsum())
        self.survival = np.append(masses[::-1].cumsum()[::-1], 0.0)

    def compute_tail(self, center: float, radius: FloatOrArray) -> Array:
        below = np.interp(center - radius, self.offsets, self.cdf)
        return below + np.interp(center + radius, self.offsets, self.survival)

    def compute_summary(self, code: int, center: float, level: float) -> tuple[list[float], float]:
        """Return two values in offsets, and the scale to which their error is relative.

        `level` is a probability, or the radius for `TAIL_ODDS`.
        """
        if code == summaries.MOMENTS:
            mean = self.weights @ self.offsets
            sd = np.sqrt(self.weights @ (self.offsets - mean) ** 2)
            return [mean, sd], sd / 2
        if code == summaries.TAIL_ODDS:
            tail = self.compute_tail(center, level)
            return [float(np.log(tail) - np.log1p(-tail))] * 2, 1.0
        if code == summaries.CONTRACTION:
            radii = np.sort(abs(self.offsets - center))
            radius = np.interp(level, 1 - self.compute_tail(center, radii), radii)
            return [radius] * 2, radius
        below = (1 - level) / 2 if code == summaries.EQUAL_TAILS else self._find_shortest(level)
        lower, upper = np.interp([below, below + level], self.cdf, self.offsets)
        return [lower, upper], upper - lower

    def _find_shortest(self, level: float) -> float:
        """Return the mass below the shortest interval, whose bounds have equal densities."""
        below = self.cdf[self.cdf < 1 - level]
        bounds = np.interp([below, below + level], self.cdf, self.offsets)
        densities = np.interp(bounds, self.offsets, self.weights / np.gradient(self.offsets))
        best = np.argmin(bounds[1] - bounds[0])
        window = slice(max(best - 8, 0), best + 9)
        return float(np.interp(0.0, (densities[0] - densities[1])[window], below[window]))


class TrapezoidDensities:
    """The trapezoid rule on `cell_count` cells, spaced like the pieces of `table`.

    The error of a summary is its change when the cells are doubled in width. That change can vanish
    by chance, so a quarter of the next doubling's change, which has the same order, also bounds it.
    """

    def __init__(self, table: TabulatedDensityBatch, cell_count: int) -> None:
        self.univariate_density = density = table.univariate_density
        self.status, self.tv_error_estimate = table.status, table.truncated_mass
        logs = density.evaluate_unconstrained(x := table.subdivide_pieces(cell_count))
        values = np.exp(logs - logs.max(axis=1, keepdims=True))
        self._grids = np.stack([x, density.transform[:, None].to_offsets(x), values], axis=1)

    def estimate_summary(self, code: int, theta0: float = 0.0, setting: float = 0.0) -> Estimate:
        """Return the columns of `UnivariateDensityBatch.estimate_summary`."""
        centers = self.univariate_density.to_offset(theta0)
        results = np.empty((len(centers), 3))
        for row, grid in enumerate(self._grids):
            (values, scale), (half, _), (quarter, _) = (
                _Grid(*grid[:, ::k]).compute_summary(code, centers[row], setting) for k in (1, 2, 4)
            )
            change = np.abs([np.subtract(values, half), np.subtract(half, quarter) / 4]).max()
            results[row] = *values, change / scale
        first, second, error = results.T
        origin, columns = -self.univariate_density.to_offset(0.0), [first]
        if code == summaries.MOMENTS:
            columns = [origin + first, second**2, first, first]
        elif code in (summaries.EQUAL_TAILS, summaries.HIGHEST_DENSITY):
            columns = [origin + first, origin + second, first, second]
        status = Status.UNCONVERGED.assign_where(~np.isfinite(results).all(axis=1), self.status)
        return Estimate(mask_invalid(np.array(columns), status), status, error)
