"""The rate or limit that theory predicts for a curve, and the rows of a study's `slopes`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..analysis.limits import ExpectedLimit, estimate_limit, is_plateau, judge_limit
from ..analysis.series import Series
from ..analysis.verdicts import RateExpectation, judge_power_law
from ..core.typing import Row
from .assumptions import compute_expansion_parameter, has_first_order_term
from .curves import Curve
from .summary import compute_fitted_value

SLOPE_FIELDS = """slope low high ols window intercept theory nominal limit limit_error log_power
log_power_low log_power_high envelope_holds rate rate_theory rate_bound verdict""".split()
_LIMIT_SIZES = np.array([1e50, 1e150])  # at which the radius is evaluated to find its limit


def _get_expected_slope(curve: Curve) -> float | None:
    metric, config, approximation = curve.metric, curve.request.config, curve.request.approximation
    if config.model.scale_slope is None:
        return None
    if not config.prior.is_regular_at(config.theta0):
        return None
    tv_slope: float | None = 0.0
    if approximation and metric.is_distance:
        if config.truth and approximation.needs_correct_model:
            return None
        if approximation.is_built_in and approximation.name in metric.built_in_slopes:
            return metric.built_in_slopes[approximation.name]
        tv_slope = approximation.get_expected_slope(config.theta0, config.prior)
    if tv_slope is None or metric.expected_slope is None:
        return None
    return metric.expected_slope(tv_slope, config.model.scale_slope)


def _get_rate_expectation(curve: Curve, expansion_parameter: float) -> RateExpectation:
    metric, request, slope = curve.metric, curve.request, _get_expected_slope(curve)
    config, approximation = request.config, request.approximation
    has_envelope = metric.has_envelope and approximation and approximation.has_envelope
    is_lower_bound = slope is not None and metric.is_distance and has_first_order_term(request)
    ceiling = metric.ceiling if config.prior.is_regular_at(config.theta0) else None
    envelope_dim = config.model.dim if has_envelope else None
    return RateExpectation(slope, expansion_parameter, is_lower_bound, ceiling, envelope_dim)


def _get_expected_limit(curve: Curve) -> ExpectedLimit:
    """Return the limit of the tail probability, from the radius over the posterior's scale."""
    config, radius = curve.request.config, curve.options.radius
    radii = np.broadcast_to(radius.evaluate_unchecked(_LIMIT_SIZES) if radius else 0.5, 2)
    if curve.request.approximation is None:
        support_distance = config.prior.compute_support_distance(config.theta0)
        if support_distance and not radii[1] > support_distance:
            return "one"
    if curve.get_variance_ratio() is None:
        return None
    if not radii[1] > 0:
        return "one"
    if config.model.scale_slope is None or radii[1] >= 0.999 * radii[0]:
        return "zero-exponentially"
    first, last = radii / _LIMIT_SIZES**config.model.scale_slope  # Mₙ
    return "zero" if last > 1.001 * first else "constant" if last > 0.999 * first else "one"


def _get_coverage_limit(curve: Curve, means: Series, verdict: str, is_asymptotic: bool) -> Row:
    """Return the verified limit unless `verdict` contradicts it, or else the plateau of `means`."""
    if (verified := curve.coverage_limit) and verdict != "no-convergence":
        return {"limit": verified.limit, "limit_error": verified.limit_error or None}
    if is_asymptotic and is_plateau(means.n, means.values, means.standard_errors):
        return estimate_limit(means)._asdict()
    return {}


def build_series(curves: Sequence[Curve], rows: list[Row]) -> Series:
    """Return the fitted values of the summary `rows`, each of which belongs to one of `curves`."""
    values, errors = np.array(list(map(compute_fitted_value, curves, rows))).T
    sizes = np.array([float(row["n"]) for row in rows])
    floors = np.array(list(map(Curve.get_floor, curves, sizes)))
    return Series(sizes, values, errors, floors, np.array([row["excluded"] or "" for row in rows]))


def build_slope_row(curve: Curve, rows: list[Row]) -> Row:
    """Return the row of `slopes` for `curve`, from the summary `rows` in order of increasing n."""
    config, kind = curve.request.config, curve.metric.convergence_kind
    series = build_series([curve] * len(rows), rows)
    fields: Row = {"nominal": curve.nominal_value}
    measured_sizes, expansion_parameter = series.select_measured().n, 0.0
    if kind != "none" and len(measured_sizes) > 1:
        expansion_parameter = compute_expansion_parameter(config, measured_sizes[-1])
    expected = _get_rate_expectation(curve, expansion_parameter)
    if kind in ("power", "gap"):
        fields |= {"theory": expected.slope, **judge_power_law(series, expected, kind == "gap")}
    elif kind != "none":
        fields |= judge_limit(series, kind, _get_expected_limit(curve), expected.is_asymptotic)
        rates = config.model.compute_exponential_rates(config.theta0, config.prior)
        fields["rate_theory"] = rates.get("typical") if kind == "log-tail" else None
        fields["rate_bound"] = rates.get("hellinger")
    if kind == "gap":
        means = replace(series, values=np.array([row["mean"] for row in rows])).select_measured()
        fields |= _get_coverage_limit(curve, means, fields["verdict"], expected.is_asymptotic)
    return {**curve.get_key(), **{name: fields.get(name) for name in SLOPE_FIELDS}}
