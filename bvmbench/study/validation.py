"""Checks of a study that need simulated data, and are made before any task runs."""

import numpy as np

from ..core.errors import InputError
from ..core.limits import MAX_TENSOR_DIMENSION
from ..evaluation.validation import check_approximation
from .config import StudyConfig
from .exact_expectation import check_outcome_count
from .processes import get_process
from .simulation import convert_to_float


def validate_study(study: StudyConfig) -> None:
    """Raise InputError for an invalid radius, sample size, user model or user approximation."""
    for radius in study.radii:
        radius(np.array(study.sizes))
    for process in study.processes:
        max_size = study.get_sizes(process.model.dim)[-1]
        generator = process.get_generator(max_size, study.store_sum_squares)  # limits n
        if study.replicates is None:
            if process.is_sampled(study.store_sum_squares):
                problem = "requires the distribution of a sufficient statistic, but this study"
                raise InputError("replicates", "exact", f"{problem} needs whole samples")
            check_outcome_count(study.metrics, max_size, generator)
        if process.truth is None:
            process.model.validate_definition(process.theta0)
    if user_approximations := [entry for entry in study.approximations if not entry.is_built_in]:
        sizes = {config: study.get_sizes(config.model.dim) for config in study.posterior_configs}
        trials = [
            (config, config_sizes[k])
            for config, config_sizes in sizes.items()
            for k in (0, len(config_sizes) // 2)
        ]
        for config, n in dict.fromkeys(trials):
            generator = get_process(config).get_generator(n, study.store_sum_squares)
            count = config.model.dim + 2 if config.model.dim <= MAX_TENSOR_DIMENSION else 2  # R ≠ p
            datasets = generator.draw_datasets(np.random.default_rng(0), count)
            with np.errstate(all="ignore"):
                posterior = config.build_posterior(n, convert_to_float(datasets))
            for approximation in user_approximations:
                check_approximation(approximation, posterior)
