"""Simulation and evaluation of replicates, one block at a time."""

import threading
import zlib
from dataclasses import replace

import numpy as np

from ..core.status import REPLICATE_VALUE_DTYPE, Estimate
from ..core.typing import Array
from ..evaluation.interpolation import MIN_INTERPOLATION_COUNT, Evaluator, create_evaluator
from ..evaluation.refinement import evaluate_requests
from ..evaluation.request import EvaluationRequest
from ..generators.base import DataGenerator, Datasets, DiscreteGenerator, SampleGenerator
from ..likelihoods.linear_predictor import BLOCK_WIDTH
from ..numerics.sampling.diagnostics import ChainDiagnostics
from ..results.accumulator import SummaryAccumulator, merge_diagnostics
from .aggregation import ORIGIN_SAMPLE_SIZE, aggregate_block, compute_origin, extract_curve_values
from .curves import Curve, list_requests

_COSTLY_ORIGIN_SAMPLE_SIZE = 5  # above three parameters, a marginal takes tens of milliseconds


def get_data_array(datasets: Datasets) -> Array:
    """Return the statistics (R, ...), or the observations (R, column, n) or their first block."""
    if isinstance(datasets, np.ndarray):
        return datasets
    observations = datasets.observations
    return (
        observations if isinstance(observations, np.ndarray) else observations[:, :, :BLOCK_WIDTH]
    )


def convert_to_float(datasets: Datasets) -> Datasets:
    """Return `datasets` with any integer statistics converted to float."""
    return np.asarray(datasets, float) if isinstance(datasets, np.ndarray) else datasets


def _count_unique(statistics: Array) -> tuple[Array, Array | None]:
    """Return the sorted unique integers and their frequencies, or None if repeats are rare."""
    if statistics.ndim > 1 or statistics.max() > 4 * len(statistics) + (low := statistics.min()):
        return statistics.astype(float), None
    frequencies = np.bincount(statistics - low)
    offsets = np.flatnonzero(frequencies)
    return (offsets + low).astype(float), frequencies[offsets].astype(float)


def _compute_draw_checksum(draws: Array) -> int:
    """CRC-32 of about 64 evenly spaced draws, in single precision so that rounding is ignored."""
    subset = draws.ravel()[:: -max(1, draws.size // 64)]
    with np.errstate(all="ignore"):
        return zlib.crc32((subset - subset[0]).astype("<f4").tobytes())


class Simulation:
    """The replicates of one data-generating process at sample size `n`, shared by its `curves`.

    `curves` is keyed by the curve's index in the study. The result of a block depends only on the
    study's configuration, the block's index and its length.
    """

    def __init__(self, generator: DataGenerator, n: int, seed: int, curves: dict[int, Curve]):
        self.generator, self.n, self.seed, self.curves = generator, n, seed, curves
        self.block_size = generator.block_size
        self.is_discrete = isinstance(generator, DiscreteGenerator)
        self.is_sampled = isinstance(generator, SampleGenerator)
        self._lock = threading.Lock()
        self._evaluators: dict[EvaluationRequest, Evaluator] = {}
        self._origins: dict[int, float] = {}

    def draw_block(self, block_index: int, count: int) -> Datasets:
        """Draw the first `count` data sets of a block, from the block's own random stream."""
        key = np.random.SeedSequence(self.seed, spawn_key=(*divmod(self.n, 1 << 32), block_index))
        return self.generator.draw_datasets(np.random.Generator(np.random.PCG64(key)), count)

    def run_block(
        self, block_index: int, count: int, curve_indices: list[int], keep_values: bool
    ) -> tuple[list[SummaryAccumulator], list[Array]]:
        """Draw and evaluate the first `count` replicates of a block.

        Returns
        -------
        accumulators : list of SummaryAccumulator
            One for each of `curve_indices`.
        records : list of ndarray, shape (count,)
            The value and cause of every replicate, for each curve. Empty unless `keep_values`.
        """
        self._compute_origins(curve_indices)
        datasets = self.draw_block(block_index, count)
        draws, weights = get_data_array(datasets), None
        if self.is_discrete:
            datasets, weights = _count_unique(draws)
        requests = list_requests(self.curves[index] for index in curve_indices)
        diagnostics: list[ChainDiagnostics] = []
        if count < MIN_INTERPOLATION_COUNT or self.is_sampled:
            estimates = evaluate_requests(requests, self.n, datasets, diagnostics)
        else:
            first_block = draws if (block_index, count) == (0, self.block_size) else None
            estimates = self._interpolate_requests(requests, get_data_array(datasets), first_block)
        accumulators, records, checksum = [], [], _compute_draw_checksum(draws)
        worst = merge_diagnostics(diagnostics)
        for index in curve_indices:
            values, status = extract_curve_values(self.curves[index], estimates, self.n)
            accumulator = aggregate_block(values, status, weights, self._origins.get(index, 0.0))
            accumulators.append(
                replace(accumulator, draw_checksum=checksum, sampler_diagnostics=worst)
            )
            if keep_values:
                rows = np.empty(len(values), REPLICATE_VALUE_DTYPE)
                rows["value"], rows["cause"] = values, status
                if weights is not None:
                    rows = rows[np.searchsorted(get_data_array(datasets), draws)]
                records.append(rows)
        return accumulators, records

    def _interpolate_requests(
        self, requests: list[EvaluationRequest], statistics: Array, first_block: Array | None
    ) -> dict[EvaluationRequest, Estimate]:
        """Evaluate by tables built from block 0, so that they do not depend on `replicates`."""
        with self._lock:
            for request in [request for request in requests if request not in self._evaluators]:
                if first_block is None:
                    first_block = get_data_array(self.draw_block(0, self.block_size))
                pilot = first_block.astype(float)
                evaluator = create_evaluator(request, self.n, pilot, self.is_discrete)
                self._evaluators[request] = evaluator
        return {request: self._evaluators[request](statistics) for request in requests}

    def _compute_origins(self, curve_indices: list[int]) -> None:
        """Set the missing origins of location metrics from the first replicates of block 0."""
        with self._lock:
            curves = {
                index: self.curves[index]
                for index in curve_indices
                if index not in self._origins
                if self.curves[index].metric.convergence_kind == "none"
            }
            if curves:
                requests = list_requests(curves.values())
                is_costly = max(request.config.model.dim for request in requests) > 3
                count = _COSTLY_ORIGIN_SAMPLE_SIZE if is_costly else ORIGIN_SAMPLE_SIZE
                datasets = self.draw_block(0, min(self.block_size, count))
                estimates = evaluate_requests(requests, self.n, convert_to_float(datasets))
                for index, curve in curves.items():
                    values = extract_curve_values(curve, estimates, self.n)[0]
                    self._origins[index] = compute_origin(values)
