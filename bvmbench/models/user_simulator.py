"""Adapts a user's simulator of one data set to `Simulator`, and validates every result."""

from collections.abc import Callable

import numpy as np

from ..core.errors import InputError
from ..core.typing import Array
from ..core.user_code import translate_user_errors
from ..generators.base import Simulator
from .base import StatisticalModel, UserSample

LARGE_SAMPLE_SIZE = 4_000_000  # values drawn for an expectation that has no quadrature rule
UserSimulator = Callable[..., UserSample]


def wrap_user_simulator(
    model: StatisticalModel, option: str, name: str, draw: UserSimulator
) -> Simulator:
    """Return a `Simulator` that calls `draw(rng, n)`. Its errors cite `option` and `name`."""

    def simulate(rng: np.random.Generator, count: int, n: int) -> Array:
        datasets, support = np.empty((count, len(model.columns), n)), model.support
        with translate_user_errors(option, name):
            for dataset in datasets:
                for row, column in zip(dataset, model.extract_columns(draw(rng, n)), strict=True):
                    is_constant = type(column) is float and len(dataset) > 1
                    if np.shape(column) != (n,) and not is_constant:
                        problem = f"returned the shape {np.shape(column)} for n = {n}, not ({n},)"
                        raise InputError("simulate", None, problem)
                    row[:] = column
            if not np.isfinite(datasets).all():
                raise InputError("simulate", None, "returned a value that is not finite")
            if support and not (is_valid := support.contains_values(datasets[:, -1])).all():
                invalid_value = datasets[:, -1][~is_valid][0]
                problem = f"returned {invalid_value:g}, but values must be {support.description}"
                raise InputError("simulate", None, problem)
        return datasets

    return simulate
