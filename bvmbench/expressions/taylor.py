"""The Taylor coefficients of an expression, as expressions.

For w = f(u), Euler's identity for homogeneous polynomials gives |m|·w[m] = Σ |a|·u[a]·f′(u)[m − a].
Every f′ is written in the same functions, so that one rule reaches any order.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import cache

from ..kernels import interpreter
from .graph import ONE, SYMBOL, ZERO, Node, apply_function, fma, iterate_nodes

Powers = tuple[int, ...]

# f′(u), from u and w = f(u).
_DERIVATIVES: dict[int, Callable[[Node, Node], Node]] = {
    interpreter.RECIPROCAL: lambda u, w: -(w * w),
    interpreter.SQRT: lambda u, w: ONE / w * 0.5,
    interpreter.EXP: lambda u, w: w,
    interpreter.EXPM1: lambda u, w: apply_function(interpreter.EXP, u),
    interpreter.LOG: lambda u, w: ONE / u,
    interpreter.LOG1P: lambda u, w: ONE / (u + 1),
    interpreter.LOG_NORMAL_CDF: lambda u, w: apply_function(interpreter.MILLS, u),
    interpreter.MILLS: lambda u, w: -(w * (u + w)),
    interpreter.SOFTPLUS: lambda u, w: apply_function(interpreter.EXPIT, u),
    interpreter.EXPIT: lambda u, w: w * apply_function(interpreter.EXPIT, -u),
    interpreter.LOG_GAMMA: lambda u, w: apply_function(interpreter.POLYGAMMA, u, 0),
    interpreter.POLYGAMMA: lambda u, w: apply_function(interpreter.POLYGAMMA, u, w.payload + 1),
    interpreter.SIN: lambda u, w: apply_function(interpreter.COS, u),
    interpreter.COS: lambda u, w: -apply_function(interpreter.SIN, u),
    interpreter.ATAN: lambda u, w: ONE / (u * u + 1),
    interpreter.ABS: lambda u, w: apply_function(interpreter.SIGN, u),
    interpreter.SIGN: lambda u, w: ZERO,
}


def _split_powers(powers: Powers) -> Iterator[tuple[Powers, Powers]]:
    """Yield every pair of multi-indices whose sum is `powers`."""
    for first in itertools.product(*(range(power + 1) for power in powers)):
        yield first, tuple(total - power for total, power in zip(powers, first, strict=True))


@cache
def derive_taylor_coefficient(x: Node, parameters: tuple[str, ...], powers: Powers) -> Node:
    """Return the coefficient in `x` of the monomial with `powers` of the parameters' increments."""
    degree = sum(powers)
    if degree == 0:
        return x
    if any(power and name not in x.symbols for name, power in zip(parameters, powers, strict=True)):
        return ZERO
    if x.operation == SYMBOL:
        return ONE if degree == 1 else ZERO
    derive, u = derive_taylor_coefficient, x.arguments[0]
    if x.operation == interpreter.ADD:
        return derive(u, parameters, powers) + derive(x.arguments[1], parameters, powers)
    total = derive(x.arguments[2], parameters, powers) if x.operation == interpreter.FMA else ZERO
    if x.operation in (interpreter.MULTIPLY, interpreter.FMA):
        for a, b in _split_powers(powers):
            total = fma(derive(u, parameters, a), derive(x.arguments[1], parameters, b), total)
        return total
    derivative = _DERIVATIVES[x.operation](u, x)
    for a, b in _split_powers(powers):
        if any(a) and (inner := derive(u, parameters, a)) is not ZERO:
            total = fma(inner * (sum(a) / degree), derive(derivative, parameters, b), total)
    return total


def derive_taylor_series(x: Node, parameters: tuple[str, ...], powers: list[Powers]) -> list[Node]:
    """Return `derive_taylor_coefficient` for each of `powers`, for a graph `x` of any depth."""
    try:
        return [derive_taylor_coefficient(x, parameters, m) for m in powers]
    except RecursionError:  # filling the cache in post-order keeps each recursion shallow
        for node in iterate_nodes(x, set()):
            series = [derive_taylor_coefficient(node, parameters, m) for m in powers]
        return series
