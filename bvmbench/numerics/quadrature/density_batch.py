"""A batch of one-dimensional densities as `DENSITY` records, and the kernels' integrals of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np

from ...backends.cpu import CPU, Backend
from ...core.status import Estimate, Status, combine_statuses
from ...core.typing import Array, FloatOrArray
from ...kernels.dtypes import DENSITY
from ...kernels.univariate import summaries

_Kernel = Callable[..., None]
_MIN_INTEGRALS_PER_THREAD = 48


def create_empty_records(origin: Array, low: float = -np.inf, high: float = np.inf) -> Array:
    """Return records that hold only `origin` (R,), the support, and its log or logit map."""
    records = np.zeros(len(origin), DENSITY)
    records["center"], records["low"], records["high"] = origin, low, high
    records["left"] = origin if low == 0 else np.inf
    records["right"] = 1 - origin if (low, high) == (0, 1) else np.inf
    return records


def copy_records(records: Array) -> Array:
    """Copy `records` as bytes, which is much faster than NumPy's copy field by field."""
    return records.view(np.uint8).copy().view(DENSITY)


@dataclass(frozen=True)
class UnivariateDensityBatch:
    """R densities, each a closed form or a piecewise polynomial table."""

    records: Array  # (R,), of dtype DENSITY
    status: Array
    tables: Array | None = None  # (R, piece, coefficient)
    tv_error_estimate: FloatOrArray = 0.0  # between each table and the density that it represents
    backend: Backend = field(default=CPU, kw_only=True)

    @property
    def _kernel_inputs(self) -> tuple[Array, Array]:
        tables = np.empty((len(self.records), 0, 0)) if self.tables is None else self.tables
        return self.records, tables

    @property
    def mass_interval(self) -> tuple[Array, Array]:
        """The lower and upper offsets (R,) between which each density has its mass."""
        peak, scale = self.records["peak"], self.records["scale"]
        return peak - 13 * scale, peak + 13 * scale

    def select_rows(self, rows: Array) -> "UnivariateDensityBatch":
        """Return the records, statuses and tables of `rows`."""
        tables = None if self.tables is None else self.tables[rows]
        return UnivariateDensityBatch(self.records[rows], self.status[rows], tables)

    def _launch_kernel(self, kernel: _Kernel, width: int, inputs: Sequence[Array]) -> Array:
        """Return the `width` output rows of `kernel`, with `inputs` split over the threads."""
        count = len(inputs[0])
        thread_count = min(self.backend.get_parallelism(), count // _MIN_INTEGRALS_PER_THREAD)
        if thread_count > 1:
            edges = pairwise(count * k // thread_count for k in range(thread_count + 1))
            slices = [[array[start:stop] for array in inputs] for start, stop in edges]
            launch = partial(self._launch_kernel, kernel, width)
            return np.hstack(self.backend.map_parallel(launch, slices))
        kernel(*inputs, out=(out := np.empty((width, count))))
        return out

    def _run_kernel(self, kernel: _Kernel, width: int, status: Array, *inputs: Array) -> Estimate:
        """Run `kernel`, whose last output row is its error, on the rows where `status` is 0."""
        if np.count_nonzero(status):
            out, is_valid = np.full((width, len(status)), np.nan), status == 0
            out[:, is_valid] = self._launch_kernel(kernel, width, [x[is_valid] for x in inputs])
        else:
            out = self._launch_kernel(kernel, width, inputs)
        status = Status.UNCONVERGED.assign_where(np.isnan(out[0]), status)
        return Estimate(out[:-1], status, out[-1])

    def estimate_distance(self, metric_code: int, other: "UnivariateDensityBatch") -> Estimate:
        """Return the distance to `other`, for a code of `kernels.univariate.distances`."""
        kernel = partial(self.backend.compute_distances, metric_code)
        status = combine_statuses(self.status, other.status)
        return self._run_kernel(kernel, 2, status, *self._kernel_inputs, *other._kernel_inputs)

    def estimate_summary(
        self, summary_code: int, theta0: float = 0.0, setting: FloatOrArray = 0.0
    ) -> Estimate:
        """Return a summary of `kernels.univariate.summaries`.

        `setting` is the summary's argument: a probability, a radius or a point.
        """

        def run_summary(records: Array, tables: Array, settings: Array, out: Array) -> None:
            arguments = summary_code, records, tables, float(theta0), settings
            self.backend.compute_summaries(*arguments, out=out)

        inputs = *self._kernel_inputs, np.full(len(self.records), setting, dtype=float)
        return self._run_kernel(run_summary, summaries.OUTPUT_COUNT, self.status, *inputs)

    def estimate_tail_odds(self, theta0: float, radius: FloatOrArray) -> Estimate:
        """Return the log-odds of |θ − theta0| > radius."""
        odds = self.estimate_summary(summaries.TAIL_ODDS, theta0, radius)
        return odds._replace(columns=odds.columns[:1])

    def compute_log_normalizer(self) -> Array:
        """Return the logarithm (R,) of the integral of each density."""
        return self.estimate_summary(summaries.LOG_NORMALIZER).columns[0]
