"""The errors of an approximation's mean, covariance and predictive means.

Shapes use R data sets, G groups of points and d measured coordinates.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ..core.protocols import SupportsResponseMean
from ..core.status import Estimate, Status, combine_statuses, mask_invalid
from ..core.typing import Array, FloatOrArray
from ..distributions import Gaussian
from ..kernels.univariate import summaries
from ..models.regression import RegressionModel
from ..numerics.cubature.density import CubatureDensity
from ..numerics.cubature.proposals import compute_standard_error
from ..numerics.cubature.stratified import StratifiedDensity
from ..numerics.linalg import MIN_MATRIX_DIMENSION, cholesky
from ..posteriors.cubic_term import compute_mean_corrections, needs_cubic_control
from ..posteriors.dirichlet import DirichletBatch
from ..posteriors.importance import ImportancePosterior
from ..posteriors.numerical import NumericalPosterior
from .base import METRICS, Estimator, Metric
from .density_pair import DensityPair
from .stein_samples import SteinSample, build_hessian_sample
from .weighted_samples import SamplePair, WeightedSample, build_weighted_sample

_ROW_VARIATION = 0.5  # about the gaps' coefficient of variation, which sets the number of rows
_MIN_ABSOLUTE_LEVEL, _MIN_MAGNITUDE = 2, 0.05  # the latter in posterior standard deviations
_BIAS_ERROR = 0.6  # relative, of the estimated bias of an operator norm
_VALUE_BATCH_SIZE = 1 << 17


def _apply_cubic_control(view: NumericalPosterior, sample: WeightedSample) -> WeightedSample:
    """Add to each group's masses the linear term that corrects its mean."""
    weights, count = view.cubature_density.weighted_nodes.rule.normal_weights, sample.group_count
    weights = weights / weights.sum()
    corrections = compute_mean_corrections(view, sample.offsets, weights, count) / count
    z = np.nan_to_num(view.whitening @ sample.offsets)
    z = z.reshape(*z.shape[:2], count, -1).swapaxes(1, 2)
    weighted = z * weights.reshape(count, 1, -1)
    slopes = (corrections @ view.whitening.mT)[:, :, None] @ np.linalg.pinv(weighted @ z.mT)
    masses = np.maximum(sample.masses + (slopes @ weighted).reshape(len(z), -1), 0.0)
    return WeightedSample(sample.offsets, masses / masses.sum(axis=1, keepdims=True), count)


def _get_min_magnitude(view: NumericalPosterior) -> float:
    """Observed data can make an error vanish by symmetry, so fine rules accept an absolute one."""
    is_fine = view.refinement_state.level >= _MIN_ABSOLUTE_LEVEL
    return _MIN_MAGNITUDE if is_fine and view.batch.is_observed else 0.0


def _build_sample(density: CubatureDensity, is_near_gaussian: bool) -> WeightedSample:
    if not (isinstance(density, StratifiedDensity) and density.evaluate_gradient):
        return build_weighted_sample(density, is_near_gaussian)
    nodes, gradients = density.weighted_nodes, (density.mean_residuals, density.proposal_covariance)
    return SteinSample(nodes.offsets, nodes.masses, nodes.rule.part_count, *gradients)


def _build_sample_pair(pair: DensityPair, needs_covariance: bool) -> SamplePair:
    """Integrate each density on its own nodes, with the same rule and rotation."""
    view, subject = pair.posterior, pair.approximation
    assert isinstance(view, NumericalPosterior) and subject
    joint = view.cubature_density
    # Metrics and marginals share the samples, which are freed with the view's other nodes.
    samples = vars(view).setdefault("weighted_samples", {})
    if subject not in samples:
        is_near_gaussian = not joint.proposal.is_heavy_tailed
        samples[None] = samples.get(None) or _build_sample(joint, is_near_gaussian)
        if isinstance(view, ImportancePosterior):
            density: CubatureDensity = view.build_subject_density(subject)
        else:
            density = subject.to_cubature_density(joint.origin, joint.rotation_normals, joint.level)
        is_near_gaussian &= not subject.is_heavy_tailed
        samples[subject] = _build_sample(density, is_near_gaussian)
    key = None
    # A skewed subject has the rule's error on the cubic term too, so that error cancels.
    is_gaussian = isinstance(subject, Gaussian) and not joint.proposal.is_heavy_tailed
    if is_gaussian and needs_cubic_control(view):
        key = "controlled"
        samples[key] = samples.get(key) or _apply_cubic_control(view, samples[None])
    elif is_gaussian and needs_covariance:
        key = "hessians"
        samples[key] = samples.get(key) or build_hessian_sample(samples[None], view)
    return SamplePair(samples[key], samples[subject], pair.parameter_indices, view)


def _has_posterior_moments(pair: DensityPair) -> bool:
    """Return whether the subject was built from `moments`, so that its errors are 0."""
    subject, moments = pair.approximation, vars(pair.posterior).get("moments")
    if moments is None or not isinstance(subject, Gaussian):
        return False
    actual = subject.compute_offset(pair.posterior.center), subject.covariances
    return all(
        np.array_equal(*arrays, equal_nan=True) for arrays in zip(actual, moments, strict=True)
    )


def _create_estimate(value: Array, magnitude: Array, error: Array) -> Estimate:
    status = Status.UNCONVERGED.assign_where(~np.isfinite(value + error))
    columns = mask_invalid(np.array([value, magnitude]), status)
    return Estimate(columns, status, np.array([error, 0 * error]))


def _compute_group_error(estimates: Array) -> Array:
    """Return the error of the mean over axis 1, twice which covers like two standard errors."""
    student_factor = special.stdtrit(estimates.shape[1] - 1, special.ndtr(2)) / 2
    return min(student_factor, 1.7) * compute_standard_error(estimates)


@dataclass(frozen=True)
class SampleError(Estimator):
    """Two columns: the error, which is signed if p = 1, and the magnitude of its tolerance.

    A marginal's error may vanish by chance, so its magnitude is that of a typical coordinate.
    """

    needs_posterior = uses_joint_density = supports_samples = True
    needs_covariance = False  # whether the value, and not only its scale, depends on it

    def compute_estimate(self, pair: DensityPair) -> Estimate:
        assert pair.approximation
        columns, status, error = self.compute_sample_estimate(
            _build_sample_pair(pair, self.needs_covariance)
        )
        status = combine_statuses(pair.approximation.status, status)
        return Estimate(mask_invalid(columns, status), status, error)

    def get_interpolation_tolerance(self, columns: Array, scale: float) -> Array:
        return 1e-8 * abs(columns) + 2e-15

    def get_error_scale(self, columns: Array, scale: Array, n: FloatOrArray) -> Array:
        return 2 * abs(columns).max(axis=0)

    def propagate_density_error(self, columns: Array, scale: Array, tv_error: Array) -> Array:
        return 3 * tv_error


@dataclass(frozen=True)
class MomentError(SampleError):
    """An error that depends only on the first two moments, which have formulas if p = 1."""

    moment_power = 2

    @abstractmethod
    def compare_moments(self, mean_gap: Array, variance: Array, subject_variance: Array) -> Array:
        """Return the signed error (R,) for p = 1."""

    def compute_estimate(self, pair: DensityPair) -> Estimate:
        assert pair.approximation
        if _has_posterior_moments(pair):
            status = pair.approximation.status
            return Estimate(mask_invalid(np.zeros((2, len(status))), status), status)
        if pair.approximation.dim > 1:
            return super().compute_estimate(pair)
        exact = pair.posterior_density.estimate_summary(summaries.MOMENTS, 0.0, 0.0)
        subject = pair.subject_density.estimate_summary(summaries.MOMENTS, 0.0, 0.0)
        mean_gap = subject.columns[2] - exact.columns[2]
        value = self.compare_moments(mean_gap, exact.columns[1], subject.columns[1])
        status = combine_statuses(exact.status, subject.status)
        status = Status.NOT_A_NUMBER.assign_where(np.isnan(value), status)
        columns = np.array([value, np.broadcast_to(pair.posterior.n, value.shape) ** -1.0])
        return Estimate(mask_invalid(columns, status), status, exact.error + subject.error)


@dataclass(frozen=True)
class MeanError(MomentError):
    """‖Σ^(−1/2)·(μ_q − μ)‖₂."""

    def compare_moments(self, mean_gap: Array, variance: Array, subject_variance: Array) -> Array:
        return mean_gap / np.sqrt(variance)

    def compute_sample_estimate(self, pair: SamplePair) -> Estimate:
        posterior, indices = pair.posterior, pair.indices
        gaps = pair.subject.group_means - posterior.group_means
        magnitude = np.sqrt((gaps.mean(axis=1) ** 2 / posterior.variances).mean(axis=1))
        magnitude = np.maximum(magnitude, _get_min_magnitude(pair.view))
        covariance = posterior.compute_half_covariances(indices).mean(axis=0)
        gaps = gaps[:, :, indices] @ cholesky(covariance)[1].mT
        gap, count = gaps.mean(axis=1), posterior.group_count
        if len(indices) == 1:
            return _create_estimate(abs(gap[:, 0]), magnitude, _compute_group_error(gaps[:, :, 0]))
        # Products of distinct groups estimate the squared norm without the noise's own norm.
        products = gaps @ gaps.mT * (1 - np.eye(count))
        group_squares = products.sum(axis=2) / (count - 1)
        square = np.maximum(group_squares.mean(axis=1), 0.0)
        residuals = gaps - gap[:, None]
        noise = (residuals @ residuals.mT * (1 - np.eye(count))).std(axis=(1, 2)) / (count - 1)
        square_error = np.hypot(2 * _compute_group_error(group_squares), 2**0.5 * noise)
        value = np.sqrt(square)
        return _create_estimate(value, magnitude, np.sqrt(square + square_error) - value)


@dataclass(frozen=True)
class CovarianceError(MomentError):
    """The operator norm of Σ^(−1/2)·Σ_q·Σ^(−1/2) − I."""

    needs_covariance = True

    def compare_moments(self, mean_gap: Array, variance: Array, subject_variance: Array) -> Array:
        return subject_variance / variance - 1

    def compute_estimate(self, pair: DensityPair) -> Estimate:
        """With many parameters, noise hides a Dirichlet's small error, so the formula is used."""
        view, subject = pair.posterior, pair.approximation
        is_large = view.center.shape[1] >= MIN_MATRIX_DIMENSION
        batch = view.batch if is_large and isinstance(view, NumericalPosterior) else None
        if not (isinstance(batch, DirichletBatch) and isinstance(subject, Gaussian)):
            return super().compute_estimate(pair)
        assert isinstance(view, NumericalPosterior)
        block = np.ix_(range(len(view.center)), pair.parameter_indices, pair.parameter_indices)
        whitening = cholesky(batch.compute_exact_covariance(view.dataset_indices)[block])[1]
        ratios = np.nan_to_num(whitening @ subject.covariances[block] @ whitening.mT)
        value = abs(np.linalg.eigvalsh(ratios) - 1).max(axis=1)
        columns = mask_invalid(np.array([value, value]), subject.status)
        return Estimate(columns, subject.status, np.full(columns.shape, 1e-15 * batch.dim))

    def compute_sample_estimate(self, pair: SamplePair) -> Estimate:
        samples, indices = (pair.posterior, pair.subject), pair.indices
        exact, subject = (sample.compute_half_covariances(indices) for sample in samples)
        whitening = cholesky(exact.mean(axis=0))[1]
        gaps = whitening @ (subject - exact) @ whitening.mT
        is_finite = np.isfinite(gaps).all(axis=(0, 2, 3))
        gaps[:, ~is_finite] = 0.0
        eigenvalues, eigenvectors = np.linalg.eigh(gaps.mean(axis=0))
        rows, largest = np.arange(len(whitening)), abs(eigenvalues).argmax(axis=1)
        value = np.where(is_finite, abs(eigenvalues[rows, largest]), np.nan)
        # Small noise inflates a norm, and that of half the points by twice as much.
        bias = abs(np.linalg.eigvalsh(gaps)).max(axis=2).mean(axis=0) - value
        direction = eigenvectors[rows, None, :, largest] @ whitening
        exact_variances, subject_variances = (
            sample.compute_group_variances(direction, indices) for sample in samples
        )
        ratio = 1 + eigenvalues[rows, largest, None]
        error = _compute_group_error(subject_variances - ratio * exact_variances)
        value, error = np.maximum(value - bias, 0.0), np.hypot(error, _BIAS_ERROR * bias)
        ratios = pair.subject.variances / pair.posterior.variances
        return _create_estimate(value, np.sqrt(((ratios - 1) ** 2).mean(axis=1)), error)


@dataclass(frozen=True)
class PredictiveError(SampleError):
    """The mean over a regression's rows of the absolute gap between the two predictive means.

    A large design is represented by random rows, whose sampling error is part of the error.
    """

    def compute_sample_estimate(self, pair: SamplePair) -> Estimate:
        results = [_estimate_predictive_error(pair, row) for row in range(len(pair.view.center))]
        value, error = np.array(results).T
        return _create_estimate(value, value, error)

    def propagate_density_error(self, columns: Array, scale: Array, tv_error: Array) -> Array:
        return tv_error * scale


def _estimate_predictive_error(pair: SamplePair, row: int) -> tuple[float, float]:
    """Return the value and the error for the data set `row` of `pair`."""
    view, likelihood, model = pair.view, pair.view.batch.likelihood, pair.view.model
    assert isinstance(likelihood, SupportsResponseMean) and isinstance(model, RegressionModel)
    observations = view.batch.datasets.observations
    row_count, level = observations.shape[2], view.refinement_state.level
    count = min(row_count, round((_ROW_VARIATION / view.tolerance) ** 2) * 2**level)
    selected = np.sort(np.random.default_rng(0).choice(row_count, count, replace=False))
    design = observations[int(view.dataset_indices[row])][:-1, selected].T
    design = np.pad(design, ((0, 0), (0, len(model.dispersion))))
    offsets = 0.0 if model.design.offsets is None else model.design.offsets[0, selected]
    predictors = (design @ view.center[row] + offsets)[:, None]
    weights = np.ones(count) if model.design.weights is None else model.design.weights[0, selected]
    weights = weights / weights.sum()

    def compute_means(full: WeightedSample) -> Array:
        sample = full.select_dataset(row)
        step = max(16, _VALUE_BATCH_SIZE // sample.masses.size)
        tiles = (slice(start, start + step) for start in range(0, count, step))
        link = likelihood.evaluate_response_mean
        means = (sample.evaluate_link(link, predictors[tile], design[tile]) for tile in tiles)
        return np.hstack([sample.compute_group_means(values)[0] for values in means])

    gaps = compute_means(pair.subject) - compute_means(pair.posterior)
    gap = gaps.mean(axis=0)
    value = abs(gap) @ weights
    half_values = [abs(gaps[half::2].mean(axis=0)) @ weights for half in (0, 1)]
    bias = (np.mean(half_values) - value) / (2**0.5 - 1)
    integration_error = _compute_group_error((gaps @ (np.sign(gap) * weights))[None])[0]
    row_error = np.linalg.norm((abs(gap) - value) * weights) * np.sqrt(1 - count / row_count)
    return value, float(np.linalg.norm([integration_error, bias / 2, row_error]))


def _register_error(name: str, description: str, estimator: Estimator, **fields: Any) -> None:
    fields.setdefault("floor", lambda tv_error, scale: 5 * tv_error)
    extract_value = lambda columns, theta0: abs(columns[0])  # noqa: E731
    fields |= {"is_distance": True, "is_joint": True}
    METRICS.register(Metric(name, description, lambda _: estimator, extract_value, **fields))


_SECOND_ORDER = ("skew-modal", "skew-symmetric", "variational", "ep")
_register_error(
    "mean-error",
    "distance between the means, in posterior standard deviations",
    MeanError(),
    built_in_slopes=dict.fromkeys(("laplace", "bvm", "wald", "sandwich"), -0.5)
    | dict.fromkeys(_SECOND_ORDER, -1.5),
)
_register_error(
    "covariance-error",
    "largest relative error of the variance in any direction",
    CovarianceError(),
    built_in_slopes=dict.fromkeys(("laplace", "skew-modal", "skew-symmetric", "variational"), -1.0),
)
_register_error(
    "predictive-error",
    "mean over a regression's rows of the gap between the predictive means",
    PredictiveError(),
    built_in_slopes={"laplace": -1.0} | dict.fromkeys(_SECOND_ORDER, -2.0),
    floor=lambda tv_error, scale: tv_error * scale + 1e-15,
    has_marginals=False,
    required_capabilities=(SupportsResponseMean,),
)
