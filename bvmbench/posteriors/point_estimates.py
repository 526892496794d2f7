"""The posterior mode and the MLE of a batch of numerical posteriors."""

from dataclasses import dataclass, replace

import numpy as np

from ..backends.cpu import CPU, Backend
from ..core.caching import cached_property
from ..core.status import Status
from ..core.typing import Array, Theta
from ..generators.base import DatasetBatch
from ..generators.misspecified import MisspecifiedProcess
from ..likelihoods.dispersion import DispersionLikelihood
from ..likelihoods.glm import GLMLikelihood
from ..likelihoods.linear import LinearLikelihood
from ..likelihoods.linear_predictor import LinearPredictorLikelihood
from ..likelihoods.negative_binomial import NegativeBinomialLikelihood
from ..numerics.linalg import MIN_MATRIX_DIMENSION, triangularize_factor
from ..numerics.newton import OptimizeResult
from ..priors.joint import JointPrior
from . import mode_search
from .inexact_newton import choose_step_tolerance, maximize_inexactly
from .initial_points import search_coordinates, search_data_scales
from .mode_search import LocalModes, SearchBudget, SecondaryModes
from .model_protocols import LikelihoodModel
from .objective import LogPosteriorObjective
from .recession import find_recession, has_nonintegrable_tail

_MAX_SMALL_SAMPLE_SIZE = 32
_MAX_OFFSET_ERROR = 1e-5  # standard deviations
_MAX_PREDICTOR_SD = 1e3  # a converged search with a larger value may be a separated regression
_MAX_RELATIVE_SIZE_SD = 100.0


def mask_rows(tensor: Array, is_missing: Array) -> Array:
    """Return `tensor` (R, …) with NaN in the rows where `is_missing`."""
    return np.where(is_missing.reshape(-1, *[1] * (tensor.ndim - 1)), np.nan, tensor)


def get_mode_status(mode: OptimizeResult, on_boundary: Array, known: Array | None = None) -> Array:
    """Return the `known` statuses, completed by MODE_ON_BOUNDARY and MODE_ON_KINK."""
    status = Status.MODE_ON_BOUNDARY.assign_where(on_boundary, known)
    return Status.MODE_ON_KINK.assign_where(mode.on_kink, status)


@dataclass(eq=False, repr=False)
class PointEstimates:
    """The mode and the MLE of each data set, with a status where there is none."""

    model: LikelihoodModel
    n: Array  # the sample size, with the shape () or (R,)
    datasets: DatasetBatch
    true_theta: Theta
    prior: JointPrior
    truth: MisspecifiedProcess | None
    tolerance: float
    backend: Backend = CPU

    def __post_init__(self) -> None:
        self.theta0, self._min_n = np.array(self.true_theta, float, ndmin=1), float(np.min(self.n))
        likelihood = self.model.build_likelihood(self.datasets.observations)
        self.likelihood = replace(likelihood, backend=self.backend)
        self.dataset_indices, self.dim = np.arange(len(self.datasets)), len(self.prior.low)
        self.is_observed = self.datasets.is_observed
        self._find_modes()

    def _create_objective(self, prior: JointPrior) -> LogPosteriorObjective:
        """Built-in simulators draw standard normal covariates, which need no preconditioning."""
        objective = LogPosteriorObjective(self.likelihood, prior)
        is_standardized = not self.is_observed and self.truth is None
        return objective if is_standardized else objective.precondition_design()

    def _choose_start(
        self, objective: LogPosteriorObjective, rows: Array, theta0: Array | None = None
    ) -> Array:
        data = self.likelihood.data
        start = self.model.choose_start(data if len(rows) == len(data) else data[rows], theta0)
        if start is None:
            return search_coordinates(objective.select_subsample(256), rows)
        return objective.prior.move_inside_bounds(start)

    def _maximize_inexactly(self, prior: JointPrior, start: Array) -> OptimizeResult | None:
        """Return None unless the data are those of a large built-in regression, simulated."""
        is_standardized = not self.is_observed and self.truth is None and prior.is_normal
        if self.dim < MIN_MATRIX_DIMENSION or not is_standardized:
            return None
        if not isinstance(self.likelihood, LinearPredictorLikelihood):
            return None
        step_tolerance = choose_step_tolerance(self.dim, self._min_n, self.tolerance)
        return maximize_inexactly(self.likelihood, prior, start, step_tolerance)

    def _choose_budget(self, prior: JointPrior) -> SearchBudget:
        """Simulated searches start at theta0, which is a poor start only at small n or `truth`."""
        if self.model.is_log_concave:
            is_thorough = self.is_observed or self.dim == 1
            return SearchBudget(
                observation_count=1024 if self.is_observed else 128,
                response_count=int(is_thorough),
                use_perturbations=is_thorough or not prior.has_only_families,
            )
        if isinstance(self.likelihood, DispersionLikelihood):
            use_profile = self.is_observed or isinstance(self.likelihood, LinearLikelihood)
            return SearchBudget(
                observation_count=1024 if self.is_observed else 128,
                use_perturbations=not (use_profile and prior.is_log_concave),
                use_profile=use_profile,
            )
        if self.is_observed:
            return SearchBudget(
                observation_count=1024,
                response_count=256,
                use_covariates=True,
                dense_point_count=8192 // self.dim,
                subset_count=96,
            )
        if self._min_n <= _MAX_SMALL_SAMPLE_SIZE or self.truth is not None:
            has_covariates = len(self.model.columns) > 1
            return SearchBudget(response_count=16, subset_count=32 if has_covariates else 0)
        return SearchBudget(response_count=8 if self.dim == 1 else 0)

    def _search_globally(
        self, objective: LogPosteriorObjective, rows: Array, mode: OptimizeResult
    ) -> LocalModes:
        budget = self._choose_budget(objective.prior)
        if not objective.prior.has_unbounded_support:
            mode = objective.maximize(rows, mode.theta, with_jacobian=True)
        return mode_search.find_local_modes(objective, rows, mode, self._min_n, budget)

    def _detect_recession(
        self, prior: JointPrior, mode: OptimizeResult, with_jacobian: bool
    ) -> Array:
        """Test the data sets whose search failed, or may have converged because of rounding."""
        needs_test, recedes = ~mode.converged, np.zeros(len(self.dataset_indices), bool)
        is_regression = isinstance(self.likelihood, GLMLikelihood)
        has_link = is_regression or isinstance(self.likelihood, NegativeBinomialLikelihood)
        if has_link and prior.is_flat_by_parameter.any():
            # Simulated covariates are exchangeable, so a few observations show their scale.
            design = self.likelihood.data[:, :-1, : None if self.is_observed else 8]
            factor = mode.factor[:, : design.shape[1]]
            needs_test |= abs(factor.mT @ design).max(axis=(1, 2)) > _MAX_PREDICTOR_SD
        if isinstance(self.likelihood, NegativeBinomialLikelihood):
            # Without overdispersion, the gradient in size rounds to 0 on the way to infinity.
            size_sd = np.linalg.norm(mode.factor[:, -1], axis=1)
            needs_test |= size_sd > _MAX_RELATIVE_SIZE_SD * mode.theta[:, -1]
        if len(rows := np.flatnonzero(needs_test)):
            objective = LogPosteriorObjective(self.likelihood, prior)
            recedes[rows] = find_recession(
                objective, rows, mode.theta[rows], with_jacobian, mode.value[rows]
            )
            # A search can end where rounding hides the direction, so the start is tested too.
            if len(rows := rows[~recedes[rows]]) and not is_regression:
                start = self._choose_start(objective, rows)
                recedes[rows] = find_recession(
                    objective, rows, start, with_jacobian, mode.value[rows]
                )
        return recedes

    def _find_modes(self) -> None:
        """Set `center`, `factor`, `whitening`, `secondary_modes`, `status` and `mode_status`."""
        objective, rows = self._create_objective(self.prior), self.dataset_indices
        start = self._choose_start(objective, rows, None if self.is_observed else self.theta0)
        inexact = self._maximize_inexactly(self.prior, start)
        mode, on_boundary = (
            (inexact, np.zeros(len(rows), bool)) if inexact else objective.find_center(rows, start)
        )
        self.has_laplace_factor = mode.converged & bool(inexact)  # needs no second Hessian
        if inexact and len(failed := np.flatnonzero(~mode.converged)):
            mode.set_rows(failed, objective.maximize(failed, start[failed]))
        if not self.is_observed and len(failed := np.flatnonzero(~mode.converged)):
            start[failed] = self._choose_start(objective, failed)
            retry, on_boundary[failed] = objective.find_center(failed, start[failed])
            mode.set_rows(failed, retry)
        self.secondary_modes = SecondaryModes.create_empty(len(rows))
        if not (self.model.is_log_concave and self.prior.is_log_concave):
            modes = self._search_globally(objective, rows, mode)
            self.secondary_modes = mode_search.summarize_secondary_modes(
                objective, modes, self._min_n
            )
            # Starting from the maximum in the unconstrained coordinates, test the bound again.
            moved = np.flatnonzero((modes.best != rows) | (on_boundary & self.is_observed))
            best_theta = modes.results.theta[modes.best[moved]]
            highest, on_boundary[moved] = objective.find_center(moved, best_theta)
            mode.set_rows(moved, highest)
        is_improper = self._detect_recession(self.prior, mode, with_jacobian=True)
        if self.is_observed and not self.model.is_log_concave:
            is_improper |= has_nonintegrable_tail(objective, rows, mode.theta)
        status = Status.IMPROPER_POSTERIOR.assign_where(is_improper)
        status = Status.NOT_A_NUMBER.assign_where(mode.value == -np.inf, status)
        status = Status.SEARCH_FAILED.assign_where(~mode.converged, status)
        self.mode_status = get_mode_status(mode, on_boundary, status)
        self.center = np.where(status[:, None], start, mode.theta)
        factor = np.where(status[:, None, None], np.eye(self.dim), mode.factor)
        self.factor, self.whitening = triangularize_factor(factor)
        # Rounding an offset to doubles moves a point by this many standard deviations.
        pivots = np.diagonal(self.factor, axis1=1, axis2=2) / np.linalg.norm(self.factor, axis=2)
        self.offset_error = 1e-16 * (1 / pivots.min(axis=1) - 1)
        is_singular = self.offset_error > _MAX_OFFSET_ERROR
        status = Status.NOT_POSITIVE_DEFINITE.assign_where(is_singular, status)
        self.status = Status.SEVERAL_MODES.assign_where(self.secondary_modes.are_distant, status)

    @cached_property
    def _mle_and_status(self) -> tuple[Array, Array]:
        prior, rows = self.model.flat_prior, self.dataset_indices
        objective = self._create_objective(prior)
        inexact = self._maximize_inexactly(prior, self.center)
        result = inexact or objective.maximize(rows, self.center)
        if inexact and len(failed := np.flatnonzero(~result.converged)):
            result.set_rows(failed, objective.maximize(failed, self.center[failed]))
        if self.is_observed and not result.converged.all():
            retry = objective.maximize(rows, self._choose_start(objective, rows))
            is_better = retry.converged | (retry.value > result.value + 1e-6)
            result.set_rows(is_better, retry.select_rows(is_better))
        if self.is_observed and not self.model.is_log_concave:
            for row in np.flatnonzero(~result.converged).tolist():
                starts = search_data_scales(objective.select_subsample(256), row)
                retry = objective.maximize(np.full(len(starts), row), starts)
                if retry.value[best := retry.value.argmax()] > result.value[row] + 1e-6:
                    result.set_rows(np.array([row]), retry.select_rows(np.array([best])))
        rows = np.flatnonzero(self.secondary_modes.exist | self.is_observed)
        if len(rows) and not self.model.is_log_concave:
            modes = self._search_globally(objective, rows, result.select_rows(rows))
            highest = objective.maximize(rows, modes.results.theta[modes.best])
            is_higher = highest.converged & (highest.value > result.value[rows] + 1e-6)
            result.set_rows(rows[is_higher], highest.select_rows(is_higher))
        theta, on_boundary = result.theta, np.zeros(len(self.center), bool)
        for bound in (prior.low, prior.high):
            is_reached = abs(theta - bound) < 1e-9 * abs(self.center - bound)
            is_reached &= ~result.converged[:, None]
            theta = np.where(is_reached, bound, theta)
            on_boundary |= is_reached.any(axis=1)
        result = result._replace(converged=result.converged | on_boundary)
        status = Status.NO_MLE.assign_where(self._detect_recession(prior, result, False))
        status = Status.SEARCH_FAILED.assign_where(~result.converged, status)
        theta = mask_rows(theta, status != 0)
        status = Status.MLE_ON_BOUNDARY.assign_where(on_boundary, status)
        return theta, Status.MODE_ON_KINK.assign_where(result.on_kink, status)

    @property
    def mle(self) -> Array:
        return self._mle_and_status[0]

    @property
    def mle_status(self) -> Array:
        return self._mle_and_status[1]
