"""The smoothing of an expression's kinks, and the zeros of its affine subexpressions."""

from ..kernels.interpreter import ABS, ADD, FMA, MULTIPLY, SQRT
from .graph import SYMBOL, Node, apply_function, fma, iterate_nodes, make_symbol, replace_arguments


def smooth_kinks(expression: Node, parameters: tuple[str, ...]) -> tuple[Node, tuple[str, ...]]:
    """Replace each |u| that depends on `parameters` by √(u² + w²), with a new symbol w for each.

    Returns the new expression and the names of the widths w. √(u·u) counts as |u|.
    """
    replacements: dict[Node, Node] = {}
    width_names: list[str] = []
    for x in iterate_nodes(expression, set()):
        arguments = tuple(replacements[argument] for argument in x.arguments)
        square = None
        if x.operation == ABS:
            square = arguments[0] * arguments[0]
        elif x.operation == SQRT and _is_square(x.arguments[0]):
            square = arguments[0]
        if square is None or x.symbols.isdisjoint(parameters):
            replacements[x] = replace_arguments(x, arguments)
        else:
            width_names.append(f"#width{len(width_names)}")
            width = make_symbol(width_names[-1])
            replacements[x] = apply_function(SQRT, fma(width, width, square))
    return replacements[expression], tuple(width_names)


def _is_square(x: Node) -> bool:
    """Whether `x` is a square or a sum of squares, as under the root of a group lasso."""
    if x.operation == ADD:
        return all(map(_is_square, x.arguments))
    return x.operation == MULTIPLY and x.arguments[0] is x.arguments[1]


def find_affine_roots(expression: Node, parameters: tuple[str, ...]) -> list[list[float]]:
    """For each parameter, the zeros of the subexpressions that are affine in it alone.

    A spike or a kink that is written in terms of (theta - c) is located at such a zero.
    """
    roots: dict[str, set[float]] = {name: set() for name in parameters}
    affine: dict[Node, tuple[float, float]] = {}  # the intercept and the slope of affine nodes
    for x in iterate_nodes(expression, set()):
        if not x.symbols:
            affine[x] = x.payload, 0.0
        elif x.operation == SYMBOL:
            affine[x] = 0.0, 1.0
        elif len(x.symbols) == 1 and all(argument in affine for argument in x.arguments):
            operands = [affine[argument] for argument in x.arguments]
            if x.operation == ADD:
                operands.insert(0, (1.0, 0.0))
            (a, da), (b, db), (c, dc) = [*operands, (0.0, 0.0), (0.0, 0.0)][:3]
            if x.operation in (ADD, MULTIPLY, FMA) and not (da and db):
                affine[x] = a * b + c, a * db + b * da + dc
        if x in affine and affine[x][1] and min(x.symbols) in roots:
            roots[min(x.symbols)].add(0.0 - affine[x][0] / affine[x][1])
    return [sorted(roots[name]) for name in parameters]
