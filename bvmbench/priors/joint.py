"""Priors of any number of parameters.

Shapes use R data sets, p parameters and K points.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..core.caching import cached_property
from ..core.errors import InputError
from ..core.limits import MAX_TENSOR_DIMENSION
from ..core.typing import Array, Theta
from ..expressions.graph import ZERO, Node, apply_function, as_node, make_symbol
from ..expressions.roots import find_critical_points
from ..expressions.summation import SummedExpression
from ..kernels.dtypes import LOG_DENSITY_COEFFICIENTS
from ..kernels.interpreter import LOG, LOG1P
from ..likelihoods.base import Likelihood
from ..likelihoods.derivatives import compute_taylor_series, expand_quadratically
from ..likelihoods.expression import ExpressionLikelihood
from .families import PRIOR_FAMILIES, FamilySpec
from .separable import SeparableDensity

_NO_DATA = np.empty((1, 0, 1))  # one data set, of one observation without columns
_FIELD_NAMES = LOG_DENSITY_COEFFICIENTS.names or ()
_FLAT = FamilySpec(PRIOR_FAMILIES["flat"], ())


@dataclass(frozen=True)
class LogDensitySpec:
    """A term of the log-prior that is an arbitrary `expression` in the parameters."""

    text: str
    expression: Node


@dataclass(frozen=True)
class JointPrior:
    """A prior density on a box, known up to a constant.

    Attributes
    ----------
    density : Likelihood
        The log-density, without the bounds. Beyond `MAX_TENSOR_DIMENSION` it is no expression, and
        implements `SupportsHessian`.
    coefficients : ndarray, shape (p,)
        The `LOG_DENSITY_COEFFICIENTS` of each parameter, which include the bounds.
    expression_specs : mapping
        By parameter index, the priors that `coefficients` do not represent.
    """

    text: str
    parameters: tuple[str, ...]
    density: Likelihood = field(compare=False, repr=False)
    coefficients: Array = field(compare=False, repr=False)
    expression_specs: Mapping[int, FamilySpec | LogDensitySpec] = field(compare=False)

    @property
    def has_only_families(self) -> bool:
        """Whether `coefficients` determine `density`."""
        return not self.expression_specs

    @property
    def summand(self) -> SummedExpression | None:
        """The expression of `density` in all parameters, if there is one."""
        return self.density.summand if isinstance(self.density, ExpressionLikelihood) else None

    @cached_property
    def _expression_families(self) -> dict[int, FamilySpec]:
        items = self.expression_specs.items()
        return {index: spec for index, spec in items if isinstance(spec, FamilySpec)}

    @property
    def _is_product_of_families(self) -> bool:
        return len(self._expression_families) == len(self.expression_specs)

    @property
    def low(self) -> Array:
        return self.coefficients["low"]

    @property
    def high(self) -> Array:
        return self.coefficients["high"]

    @cached_property
    def peaks(self) -> list[list[float]]:
        """For each parameter, the values at which the prior may create a posterior mode."""
        peaks = [[term["t_location"]] if term["t_weight"] else [] for term in self.coefficients]
        if self.summand and not self.has_only_families:
            peaks = [*find_critical_points(self.summand.expression, self.parameters).locations]
        for index, spec in self._expression_families.items():
            if spec.family.mode:
                peaks[index] = [spec.family.mode(*spec.arguments)]
        return peaks

    @property
    def precisions(self) -> Array:
        """The curvature of each normal or Student-t family at its mode; 0 for other priors."""
        weight, spread = self.coefficients["t_weight"], self.coefficients["t_spread"]
        return self.coefficients["precision"] + 2 * weight / np.where(weight > 0, spread, 1.0)

    @property
    def is_proper_by_parameter(self) -> Array:
        """Whether each parameter has a proper family. False for a `LogDensitySpec`."""
        terms = self.coefficients
        has_decay = terms["precision"] + terms["t_weight"] + terms["rate"] > 0
        has_decay[list(self._expression_families)] = True
        return has_decay | (np.isfinite(self.high - self.low) & self._is_product_of_families)

    @property
    def is_flat_by_parameter(self) -> Array:
        """Whether the density is constant in each parameter over the whole real line."""
        is_absent = np.full(len(self.parameters), isinstance(self.density, SeparableDensity))
        if self.summand:
            symbols = self.summand.expression.symbols
            is_absent = np.array([name not in symbols for name in self.parameters])
        elif isinstance(self.density, SeparableDensity):
            for indices, _ in self.density.groups:
                is_absent[indices] = False
        return is_absent & np.isinf(self.low) & np.isinf(self.high)

    @property
    def is_log_concave(self) -> bool:
        terms = self.coefficients
        has_convex_term = (terms["t_weight"] > 0) | (terms["power0"] < 0) | (terms["power1"] < 0)
        for index, spec in self._expression_families.items():
            has_convex_term[index] = not spec.family.is_log_concave
        return self._is_product_of_families and not has_convex_term.any()

    @property
    def is_normal(self) -> bool:
        """Whether every parameter is normal or flat on the real line."""
        return self.has_only_families and self.is_log_concave and self.has_unbounded_support

    @property
    def has_unbounded_support(self) -> bool:
        return bool(np.isinf([self.low, self.high]).all())

    def flatten(self) -> "JointPrior":
        """Return the flat prior on the same support."""
        return build_flat_prior(self.parameters, self.low, self.high)

    def is_regular_at(self, theta: Theta) -> bool:
        point = np.array(theta, float, ndmin=2)
        if self.is_outside(point[:, :, None]).any():
            return False
        if not self.summand:
            return all(np.isfinite(x).all() for x in self.compute_gradient_and_hessian(theta))
        # With smoothing widths of 0, the series is not finite at a zero of the argument of abs.
        smoothed = self.summand.smoothed
        point = np.pad(point, ((0, 0), (0, len(smoothed.hyperparameters))))
        series = smoothed.compute_taylor_series(point, _NO_DATA, np.zeros(1, np.intp), 2)
        return bool(np.isfinite(series).all())

    def compute_support_distance(self, theta: Theta) -> float:
        return float(np.linalg.norm(np.clip(theta, self.low, self.high) - theta))

    def compute_gradient_and_hessian(self, theta: Theta) -> tuple[Array, Array]:
        point = np.array(theta, float, ndmin=2)
        _, gradients, hessians = expand_quadratically(self.density, point, np.zeros(1, np.intp))
        return gradients[0], hessians[0]

    def evaluate_slope(self, theta: Theta) -> float:
        return self.compute_gradient_and_hessian(theta)[0].item()

    def move_inside_bounds(self, theta: Array) -> Array:
        """Return `theta` (R, p) with coordinates on or beyond a bound moved into the interior."""
        clipped = np.clip(theta, self.low, self.high)
        with np.errstate(invalid="ignore"):
            step = np.fmin((self.high - self.low) / 10, abs(clipped) + (clipped == 0))
        below_high = np.where(theta >= self.high, clipped - step, theta)
        return np.where(theta <= self.low, clipped + step, below_high)

    def is_outside(self, theta: Array) -> Array:
        """Return the mask (R, K) of the points `theta` (R, p, K) on or beyond a bound."""
        mask = np.zeros(theta.shape[::2], bool)
        for is_beyond, bounds in ((np.less_equal, self.low), (np.greater_equal, self.high)):
            for index in np.flatnonzero(np.isfinite(bounds)):
                mask |= is_beyond(theta[:, index], bounds[index])
        return mask

    def evaluate_log_density(self, theta: Array) -> Array:
        """Return the log-density (R, K) at `theta` (R, p, K), which is −∞ outside the support."""
        log_density = self.density.evaluate_log_density(theta, np.zeros(len(theta), np.intp))
        if not self.has_unbounded_support:
            log_density[self.is_outside(theta)] = -np.inf
        return log_density

    def compute_taylor_series(
        self, theta: Array, degree: int, factor: Array | None = None
    ) -> Array:
        """Return the coefficients (R, monomial) of z ↦ log π(theta + factor·z) at z = 0."""
        dataset_indices = np.zeros(len(theta), np.intp)
        return compute_taylor_series(self.density, theta, dataset_indices, degree, factor)[0]


def make_parameter_symbols(parameters: tuple[str, ...], low: Array) -> dict[str, Node]:
    """Return a symbol for each parameter, marked positive if its lower bound is at least 0."""
    pairs = zip(parameters, low.tolist(), strict=True)
    return {name: make_symbol(name, bound >= 0) for name, bound in pairs}


def build_coefficient_expression(coefficients: Mapping[str, Node | float], theta: Node) -> Node:
    """Return the log-density defined by fields of `LOG_DENSITY_COEFFICIENTS`; the default is 0."""
    term = {name: as_node(coefficients.get(name, 0.0)) for name in _FIELD_NAMES}
    offset, t_offset = theta - term["mean"], theta - term["t_location"]
    total = term["power0"] * apply_function(LOG, theta)
    total += term["power1"] * apply_function(LOG1P, -theta)
    total = total - term["rate"] * theta - term["precision"] * 0.5 * (offset * offset)
    return total - term["t_weight"] * apply_function(LOG, t_offset * t_offset + term["t_spread"])


def _build_family_term(spec: FamilySpec, record: Array, theta: Node) -> Node:
    """Return the log-density of one parameter, whose `LOG_DENSITY_COEFFICIENTS` are `record`."""
    fields = dict(zip(_FIELD_NAMES, record.tolist(), strict=True))
    return build_coefficient_expression(fields, theta) + spec.build_expression(theta)


def _build_separable_density(
    specs: Sequence[FamilySpec | LogDensitySpec], coefficients: Array
) -> SeparableDensity:
    """Group the parameters by prior. Raises InputError unless each prior is a smooth family."""
    indices_by_text: dict[str, list[int]] = {}
    for index, spec in enumerate(specs):
        indices_by_text.setdefault(spec.text, []).append(index)
    groups = []
    for text, indices in indices_by_text.items():
        spec, record, summand = specs[indices[0]], coefficients[indices[0]], None
        if isinstance(spec, FamilySpec):
            term = _build_family_term(spec, record, make_symbol("theta"))
            summand = SummedExpression(term, ("theta",), ())
        if summand is None or summand.kink_count:
            problem = f"must be a smooth family, such as normal, for dim > {MAX_TENSOR_DIMENSION}"
            raise InputError("prior", text, problem)
        if summand.expression.symbols:
            groups.append((np.array(indices), summand))
    return SeparableDensity(_NO_DATA, tuple(groups))


def build_joint_prior(
    specs: Sequence[FamilySpec | LogDensitySpec],
    parameters: tuple[str, ...],
    bounds: tuple[Array, Array],
) -> JointPrior:
    """Return the product of `specs`, one for each parameter, restricted to the box `bounds`."""
    coefficients = np.zeros(len(parameters), LOG_DENSITY_COEFFICIENTS)
    families = [spec if isinstance(spec, FamilySpec) else _FLAT for spec in specs]
    expression_specs = {}
    for index, (spec, *space) in enumerate(zip(specs, *bounds, strict=True)):
        coefficients[index] = families[index].build_coefficients((space[0], space[1]))[0]
        if isinstance(spec, LogDensitySpec) or spec.family.log_density:
            expression_specs[index] = spec
    density: Likelihood
    if len(parameters) > MAX_TENSOR_DIMENSION:
        density = _build_separable_density(specs, coefficients)
    else:
        symbols = make_parameter_symbols(parameters, bounds[0]).values()
        terms = [_build_family_term(families[j], coefficients[j], x) for j, x in enumerate(symbols)]
        terms += [spec.expression for spec in specs if isinstance(spec, LogDensitySpec)]
        density = ExpressionLikelihood(_NO_DATA, SummedExpression(sum(terms, ZERO), parameters, ()))
    texts = [spec.text for spec in specs]
    assignments = ",".join(map("=".join, zip(parameters, texts, strict=True)))
    text = texts[0] if len(set(texts)) == 1 else assignments
    return JointPrior(text, parameters, density, coefficients, expression_specs)


def build_flat_prior(parameters: tuple[str, ...], low: Array, high: Array) -> JointPrior:
    """Return the constant density on the box with the corners `low` and `high`."""
    coefficients = np.zeros(len(parameters), LOG_DENSITY_COEFFICIENTS)
    coefficients["low"], coefficients["high"] = low, high
    density: Likelihood = SeparableDensity(_NO_DATA, ())
    if len(parameters) <= MAX_TENSOR_DIMENSION:
        density = ExpressionLikelihood(_NO_DATA, SummedExpression(ZERO, parameters, ()))
    return JointPrior("flat", parameters, density, coefficients, {})
