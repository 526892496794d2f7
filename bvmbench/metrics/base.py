"""`Metric`, the `Estimator` that computes its underlying quantity, and the metric registry."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..core.fingerprints import compute_fingerprint
from ..core.registry import Registry
from ..core.status import Estimate
from ..core.typing import Array, FloatOrArray, Theta
from ..numerics.cubature.grid_densities import GridPair
from ..posteriors.discrete import FinitePosterior
from .density_pair import DensityPair
from .radius import Radius
from .weighted_samples import SamplePair

# How the means over n are analyzed: as a power law, as a power law of the gap to a nominal value,
# as a probability with a limit, or not at all.
ConvergenceKind = Literal["power", "gap", "tail", "ball", "log-tail", "none"]


class Estimator(ABC):
    """Computes a quantity that is smooth in the data, as C columns for R data sets.

    Subclasses are frozen dataclasses, so that metrics with equal estimators share one computation.
    `columns` has the shape (C, R), and `scale` is the posterior's standard deviation.

    Attributes
    ----------
    needs_posterior : bool
        Whether the posterior's density is integrated together with that of an approximation.
    uses_joint_density : bool
        Whether a marginal quantity is computed from the joint density, without subrules.
    is_bounded : bool
        Whether the quantity is at most 1, so that `compare` also limits its absolute error.
    supports_grids : bool
        Whether `compute_grid_estimate` is implemented.
    supports_samples : bool
        Whether `compute_sample_estimate` is implemented.
    moment_power : int
        The power of the offset by which the quantity weights the tails.
    """

    needs_posterior = uses_joint_density = supports_samples = False

    @property
    def is_bounded(self) -> bool:
        return False

    @property
    def supports_grids(self) -> bool:
        return False

    @property
    def moment_power(self) -> int:
        return 0

    @abstractmethod
    def compute_estimate(self, pair: DensityPair) -> Estimate:
        """Return the columns, with their absolute integration error."""

    def compute_grid_estimate(self, pair: GridPair) -> tuple[Array, Array]:
        """Return the columns (C,) and their errors from the sampled marginals of one data set."""
        raise NotImplementedError(f"{type(self).__name__} does not support sampled marginals")

    def compute_sample_estimate(self, pair: SamplePair) -> Estimate:
        """Return the columns, with their errors, from weighted points of the joint densities."""
        raise NotImplementedError(f"{type(self).__name__} does not support weighted samples")

    def compute_discrete_estimate(self, posterior: FinitePosterior) -> Estimate:
        """Return the columns for a posterior on finitely many values."""
        raise NotImplementedError(f"{type(self).__name__} requires a continuous parameter")

    def get_interpolation_tolerance(self, columns: Array, scale: float) -> FloatOrArray:
        """Return the absolute error that interpolation in the sufficient statistic may add."""
        return 1e-8 * abs(columns)

    def get_error_scale(self, columns: Array, scale: Array, n: FloatOrArray) -> FloatOrArray:
        """Return the magnitude to which the relative `tolerance` of an integral refers."""
        return abs(columns)

    def propagate_density_error(self, columns: Array, scale: Array, tv_error: Array) -> Array:
        """Return the change of `columns` if a density changes by `tv_error` in total variation."""
        return tv_error


class MetricOptions(NamedTuple):
    radius: Radius | None
    level: float | None
    interval: str

    def get_level(self) -> float:
        """Return `level`, which is set for every metric that declares `uses="level"`."""
        assert self.level is not None
        return self.level


@dataclass(frozen=True)
class Metric:
    """A number for each data set, and what theory expects of its mean.

    Attributes
    ----------
    extract_value : callable
        Maps the estimator's columns (C, R) and θ₀ to the values (R,). By default, the first column.
    uses : {"radius", "level", None}
        The option over which the metric is swept.
    expected_slope : callable or None
        Maps the slopes in n of the approximation's TV and of the posterior's scale to the metric's.
    built_in_slopes : mapping
        The slope in n by name of a built-in approximation, where that of TV does not determine it.
    has_marginals : bool
        Whether the metric is defined for a subset of the parameters.
    floor : callable
        Maps a total-variation rounding error and the posterior's scale to the value that they
        produce where the metric is truly 0.
    is_joint : bool
        Whether the metric applies to several parameters at once.
    nominal : callable or None
        Maps the credible level to the nominal mean of an indicator.
    undefined_value : float or None
        The value of an undefined replicate; None leaves such replicates out of the mean.
    steps : callable or None
        Like `extract_value`, a step function whose jumps an exact expectation must resolve.
    continuous_parameter : bool or None
        The kind of parameter that the model must have; None accepts both.
    has_envelope : bool
        Whether the logarithmic envelope of the skew theorems bounds the metric.
    ceiling : float or None
        The maximum of a bounded distance.
    required_capabilities : tuple of type
        The protocols of the likelihood that the estimator needs, besides `LogDensity`.
    """

    name: str
    description: str
    create_estimator: Callable[[MetricOptions], Estimator]
    extract_value: Callable[[Array, Theta | Array], Array] = lambda columns, theta0: columns[0]
    convergence_kind: ConvergenceKind = "power"
    uses: Literal["radius", "level"] | None = None
    is_distance: bool = False
    needs_theta0: bool = False
    expected_slope: Callable[[float, float], float] | None = None
    floor: Callable[[float, float], float] = lambda tv_error, scale: 0.0
    is_joint: bool = False
    nominal: Callable[[float], float] | None = None
    undefined_value: float | None = None
    steps: Callable[[Array, Theta | Array], Array] | None = None
    continuous_parameter: bool | None = True
    has_envelope: bool = False
    ceiling: float | None = None
    required_capabilities: tuple[type, ...] = ()
    built_in_slopes: Mapping[str, float] = field(default_factory=dict, compare=False)
    has_marginals: bool = True

    @property
    def fingerprint(self) -> str | None:
        """The digest of a definition from outside the package, by which an edit is detected."""
        if str(self.create_estimator.__module__).startswith(f"{__package__}."):
            return None
        return compute_fingerprint(self.create_estimator, self.extract_value)

    @property
    def is_probability(self) -> bool:
        """Whether very rare replicates may carry the mean."""
        return self.convergence_kind in ("gap", "tail", "ball")


METRICS = Registry[Metric]()
