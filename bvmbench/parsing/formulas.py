"""Formula syntax: column references, and responses such as `Type == 'c'`."""

import ast
import re
from dataclasses import dataclass
from itertools import pairwise

import pandas as pd

from ..core.errors import InputError, lookup_name
from ..core.typing import Array
from ..core.values import format_value
from .columns import format_row_labels
from .table_reader import normalize_text

# The method of pandas.Series for each operator.
_COMPARISONS = {"==": "eq", "!=": "ne", "<=": "le", ">=": "ge", "<": "lt", ">": "gt"}
_COMPARISON = re.compile(rf"(`[^`]*`|[^`]+?)\s*({'|'.join(_COMPARISONS)})\s*(.+)", re.DOTALL)
_STRING = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
TOKEN = re.compile(
    rf"{_STRING}|%in%|[~^]"
    r"|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])"
    r"|(?<=[)\]`])\.[\w.]+|\w+\s*=(?!=)"  # attributes and keyword arguments
    r"|(?P<factor>(?:C|factor|as\.factor)\(\s*(?![\w.]+\s*\((?<!Q\()))?"
    rf"(?:`(?P<quoted>[^`]*)`|Q\(\s*(?P<literal>{_STRING})\s*\)|(?P<name>[\w.]+))"
    r"(?=\s*(?P<next>.?))"
)


def get_token_name(token: re.Match[str]) -> str | None:
    """Return the column or function name that a match of `TOKEN` contains, if any."""
    return token["literal"][1:-1] if token["literal"] else token["quoted"] or token["name"]


def find_names(text: str) -> tuple[set[str], set[str]]:
    """Return the possible column names in `text`, and those used only as `C(name)`."""
    labels, others = set[str](), set[str]()
    for token in TOKEN.finditer(text):
        if (name := get_token_name(token)) and name != "." and token["next"] != "(":
            (labels if token["factor"] and token["next"] in ",)" else others).add(name)
    return labels | others, labels - others


def split_formula(text: str) -> list[str]:
    """Split `text` at each `~` outside quotes."""
    indices = [-1, *(token.start() for token in TOKEN.finditer(text) if token[0] == "~"), len(text)]
    return [text[start + 1 : end].strip() for start, end in pairwise(indices)]


def _format_outcome(value: str | float) -> str:
    return repr(value) if isinstance(value, str) else format_value(float(value))


@dataclass(frozen=True)
class Response:
    """The response column `name`, optionally compared with `value`, as in `Type == 'c'`."""

    option: str  # "column" or "formula", for error messages
    name: str
    comparison: str | None = None  # an operator such as "=="
    value: str | float = 0.0

    def _evaluate_comparison(self, column: pd.Series, comparison: str) -> tuple[Array, str]:
        text = f"{self.name} {comparison} {_format_outcome(self.value)}"
        if isinstance(self.value, str) != isinstance(column.dtype, pd.CategoricalDtype):
            kind = "numbers" if isinstance(self.value, str) else "labels; quote the label"
            raise InputError(self.option, text, f"{self.name} holds {kind}")
        if isinstance(value := self.value, str):
            levels = {str(level): level for level in column.cat.categories}
            value = lookup_name(self.option, value, levels)
            if comparison not in ("==", "!=") and not column.cat.ordered:
                problem = f"{self.name} has unordered labels; use ==, != or an ordered categorical"
                raise InputError(self.option, text, problem)
        return getattr(column, _COMPARISONS[comparison])(value).to_numpy(float), text

    def is_proportion(self, frame: pd.DataFrame) -> bool:
        """Return whether the response lies in [0, 1], and has a value other than 0 and 1."""
        column = frame[self.name]
        if self.comparison or column.dtype != float:
            return False
        return bool(column.between(0, 1).all() and not column.isin((0, 1)).all())

    def extract_binary(self, frame: pd.DataFrame) -> tuple[Array, str]:
        """Return the response as zeros and ones, shape (n,), and the condition that gives 1."""
        column = frame[self.name]
        if self.comparison:
            return self._evaluate_comparison(column, self.comparison)
        if column.dtype == bool or (column.dtype == float and column.isin((0, 1)).all()):
            return column.to_numpy(float), f"{self.name} == {True if column.dtype == bool else 1}"
        levels = column.astype("category").cat.remove_unused_categories().dtype
        outcomes = list(levels.categories if levels.ordered else levels.categories.sort_values())
        success = f"{self.name} == {_format_outcome(outcomes[-1])}"
        is_proportion = self.option == "formula" and self.is_proportion(frame)
        if len(outcomes) != 2 or is_proportion:
            listed = ", ".join(map(_format_outcome, outcomes[:5])) + ", ..." * (len(outcomes) > 5)
            advice = f"write a comparison, such as {success}"
            if is_proportion:
                advice = "for proportions, give the column of the numbers of trials as weights"
            elif self.option == "formula" and column.dtype == float and column.min() >= 0:
                advice = (
                    f"for counts of successes write cbind({self.name}, failures), "
                    "and for category codes or a threshold, a comparison with == or >"
                )
            problem = f"expected two outcomes; got {listed}; {advice}"
            raise InputError(self.option, self.name, problem)
        return (column == outcomes[1]).to_numpy(float), success

    def extract_numeric(self, frame: pd.DataFrame) -> Array:
        """Return the response as floats, shape (n,)."""
        if self.comparison:
            return self._evaluate_comparison(frame[self.name], self.comparison)[0]
        return extract_numbers(frame, self.name)


def extract_numbers(frame: pd.DataFrame, name: str) -> Array:
    """Return the column `name` as floats, shape (n,). Raises InputError for a column of labels."""
    if isinstance(frame[name].dtype, pd.CategoricalDtype):
        cell = f"{frame[name].iloc[0]!r} in {format_row_labels(frame.index[:1])}"
        raise InputError("data", None, f"{name} must hold numbers, but has {cell}")
    return frame[name].to_numpy(float)


def _unquote_name(text: str) -> str:
    return text[1:-1] if re.fullmatch("`[^`]*`", text) else text


def parse_response(option: str, source: object) -> Response:
    """Parse the value of `column`, or the left side of `formula`; `option` names which."""
    text = normalize_text(source)
    if option == "formula":
        text = re.sub(r"^(?:C|factor|as\.factor)\((.*)\)$", r"\1", text)
        text = re.sub(r"""Q\((["'])(.*?)\1\)""", r"`\2`", text)
    if match := _COMPARISON.fullmatch(re.sub(r"^I?\((.*)\)$", r"\1", text)):
        try:
            value = ast.literal_eval({"TRUE": "True", "FALSE": "False"}.get(match[3], match[3]))
        except (SyntaxError, ValueError):
            value = None
        if isinstance(value, str | int | float):
            return Response(option, _unquote_name(match[1]), match[2], value)
        if option == "formula":
            problem = "compare with a number or a quoted label, as in Type == 'c'"
            raise InputError(option, text, problem)
    return Response(option, _unquote_name(text))
