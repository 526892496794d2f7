"""`evaluate`: one metric for arrays of sample sizes and sufficient statistics, like a ufunc."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from ..backends.cpu import Backend
from ..core.errors import InputError
from ..core.status import Estimate, Status
from ..core.typing import Array
from ..core.user_code import is_file_reference
from ..evaluation import interpolation
from ..evaluation.refinement import evaluate_request
from ..evaluation.request import EvaluationRequest
from ..evaluation.validation import check_approximation
from ..metrics.base import Metric
from ..models.base import PosteriorConfig
from ..parsing import selection
from ..parsing.models import parse_theta0, resolve_model
from ..parsing.priors import parse_prior
from ..parsing.statistics import parse_statistics
from ..parsing.values import parse_thread_count
from . import option_types as types
from .option_types import MetricOption

_QUADRATURE_BATCH_SIZE, _INTERPOLATION_BATCH_SIZE = 4096, 1 << 16
_MIN_PARALLEL_COUNT = 90  # fewer data sets gain nothing from a table or a second thread
_TRIAL_COUNT = 8  # data sets on which a user's approximation is checked
_CACHEABLE_TYPES = frozenset({str, int, float, type(None)})

_Indices = Array | slice
_Job = tuple[_Indices, Callable[[Array], Estimate]]  # the function takes the statistics there


def _split_indices(indices: Array | range, max_size: int, thread_count: int) -> Iterator[_Indices]:
    """Yield batches of `max_size` indices, or of down to half of that to occupy all threads.

    The kernels of a single batch are themselves run in parallel.
    """
    size = min(max_size, max(max_size // 2, -(-len(indices) // thread_count)))
    for start in range(0, len(indices), size):
        batch = indices[start : start + size]
        yield slice(batch.start, batch.stop) if isinstance(batch, range) else batch


def _generate_jobs(request: EvaluationRequest, n: Array, statistics: Array) -> Iterator[_Job]:
    """Build an evaluator for each sample size with many data sets, and batch the other sizes."""
    thread_count = request.config.backend.thread_count
    groups: list[Array | range] = [range(len(statistics))]
    ungrouped_indices = np.empty(0, int)
    if n.ndim:
        order = np.argsort(n, kind="stable")
        starts = np.flatnonzero(np.diff(n[order], prepend=0))
        counts = np.diff(starts, append=len(n))
        is_large = counts >= interpolation.MIN_INTERPOLATION_COUNT
        groups = [order[starts[k] : starts[k] + counts[k]] for k in np.flatnonzero(is_large)]
        ungrouped_indices = order[np.repeat(~is_large, counts)]
    for group in groups:
        size, sample = (n[group[0]], statistics[group]) if n.ndim else (n, statistics)
        # The first few values identify a continuous statistic without a pass over all of them.
        is_discrete = sample.ndim == 1 and all((x == x.round()).all() for x in (sample[:8], sample))
        evaluator = interpolation.create_evaluator(request, float(size), sample, is_discrete)
        is_interpolated = isinstance(evaluator, interpolation.InterpolatingEvaluator)
        batch_size = _INTERPOLATION_BATCH_SIZE if is_interpolated else _QUADRATURE_BATCH_SIZE
        for indices in _split_indices(group, batch_size, thread_count):
            yield indices, evaluator
    for indices in _split_indices(ungrouped_indices, _QUADRATURE_BATCH_SIZE, thread_count):
        yield indices, partial(evaluate_request, request, n[indices])


def _check_user_approximation(request: EvaluationRequest, n: Array, statistics: Array) -> None:
    """Raise InputError if a user's approximation is random or unnormalized on a few data sets."""
    if request.approximation and not request.approximation.is_built_in and len(statistics):
        rows = slice(None, None, -(-len(statistics) // _TRIAL_COUNT))
        sizes = n[rows].copy() if n.ndim else n
        with np.errstate(all="ignore"):
            posterior = request.config.build_posterior(sizes, statistics[rows].copy())
        check_approximation(request.approximation, posterior)


def _parse_request(
    model_name: object,
    metric_name: object,
    approx: object,
    theta0: object,
    prior: object,
    radius: object,
    level: object,
    interval: str,
    distribution: object,
    tolerance: object,
) -> tuple[Metric, EvaluationRequest]:
    model = resolve_model(model_name, distribution)
    if model.statistic == "data":
        problem = "evaluate() requires a fixed-size sufficient statistic; use compare(model, data)"
        raise InputError("model", model.name, problem)
    config = PosteriorConfig(
        model,
        parse_prior(model, model.default_prior if prior is None else prior),
        parse_theta0(model, model.default_theta0 if theta0 is None else theta0),
        selection.parse_tolerance(tolerance, 1, is_study=False),
    )
    metric = selection.resolve_metric(metric_name, model)
    approximation = selection.resolve_approximation(approx, model, [config.prior])
    selection.require_approximation(metric, approximation is not None)
    estimator = metric.create_estimator(selection.parse_metric_options(radius, level, interval))
    return metric, EvaluationRequest(config, approximation, estimator)


# Parsing would take a quarter of the time of a call on one data set.
_parse_cached_request: Callable[..., tuple[Metric, EvaluationRequest]]
_parse_cached_request = lru_cache(maxsize=256, typed=True)(_parse_request)


def evaluate(
    model: str,
    metric: MetricOption,
    approx: types.ApproximationOption = "posterior",
    *,
    n: ArrayLike,
    sum: ArrayLike | None = None,
    max: ArrayLike | None = None,
    theta0: types.Number | None = None,
    prior: types.PriorOption | None = None,
    radius: types.Number | None = None,
    level: types.Number = 0.95,
    interval: str = "equal-tails",
    distribution: types.OneOrMany[types.DistributionOption] | None = None,
    tolerance: types.Number | None = None,
    threads: int | None = None,
) -> Array:
    """Compute a metric for data sets that are given by their sizes and sufficient statistics.

    Parameters
    ----------
    model : str
        The name of a one-parameter model.
    metric : str or Metric
        One metric.
    approx : str or Approximation, default "posterior"
        A name, "FILE.py:NAME", or a function decorated with `approximation`. A distance compares it
        with the exact posterior, and any other metric is computed for it.
    n : array_like of int
        The sample sizes, broadcast against `sum` or `max`.
    sum : array_like, optional
        The sums of the observations. For categorical candidates of the model "finite", the last
        axis holds the count of each category.
    max : array_like, optional
        The largest observations, instead of `sum`, for the model "uniform".
    theta0 : float, optional
        The true parameter. The default is the model's.
    prior : str or SciPy distribution, optional
        A family such as "gamma(2,1)", or a log-density expression. The default is the model's.
    radius : float or str, default "sqrt(log(n)/n)"
        The radius of the tail metrics, as a number or an expression in n.
    level : float, default 0.95
        The probability of credible intervals and of the contraction radius.
    interval : {"equal-tails", "highest-density"}
        The kind of credible interval.
    distribution : list of str, optional
        The candidates of the model "finite", such as "poisson(3)".
    tolerance : float, default 1e-6
        The relative error of integrals with no closed form.
    threads : int, optional
        The number of threads. The default is every available core.

    Returns
    -------
    ndarray
        The values, in the broadcast shape of `n` and the statistic; a NumPy scalar if both are
        scalars. NaN where the metric is undefined.

    Raises
    ------
    InputError
        If an option is invalid, if `n` observations cannot produce the statistic, or if a user's
        approximation is not deterministic and normalized.

    Warns
    -----
    RuntimeWarning
        If an integral does not converge. Its value is NaN.

    Examples
    --------
    The posterior means of a Bernoulli probability under the uniform prior are (sum + 1) / (n + 2):

    >>> import bvmbench as bb
    >>> bb.evaluate("bernoulli", "mean", n=8, sum=[0, 3, 8]).round(6)
    array([0.1, 0.4, 0.9])
    """
    options = model, metric, approx, theta0, prior, radius, level, interval, distribution, tolerance
    can_cache = _CACHEABLE_TYPES.issuperset(map(type, options)) and not is_file_reference(approx)
    resolved_metric, request = (_parse_cached_request if can_cache else _parse_request)(*options)
    config = request.config
    try:
        sizes, statistics, shape = parse_statistics(config.model, n, {"sum": sum, "max": max})
        values = np.empty(len(statistics))
    except MemoryError:
        option = config.model.statistic
        problem = f"n and {option} broadcast to more data sets than fit in memory"
        raise InputError(option, None, f"{problem}; evaluate them in batches") from None
    _check_user_approximation(request, sizes, statistics)

    def run_job(job: _Job) -> int:
        """Store the values of `job`, and return how many did not converge."""
        indices, compute_estimate = job
        estimate = compute_estimate(statistics[indices])
        values[indices] = resolved_metric.extract_value(estimate.columns, request.target)
        return estimate.status.tobytes().count(Status.UNCONVERGED)

    if threads is None and len(statistics) < _MIN_PARALLEL_COUNT:
        failure_counts = [run_job((slice(None), partial(evaluate_request, request, sizes)))]
    else:
        backend = Backend(parse_thread_count(threads))
        request = replace(request, config=replace(config, backend=backend))
        jobs = list(_generate_jobs(request, sizes, statistics))
        failure_counts = backend.map_parallel(run_job, jobs)
    if any(failure_counts):
        message = f"{metric} did not converge for {np.sum(failure_counts)} data sets, which are NaN"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return values.reshape(shape)[()]
