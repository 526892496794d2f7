"""Hamiltonian Monte Carlo on many chains at once, so that gradients are matrix products.

Chains run in whitened coordinates z, in single precision, with the axes (chain, p). The Metropolis
test uses double-precision log-densities, so an error in the gradient cannot bias the draws.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from ...backends.cpu import Backend
from ...core.typing import Array
from ..cubature.proposals import Proposal
from .diagnostics import BATCH_COUNT, ChainDiagnostics, compute_diagnostics

MAX_RHAT = 1.01
_MAX_RETRIED_RHAT = 2.0
MAX_STORED_VALUES = 1 << 27
_CHAINS_PER_BLOCK = 64  # advanced together, with one random stream
_ESS_PER_BLOCK, _MAX_BLOCK_COUNT = 25_000, 16
_MAX_DRAWS_PER_ESS = 32
_MIN_CHAIN_LENGTH = 128
_WARMUP_WINDOWS = (16, 16, 32, 64)  # iterations; each window ends with a new frame
_TARGET_ACCEPTANCE = 0.87
_TRAJECTORY_LENGTH = 1.55  # a quarter period, π/2, gives independent draws of a Gaussian
_MAX_STEP_COUNT = 128
_DIVERGENT_ENERGY_ERROR = 1000.0
_MAX_DIVERGENT_FRACTION = 0.01


class WhitenedDensity(Protocol):
    """A density of the points z (K, p), which `frame` maps to offsets."""

    @property
    def frame(self) -> Proposal: ...

    def evaluate_log_density(self, z: Array) -> Array:
        """Return the unnormalized values (K,) in double precision, with all Jacobians."""

    def evaluate_gradient(self, z: Array) -> Array:
        """Return a new single-precision array (K, p) of the gradients."""


class _ChainBlock:
    """The positions of some chains, with their log-densities and gradients."""

    def __init__(self, density: WhitenedDensity, z: Array, rng: np.random.Generator) -> None:
        self.density, self.rng = density, rng
        self.z: Array = z.astype(np.float32)
        self.log_densities = density.evaluate_log_density(self.z)
        self.gradients = density.evaluate_gradient(self.z)
        self.divergence_count = self.gradient_count = 0

    def advance_chains(self, step_size: float) -> float:
        """Make one transition of each chain, and return the mean acceptance probability."""
        step_count = min(math.ceil(_TRAJECTORY_LENGTH / step_size), _MAX_STEP_COUNT)
        step_size = min(step_size, _TRAJECTORY_LENGTH / step_count)
        # Random steps prevent periodic trajectories; short ones escape regions of high curvature.
        steps = step_size * self.rng.uniform(0.7, 1.3, (len(self.z), 1))
        steps[self.rng.random(len(steps)) < 0.02] /= 4
        steps = steps.astype(np.float32)
        momenta: Array = self.rng.standard_normal(self.z.shape, np.float32)
        log_ratios = np.vecdot(momenta, momenta) / 2 - self.log_densities
        squared_steps = np.repeat(steps * steps, momenta.shape[1], axis=1)
        moves = steps * momenta + squared_steps / 2 * self.gradients
        z = self.z + moves
        for _ in range(step_count - 1):
            kicks = self.density.evaluate_gradient(z)
            kicks *= squared_steps
            moves += kicks
            z += moves
        gradients, logs = self.density.evaluate_gradient(z), self.density.evaluate_log_density(z)
        momenta = moves / steps + steps / 2 * gradients
        log_ratios = np.fmax(log_ratios + logs - np.vecdot(momenta, momenta) / 2, -np.inf)
        probabilities = np.exp(np.minimum(log_ratios, 0.0))
        is_rejected = self.rng.random(len(z)) >= probabilities
        for new, old in (z, self.z), (gradients, self.gradients), (logs, self.log_densities):
            new[is_rejected] = old[is_rejected]
        self.z, self.gradients, self.log_densities = z, gradients, logs
        self.divergence_count += int((log_ratios < -_DIVERGENT_ENERGY_ERROR).sum())
        self.gradient_count += step_count * len(z)
        return float(probabilities.mean())

    def tune_step_size(self, step_size: float, length: int) -> tuple[float, Array, Array]:
        """Return a tuned step size, and the positions and gradients (K, p) of the iterations."""
        log_steps, positions, gradients = [math.log(step_size)], [], []
        for iteration in range(length):
            excess = self.advance_chains(math.exp(log_steps[-1])) - _TARGET_ACCEPTANCE
            log_steps.append(min(log_steps[-1] + 1.5 * excess / (1 + iteration / 8), 0.0))
            positions.append(self.z)
            gradients.append(self.gradients)
        step_size = math.exp(np.mean(log_steps[length // 2 :]))
        return step_size, np.vstack(positions[length // 4 :]), np.vstack(gradients[length // 4 :])

    @np.errstate(all="ignore")  # the setting is local to each thread
    def draw_samples(self, step_size: float, draws: Array, log_densities: Array) -> None:
        """Fill `draws` (chain, iteration, p) and `log_densities` (chain, iteration)."""
        for iteration in range(draws.shape[1]):
            self.advance_chains(step_size)
            draws[:, iteration], log_densities[:, iteration] = self.z, self.log_densities


def _compute_matrix_power(matrix: Array, power: float) -> Array:
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return (eigenvectors * eigenvalues**power) @ eigenvectors.T


def _fit_gaussian(z: Array, gradients: Array) -> tuple[Array, Array]:
    """Return the mean and a factor of the Gaussian with the least Fisher divergence from draws.

    The covariance is the geometric mean of Cov(z) and Cov(gradients)⁻¹. For a Gaussian density it
    has no sampling error. Both matrices are shrunk to the identity, with the weight of p/4 draws.
    """
    weight = z.shape[1] / 4 / len(z)
    spread, curvature = (
        np.atleast_2d(np.cov(values.T)) + weight * np.eye(z.shape[1]) for values in (z, gradients)
    )
    if not np.isfinite(spread + curvature).all():
        return np.zeros(len(spread)), np.eye(len(spread))
    root = _compute_matrix_power(spread, 0.5)
    factor = root @ _compute_matrix_power(root @ curvature @ root, -0.25)
    return z.mean(axis=0, dtype=float), factor


def _warm_up(
    build_density: Callable[[Proposal], WhitenedDensity], frame: Proposal, rng: np.random.Generator
) -> tuple[_ChainBlock, float, Array]:
    """Return chains in a fitted frame, their step size, and positions (K, p) from the warm-up."""
    dim, density = frame.center.shape[1], build_density(frame)
    z = rng.standard_normal((_CHAINS_PER_BLOCK, dim))
    # Points far below the Gaussian's density may have too much curvature for a chain to move.
    peak = density.evaluate_log_density(np.zeros((1, dim)))
    for _ in range(20):
        z[~(density.evaluate_log_density(z) > peak - dim - 10)] *= 0.7
    block, step_size = _ChainBlock(density, z, rng), 0.7 * dim**-0.25
    for length in _WARMUP_WINDOWS:
        step_size, z, gradients = block.tune_step_size(step_size, length * math.ceil(dim / 300))
        mean, factor = _fit_gaussian(z, gradients)
        center = frame.center + frame.factor[0] @ mean
        frame = replace(frame, center=center, factor=frame.factor @ factor)
        block = _ChainBlock(
            build_density(frame), np.linalg.solve(factor, (block.z - mean).T).T, rng
        )
    return block, *block.tune_step_size(step_size, _WARMUP_WINDOWS[0])[:2]


@dataclass(frozen=True, eq=False)
class Chains:
    """The draws after the warm-up.

    Attributes
    ----------
    z : ndarray of float32, shape (chain, iteration, p)
    log_densities : ndarray, shape (chain, iteration)
    gradient_count : int
        The number of gradient evaluations that gave the draws.
    """

    density: WhitenedDensity
    z: Array
    log_densities: Array
    diagnostics: ChainDiagnostics
    is_converged: bool
    gradient_count: int


class SamplingBudget(NamedTuple):
    target_ess: float
    max_draw_count: int


def plan_budget(min_ess: float, preferred_ess: float, dim: int) -> SamplingBudget | None:
    """Return the budget nearest to `preferred_ess` that fits in memory; None below `min_ess`."""
    capacity = MAX_STORED_VALUES // max(dim, 32)
    target_ess = min(preferred_ess, capacity / 8)
    if target_ess < min_ess:
        return None
    return SamplingBudget(target_ess, min(capacity, round(_MAX_DRAWS_PER_ESS * target_ess)))


def _diagnose_chains(frame: Proposal, z: Array, log_densities: Array) -> ChainDiagnostics:
    """Diagnose each unconstrained parameter, and the log-density."""
    factor = frame.factor[0]
    standardizer = (factor.T / np.linalg.norm(factor, axis=1)).astype(np.float32)
    logs = (log_densities - log_densities.mean()).astype(np.float32)
    return compute_diagnostics(
        np.column_stack([chain @ standardizer, values])[None]
        for chain, values in zip(z, logs, strict=True)
    )


def _round_length(length: float) -> int:
    return BATCH_COUNT * math.ceil(length / BATCH_COUNT)


def _run_chains(
    density: WhitenedDensity,
    positions: Array,
    step_size: float,
    budget: SamplingBudget,
    rng: np.random.Generator,
    backend: Backend,
) -> Chains:
    """Sample until `budget.target_ess` and `MAX_RHAT` are met, or the budget cannot meet them."""
    block_count = int(np.clip(budget.target_ess // _ESS_PER_BLOCK, 1, _MAX_BLOCK_COUNT))
    streams, chain_count = rng.spawn(block_count), block_count * _CHAINS_PER_BLOCK
    max_length = _round_length(max(budget.max_draw_count / chain_count, 4 * _MIN_CHAIN_LENGTH))
    # Pages of memory that are never written are never allocated.
    z = np.empty((chain_count, max_length, positions.shape[1]), np.float32)
    logs = np.empty(z.shape[:2])

    @np.errstate(all="ignore")
    def start_block(stream: np.random.Generator) -> _ChainBlock:
        block = _ChainBlock(density, stream.choice(positions, _CHAINS_PER_BLOCK), stream)
        for _ in range(_WARMUP_WINDOWS[0]):  # separates the chains that share an ancestor
            block.advance_chains(step_size)
        return block

    def extend_block(iterations: slice, index: int) -> None:
        chains = slice(index * _CHAINS_PER_BLOCK, (index + 1) * _CHAINS_PER_BLOCK)
        blocks[index].draw_samples(step_size, z[chains, iterations], logs[chains, iterations])

    blocks, start = backend.map_parallel(start_block, streams), 0
    length = _round_length(max(budget.target_ess / chain_count, _MIN_CHAIN_LENGTH))
    while True:
        backend.map_parallel(partial(extend_block, slice(start, length)), range(block_count))
        draws = z[:, :length], logs[:, :length]
        ess, rhat = diagnostics = _diagnose_chains(density.frame, *draws)
        divergent = sum(block.divergence_count for block in blocks) / (chain_count * length)
        growth = np.max([budget.target_ess / max(ess, 1.0), (rhat**2 - 1) / (MAX_RHAT**2 - 1)])
        is_unattainable = (
            divergent > _MAX_DIVERGENT_FRACTION or not growth * length < 4 * max_length
        )
        if growth <= 1 or is_unattainable or length == max_length:
            # The errors of the estimates reflect a moderate shortfall in the sample size.
            is_converged = not is_unattainable and rhat <= MAX_RHAT and ess > budget.target_ess / 4
            gradient_count = sum(block.gradient_count for block in blocks)
            return Chains(density, *draws, diagnostics, is_converged, gradient_count)
        start, length = length, min(_round_length(length * min(1.05 * growth, 3)), max_length)


@np.errstate(all="ignore")
def sample_chains(
    build_density: Callable[[Proposal], WhitenedDensity],
    frame: Proposal,
    budget: SamplingBudget,
    seed: np.random.SeedSequence,
    backend: Backend,
) -> Chains:
    """Warm up from the Gaussian approximation `frame`, and sample. `backend` changes no draw."""
    rng = np.random.default_rng(seed)
    block, step_size, positions = _warm_up(build_density, frame, rng)
    chains = _run_chains(block.density, positions, step_size, budget, rng, backend)
    if chains.is_converged or chains.diagnostics.max_rhat > _MAX_RETRIED_RHAT:
        return chains
    # A step that suits the bulk can trap a few chains where the curvature is high.
    del chains
    return _run_chains(block.density, positions, step_size / 4, budget, rng, backend)
