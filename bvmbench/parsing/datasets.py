"""Conversion of a user's table to the observations of a model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..core.errors import InputError, lookup_name
from ..core.limits import MAX_DIMENSION
from ..core.typing import Array, Row
from ..distributions.supports import BINARY
from ..likelihoods.design_matrix import find_collinear_columns
from ..models.base import StatisticalModel
from ..models.multinomial import Multinomial
from ..models.regression import RegressionModel
from ..study.memory import count_fitting_columns
from .categories import count_categories
from .columns import get_named_columns, get_only_column, select_columns
from .design_matrix import FormulaTerms
from .formulas import Response, extract_numbers, find_names, parse_response, split_formula
from .regression_data import (
    ComputedResponse,
    check_magnitude,
    check_values,
    compute_sample_size,
    count_outcomes,
    extract_weights,
    is_grouped_response,
    sum_offsets,
)
from .statistics import ObservedDataset
from .table_reader import InputTable, ReadOptions, normalize_text, read_table


def _parse_column_or_formula(
    model: StatisticalModel, column: str | None, formula: str | None
) -> tuple[Response | None, str | None]:
    """Return the response, if one is named, and the right side of a regression's formula."""
    if not model.is_regression:
        if formula is not None:
            problem = f"requires a regression model; got {model.name}, which takes a column"
            raise InputError("formula", formula, problem)
        return None if column is None else parse_response("column", column), None
    sides = split_formula(normalize_text(formula))
    if column is not None or len(sides) != 2:
        problem = f"{model.name} requires a formula such as 'y ~ a + b', and no column"
        raise InputError("formula", formula, problem)
    if not is_grouped_response(sides[0]):
        return parse_response("formula", sides[0]), sides[1]
    if model.support != BINARY:
        problem = f"cbind(successes, failures) requires logit or probit; got {model.name}"
        raise InputError("formula", formula, problem)
    return Response("formula", sides[0]), sides[1]


def _get_default_column(table: InputTable, weight_names: list[str]) -> str:
    others = [name for name in get_named_columns(table) if name not in weight_names]
    return others[0] if len(others) == 1 else get_only_column(table)


def _parse_computed_response(
    model: StatisticalModel, response: Response, columns: list[str]
) -> ComputedResponse | None:
    """Parse a regression's left side if it is `cbind`, or arithmetic."""
    is_arithmetic = not set("(+-*/^").isdisjoint(response.name)
    if not model.is_regression or response.comparison or response.name in columns:
        return None
    if is_arithmetic or is_grouped_response(response.name):
        return ComputedResponse.parse_text(response.name, columns)
    return None


def _parse_terms(
    model: RegressionModel, text: str, table: InputTable, used: list[str]
) -> FormulaTerms:
    """Parse the right side `text`. The term `.` omits the columns `used`, and those of offsets."""
    columns, max_width = list(table.cells.columns), MAX_DIMENSION - len(model.dispersion)
    fitting_width, reason = count_fitting_columns(len(table.cells)), ""
    if fitting_width < max_width:
        max_width, reason = fitting_width, f" for {len(table.cells):,} rows to fit in memory"
    if "offset" in text:
        used = (
            used
            + FormulaTerms(text, columns, get_named_columns(table)[:1], max_width + 1).offset_names
        )
    dot_columns = [name for name in get_named_columns(table) if name not in used]
    return FormulaTerms(text, columns, dot_columns, max_width, reason)


def _extract_response(
    model: StatisticalModel,
    response: Response,
    computed: ComputedResponse | None,
    frame: pd.DataFrame,
    counts: Array | None,
) -> tuple[Array, Array | None, str | None]:
    """Return the response (1, n), its counts, and the meaning of a success.

    `counts` are the frequency weights (1, n). For grouped data, the returned counts are the
    successes and failures (2, n), and the response is a placeholder.
    """
    name, placeholder = response.name, np.zeros((1, len(frame)))
    if computed:
        y = computed.evaluate_columns(frame)
        if computed.is_grouped:
            success = f"counted by {computed.expressions[0][0]}"
            return placeholder, y if counts is None else y * counts, success
        frame = pd.DataFrame({name: y[0]}, frame.index)
    if model.support != BINARY:
        return response.extract_numeric(frame)[None], counts, None
    if model.is_regression and counts is not None and response.is_proportion(frame):
        outcomes = count_outcomes(name, frame[name].to_numpy(), counts[0], frame.index)
        return placeholder, outcomes, f"counted by {name} times the weight"
    y, success = response.extract_binary(frame)
    return y[None], counts, success


def _apply_counts(observations: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Return the observations with a positive count, their counts, and their rows' indices.

    `counts` has the shape (1, n), or (2, n) for successes and failures, which become separate rows.
    """
    indices, outcomes = np.nonzero(counts.T)
    observations = observations.take(indices, axis=1)
    if len(counts) == 2:
        observations[-1] = 1 - outcomes
    return observations, counts[outcomes, indices], indices


def _list_mle_notes(names: tuple[str, ...], observations: Array, success: str | None) -> list[str]:
    """List the reasons why no MLE exists. `names` are the coefficients of a regression."""
    notes, y = [], observations[-1]
    if names and (collinear := [names[j] for j in find_collinear_columns(observations[:-1])]):
        consequence = "there is no MLE and only the prior identifies their coefficients"
        notes.append(f"the columns {', '.join(collinear)} are collinear, so {consequence}")
    if success and y.min() == y.max():
        notes.append(f"the response is constant: {success} in {'every' if y[0] else 'no'} row")
    return notes


def load_dataset(
    model: StatisticalModel,
    data: object,
    column: str | None,
    formula: str | None,
    drop_missing: bool,
    has_prior: bool,
    options: ReadOptions,
    weights: str | None = None,
) -> ObservedDataset:
    """Read and validate the observations of `model` in `data`.

    `data`, `column`, `formula`, `drop_missing` and `weights` are the arguments of `compare`.
    Without `has_prior`, a model that needs a prior raises InputError with a suggestion.
    """
    response, right_side = _parse_column_or_formula(model, column, formula)
    if not isinstance(weights, str | None):
        raise InputError("weights", None, f"must name a column; got {type(weights).__name__}")
    weight_names = [] if weights is None else [normalize_text(weights)]
    covariates = list(model.columns[:-1]) if right_side is None else []
    required_names, labels = find_names(right_side or "")
    required_names.update(covariates, weight_names, [response.name] if response else [])
    if response and model.is_regression:
        required_names |= find_names(response.name)[0]
    table = read_table(data, required_names, labels, options)
    for name in weight_names:
        lookup_name("weights", name, dict.fromkeys(filter(None, table.cells.columns)))
    if response is None:
        name = model.columns[-1]
        is_named = model.is_user_defined and name in table.cells
        response = Response(
            "column", name if is_named else _get_default_column(table, weight_names)
        )
    computed = _parse_computed_response(model, response, list(table.cells.columns))
    used_names, terms = (computed.names if computed else [response.name]) + weight_names, None
    if isinstance(model, RegressionModel) and right_side is not None:
        terms = _parse_terms(model, right_side, table, used_names)
        covariates = terms.names
    columns = dict.fromkeys([*used_names, *covariates])
    factors = {name: name in terms.names_with_levels for name in labels} if terms else {}
    frame, dropped = select_columns(table, response.option, columns, factors, options, drop_missing)
    notes = [f"{dropped:,} row{'s' * (dropped != 1)} with missing values dropped"] * drop_missing
    if blank_count := table.blank_cell_count:
        notes.append(f"{blank_count:,} blank row{'s' * (blank_count > 1)} among the values skipped")
    del table  # here and below, lowers the peak memory
    counts = extract_weights(frame, weight_names[0])[None] if weight_names else None
    if counts is not None:
        compute_sample_size(counts)
        frame, counts = frame[counts[0] > 0], counts[:, counts[0] > 0]
    if isinstance(model, Multinomial):
        if response.comparison:
            raise InputError("column", column, "must name a column of categories, not a condition")
        frequencies = None if counts is None else counts[0]
        dataset = count_categories(model, frame[response.name], frequencies)
        settings: Row = {"response": response.name, "dropped": dropped, "weights": weights}
        settings |= {name: value for name, value in vars(options).items() if value is not None}
        return replace(dataset, settings=settings | dataset.settings, notes=notes + dataset.notes)
    y, counts, success = _extract_response(model, response, computed, frame, counts)
    if terms:
        design, matrix = terms.build_design(frame)
        names = design.coefficients
    else:
        names = tuple(covariates)
        matrix = np.reshape([extract_numbers(frame, name) for name in covariates], (-1, len(frame)))
    observations = np.empty((len(names) + 1, len(frame)))
    observations[:-1], observations[-1] = matrix, y[0]
    del matrix
    for name, values in zip([*names, response.name], observations, strict=True):
        check_magnitude(name, values, frame.index)
    if model.support:
        rule = f"{model.name} needs values that are {model.support.description}"
        check_values(response.name, y[0], model.support.contains_values(y[0]), frame.index, rule)
    offsets = sum_offsets(terms, frame) if terms else None
    n, rows, first_indices = len(frame), frame.index, None
    if counts is not None:
        n = compute_sample_size(counts)
        observations, counts, indices = _apply_counts(observations, counts)
        offsets = None if offsets is None else offsets[indices]
        row_indices, first_indices = np.unique(indices, return_index=True)
        rows = rows[row_indices]
    if isinstance(model, RegressionModel):
        if reserved := set(names).intersection(model.dispersion):
            name = reserved.pop()
            problem = f"{model.name} has a parameter {name}; write I({name}) for the column"
            raise InputError("formula", formula, problem)
        offsets, counts = (None if array is None else array[None] for array in (offsets, counts))
        model = model.with_design(replace(design, offsets=offsets, weights=counts))
    if model.needs_prior and not has_prior:
        example = model.suggest_prior(observations)
        problem = f"no default suits every scale; give one, such as '{example}'"
        raise InputError("prior", None, problem)
    mle_notes = _list_mle_notes(names if terms else (), observations, success)
    settings = {
        "response": response.name if computed else success or response.name,
        "success": success,
        "formula": formula,
        "dropped": dropped,
        **({} if counts is None else {"weights": weights, "row_count": len(rows)}),
        **{name: value for name, value in vars(options).items() if value is not None},
    }
    notes += mle_notes
    if counts is None or model.is_regression:  # the design of a regression holds the counts
        statistic = model.compute_statistic(observations)
    else:
        statistic = model.compute_weighted_statistic(observations, counts)
    return ObservedDataset(
        model, n, statistic, settings, rows, notes, bool(mle_notes), first_indices
    )
