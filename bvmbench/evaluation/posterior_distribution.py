"""The posterior of one data set as a `Distribution`, from whichever method represents it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..core.caching import cached_property
from ..core.errors import InputError
from ..core.typing import Array
from ..distributions import Distribution
from ..distributions.base import RandomGenerator
from ..kernels.dtypes import SUBRULE_COUNT
from ..metrics.density_pair import PosteriorView
from ..numerics.cubature.density import CubatureDensity
from ..numerics.cubature.elliptical import EllipticalProposal
from ..numerics.cubature.proposals import compute_softmax, compute_standard_error
from ..numerics.cubature.rules import MAX_TABLE_LEVEL
from ..numerics.linalg import cholesky, compute_gram
from ..numerics.quadrature.density_batch import UnivariateDensityBatch
from ..posteriors.numerical import NumericalPosterior
from ..posteriors.sampled import SampledPosterior
from .density_grids import evaluate_marginal
from .draws import PosteriorDraws
from .sampled_marginals import fit_marginal

_MAX_MARGINAL_LEVEL = 4
_PAIR_COUNT = 8192  # importance nodes in each round of resampling
_MIN_ESS_PER_DRAW = 8.0  # so that about one draw in 16 repeats an earlier one
_MAX_EMPTY_ROUNDS = 20


class _Reference(ABC):
    """The marginals and the draws of one posterior, as offsets from `view.center`."""

    view: PosteriorView

    @abstractmethod
    def tabulate_marginal(self, index: int) -> tuple[UnivariateDensityBatch, Callable[..., Array]]:
        """Return a table, and the function (1, 1, K) → (1, K) whose logarithm it tabulates."""

    @abstractmethod
    def evaluate_marginal(self, indices: tuple[int, ...], h: Array) -> Array:
        """Return the normalized log-density (1, K) of 2 to p − 1 coordinates."""

    @abstractmethod
    def draw_offsets(self, rng: np.random.Generator, count: int) -> Array:
        """Return draws (p, count)."""


class _CubatureReference(_Reference):
    def __init__(self, view: NumericalPosterior) -> None:
        self.view: NumericalPosterior = view

    def _refine_density(self, indices: tuple[int, ...]) -> CubatureDensity:
        """Return the first joint density whose marginal of `indices` meets the tolerance."""
        for level in range(1, _MAX_MARGINAL_LEVEL + 1):
            joint = self.view.select_datasets(np.zeros(1, np.intp), level).cubature_density
            parts = [joint.marginalize_subrule(indices, k) for k in range(SUBRULE_COUNT)]
            axes = np.kron(np.eye(len(indices)), [-2.0, -1.0, 0.0, 1.0, 2.0])
            h = parts[0].proposal.transform_nodes(axes)[0]
            values = np.exp([part.evaluate_log_density(h)[0] for part in parts])
            if compute_standard_error(values, axis=0).max() <= self.view.tolerance * values.max():
                return joint
        raise ArithmeticError(f"the marginal density of {list(indices)} did not converge")

    def tabulate_marginal(self, index: int) -> tuple[UnivariateDensityBatch, Callable[..., Array]]:
        joint = self._refine_density((index,))
        marginal = replace(
            joint.marginalize_subrule((index,), 0),
            evaluate_log_density=lambda h: np.log(evaluate_marginal(joint, (index,), h))[None],
            level=MAX_TABLE_LEVEL,
        )
        return marginal.tabulate_density(), marginal.evaluate_log_density

    def evaluate_marginal(self, indices: tuple[int, ...], h: Array) -> Array:
        joint = self._refine_density(indices)
        return np.log(evaluate_marginal(joint, indices, h))[None] - joint.marginal_log_total

    @cached_property
    def _proposal(self) -> EllipticalProposal:
        density = self.view.cubature_density
        proposal = EllipticalProposal.from_gaussian(density.proposal)
        if density.proposal.is_heavy_tailed:
            return proposal.adapt_to(density, np.random.default_rng(0), _PAIR_COUNT)
        return proposal

    def draw_offsets(self, rng: np.random.Generator, count: int) -> Array:
        """Resample importance nodes, in rounds that each have a large effective size."""
        draws, proposal, empty_count = [np.empty((self.view.batch.dim, 0))], self._proposal, 0
        while count > 0:
            z, log_weights = proposal.draw_nodes(rng, _PAIR_COUNT)
            log_weights = (
                log_weights + proposal.evaluate_densities([self.view.cubature_density], z)[0]
            )
            masses = compute_softmax(log_weights.reshape(1, -1))[0][0]
            size = np.fmax(1 / (masses @ masses), 0.0) // _MIN_ESS_PER_DRAW
            if size < 10 and (empty_count := empty_count + 1) > _MAX_EMPTY_ROUNDS + len(draws) // 2:
                raise ArithmeticError("the importance weights of the posterior are degenerate")
            if size := min(int(size), count):
                selected = np.hstack([z, -z])[:, rng.choice(len(masses), size, p=masses)]
                draws.append(proposal.frame.transform_nodes(selected)[0][0])
                count -= size
        return np.hstack(draws)


class _UnivariateReference(_Reference):
    def __init__(self, view: PosteriorView) -> None:
        self.view = view

    def tabulate_marginal(self, index: int) -> tuple[UnivariateDensityBatch, Callable[..., Array]]:
        if not isinstance(view := self.view, NumericalPosterior):
            return view.densities, view.evaluate_log_density
        density = view.select_datasets(np.zeros(1, np.intp), MAX_TABLE_LEVEL).cubature_density
        return density.tabulate_density(), view.evaluate_tail_log_density

    def evaluate_marginal(self, indices: tuple[int, ...], h: Array) -> Array:
        raise AssertionError("one parameter has no marginal of several coordinates")

    def draw_offsets(self, rng: np.random.Generator, count: int) -> Array:
        return PosteriorDistribution(self, [0]).ppf(rng.random(count))[None] - self.view.center


class _SampledReference(_Reference):
    def __init__(self, view: SampledPosterior) -> None:
        self.view: SampledPosterior = view

    @cached_property
    def _draws(self) -> PosteriorDraws:
        if not self.view.chains.is_converged:
            raise ArithmeticError(f"the sampler did not converge: {self.view.chains.diagnostics}")
        return PosteriorDraws.from_view(self.view)

    def tabulate_marginal(self, index: int) -> tuple[UnivariateDensityBatch, Callable[..., Array]]:
        support = self.view.prior.low[index], self.view.prior.high[index]
        density = fit_marginal(self._draws, self.view.center, index, support)
        return density.tabulate_density(), density.evaluate_log_density

    def evaluate_marginal(self, indices: tuple[int, ...], h: Array) -> Array:
        problem = "a sampled posterior has marginal densities of one coordinate only; use rvs()"
        raise InputError("marginal", list(indices), problem)

    def draw_offsets(self, rng: np.random.Generator, count: int) -> Array:
        """Select stored draws. None is repeated until all have been used."""
        offsets = self._draws.offsets[0]
        return offsets[:, np.resize(rng.permutation(offsets.shape[1]), count)]


class PosteriorDistribution(Distribution):
    """The coordinates `indices` of a posterior.

    The log-density of all p > 1 coordinates is unnormalized. Every other one is normalized.
    """

    is_batch, is_closed = False, False

    def __init__(self, reference: _Reference, indices: list[int]) -> None:
        self._reference, self._indices = reference, indices
        self.location = reference.view.center[:, indices]

    @classmethod
    def from_view(cls, view: PosteriorView) -> "PosteriorDistribution":
        indices = list(range(view.center.shape[1]))
        if isinstance(view, SampledPosterior):
            return cls(_SampledReference(view), indices)
        if isinstance(view, NumericalPosterior) and len(indices) > 1:
            return cls(_CubatureReference(view), indices)
        return cls(_UnivariateReference(view), indices)

    @property
    def factor(self) -> Array:
        if isinstance(view := self._reference.view, NumericalPosterior):
            return cholesky(compute_gram(view.factor[:, self._indices]))[0]
        return view.densities.records["scale"].reshape(1, 1, 1)

    @cached_property
    def _table(self) -> tuple[UnivariateDensityBatch, Callable[..., Array]]:
        return self._reference.tabulate_marginal(self._indices[0])

    def to_density_batch(self, *_: object, **__: object) -> UnivariateDensityBatch:
        return self._table[0]

    def evaluate_centered_log_density(self, u: Array) -> Array:
        view, indices = self._reference.view, self._indices
        if self.dim == 1:
            table, evaluate_log_density = self._table
            logs = evaluate_log_density(u) - table.compute_log_normalizer()
            theta, records = self.location + u[:, 0], table.records
            return np.where((theta < records["low"]) | (theta > records["high"]), -np.inf, logs)
        if self.dim < view.center.shape[1]:
            return self._reference.evaluate_marginal(tuple(indices), u)
        assert isinstance(view, NumericalPosterior)
        return view.batch.evaluate_exact_log_density(
            view.dataset_indices, u[:, np.argsort(indices)]
        )

    def draw_centered_samples(self, rng: RandomGenerator, count: int) -> Array:
        generator = np.random.default_rng(np.frombuffer(rng.bytes(16), np.uint32))
        return self._reference.draw_offsets(generator, count)[None, self._indices]

    def get_closed_marginal(self, indices: list[int]) -> "PosteriorDistribution":
        return PosteriorDistribution(self._reference, [self._indices[j] for j in indices])
