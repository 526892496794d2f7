"""One-parameter posteriors given by LOG_DENSITY_COEFFICIENTS, which kernels integrate directly."""

import numpy as np

from ..core.caching import cached_property
from ..core.errors import InputError
from ..core.status import Estimate, Status, mask_invalid
from ..core.typing import Array
from ..kernels import dtypes
from ..kernels.univariate import summaries
from ..kernels.univariate.log_density import evaluate_log_posteriors
from ..kernels.univariate.modes import find_modes
from ..numerics.linalg import as_contiguous
from ..numerics.quadrature.density_batch import UnivariateDensityBatch
from ..priors.families import FamilyPrior, compute_derivatives, make_coefficients
from .base import Posterior
from .model_protocols import ClosedFormModel

_STATUS_BY_KERNEL_CODE = np.zeros(4, np.uint8)
_STATUS_BY_KERNEL_CODE[dtypes.IMPROPER] = Status.IMPROPER_POSTERIOR
_STATUS_BY_KERNEL_CODE[dtypes.UNRESOLVED] = Status.UNCONVERGED


def build_posterior_densities(likelihood: Array, prior: FamilyPrior) -> UnivariateDensityBatch:
    """Return the posteriors of `likelihood`, which holds R records of LOG_DENSITY_COEFFICIENTS."""
    rows = np.zeros(len(likelihood), dtypes.DENSITY)
    find_modes(likelihood, prior.coefficients, np.empty(1, dtypes.LOG_DENSITY_COEFFICIENTS), rows)
    return UnivariateDensityBatch(rows, _STATUS_BY_KERNEL_CODE[rows["status"]])


def _as_tensor(values: Array, order: int) -> Array:
    return values.reshape((-1, 1, 1, 1, 1)[: order + 1])


class ClosedFormPosterior(Posterior):
    """`statistic` has the shape (R,), or (R, 2) with the sum of squares about the mean."""

    is_closed_form, tolerance = True, 1e-9

    def __init__(
        self, model: ClosedFormModel, n: Array, statistic: Array, theta0: float, prior: FamilyPrior
    ) -> None:
        self.statistic = statistic if statistic.ndim == 1 else statistic[:, 0]
        self._sum_squares = None if statistic.ndim == 1 else statistic[:, 1]
        self.model, self.prior, self.theta0 = model, prior, np.array([theta0])
        self.n: Array = n
        coefficients = model.get_likelihood_coefficients(n, self.statistic)
        self._likelihood = make_coefficients(len(statistic), model.space, {**coefficients})
        self.densities = build_posterior_densities(self._likelihood, prior)
        self.status = self.densities.status

    @property
    def data(self) -> None:
        problem = f"the {self.model.name} model stores no observations; use posterior.statistic"
        raise InputError("posterior.data", None, problem)

    @cached_property
    def center(self) -> Array:
        return _as_tensor(self.densities.records["center"].copy(), 1)

    @cached_property
    def whitening(self) -> Array:
        return np.ones((len(self.statistic), 1, 1))

    @cached_property
    def factor(self) -> Array:
        return self.whitening

    @cached_property
    def mode_status(self) -> Array:
        is_interior = self.densities.records["status"] == dtypes.INTERIOR_MODE
        return Status.MODE_ON_BOUNDARY.assign_where(~is_interior)

    @cached_property
    def mode(self) -> Array:
        return _as_tensor(mask_invalid(self.center[:, 0], self.mode_status), 1)

    @cached_property
    def _derivatives_at_mode(self) -> Array:
        """The log-posterior's derivatives of the orders 1 to 4, with the shape (4, R)."""
        point = self.mode[:, 0], self.densities.records["residual"]
        derivatives = compute_derivatives(self._likelihood, *point)
        derivatives += compute_derivatives(self.prior.coefficients, *point)
        return mask_invalid(derivatives, self.mode_status)

    @cached_property
    def covariance(self) -> Array:
        return _as_tensor(-1.0 / self._derivatives_at_mode[1], 2)

    def compute_whitened_derivative(self, order: int) -> Array:
        return _as_tensor(self._derivatives_at_mode[order - 1], order)

    @cached_property
    def mle(self) -> Array:
        return _as_tensor(self.model.compute_mle(self.n, self.statistic), 1)

    @cached_property
    def mle_status(self) -> Array:
        inside = (self.mle[:, 0] > self._likelihood["low"]) & (self.mle[:, 0] < self.model.space[1])
        return Status.MLE_ON_BOUNDARY.assign_where(~inside)

    @cached_property
    def _mle_residual(self) -> Array:
        """The exact MLE minus the rounded `mle`, from one Newton step."""
        derivatives = compute_derivatives(self._likelihood, self.mle[:, 0], np.zeros(len(self.mle)))
        return np.where(self.mle_status, 0.0, -derivatives[0] / derivatives[1])

    def _compute_offset(self, theta: Array) -> Array:
        return (theta - self.center) - self.densities.records["residual"][:, None]

    @cached_property
    def mle_offset(self) -> Array:
        return self._compute_offset(self.mle) + self._mle_residual[:, None]

    @cached_property
    def theta0_offset(self) -> Array:
        return self._compute_offset(self.theta0)

    @cached_property
    def information_at_theta0(self) -> Array:
        information = self.n * self.model.compute_information(self.theta0[0])
        return _as_tensor(np.broadcast_to(information, self.statistic.shape), 2)

    @cached_property
    def information_at_mle(self) -> Array:
        """n I(θ̂), which in an exponential family equals the observed information."""
        second = compute_derivatives(self._likelihood, self.mle[:, 0], self._mle_residual)[1]
        return _as_tensor(mask_invalid(-second, self.mle_status), 2)

    @cached_property
    def theta0_status(self) -> Array:
        is_zero = not np.isfinite(self.prior.evaluate_slope(self.theta0[0]))
        return Status.PRIOR_ZERO_AT_THETA0.assign_where(np.full(len(self.statistic), is_zero))

    @cached_property
    def expansion_at_theta0(self) -> tuple[Array, ...]:
        theta0 = self.theta0.repeat(len(self.statistic))
        derivatives = compute_derivatives(self._likelihood, theta0, np.zeros(len(theta0)))
        score = derivatives[0, :, None] + self.prior.evaluate_slope(self.theta0.item())
        return score, -derivatives[1, :, None, None], derivatives[2, :, None, None, None]

    @cached_property
    def sandwich(self) -> Array:
        if self._sum_squares is None:
            raise InputError("approx", "sandwich", "requires the observations; got only their sum")
        dispersion = self._sum_squares / (self.n * self.model.compute_variance(self.mle[:, 0]))
        return _as_tensor(dispersion, 2) / self.information_at_mle

    @cached_property
    def _moments(self) -> Estimate:
        return self.densities.estimate_summary(summaries.MOMENTS)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        return _as_tensor(self._moments.columns[2], 1), _as_tensor(self._moments.columns[1], 2)

    @cached_property
    def moments_status(self) -> Array:
        return self._moments.status

    def evaluate_log_density(self, h: Array) -> Array:
        out, scratch = np.empty((len(h), h.shape[2])), np.empty(1, dtypes.PANEL)
        evaluate_log_posteriors(self.densities.records, as_contiguous(h[:, 0]), scratch, out)
        return out
