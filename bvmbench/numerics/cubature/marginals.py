"""Marginal log-densities, by integration over the conditional distributions of a proposal."""

import numpy as np

from ...core.typing import Array
from ..linalg import compute_log_determinant, factorize_gram, transform_points
from .proposals import LogDensityFunction, Proposal, compute_softmax

NODE_BATCH_SIZE = 1 << 18  # enough nodes per call to amortize the Python overhead


class MarginalLogDensity:
    """The log-density of the q coordinates `indices`, as a function (R, q, K) → (R, K).

    Parameters
    ----------
    log_density, proposal
        The joint log-density of p coordinates, and its proposal.
    inner_rule : tuple of ndarray
        The nodes (p − q, J) and log-weights (J,) that integrate the other coordinates out.
    rotation : ndarray, shape (R, p − q, p − q)
        Orthogonal matrices that rotate the inner nodes in each row.
    """

    def __init__(
        self,
        log_density: LogDensityFunction,
        proposal: Proposal,
        indices: list[int],
        inner_rule: tuple[Array, Array],
        rotation: Array,
    ) -> None:
        self._log_density, self._transform, self._indices = log_density, proposal.transform, indices
        self._integrated = [j for j in range(proposal.center.shape[1]) if j not in indices]
        lower, inverse = factorize_gram(proposal.factor[:, indices + self._integrated])
        q, (nodes, log_weights) = len(indices), inner_rule
        self._regression, conditional = lower[:, q:, :q] @ inverse[:, :q, :q], lower[:, q:, q:]
        self._nodes = transform_points(conditional @ rotation, nodes)
        self._nodes += proposal.center[:, self._integrated, None]
        self._log_weights = log_weights + compute_log_determinant(conditional)[:, None, None]
        center, transform = proposal.center[:, indices], proposal.transform
        transform = transform and transform[:, indices]
        self.proposal = Proposal(center, lower[:, :q, :q], proposal.is_heavy_tailed, transform)

    def __call__(self, h: Array) -> Array:
        step = max(1, NODE_BATCH_SIZE // (len(h) * self._nodes.shape[2]))
        batches = (h[:, :, start : start + step] for start in range(0, h.shape[2], step))
        return np.hstack([self._integrate_slices(batch) for batch in batches])

    def _integrate_slices(self, h: Array) -> Array:
        transform, log_weights = self._transform, self._log_weights
        x = h if transform is None else transform[:, self._indices, None].to_unconstrained(h)
        means = transform_points(self._regression, x - self.proposal.center[:, :, None])
        inner = means[..., None] + self._nodes[:, :, None]
        shape = inner[:, 0].shape  # (R, K, J)
        if transform is not None:
            flat = inner.reshape(*inner.shape[:2], -1)
            offsets, logs = transform[:, self._integrated].transform_nodes(flat)
            inner, log_weights = offsets.reshape(inner.shape), log_weights + logs.reshape(shape)
        points = np.empty((len(h), len(self._indices + self._integrated), *shape[1:]))
        points[:, self._indices], points[:, self._integrated] = h[..., None], inner
        logs = self._log_density(points.reshape(*points.shape[:2], -1)).reshape(shape)
        return np.where(np.isfinite(x).all(axis=1), compute_softmax(logs + log_weights)[1], -np.inf)
