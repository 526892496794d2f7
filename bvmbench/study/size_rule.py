"""`SizeRule`: the sample size as an arithmetic expression in the dimension p."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.errors import InputError
from ..core.limits import MAX_SAMPLE_SIZE
from ..core.typing import Array
from ..expressions.arithmetic import ArithmeticExpression

_FUNCTIONS = {name: getattr(np, name) for name in ("sqrt", "exp", "log", "log2", "log10")}
_LIMIT_DIMENSIONS = np.array([1e10, 1e15, 1e20])


@dataclass(frozen=True)
class SizeRule:
    arithmetic: ArithmeticExpression

    @property
    def text(self) -> str:
        return self.arithmetic.text

    @np.errstate(all="ignore")
    def _evaluate(self, p: Array) -> Array:
        sizes = self.arithmetic.evaluate_tree(np.float64, {"p": p.astype(float)}, _FUNCTIONS)
        return np.broadcast_to(sizes, p.shape)

    def compute_sizes(self, dims: list[int]) -> tuple[int, ...]:
        """Return the rounded size at each of the increasing `dims`, which must increase too."""
        sizes: list[int] = []
        for dim, size in zip(dims, self._evaluate(np.array(dims)).tolist(), strict=True):
            if not 0.5 < size <= MAX_SAMPLE_SIZE:
                problem = f"must be from 1 to {MAX_SAMPLE_SIZE:.0e}; got {size:.6g} at p = {dim}"
                raise InputError("n", self.text, problem)
            if sizes and round(size) <= sizes[-1]:
                problem = f"must increase with p; got {sizes[-1]}, then {round(size)} at p = {dim}"
                raise InputError("n", self.text, problem)
            sizes.append(round(size))
        return tuple(sizes)

    @property
    def exponent(self) -> float | None:
        """The k of n ~ c·pᵏ for large p; None unless the rule is a power law in that limit."""
        with np.errstate(all="ignore"):
            log_sizes = np.log(self._evaluate(_LIMIT_DIMENSIONS))
            first, second = (np.diff(log_sizes) / np.diff(np.log(_LIMIT_DIMENSIONS))).tolist()
        is_power_law = 0 < second < math.inf and abs(first - second) < 1e-5
        return round(second, 6) if is_power_law else None
