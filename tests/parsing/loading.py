"""Helpers that run only the data-loading stage of `compare`."""

import numpy as np

from bvmbench.parsing.datasets import load_dataset as load_model_dataset
from bvmbench.parsing.models import resolve_model
from bvmbench.parsing.table_reader import ReadOptions


def load_dataset(data, formula, model="logit", drop_missing=False, **options):
    model, read_options = resolve_model(model, None), ReadOptions(**options)
    return load_model_dataset(model, data, None, formula, drop_missing, True, read_options)


def load_columns(data, formula, **options):
    """Map each parameter to its design column, and `response` to the response."""
    dataset = load_dataset(data, formula, **options)
    columns = np.asarray(dataset.data.observations[0]).tolist()
    return dict(zip([*dataset.model.parameters, "response"], columns, strict=True))
