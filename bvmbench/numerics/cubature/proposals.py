"""Importance proposals for batches of densities, their adaptation, and weighted nodes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...core.caching import cached_property
from ...core.typing import Array
from ...kernels.cubature import compute_row_softmax
from ...kernels.dtypes import SUBRULE_COUNT
from ..linalg import as_contiguous, cholesky, compute_gram, contract_vector, transform_points
from ..transforms import UnconstrainingTransform
from .antithetic import AntitheticNodes, PairedLogDensityFunction
from .rules import CubatureRule, build_cubature_rule, count_node_pairs

LogDensityFunction = Callable[[Array], Array]  # of offsets: (R, p, K) → (R, K)
_MAX_ADAPTATION_ROUNDS = 30


@dataclass(frozen=True)
class Proposal:
    """Approximately N(center, factor·factorᵀ), in the offsets or the coordinates of `transform`.

    Unless `is_heavy_tailed`, the density is so close to this Gaussian that the rule's errors on the
    two cancel. Indexing a proposal selects rows.
    """

    center: Array  # (R, p)
    factor: Array  # (R, p, p)
    is_heavy_tailed: bool
    transform: UnconstrainingTransform | None = None

    def __getitem__(self, rows: Array) -> "Proposal":
        transform = self.transform and self.transform[rows]
        return Proposal(self.center[rows], self.factor[rows], self.is_heavy_tailed, transform)

    @property
    def is_centered(self) -> bool:
        """Whether opposite nodes have opposite offsets."""
        return self.transform is None and not self.center.any()

    def transform_nodes(self, nodes: Array) -> tuple[Array, Array | None]:
        """Return the offsets (R, p, K) of standard `nodes`, and any `transform`'s log Jacobians."""
        x = transform_points(self.factor, nodes)
        if self.center.any():
            x += self.center[:, :, None]
        return (x, None) if self.transform is None else self.transform.transform_nodes(x)


def sum_subrules(values: Array, part_count: int = SUBRULE_COUNT) -> Array:
    """Sum `values` (R, K) over the nodes of each subrule, giving (R, part_count)."""
    return values.reshape(len(values), part_count, -1).sum(axis=2)


def compute_standard_error(estimates: Array, axis: int = 1) -> Array:
    """Return the standard error of the mean over `axis`; 0 for equal `estimates`, even infinite."""
    are_equal = (estimates == estimates.take([0], axis)).all(axis)
    return np.where(are_equal, 0.0, estimates.std(axis, ddof=1) / np.sqrt(estimates.shape[axis]))


def compute_softmax(logs: Array) -> tuple[Array, Array]:
    """Return the softmax and the log-sum-exp of `logs` over the last axis."""
    rows = as_contiguous(logs).reshape(-1, logs.shape[-1])
    weights, log_sums = np.empty(rows.shape), np.empty(len(rows))
    compute_row_softmax(rows, weights, log_sums)
    return weights.reshape(logs.shape), log_sums.reshape(logs.shape[:-1])


def temper_weights(logs: Array, min_effective_size: float) -> tuple[Array, Array]:
    """Return softmax(β·logs) and β (R,), the largest 0.6ᵏ that gives `min_effective_size`."""
    weights, beta = compute_softmax(logs)[0], np.ones(len(logs))
    for _ in range(40):
        rows = np.flatnonzero((weights**2).sum(axis=1) * min_effective_size > 1)
        if not len(rows):
            break
        beta[rows] *= 0.6
        weights[rows] = compute_softmax(logs[rows] * beta[rows, None])[0]
    return weights, beta


def compute_weighted_moments(points: Array, weights: Array) -> tuple[Array, Array]:
    """Return the mean and covariance of `points` (R, p, K) under normalized `weights` (R, K)."""
    mean = np.einsum("rsk,rk->rs", points, weights)
    centered = points - mean[:, :, None]
    return mean, (centered * weights[:, None]) @ centered.mT


class WeightedNodes:
    """A density evaluated on the nodes of `rule`, placed by `proposal`.

    Attributes
    ----------
    offsets : ndarray, shape (R, p, K)
    log_weights : ndarray, shape (R, K) or (1, K)
        The rule's weights with every Jacobian except `log_volume`, that of `proposal.factor`.
    log_values, masses : ndarray, shape (R, K)
        The unnormalized log-density and the normalized mass at each node.
    """

    def __init__(
        self,
        log_density: LogDensityFunction,
        proposal: Proposal,
        rule: CubatureRule,
        paired_log_density: PairedLogDensityFunction | None = None,
    ) -> None:
        self.proposal, self.rule, self.log_weights = proposal, rule, rule.log_weights[None]
        self.offsets, log_jacobians = proposal.transform_nodes(rule.nodes)
        if log_jacobians is not None:
            self.log_weights = self.log_weights + log_jacobians
        self._pairs: AntitheticNodes | None = None
        if paired_log_density and proposal.is_centered:
            shape = self.offsets.shape[:2]
            halves = self.offsets.reshape(*shape, rule.part_count, 2, -1)
            self._pairs = AntitheticNodes(halves[:, :, :, 0].reshape(*shape, -1))
        self.log_values = self.evaluate_density(log_density, paired_log_density)
        self.masses, self.log_sum = compute_softmax(self.log_values + self.log_weights)

    def evaluate_density(
        self, log_density: LogDensityFunction, paired_log_density: PairedLogDensityFunction | None
    ) -> Array:
        """Return a log-density (R, K) at the nodes, from its paired form if they are antithetic."""
        if not (self._pairs and paired_log_density):
            return log_density(self.offsets)
        values = paired_log_density(self._pairs)
        values = values.reshape(len(values), 2, self.rule.part_count, -1).swapaxes(1, 2)
        return values.reshape(len(values), -1)

    @cached_property
    def log_volume(self) -> Array:
        return np.linalg.slogdet(self.proposal.factor)[1]

    @property
    def log_total(self) -> Array:
        """The logarithm (R,) of the density's integral."""
        return self.log_sum + self.log_volume

    @cached_property
    def normalized_log_values(self) -> Array:
        """The log-density (R, K), normalized with respect to `log_weights`."""
        return self.log_values - self.log_sum[:, None]

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        return compute_weighted_moments(self.offsets, self.masses)


def combine_proposals(first: Proposal, second: Proposal, weight: float) -> Proposal:
    """Return the proposal with the moments of a mixture, in which `second` has `weight`."""
    shift = second.center - first.center
    covariance = compute_gram(first.factor) + weight * compute_gram(shift[:, :, None])
    covariance = (1 - weight) * covariance + weight * compute_gram(second.factor)
    return replace(first, center=first.center + weight * shift, factor=cholesky(covariance)[0])


def adapt_proposal(
    get_log_density: Callable[[Array], LogDensityFunction], initial: Proposal
) -> Proposal:
    """Fit a proposal to the densities by iterated, tempered moment matching.

    `get_log_density` maps row indices to the log-density function of those rows.
    """
    count, dim = initial.center.shape
    rule = build_cubature_rule(dim, count_node_pairs(dim, 0) // (2 if dim == 3 else 1), True)
    proposal = replace(initial, center=initial.center.copy(), factor=initial.factor.copy())
    rows, identity = np.arange(count), np.eye(dim)
    for _ in range(_MAX_ADAPTATION_ROUNDS):
        nodes = WeightedNodes(get_log_density(rows), proposal[rows], rule)
        weights, beta = temper_weights(nodes.log_values + nodes.log_weights, 10.0 * dim)
        points = np.broadcast_to(rule.nodes, (len(rows), *rule.nodes.shape))
        mean, covariance = compute_weighted_moments(points, weights)
        # Shrinkage keeps a small effective sample size from collapsing the covariance.
        shrinkage = dim * (weights**2).sum(axis=1)
        covariance += shrinkage[:, None, None] * (2 * identity - covariance)
        lower = cholesky(covariance)[0]
        is_valid = np.isfinite(lower[:, 0, 0])
        proposal.center[rows[is_valid]] += contract_vector(proposal.factor[rows], mean)[is_valid]
        proposal.factor[rows[is_valid]] = (proposal.factor[rows] @ lower)[is_valid]
        change = (mean**2).sum(axis=1) + ((covariance - identity) ** 2).sum(axis=(1, 2)) / 2
        rows = rows[is_valid & ((change > 0.4 + 4 * dim * shrinkage) | (beta < 1))]
        if not len(rows):
            break
    return proposal
