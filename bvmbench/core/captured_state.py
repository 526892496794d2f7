"""The values of the containers, arrays and attributes that a user's functions only read.

A value that the functions may write to, such as a cache, a counter or a buffer, is omitted, because
it differs between two runs of one definition. The analysis is by identifier and ignores scopes, so
it may omit more values than necessary.
"""

import ast
import hashlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

_CONSTRUCTORS = ("__init__", "__post_init__")
# Methods that modify their receiver, and functions that modify their first argument.
_MUTATORS = {
    *("add", "append", "clear", "discard", "extend", "fill", "insert", "pop", "popitem", "remove"),
    *("move_to_end", "reverse", "resize", "setdefault", "sort", "update", "__setitem__"),
}
_ARGUMENT_MUTATORS = {
    *("at", "copyto", "fill_diagonal", "heappop", "heappush", "insort", "place", "put", "putmask"),
    *("setattr", "setitem", "shuffle"),
}
_ARRAY_RESOLUTION = 2.0**-24  # relative to the largest element; coarse, so rounding is ignored


def _get_identifier(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def _collect_identifiers(*nodes: ast.AST | None) -> set[str]:
    return {_get_identifier(child) for node in nodes if node for child in ast.walk(node)} - {""}


def _find_aliases(functions: list[ast.AST]) -> Iterator[tuple[set[str], set[str]]]:
    """Yield pairs (targets, sources) such that a target may refer to the object of a source."""
    parameters: dict[str, set[str]] = {}  # keyed by the name of the function
    nodes = [node for function in functions for node in ast.walk(function)]
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            names = {child.arg for child in ast.walk(node.args) if isinstance(child, ast.arg)}
            parameters.setdefault(node.name, set()).update(names - {"self"})
            results = (child for child in ast.walk(node) if isinstance(child, ast.Return))
            yield names, _collect_identifiers(node.args)
            yield {node.name}, _collect_identifiers(*results)
    for node in nodes:
        if isinstance(node, ast.Assign):
            targets = (target for target in node.targets if not isinstance(target, ast.Subscript))
            yield _collect_identifiers(*targets) - {"self"}, _collect_identifiers(node.value)
        elif isinstance(node, ast.AnnAssign | ast.NamedExpr):
            yield _collect_identifiers(node.target), _collect_identifiers(node.value)
        elif isinstance(node, ast.For | ast.comprehension):
            yield _collect_identifiers(node.target), _collect_identifiers(node.iter)
        elif isinstance(node, ast.Call) and (name := _get_identifier(node.func)) in parameters:
            yield parameters[name], _collect_identifiers(*node.args, *node.keywords)


def _find_writes(functions: list[ast.AST]) -> tuple[set[str], set[str]]:
    """Return the identifiers that are assigned to, and those whose objects may be modified."""
    assigned, mutated = set[str](), set[str]()
    for function in functions:
        is_constructor = getattr(function, "name", None) in _CONSTRUCTORS
        for node in ast.walk(function):
            is_target = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
            if isinstance(node, ast.Global | ast.Nonlocal):
                assigned.update(node.names)
            elif isinstance(node, ast.Attribute) and is_target and not is_constructor:
                assigned.add(node.attr)
            elif isinstance(node, ast.Subscript) and is_target:
                mutated |= _collect_identifiers(node.value)
            elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                mutated.add(node.target.id)
            elif isinstance(node, ast.Attribute) and node.attr in _MUTATORS:
                mutated |= _collect_identifiers(node.value)
            elif isinstance(node, ast.keyword) and node.arg == "out":
                mutated |= _collect_identifiers(node)
            elif isinstance(node, ast.Call) and _get_identifier(node.func) in _ARGUMENT_MUTATORS:
                mutated |= _collect_identifiers(*node.args[:1])
                constants = (arg.value for arg in node.args if isinstance(arg, ast.Constant))
                assigned.update(map(str, constants))  # the attribute name in `setattr`
    aliases = list(_find_aliases(functions))
    while new := {
        name for targets, names in aliases if targets & mutated for name in names - mutated
    }:
        mutated |= new
    return assigned, mutated


def _hash_array(array: np.ndarray) -> list[object]:
    scale = abs(array[np.isfinite(array)]).max(initial=0.0) or 1.0
    rounded = np.nan_to_num(np.round(array / scale / _ARRAY_RESOLUTION), nan=0.5) + 0.0
    return [
        array.shape,
        f"{scale:.7g}",
        hashlib.sha256(rounded.astype("<f8").tobytes()).hexdigest(),
    ]


def canonicalize_state(
    variables: Iterable[tuple[str, object]],
    functions: list[ast.AST],
    has_user_attributes: Callable[[object], bool],
) -> list[object]:
    """Return the read-only values among `variables` as nested lists of strings.

    Parameters
    ----------
    variables : iterable of (str, object)
        The names and values that `functions` refer to.
    functions : list of ast.AST
        The syntax trees of all functions of the definition.
    has_user_attributes : callable
        Whether the attributes of an object are the user's. Only those that are read are included.
    """
    assigned, mutated = _find_writes(functions)
    nodes = (node for function in functions for node in ast.walk(function))
    read_attributes = sorted({node.attr for node in nodes if isinstance(node, ast.Attribute)})

    def canonicalize_value(name: str, value: object, ancestors: tuple[int, ...]) -> object:
        if name in assigned or id(value) in ancestors:
            return None
        ancestors = (*ancestors, id(value))
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, str | bytes | int | float):
            return f"{value:.12g}" if isinstance(value, float) else ascii(value)
        if has_user_attributes(value) and not isinstance(value, tuple):
            # A property may be cached in the instance, so it is skipped whether or not it has been.
            members = [
                (key, canonicalize_value(key, inspect.getattr_static(value, key, None), ancestors))
                for key in read_attributes
                if not hasattr(inspect.getattr_static(type(value), key, None), "__get__")
            ]
            return [member for member in members if member[1]]
        if name in mutated or isinstance(value, type):
            return None
        if hasattr(type(value), "__array__"):  # NumPy, pandas or JAX
            if (array := np.asarray(value)).dtype.kind in "biuf":
                return _hash_array(array.astype(float))
            value = array.ravel().tolist()
        if isinstance(value, Mapping) and hasattr(value, "__missing__"):  # reading inserts keys
            return None
        if isinstance(value, dict | set | frozenset):
            items = value.items() if isinstance(value, dict) else value
            return sorted(ascii(canonicalize_value(name, item, ancestors)) for item in items)
        if isinstance(value, list | tuple):
            return [canonicalize_value(name, item, ancestors) for item in value]
        return None

    values = (canonicalize_value(name, value, ()) for name, value in variables)
    return list(filter(None, values))
