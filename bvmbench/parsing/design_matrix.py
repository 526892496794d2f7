"""The design matrix of a formula's right side, built with formulaic.

formulaic evaluates terms as Python, so column names are replaced by generated aliases.
"""

import builtins
import keyword
import math
import re
import uuid
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, lookup_name
from ..core.typing import Array
from ..models.regression import RegressionDesign
from .formula_functions import FORMULA_FUNCTIONS, check_operators
from .formulas import TOKEN, extract_numbers, get_token_name

_MAX_EXPANDED_TERMS = 4096


def _expand_operator(
    symbol: str, to_terms: Callable[..., Any], *operands: Any, **keywords: Any
) -> Any:
    """Apply the operator `symbol`, unless a term would be lost or the result is too large."""
    sizes = list(map(len, operands))
    count = sum(sizes) if symbol in "+-" else math.prod(sizes)
    first, *others = [str(next(iter(terms), "")) for terms in operands] or [""]
    power = int(others[0]) if symbol in ("^", "**") and others[0].isdigit() else 0
    if sizes == [1, 1] and (power > 1 or (symbol in "*:" and others == [first])):
        term = f"{first}{symbol}{others[0]}"
        raise ValueError(f"{term} equals {first}; write I({first}**{power or 2})")
    if (sizes[0] ** min(power, 64) if power else count) > _MAX_EXPANDED_TERMS:
        raise ValueError(f"'{symbol}' expands to more than {_MAX_EXPANDED_TERMS:,} terms")
    return to_terms(*operands, **keywords)


def _evaluate_factor(expression: str, context: Mapping[str, Any]) -> Any:
    """Return the value of `expression`, after `check_operators`."""
    from formulaic.utils.stateful_transforms import stateful_eval

    def evaluate_source(source: str) -> Any:
        return stateful_eval(source, context, None, None, None)

    check_operators(expression, evaluate_source)
    return evaluate_source(expression)


def _find_offsets(terms: Sequence[Any], source: str) -> list[str]:
    """Return the `terms` that are calls of `offset`, which must be all the calls in `source`."""
    offsets = [
        term.factors[0].expr
        for term in terms
        if len(term.factors) == 1 and term.factors[0].expr.startswith("offset(")
    ]
    calls = [token for token in TOKEN.finditer(source) if token["next"] == "("]
    call_count = sum(token["name"] == "offset" for token in calls)
    products = [factor.expr for term in terms for factor in term.factors if len(term.factors) > 1]
    if call_count != len(offsets) or set(products) & set(offsets):
        raise ValueError("add each offset once, as a term of its own, as in x + offset(-log(t))")
    return offsets


class FormulaTerms:
    """The parsed right side of a formula.

    Parameters
    ----------
    text : str
    columns : sequence of str
        The column names of the table.
    dot_columns : sequence of str
        The columns that the term `.` expands to.
    max_columns : int
        The limit on the number of columns of the design matrix.
    limit_reason : str
        Follows that limit in an error message.

    Attributes
    ----------
    names : list of str
        The columns that the terms and the offsets use.
    offset_names : list of str
        The columns that the offsets use.
    names_with_levels : list of str
        The columns whose levels are listed, as in `C(g, levels=[...])`.
    """

    def __init__(
        self,
        text: str,
        columns: Sequence[str],
        dot_columns: Sequence[str],
        max_columns: int,
        limit_reason: str = "",
    ) -> None:
        from formulaic import Formula
        from formulaic.parser import DefaultFormulaParser
        from formulaic.transforms import TRANSFORMS

        self._text, self._max_columns, self._limit_reason = text, max_columns, limit_reason
        prefix = f"v{uuid.uuid4().hex}"
        self._aliases = {name: f"{prefix}_{index}_" for index, name in enumerate(columns) if name}
        self._columns = {alias: name for name, alias in self._aliases.items()}
        self._alias_pattern = re.compile(rf"{prefix}_\d+_")
        self._context = TRANSFORMS | FORMULA_FUNCTIONS
        self._context |= dict.fromkeys(("C", "factor"), self._create_factor)
        for name in ("poly", "bs", "cr", "cs", "cc"):
            self._context[name] = partial(self._create_basis, TRANSFORMS[name])
        parser = DefaultFormulaParser(feature_flags=set())
        for symbol, operators in parser.operator_resolver.operator_table.items():
            for operator in operators:
                operator.to_terms = partial(_expand_operator, symbol, operator.to_terms)
        source = TOKEN.sub(self._translate_token, text) if text != "." or dot_columns else "1"
        context = {"__formulaic_variables_available__": list(map(self._aliases.get, dot_columns))}
        with self._translate_errors():
            terms = list(Formula(source, _parser=parser, _context=context))
            self._offsets = _find_offsets(terms, source)
            covariates = [term for term in terms if term.factors[0].expr not in self._offsets]
            self._formula = Formula(covariates, _ordering="none")
            self._check_width(len(self._formula))
        self._factors = {item.expr: item for term in self._formula for item in term.factors}
        self.names = self._find_columns(" ".join([*self._factors, *self._offsets]))
        self.offset_names = self._find_columns(" ".join(self._offsets))
        factors_with_levels = [factor for factor in self._factors if "levels=" in factor]
        self.names_with_levels = self._find_columns(" ".join(factors_with_levels))

    @classmethod
    def from_expression(cls, text: str, columns: Sequence[str]) -> "FormulaTerms":
        """Return terms whose only offset is the arithmetic `text`, for `evaluate_offsets`."""
        try:
            terms = cls(f"0 + offset({text})", columns, (), 1)
        except InputError as error:
            raise InputError("formula", text, error.problem) from None
        terms._text = text
        return terms

    def _find_columns(self, source: str) -> list[str]:
        return sorted({self._columns[alias] for alias in self._alias_pattern.findall(source)})

    def _translate_token(self, token: re.Match[str]) -> str:
        """Replace a column reference by the column's alias, and R syntax by Python syntax."""
        name, prefix = get_token_name(token), (token["factor"] or "").removeprefix("as.")
        if name is None or token["name"] == ".":
            return "**" if token[0] == "^" else token[0]
        is_call = token["next"] == "("
        if name in self._aliases and not is_call:
            return prefix + self._aliases[name]
        if token["name"]:
            owner, _, method = name.rpartition(".")
            root = name.partition(".")[0]
            if is_call and owner in self._aliases:
                return f"{prefix}{self._aliases[owner]}.{method}"
            preceding_text = token.string[: token.end()]
            is_nested = preceding_text.count("(") > preceding_text.count(")")
            is_python = keyword.iskeyword(name) or hasattr(builtins, name) or root in self._context
            if name == "as.factor" or (is_python and (is_call or is_nested or root == "np")):
                return token[0].removeprefix("as.")
        return lookup_name("formula", name, self._context if is_call else self._aliases)

    def _restore_names(self, source: str, quote: bool = True) -> str:
        def get_name(match: re.Match[str]) -> str:
            name = self._columns[match[0]]
            return f"`{name}`" if quote and not name.isidentifier() else name

        return self._alias_pattern.sub(get_name, source)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                yield
        except Exception as error:
            problem = self._restore_names(str(error).partition("\n")[0])
            raise InputError("formula", self._text, problem) from None

    def _check_width(self, count: int, subject: str = "the design") -> None:
        if count > self._max_columns:
            limit = f"the limit is {self._max_columns} parameters{self._limit_reason}"
            raise ValueError(f"{subject} needs at least {count:,} columns, and {limit}")

    def _create_factor(self, data: pd.Series, *arguments: Any, **keywords: Any) -> Any:
        from formulaic.transforms import C

        if (levels := keywords.get("levels")) is not None:
            self._check_width(len(levels), "levels")
            if unlisted := sorted(set(pd.Series(data).drop_duplicates()) - set(levels)):
                raise ValueError(f"levels omits {unlisted[0]!r}; add the level, or delete the rows")
        return C(data, *arguments, **keywords)

    def _create_basis(
        self, transform: Callable[..., Any], data: pd.Series, *arguments: Any, **keywords: Any
    ) -> Any:
        for size in (*arguments[:1], keywords.get("degree"), keywords.get("df")):
            self._check_width(size or 0, transform.__name__)
        return transform(data, *arguments, **keywords)

    def _count_columns(self, frame: pd.DataFrame) -> int:
        """Count the columns of the design matrix without forming the products of factors."""
        widths, categorical = {}, set()
        for expression in self._factors:
            result = _evaluate_factor(expression, self._context | dict(frame))
            metadata = getattr(result, "__formulaic_metadata__", None)
            data = getattr(result, "__wrapped__", result)
            is_text = getattr(getattr(data, "dtype", None), "kind", "f") in "OUT"
            if is_text or (metadata and metadata.kind.value == "categorical"):
                levels = pd.Series(data).unique()
                if len(levels) < 2 or pd.isna(levels).any():
                    problem = "has missing values" if len(levels) > 1 else "has only one level"
                    raise ValueError(f"{expression} {problem}; remove the term")
                if reserved := [level for level in levels if str(level).startswith("__")]:
                    raise ValueError(f"the label {reserved[0]!r} must not start with '__'")
                self._check_width(len(levels), f"{expression}, with one column per label,")
                categorical.add(expression)
                widths[expression] = len(levels) - 1
            elif expression[0].isdigit() and np.ndim(data) == 0:
                continue
            elif isinstance(data, dict):
                widths[expression] = len(data)
            else:
                widths[expression] = math.prod(np.shape(data)[1:])
        # A term spans every subset of the term's categorical factors, less the reference levels.
        subspaces = set()
        for term in self._formula:
            factors = frozenset(factor.expr for factor in term.factors).intersection(widths)
            self._check_width(math.prod(widths[key] + (key in categorical) for key in factors))
            for size in range(len(factors) + 1):
                subspaces |= set(map(factors.difference, combinations(factors & categorical, size)))
        return sum(math.prod(map(widths.__getitem__, factors)) for factors in subspaces)

    def _rename_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        columns = {self._aliases[name]: frame[name].array for name in self.names}
        for alias, column in columns.items():
            if column.dtype == "category":
                columns[alias] = column.remove_unused_categories()
        return pd.DataFrame(columns, index=range(len(frame)), copy=False)

    def evaluate_offsets(self, frame: pd.DataFrame) -> dict[str, Array]:
        """Return the values (n,) of each `offset` term for `frame`, by the text of the term."""
        offsets, context = {}, self._context | dict(self._rename_columns(frame))
        for expression in self._offsets:
            try:
                with self._translate_errors():
                    result = _evaluate_factor(expression, context)
                    values = np.asarray(getattr(result, "__wrapped__", result), float)
                    offsets[self._restore_names(expression)] = np.broadcast_to(values, len(frame))
            except InputError:
                for name in self._find_columns(expression):
                    extract_numbers(frame, name)  # names the cell, if labels are the cause
                raise
        return offsets

    def _group_coefficients(
        self, term_indices: Mapping[Any, list[int]], names: tuple[str, ...]
    ) -> dict[str, tuple[str, ...]]:
        """Return the coefficients of each term. `g` also stands for a lone term such as `C(g)`."""
        groups, by_column = {}, defaultdict[str, list[tuple[str, ...]]](list)
        for term, indices in term_indices.items():
            factors = [factor.expr for factor in term.factors]
            labels = [self._restore_names(text, text not in self._columns) for text in factors]
            if indices and factors != ["1"]:
                groups[":".join(labels)] = members = tuple(names[index] for index in indices)
                if all(len(self._find_columns(text)) == 1 for text in factors):
                    by_column[":".join(self._find_columns(text)[0] for text in factors)] += [
                        members
                    ]
        unique = {name: matches[0] for name, matches in by_column.items() if len(matches) == 1}
        return unique | groups

    def build_design(self, frame: pd.DataFrame) -> tuple[RegressionDesign, Array]:
        """Return the names of the coefficients and terms, and the design matrix (p, n)."""
        data = self._rename_columns(frame)
        with self._translate_errors():
            self._check_width(self._count_columns(data))
            matrix = self._formula.get_model_matrix(
                data, output="numpy", na_action="ignore", context=self._context
            )
            factor_pattern = "|".join(map(re.escape, sorted(self._factors, key=len, reverse=True)))

            def format_factor(match: re.Match[str]) -> str:
                # An alias that is a whole factor is displayed without backticks.
                return self._restore_names(match[0], quote=match[0] not in self._columns)

            aliased_names = matrix.model_spec.column_names
            names = tuple(re.sub(factor_pattern, format_factor, name) for name in aliased_names)
            self._check_width(len(names))
            if not names:
                raise ValueError("the design has no columns")
            if duplicates := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"two parameters are named {duplicates[0]!r}; rename the column")
            groups = self._group_coefficients(matrix.model_spec.term_indices, names)
            return RegressionDesign(names, groups), np.asarray(matrix, float).T
