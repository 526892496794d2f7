"""`StudyConfig`: the parsed options of a study, the curves that they define, and their JSON."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..approximations.base import Approximation
from ..backends.cpu import Backend
from ..core.errors import InputError
from ..core.limits import MAX_CURVES
from ..core.typing import MarginalSelection, Row
from ..core.values import map_unique
from ..core.version import get_versions
from ..metrics.base import Metric, MetricOptions
from ..metrics.radius import Radius
from ..models.base import PosteriorConfig
from ..results.serialization import to_json_compatible
from .curves import Curve, create_curve, list_subjects, select_marginals
from .dimension_rates import group_across_dimensions
from .processes import DataGeneratingProcess, get_process
from .size_rule import SizeRule

_MAX_LISTED_DIMENSION = 30  # up to which a univariate metric has a curve for each parameter


@dataclass(frozen=True, kw_only=True)
class StudyConfig:
    """Everything that determines the results of a study. It is pickled for Dask workers."""

    posterior_configs: list[PosteriorConfig]  # the product of dim, theta0 or truth, and prior
    metrics: list[Metric]
    approximations: list[Approximation]
    marginals: dict[int, list[MarginalSelection] | None]  # keyed by the model's dimension
    marginal_names: list[str]  # the option `marginal`, as it is stored
    sizes: tuple[int, ...]  # with `size_rule`, one for each of the increasing dimensions
    size_rule: SizeRule | None
    replicates: int | None  # None for exact expectations
    radii: list[Radius]
    levels: list[float]
    interval: str
    seed: int
    match: str | None  # the reference approximation of the equivalent sample sizes
    store_sum_squares: bool  # whether a sufficient sum is accompanied by the sum of squares
    keep_values: bool
    file_references: list[str]  # the options of the form FILE.py:NAME

    @property
    def backend(self) -> Backend:
        return self.posterior_configs[0].backend

    @property
    def processes(self) -> list[DataGeneratingProcess]:
        return map_unique(get_process, self.posterior_configs)

    def get_sizes(self, dim: int) -> tuple[int, ...]:
        """Return the sample sizes of the processes with `dim` parameters."""
        return (self.sizes[sorted(self.marginals).index(dim)],) if self.size_rule else self.sizes

    def build_curves(self) -> list[Curve]:
        """Return a curve for each combination of the options, in the order of the results."""
        curves = list(itertools.islice(self._generate_curves(), MAX_CURVES + 1))
        if len(curves) > MAX_CURVES:
            problem = f"the options cross to over {MAX_CURVES} curves; split the study"
            raise InputError("metric", None, problem)
        if not self.size_rule:
            return curves
        groups = group_across_dimensions(curves)
        for group in groups:
            if len(group) != len(self.sizes):
                problem = "must exist at every dim if n depends on p; use all-mean or all-max"
                raise InputError("marginal", curves[group[0]].marginal or "joint", problem)
        return [replace(curves[i], has_growing_dimension=True) for group in groups for i in group]

    def _generate_curves(self) -> Iterator[Curve]:
        for metric, config in itertools.product(self.metrics, self.posterior_configs):
            requested = self.marginals[config.model.dim]
            prefers_mean = bool(self.size_rule) or config.model.dim > _MAX_LISTED_DIMENSION
            uses_radius = metric.uses == "radius" and config.model.continuous_parameter
            for radius, level, marginal, subject in itertools.product(
                self.radii if uses_radius else [None],
                self.levels if metric.uses == "level" else [None],
                select_marginals(metric, config.model, requested, prefers_mean),
                list_subjects(metric, self.approximations),
            ):
                options = MetricOptions(radius, level, self.interval)
                yield create_curve(metric, config, subject, marginal, options)

    def to_dict(self) -> Row:
        """Return the settings as they are stored under the key `study`."""
        configs, model = self.posterior_configs, self.posterior_configs[0].model
        truths = [config.truth for config in configs if config.truth]
        fingerprints = {
            f"model {model.name}": model.fingerprint,
            **{f"approx {entry.name}": entry.fingerprint for entry in self.approximations},
            **{f"metric {metric.name}": metric.fingerprint for metric in self.metrics},
            **{f"truth {truth.text}": truth.fingerprint for truth in truths},
        }
        settings = {
            "model": model.name,
            "distribution": model.distributions,
            "metric": [metric.name for metric in self.metrics],
            "distances": [metric.name for metric in self.metrics if metric.is_distance],
            "approx": [approximation.name for approximation in self.approximations],
            "marginal": self.marginal_names,
            "n": self.sizes,
            **({"n_rule": self.size_rule.text} if self.size_rule else {}),
            "replicates": self.replicates or "exact",
            "theta0": map_unique(lambda config: config.theta0, configs),
            "prior": map_unique(lambda config: config.prior.text, configs),
            "radius": [radius.text for radius in self.radii],
            "level": self.levels,
            "dim": map_unique(lambda config: config.model.dim, configs),
            "truth": map_unique(lambda truth: truth.text, truths),
            "interval": self.interval,
            "tolerance": map_unique(lambda config: config.tolerance, configs),
            "seed": self.seed,
            "keep_spread": self.store_sum_squares,
            "keep_values": self.keep_values,
            "files": self.file_references,
            "fingerprints": {subject: digest for subject, digest in fingerprints.items() if digest},
            "notes": [model.no_gaussian_limit] if model.no_gaussian_limit else [],
            "versions": get_versions(),
        }
        return to_json_compatible(settings)
