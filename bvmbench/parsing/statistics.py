"""Parsers of sample sizes and sufficient statistics, for `evaluate` and `compare`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.limits import MAX_SAMPLE_SIZE
from ..core.typing import Array, Row
from ..core.values import format_value, parse_integer
from ..generators.base import Datasets
from ..models.base import StatisticalModel
from ..numerics.linalg import as_contiguous
from .values import split_list


@dataclass(frozen=True)
class ObservedDataset:
    """The one data set of a comparison."""

    model: StatisticalModel  # a regression has the parameters of its formula
    n: int
    data: Datasets  # a batch of one
    settings: Row  # the description of the data that is stored with the comparison
    rows: Any = None  # the pandas Index of the observations in the user's table
    notes: list[str] = field(default_factory=list)
    explains_no_mle: bool = False  # whether `notes` say why the MLE does not exist
    # For each of `rows`, the index of its first observation, if rows and observations differ.
    observation_indices: Array | None = None


def _parse_finite_array(option: str, value: object) -> Array:
    if value is None:
        raise InputError(option, None, "is required for this model")
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(option, value, "must be a number or an array of numbers") from None
    if np.count_nonzero(np.isfinite(array)) < array.size:
        raise InputError(option, array[~np.isfinite(array)][0], "must be finite")
    return array


def parse_statistics(
    model: StatisticalModel, n: object, statistics: Mapping[str, object]
) -> tuple[Array, Array, tuple[int, ...]]:
    """Broadcast `n` against the model's statistic, which `statistics` has under `sum` or `max`.

    Returns
    -------
    sizes : ndarray, shape () or (R,)
    statistic : ndarray, shape (R, *model.get_statistic_shape())
    shape : tuple of int
        The broadcast shape of the R data sets.
    """
    for option, value in statistics.items():
        if value is not None and option != model.statistic:
            raise InputError(option, None, f"{model.name} takes {model.statistic} instead")
    sizes = _parse_finite_array("n", n)
    statistic = _parse_finite_array(model.statistic, statistics[model.statistic])
    size = sizes[()]  # arithmetic on a scalar is much faster than on a 0-d array
    if np.count_nonzero(is_invalid := (size < 1) | (size > MAX_SAMPLE_SIZE) | (size % 1 != 0)):
        parse_integer("n", format_value(float(sizes[is_invalid][0])), 1, MAX_SAMPLE_SIZE)  # raises
    core_shape = model.get_statistic_shape()
    batch_shape = statistic.shape[: statistic.ndim - len(core_shape)]
    try:
        shape = np.broadcast_shapes(sizes.shape, batch_shape) if sizes.ndim else batch_shape
        if statistic.shape != (*batch_shape, *core_shape):
            raise ValueError
    except ValueError:
        problem = f"shape {statistic.shape} does not broadcast with {(*sizes.shape, *core_shape)}"
        raise InputError(model.statistic, None, f"{problem}, which n requires") from None
    if sizes.ndim:
        sizes = np.broadcast_to(sizes, shape).ravel()
        statistic = np.broadcast_to(statistic, (*shape, *core_shape))
    statistic = as_contiguous(statistic.reshape(-1, *core_shape))
    model.check_statistic(sizes[()], statistic)
    return sizes, statistic, shape


def parse_summarized_dataset(
    model: StatisticalModel, n: object, statistics: Mapping[str, object]
) -> ObservedDataset:
    """Parse one data set from its size `n` and its sufficient statistic, `sum` or `max`."""
    if isinstance(statistics["sum"], str) and model.get_statistic_shape():
        statistics = {**statistics, "sum": split_list(statistics["sum"])}
    size, statistic, shape = parse_statistics(model, n, statistics)
    if shape:
        problem = f"must describe one data set; got shape {shape}. evaluate() takes arrays"
        raise InputError(model.statistic, None, problem)
    settings = {"response": None, model.statistic: statistic[0]}
    return ObservedDataset(model, int(size), statistic, settings)
