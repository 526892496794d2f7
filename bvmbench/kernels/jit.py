"""Decorators that compile kernels with Numba, and their JIT options."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

from .cache import create_cache

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they run without reference counting. Flags are named on every
# function because a callee otherwise inherits those of its first caller.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INLINE = {"forceinline": True, "no_cfunc_wrapper": True, "_nrt": False}
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_SOURCE_HASH = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]


def compile_strict(function: Function) -> Function:
    """Register `function` as callable from kernels, with strict IEEE arithmetic."""
    return register_jitable(fastmath=False, **_OPTIONS)(function)


def compile_inline(function: Function) -> Function:
    """Register a scalar `function` that is always inlined, so that calling loops vectorize."""
    return register_jitable(fastmath=False, forceinline=True, **_OPTIONS)(function)


def compile_reduction(function: Function) -> Function:
    """Register `function` with reassociation and contraction enabled, so that sums vectorize."""
    return register_jitable(fastmath={"reassoc", "contract"}, **_OPTIONS)(function)


def compile_kernel(function: Function) -> Function:
    """Compile `function` as a serial entry point that releases the GIL and is cached on disk."""
    # Numba names cache files after the function and misses edits to callees in other files.
    function.__qualname__ += "_" + _SOURCE_HASH
    dispatcher = numba.njit(nogil=True, fastmath=False, **_OPTIONS)(function)
    dispatcher._cache = create_cache(function)
    return dispatcher
