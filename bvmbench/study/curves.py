"""`Curve`: one metric of one subject under one configuration, as a function of sample size.

The subject is the posterior or an approximation.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..analysis.limits import LimitEstimate
from ..approximations.base import Approximation
from ..core.caching import cached_property
from ..core.errors import InputError
from ..core.typing import Array, MarginalSelection, Row
from ..evaluation.request import EvaluationRequest
from ..metrics.base import Metric, MetricOptions
from ..models.base import PosteriorConfig, StatisticalModel
from ..results.serialization import to_json_compatible
from .assumptions import compute_variance_ratios

# About 50 times the rounding error of a distance.
_CLOSED_FORM_FLOOR, _NUMERICAL_FLOOR = 2e-14, 1e-12
# The values of `marginal` that reduce a metric's values (p, …) over the coordinates.
REDUCTIONS: dict[str, Callable[..., Array]] = {"all-mean": np.mean, "all-max": np.max}


@dataclass(frozen=True)
class Curve:
    """A metric with its options, and the request that evaluates the metric at any sample size.

    Attributes
    ----------
    reduction : str or None
        A key of `REDUCTIONS`. `request` is then that of the first of the `components`.
    has_growing_dimension : bool
        Whether p grows with n, so that no limit of a fixed dimension applies.
    """

    metric: Metric
    request: EvaluationRequest
    options: MetricOptions
    reduction: str | None = None
    has_growing_dimension: bool = False

    @property
    def dim(self) -> int:
        return self.request.config.model.dim

    @property
    def marginal(self) -> str | list[str] | None:
        """The field `marginal` of the key."""
        return self.reduction or self.request.marginal_names

    @cached_property
    def _coordinate_curves(self) -> list["Curve"]:
        requests = (replace(self.request, marginal_indices=(j,)) for j in range(self.dim))
        return [replace(self, request=request, reduction=None) for request in requests]

    @property
    def components(self) -> list["Curve"]:
        """The curves whose requests are evaluated: one for each coordinate, or this curve."""
        return self._coordinate_curves if self.reduction and self.dim > 1 else [self]

    def reduce_components(self, values: list[Array]) -> Array:
        """Combine the `values` of the `components`. The result is NaN wherever one of them is."""
        return REDUCTIONS[self.reduction](values, axis=0) if self.reduction else values[0]

    def _propagate_density_error(self, density_error: float, n: int) -> float:
        config = self.request.config
        posterior_scale = config.model.estimate_posterior_scale(n, config.theta0)
        return self.metric.floor(density_error, posterior_scale)

    def get_floor(self, n: int) -> float:
        """Return the magnitude below which a mean at the sample size `n` is rounding error."""
        error = _CLOSED_FORM_FLOOR if self.request.is_exact_to_rounding else _NUMERICAL_FLOOR
        return self._propagate_density_error(error, n)

    def estimate_input_error(self, n: int, mean: float) -> float:
        """Return the error in `mean` from a simulated θ₀ or I(θ₀), which all replicates share."""
        config, approximation = self.request.config, self.request.approximation
        truth_size = config.truth.sample_size if config.truth else math.inf
        if self.metric.needs_theta0 and truth_size < math.inf:
            sensitivity = 0.15 if self.metric.nominal else abs(mean)
            return sensitivity * (n / truth_size + truth_size**-0.5)
        if not (self.metric.is_distance and approximation and approximation.needs_information):
            return 0.0
        if config.truth:
            information_error = 2 * config.model.dim / math.sqrt(truth_size)
        else:
            information_error = config.model.estimate_information_error(config.theta0)
        return self._propagate_density_error(information_error / 2, n)

    def get_variance_ratio(self) -> tuple[float, float] | None:
        """Return the subject's limiting variance over that of the MLE, and the relative error.

        The result is None unless the subject is known to approach the posterior's Gaussian limit
        or the sandwich, and the configuration meets the assumptions of that limit.
        """
        config, approximation = self.request.config, self.request.approximation
        if approximation:
            tv_slope = approximation.get_expected_slope(config.theta0, config.prior)
            # Under a truth, the Fisher information equals the curvature only in closed-form models.
            has_other_curvature = config.truth and not config.model.has_closed_form
            needs_fisher = approximation.needs_information and approximation.needs_correct_model
            is_known = approximation.is_built_in and tv_slope is not None
            if not is_known or (has_other_curvature and needs_fisher):
                return None
        if (ratios := compute_variance_ratios(config)) is None:
            return None
        if approximation and approximation.is_robust:
            return 1.0, 0.0
        index = self.request.marginal_indices[0] if self.request.marginal_indices else 0
        return float(ratios.values[index]), float(ratios.relative_errors[index])

    @property
    def nominal_value(self) -> float | None:
        """The mean of an indicator whose interval has exactly the stated level; otherwise None."""
        nominal, level = self.metric.nominal, self.options.level
        return nominal(level) if nominal and level else None

    @cached_property
    def coverage_limit(self) -> LimitEstimate | None:
        """The theoretical limit of an indicator's mean; None if the assumptions are unverified."""
        nominal, level = self.metric.nominal, self.options.level
        if self.has_growing_dimension:
            return None
        if nominal and len(self.components) > 1:
            limits = list(filter(None, (curve.coverage_limit for curve in self.components)))
            return LimitEstimate(*np.mean(limits, axis=0).tolist()) if limits else None
        if not (nominal and level and (variance_ratio := self.get_variance_ratio())):
            return None
        ratio, relative_error = variance_ratio
        coverages = (
            level if value == 1 else math.erf(special.erfinv(level) * math.sqrt(value))
            for value in (ratio, ratio * (1 + 1.96 * relative_error))
        )
        limit, upper = map(nominal, coverages)
        return LimitEstimate(limit, abs(upper - limit))

    def get_key(self) -> Row:
        """Return the fields that identify the curve in `summary`, `slopes` and stored runs."""
        config, (radius, level, _) = self.request.config, self.options
        return {
            "metric": self.metric.name,
            "approx": self.request.subject,
            "marginal": self.marginal,
            "theta0": to_json_compatible(config.theta0),
            "prior": config.prior.text,
            "radius": radius.text if radius else None,
            "level": level,
            "dim": config.model.dim,
            "truth": config.truth and config.truth.text,
        }


def create_curve(
    metric: Metric,
    config: PosteriorConfig,
    subject: Approximation | None,
    marginal: MarginalSelection,
    options: MetricOptions,
) -> Curve:
    """Return the curve of `metric` for `subject`, on the parameters or reduction `marginal`."""
    estimator = metric.create_estimator(options)
    if not isinstance(marginal, str):
        return Curve(metric, EvaluationRequest(config, subject, estimator, marginal), options)
    if metric.nominal and REDUCTIONS[marginal] is not np.mean:
        raise InputError("marginal", marginal, f"{metric.name} is an indicator; use all-mean")
    request = EvaluationRequest(config, subject, estimator, (0,) if config.model.dim > 1 else None)
    return Curve(metric, request, options, marginal)


def list_requests(curves: Iterable[Curve]) -> list[EvaluationRequest]:
    """Return the distinct requests whose estimates determine `curves`."""
    return list(dict.fromkeys(part.request for curve in curves for part in curve.components))


def list_subjects(
    metric: Metric, approximations: list[Approximation]
) -> list[Approximation | None]:
    """Return `approximations`, preceded by None (the posterior) unless `metric` is a distance."""
    return [*([] if metric.is_distance else [None]), *approximations]


def select_marginals(
    metric: Metric,
    model: StatisticalModel,
    requested: list[MarginalSelection] | None,
    prefers_mean: bool = False,
) -> list[MarginalSelection]:
    """Return the `requested` marginals that `metric` applies to, or else the default.

    The default is the joint distribution. For a univariate metric it is each parameter, or with
    `prefers_mean` the mean over the parameters.
    """
    if not metric.has_marginals:
        return [None]
    if metric.is_joint or (model.dim == 1 and not prefers_mean):
        return list(requested or [None])
    univariate = [item for item in requested or () if isinstance(item, str) or len(item or ()) == 1]
    return univariate or (["all-mean"] if prefers_mean else [(j,) for j in range(model.dim)])
