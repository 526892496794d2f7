"""The context in which a claim runs studies and records checks and figure panels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..analysis.envelope import judge_envelope
from ..analysis.series import Series
from ..api.comparison import Comparison
from ..api.rates import rates
from ..core.typing import Array, Row
from ..results.serialization import as_float
from ..results.study_record import StudyRecord

CONJUGATE_MODELS = ("gaussian", "bernoulli", "poisson", "exponential")
_SLOPE_TOLERANCE = 0.02


class TheoryPanel(NamedTuple):
    """Measured points and theoretical lines by legend label; every array has the shape of `x`."""

    x: Array
    measured: dict[str, Array]
    theory: dict[str, Array]
    axes_properties: dict[str, object]


PanelSource = StudyRecord | Comparison | TheoryPanel


@dataclass
class ClaimContext:
    """The options of `reproduce`, and the checks and panels that one claim has recorded."""

    substitutes: Mapping[str, Any]
    threads: int | None
    checks: list[Row] = field(default_factory=list)
    panels: list[PanelSource] = field(default_factory=list)

    def get_subject(self, name: str) -> Any:
        """Return the substitute for the approximation `name`, or else `name`."""
        return self.substitutes.get(name, name)

    def run_study(self, model: str, **options: Any) -> StudyRecord:
        """Call `rates`, by default with exact expectations."""
        return rates(model, threads=self.threads, **{"replicates": "exact", **options})

    def measure_posterior(self, model: str, **options: Any) -> StudyRecord:
        """Run a study of summaries of the posterior, or of the substitute for "posterior"."""
        result = self.run_study(model, approx=self.get_subject("posterior"), **options)
        subject = (result.study["approx"] or ["posterior"])[0]
        summary = [row for row in result.summary if row["approx"] == subject]
        slopes = [row for row in result.slopes if row["approx"] == subject]
        return replace(result, summary=summary, slopes=slopes)

    def _record_check(self, label: str, relation: str, *values: object, holds: bool) -> None:
        fields = dict(zip(("expected", "measured", "tolerance"), values, strict=True))
        self.checks.append({"what": label, "relation": relation, **fields, "holds": bool(holds)})

    def check_close(self, label: str, expected: float, measured: float, tolerance: float) -> None:
        holds = abs(as_float(measured) - expected) <= tolerance
        self._record_check(label, "=", expected, measured, tolerance, holds=holds)

    def check_upper_bound(self, label: str, bound: float, measured: float) -> None:
        self._record_check(label, "<=", bound, measured, 0.0, holds=as_float(measured) <= bound)

    def check_equal(self, label: str, expected: object, measured: object) -> None:
        self._record_check(label, "=", expected, measured, None, holds=measured == expected)

    def check_slope(self, label: str, expected: float, slope_row: Row) -> None:
        self.check_close(f"{label}: slope", expected, slope_row["slope"], _SLOPE_TOLERANCE)

    def check_envelope(self, label: str, result: StudyRecord) -> None:
        """Check that the only curve of `result` falls as fast as (log n)^(p/2+3)/n."""
        n, exclusions = get_sizes(result), [row["excluded"] or "" for row in result.summary]
        (means,), (errors,) = extract_curves(result), extract_curves(result, "mcse")
        series = Series(n, means, errors, 0 * n, np.array(exclusions))
        holds = judge_envelope(series, result.slopes[0]["dim"])["envelope_holds"]
        self.check_equal(f"{label}: falls as fast as the envelope", True, holds)

    def add_panel(
        self, x: Array, measured: dict[str, Array], theory: Mapping[str, ArrayLike], **axes: object
    ) -> None:
        """Add a `TheoryPanel`. A scalar in `theory` is a constant; `axes` go to `Axes.set`."""
        lines = {label: np.broadcast_to(values, x.shape) for label, values in theory.items()}
        self.panels.append(TheoryPanel(x, measured, lines, axes))


def extract_curves(result: StudyRecord, key: str = "mean") -> Array:
    """Return the field `key` of `result.summary`, with shape (curve count, size count)."""
    return np.array([as_float(row[key]) for row in result.summary]).reshape(len(result.slopes), -1)


def get_sizes(result: StudyRecord) -> Array:
    """Return the sample sizes of `result` as floats."""
    return np.array(result.study["n"], dtype=float)
