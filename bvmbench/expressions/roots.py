"""The points at which an expression can have a spike or a kink, found from its subexpressions.

A narrow feature is a nonlinear function of an operand u, and lies where u is zero or extremal. The
operand itself is wide, so a coarse scan of u locates a feature of any width.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ..core.typing import Array
from ..kernels.interpreter import ADD, EXP, FMA, MULTIPLY, RECIPROCAL
from .graph import Node, iterate_nodes
from .kinks import find_affine_roots
from .summation import SummedExpression
from .taylor import derive_taylor_series

_DISTANCES = np.geomspace(1e-12, 1e12, 2400)  # of the scan, from zero and from each affine root
_MAX_ROOT_COUNT = 16  # of one operand or its derivative
_SUBDIVISION = np.linspace(0, 1, 129)


class CriticalPoints(NamedTuple):
    """Where an expression may have narrow features."""

    locations: list[list[float]]  # for each parameter, in ascending order
    # Operands whose zeros are not all listed: those of several parameters, and oscillating ones.
    implicit_operands: list[SummedExpression]


def _find_operands(expression: Node, parameters: tuple[str, ...]) -> dict[Node, set[int]]:
    """Return the operands of nonlinear operations, each with the derivatives to solve, 0 or 1."""
    operands: dict[Node, set[int]] = {}
    affine: set[Node] = set()
    spiked: set[Node] = set()  # their extrema include the minima beside a spike: skip all
    for x in iterate_nodes(expression, set()):
        factors = x.arguments[:2] if x.operation in (MULTIPLY, FMA) else x.arguments
        is_linear = x.operation == ADD or not all(factor.symbols for factor in factors)
        is_affine = all(argument in affine for argument in x.arguments)
        if is_affine and (is_linear or not factors):
            affine.add(x)
        if (x.operation in (EXP, RECIPROCAL) and not is_affine) or spiked.intersection(x.arguments):
            spiked.add(x)
        for u in () if is_linear else factors:
            if u.symbols <= set(parameters) and (len(u.symbols) > 1 or u not in affine):
                operands.setdefault(u, set()).update([0] * (x.operation != EXP))
                operands[u].update([1] * (u not in spiked))
    return operands


def _find_sign_changes(function: Callable[[Array], Array], grid: Array) -> Array | None:
    """Return the points at which `function` changes sign; None if there are too many."""
    values = function(grid)
    grid, signs = grid[abs(values) > 0], np.sign(values[abs(values) > 0])
    indices = np.flatnonzero(signs[1:] != signs[:-1])
    if len(indices) > _MAX_ROOT_COUNT:
        return None
    low, high, rows = grid[indices], grid[indices + 1], np.arange(len(indices))
    for _ in range(9 if len(indices) else 0):
        x = low[:, None] + (high - low)[:, None] * _SUBDIVISION
        has_changed = ~(function(x.ravel()).reshape(x.shape) * signs[indices, None] > 0)
        has_changed[:, -1] = True
        first = has_changed[:, 1:].argmax(axis=1)
        low, high = x[rows, first], x[rows, first + 1]
    return np.asarray(high)


def _solve_operand(operand: Node, order: int, grid: Array) -> Array | None:
    """Return the sign changes on `grid` of the derivative of `order` of a univariate `operand`."""
    names = tuple(operand.symbols)
    derivative = SummedExpression(
        derive_taylor_series(operand, names, [(order,)])[0], names, (), True
    )

    def evaluate_derivative(x: Array) -> Array:
        return derivative.compute_pointwise_series(x[None], np.empty((0, len(x))), 0)[0]

    return _find_sign_changes(evaluate_derivative, grid)


@cache
def find_critical_points(expression: Node, parameters: tuple[str, ...]) -> CriticalPoints:
    """Return the zeros and extrema of the operands in `expression` of `parameters` alone."""
    locations, implicit = find_affine_roots(expression, parameters), []
    grids = [np.unique(np.add.outer([0, *roots], [-_DISTANCES, _DISTANCES])) for roots in locations]
    for operand, orders in _find_operands(expression, parameters).items():
        index, is_listed = parameters.index(min(operand.symbols)), len(operand.symbols) == 1
        for order in sorted(orders) if is_listed else ():
            roots = _solve_operand(operand, order, grids[index])
            is_listed &= roots is not None
            for root in [] if roots is None else roots.tolist():
                if not np.isclose(locations[index], root, 1e-13, 1e-25).any():
                    locations[index].append(root)
        if not is_listed:
            implicit.append(SummedExpression(operand, parameters, (), True))
    return CriticalPoints(list(map(sorted, locations)), implicit)
