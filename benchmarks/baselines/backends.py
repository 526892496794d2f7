"""Runs one array function on every core, with NumPy or with JAX."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from scipy import special

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
Function = Callable[..., Any]


def map_chunks(function: Function, rows: int) -> Function:
    """Applies `function` to chunks of its first argument, small enough to stay in the cache."""

    def apply_function(batch: Any, *arguments: Any) -> Any:
        chunks = [batch[start : start + rows] for start in range(0, len(batch), rows)]
        with ThreadPoolExecutor(CORES) as pool:
            return np.concatenate(
                list(pool.map(lambda c: np.asarray(function(c, *arguments)), chunks))
            )

    return apply_function


def with_numpy(function: Function, rows: int = 100) -> Function:
    """`function` takes the array module and its special functions first."""
    return map_chunks(partial(function, np, special), rows)


def with_jax(function: Function, rows: int = 500) -> Function:
    import jax

    jax.config.update("jax_enable_x64", True)
    return map_chunks(jax.jit(partial(function, jax.numpy, jax.scipy.special)), rows)


BACKENDS = {"NumPy": with_numpy, "JAX": with_jax}
