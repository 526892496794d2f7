"""Parsers of the options that select what is measured: metrics, approximations and marginals."""

import re
from collections.abc import Sequence

from ..approximations import APPROXIMATIONS
from ..approximations.base import Approximation
from ..approximations.skewed_base import create_skewed_approximation
from ..core.errors import InputError, lookup_name
from ..core.limits import MAX_RADIUS_LENGTH
from ..core.typing import MarginalSelection
from ..core.user_code import is_file_reference, load_file_reference
from ..core.values import format_value, map_unique, parse_float
from ..expressions.arithmetic import parse_arithmetic
from ..metrics import METRICS
from ..metrics.base import Metric, MetricOptions
from ..metrics.intervals import INTERVALS
from ..metrics.radius import DEFAULT_RADIUS, Radius
from ..models.base import StatisticalModel
from ..priors.base import Prior
from ..study.curves import REDUCTIONS
from ..study.size_rule import SizeRule
from .values import parse_level, parse_sweep, split_list

# The defaults for p = 1, p ≤ 3 and p > 3. A study averages the error over its replicates.
_STUDY_TOLERANCES, _DATASET_TOLERANCES = (1e-5, 0.01, 0.02), (1e-6, 4e-3, 0.01)
_SKEWED_PATTERN = re.compile(r"skew-symmetric\s*\(\s*(.*?)\s*\)")


def is_metric_applicable(metric: Metric, model: StatisticalModel) -> bool:
    """Return whether `metric` is defined for the posteriors of `model`."""
    supports_parameter = metric.continuous_parameter in (None, model.continuous_parameter)
    return supports_parameter and not (metric.is_distance and model.no_gaussian_limit)


def resolve_metric(name: object, model: StatisticalModel) -> Metric:
    """Return the `Metric` that `name` is or names, which must be applicable to `model`."""
    metric = name if isinstance(name, Metric) else lookup_name("metric", name, METRICS)
    if not is_metric_applicable(metric, model):
        reason = (metric.is_distance and model.no_gaussian_limit) or f"not defined for {model.name}"
        raise InputError("metric", metric.name, f"{reason}; try {model.default_metric}")
    if missing := model.describe_missing_capability(metric.required_capabilities):
        raise InputError("metric", metric.name, missing)
    return metric


def parse_metrics(model: StatisticalModel, value: object) -> list[Metric]:
    """Parse `metric`: one or more names, in a list or a comma-separated string."""
    if not (names := split_list(value)):
        raise InputError("metric", value, f"must name at least one, such as {model.default_metric}")
    return map_unique(lambda name: resolve_metric(name, model), names)


def parse_radius(value: object) -> Radius:
    """Parse `radius`: a number, or an arithmetic expression in n."""
    text = value if isinstance(value, str) else format_value(parse_float("radius", value))
    arithmetic = parse_arithmetic("radius", text, MAX_RADIUS_LENGTH)
    radius = Radius(arithmetic.text, arithmetic)
    radius.evaluate_unchecked(1)  # raises InputError for any syntax outside the grammar
    return radius


_DEFAULT_RADIUS = parse_radius(DEFAULT_RADIUS)


def parse_size_rule(value: object) -> SizeRule | None:
    """Parse `n` if it is an expression in p; return None for a list of sizes."""
    items = parse_sweep("n", value)
    if not any(isinstance(item, str) and re.search(r"(?<![A-Za-z])p\b", item) for item in items):
        return None
    if len(split_list(value)) > 1 or ":" in str(items[0]):
        raise InputError("n", value, "must be one expression in p, or sizes without p")
    return SizeRule(parse_arithmetic("n", items[0], MAX_RADIUS_LENGTH))


def parse_metric_options(radius: object, level: object, interval: str) -> MetricOptions:
    """Parse one `radius`, `level` and `interval`. A `radius` of None is the default."""
    lookup_name("interval", interval, INTERVALS)
    parsed_radius = _DEFAULT_RADIUS if radius is None else parse_radius(radius)
    return MetricOptions(parsed_radius, parse_level(level), interval)


def load_approximation(value: object, others: Sequence[object] = ()) -> Approximation | None:
    """Return the approximation of a name, `FILE.py:NAME` or object; None for `posterior`.

    The BASE of `skew-symmetric(BASE)` may also be the name of an object among `others`.
    """
    if isinstance(value, str) and (match := _SKEWED_PATTERN.fullmatch(value)):
        by_name = {other.name: other for other in others if isinstance(other, Approximation)}
        if not (base := load_approximation(by_name.get(match[1], match[1]))):
            raise InputError("approx", value, "BASE must be a Gaussian approximation, such as ep")
        return create_skewed_approximation(base)
    loaded = load_file_reference("approx", str(value)) if is_file_reference(value) else value
    if isinstance(loaded, Approximation):
        return loaded
    if callable(loaded) or loaded is not value:
        problem = "must be decorated with @bvmbench.approximation"
        raise InputError("approx", getattr(value, "__name__", value), problem)
    return lookup_name("approx", value, {**APPROXIMATIONS, "posterior": None})


def resolve_approximation(
    value: object, model: StatisticalModel, priors: Sequence[Prior]
) -> Approximation | None:
    """Load the approximation `value`, and check that it supports `model` with each of `priors`."""
    if approximation := load_approximation(value):
        for prior in priors:
            if reason := approximation.get_unsupported_reason(model, prior):
                raise InputError("approx", approximation.name, reason)
    return approximation


def require_approximation(metric: Metric, has_approximation: bool) -> None:
    """Raise InputError if `metric` is a distance and there is no approximation to measure."""
    if metric.is_distance and not has_approximation:
        raise InputError("approx", None, f"{metric.name} needs an approximation, such as laplace")


def parse_approximations(
    model: StatisticalModel, priors: Sequence[Prior], value: object, metrics: list[Metric]
) -> list[Approximation]:
    """Parse `approx`. The result omits `posterior`, which every summary metric covers."""
    items = split_list(value)
    loaded = filter(None, (load_approximation(item, items) for item in items))
    resolved = (resolve_approximation(item, model, priors) for item in loaded)
    approximations = list(dict.fromkeys(filter(None, resolved)))
    names = ["posterior", *(approximation.name for approximation in approximations)]
    for name in names:
        if names.count(name) > 1:
            raise InputError("approx", name, "two approximations have this name; rename one")
    for metric in metrics:
        require_approximation(metric, bool(approximations))
    return approximations


def parse_marginals(model: StatisticalModel, value: object) -> list[MarginalSelection] | None:
    """Parse `marginal`: a sweep of names, groups like `a,b`, `all`, `joint` or reductions."""
    if value is None:
        return None
    indices = {name: index for index, name in enumerate(model.parameters)}
    groups: list[tuple[int, ...] | str] = []
    for item in parse_sweep("marginal", value):
        names = [item] if isinstance(item, str) and item in indices else split_list(item)
        if names == ["all"] and "all" not in indices:
            groups += [(index,) for index in range(model.dim)]
        elif names == ["joint"] and "joint" not in indices:
            groups.append(())
        elif names and all(name in REDUCTIONS.keys() - indices.keys() for name in names):
            groups += map(str, names)
        else:
            groups.append(tuple(sorted({lookup_name("marginal", name, indices) for name in names})))
    is_proper = (isinstance(group, str) or 0 < len(group) < model.dim for group in groups)
    return list(
        dict.fromkeys(g if keep else None for g, keep in zip(groups, is_proper, strict=True))
    )


def parse_tolerance(value: object, dim: int, is_study: bool) -> float:
    """Parse `tolerance`, the relative error of an integral that has no closed form."""
    if value is None:
        return (_STUDY_TOLERANCES if is_study else _DATASET_TOLERANCES)[(dim > 1) + (dim > 3)]
    if not 1e-9 <= (tolerance := parse_float("tolerance", value)) <= 0.1:
        raise InputError("tolerance", value, "must be a relative error from 1e-9 to 0.1")
    return tolerance
