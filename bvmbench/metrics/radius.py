"""`Radius`: the radius of a tail metric, as an arithmetic expression in the sample size n."""

from dataclasses import dataclass, field

import numpy as np

from ..core.errors import InputError
from ..core.typing import Array, FloatOrArray
from ..expressions.arithmetic import ArithmeticExpression

DEFAULT_RADIUS = "sqrt(log(n)/n)"
_CONSTANTS = {"pi": np.float64(np.pi), "e": np.float64(np.e)}
_FUNCTIONS = {name: getattr(np, name) for name in ("sqrt", "exp", "log", "log2", "log10")}
_FUNCTIONS["ln"] = np.log


@dataclass(frozen=True)
class Radius:
    text: str
    arithmetic: ArithmeticExpression = field(compare=False, repr=False)

    def evaluate_unchecked(self, n: FloatOrArray) -> Array:
        """Return the radius at each `n`, even where it is negative or not finite."""
        names = {"n": np.asarray(n, dtype=float), **_CONSTANTS}
        with np.errstate(all="ignore"):
            return self.arithmetic.evaluate_tree(np.float64, names, _FUNCTIONS)

    def __call__(self, n: FloatOrArray) -> Array:
        radius = self.evaluate_unchecked(n)
        if not (is_valid := (radius >= 0) & (radius < np.inf)).all():
            size, value = (np.ravel(array)[np.argmin(is_valid)] for array in (n, radius))
            problem = f"must be finite and not negative; got {value:.3g} at n = {size:.0f}"
            raise InputError("radius", self.text, problem)
        return radius
