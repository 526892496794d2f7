"""Chooses the nodes on which each density of an observed data set is sampled."""

import math

import numpy as np

from ..core.caching import cached_property
from ..core.protocols import SupportsTaylorSeries
from ..numerics.cubature.density import CubatureDensity
from ..numerics.cubature.edgeworth import EdgeworthTerms
from ..numerics.cubature.elliptical import EllipticalProposal
from ..numerics.cubature.marginal_sampling import MarginalSampler
from ..numerics.linalg import transform_tensor
from ..numerics.ridge_polynomials import MONOMIAL_COST
from ..posteriors.adapted_proposals import AdaptedProposalCache
from ..posteriors.numerical import NumericalPosterior

# The residual weights above which an adapted proposal is tried. Distances need more than summaries.
_MAX_POSTERIOR_RESIDUAL_SD, _MAX_APPROXIMATION_RESIDUAL_SD = 0.1, 1.0
_PILOT_NANOSECONDS = 1.5e8


class SamplerSelection:
    """The `MarginalSampler` of the posterior and of each approximation, chosen on first use.

    Densities around the mode share the nodes of the Laplace approximation, and with them one
    evaluation of the posterior. Any other density gets an adapted proposal.
    """

    def __init__(self, posterior: NumericalPosterior) -> None:
        self._posterior, self._batch = posterior, posterior.batch
        self._seed = int(self._batch.datasets.rotation_normals.view(np.uint64).flat[0])
        self._samplers: dict[CubatureDensity, MarginalSampler | None] = {}
        self._node_cost = posterior.estimate_node_cost()
        self._pilot_size = int(np.clip(_PILOT_NANOSECONDS / self.estimate_pair_cost(), 512, 8192))

    def estimate_pair_cost(self, sampler: MarginalSampler | None = None) -> float:
        """Return the approximate nanoseconds of one pair of nodes, by default adapted ones."""
        dim = self._batch.dim
        control_cost = math.comb(dim + 4, 4) if sampler and sampler.edgeworth else 0
        is_paired = sampler and sampler.proposal.frame.is_centered
        evaluation_count = 1 if is_paired and self._posterior.ridge_surrogates else 2
        return 700 + 60 * dim + evaluation_count * self._node_cost + MONOMIAL_COST * control_cost

    @cached_property
    def _laplace_sampler(self) -> MarginalSampler:
        posterior, frame = self._posterior, self._posterior.cubature_density.proposal
        edgeworth, basis = None, posterior.whitening @ frame.factor
        has_series = isinstance(self._batch.likelihood, SupportsTaylorSeries)
        if has_series and self._batch.has_tensors:
            cubic = transform_tensor(posterior.compute_whitened_derivative(3), basis)[0] / 6
            quartic = transform_tensor(posterior.compute_whitened_derivative(4), basis)[0] / 24
            edgeworth = EdgeworthTerms(cubic, quartic)
        proposal = EllipticalProposal.from_gaussian(frame)
        return MarginalSampler(proposal, edgeworth, self._seed, min(self._pilot_size, 1024))

    def _select_sampler(self, density: CubatureDensity) -> MarginalSampler | None:
        batch, frame, candidates = self._batch, density.proposal, []
        is_posterior = density is self._posterior.cubature_density
        if is_posterior and batch.needs_adapted_proposal[0]:
            frame = AdaptedProposalCache(batch).get_proposal(batch.dataset_indices)
        elif (
            frame.is_centered
            and not batch.mode_status[0]
            and self._laplace_sampler.covers_tails(density)
        ):
            limit = _MAX_POSTERIOR_RESIDUAL_SD if is_posterior else _MAX_APPROXIMATION_RESIDUAL_SD
            if self._laplace_sampler.fit_controls(density).residual_sd < limit:
                return self._laplace_sampler
            candidates.append(self._laplace_sampler)
        rng = np.random.default_rng([self._seed, 2])
        proposal = EllipticalProposal.from_gaussian(frame).adapt_to(density, rng, self._pilot_size)
        adapted = MarginalSampler(proposal, None, self._seed, self._pilot_size)
        candidates += [adapted] if adapted.covers_tails(density) else []

        def estimate_work(sampler: MarginalSampler) -> float:
            return sampler.fit_controls(density).residual_sd ** 2 * self.estimate_pair_cost(sampler)

        return min(candidates, key=estimate_work, default=None)

    def get_sampler(self, density: CubatureDensity) -> MarginalSampler | None:
        """Return the sampler of `density`; None if its tails reach beyond the grids."""
        if density not in self._samplers:
            self._samplers[density] = self._select_sampler(density)
        return self._samplers[density]
