"""`StudyResult`, which `rates` returns, and `load`.

pandas, Matplotlib and tabulate are slow to import, so each method imports what it needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError, lookup_name
from ..core.typing import Array, Row, StrPath
from ..parsing.values import parse_sample_sizes
from ..results.serialization import CURVE_KEY, to_json_compatible
from ..results.study_record import StudyRecord
from ..storage.replicate_values import read_records
from ..storage.study_store import load_study_record, save_study

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class StudyResult(StudyRecord):
    """The result of `rates` or `load`. docs/storage.md lists the keys of each table.

    A curve is one metric of one approximation under one setting, as a function of n.

    Attributes
    ----------
    study : dict
        The settings.
    summary : list of dict
        One row for each curve and sample size: the mean, its standard error and quantiles.
    slopes : list of dict
        One row for each curve: the fitted slope or limit, the theoretical value and the verdict.
    equivalence : list of dict
        Equivalent sample sizes, if the study was run with `match`.
    scaling : list of dict
        For a grid of dimensions and sizes: each curve's exponents in p and in n, with intervals.
    is_complete : bool
        False for a run that was interrupted.

    Examples
    --------
    >>> import bvmbench as bb
    >>> result = bb.rates("poisson", approx="laplace", n=[10, 100], replicates=20)
    >>> [(row["approx"], row["n"]) for row in result.summary]
    [('laplace', 10), ('laplace', 100)]
    """

    def replicate_values(self, n: int, **key: object) -> Array:
        """Return the value of every replicate of one curve. Requires `keep_values=True`.

        Parameters
        ----------
        n : int
            One of the study's sample sizes.
        **key
            Values of `metric`, `approx`, `marginal`, `theta0`, `prior`, `radius`, `level`, `dim`
            or `truth` that select exactly one curve.

        Returns
        -------
        ndarray, shape (replicates,)
            Read-only records with the fields `value` (NaN if undefined) and `cause` (0 if defined).

        Examples
        --------
        >>> import tempfile
        >>> import bvmbench as bb
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     result = bb.rates("poisson", n=10, replicates=20, keep_values=True, out=directory)
        ...     result.replicate_values(10, approx="bvm")["value"].shape
        (20,)
        """
        if not (self.study["keep_values"] and self.output_directory):
            raise InputError("keep_values", None, "run the study with keep_values=True and out")
        for name in key:
            lookup_name("key", name, dict.fromkeys(CURVE_KEY))
        selection = to_json_compatible(key) | {"n": n}
        rows = [row for row in self.summary if selection.items() <= row.items()]
        if len(rows) != 1:
            options = ", ".join(["metric", "approx", *self.varied_options])
            problem = f"selects {len(rows)} curves at n = {n}, not 1; name the {options}"
            raise InputError("key", key, problem)
        return read_records(self, self.summary.index(rows[0]))

    def equivalent_sizes(self, match: str, n: int | str | Sequence[int] | None = None) -> list[Row]:
        """Find the sample size at which each other approximation is as accurate as `match`.

        Parameters
        ----------
        match : str
            The reference approximation.
        n : int, str or list of int, optional
            The sample sizes of `match`, among those of the study. By default, all.

        Returns
        -------
        list of dict
            One row for each other curve of a distance and each `n`. `error` is the mean distance
            of `match`, and `needs` the equivalent size, or None. `how` is "interpolated",
            "extrapolated", "at-most" or "more-than".

        Examples
        --------
        >>> import bvmbench as bb
        >>> result = bb.rates("poisson", approx="laplace,skew-modal", n="10:1e4", replicates=20)
        >>> (row,) = result.equivalent_sizes("skew-modal", n=10)
        >>> row["approx"], row["needs"] > 100
        ('laplace', True)
        """
        sizes = self.study["n"] if n is None else parse_sample_sizes(n)
        return self.find_equivalent_sizes(match, sizes)

    def to_frame(self, table: str = "summary") -> "pd.DataFrame":
        """Return one table as a data frame whose cells are scalars.

        Parameters
        ----------
        table : {"summary", "slopes", "equivalence", "scaling"}

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import bvmbench as bb
        >>> result = bb.rates("poisson", approx="laplace", n=[10, 100], replicates=20)
        >>> result.to_frame()["n"].tolist()
        [10, 100]
        """
        from ..results.dataframes import to_frame

        tables = {"summary": self.summary, "slopes": self.slopes, "equivalence": self.equivalence}
        return to_frame(lookup_name("table", table, tables | {"scaling": self.scaling}))

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw the study.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Existing axes for a single panel. By default, all panels are drawn in a new figure.
        **options
            Keywords of `bvmbench.plot`.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import bvmbench as bb
        >>> result = bb.rates("poisson", approx="laplace", n=[10, 100], replicates=20)
        >>> result.plot().axes[0].get_xscale()
        'log'
        """
        from .plot import plot

        return plot(self, ax=ax, **options)

    def save(self, out: StrPath, overwrite: bool = False) -> None:
        """Write the output directory that `rates(out=...)` writes.

        Parameters
        ----------
        out : path
            The directory, which is created if necessary.
        overwrite : bool
            Replace a different study in `out`. Files that are not part of a study are preserved.

        Examples
        --------
        >>> import tempfile
        >>> import bvmbench as bb
        >>> result = bb.rates("poisson", approx="laplace", n=[10, 100], replicates=20)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     result.save(directory)
        ...     bb.load(directory).summary == result.summary
        True
        """
        save_study(self, out, render_study_figures, overwrite)

    def __repr__(self) -> str:
        from ..reporting.study_text import describe_study

        return describe_study(self)

    def _repr_html_(self) -> str:
        from ..reporting.markup import to_html
        from ..reporting.tables import build_study_tables

        return to_html(*build_study_tables(self))


def render_study_figures(record: StudyRecord) -> dict[str, bytes]:
    """Return the contents of the figure files of an output directory, by file name."""
    from ..plotting.figures import draw_study_figure, list_study_figures
    from ..plotting.style import render_figure

    files: dict[str, bytes] = {}
    for kind in list_study_figures(record):
        files |= render_figure(kind, partial(draw_study_figure, record, kind))
    return files


def load(folder: StrPath) -> StudyResult:
    """Read a complete or interrupted study. No stored code is run.

    Parameters
    ----------
    folder : path
        The directory written by `rates(out=...)` or `StudyResult.save`, or its study.json.

    Returns
    -------
    StudyResult

    Raises
    ------
    InputError
        If study.json is missing, damaged, or of a newer format.

    Examples
    --------
    >>> import tempfile
    >>> import bvmbench as bb
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     result = bb.rates("poisson", approx="laplace", n=10, replicates=20, out=directory)
    ...     bb.load(directory) == result
    True
    """
    return StudyResult(**vars(load_study_record(folder)))
