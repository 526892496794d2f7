"""`compare`: the posterior of one data set and its approximations."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..approximations.base import Approximation
from ..backends.cpu import Backend
from ..core.progress import ProgressReporter
from ..core.status import Estimate, Status
from ..core.typing import Array, Row, StrPath
from ..core.version import get_versions
from ..evaluation.observed import evaluate_observed
from ..evaluation.reference import Reference, resolve_reference
from ..evaluation.refinement import evaluate_posterior
from ..evaluation.request import EvaluationRequest
from ..evaluation.validation import check_approximation
from ..metrics import METRICS
from ..models.base import StatisticalModel
from ..numerics.blas import limit_blas_threads
from ..parsing.comparison import ComparisonConfig, parse_comparison
from ..parsing.statistics import ObservedDataset
from ..posteriors import ModelPosterior, PosteriorBatch
from ..results.comparison_summary import BOUND_METRICS, summarize_comparison
from ..results.serialization import to_json_compatible
from ..storage.atomic_files import reject_other_command
from ..study.curves import Curve, list_requests
from .comparison import Comparison
from .option_types import MetricOption, OneOrMany

_POSTERIOR_NOTES = {
    Status.IMPROPER_POSTERIOR: "the posterior is improper; give a proper prior",
    Status.SEARCH_FAILED: "the search for the posterior mode did not converge",
    Status.SEVERAL_MODES: "the posterior has secondary modes that are too distant to integrate",
    Status.NOT_POSITIVE_DEFINITE: "the posterior covariance is singular in double precision; "
    "center the covariates",
}


def _evaluate_curves(
    posterior: ModelPosterior, curves: list[Curve], progress: ProgressReporter
) -> dict[EvaluationRequest, Estimate]:
    """Evaluate each distinct request."""
    requests = list_requests(curves)
    if not (isinstance(posterior, PosteriorBatch) and posterior.has_tensors):
        return evaluate_posterior(posterior, requests)
    return evaluate_observed(posterior, requests, progress)


def _build_row(curve: Curve, estimates: Mapping[EvaluationRequest, Estimate]) -> Row:
    metric, values, errors, status = curve.metric, [], [], Status.NONE
    for request in (component.request for component in curve.components):
        columns, statuses, error = estimates[request]
        status = status or Status(statuses[0])
        values.append(metric.extract_value(columns, request.target)[0])
        # The integration error is propagated to the metric by a finite difference.
        errors.append(abs(metric.extract_value(columns + error, request.target)[0] - values[-1]))
    value = float(curve.reduce_components(values))
    error = curve.reduce_components(list(np.add(values, errors))) - value
    error = max(error, min(errors)) + math.ulp(value) if math.isfinite(value) else 0.0
    key = {"metric": metric.name, "approx": curve.request.subject, "marginal": curve.marginal}
    cause = status.label if status else None
    return {**key, "value": value, "error": None if status else error, "cause": cause}


def _list_variance_curves(curves: list[Curve]) -> list[Curve]:
    """Return the posterior variance of each parameter with a credible bound, for the summary."""
    metric, variances = METRICS["variance"], {}
    for curve in curves:
        is_bound = curve.metric.name in BOUND_METRICS and not curve.reduction
        if is_bound and curve.request.approximation is None:
            request = replace(curve.request, estimator=metric.create_estimator(curve.options))
            variances[request] = Curve(metric, request, curve.options)
    return list(variances.values())


def _evaluate_rows(
    posterior: ModelPosterior, config: ComparisonConfig, progress: ProgressReporter
) -> tuple[list[Row], list[Row], Reference]:
    """Return the rows of the comparison, their summary, and the reference that gave them."""
    parameters, variances = (
        list(config.dataset.model.parameters),
        _list_variance_curves(config.curves),
    )
    estimates = _evaluate_curves(posterior, config.curves + variances, progress)
    reference = resolve_reference(posterior, estimates, progress)
    rows = [_build_row(curve, estimates) for curve in config.curves]
    deviations = {}
    for curve in variances:
        row = _build_row(curve, estimates)
        deviations[(row["marginal"] or parameters)[0]] = row | {"value": np.sqrt(row["value"])}
    return rows, summarize_comparison(rows, parameters, deviations), reference


def _list_notes(posterior: ModelPosterior, dataset: ObservedDataset) -> list[str]:
    """List remarks on the data, and the reasons why the posterior or a point estimate is absent."""
    notes = [dataset.model.no_gaussian_limit, *dataset.notes]
    if isinstance(posterior, PosteriorBatch):
        if posterior.mle_status[0] == Status.SEARCH_FAILED:
            notes.append("the search for the MLE did not converge")
        elif posterior.mle_status[0] == Status.NO_MLE and not dataset.explains_no_mle:
            notes.append(f"{dataset.model.no_mle_reason}, so there is no MLE")
        notes.append(_POSTERIOR_NOTES.get(Status(posterior.status[0])))
        if posterior.mode_status[0] == Status.MODE_ON_KINK:
            notes.append("the mode is on a kink of the log-posterior, which has no curvature there")
    return list(filter(None, notes))


def _to_point(estimates: Array) -> list[float] | None:
    return None if np.isnan(estimates).any() else to_json_compatible(estimates[0])


@np.errstate(all="ignore")
def _run_comparison(config: ComparisonConfig, progress: ProgressReporter) -> Comparison:
    dataset = config.dataset
    progress.start_stage("Finding the mode")
    posterior_config = replace(config.posterior_config, backend=Backend(config.thread_count))
    posterior = posterior_config.build_posterior(dataset.n, dataset.data)
    for approximation in config.approximations:
        if not approximation.is_built_in:
            check_approximation(approximation, posterior)
    progress.start_stage("Integrating")
    rows, summary, reference = _evaluate_rows(posterior, config, progress)
    rows, summary = to_json_compatible(rows), to_json_compatible(summary)
    mode, mle = _to_point(posterior.mode), _to_point(posterior.mle)
    notes = _list_notes(posterior, dataset) + reference.notes
    metadata = {"reference": reference.description, "notes": notes, "versions": get_versions()}
    settings, parameters = to_json_compatible(config.settings | metadata), dataset.model.parameters
    internals = posterior, config, reference.sampled_view
    return Comparison(list(parameters), settings, mode, mle, rows, summary, *internals)


def compare(
    model: str | StatisticalModel,
    data: object = None,
    *,
    column: str | None = None,
    formula: str | None = None,
    weights: str | None = None,
    drop_missing: bool = False,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    missing: str | Sequence[str] | None = None,
    encoding: str | None = None,
    n: float | str | None = None,
    sum: ArrayLike | None = None,
    max: float | str | None = None,
    prior: object = None,
    theta0: ArrayLike | Mapping[str, float] | None = None,
    metric: OneOrMany[MetricOption] | None = None,
    approx: str | Approximation | Sequence[str | Approximation] | None = None,
    marginal: str | Sequence[str | tuple[str, ...]] | None = None,
    radius: float | str | None = None,
    level: float | str = 0.95,
    interval: str = "equal-tails",
    distribution: str | Sequence[str] | None = None,
    tolerance: float | str | None = None,
    threads: int | None = None,
    out: StrPath | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Comparison:
    """Compare the posterior of one data set with its approximations.

    Parameters
    ----------
    model : str or Model
        A name that `bvmbench list` prints, a `Model`, or a reference "FILE.py:NAME".
    data : path, data frame, mapping or array_like of shape (n,), optional
        A CSV or .xlsx file, or the observations. Required unless `n` and a statistic are given.
    column : str, optional
        The column of observations, or a condition such as "Type == 'c'". The default is the only
        column.
    formula : str, optional
        For a regression, the response and the covariates, such as "y ~ a + C(b)",
        "y ~ a + offset(log(t))" or "cbind(successes, failures) ~ a".
    weights : str, optional
        The column of frequency weights: the number of observations that each row represents.
    drop_missing : bool, default False
        Whether rows with missing values are dropped; otherwise they raise InputError.
    sheet : str, optional
        The worksheet of an .xlsx file. The default is the sheet that has the named columns.
    separator, decimal, thousands : str, optional
        The field separator, decimal mark and thousands separator of a file. The first two are
        inferred by default.
    missing : str or sequence of str, optional
        The missing-value codes. The default includes "NA", "NaN", "NULL", "." and "?".
    encoding : str, optional
        The encoding of a CSV file. The default is UTF-8.
    n : int, optional
        The sample size, with `sum` or `max` in place of `data`.
    sum : float or array_like, optional
        The sum of the observations, or the count of each category for categorical data.
    max : float, optional
        The largest observation, for the model "uniform".
    prior : str, mapping or frozen scipy.stats distribution, optional
        A family such as "normal(0,5)", a log-density expression, or one family per parameter or
        formula term. With `n` and a statistic, the default is the model's prior; most models
        require a prior with `data`.
    theta0 : float or array_like of shape (p,), optional
        The true parameter. Required by "bvm", "skew-bvm" and metrics such as "tail".
    metric : str, Metric or sequence of them, optional
        Metric names. The default is "tv,mean,lower,upper".
    approx : str, Approximation or a sequence of these, optional
        Names, references "FILE.py:NAME", or functions marked with `approximation`. The default is
        every standard approximation that applies.
    marginal : str or sequence, optional
        A parameter name, a pair such as "a,b", "all", "joint", or "all-mean" or "all-max" for the
        mean or maximum over the parameters, or a list of these. By default,
        univariate metrics cover each parameter, and other metrics the joint distribution.
    radius : float or str, optional
        The radius of "tail" and "ball", as arithmetic in n. The default is "sqrt(log(n)/n)".
    level : float, default 0.95
        The probability of credible intervals.
    interval : {"equal-tails", "highest-density"}, default "equal-tails"
        The kind of credible interval.
    distribution : sequence of str, optional
        The candidates of the model "finite", such as "bernoulli(0.3)".
    tolerance : float, optional
        The relative error of numerical integrals, from 1e-9 to 0.1. The default is 1e-6 for p = 1,
        0.004 up to p = 3, and otherwise 0.01.
    threads : int, optional
        The number of threads. The default is one per available core.
    out : path, optional
        The output directory; see `Comparison.save`.
    overwrite : bool, default False
        Whether a different comparison in `out` may be replaced.
    progress : bool, default False
        Whether work that lasts over two seconds shows its stage on standard error.

    Returns
    -------
    Comparison
        One row per metric, approximation and marginal, with their summary, the mode and the MLE.

    Raises
    ------
    InputError
        If an option is invalid, or the data are ambiguous or outside the model's support.

    Examples
    --------
    >>> import bvmbench as bb
    >>> comparison = bb.compare("bernoulli", n=35, sum=10, theta0=0.3, metric="tv", approx="bvm")
    >>> round(comparison.rows[0]["value"], 6)
    0.048744
    >>> bb.compare("poisson", [3, 0, 4, 1], prior="gamma(2,1)").mle
    [2.0]
    """
    if out is not None:
        reject_other_command(out, "compare.json", "study.json")
    options = dict(locals())
    with ProgressReporter("Reading the data", progress) as reporter, limit_blas_threads():
        comparison = _run_comparison(parse_comparison(options), reporter)
        if out is not None:
            reporter.start_stage("Writing the results")
            comparison.save(out, overwrite)
    return comparison
