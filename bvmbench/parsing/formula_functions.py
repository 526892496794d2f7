"""R's functions for formula terms, and checks of operators that R and Python read differently."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd


def _compute_logarithm(values: Any, base: Any = None) -> Any:
    """Unlike `np.log`, whose second parameter is the output array, take a base."""
    return np.log(values) if base is None else np.log(values) / np.log(base)


def _move_reference_level(values: Any, ref: object) -> pd.Series:
    """Return `values` as a categorical whose first level is `ref`."""
    column = pd.Series(getattr(values, "__wrapped__", values)).astype("category")
    levels = list(column.cat.categories)
    matches = [level for level in levels if level == ref or str(level) == str(ref)]
    if not matches:
        raise ValueError(f"ref must be one of {', '.join(map(str, levels[:10]))}; got {ref!r}")
    return column.cat.reorder_categories(sorted(levels, key=lambda level: level != matches[0]))


FORMULA_FUNCTIONS = {
    **{name: getattr(np, name) for name in "sqrt abs log1p expm1 sin cos floor pi mean".split()},
    "log": _compute_logarithm,
    "exp10": partial(np.power, 10.0),
    "sd": partial(np.std, ddof=1),
    "pmin": lambda first, second: np.minimum(first, second),
    "pmax": lambda first, second: np.maximum(first, second),
    "ifelse": lambda test, yes, no: pd.Series(np.where(test, yes, no)),
    "relevel": _move_reference_level,
    "offset": lambda values: values,
    "c": lambda *items: list(items),
    "TRUE": True,
    "FALSE": False,
}


def check_operators(expression: str, evaluate: Callable[[str], Any]) -> None:
    """Raise ValueError if `expression` has different values in R and in Python.

    `evaluate` returns the value of a subexpression.
    """

    def is_boolean(node: ast.expr) -> bool:
        return pd.api.types.is_bool_dtype(getattr(evaluate(ast.unparse(node)), "dtype", float))

    for node in ast.walk(ast.parse(expression, mode="eval")):
        if isinstance(node, ast.Compare):
            operators = [getattr(operand, "op", None) for operand in (node.left, *node.comparators)]
            if any(isinstance(operator, ast.BitAnd | ast.BitOr) for operator in operators):
                problem = "& and | take precedence over comparisons"
                raise ValueError(f"{problem}; add parentheses, as in I((a > 0) & (b < 1))")
        elif (
            isinstance(node, ast.BinOp)
            and isinstance(node.op, ast.Add | ast.Sub)
            and is_boolean(node.right)
            and is_boolean(node.left)
        ):
            problem = f"{ast.unparse(node)} is arithmetic on booleans"
            raise ValueError(f"{problem}; write 1*({ast.unparse(node.left)}) for 0 and 1")
