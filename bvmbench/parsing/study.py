"""The parser from the options of `rates` to a `StudyConfig`."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from ..approximations import DEFAULT_APPROXIMATIONS
from ..backends import BACKENDS
from ..core.errors import InputError, lookup_name
from ..core.limits import MAX_CURVES, MAX_DIMENSION, MAX_REPLICATES
from ..core.user_code import is_file_reference
from ..core.values import format_value, map_unique, parse_integer
from ..metrics.intervals import INTERVALS
from ..metrics.radius import DEFAULT_RADIUS
from ..models.base import PosteriorConfig, StatisticalModel
from ..models.multinomial import Multinomial
from ..priors.families import FamilyPrior
from ..priors.joint import JointPrior
from ..study.config import StudyConfig
from ..study.processes import DataGeneratingProcess, get_process
from . import selection
from .models import parse_theta0, parse_truth, resolve_model
from .priors import parse_prior
from .values import parse_level, parse_sample_sizes, parse_seed, parse_sweep, split_list

_MARGINAL_COST = 8  # relative to a joint distance
# Defaults of a closed-form model, if every observation is drawn or if the prior is an expression.
_SAMPLED_SIZES, _SAMPLED_REPLICATES, _EXPRESSION_PRIOR_REPLICATES = "10:1e4", 10_000, 2000


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """The unchecked options of `rates` that determine the results. None selects the default."""

    model: object
    metric: object = None
    approx: object = None
    marginal: object = None
    n: object = None
    replicates: object = None
    theta0: object = None
    prior: object = None
    radius: object = None
    level: object = None
    dim: object = None
    truth: object = None
    interval: str = "equal-tails"
    distribution: object = None
    tolerance: object = None
    seed: object = 0
    match: str | None = None
    device: str = "cpu"
    keep_values: bool = False


def parse_study(options: StudyOptions) -> StudyConfig:
    """Parse `options` and apply the model's defaults. Raises InputError for an invalid option."""
    model = resolve_model(options.model, options.distribution)
    configs = list(itertools.islice(_generate_posterior_configs(model, options), MAX_CURVES + 1))
    if len(configs) > MAX_CURVES:
        problem = f"theta0, dim, truth and prior cross to over {MAX_CURVES} curves; split the study"
        raise InputError("prior", None, problem)
    if size_rule := selection.parse_size_rule(options.n):
        configs.sort(key=lambda config: config.model.dim)
        _check_size_rule(configs, options)
    metrics = selection.parse_metrics(model, _apply_default(options.metric, model.default_metric))
    has_distance = any(metric.is_distance for metric in metrics)
    approx = _apply_default(options.approx, DEFAULT_APPROXIMATIONS if has_distance else ())
    priors = [config.prior for config in configs]
    approximations = selection.parse_approximations(model, priors, approx, metrics)
    lookup_name("interval", options.interval, INTERVALS)
    if options.match is not None:
        if not has_distance:
            raise InputError("match", options.match, "requires a distance metric, such as tv")
        lookup_name("match", options.match, {entry.name: entry for entry in approximations})
    needs_sum_squares = any(entry.needs_sum_squares for entry in approximations)
    store_sum_squares = model.has_closed_form and needs_sum_squares
    has_marginals = bool(options.marginal) or not all(metric.is_joint for metric in metrics)
    sizes, replicates = _choose_defaults(configs, store_sum_squares, has_marginals)
    models = {config.model.dim: config.model for config in configs}
    marginal_items = parse_sweep("marginal", options.marginal) if options.marginal else []
    radius_items = parse_sweep("radius", options.radius, DEFAULT_RADIUS)
    definitions = [options.model, *split_list(approx), *parse_sweep("truth", options.truth)]
    return StudyConfig(
        posterior_configs=configs,
        metrics=metrics,
        approximations=approximations,
        marginals={dim: selection.parse_marginals(models[dim], options.marginal) for dim in models},
        marginal_names=list(map(format_value, marginal_items)),
        sizes=size_rule.compute_sizes(list(models))
        if size_rule
        else parse_sample_sizes(_apply_default(options.n, sizes)),
        size_rule=size_rule,
        replicates=_parse_replicates(_apply_default(options.replicates, replicates)),
        radii=map_unique(selection.parse_radius, radius_items),
        levels=map_unique(parse_level, parse_sweep("level", options.level, 0.95)),
        interval=options.interval,
        seed=parse_seed(options.seed),
        match=options.match,
        store_sum_squares=store_sum_squares,
        keep_values=bool(options.keep_values),
        file_references=[str(value) for value in definitions if is_file_reference(value)],
    )


def _check_size_rule(configs: list[PosteriorConfig], options: StudyOptions) -> None:
    """Raise InputError for an option that is incompatible with an `n` that depends on p."""
    if options.match is not None:
        raise InputError("match", options.match, "requires a fixed dim, but n depends on p")
    processes = map_unique(get_process, configs)
    if len({(process.model.dim, process.truth) for process in processes}) < len(processes):
        raise InputError("theta0", None, "give one vector for each dim, since n depends on p")


def _apply_default(value: object, default: object) -> object:
    return default if value is None else value


def _parse_replicates(value: object) -> int | None:
    """Return the number of replicates, or None for `exact`."""
    text = value.strip() if isinstance(value, str) else ""
    if text[:1].isalpha() and text.lower() not in ("nan", "inf"):
        return lookup_name("replicates", text, {"exact": None})
    return parse_integer("replicates", value, 2, MAX_REPLICATES)


def _choose_defaults(
    configs: list[PosteriorConfig], store_sum_squares: bool, has_marginals: bool
) -> tuple[str, int]:
    """Return the `n` and `replicates` with which the slowest of `configs` takes under a minute."""
    model = max((config.model for config in configs), key=lambda model: model.dim)
    sizes, replicates = model.default_sizes, model.default_replicates
    if model.has_closed_form:
        if any(get_process(config).is_sampled(store_sum_squares) for config in configs):
            sizes, replicates = _SAMPLED_SIZES, _SAMPLED_REPLICATES
        if any(isinstance(config.prior, JointPrior) for config in configs):
            replicates = _EXPRESSION_PRIOR_REPLICATES
    if has_marginals and configs[-1].model.dim > 1:
        replicates = max(replicates // _MARGINAL_COST, 2)
    return sizes, replicates


def _generate_posterior_configs(
    model: StatisticalModel, options: StudyOptions
) -> Iterator[PosteriorConfig]:
    """Yield a configuration for each data-generating process and each prior."""
    if options.prior is None and model.default_prior is None:
        raise InputError("prior", None, f"is required, because {model.name} has no default")
    backend = lookup_name("device", options.device, BACKENDS)
    for process in _parse_processes(model, options):
        model, theta0, truth = process.model, process.theta0, process.truth
        tolerance = selection.parse_tolerance(options.tolerance, model.dim, is_study=True)
        prior_values = parse_sweep("prior", options.prior, model.default_prior)
        for prior in dict.fromkeys(parse_prior(model, value) for value in prior_values):
            has_device_kernels = model.is_regression or isinstance(prior, FamilyPrior)
            if options.device != "cpu" and not has_device_kernels:
                problem = "supports only regressions, and one-parameter models with listed priors"
                raise InputError("device", options.device, problem)
            yield PosteriorConfig(model, prior, theta0, tolerance, truth, backend=backend)


def _parse_dims(model: StatisticalModel, options: StudyOptions) -> dict[int, StatisticalModel]:
    """Return the model at each `dim`. The default is the length of each `theta0`."""
    values: list[object] = [model.dim]
    if options.dim is not None:
        values = split_list(parse_sweep("dim", options.dim))
    elif (model.is_regression or isinstance(model, Multinomial)) and options.theta0 is not None:
        values = [len(split_list(vector)) for vector in parse_sweep("theta0", options.theta0)]
    dims = dict.fromkeys(parse_integer("dim", value, 1, MAX_DIMENSION) for value in values)
    return {dim: model.with_dim(dim) for dim in dims}


def _parse_processes(model: StatisticalModel, options: StudyOptions) -> list[DataGeneratingProcess]:
    """Return a process for each `dim` and `truth`, or for each `theta0`."""
    if options.theta0 is not None and options.truth is not None:
        problem = "must be omitted with a truth, whose pseudo-true value is computed"
        raise InputError("theta0", None, problem)
    models, processes = _parse_dims(model, options), []
    if options.truth is not None:
        for model, value in itertools.product(models.values(), parse_sweep("truth", options.truth)):
            truth = parse_truth(model, value)
            processes.append(DataGeneratingProcess(model, truth.theta0, truth))
        names = {(process.model, process.truth and process.truth.text) for process in processes}
        if len(names) < len(set(processes)):
            raise InputError("truth", None, "two simulators have the same name; rename one")
    elif options.theta0 is not None:
        for vector in parse_sweep("theta0", options.theta0):
            # For a length that is in no model, parse_theta0 raises the error.
            model = models.get(len(split_list(vector)), next(iter(models.values())))
            processes.append(DataGeneratingProcess(model, parse_theta0(model, vector)))
        if unused_dims := models.keys() - {process.model.dim for process in processes}:
            raise InputError("dim", min(unused_dims), "no theta0 has this length")
    elif model.has_theta0:
        return [DataGeneratingProcess(model, model.default_theta0) for model in models.values()]
    else:
        raise InputError("theta0", None, f"is required, because {model.name} has no default")
    return list(dict.fromkeys(processes))
