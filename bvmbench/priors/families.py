"""The named prior families, and priors of one parameter that the closed-form kernels integrate.

To add a family, add one entry to `PRIOR_FAMILIES`.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from ..core.families import (
    BETA,
    EXPONENTIAL,
    GAMMA,
    LOCATION,
    LOGNORMAL,
    NORMAL,
    SCALE,
    SHAPE,
    STUDENT_T,
    UNIFORM,
    DistributionFamily,
)
from ..core.registry import Registry
from ..core.typing import Array, FloatOrArray, Theta
from ..core.values import format_call
from ..expressions.graph import ZERO, Node, as_node
from ..expressions.parser import parse_expression
from ..kernels.dtypes import LOG_DENSITY_COEFFICIENTS
from ..kernels.univariate.derivatives import evaluate_derivatives

Interval = tuple[float, float]


@dataclass(frozen=True, eq=False)
class PriorFamily(DistributionFamily):
    """A family of densities of one parameter.

    Attributes
    ----------
    coefficients : callable
        Maps the arguments to the nonzero fields of `LOG_DENSITY_COEFFICIENTS`, including any
        finite bounds `low` and `high`.
    log_density : str, optional
        For a proper family that those fields cannot represent, the log-density up to a constant,
        as an expression in `theta` and the arguments. `coefficients` then gives only the bounds.
    mode : callable, optional
        Maps the arguments to the mode of `log_density`, where mode searches also start.
    is_log_concave : bool
        Whether `log_density` is concave for all arguments.
    """

    coefficients: Callable[..., Mapping[str, float]]
    log_density: str | None = None
    mode: Callable[..., float] | None = None
    is_log_concave: bool = False


def _get_student_coefficients(df: float, loc: float, scale: float) -> dict[str, float]:
    return {"t_weight": (df + 1) / 2, "t_location": loc, "t_spread": df * scale**2}


PRIOR_FAMILIES = Registry[PriorFamily]()

for _family in (
    PriorFamily(*NORMAL, lambda mean, sd: {"precision": sd**-2, "mean": mean}),
    PriorFamily(*BETA, lambda a, b: {"power0": a - 1, "power1": b - 1, "low": 0.0, "high": 1.0}),
    PriorFamily(*GAMMA, lambda shape, rate: {"power0": shape - 1, "rate": rate, "low": 0.0}),
    PriorFamily(*EXPONENTIAL, lambda rate: {"rate": rate, "low": 0.0}),
    PriorFamily(*UNIFORM, lambda low, high: {"low": low, "high": high}),
    PriorFamily(*STUDENT_T, _get_student_coefficients),
    PriorFamily(
        "cauchy",
        {"loc": LOCATION, "scale": SCALE},
        {},  # SciPy's is read as student-t(1,loc,scale), the key that stored studies have
        lambda loc, scale: _get_student_coefficients(1.0, loc, scale),
    ),
    PriorFamily(
        "double-exponential",
        {"loc": LOCATION, "scale": SCALE},
        {"laplace": lambda loc, scale: (loc, scale)},
        lambda loc, scale: {},
        log_density="-abs(theta - loc)/scale",
        is_log_concave=True,
    ),
    PriorFamily(
        *LOGNORMAL,
        lambda meanlog, sdlog: {"low": 0.0},
        log_density="-log(theta) - ((log(theta) - meanlog)/sdlog)**2/2",
        mode=lambda meanlog, sdlog: math.exp(meanlog - sdlog**2),
    ),
    PriorFamily(
        "inverse-gamma",
        {"shape": SHAPE, "scale": SCALE},
        {"invgamma": lambda a, scale: (a, scale)},
        lambda shape, scale: {"low": 0.0},
        log_density="-(shape + 1)*log(theta) - scale/theta",
        mode=lambda shape, scale: scale / (shape + 1),
    ),
    PriorFamily("flat", {}, {}, dict),
    PriorFamily("jeffreys", {}, {}, dict),  # the model supplies the density
):
    PRIOR_FAMILIES.register(_family)


def format_signature(name: str, labels: Collection[str]) -> str:
    """Return a call with argument names, such as `gamma(shape,rate)`."""
    return f"{name}({','.join(labels)})" if labels else name


def make_coefficients(count: int, space: Interval, fields: Mapping[str, FloatOrArray]) -> Array:
    """Return `count` records of `LOG_DENSITY_COEFFICIENTS`. The bounds default to `space`."""
    coefficients = np.zeros(count, LOG_DENSITY_COEFFICIENTS)
    for name, value in {"low": space[0], "high": space[1], **fields}.items():
        coefficients[name] = value
    return coefficients


def compute_derivatives(coefficients: Array, theta: Array, residual: Array) -> Array:
    """Return the derivatives of orders 1 to 4 (4, R) of a log-density at `theta + residual`."""
    derivatives = np.empty((4, len(theta)))
    evaluate_derivatives(coefficients, theta.copy(), residual.copy(), derivatives)
    return derivatives


@dataclass(frozen=True)
class FamilySpec:
    """A member of a prior family, before it is restricted to a parameter space."""

    family: PriorFamily
    arguments: tuple[float, ...]

    @property
    def text(self) -> str:
        return format_call(self.family.name, self.arguments)

    def build_coefficients(self, space: Interval) -> Array:
        """Return one record, whose bounds are the intersection of the support and `space`."""
        coefficients = make_coefficients(1, space, self.family.coefficients(*self.arguments))
        coefficients["low"] = np.maximum(coefficients["low"], space[0])
        coefficients["high"] = np.minimum(coefficients["high"], space[1])
        return coefficients

    def build_expression(self, theta: Node) -> Node:
        """Return the family's `log_density` at `theta`, or 0 if it has only coefficients."""
        if self.family.log_density is None:
            return ZERO
        symbols = dict(zip(self.family.arguments, map(as_node, self.arguments), strict=True))
        return parse_expression("prior", self.family.log_density, symbols | {"theta": theta})


@dataclass(frozen=True)
class FamilyPrior:
    """A prior of one parameter, given by one record of `LOG_DENSITY_COEFFICIENTS`."""

    text: str
    coefficients: Array = field(compare=False, repr=False)

    @property
    def low(self) -> Array:
        return self.coefficients["low"]

    @property
    def high(self) -> Array:
        return self.coefficients["high"]

    @property
    def support(self) -> Interval:
        return self.low.item(), self.high.item()

    @property
    def has_unbounded_support(self) -> bool:
        return self.support == (-math.inf, math.inf)

    def is_regular_at(self, theta: Theta) -> bool:
        return bool(((self.low < theta) & (theta < self.high)).all())

    def compute_support_distance(self, theta: Theta) -> float:
        (low, high), value = self.support, np.asarray(theta).item()
        return float(max(low - value, value - high, 0.0))

    def compute_gradient_and_hessian(self, theta: Theta) -> tuple[Array, Array]:
        point = np.array(theta, float, ndmin=1)
        derivatives = compute_derivatives(self.coefficients, point, np.zeros(1))
        return derivatives[0], derivatives[1:2]

    def evaluate_slope(self, theta: Theta) -> float:
        """Return the derivative of the log-density at `theta`, or NaN outside the support."""
        if self.compute_support_distance(theta):
            return math.nan
        return self.compute_gradient_and_hessian(theta)[0].item()


def build_family_prior(
    spec: FamilySpec, space: Interval, jeffreys: Mapping[str, float]
) -> FamilyPrior:
    """Restrict `spec` to `space`. `jeffreys` holds the coefficients of the Jeffreys prior."""
    if spec.family is PRIOR_FAMILIES["jeffreys"]:
        return FamilyPrior(spec.text, make_coefficients(1, space, jeffreys))
    return FamilyPrior(spec.text, spec.build_coefficients(space))
