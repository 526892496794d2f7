"""The fingerprint of a user's definition: a digest of its source, and one of the state it reads.

Only the user's own syntax trees and scalar constants are hashed, never bytecode or the names of
library objects. The digest is therefore independent of comments, layout, local variable names, the
Python version and the structure of bvmbench. State that neither digest covers, such as a file or an
object of another library, is left to study/probes.
"""

import ast
import dis
import hashlib
import linecache
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace

import numpy as np

from .captured_state import canonicalize_state
from .user_code import LIBRARY_PATH_PREFIXES

NO_SOURCE = "no-source"  # the digest of a definition whose source Python did not retain
_IGNORED_FIELDS = {"ctx", "kind", "type_comment", "annotation", "returns"}
# Attributes through which decorators (functools, Numba, NumPy, JAX, bvmbench) expose a function.
_WRAPPED_ATTRIBUTES = ("__wrapped__", "py_func", "pyfunc", "_dispatcher", "build")
_FunctionNode = ast.FunctionDef | ast.Lambda


class _SourceUnavailableError(Exception):
    pass


def _is_user_file(filename: str | None) -> bool:
    return bool(filename) and not str(filename).startswith(LIBRARY_PATH_PREFIXES)


def _parse_file(filename: str) -> ast.Module:
    linecache.checkcache(filename)
    try:
        return ast.parse("".join(linecache.getlines(filename)))
    except SyntaxError:
        raise _SourceUnavailableError from None


def _normalize_node(node: object, local_names: Mapping[str, int]) -> object:
    """Convert `node` to nested lists, with each of `local_names` replaced by its index.

    Positions, docstrings, annotations and the empty fields that newer Pythons add are omitted.
    """
    if isinstance(node, list):
        return [item for item in (_normalize_node(child, local_names) for child in node) if item]
    if isinstance(node, ast.Constant):
        return "" if node.value == "" else ascii(node.value)
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return None
    if isinstance(node, ast.AnnAssign):
        return _normalize_node(node.value and ast.Assign([node.target], node.value), local_names)
    if isinstance(node, ast.Name | ast.arg):
        name = node.id if isinstance(node, ast.Name) else node.arg
        return ["Name", local_names.get(name, name)]
    if not isinstance(node, ast.AST):
        return node
    fields = [
        (name, _normalize_node(value, local_names))
        for name, value in sorted(ast.iter_fields(node))
        if name not in _IGNORED_FIELDS
    ]
    return [type(node).__name__, *(field for field in fields if field[1])]


def _find_function_node(module: ast.Module, code: CodeType) -> _FunctionNode:
    """Return the node that `code` was compiled from. Lambdas on one line differ by column."""
    starts = [
        (line, column)
        for line, _, column, end_column in code.co_positions()
        if line and column is not None and end_column
    ]

    def is_match(node: _FunctionNode) -> bool:
        if isinstance(node, ast.FunctionDef):
            first_line = min([node.lineno, *(item.lineno for item in node.decorator_list)])
            return (node.name, first_line) == (code.co_name, code.co_firstlineno)
        start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
        return ("<lambda>", node.lineno) == (code.co_name, code.co_firstlineno) and any(
            start <= position < end for position in starts or [start]
        )

    for node in ast.walk(module):
        if isinstance(node, _FunctionNode) and is_match(node):
            return node
    raise _SourceUnavailableError


def _find_global_reads(code: CodeType) -> set[str]:
    names = {
        instruction.argval
        for instruction in dis.get_instructions(code)
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    }
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return names.union(*map(_find_global_reads, nested))


def _find_assignments(module: ast.Module, name: str) -> Iterator[ast.stmt]:
    """Yield the top-level statements that assign to `name`, or to an item or attribute of it."""
    for statement in module.body:
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.AnnAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            nodes = (node for target in targets for node in ast.walk(target))
            if any(isinstance(node, ast.Name) and node.id == name for node in nodes):
                yield statement


def _canonicalize_function(function: FunctionType, visited: dict[int, object]) -> object:
    code = function.__code__
    module = _parse_file(code.co_filename)
    definition = _find_function_node(module, code)
    nodes = list(ast.walk(definition))
    bound_names = [
        node.arg if isinstance(node, ast.arg) else node.id
        for node in nodes
        if isinstance(node, ast.arg)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    ]
    local_names = {name: index for index, name in enumerate(dict.fromkeys(bound_names))}
    # A variable that the function rebinds, such as a call counter, is not part of its definition.
    rebound_names = {
        name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names
    }
    references: list[object] = [
        _canonicalize_object(cell.cell_contents, visited)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
        if name not in rebound_names
    ]
    for name in sorted(_find_global_reads(code) & function.__globals__.keys() - rebound_names):
        value = function.__globals__[name]
        references.append(_canonicalize_object(value, visited))
        if not (np.isscalar(value) or isinstance(value, FunctionType)):
            references.append(_normalize_node(list(_find_assignments(module, name)), {}))
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    source = _normalize_node([definition.args, definition.body], local_names)
    return [source, references, _canonicalize_object(defaults, visited)]


def _canonicalize_object(value: object, visited: dict[int, object]) -> object:
    """Represent an immutable constant by value, user code by source, and anything else by None."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return f"{value:.12g}"  # a computed constant may round differently on another platform
    if isinstance(value, str | bytes | int):
        return ascii(value)
    if type(value) is tuple:
        return [_canonicalize_object(item, visited) for item in value]
    if isinstance(value, partial):
        return _canonicalize_object((value.func, value.args, *value.keywords.items()), visited)
    if isinstance(value, MethodType):
        return _canonicalize_object((value.__func__, value.__self__), visited)
    if isinstance(value, staticmethod | classmethod | property):
        function = value.fget if isinstance(value, property) else value.__func__
        return _canonicalize_object(function, visited)
    if id(value) in visited:
        return None
    visited[id(value)] = value
    if isinstance(value, FunctionType) and _is_user_file(value.__code__.co_filename):
        return _canonicalize_function(value, visited)
    if isinstance(value, ModuleType):
        filename = getattr(value, "__file__", None) or ""
        is_user_module = _is_user_file(filename) and filename.endswith(".py")
        return _normalize_node(_parse_file(filename), {}) if is_user_module else None
    if isinstance(value, type):
        method_types = FunctionType | staticmethod | classmethod | property
        methods = (
            _canonicalize_object(member, visited)
            for base in value.__mro__
            for member in vars(base).values()
            if isinstance(member, method_types) and not _is_generated(member)
        )
        return list(filter(None, methods)) or None
    attributes = getattr(value, "__dict__", {})
    wrapped = (
        _canonicalize_object(attributes[name], visited)
        for name in _WRAPPED_ATTRIBUTES
        if name in attributes
    )
    return next(filter(None, wrapped), None) or _canonicalize_object(type(value), visited)


def _is_generated(method: object) -> bool:
    """Return whether a class decorator such as `dataclass` compiled `method` from a string."""
    code = getattr(getattr(method, "__wrapped__", method), "__code__", None)
    return code is not None and code.co_filename == "<string>"


def _has_user_attributes(value: object) -> bool:
    """Return whether `value` is a namespace, or a user's module, class or instance of one."""
    owner = value if isinstance(value, type | ModuleType) else type(value)
    module = owner if isinstance(owner, ModuleType) else sys.modules.get(owner.__module__)
    if filename := getattr(module, "__file__", None):
        return owner is SimpleNamespace or (_is_user_file(filename) and filename.endswith(".py"))
    return getattr(module, "__name__", "__main__").startswith("__main__")


def _canonicalize_state(objects: list[object]) -> list[object]:
    """Return the read-only state of `objects`, which the traversal of the source visited."""
    variables = [("", value) for value in objects if _has_user_attributes(value)]
    nodes: list[ast.AST] = []
    for value in objects:
        if isinstance(value, FunctionType) and _is_user_file((code := value.__code__).co_filename):
            nodes.append(_find_function_node(_parse_file(code.co_filename), code))
            names = sorted(_find_global_reads(code) & value.__globals__.keys())
            cells = zip(code.co_freevars, value.__closure__ or (), strict=True)
            references = [(name, value.__globals__[name]) for name in names]
            for name, cell in cells:
                with suppress(ValueError):  # a nonlocal variable may be unbound
                    references.append((name, cell.cell_contents))
            variables += [pair for pair in references if not np.isscalar(pair[1])]
        elif isinstance(value, ModuleType) and _has_user_attributes(value):
            module = _parse_file(getattr(value, "__file__", ""))
            nodes += [node for node in ast.walk(module) if isinstance(node, _FunctionNode)]
    return canonicalize_state(variables, nodes, _has_user_attributes)


def _hash_form(canonical_form: object) -> str:
    return hashlib.sha256(ascii(canonical_form).encode()).hexdigest()[:16]


def compute_fingerprint(*definition: object) -> str:
    """Return "SOURCE", "SOURCE:STATE" if `definition` reads any state, or NO_SOURCE.

    Whitespace in a string among `definition` is ignored.
    """
    parts = tuple("".join(part.split()) if isinstance(part, str) else part for part in definition)
    visited: dict[int, object] = {}
    try:
        source_digest = _hash_form(_canonicalize_object(parts, visited))
        state = _canonicalize_state(list(visited.values()))
    except _SourceUnavailableError:
        return NO_SOURCE
    return f"{source_digest}:{_hash_form(state)}" if state else source_digest


def has_fingerprint_changed(stored: str, current: str) -> bool:
    """Return whether a digest that both fingerprints have differs."""
    digests = zip(stored.split(":"), current.split(":"), strict=False)
    return NO_SOURCE not in (stored, current) and any(old != new for old, new in digests)
