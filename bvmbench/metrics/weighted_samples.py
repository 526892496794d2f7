"""`SamplePair`: the posterior and an approximation as weighted points, from any integration method.

Shapes use R data sets, p parameters, K points and G groups.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ..core.caching import cached_property
from ..core.typing import Array
from ..numerics.cubature.density import CubatureDensity
from ..numerics.cubature.proposals import WeightedNodes
from ..numerics.cubature.rules import CubatureRule
from ..numerics.linalg import orthonormalize_rows
from ..posteriors.numerical import NumericalPosterior

_PRODUCT_GROUP_COUNT = 4
_MAX_PRODUCT_DIMENSION = 3


@dataclass(frozen=True, eq=False)
class WeightedSample:
    """Points in `group_count` consecutive groups of equal length, whose errors are independent.

    Attributes
    ----------
    offsets : ndarray, shape (R, p, K)
        From the posterior's center.
    masses : ndarray, shape (R, K)
        Each row sums to 1.
    group_count : int
        An even number, such as that of a rule's subrules or of a sampler's groups of chains.
    """

    offsets: Array
    masses: Array
    group_count: int

    def _split_groups(self, values: Array) -> Array:
        """Reshape `values` (R, C, K) to (R, G, C, K/G)."""
        return values.reshape(*values.shape[:2], self.group_count, -1).swapaxes(1, 2)

    def compute_group_means(self, values: Array) -> Array:
        """Return estimates (R, G, C) of the mean of `values` (R, C, K); they average to it."""
        masses = self._split_groups(self.masses[:, None]).mT
        sums = (self._split_groups(values) @ masses)[..., 0]
        means = sums.sum(axis=1, keepdims=True)
        return means + self.group_count * (sums - means * masses.sum(axis=2))

    @cached_property
    def group_means(self) -> Array:
        """Each group's estimate (R, G, p) of the mean offset."""
        return self.compute_group_means(self.offsets)

    @property
    def moments(self) -> tuple[Array, Array]:
        """The mean offset (R, p) and the covariance (R, p, p)."""
        return self.group_means.mean(axis=1), self.compute_half_covariances(slice(None)).mean(
            axis=0
        )

    def center_offsets(self, indices: list[int] | slice) -> Array:
        """Return the coordinates `indices` of `offsets`, less their mean."""
        return self.offsets[:, indices] - self.group_means.mean(axis=1)[:, indices, None]

    def compute_half_covariances(self, indices: list[int] | slice) -> Array:
        """Return the covariances (2, R, d, d) from the even and the odd groups."""
        points = self._split_groups(self.center_offsets(indices) * np.sqrt(self.masses)[:, None])
        sums = np.zeros((2, len(points), *[points.shape[2]] * 2))
        for group in range(self.group_count):
            sums[group % 2] += points[:, group] @ points[:, group].mT
        masses = self.masses.reshape(len(points), -1, 2, points.shape[3]).sum(axis=(1, 3)).T
        return 2 * sums + (1 - 2 * masses)[..., None, None] * sums.sum(axis=0)

    @cached_property
    def variances(self) -> Array:
        """Of each coordinate, with the shape (R, p)."""
        return (self.center_offsets(slice(None)) ** 2 @ self.masses[:, :, None])[..., 0]

    def compute_group_variances(self, direction: Array, indices: list[int]) -> Array:
        """Return each group's variance (R, G) along `direction` (R, 1, d) in `indices`."""
        return self.compute_group_means((direction @ self.center_offsets(indices)) ** 2)[:, :, 0]

    def evaluate_link(self, link: Callable[[Array], Array], eta: Array, design: Array) -> Array:
        """Return values (R, m, K) with the mean of link(eta + design·h), for `design` (m, p)."""
        return link(eta + design @ self.offsets)

    def select_dataset(self, row: int) -> Self:
        """Return the sample of the data set `row` alone."""
        arrays = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "group_count"}
        return replace(self, **{name: array[row, None] for name, array in arrays.items()})


@dataclass(frozen=True, eq=False)
class SamplePair:
    """The input of `Estimator.compute_sample_estimate`.

    Attributes
    ----------
    posterior, subject : WeightedSample
        With equal `group_count`. They are compared group by group, so common errors cancel.
    indices : list of int
        The measured coordinates.
    view : NumericalPosterior
        The source of the centers and the data. Its nodes are not used.
    """

    posterior: WeightedSample
    subject: WeightedSample
    indices: list[int]
    view: NumericalPosterior


@lru_cache(maxsize=24)
def _build_product_rule(dim: int, level: int) -> CubatureRule:
    """Return shifted trapezoid rules in sinh(t/2) for `dim` 1, else rotated Gauss–Hermite rules."""
    count = _PRODUCT_GROUP_COUNT
    if dim == 1:
        step = 0.4 / 3**level
        shifts = (np.arange(count)[:, None] + 0.5) / count
        t = step * (np.arange(-20 * 3**level, 20 * 3**level) + shifts).ravel()
        nodes, log_weights = 2 * np.sinh(t / 2)[None], np.log(step * np.cosh(t / 2) / count)
    else:
        # Rotations alone hide the radial error, so half the groups have a lower order.
        order = 8 + 4 * level
        rules = np.pad(hermegauss(order - 2), ((0, 0), (1, 1))), np.array(hermegauss(order))
        points, weights = np.repeat(rules, count // 2, axis=0).swapaxes(0, 1)
        grid = np.array(list(itertools.product(range(order), repeat=dim))).T
        rotations = orthonormalize_rows(np.random.default_rng(0).normal(size=(count, dim, dim)))
        nodes = np.hstack(list(rotations @ points[:, grid]))
        log_weights = np.log(np.maximum(weights, 1e-100)) + points**2 / 2
        log_weights = log_weights[:, grid].sum(axis=1).ravel() - np.log(count)
    return CubatureRule(nodes, log_weights, np.zeros(len(log_weights)), count)


def build_weighted_sample(density: CubatureDensity, is_near_gaussian: bool) -> WeightedSample:
    """Return the nodes of `density`; `is_near_gaussian` refers to the posterior of the pair.

    A moment's integrand has no kink, so in few dimensions a product rule converges exponentially.
    That resolves errors of order n^(−3/2) beside the skewness, which is of order n^(−1/2).
    """
    if density.dim == 1 or (is_near_gaussian and density.dim <= _MAX_PRODUCT_DIMENSION):
        rule = _build_product_rule(density.dim, density.level)
        nodes = WeightedNodes(density.evaluate_log_density, density.proposal, rule)
    else:
        nodes = density.weighted_nodes
    return WeightedSample(nodes.offsets, nodes.masses, nodes.rule.part_count)
