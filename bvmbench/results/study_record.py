"""`StudyRecord`: the settings, tables and resumable state of a study."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ..analysis.equivalence import find_equivalent_size
from ..core.errors import InputError, lookup_name
from ..core.typing import Row
from ..core.values import format_value
from .accumulator import CellState
from .serialization import FORMAT_VERSION, extract_curve_key, format_marginal, serialize_curve_key

SWEEP_OPTIONS = ("theta0", "prior", "radius", "level", "dim", "truth")


@dataclass(frozen=True, repr=False)
class StudyRecord:
    """The data of a study. docs/storage.md lists the keys of each table.

    Attributes
    ----------
    study : dict
        The settings.
    summary : list of dict
        One row for each curve and sample size, ordered by curve and then by size.
    slopes : list of dict
        One row for each curve, in the same order.
    state : list of CellState
        One for each row of `summary`. Empty if no intact checkpoint was found.
    equivalence : list of dict
        Equivalent sample sizes, if the study was run with `match`.
    scaling : list of dict
        For a grid of dimensions and sizes, the exponents in p and in n of each curve.
    """

    study: Row
    summary: list[Row]
    slopes: list[Row]
    state: list[CellState] = field(compare=False)
    equivalence: list[Row] = field(default_factory=list)
    output_directory: Path | None = field(default=None, compare=False)
    scaling: list[Row] = field(default_factory=list)

    def to_dict(self) -> Row:
        """Return a copy of the document that `--json` prints.

        Returns
        -------
        dict
            The keys `format`, `study`, `summary`, `slopes` and, if not empty, `equivalence` and
            `scaling`.

        Examples
        --------
        >>> import bvmbench as bb
        >>> list(bb.rates("poisson", approx="laplace", n=[10, 100], replicates=20).to_dict())
        ['format', 'study', 'summary', 'slopes']
        """
        document = {"study": self.study, "summary": self.summary, "slopes": self.slopes}
        tables = {"equivalence": self.equivalence, "scaling": self.scaling}
        optional = {name: rows for name, rows in tables.items() if rows}
        return copy.deepcopy({"format": FORMAT_VERSION, **document, **optional})

    def list_curves(self) -> list[tuple[Row, list[Row]]]:
        """Return each row of `slopes` paired with its rows of `summary`."""
        size_count = len(self.study["n"])
        starts = range(0, len(self.summary), size_count)
        points = [self.summary[start : start + size_count] for start in starts]
        return list(zip(self.slopes, points, strict=True))

    @property
    def is_complete(self) -> bool:
        """Whether every row of `summary` has all the requested replicates."""
        expected = None if self.study["replicates"] == "exact" else self.study["replicates"]
        return all(
            row["replicates"] == expected and row["excluded"] != "pending" for row in self.summary
        )

    @cached_property
    def varied_options(self) -> list[str]:
        """The options with several values, except a `theta0` determined by `dim` or `truth`."""
        base_counts = {"theta0": len({(row["dim"], row["truth"]) for row in self.summary})}
        if "n_rule" in self.study:  # the dimensions are the points of each curve
            base_counts["dim"] = len(self.study["dim"])
        return [name for name in SWEEP_OPTIONS if len(self.study[name]) > base_counts.get(name, 1)]

    def describe_setting(self, row: Row) -> str:
        """Return the values of `varied_options` and the marginal of `row` as text."""
        names = [name for name in self.varied_options if row[name] is not None]
        parts = [f"{name} = {format_value(row[name])}" for name in names]
        if row["marginal"]:
            parts.append("marginal " + format_marginal(row["marginal"]))
        return ", ".join(parts)

    def find_equivalent_sizes(self, match: str, sizes: Sequence[int]) -> list[Row]:
        """Return the n at which each other approximation has the error of `match` at `sizes`."""
        if "n_rule" in self.study:
            raise InputError("match", match, "requires a fixed dim, but n depends on p")
        distances = self.study["distances"]
        curves = [curve for curve in self.list_curves() if curve[0]["metric"] in distances]
        if not curves:
            raise InputError("match", match, "the study has no distance; add the metric tv")
        lookup_name("match", match, dict.fromkeys(self.study["approx"]))
        if missing_sizes := set(sizes) - set(self.study["n"]):
            problem = f"must be one of the study's sizes, {format_value(self.study['n'])}"
            raise InputError("n", min(missing_sizes), problem)
        points_by_key = {serialize_curve_key(fit): points for fit, points in curves}
        return [
            _build_equivalence_row(fit, points, target)
            for fit, points in curves
            for target in points_by_key[serialize_curve_key(fit | {"approx": match})]
            if fit["approx"] != match and target["n"] in sizes
        ]


def _build_equivalence_row(fit: Row, points: list[Row], target: Row) -> Row:
    """Find the sample size at which the curve `points` reaches the mean of the row `target`."""
    row = extract_curve_key(fit) | {"match": target["approx"], "n": target["n"]}
    row |= {"error": target["mean"], "needs": None, "how": None}
    included = [(point["n"], point["mean"]) for point in points if point["excluded"] is None]
    if included and target["excluded"] is None:
        converges = fit["verdict"] in ("agrees", "faster", "slower", "converges")
        n, means = np.array(included).T
        slope = fit["slope"] if converges else None
        size, method = find_equivalent_size(n, means, slope, target["mean"])
        row |= {"needs": round(size), "how": method}
    return row
