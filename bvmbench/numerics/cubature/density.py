"""A batch of densities in any dimension, given by their values, and integrals of them."""

from dataclasses import dataclass, field, replace

import numpy as np

from ...core.caching import cached_property
from ...core.status import Estimate, Status, combine_statuses, mask_invalid
from ...core.typing import Array, FloatOrArray
from ...kernels.cubature import compute_node_distances
from ...kernels.dtypes import SUBRULE_COUNT
from ...kernels.univariate import summaries
from ...kernels.univariate.distances import HELLINGER
from ..linalg import as_contiguous, factorize_gram, orthonormalize_rows
from ..quadrature import tabulation
from ..quadrature.density_batch import create_empty_records
from ..quadrature.tabulation import Features, Interval, TabulatedDensityBatch, UnivariateLogDensity
from .antithetic import PairedLogDensityFunction
from .marginals import NODE_BATCH_SIZE as NODE_BATCH_SIZE
from .marginals import MarginalLogDensity
from .proposals import LogDensityFunction, Proposal, WeightedNodes
from .rules import (
    MAX_TABLE_LEVEL,
    CubatureRule,
    build_cubature_rule,
    build_inner_rule,
    count_node_pairs,
)
from .spikes import Singularities
from .tail_probability import Ball, estimate_ball_tail_odds, estimate_contraction_radius

_NEGLIGIBLE_DISTANCE = 5.5  # in standard deviations
_MAX_INITIAL_PIECES = 64


def _create_estimate(value: Array, error: Array, status: Array) -> Estimate:
    status = Status.UNCONVERGED.assign_where(np.isnan(value), status)
    return Estimate(mask_invalid(value, status)[None], status, error)


@dataclass(frozen=True, eq=False)
class CubatureDensity:
    """R densities of the offset from `origin` (R, p), integrated at one refinement `level`."""

    evaluate_log_density: LogDensityFunction
    origin: Array
    proposal: Proposal
    status: Array
    rotation_normals: Array  # (R, p, p) standard normal, to rotate each row's nodes at random
    level: int
    # Needed where `evaluate_log_density` is accurate only in the bulk.
    evaluate_tail_log_density: LogDensityFunction | None = None
    support: Interval = (-np.inf, np.inf)
    features: Features | None = None  # if p = 1, the secondary modes, spikes and kinks
    singularities: Singularities | None = None
    rounding: FloatOrArray = 0.0  # the absolute error of `evaluate_log_density`
    # The same density, for nodes that are antithetic about the origin.
    evaluate_pairs: PairedLogDensityFunction | None = None
    is_marginal: bool = False
    _tables: dict[int, TabulatedDensityBatch] = field(default_factory=dict, init=False)
    _marginals: dict[object, "CubatureDensity"] = field(default_factory=dict, init=False)

    @property
    def dim(self) -> int:
        return self.origin.shape[1]

    @cached_property
    def whitening(self) -> Array:
        """The inverse (R, p, p) of the Cholesky factor of the proposal's covariance."""
        return factorize_gram(self.proposal.factor)[1]

    def _build_rotation(self, dim: int) -> Array:
        return orthonormalize_rows(self.rotation_normals[:, :dim, :dim])

    def _build_table_nodes(self) -> WeightedNodes:
        """Return the midpoint rule on the table of one density, with interleaved subrules."""
        table = self.tabulate_density()
        edges = table.subdivide_pieces(64 * 4**self.level * max(1, table.records["pieces"][0]))[0]
        cells = np.arange(len(edges) - 1).reshape(-1, SUBRULE_COUNT).T
        cells[:, 1::2] = cells[::-1, 1::2].copy()  # makes each subrule exact for linear functions
        start, stop = edges[cells.ravel()], edges[cells.ravel() + 1]
        rule = CubatureRule((start + stop)[None] / 2, np.log(stop - start), np.zeros(len(start)))
        transform = table.univariate_density.transform[:, None]
        proposal = Proposal(np.zeros((1, 1)), np.ones((1, 1, 1)), True, transform)
        return WeightedNodes(self.evaluate_log_density, proposal, rule)

    @cached_property
    def weighted_nodes(self) -> WeightedNodes:
        """The nodes of the rule; for one density with `features`, nodes that resolve them."""
        if self.features and len(self.status) == 1 and np.isfinite(self.features.offsets).any():
            return self._build_table_nodes()
        factor = self.proposal.factor @ self._build_rotation(self.dim)
        pair_count = count_node_pairs(self.dim, self.level)
        rule = build_cubature_rule(self.dim, pair_count, self.proposal.is_heavy_tailed)
        proposal = replace(self.proposal, factor=factor)
        return WeightedNodes(self.evaluate_log_density, proposal, rule, self.evaluate_pairs)

    @property
    def marginal_log_total(self) -> FloatOrArray:
        """The logarithm (R,) of the integral of a density from `marginalize_subrule`."""
        return self.weighted_nodes.log_total

    def estimate_distance(self, metric_code: int, other: "CubatureDensity") -> Estimate:
        """Return the distance to the normalized density `other`, on this density's nodes."""
        nodes = self.weighted_nodes
        log_q = nodes.evaluate_density(other.evaluate_log_density, other.evaluate_pairs)
        log_q = as_contiguous(log_q + nodes.log_volume[:, None])
        inputs = nodes.masses, nodes.normalized_log_values, log_q, as_contiguous(nodes.log_weights)
        value, influences = np.empty(len(log_q)), np.empty(log_q.shape)
        buffers = np.empty((2, log_q.shape[1])), np.empty(nodes.rule.part_count), influences, value
        compute_node_distances(metric_code, *inputs, self._contains_mass(other), *buffers)
        error = np.where(value == np.inf, 0.0, nodes.rule.estimate_error(influences))
        if metric_code == HELLINGER:
            value, error = np.sqrt(value), np.sqrt(value + error) - np.sqrt(value)
        return _create_estimate(value, error, combine_statuses(self.status, other.status))

    def _contains_mass(self, other: "CubatureDensity") -> Array:
        """Return whether the mass of `other` beyond this density's bounds is negligible, (R,)."""
        transform, center = self.proposal.transform, other.proposal.center
        if transform is None:
            return np.ones(len(self.status), bool)
        below, above = 1 / transform.inverse_lower_distance, 1 / transform.inverse_upper_distance
        margin = _NEGLIGIBLE_DISTANCE * np.linalg.norm(other.proposal.factor, axis=2)
        return (np.minimum(below + center, above - center) > margin).all(axis=1)

    def estimate_summary(self, summary_code: int, theta0: FloatOrArray, setting: float) -> Estimate:
        """Return the radius around `theta0` with the mass `setting`, the only joint summary."""
        assert summary_code == summaries.CONTRACTION
        ball = Ball(theta0 - self.origin, list(range(self.dim)))
        radius, error = estimate_contraction_radius(self.weighted_nodes, ball, setting)
        return _create_estimate(radius, error / radius, self.status)

    def estimate_tail_odds(
        self, theta0: FloatOrArray, radius: FloatOrArray, indices: list[int] | None = None
    ) -> Estimate:
        """Return the log-odds of |θ − theta0| > radius, in the coordinates `indices` or in all."""
        if self.dim == 1:
            return tabulation.estimate_tail_odds(self.to_univariate(), np.ravel(theta0)[0], radius)
        ball = Ball(theta0 - self.origin, indices or list(range(self.dim)))
        log_density = self.evaluate_tail_log_density or self.evaluate_log_density
        has_spike = self.singularities.has_spike if self.singularities else False
        odds, error = estimate_ball_tail_odds(
            log_density, self.weighted_nodes, ball, float(radius), self.level, has_spike
        )
        return _create_estimate(odds, error, self.status)

    def to_univariate(
        self, moment_order: int = 0, template: Array | None = None
    ) -> UnivariateLogDensity:
        """Return the tabulation problem of a density with p = 1; see `UnivariateLogDensity`."""
        offsets, log_jacobians = self.proposal.transform_nodes(np.zeros((1, 1)))
        width = abs(self.proposal.factor[:, 0, 0])
        width = width if log_jacobians is None else width * np.exp(log_jacobians[:, 0])
        center, singularity, features = offsets[:, 0, 0], None, self.features
        if self.singularities:
            feature = self.singularities.select_entries((slice(None), 0))
            if features:  # the pieces are centered on the singularity, so the mode needs knots
                mode = np.where(np.isnan(feature.offset), np.nan, center), width
                features = Features(*map(np.column_stack, zip(mode, features, strict=True)))
            center = np.where(feature.is_spike, feature.offset, center)
            width = np.where(feature.is_spike, feature.slab_sd, width)
            singularity = feature.offset, feature.width
        piece_count = round(4 * 1.5**self.level) if self.is_marginal else 8 * 2**self.level
        if template is None:
            low, high = (np.ravel(bound)[0] for bound in self.support)
            template = create_empty_records(self.origin[:, 0], low, high)
        log_density = self.evaluate_log_density
        tail_log_density = self.evaluate_tail_log_density or log_density
        return UnivariateLogDensity(
            lambda h: log_density(h[:, None]),
            lambda h: tail_log_density(h[:, None]),
            template,
            center,
            width,
            self.status,
            min(piece_count, _MAX_INITIAL_PIECES),
            30.0 if self.is_marginal else 60.0,
            moment_order,
            singularity=singularity,
            features=features,
            is_adaptive=features is not None and self.level >= MAX_TABLE_LEVEL,
            rounding=self.rounding,
        )

    def tabulate_density(self, moment_order: int = 0) -> TabulatedDensityBatch:
        """Return the cached tables of a density with p = 1, accurate for `moment_order`."""
        if moment_order not in self._tables:
            density = self.to_univariate(moment_order)
            self._tables[moment_order] = tabulation.tabulate_density(density)
        return self._tables[moment_order]

    def marginalize_subrule(self, indices: tuple[int, ...], part: int) -> "CubatureDensity":
        """Return the marginal of `indices`, integrated with the subrule number `part`."""
        if (indices, part) not in self._marginals:
            columns, inner_dim, normals = [*indices], self.dim - len(indices), self.rotation_normals
            # The outer integrand has a distance's kinks, so it needs finer rules than the inner.
            level = self.level // 2 if len(indices) > 1 and inner_dim <= 2 else self.level
            rule = build_inner_rule(inner_dim, level, self.proposal.is_heavy_tailed, part)
            joint = self.evaluate_log_density, self.proposal
            marginal = MarginalLogDensity(*joint, columns, rule, self._build_rotation(inner_dim))
            low, high = (np.broadcast_to(bound, self.dim)[columns] for bound in self.support)
            self._marginals[indices, part] = CubatureDensity(
                marginal,
                self.origin[:, columns],
                marginal.proposal,
                self.status,
                np.roll(normals, part, axis=1) + part * normals.mT,  # differs between subrules
                self.level,
                support=(low, high),
                singularities=self.singularities
                and self.singularities.select_entries(np.s_[:, columns]),
                is_marginal=True,
            )
        return self._marginals[indices, part]
