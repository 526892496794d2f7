"""The mass inside and outside a ball around θ₀ in several dimensions, however small either is."""

from dataclasses import dataclass

import numpy as np

from ...core.typing import Array
from ..linalg import cholesky, compute_log_determinant, transform_points
from .proposals import (
    LogDensityFunction,
    WeightedNodes,
    compute_softmax,
    compute_standard_error,
    sum_subrules,
    temper_weights,
)
from .rules import CubatureRule, build_cubature_rule, compute_log_sphere_area, count_node_pairs

_MIN_NODE_PROBABILITY = 0.01  # a smaller probability is estimated along rays
_MAX_ADAPTATION_ROUNDS = 40


@dataclass(frozen=True)
class Ball:
    """The center of a ball, and the coordinates in which distances from it are measured."""

    center: Array  # offsets (R, p)
    indices: list[int]

    def compute_distances(self, nodes: WeightedNodes) -> Array:
        differences = nodes.offsets[:, self.indices] - self.center[:, self.indices, None]
        return np.sqrt(np.einsum("rsk,rsk->rk", differences, differences))


def _compute_quantile(distances: Array, masses: Array, level: float) -> Array:
    """Return the weighted quantile (R,) of `distances` (R, K); NaN beyond the last node."""
    order, rows = np.argsort(distances, axis=1), np.arange(len(distances))[:, None]
    distances, masses = distances[rows, order], masses[rows, order]
    cdf = (masses.cumsum(axis=1) - masses / 2) / masses.sum(axis=1, keepdims=True)
    pair = (cdf < level).sum(axis=1, keepdims=True).clip(1, cdf.shape[1] - 1) + np.array([-1, 0])
    (low, high), (below, above) = distances[rows, pair].T, cdf[rows, pair].T
    fraction = ((level - below) / (above - below)).clip(0)
    return np.where(above < level, np.nan, low + (high - low) * fraction)


def estimate_contraction_radius(
    nodes: WeightedNodes, ball: Ball, level: float
) -> tuple[Array, Array]:
    """Return the radius (R,) at which `ball` holds the mass `level`, and its standard error."""
    distances, count = ball.compute_distances(nodes), len(nodes.masses)
    shape = count * nodes.rule.part_count, -1
    radii = _compute_quantile(distances.reshape(shape), nodes.masses.reshape(shape), level)
    error = nodes.rule.student_factor * compute_standard_error(radii.reshape(count, -1))
    return _compute_quantile(distances, nodes.masses, level), error


class _RaySampler:
    """Importance sampling along rays from a pole inside the ball, on one side of its surface.

    Directions are uniform vectors times `direction_factor`, and the position on a ray is a function
    of a logistic variable. The cross-entropy method fits both distributions to the mass. Rows with
    `is_outside` sample the ball's exterior, and the others its interior.
    """

    def __init__(
        self,
        log_density: LogDensityFunction,
        nodes: WeightedNodes,
        ball: Ball,
        radius: float,
        is_outside: Array,
    ) -> None:
        self.log_density, self.indices, self.radius = log_density, ball.indices, radius
        self.is_outside, (mean, covariance) = is_outside[:, None], nodes.moments
        self.factor, shift = cholesky(covariance)[0], (mean - ball.center)[:, ball.indices]
        distance = np.linalg.norm(shift, axis=1)
        covariance = covariance[:, ball.indices][:, :, ball.indices]
        width = np.sqrt(np.einsum("rs,rst,rt->r", shift, covariance, shift)) / distance
        fraction = np.fmin(1.0, np.fmax(radius - width, 0.0) / distance)
        self.pole_shift, self.pole = shift * fraction[:, None], mean.copy()
        self.pole[:, ball.indices] = ball.center[:, ball.indices] + self.pole_shift
        self.direction_factor = np.tile(np.eye(mean.shape[1]), (len(mean), 1, 1))
        self.location = np.where(is_outside, 0.0, np.log(np.fmin(radius / width, 1.0)))[:, None]
        self.scale = np.ones((len(mean), 1))

    def _find_surface(self, steps: Array) -> Array:
        """Return the multiples (R, K) of `steps` (R, p, K) from the pole to the sphere."""
        steps = steps[:, self.indices]
        square = np.einsum("rsk,rsk->rk", steps, steps)
        projection = np.einsum("rsk,rs->rk", steps, self.pole_shift)
        margin = (self.radius**2 - (self.pole_shift**2).sum(axis=1))[:, None]
        root = np.sqrt(projection**2 + square * margin)
        return np.where(projection > 0, margin / (root + projection), (root - projection) / square)

    def evaluate_nodes(self, rule: CubatureRule) -> tuple[Array, Array, Array]:
        """Return each node's log-mass (R, K), logistic variable (R, K) and uniform direction."""
        dim, u, is_outside = len(rule.nodes), rule.strata, self.is_outside
        uniform = rule.nodes / np.linalg.norm(rule.nodes, axis=0)
        directions = transform_points(self.direction_factor, uniform)
        norms = np.sqrt(np.einsum("rsk,rsk->rk", directions, directions))
        steps = transform_points(self.factor, directions) / norms[:, None]
        x = self.location + self.scale * np.log(u / (1 - u))
        surface, growth = self._find_surface(steps), np.exp(x)
        outer, inner = np.sqrt(surface**2 + 2 * growth), 1 / (1 / surface + 1 / growth)
        length = np.where(is_outside, outer, inner)
        logs = np.log(length) * np.where(is_outside, dim - 2, dim + 1) + np.where(is_outside, x, -x)
        logs += np.log(self.scale / (u * (1 - u) * len(u))) - dim * np.log(norms)
        logs += compute_log_sphere_area(dim) + compute_log_determinant(self.factor)[:, None]
        logs += self.log_density(self.pole[:, :, None] + steps * length[:, None])
        return np.where(logs < np.inf, logs, -np.inf), x, uniform

    def fit_proposal(self, active: Array) -> None:
        """Fit the distributions of the directions and positions in the rows that are `active`."""
        dim = self.pole.shape[1]
        pilot = build_cubature_rule(dim, count_node_pairs(dim, 0) // (4 if dim == 3 else 1), True)
        for _ in range(_MAX_ADAPTATION_ROUNDS):
            logs, x, uniform = self.evaluate_nodes(pilot)
            weights, beta = temper_weights(logs, max(8.0 * dim, len(pilot.strata) / 16))
            scatter = dim * np.einsum("rsk,tk->rst", uniform * weights[:, None], uniform)
            ridge = dim * (weights**2).sum(axis=1)[:, None, None]
            lower = cholesky(scatter + ridge * np.eye(dim))[0]
            active = active & np.isfinite(lower[:, 0, 0])
            lower /= np.exp(compute_log_determinant(lower) / dim)[:, None, None]
            mean = (weights * x).sum(axis=1, keepdims=True)
            sd = np.sqrt((weights * (x - mean) ** 2).sum(axis=1, keepdims=True))
            self.direction_factor[active] = (self.direction_factor @ lower)[active]
            self.location[active], self.scale[active] = mean[active], 0.7 * sd[active]
            if not (active := active & (beta < 1)).any():
                break


def estimate_ball_tail_odds(
    log_density: LogDensityFunction,
    nodes: WeightedNodes,
    ball: Ball,
    radius: float,
    level: int,
    has_spike: Array | bool,
) -> tuple[Array, Array]:
    """Return the log-odds (R,) of lying outside the ball, and their standard error.

    Rays cannot resolve a spike, so rows with `has_spike` use `nodes` at any probability.
    """
    part_count, student_factor = nodes.rule.part_count, nodes.rule.student_factor
    tails = sum_subrules(nodes.masses * (ball.compute_distances(nodes) > radius), part_count)
    tail = tails.sum(axis=1)
    odds = np.log(tail) - np.log1p(-tail)
    error = student_factor * compute_standard_error(tails / sum_subrules(nodes.masses, part_count))
    error /= tail * (1 - tail)
    odds[has_spike & ~(error < 0.5)] = np.nan
    needs_rays = (abs(tail - 0.5) > 0.5 - _MIN_NODE_PROBABILITY) & np.logical_not(has_spike)
    if not needs_rays.any():
        return odds, error
    sampler, dim = _RaySampler(log_density, nodes, ball, radius, tail < 0.5), ball.center.shape[1]
    sampler.fit_proposal(needs_rays)
    rule = build_cubature_rule(dim, count_node_pairs(dim, level), True)
    weights, log_mass = compute_softmax(sampler.evaluate_nodes(rule)[0])
    log_mass -= nodes.log_total
    ray_odds = (log_mass - np.log1p(-np.exp(log_mass))) * np.where(tail < 0.5, 1, -1)
    ratios = part_count * sum_subrules(weights, part_count)
    ray_error = np.where(log_mass == -np.inf, 0.0, student_factor * compute_standard_error(ratios))
    ray_error[ray_error > 0.5] = np.inf  # such a disagreement is only a lower bound on the error
    return np.where(needs_rays, ray_odds, odds), np.where(needs_rays, ray_error, error)
