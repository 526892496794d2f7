"""Expression graphs. Nodes are interned, so equal subexpressions are one node, computed once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..kernels import interpreter
from ..kernels.interpreter import ADD, CONSTANT, EXP, FMA, LOG, MULTIPLY, RECIPROCAL, SOFTPLUS

SYMBOL = -1
_POSITIVE_OPERATIONS = (EXP, SOFTPLUS, interpreter.EXPIT, interpreter.MILLS, interpreter.SQRT)
_MAX_INTEGER_POWER = 64


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """An operation of `kernels.interpreter`, or `SYMBOL`, applied to `arguments`."""

    operation: int
    arguments: tuple["Node", ...]
    payload: Any  # a constant's value, a symbol's name, or a polygamma's order
    symbols: frozenset[str]  # the names on which the node depends
    is_positive: bool

    def __reduce__(self) -> tuple[object, ...]:
        """Intern the node again in the process that unpickles it."""
        return _intern_node, (self.operation, self.arguments, self.payload, self.is_positive)

    def __add__(self, other: "Node | float") -> "Node":
        return fma(ONE, as_node(other), self)

    def __sub__(self, other: "Node | float") -> "Node":
        return fma(as_node(-1.0), as_node(other), self)

    def __mul__(self, other: "Node | float") -> "Node":
        return fma(self, as_node(other), ZERO)

    def __truediv__(self, other: "Node | float") -> "Node":
        return self * apply_function(RECIPROCAL, as_node(other))

    def __neg__(self) -> "Node":
        return self * -1.0

    def __pos__(self) -> "Node":
        return self

    def __pow__(self, exponent: "Node") -> "Node":
        power = math.nan if exponent.symbols else exponent.payload
        if not (abs(power) <= _MAX_INTEGER_POWER and power == int(power)):
            return apply_function(EXP, exponent * apply_function(LOG, self))
        if power <= 0:
            return ONE / self ** as_node(-power) if power else ONE
        half = self ** as_node(power // 2)
        return half * half * (self if power % 2 else ONE)


@cache
def _intern_node(operation: int, arguments: tuple[Node, ...], payload: Any, positive: bool) -> Node:
    names = frozenset([payload] if operation == SYMBOL else [])
    symbols = names.union(*(argument.symbols for argument in arguments))
    return Node(operation, arguments, payload, symbols, positive)


def as_node(value: Node | float) -> Node:
    """Return `value` if it is a node, and otherwise the constant node of that number."""
    if isinstance(value, Node):
        return value
    return _intern_node(CONSTANT, (), float(value), bool(value > 0))


def make_symbol(name: str, positive: bool = False) -> Node:
    """Return the variable `name`. Logarithms of products with a `positive` one are expanded."""
    return _intern_node(SYMBOL, (), name, positive)


ZERO, ONE = as_node(0.0), as_node(1.0)


def _combine_nodes(operation: int, *arguments: Node) -> Node:
    return _intern_node(operation, arguments, None, all(a.is_positive for a in arguments))


def fma(a: Node, b: Node, c: Node) -> Node:
    """Return a·b + c, with constants folded."""
    if a is ZERO or b is ZERO:
        return c
    if not b.symbols:
        a, b = b, a
    if not b.symbols:
        if not c.symbols:
            return as_node(a.payload * b.payload + c.payload)
        a, b = ONE, as_node(a.payload * b.payload)
        return c if b is ZERO else _combine_nodes(ADD, b, c)
    if not a.symbols and b.operation == MULTIPLY and not b.arguments[0].symbols:
        a, b = as_node(a.payload * b.arguments[0].payload), b.arguments[1]
    if a is ONE:
        return b if c is ZERO else _combine_nodes(ADD, b, c)
    return _combine_nodes(MULTIPLY, a, b) if c is ZERO else _combine_nodes(FMA, a, b, c)


@cache  # a power shares its factors, so the recursion would otherwise be exponential
def _expand_log(x: Node) -> Node | None:
    """Return log(x) in a form that is accurate in the tails and separates parameters from data."""
    arguments = x.arguments
    if x.operation == EXP:
        return arguments[0]
    if x.operation == RECIPROCAL:
        return -apply_function(LOG, arguments[0])
    if x.operation == interpreter.EXPIT:
        return -apply_function(SOFTPLUS, -arguments[0])
    if x.operation == MULTIPLY and (arguments[0].is_positive or arguments[1].is_positive):
        return apply_function(LOG, arguments[0]) + apply_function(LOG, arguments[1])
    if x.operation == ADD and ONE in arguments:
        return apply_function(interpreter.LOG1P, arguments[arguments[0] is ONE])
    return None


def apply_function(operation: int, x: Node, order: int = 0) -> Node:
    """Return the unary `operation` of `x`, simplified. `order` is that of a polygamma function."""
    if not x.symbols:
        value, operation = np.empty(1), interpreter.STRICT_LOG if operation == LOG else operation
        interpreter.apply_operation(operation, order, np.array([x.payload]), value)
        return as_node(value[0])
    if operation == LOG and (expanded := _expand_log(x)):
        return expanded
    if operation == interpreter.LOG1P and x.operation == EXP:
        return apply_function(SOFTPLUS, x.arguments[0])
    is_positive = operation in _POSITIVE_OPERATIONS or (operation == RECIPROCAL and x.is_positive)
    return _intern_node(operation, (x,), order, is_positive)


def iterate_nodes(root: Node, visited: set[Node]) -> Iterator[Node]:
    """Yield the nodes under `root` that are not in `visited`, in post-order, and add them to it.

    The traversal is iterative, since a long sum is a deep chain.
    """
    stack = [root]
    while stack:
        if pending := [argument for argument in stack[-1].arguments if argument not in visited]:
            stack += pending
        elif (node := stack.pop()) not in visited:
            visited.add(node)
            yield node


def replace_arguments(x: Node, arguments: tuple[Node, ...]) -> Node:
    """Return the operation of `x` applied to `arguments`, without simplification."""
    return _intern_node(x.operation, arguments, x.payload, x.is_positive)


def split_terms(x: Node) -> list[Node]:
    """Return the terms whose sum is `x`."""
    if x.operation == ADD:
        return [term for argument in x.arguments for term in split_terms(argument)]
    if x.operation == FMA:
        return [x.arguments[0] * x.arguments[1], *split_terms(x.arguments[2])]
    return [x]
