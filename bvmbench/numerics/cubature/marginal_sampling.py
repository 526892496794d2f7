"""Every one- and two-dimensional marginal of several densities, from one set of random nodes.

Importance weights, less control variates whose marginals are known, are binned along the
coordinates of each marginal. The nodes come in independent groups of antithetic pairs.
"""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from ...backends.cpu import Backend
from ...core.typing import Array
from ...kernels.histograms import accumulate_histogram
from ..linalg import as_contiguous
from .density import CubatureDensity
from .edgeworth import EdgeworthTerms
from .elliptical import EllipticalProposal
from .grid_densities import GRIDS, GROUP_COUNT, GridDensity
from .proposals import Proposal

Indices = tuple[int, ...]

_CHUNK_PAIR_COUNT = 2048
_MAX_EDGE_LOG_DENSITY = math.log(1e-5)  # relative to the density at the center of the grid


class ControlFit(NamedTuple):
    """The regression of importance weights, divided by exp(`log_scale`), on control variates."""

    coefficients: Array
    log_scale: float
    residual_sd: float  # relative to the mean weight


class MarginalSampler:
    """Accumulates the marginals of densities of one data set, on the nodes of `proposal`.

    The nodes depend only on `seed` and on the sequence of pair counts, so the estimate of one
    marginal does not depend on the others. `edgeworth` is in the proposal's coordinates z; without
    it, the only control variate is the standard normal density.
    """

    def __init__(
        self,
        proposal: EllipticalProposal,
        edgeworth: EdgeworthTerms | None,
        seed: int,
        pilot_pair_count: int,
    ) -> None:
        self.proposal, self.edgeworth, self._seed = proposal, edgeworth, seed
        self._pilot = proposal.draw_nodes(np.random.default_rng([seed, 1]), pilot_pair_count)
        self._pilot_controls = self._evaluate_controls(*self._pilot)
        self._fits: dict[CubatureDensity, ControlFit] = {}
        self._geometries: dict[Indices, tuple[Array, Array]] = {}
        self._control_marginals: dict[Indices, Array] = {}
        self._histograms: dict[tuple[CubatureDensity, Indices], Array] = {}
        self._pair_count = 0

    def _evaluate_controls(self, z: Array, log_weights: Array) -> Array:
        """Return the weights of the control variates, with the axes (control, sign, K)."""
        log_normal = -(np.einsum("sk,sk->k", z, z) + len(z) * math.log(2 * math.pi)) / 2
        terms = np.ones((1, 2, z.shape[1]))
        if self.edgeworth:
            terms = np.concatenate([terms, self.edgeworth.evaluate_pairs(z)])
        return terms * np.exp(log_normal + log_weights)

    def fit_controls(self, density: CubatureDensity) -> ControlFit:
        """Return the cached fit on the pilot nodes, which the estimates do not use."""
        if density not in self._fits:
            z, log_weights = self._pilot
            log_weights = log_weights + self.proposal.evaluate_densities([density], z)[0]
            log_scale = log_weights.max()
            weights = np.exp(log_weights - log_scale).ravel()
            controls = np.nan_to_num(self._pilot_controls.reshape(-1, weights.size).T)
            coefficients = np.linalg.lstsq(controls, np.nan_to_num(weights))[0]
            residual_sd = (weights - controls @ coefficients).std() / weights.mean()
            self._fits[density] = ControlFit(coefficients, log_scale, np.fmin(residual_sd, np.inf))
        return self._fits[density]

    def _get_geometry(self, indices: Indices) -> tuple[Array, Array]:
        """Return a marginal's lower triangular factor, and the rows that map z to its grid."""
        if indices not in self._geometries:
            orthonormal, upper = np.linalg.qr(self.proposal.frame.factor[0, list(indices)].T)
            signs = np.sign(np.diagonal(upper))
            self._geometries[indices] = upper.T * signs, (orthonormal * signs).T
        return self._geometries[indices]

    def transform_points(self, indices: Indices, t: Array) -> tuple[Array, Array]:
        """Return the offsets (d, K) of the points `t` of a grid, and their log Jacobians (K,)."""
        frame, lower = self.proposal.frame, self._get_geometry(indices)[0]
        transform = frame.transform and frame.transform[:, list(indices)]
        marginal = Proposal(frame.center[:, list(indices)], lower[None], True, transform)
        offsets, log_jacobians = marginal.transform_nodes(t)
        log_jacobians = np.zeros(t.shape[1]) if log_jacobians is None else log_jacobians[0]
        return offsets[0], log_jacobians + np.log(np.diagonal(lower)).sum()

    def covers_tails(self, density: CubatureDensity) -> bool:
        """Return whether `density` is negligible at the ends of every coordinate's grid.

        The nodes would miss a polynomial tail, and so would their error estimate.
        """
        factor = self.proposal.frame.factor[0]
        ends = GRIDS[1].half_range * factor.T / np.linalg.norm(factor, axis=1)
        z = np.column_stack([ends, np.zeros(len(ends))])
        (values,) = self.proposal.evaluate_densities([density], z)
        return bool((values[:, :-1] < values[0, -1] + _MAX_EDGE_LOG_DENSITY).all())

    def extend_sample(
        self,
        marginals: Mapping[CubatureDensity, Collection[Indices]],
        pair_count: int,
        backend: Backend,
    ) -> None:
        """Raise the number of pairs to `pair_count`. Only `marginals` remain available."""
        fits = list(map(self.fit_controls, marginals))
        projections, histograms = {}, {}
        for density, requested in marginals.items():
            for indices in requested:
                grid, key = GRIDS[len(indices)], (density, indices)
                projections[indices] = self._get_geometry(indices)[1] / grid.bin_width
                shape = GROUP_COUNT, math.prod(grid.shape)
                histograms[key] = self._histograms[key] if self._pair_count else np.zeros(shape)
        projection = np.vstack(list(projections.values()))
        starts = np.cumsum([0, *map(len, projections)])
        rows = {indices: slice(*starts[k : k + 2]) for k, indices in enumerate(projections)}
        added_count = (pair_count - self._pair_count) // GROUP_COUNT

        @np.errstate(all="ignore")  # the setting is local to each thread
        def accumulate_group(group: int) -> None:
            rng = np.random.default_rng([self._seed, pair_count, group])
            for start in range(0, added_count, _CHUNK_PAIR_COUNT):
                chunk_size = min(_CHUNK_PAIR_COUNT, added_count - start)
                z, log_weights = self.proposal.draw_nodes(rng, chunk_size)
                controls, points = self._evaluate_controls(z, log_weights), projection @ z
                log_densities = self.proposal.evaluate_densities(marginals, z)
                for density, fit, log_density in zip(marginals, fits, log_densities, strict=True):
                    weights = np.exp(log_density + log_weights - fit.log_scale)
                    weights = as_contiguous(weights - np.tensordot(fit.coefficients, controls, 1))
                    for indices in marginals[density]:
                        bin_count, out = GRIDS[len(indices)].bin_count, histograms[density, indices]
                        accumulate_histogram(points[rows[indices]], weights, bin_count, out[group])

        backend.map_parallel(accumulate_group, range(GROUP_COUNT))
        self._histograms, self._pair_count = histograms, pair_count

    def _get_control_marginals(self, indices: Indices) -> Array:
        """Return the masses of the control variates on the grid, with the axes (control, bin)."""
        if indices not in self._control_marginals:
            grid = GRIDS[len(indices)]
            t, volume = grid.points, (grid.bin_width / math.sqrt(2 * math.pi)) ** grid.dim
            terms = np.ones((1, t.shape[1]))
            if self.edgeworth:
                projection = self._get_geometry(indices)[1]
                terms = np.vstack([terms, self.edgeworth.compute_conditional_means(projection, t)])
            self._control_marginals[indices] = terms * np.exp(-(t * t).sum(axis=0) / 2) * volume
        return self._control_marginals[indices]

    def build_marginal(
        self, density: CubatureDensity, indices: Indices, is_normalized: bool = False
    ) -> GridDensity:
        """Return a marginal of `density`, whose total mass is estimated unless `is_normalized`."""
        fit = self._fits[density]
        scale = np.exp(fit.log_scale) if is_normalized else 1.0
        control = scale * fit.coefficients @ self._get_control_marginals(indices)
        histograms = self._histograms[density, indices] * scale * GROUP_COUNT / 2 / self._pair_count
        marginal = GridDensity.from_histograms(GRIDS[len(indices)], control, histograms)
        return marginal if is_normalized else marginal.normalize()
