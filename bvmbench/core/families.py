"""Signatures of the distribution families that options can name, such as `gamma(shape,rate)`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .limits import MAX_MAGNITUDE, MAX_SHAPE, MIN_SHAPE

# Closed intervals of valid arguments.
LOCATION = (-MAX_MAGNITUDE, MAX_MAGNITUDE)
SCALE = (1e-30, MAX_MAGNITUDE)
SHAPE = (MIN_SHAPE, MAX_SHAPE)
ScipyConverters = Mapping[str, Callable[..., tuple[float, ...]]]


@dataclass(frozen=True, eq=False)
class DistributionFamily:
    """The fields that prior families and named data distributions share.

    Attributes
    ----------
    arguments : mapping
        The valid interval of each argument, in call order.
    from_scipy : mapping
        For each `scipy.stats` name, a function from SciPy's keywords to `arguments`. A frozen
        distribution must leave `loc` and `scale` at their defaults unless the function takes them.
    """

    name: str
    arguments: Mapping[str, tuple[float, float]]
    from_scipy: ScipyConverters


# The fields of `DistributionFamily` for the families that are both priors and truths.
NORMAL = "normal", {"mean": LOCATION, "sd": SCALE}, {"norm": lambda loc, scale: (loc, scale)}
BETA = "beta", {"a": SHAPE, "b": SHAPE}, {"beta": lambda a, b: (a, b)}
GAMMA = "gamma", {"shape": SHAPE, "rate": SCALE}, {"gamma": lambda a, scale: (a, 1 / scale)}
EXPONENTIAL = "exponential", {"rate": SCALE}, {"expon": lambda scale: (1 / scale,)}
UNIFORM = (
    "uniform",
    {"low": LOCATION, "high": LOCATION},
    {"uniform": lambda loc, scale: (loc, loc + scale)},
)
STUDENT_T: tuple[str, dict[str, tuple[float, float]], ScipyConverters] = (
    "student-t",
    {"df": SHAPE, "loc": LOCATION, "scale": SCALE},
    {"t": lambda df, loc, scale: (df, loc, scale), "cauchy": lambda loc, scale: (1, loc, scale)},
)
LOGNORMAL = (
    "lognormal",
    {"meanlog": (-60.0, 60.0), "sdlog": (1e-6, 5.0)},
    {"lognorm": lambda s, scale: (math.log(scale), s)},
)
