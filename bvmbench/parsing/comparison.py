"""Parsing of the options of `compare` into a `ComparisonConfig`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import combinations
from typing import Any

from ..approximations import STANDARD_APPROXIMATIONS
from ..approximations.base import Approximation
from ..core.errors import InputError
from ..core.typing import MarginalIndices, Row
from ..core.values import format_value
from ..evaluation.density_grids import MAX_PAIRWISE_DIMENSION
from ..metrics import METRICS
from ..metrics.base import Metric
from ..models.base import PosteriorConfig, StatisticalModel
from ..models.multinomial import Multinomial
from ..priors.base import Prior
from ..study.curves import Curve, create_curve, list_subjects, select_marginals
from . import selection
from .categories import parse_counts
from .models import parse_theta0, resolve_model
from .priors import parse_prior
from .statistics import ObservedDataset, parse_summarized_dataset
from .values import parse_thread_count

_DEFAULT_METRICS = ("tv", "mean", "lower", "upper")
_DEFAULT_PLOTTED = ("laplace", "skew-modal")  # for p > 1
_MARGINAL_METRIC = "tv"  # by default on small marginals too, for the plotted approximations


@dataclass(frozen=True)
class ComparisonConfig:
    """The validated options of `compare`."""

    dataset: ObservedDataset
    posterior_config: PosteriorConfig
    approximations: list[Approximation]
    plotted_names: list[str]  # the approximations in the figure
    curves: list[Curve]  # one for each row of the result
    thread_count: int
    settings: Row  # the options in the form that is stored


def _parse_dataset(model: StatisticalModel, options: Mapping[str, Any]) -> ObservedDataset:
    data, column, formula = options["data"], options["column"], options["formula"]
    if data is None:
        if model.statistic == "data" or column is not None or formula is not None:
            raise InputError("data", None, "is required; give a file, or in Python a data frame")
        if options["weights"] is not None:
            raise InputError("weights", options["weights"], "names a column, so it requires data")
        if isinstance(model, Multinomial) and options["max"] is None:
            return parse_counts(model, options["sum"], options["n"], "sum")
        statistics = {"sum": options["sum"], "max": options["max"]}
        return parse_summarized_dataset(model, options["n"], statistics)
    from .datasets import load_dataset  # imports pandas, which is slow
    from .table_reader import ReadOptions

    for name in ("n", "sum", "max"):
        if options[name] is not None:
            raise InputError(name, options[name], "give data, or n and a statistic, but not both")
    read_options = ReadOptions(*(options[field.name] for field in fields(ReadOptions)))
    drop_missing, has_prior = options["drop_missing"], options["prior"] is not None
    arguments = column, formula, drop_missing, has_prior, read_options, options["weights"]
    return load_dataset(model, data, *arguments)


def _parse_selection(
    model: StatisticalModel, prior: Prior, metric: object, approx: object, has_theta0: bool
) -> tuple[list[Metric], list[Approximation]]:
    """Parse `metric` and `approx`, which default to every standard entry that applies."""
    if metric is None:
        defaults = [METRICS[name] for name in _DEFAULT_METRICS]
        names = [entry.name for entry in defaults if selection.is_metric_applicable(entry, model)]
        metric = names or model.default_metric
    if approx is None:
        approx = [
            entry
            for entry in STANDARD_APPROXIMATIONS
            if (has_theta0 or not entry.needs_theta0)
            and not entry.get_unsupported_reason(model, prior)
            and not model.get_data_requirement_error(entry)
        ]
    metrics = selection.parse_metrics(model, metric)
    approximations = selection.parse_approximations(model, [prior], approx, metrics)
    entries: list[Metric | Approximation] = [*metrics, *approximations]
    for entry in entries:
        if entry.needs_theta0 and not has_theta0:
            raise InputError("theta0", None, f"is required by {entry.name}; give the true value")
    for entry in approximations:
        if reason := model.get_data_requirement_error(entry):
            raise InputError("approx", entry.name, reason)
    return metrics, approximations


def _list_small_marginals(dim: int) -> list[MarginalIndices]:
    """List the proper marginals of one parameter and, for a small `dim`, of two parameters."""
    sizes = range(1, min(3 if dim <= MAX_PAIRWISE_DIMENSION else 2, dim))
    return [indices for size in sizes for indices in combinations(range(dim), size)]


def parse_comparison(options: Mapping[str, Any]) -> ComparisonConfig:
    """Validate `options`, which holds every argument of `compare` by name, and load the data."""
    model = resolve_model(options["model"], options["distribution"])
    radius, level, interval = options["radius"], options["level"], options["interval"]
    metric_options = selection.parse_metric_options(radius, level, interval)
    thread_count = parse_thread_count(options["threads"])
    dataset = _parse_dataset(model, options)
    model, approx, has_theta0 = dataset.model, options["approx"], options["theta0"] is not None
    prior_option = options["prior"]
    prior = parse_prior(model, model.default_prior if prior_option is None else prior_option)
    theta0 = parse_theta0(model, options["theta0"] if has_theta0 else model.default_theta0)
    metrics, approximations = _parse_selection(model, prior, options["metric"], approx, has_theta0)
    tolerance = selection.parse_tolerance(options["tolerance"], model.dim, False)
    largest_scale = 0.1 if 1 < model.dim <= 6 else math.inf
    config = PosteriorConfig(model, prior, theta0, tolerance, largest_scale=largest_scale)
    marginals = selection.parse_marginals(model, options["marginal"])
    names = [entry.name for entry in approximations]
    if approx is None and model.dim > 1:
        names = [name for name in names if name in _DEFAULT_PLOTTED]
    curves = []
    for metric in metrics:
        for subject in list_subjects(metric, approximations):
            selected = select_marginals(metric, model, marginals)
            is_plotted = subject is not None and subject.name in names
            if marginals is None and is_plotted and metric.name == _MARGINAL_METRIC:
                selected += _list_small_marginals(model.dim)
            curves += [create_curve(metric, config, subject, m, metric_options) for m in selected]
    marginal_names = [
        item if isinstance(item, str) else [model.parameters[j] for j in item or ()]
        for item in marginals or ()
    ]
    settings = {
        "model": model.name,
        "distribution": model.distributions,
        "prior": prior.text,
        "n": dataset.n,
        **dataset.settings,
        "theta0": theta0 if has_theta0 else None,
        "marginal": [format_value(parameters) or "joint" for parameters in marginal_names],
        "level": metric_options.level,
        "interval": interval,
        "radius": metric_options.radius and metric_options.radius.text,
        "tolerance": tolerance,
    }
    return ComparisonConfig(dataset, config, approximations, names, curves, thread_count, settings)
