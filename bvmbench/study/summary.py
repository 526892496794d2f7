"""The rows of a study's `summary`, and the rules that exclude a row from the slope fit."""

import math

from ..core.status import Status
from ..core.typing import Row
from ..results.accumulator import SummaryAccumulator
from .curves import Curve

_MAX_UNDEFINED_FRACTION = 0.01
_MIN_EFFECTIVE_COUNT = 50


def compute_fitted_value(curve: Curve, row: Row) -> tuple[float, float]:
    """Return the value that is fitted for the summary `row`, and the standard error.

    For an indicator the value is the distance from the verified limit, or else the nominal value.
    """
    mean, error = row["mean"], row["mcse"]
    input_error = curve.estimate_input_error(row["n"], mean)
    if curve.nominal_value is None:
        return mean, math.hypot(error, input_error)
    limit, limit_error = curve.coverage_limit or (curve.nominal_value, 0.0)
    if error == 0 and row["replicates"]:
        # A sample in which every interval covers has zero variance; use the binomial variance.
        error = math.sqrt(limit * (1 - limit) / row["replicates"])
    return abs(mean - limit), math.hypot(error, input_error, limit_error / 1.96)


def _get_exclusion_reason(curve: Curve, row: Row, accumulator: SummaryAccumulator) -> str | None:
    kind, total = curve.metric.convergence_kind, accumulator.causes.sum()
    if not total:
        return "pending"
    if accumulator.causes[Status.UNCONVERGED] > (0 if row["replicates"] else 1e-15):
        return "unconverged"
    if total - accumulator.causes[Status.NONE] > _MAX_UNDEFINED_FRACTION * total:
        return "undefined"
    if kind in ("none", "log-tail"):
        return None
    value, error = compute_fitted_value(curve, row)
    if math.isinf(value):
        return "infinite"
    if value <= curve.get_floor(row["n"]) and not (kind == "gap" and error > 0):
        return "floor"
    # A single further replicate with a tail near 1 would dominate the sum.
    if kind == "tail" and row["replicates"] and value * accumulator.weight < 0.1:
        return "rare-events"
    if kind != "gap" and row["mcse"] > 0:
        effective_count = 1 / (1 / accumulator.weight + (row["mcse"] / value) ** 2)  # (Σx)²/Σx²
        if effective_count < min(_MIN_EFFECTIVE_COUNT, 0.05 * accumulator.weight):
            return "rare-events"
    return None if value > 3 * error else "noise"


def build_summary_row(curve: Curve, n: int, accumulator: SummaryAccumulator, is_exact: bool) -> Row:
    """Return the statistics of `curve` at the sample size `n`.

    With `is_exact`, `accumulator` holds quadrature weights, and `causes` are probabilities.
    """
    replicates = None if is_exact else int(accumulator.count)
    mean = error = median = low = high = math.nan
    if accumulator.weight > 0:
        mean = accumulator.origin + accumulator.mean
        error = accumulator.compute_standard_error() if replicates else 0.0
        median, low, high = accumulator.compute_quantiles(
            (0.5, 0.05, 0.95), counted=bool(replicates)
        )
    causes = accumulator.causes
    counts = causes / (accumulator.count or 1) if is_exact else causes.astype(int)
    row = {
        **curve.get_key(),
        "n": n,
        "mean": mean,
        "mcse": error,
        "median": median,
        "q05": low,
        "q95": high,
        "replicates": replicates,
        "undefined": counts[1:].sum(),
        "causes": {cause.label: counts[cause] for cause in Status if cause and counts[cause]},
    }
    return {**row, "excluded": _get_exclusion_reason(curve, row, accumulator)}
