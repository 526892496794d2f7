"""`Comparison`, the result of `compare`."""

import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import InputError
from ..core.typing import Array, Row, StrPath
from ..distributions import Distribution, Gaussian
from ..evaluation.density_grids import compute_density_grids
from ..evaluation.draws import PosteriorDraws, draw_subject_sample
from ..evaluation.posterior_distribution import PosteriorDistribution
from ..evaluation.predictive import compute_predictive, has_predictive
from ..evaluation.validation import create_batch_view
from ..likelihoods.glm import GLMLikelihood
from ..metrics.weighted_samples import WeightedSample
from ..numerics.blas import limit_blas_threads
from ..numerics.cubature.proposals import WeightedNodes
from ..parsing.comparison import ComparisonConfig
from ..posteriors import ClosedFormPosterior, FinitePosterior, ModelPosterior, PosteriorBatch
from ..posteriors.numerical import NumericalPosterior
from ..posteriors.sampled import SampledPosterior
from ..reporting.comparison_text import describe_comparison
from ..results.density_grids import DensityGrids
from ..results.serialization import FORMAT_VERSION, to_csv, to_json, to_json_compatible
from ..storage import atomic_files
from ..storage.comparison_store import DENSITY_GRIDS_FILE, pack_density_grids

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DOCUMENT_FILE, _ROWS_FILE, _PREDICTIVE_FILE = "compare.json", "compare.csv", "predictive.csv"
_FIGURE_FILES = (DENSITY_GRIDS_FILE, "densities.pdf", "densities.png")
_OUTPUT_FILES = (_DOCUMENT_FILE, _ROWS_FILE, _PREDICTIVE_FILE, *_FIGURE_FILES)
_MAX_PRINTED_PREDICTIONS = 50


@dataclass(frozen=True, repr=False)
class Comparison:
    """The metrics of one posterior and its approximations. `compare` creates this object.

    Attributes
    ----------
    parameters : list of str
        The names of the p parameters.
    settings : dict
        The resolved options, `notes` on the data and on missing estimates, and library `versions`.
        `reference` has the `method` that represents the posterior, and for "hmc" its least
        effective sample size `min_ess` and its largest R-hat `max_rhat`.
    mode, mle : list of p floats, or None
        The posterior mode and the maximum likelihood estimate; None if undefined.
    rows : list of dict
        One row per `metric`, `approx` and `marginal`, with the `value` and its absolute `error`,
        or else the `cause` that makes the value undefined.
    summary : list of dict
        For each `approx`, the joint `tv`, and the largest `bound_shift` of a credible bound in
        posterior standard deviations, with its `worst_parameter` and `worst_bound`. A value is None
        if its metrics were not requested, or with a `cause`.

    Examples
    --------
    >>> import bvmbench as bb
    >>> comparison = bb.compare("poisson", n=4, sum=8, metric="mean", approx="laplace")
    >>> [(row["approx"], round(row["value"], 6)) for row in comparison.rows]
    [('posterior', 2.0), ('laplace', 1.8)]
    """

    parameters: list[str]
    settings: Row
    mode: list[float] | None
    mle: list[float] | None
    rows: list[Row]
    summary: list[Row]
    _posterior: ModelPosterior = field(compare=False)
    _config: ComparisonConfig = field(compare=False)
    _sampled_view: SampledPosterior | None = field(default=None, compare=False)

    @cached_property
    def _view(self) -> ClosedFormPosterior | NumericalPosterior | None:
        """The posterior in the form that approximations take; None if there is no density."""
        if isinstance(self._posterior, FinitePosterior) or self._posterior.status[0]:
            return None
        if self._sampled_view:
            return self._sampled_view
        with np.errstate(all="ignore"):
            return create_batch_view(self._posterior, level=int(len(self.parameters) <= 3))

    @property
    def _has_reference(self) -> bool:
        """Whether the posterior has a density, and any chains that represent it have converged."""
        if isinstance(view := self._view, SampledPosterior):
            return view.chains.is_converged
        return view is not None

    @cached_property
    def posterior(self) -> Distribution | None:
        """The reference posterior, with the methods of `scipy.stats`; None if it has no density.

        `rvs` draws from it, and `marginal` returns the normalized distribution of some parameters.
        With several parameters, the joint `logpdf` is exact but unnormalized. A method raises
        ArithmeticError if its integral or its chains have not converged.

        Examples
        --------
        >>> import bvmbench as bb
        >>> posterior = bb.compare("poisson", n=4, sum=8, prior="gamma(2,1)").posterior
        >>> posterior.ppf([0.025, 0.975]).round(4)
        array([0.9591, 3.417 ])
        >>> data = {"x": [-1, 0, 0, 1, 2], "y": [0, 1, 0, 1, 1]}
        >>> options = {"formula": "y ~ x", "prior": "normal(0,2)", "metric": "tv"}
        >>> posterior = bb.compare("logit", data, **options).posterior
        >>> posterior.rvs(100, random_state=0).shape
        (100, 2)
        >>> round(float(posterior.marginal("x").cdf(0)), 1)
        0.0
        """
        if self._view is None:
            return None
        return PosteriorDistribution.from_view(self._view).to_single(tuple(self.parameters))

    @cached_property
    def _batches(self) -> dict[str, Distribution]:
        """The approximations that are defined, each as a batch of one distribution."""
        if self._view is None:
            return {}
        batches = {}
        for approximation in self._config.approximations:
            with np.errstate(all="ignore"), approximation.translate_errors():
                batch = approximation.build_distribution(self._view)
                if not batch.status[0] or (isinstance(batch, Gaussian) and batch.allow_singular):
                    batches[approximation.name] = batch
        return batches

    @cached_property
    def approximations(self) -> dict[str, Distribution]:
        """The approximations that are defined for the data, with the methods of `scipy.stats`.

        Examples
        --------
        >>> import bvmbench as bb
        >>> laplace = bb.compare("poisson", n=4, sum=8).approximations["laplace"]
        >>> round(float(laplace.cdf(1.8)), 6)
        0.5
        """
        names = tuple(self.parameters)
        return {name: batch.to_single(names) for name, batch in self._batches.items()}

    @cached_property
    def predictive(self) -> dict[str, Array] | None:
        """For probit and logit, each row's probability of success; otherwise None.

        The keys are "posterior" and the names of `approximations`. Each value is a vector, with
        NaN where the integral missed the tolerance.

        Examples
        --------
        >>> import bvmbench as bb
        >>> options = {"formula": "y ~ 1", "prior": "normal(0,5)", "approx": "laplace"}
        >>> bb.compare("logit", {"y": [0, 1]}, **options).predictive["posterior"].round(2)
        array([0.5, 0.5])
        """
        posterior = self._posterior
        likelihood = posterior.likelihood if isinstance(posterior, PosteriorBatch) else None
        if not (isinstance(likelihood, GLMLikelihood) and has_predictive(likelihood.link)):
            return None
        if not isinstance(view := self._view, NumericalPosterior):
            return None

        def build_nodes(name: str, level: int) -> WeightedNodes | WeightedSample:
            batch = self._batches.get(name)
            if isinstance(view, SampledPosterior):
                return draw_subject_sample(view, batch) if batch else PosteriorDraws.from_view(view)
            if batch is None:
                refined = view.select_datasets(np.zeros(1, np.intp), level)
                return refined.cubature_density.weighted_nodes
            rotation_normals = view.cubature_density.rotation_normals
            return batch.to_cubature_density(view.center, rotation_normals, level).weighted_nodes

        design, tolerance = likelihood.data[0, :-1], view.tolerance / 2
        offsets = np.broadcast_to(likelihood.get_offsets(0), design.shape[1])
        if (indices := self._config.dataset.observation_indices) is not None:
            design, offsets = design[:, indices], offsets[indices]
        predict = partial(compute_predictive, likelihood.link, design, offsets, view.center[0])
        probabilities = {"posterior": np.full(len(offsets), np.nan)}
        with np.errstate(all="ignore"), limit_blas_threads():
            for name in ("posterior", *self._batches)[not self._has_reference :]:
                probabilities[name] = predict(partial(build_nodes, name), tolerance)
        return probabilities

    @cached_property
    def density_grids(self) -> DensityGrids:
        """The marginal densities that `plot` draws."""
        if self._view is None or not self._has_reference:
            problem = "the posterior is discrete, undefined or unconverged, so there is no density"
            problem += " to draw"
            raise InputError("model", self.settings["model"], problem)
        batches = {
            name: batch
            for name, batch in self._batches.items()
            if name in self._config.plotted_names and not batch.status[0]
        }
        with np.errstate(all="ignore"):
            return compute_density_grids(self._view, batches, self.settings["theta0"])

    def _get_row_labels(self) -> list[int] | list[str]:
        labels = self._config.dataset.rows
        return labels.tolist() if labels.dtype.kind == "i" else list(map(str, labels))

    def to_document(self) -> Row:
        """Return the contents of compare.json: `to_dict` without the predictive probabilities."""
        names = ("summary", "parameters", "settings", "mode", "mle", "rows")
        return copy.deepcopy({"format": FORMAT_VERSION} | {key: vars(self)[key] for key in names})

    def to_dict(self) -> Row:
        """Return a copy of the comparison as the JSON object that `--json` prints.

        Returns
        -------
        dict
            `format`, the attributes of the class and, for probit and logit, `predictive`.

        Examples
        --------
        >>> import bvmbench as bb
        >>> list(bb.compare("poisson", n=4, sum=8).to_dict())
        ['format', 'summary', 'parameters', 'settings', 'mode', 'mle', 'rows']
        """
        if self.predictive is None:
            return self.to_document()
        probabilities = {
            name: to_json_compatible(column) if np.isnan(column).any() else column.tolist()
            for name, column in self.predictive.items()
        }
        predictive = {"rows": self._get_row_labels(), "probabilities": probabilities}
        return self.to_document() | {"predictive": predictive}

    def to_frame(self) -> "pd.DataFrame":
        """Return `rows` as a data frame.

        Returns
        -------
        pandas.DataFrame
            One row per metric, approximation and marginal.

        Examples
        --------
        >>> import bvmbench as bb
        >>> list(bb.compare("poisson", n=4, sum=8).to_frame().columns)
        ['metric', 'approx', 'marginal', 'value', 'error', 'cause']
        """
        from ..results.dataframes import to_frame

        return to_frame(self.rows)

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw the marginal densities, and the contours of pairs of parameters.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes for a single panel, which `marginal` selects. The default is a new figure.
        **options
            Keywords of `bvmbench.plot`, such as `marginal` and `width`.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import bvmbench as bb
        >>> figure = bb.compare("poisson", n=4, sum=8, approx="laplace").plot()
        >>> figure.axes[0].get_ylabel()
        'density'
        """
        from .plot import plot

        return plot(self.density_grids, ax=ax, **options)

    def save(self, out: StrPath, overwrite: bool = False) -> None:
        """Write compare.json, compare.csv, the densities and any predictive probabilities.

        Parameters
        ----------
        out : path
            The output directory, which is created if necessary.
        overwrite : bool, default False
            Whether a different comparison in `out` may be replaced.

        Examples
        --------
        >>> import os, tempfile
        >>> import bvmbench as bb
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     bb.compare("poisson", n=4, sum=8, approx="laplace").save(directory)
        ...     "compare.csv" in os.listdir(directory)
        True
        """
        from ..plotting.figures import draw_densities
        from ..plotting.style import render_figure

        document = self.to_document()

        def is_same_comparison(stored: Row) -> bool:
            settings = {"reference": self.settings["reference"]} | stored.get("settings", {})
            stored = stored | {"settings": settings}
            return {"summary": self.summary} | stored | {"format": FORMAT_VERSION} == document

        atomic_files.reject_other_command(out, _DOCUMENT_FILE, "study.json")
        atomic_files.check_directory_available(out, _OUTPUT_FILES, overwrite, is_same_comparison)
        files = {_DOCUMENT_FILE: to_json(document).encode(), _ROWS_FILE: to_csv(self.rows).encode()}
        if self.predictive is not None:
            keys = ("row", *self.predictive)
            records = zip(self._get_row_labels(), *self.predictive.values(), strict=True)
            rows = (dict(zip(keys, record, strict=True)) for record in records)
            files[_PREDICTIVE_FILE] = to_csv(rows).encode()
        with atomic_files.lock_directory(out):
            if not overwrite:  # nothing is replaced, so the tables are written before the figure
                atomic_files.write_files(out, files, overwrite=[_DOCUMENT_FILE])
                files = {}
            if self._has_reference:
                files[DENSITY_GRIDS_FILE] = pack_density_grids(self.density_grids)
                files |= render_figure("densities", partial(draw_densities, self.density_grids))
            replaced = _OUTPUT_FILES if overwrite else ()
            atomic_files.write_files(out, files, obsolete=replaced, overwrite=replaced)

    def __repr__(self) -> str:
        is_short = (
            self.settings.get("row_count") or self.settings["n"]
        ) <= _MAX_PRINTED_PREDICTIONS
        return describe_comparison(self.to_dict() if is_short else self.to_document())

    def _repr_html_(self) -> str:
        from ..reporting.markup import to_html
        from ..reporting.tables import build_comparison_tables

        return to_html(*build_comparison_tables(self.to_document(), is_abridged=True))
