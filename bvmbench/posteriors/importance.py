"""A view of a `PosteriorBatch` that is integrated on stratified nodes, with no tensor."""

from dataclasses import replace

import numpy as np

from ..core.caching import cached_property
from ..core.typing import Array, FloatOrArray
from ..distributions import Distribution
from ..kernels.dtypes import SUBRULE_COUNT
from ..likelihoods.linear_predictor import LinearPredictorLikelihood
from ..numerics.cubature.antithetic import AntitheticNodes, evaluate_both_signs
from ..numerics.cubature.proposals import compute_standard_error
from ..numerics.cubature.stratified import StratifiedDensity
from .long_tails import has_long_marginal_tail
from .numerical import EXACT_DENSITY, NumericalPosterior, RefinementState
from .remainder_surrogate import RemainderSurrogate, build_cubic_form
from .third_derivative import ThirdDerivative

_MIN_EFFECTIVE_FRACTION = 0.08  # of the nodes; a smaller one makes the standard errors unreliable


class ImportancePosterior(NumericalPosterior):
    """The proposal is always the Laplace approximation; `is_degenerate` says where it fails.

    A view of one regression data set uses a `RemainderSurrogate`, unless `refinement_state` selects
    the exact density.
    """

    uses_tensors = False
    surrogate = None
    _last_sums: tuple[Array, Array] | None = None

    def set_state(self, state: RefinementState) -> None:
        """Refine in place, so that the approximations that were built from the view stay valid."""
        self.refinement_state, self._last_sums = state, None
        for name in ("cubature_density", "_subject_densities", "weighted_samples", "is_degenerate"):
            vars(self).pop(name, None)

    def select_datasets(self, indices: Array, level: int) -> "ImportancePosterior":
        state = self.refinement_state._replace(level=level)
        view = ImportancePosterior(
            self.batch, self.dataset_indices[indices], state, self._proposals
        )
        if len(indices) == len(self.dataset_indices) == 1:
            view._remainder, view.mean_shift = self._remainder, self.mean_shift
        return view

    @cached_property
    def _remainder(self) -> RemainderSurrogate | None:
        is_regression = isinstance(self.batch.likelihood, LinearPredictorLikelihood)
        if len(self.dataset_indices) > 1 or not is_regression or self.mode_status.any():
            return None
        return RemainderSurrogate(self.batch, self.dataset_indices[0])

    @property
    def active_surrogate(self) -> RemainderSurrogate | None:
        return None if self.refinement_state.surrogate_index == EXACT_DENSITY else self._remainder

    @property
    def tv_error_estimate(self) -> FloatOrArray:
        error = self.active_surrogate.tv_error_estimate if self.active_surrogate else self.rounding
        return error + self.batch.offset_error[self.dataset_indices]

    @property
    def rounding(self) -> FloatOrArray:  # type: ignore[override]
        if self.active_surrogate:
            return 0.0
        return 2e-16 * abs(self.batch.log_density_at_center[self.dataset_indices])

    def _sum_remainders(self, h: Array) -> Array:
        """The log density and the cubic form share one pass over the data for the same array."""
        assert self._remainder
        if self._last_sums is None or self._last_sums[0] is not h:
            self._last_sums = h, self._remainder.remainders.sum_terms(h[0])
        return self._last_sums[1]

    def evaluate_pairs(self, h: Array) -> Array:
        if not self.active_surrogate:
            return evaluate_both_signs(self.evaluate_tail_log_density, h)
        return self.active_surrogate.combine_terms(h[0], self._sum_remainders(h))[None]

    def evaluate_log_density(self, h: Array) -> Array:
        if not (surrogate := self.active_surrogate):
            return self.evaluate_tail_log_density(h)
        return surrogate.combine_terms(h[0], surrogate.remainders.sum_terms(h[0]))[:1]

    def evaluate_tail_log_density(self, h: Array, fallback: object = None) -> Array:
        return self.batch.evaluate_exact_log_density(self.dataset_indices, h)

    def evaluate_gradient(self, h: Array) -> Array:
        """Return the log density's gradients (R, p, K) at the offsets `h` (R, p, K)."""
        return self.batch.evaluate_gradient(self.dataset_indices, h)

    @cached_property
    def third_derivative(self) -> ThirdDerivative:
        exact = self.batch.build_third_derivative(self.dataset_indices, self.mode, True)

        def evaluate_form(h: Array) -> Array | None:
            return 6 * self._sum_remainders(h)[:1] if self.active_surrogate else None

        return replace(exact, evaluate_fast_form=evaluate_form)

    @cached_property
    def third_derivative_at_theta0(self) -> ThirdDerivative:
        exact = self.batch.build_third_derivative(
            self.dataset_indices, self.theta0[None].repeat(len(self.center), axis=0), False
        )
        if not self.active_surrogate:
            return exact
        return replace(exact, evaluate_fast_form=build_cubic_form(exact, self.tolerance))

    @cached_property
    def mean_shift(self) -> Array:
        """The mean (R, p) to first order, in the coordinates of the Laplace approximation."""
        if self._remainder:
            return self._remainder.mean_shift[None]
        return (self.third_derivative.trace[:, None] @ self._choose_proposal().factor)[:, 0] / 2

    def _evaluate_nodes(self, nodes: AntitheticNodes) -> Array:
        return nodes.evaluate_once(self.evaluate_pairs)

    @cached_property
    def cubature_density(self) -> StratifiedDensity:
        return StratifiedDensity(
            self.evaluate_log_density,
            self.center,
            self._choose_proposal(),
            self.status,
            self.batch.datasets.rotation_normals[self.dataset_indices],
            self.refinement_state.level,
            self.evaluate_tail_log_density,
            (self.prior.low, self.prior.high),
            evaluate_pairs=self._evaluate_nodes,
            mean_shift=self.mean_shift,
            evaluate_gradient=self.evaluate_gradient,
        )

    @cached_property
    def _subject_densities(self) -> dict[Distribution, StratifiedDensity]:
        return {}

    def build_subject_density(self, distribution: Distribution) -> StratifiedDensity:
        """The density is cached, since all of its marginals come from one set of nodes."""
        if distribution not in self._subject_densities:
            joint = self.cubature_density
            density = distribution.to_stratified_density(
                joint.origin, joint.rotation_normals, joint.level
            )
            self._subject_densities[distribution] = replace(density, mean_shift=self.mean_shift)
        return self._subject_densities[distribution]

    @cached_property
    def _may_miss_mass(self) -> Array:
        has_tail = [has_long_marginal_tail(self.batch, row) for row in self.dataset_indices]
        return self.batch.is_irregular[self.dataset_indices] | np.array(has_tail)

    @cached_property
    def is_degenerate(self) -> Array:
        """Whether (R,) the nodes may miss mass, or a few of them carry most of the weight."""
        if self._may_miss_mass.all():
            return self._may_miss_mass
        masses = self.cubature_density.weighted_nodes.masses
        effective_fraction = 1 / (masses * masses).sum(axis=1) / masses.shape[1]
        return self._may_miss_mass | ~(effective_fraction > _MIN_EFFECTIVE_FRACTION)

    def _estimate_moments(self) -> tuple[Array, Array, Array]:
        density, whitening, estimates = self.cubature_density, self.cubature_density.whitening, []
        for part in range(SUBRULE_COUNT):
            mean, covariance = density.compute_moments(part)
            excess = whitening @ covariance @ whitening.mT - np.eye(self.batch.dim)
            estimates.append(np.dstack([whitening @ mean[:, :, None], excess / 2]))
        error = np.linalg.norm(compute_standard_error(np.array(estimates), axis=0), axis=(1, 2))
        scale = np.linalg.norm(np.mean(estimates, axis=0), axis=(1, 2))
        is_accurate = (error <= 3 * self.tolerance * scale + 1e-13) & ~self.is_degenerate
        return *density.compute_moments(), is_accurate
