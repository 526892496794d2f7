"""Scalar functions that return infinity or NaN both when compiled and when interpreted.

The CUDA simulator runs kernels as Python, where the functions in `math` would raise instead.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from ..jit import INLINE


def _make_overload(compiled: Any, interpreted: Any) -> Callable[[float], float]:
    """Return a function that calls `compiled` in Numba code and `interpreted` in Python."""

    def run_python(x: float) -> float:
        return interpreted(x)

    def run_compiled(x: float) -> float:
        return compiled(x)

    run_python.__qualname__ = run_compiled.__qualname__ = f"ieee_{compiled.__name__}"
    overload(run_python, jit_options=INLINE, strict=False)(lambda x: run_compiled)
    return run_python


exp = _make_overload(math.exp, np.exp)
expm1 = _make_overload(math.expm1, np.expm1)
log = _make_overload(math.log, np.log)
log1p = _make_overload(math.log1p, np.log1p)
sqrt = _make_overload(math.sqrt, np.sqrt)
