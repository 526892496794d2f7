"""Evaluates requests on the draws of a sampler, where importance sampling has failed."""

import math
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, field, fields

import numpy as np

from ..approximations.base import Approximation
from ..core.caching import cached_property
from ..core.status import Estimate, Status, combine_statuses
from ..core.typing import Array, FloatOrArray
from ..distributions import Distribution
from ..distributions.base import tabulate_with_template
from ..kernels.univariate.distances import HELLINGER, KL, TV
from ..metrics.concentration import Contraction
from ..metrics.density_pair import DensityPair
from ..metrics.distances import Distance
from ..metrics.weighted_samples import SamplePair, WeightedSample
from ..numerics.cubature.grid_densities import GRIDS, GROUP_COUNT, GridPair, compute_group_error
from ..numerics.sampling.bridge import estimate_distance
from ..numerics.sampling.diagnostics import ChainDiagnostics
from ..posteriors.batch import PosteriorBatch
from ..posteriors.sampled import MIN_SAMPLED_DIMENSION, SampledPosterior, is_sampler_applicable
from .draws import PosteriorDraws, draw_subject_sample
from .request import EvaluationRequest
from .sampled_marginals import MarginalFrame, fit_marginal
from .tolerance import DistributionCache, build_subject, compute_attempt, mask_unconverged

# In units of the tolerance. A Monte Carlo error does not shrink with the value, so an absolute
# error in total variation is allowed in addition to the relative one.
_MAX_RELATIVE_ERROR, _MAX_TV_ERROR = 3.0, 2.0
MAX_NOISE_FRACTION = 0.3  # of a distance in a study, where a noise floor would bend a curve
_MIN_TAIL_COUNT = 200  # points on each side of a radius


def _create_estimate(columns: FloatOrArray, errors: FloatOrArray) -> Estimate:
    values = np.reshape(columns, (-1, 1))
    status = Status.UNCONVERGED.assign_where(np.isnan(values + np.reshape(errors, (-1, 1))).any(0))
    return Estimate(values, status, np.broadcast_to(np.reshape(errors, (-1, 1)), values.shape))


def _apply_jackknife(estimate: Estimate) -> Estimate:
    """Combine the columns of the fit to all groups with those of the fits that omit one.

    Noise inflates a small distance by about twice the jackknife's estimate of the bias.
    """
    whole, parts = estimate.columns[:, 0], estimate.columns[:, 1:].T
    if np.isinf(whole).all():
        return _create_estimate(whole, 0.0)
    deviations = (GROUP_COUNT - 1) * (parts - whole)
    integration_error = np.broadcast_to(estimate.error, estimate.columns.shape)[:, 0]
    errors = np.hypot(compute_group_error(deviations), 2 * deviations.mean(axis=0))
    result = _create_estimate(whole, errors + integration_error)
    return result._replace(status=combine_statuses(estimate.status[:1], result.status))


@dataclass(eq=False)
class _SampledPair(DensityPair):
    """A pair whose tail probability is counted on `sample`."""

    sample: WeightedSample = field(kw_only=True)

    def compute_radii(self) -> Array:
        """Return the distance (1, 1, K) of each point from `theta0`."""
        origin = np.ravel(self.theta0) - self.posterior.center[0, self.parameter_indices]
        rows = zip(self.parameter_indices, origin, strict=True)
        return np.sqrt(sum((self.sample.offsets[:, [j]] - value) ** 2 for j, value in rows))

    def estimate_tail_odds(self, radius: FloatOrArray) -> Estimate:
        is_outside = self.compute_radii() > radius
        if not _MIN_TAIL_COUNT <= is_outside.sum() <= is_outside.size - _MIN_TAIL_COUNT:
            return _create_estimate(math.nan, math.nan)
        masses = self.sample.compute_group_means(is_outside.astype(float)).ravel()
        mass = masses.mean()
        error = compute_group_error(masses) / (mass * (1 - mass))
        return _create_estimate(np.log(mass / (1 - mass)), error)

    def estimate_contraction(self, level: float) -> Estimate:
        radii, step = self.compute_radii(), min(level, 1 - level) / 4
        low, radius, high = np.quantile(
            radii.ravel(),
            [level - step, level, level + step],
            method="inverted_cdf",
            weights=self.sample.masses.ravel(),
        )
        masses = self.sample.compute_group_means((radii <= radius).astype(float)).ravel()
        is_resolved = 4 * step * radii.size >= _MIN_TAIL_COUNT
        error = compute_group_error(masses) * (high - low) / (2 * step)
        return _create_estimate(radius, error if is_resolved else math.nan)


class _SubjectEvaluation:
    """The estimates for one subject, which share its points and its density ratios."""

    def __init__(self, draws: PosteriorDraws, subject: Distribution | None) -> None:
        self._draws, self._view, self._subject = draws, draws.view, subject

    @cached_property
    def sample(self) -> WeightedSample:
        return draw_subject_sample(self._view, self._subject) if self._subject else self._draws

    @cached_property
    def _log_ratios(self) -> Array:
        subject = self._subject
        assert subject
        shift = subject.compute_offset(self._view.center)[:, :, None]
        evaluate = subject.evaluate_centered_log_density
        return self._view.compute_log_ratios(lambda h: evaluate(h - shift))

    def _build_grid_pair(self, pair: DensityPair) -> GridPair:
        base = self._draws if pair.needs_posterior else self.sample
        frame = MarginalFrame.from_sample(base, self._view.center, pair.parameter_indices)
        posterior = subject = frame.bin_sample(base)
        if pair.needs_posterior and (closed := pair.closed_subject) and frame.can_resolve(closed):
            subject = frame.discretize_density(closed)
        elif pair.needs_posterior:
            subject = frame.bin_sample(self.sample)
        return GridPair(posterior, subject, frame.origin[0], frame.transform_points)

    def _attach_fits(self, pair: DensityPair) -> None:
        """Give `pair` the jackknife fits of its one-dimensional densities, in place of cubature."""
        view, indices, power = self._view, pair.parameter_indices, pair.moment_power
        support = view.prior.low[indices[0]], view.prior.high[indices[0]]
        density = fit_marginal(self._draws, view.center, indices[0], support, with_jackknife=True)
        table = density.tabulate_density(power)
        pair.posterior_density = pair.subject_density = table
        if closed := pair.closed_subject:
            first = np.zeros(GROUP_COUNT + 1, np.intp)
            single = closed.to_density_batch(table.select_rows(first[:1]), moment_order=power)
            pair.subject_density = single.select_rows(first)
        elif self._subject:
            density = fit_marginal(self.sample, view.center, indices[0], with_jackknife=True)
            pair.subject_density = tabulate_with_template(density, table, power)

    def _compute_estimate(self, request: EvaluationRequest, pair: DensityPair) -> Estimate | None:
        estimator, indices = request.estimator, pair.parameter_indices
        if estimator.supports_samples:
            samples = SamplePair(self._draws, self.sample, indices, self._view)
            return estimator.compute_sample_estimate(samples)
        is_joint = len(indices) == self._view.batch.dim
        if is_joint and isinstance(estimator, Distance):
            assert estimator.metric_code in (TV, HELLINGER, KL)
            inputs = estimator.metric_code, self._log_ratios, self._view.log_normalizer
            return _create_estimate(*estimate_distance(*inputs))
        if estimator.supports_grids and len(indices) in GRIDS:
            return _create_estimate(*estimator.compute_grid_estimate(self._build_grid_pair(pair)))
        if estimator.uses_joint_density or isinstance(estimator, Contraction):
            arguments = {item.name: getattr(pair, item.name) for item in fields(pair)}
            sampled_pair = _SampledPair(**arguments, sample=self.sample)
            if isinstance(estimator, Contraction):
                return sampled_pair.estimate_contraction(estimator.level)
            return estimator.compute_estimate(sampled_pair)
        if len(indices) > 1:
            return None
        self._attach_fits(pair)
        return _apply_jackknife(estimator.compute_estimate(pair))

    def evaluate_request(self, request: EvaluationRequest) -> Estimate | None:
        """Return the estimate, or None if the draws cannot give it."""
        view, estimator, tolerance = self._view, request.estimator, request.config.tolerance
        settings = estimator.needs_posterior, estimator.moment_power, request.config.backend
        pair = DensityPair(view, self._subject, request.marginal_indices, request.target, *settings)
        if pair.closed_subject and len(pair.parameter_indices) == 1 and not pair.needs_posterior:
            cache: DistributionCache = {}
            if request.approximation and self._subject:
                cache[request.approximation.build] = self._subject
            estimate: Estimate | None = compute_attempt(request, view, cache).estimate
        else:
            estimate = self._compute_estimate(request, pair)
        if estimate is None:
            return None
        columns = estimate.columns
        scale = np.sqrt(self._draws.variances[:, pair.parameter_indices].sum(axis=1))
        allowed = (
            _MAX_RELATIVE_ERROR * tolerance * estimator.get_error_scale(columns, scale, view.n)
        )
        tv_error = np.asarray(_MAX_TV_ERROR * tolerance)
        allowed = allowed + estimator.propagate_density_error(columns, scale, tv_error)
        if pair.needs_posterior and not (request.marginal_indices or view.batch.is_observed):
            allowed = np.minimum(allowed, MAX_NOISE_FRACTION * abs(columns[0]))
        error = np.broadcast_to(estimate.error, columns.shape)
        return mask_unconverged(estimate._replace(error=error), not (error <= allowed).all())


def _evaluate_on_draws(
    view: SampledPosterior, requests: list[EvaluationRequest]
) -> dict[EvaluationRequest, Estimate]:
    """Return the estimates that the draws can give; none if the chains have not converged."""
    groups: dict[Approximation | None, list[EvaluationRequest]] = defaultdict(list)
    for request in requests:
        groups[request.approximation].append(request)
    estimates = {}
    for approximation, group in groups.items():
        subject = build_subject(approximation, view, {}) if approximation else None
        if (subject and subject.status[0]) or not view.chains.is_converged:
            continue
        evaluation = _SubjectEvaluation(PosteriorDraws.from_view(view), subject)
        with approximation.translate_errors() if approximation else nullcontext():
            for request in group:
                if (estimate := evaluation.evaluate_request(request)) is not None:
                    estimates[request] = estimate
    return estimates


def complete_estimates(
    view: SampledPosterior, estimates: dict[EvaluationRequest, Estimate]
) -> None:
    """Replace the unconverged entries of the data set of `view` in `estimates`."""
    row = view.row
    requests = [key for key, old in estimates.items() if old.status[row] == Status.UNCONVERGED]
    for request, new in _evaluate_on_draws(view, requests).items():
        old = estimates[request]
        arrays = old.columns, old.status, np.broadcast_to(old.error, old.columns.shape)
        estimates[request] = Estimate(*map(np.array, arrays))
        for stored, values in zip(estimates[request], new, strict=True):
            stored[..., row] = values[..., 0]


def complete_by_sampling(
    batch: PosteriorBatch, estimates: dict[EvaluationRequest, Estimate]
) -> list[ChainDiagnostics]:
    """Apply `complete_estimates` to each data set, and return the diagnostics of all chains."""
    diagnostics: list[ChainDiagnostics] = []
    if batch.dim < MIN_SAMPLED_DIMENSION:
        return diagnostics
    statuses = np.array([estimate.status for estimate in estimates.values()])
    for row in np.flatnonzero((statuses == Status.UNCONVERGED.value).any(axis=0)).tolist():
        if is_sampler_applicable(batch, row):
            with SampledPosterior(batch, row) as view:
                complete_estimates(view, estimates)
                diagnostics += [view.chains.diagnostics] if view.has_chains else []
    return diagnostics
