"""Cubature proposals for posteriors that are far from their Laplace approximations."""

from dataclasses import replace

import numpy as np

from ..core.typing import Array
from ..numerics.cubature.proposals import Proposal, adapt_proposal, combine_proposals
from ..numerics.cubature.spikes import SpikeTransform
from ..numerics.linalg import factorize_gram
from ..numerics.transforms import UnconstrainingTransform
from .batch import PosteriorBatch
from .objective import LogPosteriorObjective

_SLAB_WEIGHT = 0.25  # of the initial proposal in the final one, where the prior has a spike


class AdaptedProposalCache:
    """The proposals of `batch`, in unconstrained coordinates x. Each is fitted on first use."""

    def __init__(self, batch: PosteriorBatch) -> None:
        self._batch, self._is_fitted = batch, np.zeros(len(batch.center), bool)
        self._centers, self._factors = np.zeros(batch.center.shape), np.zeros(batch.factor.shape)

    def get_proposal(self, rows: Array) -> Proposal:
        """Return the proposals of the data sets `rows`."""
        if len(missing := rows[~self._is_fitted[rows]]):
            proposal = self._fit_proposal(missing)
            self._centers[missing], self._factors[missing] = proposal.center, proposal.factor
            self._is_fitted[missing] = True
        return Proposal(
            self._centers[rows], self._factors[rows], True, self._create_transform(rows)
        )

    def _create_transform(self, rows: Array) -> UnconstrainingTransform | None:
        batch, prior = self._batch, self._batch.prior
        transform = UnconstrainingTransform.from_bounds(batch.center[rows], prior.low, prior.high)
        if batch.singularities and batch.has_spike[rows].any():
            return SpikeTransform.from_singularities(
                transform, batch.singularities.select_entries(rows)
            )
        return transform if transform.rate.any() else None

    def _build_slab_proposal(self, rows: Array, proposal: Proposal) -> Proposal:
        """Return a proposal that covers each spike, at x = 0, and the slab on both sides."""
        transform, slab_factor = proposal.transform, self._batch.slab_factor[rows]
        assert transform
        slab_sd = np.linalg.norm(slab_factor, axis=2)
        ends = self._batch.slab_offset[rows] + np.multiply.outer([-2, 2], slab_sd)
        # The slab's Gaussian may extend beyond a bound, which the transform maps to infinity.
        limits = -0.9 / transform.inverse_lower_distance, 0.9 / transform.inverse_upper_distance
        low, high = map(transform.to_unconstrained, ends.clip(*limits))
        low, high = low.clip(max=0), high.clip(min=0)
        factor = slab_factor * ((high - low) / (3 * slab_sd))[:, :, None]
        return replace(proposal, center=(low + high) / 2, factor=factor)

    def _fit_proposal(self, rows: Array) -> Proposal:
        """Adapt by moment matching, from the Laplace approximation in x."""
        batch, prior, center = self._batch, self._batch.prior, self._batch.center[rows]
        proposal = Proposal(0 * center, batch.factor[rows], True, self._create_transform(rows))
        transform = UnconstrainingTransform.from_bounds(center, prior.low, prior.high)
        if transform.rate.any():
            objective = LogPosteriorObjective(batch.likelihood, prior)
            mode = objective.maximize(rows, center, with_jacobian=True)
            x, converged = transform.to_unconstrained(mode.theta - center), mode.converged
            factor = mode.factor * np.exp(-transform.compute_log_jacobian(x))[:, :, None]
            factor = factorize_gram(factor)[0]
            proposal.center[converged], proposal.factor[converged] = x[converged], factor[converged]
        if len(spiked := np.flatnonzero(batch.has_spike[rows])):
            slab = self._build_slab_proposal(rows[spiked], proposal[spiked])
            proposal.center[spiked], proposal.factor[spiked] = slab.center, slab.factor
        proposal = adapt_proposal(
            lambda indices: lambda h: batch.evaluate_bulk_log_density(rows[indices], h), proposal
        )
        if len(spiked):
            mixture = combine_proposals(proposal[spiked], slab, _SLAB_WEIGHT)
            proposal.center[spiked], proposal.factor[spiked] = mixture.center, mixture.factor
        return proposal
