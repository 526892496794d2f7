"""The data of the multinomial model: a count for each category, or a column of categories."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..core.errors import InputError
from ..core.limits import MAX_DIMENSION, MAX_SAMPLE_SIZE
from ..core.typing import Array
from ..core.values import parse_integer
from ..models.multinomial import Multinomial
from .statistics import ObservedDataset
from .values import split_list

if TYPE_CHECKING:
    import pandas as pd


def parse_counts(model: Multinomial, counts: object, n: object, option: str) -> ObservedDataset:
    """Parse `counts`, the value of `option`. `n` is optional, and must be their total."""
    items = split_list(() if counts is None else counts)
    if not 2 <= len(items) <= MAX_DIMENSION + 1:
        problem = f"must have from 2 to {MAX_DIMENSION + 1:,} categories; got {len(items):,}"
        raise InputError(option, None, f"{problem}. Give their counts, such as sum 12,7,9")
    values = [parse_integer(option, item, 0, MAX_SAMPLE_SIZE) for item in items]
    total = parse_integer("n", sum(values), 1, MAX_SAMPLE_SIZE)
    if n is not None and parse_integer("n", n, 1, MAX_SAMPLE_SIZE) != total:
        raise InputError("n", n, f"must be the total of the counts, {total:,}")
    model = model.with_dim(len(values) - 1)
    data = model.compute_statistic(np.array([values], float))
    return ObservedDataset(model, total, data, {"response": None, "sum": values})


def count_categories(
    model: Multinomial, column: "pd.Series", weights: Array | None
) -> ObservedDataset:
    """Count the distinct values of `column`, or its levels if it is categorical, in their order."""
    categorical = column.astype("category").cat
    labels = list(map(str, categorical.categories))
    counts = np.bincount(categorical.codes, weights, len(labels))
    dataset = parse_counts(model, counts, None, "column")
    listed = labels if len(labels) <= 12 else [*labels[:3], "...", labels[-1]]
    note = f"theta1, theta2, ... are the probabilities of the categories {', '.join(listed)}"
    return replace(dataset, settings={"sum": dataset.settings["sum"]}, notes=[note])
