"""Spherical–radial rules for integrals over ℝᵈ of functions that are roughly standard normal.

Radii are the midpoints of equal strata of a Student distribution, and nodes come in antithetic
pairs. Up to three dimensions the directions follow a Kronecker sequence; beyond, they are random
orthonormal bases. A rule consists of interleaved subrules (parts), stored one after another. Beyond
three dimensions the subrules' directions are independent, and a joint rule has 16 subrules.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from ...core.caching import cached_property
from ...core.limits import MAX_TENSOR_DIMENSION
from ...core.typing import Array
from ...kernels.dtypes import SUBRULE_COUNT
from ..linalg import cholesky, orthonormalize_rows, transform_points

MAX_TABLE_LEVEL = 3  # the finest level in one dimension
_INDEPENDENT_PART_COUNT = 4 * SUBRULE_COUNT
_SPECTRUM_QUANTILE = 0.1  # benchmarks/calibration.py measures the coverage that this gives
GOLDEN_FRACTION, _PLASTIC = (math.sqrt(5) - 1) / 2, 0.7548776662466927


@dataclass(frozen=True)
class CubatureRule:
    """K nodes and weights for integrals with respect to Lebesgue measure."""

    nodes: Array  # (d, K)
    log_weights: Array  # (K,); a subrule's weights are `part_count` times larger
    strata: Array  # (K,), the radial distribution function at each node
    part_count: int = SUBRULE_COUNT

    @cached_property
    def student_factor(self) -> float:
        """Scales the subrules' standard error so that twice the result covers 95.4% of errors."""
        is_random = len(self.nodes) > 3
        return special.stdtrit(self.part_count - 1, special.ndtr(2)) / 2 if is_random else 1.0

    def estimate_error(self, terms: Array) -> Array:
        """Return the error (R,) of the sum over the nodes of `terms` (R, K).

        Beyond three dimensions each range of radii has one independent basis in each subrule, which
        gives a stratified standard error. That has at least the subrules' degrees of freedom, and
        usually so many more that stopping at a small estimate causes little bias.

        A Kronecker rule's error is the zero-frequency coefficient of the terms' discrete Fourier
        transform, less the integral. Every coefficient aliases frequencies at least as low as that
        one, so a low quantile of the coefficients estimates the error.
        """
        pairs = terms.reshape(len(terms), self.part_count, 2, -1)
        if len(self.nodes) > 3:
            basis_sums = pairs.reshape(*pairs.shape[:3], -1, len(self.nodes)).sum(axis=(2, 4))
            variance = self.part_count * basis_sums.var(axis=1, ddof=1).sum(axis=1)
            return self.student_factor * np.sqrt(variance)
        sequence = (pairs[:, :, 0] + pairs[:, :, 1]).mT.reshape(len(terms), -1)
        amplitudes = abs(np.fft.rfft(sequence)[:, 1:])
        rank = int(_SPECTRUM_QUANTILE * amplitudes.shape[1])
        return np.partition(amplitudes, rank)[:, rank]

    @cached_property
    def normal_weights(self) -> Array:
        """Weights (K,) proportional to the mass of N(0, I) at each node."""
        return np.exp(self.log_weights - (self.nodes**2).sum(axis=0) / 2)

    def get_subrule(self, index: int) -> "CubatureRule":
        """Return the subrule number `index` as a rule with one part."""
        length = len(self.strata) // self.part_count
        indices = slice(index * length, (index + 1) * length)
        log_weights = self.log_weights[indices] + math.log(self.part_count)
        return CubatureRule(self.nodes[:, indices], log_weights, self.strata[indices], 1)


def compute_log_sphere_area(dim: int) -> float:
    """Return the logarithm of the area of the unit sphere in `dim` dimensions."""
    return math.log(2) + dim / 2 * math.log(math.pi) - math.lgamma(dim / 2)


def _generate_directions(dim: int, pair_count: int, part_count: int) -> tuple[Array, Array]:
    """Return unit vectors (part_count, dim, pair_count/part_count), and their radial strata."""
    group_size = dim if dim > 3 else 1
    count = part_count * max(1, round(pair_count / (part_count * group_size)))
    k = np.arange(count).reshape(-1, part_count).T
    if dim == 1:
        directions = np.ones((part_count, 1, k.shape[1]))
    elif dim == 2:
        angle = np.pi * (k * GOLDEN_FRACTION % 1)
        directions = np.stack([np.cos(angle), np.sin(angle)], axis=1)
    elif dim == 3:
        height, angle = (k * _PLASTIC + 0.5) % 1, 2 * np.pi * (k * _PLASTIC**2 % 1)
        radius = np.sqrt(1 - height**2)
        directions = np.stack([height, radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    else:
        bases = orthonormalize_rows(np.random.default_rng(dim).standard_normal((count, dim, dim)))
        directions = bases[k].transpose(0, 2, 1, 3).reshape(part_count, dim, -1)
        # Each direction has a distinct radius, so that every subrule spans the radial distribution.
        k = np.arange(count * dim).reshape(-1, part_count).T
        k[:, 1::2] = k[::-1, 1::2].copy()  # equalizes the subrules' mean strata
    return directions, (k + 0.5) / k.size


@lru_cache(maxsize=24)
def build_cubature_rule(
    dim: int, pair_count: int, is_heavy_tailed: bool, by_part: bool = False
) -> CubatureRule:
    """Build a rule with about `pair_count` antithetic pairs of nodes.

    Parameters
    ----------
    is_heavy_tailed : bool
        If true, the nodes reach far into the tails. Otherwise the rule integrates N(0, I) times any
        cubic exactly, so its error is proportional to the integrand's distance from the Gaussian.
    by_part : bool
        Whether each subrule has that exactness, and not only the complete rule.
    """
    part_count = _INDEPENDENT_PART_COUNT if dim > 3 and not by_part else SUBRULE_COUNT
    directions, strata = _generate_directions(dim, pair_count, part_count)
    df, variance = (3.0 + dim, 1.3) if is_heavy_tailed else (28.0 + 2 * dim * dim, 1 + 4 / dim)
    squares = dim * special.fdtri(dim, df, strata)
    nodes = directions * np.sqrt(variance * squares)[:, None]
    log_weights = (df + dim) / 2 * np.log1p(squares / df)
    if is_heavy_tailed:
        log_weights += dim / 2 * math.log(df * math.pi * variance) - math.log(2 * strata.size)
        log_weights += math.lgamma(df / 2) - math.lgamma((df + dim) / 2)
    else:
        log_weights -= variance * squares / 2
        log_weights -= special.logsumexp(log_weights, axis=1, keepdims=True)
        moments = np.einsum("asi,ati,ai->ast", nodes, nodes, np.exp(log_weights))
        moments = moments if by_part else np.tile(moments.mean(axis=0), (part_count, 1, 1))
        nodes = transform_points(cholesky(moments)[1], nodes)
        log_weights += ((nodes**2).sum(axis=1) + dim * math.log(2 * math.pi)) / 2
        log_weights -= math.log(2 * part_count)
    nodes = np.concatenate([nodes, -nodes], axis=2).transpose(1, 0, 2).reshape(dim, -1)
    log_weights, strata = np.tile(log_weights, 2).ravel(), np.tile(strata, 2).ravel()
    return CubatureRule(nodes, log_weights, strata, part_count)


def count_stratified_pairs(level: int) -> int:
    """Return a stratified rule's number of node pairs. Level 0 gives a distance to about 1.5%."""
    return 256 * 4**level


def get_max_stratified_level(dim: int) -> int:
    """Return the finest level whose stratified nodes take under 150 MB."""
    return max(level for level in range(8) if 2 * count_stratified_pairs(level) * dim <= 1.8e7)


def count_node_pairs(dim: int, level: int) -> int:
    """Return a rule's number of node pairs. Level 0 gives a distance to about 1%."""
    if dim > MAX_TENSOR_DIMENSION:
        return count_stratified_pairs(level)
    return {1: 64, 2: 256, 3: 512}.get(dim, 2048) * 4**level


@lru_cache(maxsize=64)
def build_inner_rule(dim: int, level: int, is_heavy_tailed: bool, part: int) -> tuple[Array, Array]:
    """Return the nodes (dim, J) and log-weights (J,) that integrate `dim` coordinates out.

    That integrand has no kinks, so in one or two dimensions a shifted uniform grid converges
    fastest. Each subrule number `part` has a different shift.
    """
    if dim > 2:
        pair_count = (256 if dim == 3 else 32 * dim) * 4**level
        rule = build_cubature_rule(dim, pair_count, is_heavy_tailed, True).get_subrule(part)
        return rule.nodes, rule.log_weights
    step, extent = (0.8 if dim == 1 else 1.0) / 1.6**level, (7.5 if dim == 1 else 6.3) + level / 2
    plane_shifts = [0.25 + part % 2 / 2, 0.25 + part // 2 / 2]
    shifts = [(part + 0.5) / SUBRULE_COUNT] if dim == 1 else plane_shifts
    integers = np.arange(-math.ceil(extent / step), math.ceil(extent / step))
    t = step * np.array(np.meshgrid(*(integers + shift for shift in shifts))).reshape(dim, -1)
    t = np.ascontiguousarray(t[:, (t * t).sum(axis=0) < extent**2])
    if is_heavy_tailed:
        return 2 * np.sinh(t / 2), np.log(step * np.cosh(t / 2)).sum(axis=0)
    log_mass = special.logsumexp(-(t * t).sum(axis=0) / 2) - dim / 2 * math.log(2 * math.pi)
    return t, np.full(t.shape[1], -log_mass)


def get_max_rule_level(dim: int) -> int:
    """Return the finest level whose nodes take under 50 MB; `MAX_TABLE_LEVEL` if `dim` is 1."""
    if dim > MAX_TENSOR_DIMENSION:
        return get_max_stratified_level(dim)
    levels = [level for level in range(8) if 2 * count_node_pairs(dim, level) * dim <= 6e6]
    return MAX_TABLE_LEVEL if dim == 1 else levels[-1]
