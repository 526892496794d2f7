"""Parses the text of an expression into its graph, and lists the functions that it may call."""

import math
from collections.abc import Callable

from ..kernels import interpreter
from .arithmetic import create_nesting_error, parse_arithmetic
from .graph import Node, apply_function, as_node

MAX_LENGTH = 2000
# Differentiation and pickling recurse through the graph, with up to four stack frames a level.
_MAX_DEPTH = 160
_MAX_TERM_COUNT = 10_000  # the logarithm of nested powers expands to exponentially many terms


def _bind_operation(operation: int, order: int = 0) -> Callable[[Node], Node]:
    return lambda x: apply_function(operation, x, order)


_exp, _expit = _bind_operation(interpreter.EXP), _bind_operation(interpreter.EXPIT)
_gammaln = _bind_operation(interpreter.LOG_GAMMA)
_log_ndtr = _bind_operation(interpreter.LOG_NORMAL_CDF)


def _erfc(x: Node) -> Node:
    return _exp(_log_ndtr(x * -math.sqrt(2))) * 2


def _log_beta(a: Node, b: Node) -> Node:
    return _gammaln(a) + _gammaln(b) - _gammaln(a + b)


_FUNCTIONS_BY_SYNONYMS: dict[str, Callable[..., Node]] = {
    "exp": _exp,
    "expm1": _bind_operation(interpreter.EXPM1),
    "log ln": _bind_operation(interpreter.LOG),
    "log1p": _bind_operation(interpreter.LOG1P),
    "sqrt": _bind_operation(interpreter.SQRT),
    "abs Abs": _bind_operation(interpreter.ABS),
    "expit logistic": _expit,
    "softplus": _bind_operation(interpreter.SOFTPLUS),
    "Phi ndtr": lambda x: _exp(_log_ndtr(x)),
    "log_ndtr": _log_ndtr,
    "erf": lambda x: _erfc(-x) - 1,
    "erfc": _erfc,
    "loggamma lgamma gammaln": _gammaln,
    "gamma": lambda x: _exp(_gammaln(x)),
    "digamma": _bind_operation(interpreter.POLYGAMMA, 0),
    "trigamma": _bind_operation(interpreter.POLYGAMMA, 1),
    "factorial": lambda x: _exp(_gammaln(x + 1)),
    "betaln": _log_beta,
    "beta": lambda a, b: _exp(_log_beta(a, b)),
    "binomial": lambda n, k: _exp(_gammaln(n + 1) - _gammaln(k + 1) - _gammaln(n - k + 1)),
    "sin": _bind_operation(interpreter.SIN),
    "cos": _bind_operation(interpreter.COS),
    "atan": _bind_operation(interpreter.ATAN),
    "sinh": lambda x: (_exp(x) - _exp(-x)) / 2,
    "cosh": lambda x: _exp(x + apply_function(interpreter.SOFTPLUS, x * -2)) / 2,
    "tanh": lambda x: _expit(x * 2) * 2 - 1,
}
FUNCTIONS = {name: f for names, f in _FUNCTIONS_BY_SYNONYMS.items() for name in names.split()}
_CONSTANTS = {"pi": as_node(math.pi), "E": as_node(math.e)}


def _is_too_large(root: Node) -> bool:
    """Return whether `root` is deeper than `_MAX_DEPTH` or sums over `_MAX_TERM_COUNT` terms."""
    level = {root}
    for _ in range(_MAX_DEPTH):
        level = {argument for parent in level for argument in parent.arguments}
    pending, term_count = [root], 1
    while pending and term_count <= _MAX_TERM_COUNT:
        term = pending.pop()
        if term.operation in (interpreter.ADD, interpreter.FMA):
            pending += term.arguments if term.operation == interpreter.ADD else term.arguments[2:]
            term_count += 1
    return bool(level) or term_count > _MAX_TERM_COUNT


def parse_expression(option: str, text: object, symbols: dict[str, Node]) -> Node:
    """Return the graph of `text`, the value of `option`, or raise `InputError`.

    A name in `symbols` may also be that of a function, as `gamma` and `beta` often are.
    """
    names = symbols | {name: value for name, value in _CONSTANTS.items() if name not in symbols}
    root: Node = parse_arithmetic(option, text, MAX_LENGTH).evaluate_tree(as_node, names, FUNCTIONS)
    if _is_too_large(root):
        raise create_nesting_error(option, str(text))
    return root
