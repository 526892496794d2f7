"""User-written arithmetic, which is evaluated from its syntax tree and never executed as code."""

import ast
import difflib
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from inspect import signature
from typing import Any, TypeVar

from ..core.errors import InputError

Operand = TypeVar("Operand")
Entry = TypeVar("Entry")

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_LAMBDA = "lambda__"  # replaces `lambda`, which is a common parameter name and a Python keyword
_SUM_OPERATORS, _PRODUCT_OPERATORS = (ast.Add, ast.Sub), (ast.Mult, ast.Div)
_CHAIN_BLOCK_SIZE = 64
_MAX_EXCERPT_LENGTH = 60


def create_nesting_error(option: str, text: str) -> InputError:
    """Return the error for an expression `text` that exceeds a recursion limit."""
    return InputError(option, text, "operations are nested too deeply; simplify the expression")


def _reduce_chain(
    root: ast.BinOp, visit: Callable[[ast.expr], Operand], to_operand: Callable[[float], Operand]
) -> Operand:
    """Evaluate a sum or product left to right in blocks, so that a long one stays shallow."""
    is_sum = isinstance(root.op, _SUM_OPERATORS)
    operators = _SUM_OPERATORS if is_sum else _PRODUCT_OPERATORS
    steps = []
    first: ast.expr = root
    while isinstance(first, ast.BinOp) and isinstance(first.op, operators):
        steps.append((_OPERATORS[type(first.op)], first.right))
        first = first.left
    blocks = [visit(first)]
    for index, (operation, operand) in enumerate(reversed(steps), 1):
        if index % _CHAIN_BLOCK_SIZE == 0:
            blocks.append(to_operand(0 if is_sum else 1))
        blocks[-1] = operation(blocks[-1], visit(operand))
    return reduce(_OPERATORS[operators[0]], blocks)


@dataclass(frozen=True)
class ArithmeticExpression:
    """The syntax `tree` of `text`, the value of the user's `option`."""

    option: str
    text: str
    tree: ast.expr

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the text, since a deep `tree` would exceed the recursion limit."""
        return parse_arithmetic, (self.option, self.text, len(self.text))

    def evaluate_tree(
        self,
        to_operand: Callable[[float], Any],
        symbols: Mapping[str, Any],
        functions: Mapping[str, Callable[..., Any]],
    ) -> Any:
        """Evaluate the expression on any type with arithmetic operators, such as arrays or nodes.

        `to_operand` converts a literal to that type. `symbols` and `functions` give the names.
        """

        def visit_node(node: ast.expr) -> Any:
            match node:
                case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
                    return to_operand(value)
                case ast.Name(id=name):
                    return self._lookup_name("symbol", name.replace(_LAMBDA, "lambda"), symbols)
                case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                    return _OPERATORS[type(sign)](visit_node(operand))
                case ast.BinOp(left=base, op=ast.Pow(), right=exponent):
                    return visit_node(base) ** visit_node(exponent)
                case ast.BinOp(op=sign) if type(sign) in _OPERATORS:
                    return _reduce_chain(node, visit_node, to_operand)
                case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                    function = self._lookup_name("function", name, functions)
                    arity = getattr(function, "nin", 0) or len(signature(function).parameters)
                    if len(arguments) == arity:
                        return function(*map(visit_node, arguments))
            usage = f"numbers, + - * / ^, brackets, {', '.join(symbols)} and functions like log(…)"
            excerpt = ast.get_source_segment(_to_python_syntax(self.text), node) or ""
            excerpt = excerpt.replace(_LAMBDA, "lambda")[:_MAX_EXCERPT_LENGTH]
            raise InputError(self.option, self.text, f"cannot use '{excerpt}'; use {usage}")

        try:
            return visit_node(self.tree)
        except RecursionError:
            raise create_nesting_error(self.option, self.text) from None

    def _lookup_name(self, kind: str, name: str, entries: Mapping[str, Entry]) -> Entry:
        if name not in entries:
            matches = difflib.get_close_matches(name, entries, n=1)
            suggestion = f"did you mean '{matches[0]}'?" if matches else f"use {', '.join(entries)}"
            raise InputError(self.option, self.text, f"unknown {kind} '{name}'; {suggestion}")
        return entries[name]


def _to_python_syntax(text: str) -> str:
    return re.sub(r"\blambda\b", _LAMBDA, text).replace("^", "**").replace("−", "-")


def parse_arithmetic(option: str, text: object, max_length: int) -> ArithmeticExpression:
    """Parse `text`, the value of `option`, or raise `InputError`."""
    if not isinstance(text, str):
        raise InputError(option, text, f"must be a string; got {type(text).__name__}")
    text = " ".join(text.split())
    if len(text) > max_length:
        raise InputError(option, text, f"the limit is {max_length} characters; got {len(text)}")
    try:
        tree = ast.parse(_to_python_syntax(text), mode="eval").body
    except (RecursionError, MemoryError):  # MemoryError is the parser's stack overflow
        raise create_nesting_error(option, text) from None
    except (SyntaxError, ValueError) as error:
        if "too many nested" in str(error):
            raise create_nesting_error(option, text) from None
        raise InputError(option, text, "not an expression; check the brackets and signs") from None
    return ArithmeticExpression(option, text, tree)
