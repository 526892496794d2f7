"""A regression's log-posterior from one polynomial for each observation."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from ..core.protocols import SupportsLinearPredictor
from ..core.typing import Array
from ..kernels.ridge import RIDGE_DEGREES
from ..likelihoods.base import Likelihood
from ..numerics.ridge_polynomials import RidgePolynomials, is_expansion_cheaper
from ..priors.joint import JointPrior

_PROJECTION_RADIUS = 6.0  # standard deviations of one linear predictor
_RADIUS_STEP = 1.15  # the ratio of consecutive radii of the surrogates for tails
_MAX_TAIL_DISTANCE = 1e9
_NEGLIGIBLE_MASS = 1e-13
_FIRST_DATASET = np.zeros(1, np.intp)


def estimate_exact_cost(likelihood: Likelihood, dim: int) -> float:
    """Return the approximate nanoseconds of evaluating `likelihood` at one point."""
    is_regression = isinstance(likelihood, SupportsLinearPredictor)
    return likelihood.data.shape[2] * ((5.0 if is_regression else 15.0) + 0.15 * dim)


class RidgeSurrogate:
    """The log-posterior of one data set, relative to its value at `center` (p,).

    The prior is evaluated exactly. So are the observations that no polynomial resolves, and every
    node outside the polynomials' region whose density is not negligible.

    Parameters
    ----------
    likelihood : Likelihood
        Of one data set: additive and log-concave, with `SupportsLinearPredictor`.
    factor, whitening : ndarray, shape (p, p)
        The offset from `center` is h = factor·z, and z = whitening·h.
    radius, tolerance, node_count
        See `RidgePolynomials`.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        prior: JointPrior,
        center: Array,
        factor: Array,
        whitening: Array,
        radius: float,
        tolerance: float,
        node_count: int,
    ) -> None:
        assert isinstance(likelihood, SupportsLinearPredictor)
        self._likelihood, self._prior = likelihood, prior
        self._center, self._whitening = center, whitening
        design, terms = likelihood.get_design(0), likelihood.build_predictor_density(0)
        eta = center @ design

        def evaluate_terms(indices: Array, changes: Array) -> Array:
            return terms.evaluate_log_density((eta[indices, None] + changes)[:, None], indices)

        settings = radius, tolerance, node_count, likelihood.backend
        self.polynomials = RidgePolynomials(factor.T @ design, evaluate_terms, *settings)
        unresolved = self.polynomials.unresolved_indices
        self._unresolved = likelihood.select_observations(unresolved)
        origin = np.zeros((len(center), 1))
        self._unresolved_constant = self._evaluate_exactly(self._unresolved, origin)[0]
        self._negligible_drop = special.chdtri(len(center), _NEGLIGIBLE_MASS) / 2

    def estimate_node_cost(self) -> float:
        """Return the approximate nanoseconds of `evaluate_log_density` at one node."""
        exact_cost = estimate_exact_cost(self._unresolved, len(self._center))
        return self.polynomials.estimate_node_cost() + exact_cost

    def _evaluate_exactly(self, likelihood: Likelihood, h: Array) -> Array:
        theta = (self._center[:, None] + h)[None]
        values = self._prior.evaluate_log_density(theta)
        if likelihood.data.size:
            values += likelihood.evaluate_log_density(theta, _FIRST_DATASET)
        return values[0]

    def _evaluate_unresolved(self, h: Array) -> Array:
        return self._evaluate_exactly(self._unresolved, h) - self._unresolved_constant

    def _replace_by_exact(self, values: Array, h: Array, mask: Array) -> Array:
        if mask.any():
            with_origin = np.column_stack([h[:, mask], np.zeros(len(h))])
            exact = self._evaluate_exactly(self._likelihood, with_origin)
            values[mask] = exact[:-1] - exact[-1]
        return np.fmax(values, -np.inf)

    def evaluate_pairs(self, h: Array) -> Array:
        """Return the values (2, K) at the offsets `h` (p, K) and at their negatives."""
        values, extents = self.polynomials.evaluate_sums(self._whitening @ h, (1.0, -1.0))
        for row, offsets in zip(values, (h, -h), strict=True):
            row += self._evaluate_unresolved(offsets)
            row[:] = self._replace_by_exact(row, offsets, ~(extents <= 1))
        return values

    def evaluate_log_density(self, h: Array, is_tail: bool = False) -> Array:
        """Return the values (K,) at the offsets `h` (p, K); where negligible, an upper bound.

        A value is negligible relative to the center or, if `is_tail`, to the largest of the values.
        The bound extrapolates the concave log-likelihood linearly from the polynomials' region.
        """
        z = self._whitening @ h
        (values,), extents = self.polynomials.evaluate_sums(z, (1.0,))
        if (is_outside := ~(extents <= 1)).any():
            boundary = z[:, is_outside] / extents[is_outside]
            boundary_values = self.polynomials.evaluate_sums(boundary, (1.0,))[0][0]
            values[is_outside] = extents[is_outside] * boundary_values
        values += self._evaluate_unresolved(h)
        reference = np.fmax.reduce(values[~is_outside], initial=-np.inf) if is_tail else 0.0
        is_negligible = values < reference - self._negligible_drop
        return self._replace_by_exact(values, h, is_outside & ~is_negligible)


@dataclass(eq=False, repr=False)
class RidgeSurrogateCache:
    """The `RidgeSurrogate`s of a batch of R data sets. Each is built on first use.

    Attributes
    ----------
    bulk_tolerances : ndarray, shape (R,)
        On the log-density, where the posterior has its mass.
    tail_tolerance : float
        On the log-density, far from the center.
    node_count : int
        The expected number of evaluations of each surrogate.
    """

    likelihood: Likelihood
    prior: JointPrior
    center: Array
    factor: Array
    whitening: Array
    bulk_tolerances: Array
    tail_tolerance: float
    node_count: int
    _surrogates: dict[tuple[int, float, float], RidgeSurrogate] = field(default_factory=dict)

    def _get_surrogate(self, row: int, radius: float, tolerance: float) -> RidgeSurrogate:
        if (key := (row, radius, tolerance)) not in self._surrogates:
            likelihood = self.likelihood.select_datasets(slice(row, row + 1))
            frame = self.center[row], self.factor[row], self.whitening[row]
            settings = radius, tolerance, self.node_count
            self._surrogates[key] = RidgeSurrogate(likelihood, self.prior, *frame, *settings)
        return self._surrogates[key]

    def get_bulk_surrogates(self, rows: Array) -> list[RidgeSurrogate]:
        """Return the surrogates that cover the mass of the data sets `rows`.

        An expansion in monomials holds in a ball, whereas separate polynomials need only each
        projection within the radius. Many observations have small projections, and afford more.
        """
        dim, row_count = self.center.shape[1], self.likelihood.data.shape[2]
        is_expanded = is_expansion_cheaper(dim, RIDGE_DEGREES[0], row_count, self.node_count)
        radius = max(_PROJECTION_RADIUS + is_expanded * dim**0.5, 0.2 * row_count**0.5 / dim)
        return [self._get_surrogate(row, radius, self.bulk_tolerances[row]) for row in rows]

    def evaluate_tail_log_density(self, rows: Array, h: Array) -> Array:
        """Return the values (R, K) at the offsets `h`, accurate where they are largest."""
        values = np.empty(h.shape[::2])
        for index, (row, offsets) in enumerate(zip(rows, h, strict=True)):
            distances = np.linalg.norm(self.whitening[row] @ offsets, axis=0)
            nearest = min(np.fmin.reduce(distances, initial=np.inf), _MAX_TAIL_DISTANCE)
            min_radius = 1.2 * nearest + _PROJECTION_RADIUS + len(offsets) ** 0.5
            radius = _RADIUS_STEP ** math.ceil(math.log(min_radius, _RADIUS_STEP))
            surrogate = self._get_surrogate(row, radius, self.tail_tolerance)
            values[index] = surrogate.evaluate_log_density(offsets, is_tail=True)
        return values
