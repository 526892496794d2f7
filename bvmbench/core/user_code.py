"""Loads users' files, and reports an exception in user code by its line, without a traceback."""

import linecache
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from sysconfig import get_path
from types import ModuleType
from typing import Any, TypeGuard

from .errors import InputError, lookup_name

LIBRARY_PATH_PREFIXES = (
    str(Path(__file__).parents[1]),
    get_path("stdlib"),
    get_path("purelib"),
    "<frozen",
)


def _format_user_line(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"\n  {error.filename}, line {error.lineno}: {(error.text or '').strip()}"
    frames = traceback.extract_tb(error.__traceback__)
    for frame in reversed(frames):
        if not frame.filename.startswith(LIBRARY_PATH_PREFIXES):
            return f"\n  {frame.filename}, line {frame.lineno}: {frame.line}"
    return ""


@contextmanager
def translate_user_errors(option: str, name: str | None) -> Iterator[None]:
    """Turn any exception into an InputError for `option` that shows the last line of user code."""
    try:
        yield
    except InputError as error:
        if error.option == option and error.value == name:
            raise
        raise InputError(option, name, f"{error}{_format_user_line(error)}") from error
    except Exception as error:
        problem = f"{type(error).__name__}: {getattr(error, 'msg', None) or error}"
        raise InputError(option, name, problem + _format_user_line(error)) from error


def is_file_reference(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and (".py:" in value or value.endswith(".py"))


@lru_cache(maxsize=32)
def _run_file(path: str, source: bytes) -> dict[str, Any]:
    """Execute `source` and return its globals.

    No cached bytecode is used, which could hide an edit. The functions belong to no importable
    module, so they are pickled by value for Dask workers.
    """
    linecache.checkcache(path)
    names: dict[str, Any] = {"__name__": "__main__ of " + Path(path).stem, "__file__": path}
    sys.modules[names["__name__"]] = ModuleType(names["__name__"])  # dataclasses require the entry
    sys.path.insert(0, str(Path(path).parent))
    try:
        exec(compile(source, path, "exec"), names)
    finally:
        sys.path.remove(str(Path(path).parent))
    return names


def load_file_reference(option: str, reference: str) -> object:
    """Return the object that `reference`, of the form `file.py:name`, names."""
    path, _, name = reference.rpartition(".py:")
    if not path:
        raise InputError(option, reference, f"write {reference}:NAME")
    try:
        source = Path(path + ".py").read_bytes()
    except OSError as error:
        raise InputError(option, reference, f"cannot read {path}.py: {error.strerror}") from None
    with translate_user_errors(option, reference):
        names = _run_file(path + ".py", source)
    return lookup_name(option, name, {key: names[key] for key in names if key[:2] != "__"})
