"""`DensityPair`: a posterior and a subject, each in the form in which it is integrated."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from ..backends import CPU, Backend
from ..core.caching import cached_property
from ..core.status import Estimate
from ..core.typing import Array, FloatOrArray, MarginalIndices
from ..distributions import Distribution
from ..distributions.base import tabulate_with_template
from ..kernels.dtypes import SUBRULE_COUNT
from ..kernels.univariate import summaries
from ..numerics.cubature.density import CubatureDensity
from ..numerics.cubature.rules import MAX_TABLE_LEVEL
from ..numerics.cubature.trapezoid import TrapezoidDensities
from ..numerics.quadrature.density_batch import UnivariateDensityBatch, create_empty_records
from ..posteriors.importance import ImportancePosterior
from ..posteriors.numerical import NumericalPosterior
from ..posteriors.univariate import ClosedFormPosterior

PosteriorView = ClosedFormPosterior | NumericalPosterior
IntegrableDensity = UnivariateDensityBatch | CubatureDensity
Univariate = TypeVar("Univariate", bound=UnivariateDensityBatch)

_TRAPEZOID_CELL_COUNTS = {2: 2**13, 3: 2**17}  # by level, for a likelihood with kinks


@dataclass(eq=False)
class DensityPair:
    """The densities of R data sets in the measured coordinates.

    Attributes
    ----------
    approximation : Distribution or None
        The subject of the metric; None selects the posterior itself.
    theta0 : float or ndarray
        The true parameter in the measured coordinates.
    needs_posterior, moment_power
        Those of the `Estimator`.
    subrule_index : int
        The subrule with which a numerical marginal integrates the other parameters out.
    """

    posterior: PosteriorView
    approximation: Distribution | None
    marginal_indices: MarginalIndices
    theta0: Any
    needs_posterior: bool
    moment_power: int
    backend: Backend
    subrule_index: int = 0

    @property
    def parameter_indices(self) -> list[int]:
        return list(self.marginal_indices or range(self.posterior.center.shape[1]))

    @property
    def _level(self) -> int:
        if isinstance(self.posterior, ClosedFormPosterior):
            return MAX_TABLE_LEVEL
        return self.posterior.refinement_state.level

    @property
    def _joint_density(self) -> CubatureDensity:
        assert isinstance(self.posterior, NumericalPosterior)
        return self.posterior.cubature_density

    @property
    def _uses_trapezoid_rule(self) -> bool:
        """Whether the subject is a one-parameter posterior with a kink at each observation."""
        if self.approximation is not None or isinstance(self.posterior, ClosedFormPosterior):
            return False
        batch = self.posterior.batch
        is_kinked = batch.dim == 1 and batch.has_likelihood_kinks
        return is_kinked and self._level in _TRAPEZOID_CELL_COUNTS

    def _bind_backend(self, densities: Univariate) -> Univariate:
        return densities if self.backend is CPU else replace(densities, backend=self.backend)

    def _marginalize_density(self, density: CubatureDensity) -> CubatureDensity:
        if self.marginal_indices is None:
            return density
        return density.marginalize_subrule(self.marginal_indices, self.subrule_index)

    def _to_cubature(
        self, distribution: Distribution, indices: list[int] | slice
    ) -> CubatureDensity:
        """Return `distribution`, of the parameters `indices`, with the posterior's origin."""
        joint = self._joint_density
        if isinstance(self.posterior, ImportancePosterior) and distribution.dim == joint.dim:
            return self.posterior.build_subject_density(distribution)
        origin = joint.origin[:, indices]
        return distribution.to_cubature_density(origin, joint.rotation_normals, self._level)

    @cached_property
    def closed_subject(self) -> Distribution | None:
        """The approximation in the measured coordinates, if that needs no integration."""
        if self.approximation is None or self.marginal_indices is None:
            return self.approximation
        return self.approximation.get_closed_marginal(self.parameter_indices)

    @cached_property
    def posterior_density(self) -> IntegrableDensity:
        if isinstance(self.posterior, ClosedFormPosterior):
            return self._bind_backend(self.posterior.densities)
        density = self._marginalize_density(self._joint_density)
        if density.dim > 1:
            return density
        return self._bind_backend(density.tabulate_density(self.moment_power))

    @cached_property
    def subject_density(self) -> IntegrableDensity | TrapezoidDensities:
        if self._uses_trapezoid_rule:
            table = self._joint_density.tabulate_density(self.moment_power)
            return TrapezoidDensities(table, _TRAPEZOID_CELL_COUNTS[self._level])
        if self.approximation is None:
            return self.posterior_density
        closed, indices = self.closed_subject, self.parameter_indices
        if closed and len(indices) > 1:
            return self._to_cubature(closed, indices)
        if closed:
            template, power = self._get_template(), self.moment_power
            return self._bind_backend(closed.to_density_batch(template, self._level, power))
        density = self._marginalize_density(self._to_cubature(self.approximation, slice(None)))
        if density.dim > 1:
            return density
        return tabulate_with_template(density, self._get_template(), self.moment_power)

    def _get_template(self) -> UnivariateDensityBatch:
        """Return the batch whose origin and range the table of a univariate subject takes."""
        if self.needs_posterior or self.marginal_indices is None:
            assert isinstance(self.posterior_density, UnivariateDensityBatch)
            return self.posterior_density
        records = create_empty_records(self.posterior.center[:, self.marginal_indices[0]])
        return UnivariateDensityBatch(records, self.posterior.status)

    def estimate_distance(self, metric_code: int) -> Estimate:
        subject: Any = self.subject_density  # of the same class as `posterior_density`
        return self.posterior_density.estimate_distance(metric_code, subject)

    def estimate_tail_odds(self, radius: FloatOrArray) -> Estimate:
        """Return the log-odds that the subject lies farther than `radius` from `theta0`."""
        is_closed = self.closed_subject or isinstance(self.posterior, ClosedFormPosterior)
        if is_closed or self._uses_trapezoid_rule:
            if isinstance(density := self.subject_density, TrapezoidDensities):
                return density.estimate_summary(summaries.TAIL_ODDS, self.theta0, float(radius))
            return density.estimate_tail_odds(self.theta0, radius)
        # A numerical marginal is inaccurate in the far tails, so the joint density is used.
        subject = self.approximation
        joint = self._to_cubature(subject, slice(None)) if subject else self._joint_density
        return joint.estimate_tail_odds(self.posterior.theta0, radius, self.parameter_indices)

    def estimate_table_error(self) -> FloatOrArray:
        """Return the total-variation error of the tabulated densities that were used."""
        densities = [vars(self).get("subject_density")]
        densities += [self.posterior_density] if self.needs_posterior else []
        return sum((getattr(density, "tv_error_estimate", 0.0) for density in densities), 0.0)

    def split_subrules(self) -> list["DensityPair"]:
        """Return a pair for each subrule if a marginal is numerical, and otherwise this pair."""
        if self.marginal_indices is None or (self.closed_subject and not self.needs_posterior):
            return [self]
        # A `StratifiedDensity` has one more marginal, which is fitted to all nodes.
        count = SUBRULE_COUNT + isinstance(self.posterior, ImportancePosterior)
        pairs = [replace(self, subrule_index=index) for index in range(count)]
        for pair in pairs:
            pair.closed_subject = self.closed_subject
        return pairs

    def compute_posterior_scale(self) -> Array:
        """Return the posterior's approximate standard deviation in the measured coordinates."""
        if isinstance(self.posterior, ClosedFormPosterior):
            return self.posterior.densities.records["scale"]
        scale = np.linalg.norm(self.posterior.factor[:, self.parameter_indices], axis=(1, 2))
        batch, rows = self.posterior.batch, self.posterior.dataset_indices
        if batch.dim > 1:
            return scale
        # An error in a secondary mode's mass moves the mean in proportion to its distance.
        distances = abs(batch.secondary_modes.locations[rows] - self.posterior.center)
        return np.fmax.reduce(np.column_stack([scale, distances / 2]), axis=1)
