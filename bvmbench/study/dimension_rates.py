"""Rates across dimensions: the rows of `slopes` along a `SizeRule`, and the rows of `scaling`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..analysis.scaling import fit_scaling
from ..analysis.verdicts import RateExpectation, judge_power_law
from ..core.typing import Row
from ..models.base import PosteriorConfig
from ..models.multinomial import Multinomial
from ..results.serialization import serialize_curve_key
from .curves import Curve
from .expected_rates import SLOPE_FIELDS, build_series
from .processes import get_process
from .size_rule import SizeRule

# The powers of ε = p/√n in the total variation (Katsevich, arXiv 2306.07262).
_APPROXIMATION_POWERS = {"laplace": 1, "skew-modal": 2, "skew-symmetric": 2}
_METRIC_POWERS = {"tv": 1, "hellinger": 1, "kl": 2}
_MAX_CEILING_FRACTION = 0.5  # a bounded distance above it follows no power law
_PREASYMPTOTIC = 1.0  # the `expansion_parameter` that permits no verdict against theory


def group_across_dimensions(curves: Sequence[Curve]) -> list[list[int]]:
    """Return the indices of the `curves` that differ only in the dimension, by increasing p.

    A prior's text may list the parameters, so priors are matched by their position in the sweep.
    """
    prior_indices: dict[PosteriorConfig, int] = {}
    prior_counts = Counter[object]()
    groups: dict[str, list[int]] = {}
    for index, curve in enumerate(curves):
        if (config := curve.request.config) not in prior_indices:
            prior_indices[config] = prior_counts[process := get_process(config)]
            prior_counts[process] += 1
        key = get_common_key(curve) | {"prior": prior_indices[config]}
        groups.setdefault(serialize_curve_key(key), []).append(index)
    return [sorted(group, key=lambda index: curves[index].dim) for group in groups.values()]


def get_common_key(curve: Curve) -> Row:
    """Return the key of `curve` without the fields that change with the dimension."""
    return curve.get_key() | {"dim": None, "theta0": None}


def _get_epsilon_power(curves: Sequence[Curve]) -> int | None:
    """Return the power of p/√n in the metric, or None outside the assumptions of the theory."""
    for curve in curves:
        config, model = curve.request.config, curve.request.config.model
        is_standard = config.theta0 == model.default_theta0 and not model.is_user_defined
        if config.truth or not is_standard or config.prior.text != model.default_prior:
            return None
    metric, request = curves[-1].metric, curves[-1].request
    if request.subject != "laplace" and not isinstance(request.config.model, Multinomial):
        return None  # ε² is only an upper bound in a regression
    if request.marginal_indices or not (
        request.approximation and request.approximation.is_built_in
    ):
        return None
    return (
        _APPROXIMATION_POWERS.get(request.subject, 0) * _METRIC_POWERS.get(metric.name, 0) or None
    )


def build_rule_slope_row(curves: Sequence[Curve], rows: list[Row], rule: SizeRule) -> Row:
    """Return the row of `slopes` for one curve of each dimension, with its one summary row.

    The slopes, limits and envelopes of a fixed dimension do not apply. Along n ~ pᵏ with k ≥ 2, a
    metric of order (p/√n)ᵐ has the slope m·(1/k − 1/2).
    """
    metric, power, exponent = curves[0].metric, _get_epsilon_power(curves), rule.exponent
    fields: Row = {"nominal": curves[0].nominal_value}
    if metric.convergence_kind in ("power", "gap"):
        theory = power * (1 / exponent - 0.5) if power and exponent and exponent >= 2 else None
        # For k > 2 the corrections in 1/p are slower than those of the fit, and may hide a decline.
        is_critical = power and exponent and exponent <= 2
        expected = RateExpectation(
            theory, 0.0 if is_critical else _PREASYMPTOTIC, is_lower_bound=True
        )
        is_gap = metric.convergence_kind == "gap"
        fields |= judge_power_law(build_series(curves, rows), expected, is_gap)
        fields["theory"] = theory
    elif metric.convergence_kind != "none":
        fields["verdict"] = "inconclusive"
    return get_common_key(curves[0]) | {name: fields.get(name) for name in SLOPE_FIELDS}


def build_scaling_rows(curves: Sequence[Curve], summaries: Sequence[list[Row]]) -> list[Row]:
    """Return both exponents of each power-law metric that has several dimensions and sizes.

    `summaries` has the summary rows of each of `curves`.
    """
    if len({curve.dim for curve in curves}) < 2 or len(summaries[0]) < 2:
        return []
    scaling = []
    for group in group_across_dimensions(curves):
        first, dims = curves[group[0]], {curves[index].dim for index in group}
        # Several theta0 of one length have no common limit in p.
        if first.metric.convergence_kind != "power" or not 1 < len(dims) == len(group):
            continue
        limit = _MAX_CEILING_FRACTION * (first.metric.ceiling or np.inf)
        rows = [row for index in group for row in summaries[index] if row["excluded"] is None]
        cells = [[row[name] for name in ("dim", "n", "mean", "mcse")] for row in rows]
        table = np.array([cell for cell in cells if cell[2] < limit], float).reshape(-1, 4)
        scaling.append(get_common_key(first) | fit_scaling(*table.T)._asdict())
    return scaling
