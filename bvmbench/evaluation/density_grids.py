"""The marginal densities of one posterior and its approximations, on grids for a figure."""

import itertools

import numpy as np

from ..core.typing import Array, Theta
from ..distributions import Distribution
from ..kernels.dtypes import SUBRULE_COUNT
from ..kernels.univariate import summaries
from ..metrics.density_pair import PosteriorView
from ..numerics.cubature.density import CubatureDensity
from ..numerics.quadrature.density_batch import UnivariateDensityBatch
from ..numerics.quadrature.tabulation import TabulatedDensityBatch
from ..posteriors.importance import ImportancePosterior
from ..posteriors.numerical import NumericalPosterior
from ..posteriors.sampled import SampledPosterior
from ..results.density_grids import DensityGrids
from .draws import PosteriorDraws, draw_subject_sample
from .sampled_marginals import fit_marginal

MAX_PAIRWISE_DIMENSION = 5  # the largest p for which pairs of parameters are evaluated
_GRID_MASS = 0.999


def evaluate_marginal(density: CubatureDensity, indices: tuple[int, ...], h: Array) -> Array:
    """Return the unnormalized marginal density at the offsets `h` (1, len(indices), K)."""
    parts = [density]
    if len(indices) < density.dim:
        parts = [density.marginalize_subrule(indices, k) for k in range(SUBRULE_COUNT)]
    return np.mean([np.exp(part.evaluate_log_density(h)[0]) for part in parts], axis=0)


def _evaluate_approximation(
    view: PosteriorView, subject: Distribution, indices: tuple[int, ...], h: Array
) -> Array:
    closed = subject if len(indices) == subject.dim else subject.get_closed_marginal(list(indices))
    if closed:
        offset = closed.compute_offset(view.center[:, indices])[:, :, None]
        return np.exp(closed.evaluate_centered_log_density(h - offset)[0])
    assert isinstance(view, NumericalPosterior)
    if isinstance(view, ImportancePosterior):
        return evaluate_marginal(view.build_subject_density(subject), indices, h)
    joint = view.cubature_density
    density = subject.to_cubature_density(view.center, joint.rotation_normals, joint.level)
    return evaluate_marginal(density, indices, h)


def _tabulate_marginal(view: PosteriorView, index: int) -> UnivariateDensityBatch:
    if not isinstance(view, NumericalPosterior):
        return view.densities
    joint = view.cubature_density
    return (joint.marginalize_subrule((index,), 0) if joint.dim > 1 else joint).tabulate_density()


def _choose_range(
    view: PosteriorView, table: UnivariateDensityBatch, subjects: list[Distribution], index: int
) -> Array:
    """Return the two offsets that cover all densities, within thrice the posterior's range."""
    low, high = ends = table.estimate_summary(summaries.EQUAL_TAILS, 0.0, _GRID_MASS).columns[2:, 0]
    for subject in subjects:
        extent = np.linalg.norm(subject.factor[0, index]) * np.array([-3.3, 3.3])
        ends = np.append(ends, subject.compute_offset(view.center)[0, index] + extent)
    low, high = max(np.nanmin(ends), 2 * low - high), min(np.nanmax(ends), 2 * high - low)
    return np.array([low - 0.05 * (high - low), high + 0.05 * (high - low)])


def _compute_sampled_grids(
    view: SampledPosterior, subjects: dict[str, Distribution], true_values: list[float] | None
) -> DensityGrids:
    """Return smooth fits to the one-dimensional marginals that have no formula."""
    draws, offsets = PosteriorDraws.from_view(view), {}
    grids: dict[tuple[int, ...], Array] = {}
    densities: dict[tuple[int, ...], dict[str, Array]] = {}

    def evaluate_fit(table: TabulatedDensityBatch, h: Array) -> Array:
        return np.exp(table.univariate_density.log_density(h[0]) - table.compute_log_normalizer())[
            0
        ]

    for j in range(view.batch.dim):
        support = view.prior.low[j], view.prior.high[j]
        table = fit_marginal(draws, view.center, j, support).tabulate_density()
        low, high = _choose_range(view, table, list(subjects.values()), j)
        axis = np.linspace(low, high, 120)
        offsets[j], grids[j,] = axis[None, None], view.center[:, [j]] + axis
        densities[j,] = {"posterior": evaluate_fit(table, offsets[j])}
    for name, subject in subjects.items():
        sample = None if subject.get_closed_marginal([0]) else draw_subject_sample(view, subject)
        for j, h in offsets.items():
            densities[j,][name] = (
                evaluate_fit(fit_marginal(sample, view.center, j).tabulate_density(), h)
                if sample
                else _evaluate_approximation(view, subject, (j,), h)
            )
    return DensityGrids(list(view.model.parameters), grids, densities, true_values)


def compute_density_grids(
    view: PosteriorView, subjects: dict[str, Distribution], theta0: Theta | None
) -> DensityGrids:
    """Return the densities of the single posterior in `view` and of `subjects`, by name."""
    center, dim = view.center[0], view.center.shape[1]
    true_values = None if theta0 is None else np.ravel(theta0).tolist()
    if isinstance(view, SampledPosterior):
        return _compute_sampled_grids(view, subjects, true_values)
    if isinstance(view, NumericalPosterior) and dim > 1:
        refined = view.select_datasets(np.zeros(1, np.intp), 2 if dim <= 3 else 1)
        log_normalizer = refined.cubature_density.marginal_log_total
    else:
        log_normalizer = _tabulate_marginal(view, 0).compute_log_normalizer()[0]
    tables = enumerate(_tabulate_marginal(view, j) for j in range(dim))
    ranges = np.array([_choose_range(view, table, [*subjects.values()], j) for j, table in tables])
    pairs = itertools.combinations(range(dim), 2) if dim <= MAX_PAIRWISE_DIMENSION else ()
    point_counts = {1: {1: 600, 2: 240}.get(dim, 120), 2: {2: 160, 3: 80}.get(dim, 44)}
    grids, densities = {}, {}
    for indices in [*itertools.combinations(range(dim), 1), *pairs]:
        shape = [point_counts[len(indices)]] * len(indices)
        axes = np.array([np.linspace(ranges[j, 0], ranges[j, 1], shape[0]) for j in indices])
        h = np.array(np.meshgrid(*axes, indexing="ij")).reshape(1, len(indices), -1)
        if isinstance(view, NumericalPosterior):
            posterior = evaluate_marginal(view.cubature_density, indices, h)
        else:
            posterior = np.exp(view.evaluate_log_density(h)[0])
        values = {"posterior": posterior / np.exp(log_normalizer)}
        for name, subject in subjects.items():
            values[name] = _evaluate_approximation(view, subject, indices, h)
        grids[indices] = axes + center[list(indices), None]
        densities[indices] = {name: density.reshape(shape) for name, density in values.items()}
    return DensityGrids(list(view.model.parameters), grids, densities, true_values)
