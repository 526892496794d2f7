"""Importance sampling of a nearly Gaussian density of many parameters.

With many parameters, the ratio of such a density to its Laplace approximation depends mostly on two
statistics: the position along the shift of the mean, and the distance from that axis. Each subrule
stratifies both by a randomly shifted lattice, and draws the remaining direction uniformly.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from ...core.caching import cached_property
from ...core.typing import Array
from ...kernels.dtypes import SUBRULE_COUNT
from ..linalg import cholesky, compute_gram
from .density import CubatureDensity
from .marginal_scores import ScoreMarginal
from .proposals import LogDensityFunction, Proposal, WeightedNodes, sum_subrules
from .rules import GOLDEN_FRACTION, CubatureRule, count_stratified_pairs, get_max_stratified_level

_PART_COUNT = 4 * SUBRULE_COUNT
_AXIS_VARIANCE, _RADIAL_SD = 2.0, 1.3  # relative to the Gaussian's, so that the tails have nodes
_DIFFERENCE_STEP = 1e-3  # standard deviations


class StratifiedRule(CubatureRule):
    """A rule whose subrules are independent and identically distributed."""

    def estimate_error(self, terms: Array) -> Array:
        variance = self.part_count * sum_subrules(terms, self.part_count).var(axis=1, ddof=1)
        return self.student_factor * np.sqrt(variance)


def draw_stratified_rule(
    rng: np.random.Generator, dim: int, pair_count: int, shift: float
) -> StratifiedRule:
    """Draw a rule for N(0, I) and for its translates by up to `shift` along the first axis.

    The rule integrates N(0, I) times any constant or odd function exactly.
    """
    length, df = pair_count // _PART_COUNT, dim - 1
    k, shifts = np.arange(length), rng.random((2, _PART_COUNT, 1))
    strata = (k * GOLDEN_FRACTION + shifts[1]) % 1
    axis_scores, radial_scores = special.ndtri([(1 + (k + shifts[0]) / length) / 2, strata])
    t = axis_scores * math.sqrt(_AXIS_VARIANCE + shift**2)
    # The cube root of χ²/df is nearly normal (Wilson and Hilferty).
    root = np.maximum(1 + _RADIAL_SD * math.sqrt(2 / (9 * df)) * radial_scores, 1e-3)
    squares = df * root**3
    log_weights = (axis_scores**2 + radial_scores**2) / 2 + (1.5 * df - 1) * np.log(root)
    log_weights -= special.logsumexp(log_weights - (t * t + squares) / 2)
    log_weights += dim / 2 * math.log(2 * math.pi) - math.log(2)
    nodes = np.empty((dim, _PART_COUNT, 2, length))
    directions = rng.standard_normal((df, _PART_COUNT, length))
    directions *= np.sqrt(squares / np.einsum("sab,sab->ab", directions, directions))
    nodes[0, :, 0], nodes[1:, :, 0] = t, directions
    np.negative(nodes[:, :, 0], out=nodes[:, :, 1])
    log_weights, strata = np.tile(log_weights, 2).ravel(), np.tile(strata, 2).ravel()
    return StratifiedRule(nodes.reshape(dim, -1), log_weights, strata, _PART_COUNT)


def _align_first_axis(factor: Array, axis: Array) -> Array:
    """Return `factor` (R, p, p) times the reflection that maps the first axis to ±`axis` (R, p)."""
    normal = axis / (np.linalg.norm(axis, axis=1, keepdims=True) + 1e-300)
    normal[:, 0] += np.where(normal[:, 0] < 0, -1.0, 1.0)
    normal *= math.sqrt(2) / np.linalg.norm(normal, axis=1, keepdims=True)
    return factor - (factor @ normal[:, :, None]) * normal[:, None]


@dataclass(frozen=True, eq=False)
class StratifiedDensity(CubatureDensity):
    """A `CubatureDensity` on stratified nodes, which `rotation_normals` only seed.

    Attributes
    ----------
    mean_shift : ndarray, shape (R, p), optional
        The approximate mean, in the coordinates in which the proposal is standard normal.
    evaluate_gradient : callable, optional
        Maps offsets (R, p, K) to the gradients of the log density. Without it, each marginal takes
        finite differences.
    """

    mean_shift: Array | None = field(default=None, kw_only=True)
    evaluate_gradient: LogDensityFunction | None = field(default=None, kw_only=True)

    @cached_property
    def weighted_nodes(self) -> WeightedNodes:
        shift = np.nan_to_num(0 * self.origin if self.mean_shift is None else self.mean_shift)
        rng = np.random.default_rng([self.rotation_normals[0, 0, 0].view(np.uint64), self.level])
        length = min(np.linalg.norm(shift, axis=1).max(), 1e3)
        # A level beyond the memory limit is an independent repetition of the finest rule.
        pair_count = count_stratified_pairs(min(self.level, get_max_stratified_level(self.dim)))
        rule = draw_stratified_rule(rng, self.dim, pair_count, length)
        proposal = replace(self.proposal, factor=_align_first_axis(self.proposal.factor, shift))
        return WeightedNodes(self.evaluate_log_density, proposal, rule, self.evaluate_pairs)

    @cached_property
    def proposal_covariance(self) -> Array:
        return compute_gram(self.proposal.factor)

    @cached_property
    def mean_residuals(self) -> Array:
        """h + covariance·gradient (R, p, K): constant for the proposal, and with the mean of h."""
        assert self.evaluate_gradient
        nodes = self.weighted_nodes
        residuals = nodes.offsets + self.proposal_covariance @ self.evaluate_gradient(nodes.offsets)
        return np.where(nodes.masses[:, None] > 0, residuals, 0.0)

    def _select_part(self, part: int) -> slice:
        """Return the nodes of one of `SUBRULE_COUNT` parts, or all for `part = SUBRULE_COUNT`."""
        length = self.weighted_nodes.masses.shape[1] // SUBRULE_COUNT
        return slice(part * length, (part + 1) * length) if part < SUBRULE_COUNT else slice(None)

    def compute_moments(self, part: int = SUBRULE_COUNT) -> tuple[Array, Array]:
        """Return the mean offset and the covariance by Stein's identities, from `_select_part`.

        Unlike the nodes' own moments, these have no error if the density is the proposal.
        """
        nodes, columns = self.weighted_nodes, self._select_part(part)
        masses, residuals = nodes.masses[:, None, columns], self.mean_residuals[:, :, columns]
        masses = masses / masses.sum(axis=2, keepdims=True)
        mean = residuals @ masses.mT
        excess = ((residuals - mean) * masses) @ (nodes.offsets[:, :, columns] - mean).mT
        return mean[:, :, 0], self.proposal_covariance + (excess + excess.mT) / 2

    def _compute_residuals(self, indices: list[int]) -> Array:
        """Return the rows `indices` of `mean_residuals`."""
        if self.evaluate_gradient:
            return self.mean_residuals[:, indices]
        nodes, derivatives = self.weighted_nodes, []
        for index in indices:
            step = _DIFFERENCE_STEP / np.sqrt(self.proposal_covariance[:, index, [index]])
            change = (step * self.proposal_covariance[:, index])[:, :, None]
            forward, backward = (
                self.evaluate_log_density(nodes.offsets + d) for d in (change, -change)
            )
            derivatives.append(np.where(nodes.masses > 0, (forward - backward) / (2 * step), 0.0))
        return nodes.offsets[:, indices] + np.stack(derivatives, axis=1)

    @property
    def marginal_log_total(self) -> float:
        return 0.0

    def marginalize_subrule(self, indices: tuple[int, ...], part: int) -> CubatureDensity:
        """Return the marginal of `indices` that is fitted to the nodes of `_select_part`."""
        if (indices, part) not in self._marginals:
            nodes, rows = self.weighted_nodes, list(indices)
            factor = cholesky(self.proposal_covariance[:, rows][:, :, rows])[0]
            proposal, residuals = (
                Proposal(self.proposal.center[:, rows], factor, False),
                self._compute_residuals(rows),
            )
            offsets = nodes.offsets[:, rows]
            for index in range(SUBRULE_COUNT + 1):
                columns = self._select_part(index)
                inputs = offsets[:, :, columns], residuals[:, :, columns], nodes.masses[:, columns]
                marginal = ScoreMarginal(proposal, *inputs, self.level, index < SUBRULE_COUNT)
                self._marginals[indices, index] = CubatureDensity(
                    marginal,
                    self.origin[:, rows],
                    proposal,
                    self.status,
                    self.rotation_normals,
                    min(self.level, 2),
                    is_marginal=True,
                )
        return self._marginals[indices, part]
