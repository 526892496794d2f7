"""Metrics of the concentration around θ₀: tail mass, contraction radius and likelihood ratio."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.status import Estimate
from ..core.typing import Array, FloatOrArray
from ..kernels.univariate import summaries
from ..posteriors.discrete import FinitePosterior
from .base import METRICS, ConvergenceKind, Estimator, Metric
from .density_pair import DensityPair
from .radius import Radius


@dataclass(frozen=True)
class TailOdds(Estimator):
    """One column: the log-odds of lying outside the ball with `radius` around θ₀."""

    radius: Radius | None  # None for a discrete parameter
    uses_joint_density = True

    def compute_estimate(self, pair: DensityPair) -> Estimate:
        assert self.radius is not None
        return pair.estimate_tail_odds(self.radius(pair.posterior.n))

    def compute_discrete_estimate(self, posterior: FinitePosterior) -> Estimate:
        return posterior.estimate_tail_odds(0.0, None)

    def get_interpolation_tolerance(self, columns: Array, scale: float) -> Array:
        return 5e-11 * (1 + abs(columns))

    def get_error_scale(self, columns: Array, scale: Array, n: FloatOrArray) -> Array:
        return 2 + abs(columns) / 2

    def propagate_density_error(self, columns: Array, scale: Array, tv_error: Array) -> Array:
        return 30 * tv_error


@dataclass(frozen=True)
class MaxLogRatio(TailOdds):
    """One column: the largest log-likelihood ratio of another candidate to the true one."""

    def compute_discrete_estimate(self, posterior: FinitePosterior) -> Estimate:
        return posterior.compute_max_log_ratio()


@dataclass(frozen=True)
class Contraction(Estimator):
    """One column: the radius of the smallest ball around θ₀ with the mass `level`."""

    level: float

    def compute_estimate(self, pair: DensityPair) -> Estimate:
        density = pair.subject_density
        radius = density.estimate_summary(summaries.CONTRACTION, pair.theta0, self.level)
        return Estimate(radius.columns[:1], radius.status, radius.error * radius.columns[0])

    def get_interpolation_tolerance(self, columns: Array, scale: float) -> Array:
        return 2e-10 * columns

    def propagate_density_error(self, columns: Array, scale: Array, tv_error: Array) -> Array:
        return tv_error * scale / np.sqrt(1 - self.level)


def _to_log_probability(log_odds: Array) -> Array:
    return np.minimum(log_odds, 0.0) - np.log1p(np.exp(-abs(log_odds)))


def _to_probability(log_odds: Array) -> Array:
    with np.errstate(over="ignore"):  # NumPy's vectorized exp is faster than SciPy's expit
        return 1.0 / (1.0 + np.exp(-log_odds))


def _register_mass(name: ConvergenceKind, description: str, convert: Callable[..., Array]) -> None:
    metric = Metric(
        name,
        description,
        lambda options: TailOdds(options.radius),
        lambda columns, theta0: convert(columns[0]),
        convergence_kind=name,
        uses="radius",
        needs_theta0=True,
        floor=lambda tv_error, scale: 1e-290,
        continuous_parameter=None,
        is_joint=True,
    )
    METRICS.register(metric)


_register_mass("tail", "mass farther than the radius from theta0", _to_probability)
_register_mass("log-tail", "logarithm of tail", _to_log_probability)
_register_mass("ball", "mass within the radius of theta0", lambda odds: _to_probability(-odds))
METRICS.register(
    Metric(
        "contraction",
        "smallest radius around theta0 that contains the level's mass",
        lambda options: Contraction(options.get_level()),
        uses="level",
        needs_theta0=True,
        expected_slope=lambda tv_slope, scale_slope: scale_slope,
        is_joint=True,
    )
)
METRICS.register(
    Metric(
        "log-ratio",
        "log of the largest likelihood ratio of another candidate to the truth (finite only)",
        lambda _: MaxLogRatio(None),
        convergence_kind="none",
        needs_theta0=True,
        continuous_parameter=False,
    )
)
