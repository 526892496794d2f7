"""Responses that are expressions or grouped counts, offsets, and frequency weights."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..core.errors import InputError
from ..core.limits import MAX_MAGNITUDE, MAX_SAMPLE_SIZE
from ..core.typing import Array
from .columns import format_row_labels
from .design_matrix import FormulaTerms
from .formulas import extract_numbers

_PROPORTION_TOLERANCE = 5.1e-5  # admits proportions rounded to four decimals
_CBIND = re.compile(r"cbind\s*\((.*)\)", re.DOTALL)
_DELIMITER = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'|[()\[\],]""")


def check_values(name: str, values: Array, is_valid: Array, rows: pd.Index, rule: str) -> None:
    """Raise InputError, naming the `rows` where `values` break `rule`."""
    if not is_valid.all():
        cells = f"{values[~is_valid][0]:.12g} in {format_row_labels(rows[~is_valid])}"
        raise InputError("data", None, f"{rule}, but {name} is {cells}")


def check_magnitude(name: str, values: Array, rows: pd.Index) -> None:
    rule = "values must be finite and within 1e30"
    check_values(name, values, abs(values) <= MAX_MAGNITUDE, rows, rule)


def _check_counts(subject: str, name: str, values: Array, rows: pd.Index) -> Array:
    is_valid = (values >= 0) & (values <= MAX_SAMPLE_SIZE) & (values == values.round())
    check_values(name, values, is_valid, rows, f"{subject} must be integers from 0 to 1e12")
    return values


def _split_arguments(text: str) -> list[str]:
    """Split `text` at the commas outside brackets and quotes."""
    depth, start, arguments = 0, 0, []
    for token in _DELIMITER.finditer(text):
        depth += (token[0] in ("(", "[")) - (token[0] in (")", "]"))
        if token[0] == "," and not depth:
            arguments.append(text[start : token.start()].strip())
            start = token.end()
    return [*arguments, text[start:].strip()]


@dataclass(frozen=True)
class ComputedResponse:
    """A left side such as `log(y)`, or `cbind(successes, failures)` if `is_grouped`."""

    text: str
    expressions: list[tuple[str, FormulaTerms]]

    @classmethod
    def parse_text(cls, text: str, columns: Sequence[str]) -> "ComputedResponse":
        match = _CBIND.fullmatch(text)
        arguments = _split_arguments(match[1]) if match else [text]
        if match and (len(arguments) != 2 or not all(arguments)):
            raise InputError("formula", text, "write cbind(successes, failures)")
        terms = [FormulaTerms.from_expression(argument, columns) for argument in arguments]
        return cls(text, list(zip(arguments, terms, strict=True)))

    @property
    def is_grouped(self) -> bool:
        return len(self.expressions) == 2

    @property
    def names(self) -> list[str]:
        return [name for _, terms in self.expressions for name in terms.names]

    def evaluate_columns(self, frame: pd.DataFrame) -> Array:
        """Return the response (1, n), or the checked successes and failures (2, n)."""
        columns = []
        for text, terms in self.expressions:
            (values,) = terms.evaluate_offsets(frame).values()
            if self.is_grouped:
                _check_counts("the counts in cbind", text, values, frame.index)
            columns.append(values)
        return np.array(columns)


def is_grouped_response(text: str) -> bool:
    return bool(_CBIND.fullmatch(text))


def extract_weights(frame: pd.DataFrame, name: str) -> Array:
    """Return the checked frequency weights in the column `name`, shape (n,)."""
    return _check_counts("frequency weights", name, extract_numbers(frame, name), frame.index)


def count_outcomes(name: str, proportions: Array, trials: Array, rows: pd.Index) -> Array:
    """Return the successes and failures (2, n) of `proportions` (n,) among `trials` (n,)."""
    successes = (proportions * trials).round()
    is_valid = (successes >= 0) & (successes <= trials)
    is_valid &= abs(proportions - successes / trials) <= _PROPORTION_TOLERANCE
    rule = "a proportion times its weight must be an integer from 0 to the weight"
    check_values(name, proportions, is_valid, rows, rule)
    return np.array([successes, trials - successes])


def sum_offsets(terms: FormulaTerms, frame: pd.DataFrame) -> Array | None:
    """Return the sum (n,) of the checked `offset` terms, or None if there are none."""
    offsets = terms.evaluate_offsets(frame)
    for name, values in offsets.items():
        check_magnitude(name, values, frame.index)
    return np.sum(list(offsets.values()), axis=0) if offsets else None


def compute_sample_size(weights: Array) -> int:
    """Return the number of observations that `weights` represent."""
    if not 1 <= (total := weights.sum()) <= MAX_SAMPLE_SIZE:
        raise InputError("data", None, f"the counts must sum to between 1 and 1e12; got {total:g}")
    return int(total)
