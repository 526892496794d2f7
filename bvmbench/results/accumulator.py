"""Mergeable summaries of replicates: moments, extremes, a histogram and status counts."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.status import Status
from ..core.typing import HISTOGRAM_BIN_SHIFT, Array


@dataclass(frozen=True)
class SummaryAccumulator:
    """A weighted summary of `value - origin` over any number of replicates.

    Weights are counts in a simulated study, and probabilities in an exact study.

    Attributes
    ----------
    weight, mean, minimum, maximum : float
        Total weight, mean and extremes of the defined values.
    root_sum_squares : float
        Square root of the weighted sum of squared deviations from `mean`.
    bins, bin_weights : ndarray, shape (B,)
        Sorted codes and weights of the nonempty histogram bins. A code is the leading bits of a
        rounded float64; see `HISTOGRAM_BIN_SHIFT`.
    causes : ndarray, shape (len(Status),)
        Weight of each status. `Status.NONE` counts the defined replicates.
    draw_checksum : int or None
        Sum modulo 2**32 of the checksums of the blocks' data. None in format 1.
    sampler_diagnostics : (float, float) or None
        The least effective sample size and the largest R-hat, if a sampler ran for any data set.
    """

    origin: float = 0.0
    weight: float = 0.0
    mean: float = 0.0
    root_sum_squares: float = 0.0
    minimum: float = math.inf
    maximum: float = -math.inf
    bins: Array = field(default_factory=lambda: np.empty(0, np.int32))
    bin_weights: Array = field(default_factory=lambda: np.empty(0))
    causes: Array = field(default_factory=lambda: np.zeros(len(Status)))
    draw_checksum: int | None = 0
    sampler_diagnostics: tuple[float, float] | None = None

    @property
    def count(self) -> float:
        """Total weight of the replicates, defined or not."""
        return float(self.causes.sum())

    def _move_origin(self, origin: float) -> "SummaryAccumulator":
        """Return the same summary relative to `origin`. Histogram bins are rounded once more."""
        if origin == self.origin:
            return self
        shift, bin_shift = self.origin - origin, np.uint64(HISTOGRAM_BIN_SHIFT)
        values = (self.bins.astype(np.uint64) << bin_shift).view(float) + shift
        bins = (values.view(np.uint64) + np.uint64(1 << HISTOGRAM_BIN_SHIFT - 1)) >> bin_shift
        return replace(
            self,
            origin=origin,
            mean=self.mean + shift if self.weight else 0.0,
            minimum=self.minimum + shift,
            maximum=self.maximum + shift,
            bins=bins.astype(self.bins.dtype),
        )

    def merge_accumulators(self, *others: "SummaryAccumulator") -> "SummaryAccumulator":
        """Return the summary of the replicates of `self` followed by those of `others`.

        Moments are combined left to right with the pairwise update of Chan, Golub and LeVeque,
        so the result does not depend on how blocks were grouped into tasks.
        """
        # A run that an earlier version began may have another origin.
        origin = next((part.origin for part in (self, *others) if part.origin), 0.0)
        parts = [part._move_origin(origin) for part in (self, *others)]
        weight, mean, root_sum_squares = self.weight, parts[0].mean, self.root_sum_squares
        for other in parts[1:]:
            total_weight = weight + other.weight
            if weight == 0 or other.weight == 0:
                mean += other.mean
                root_sum_squares += other.root_sum_squares
            elif math.isfinite(difference := other.mean - mean):
                between_term = difference * math.sqrt(weight * (other.weight / total_weight))
                mean += difference * (other.weight / total_weight)
                root_sum_squares = math.hypot(
                    root_sum_squares, other.root_sum_squares, between_term
                )
            else:
                mean, root_sum_squares = mean + other.mean, math.nan
            weight = total_weight
        checksums = [part.draw_checksum for part in parts if part.draw_checksum is not None]
        return SummaryAccumulator(
            origin,
            weight,
            mean,
            root_sum_squares,
            min(part.minimum for part in parts),
            max(part.maximum for part in parts),
            *_merge_histograms(parts),
            np.sum([part.causes for part in parts], axis=0),
            sum(checksums) % (1 << 32) if len(checksums) == len(parts) else None,
            merge_diagnostics([part.sampler_diagnostics for part in parts]),
        )

    def compute_standard_error(self) -> float:
        """Return the standard error of `mean`, or NaN for fewer than two defined values."""
        if self.weight >= 2 and self.minimum == self.maximum:
            return 0.0
        if self.weight < 2 or not math.isfinite(self.mean):
            return math.nan
        return self.root_sum_squares / math.sqrt(self.weight * (self.weight - 1))

    def compute_quantiles(self, probabilities: tuple[float, ...], counted: bool) -> Array:
        """Return the quantiles of the values from the histogram, one for each probability.

        If `counted`, the weights are counts and order statistics are interpolated linearly, as
        in `numpy.quantile`. Otherwise they are probabilities, and the CDF is inverted.
        """
        values = (self.bins.astype(np.uint64) << np.uint64(HISTOGRAM_BIN_SHIFT)).view(float)
        order = np.argsort(values)
        values = values[order].clip(self.minimum, self.maximum)
        cumulative_weights = np.cumsum(self.bin_weights[order])
        ranks = np.array(probabilities) * (cumulative_weights[-1] - counted)
        if not counted:
            return self.origin + values[np.searchsorted(cumulative_weights, ranks)]
        lower = values[np.searchsorted(cumulative_weights, np.floor(ranks), side="right")]
        upper = values[np.searchsorted(cumulative_weights, np.ceil(ranks), side="right")]
        with np.errstate(invalid="ignore"):
            interpolated = (1 - ranks % 1) * lower + ranks % 1 * upper
        return self.origin + np.where(lower == upper, lower, interpolated)


def merge_diagnostics(diagnostics: Iterable[Sequence[float] | None]) -> tuple[float, float] | None:
    """Return the worst of the pairs (effective sample size, R-hat) that are not None."""
    if not (pairs := list(filter(None, diagnostics))):
        return None
    return min(pair[0] for pair in pairs), max(pair[1] for pair in pairs)


def _merge_histograms(accumulators: Sequence[SummaryAccumulator]) -> tuple[Array, Array]:
    nonempty = [part for part in accumulators if len(part.bins)] or [accumulators[0]]
    if len(nonempty) == 1:
        return nonempty[0].bins, nonempty[0].bin_weights
    bins = np.concatenate([part.bins for part in nonempty])
    order = np.argsort(bins, kind="stable")
    starts = np.flatnonzero(np.diff(bins[order], prepend=-1))
    weights = np.concatenate([part.bin_weights for part in nonempty])[order]
    return bins[order[starts]], np.add.reduceat(weights, starts)


def pool_accumulators(accumulators: Sequence[SummaryAccumulator]) -> list[SummaryAccumulator]:
    """Move all histograms into the last accumulator: less memory, and the same merged result."""
    bins, weights = _merge_histograms(accumulators)
    emptied = [replace(part, bins=bins[:0], bin_weights=weights[:0]) for part in accumulators[:-1]]
    return [*emptied, replace(accumulators[-1], bins=bins, bin_weights=weights)]


@dataclass(frozen=True)
class CellState:
    """The accumulated replicates of one curve at one sample size.

    Attributes
    ----------
    whole_blocks, partial_block : SummaryAccumulator
        The incomplete last block is separate, so that a longer run can recompute it.
    checksums : tuple of int, or None
        CRC-32 of the stored values of the complete blocks, and of all blocks. None in format 1.
    """

    whole_blocks: SummaryAccumulator = field(default_factory=SummaryAccumulator)
    partial_block: SummaryAccumulator = field(default_factory=SummaryAccumulator)
    checksums: tuple[int, int] | None = (0, 0)

    @property
    def count(self) -> float:
        return self.whole_blocks.count + self.partial_block.count

    def get_total(self) -> SummaryAccumulator:
        return self.whole_blocks.merge_accumulators(self.partial_block)
