"""`rates`: parse the options of a study, run it, and return a `StudyResult`."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError
from ..core.typing import StrPath
from ..numerics.blas import limit_blas_threads
from ..parsing.study import StudyOptions, parse_study
from ..parsing.values import parse_thread_count
from ..study.checkpointing import run_with_checkpoints
from ..study.config import StudyConfig
from ..study.execution import run_in_memory
from ..study.executor import ExecutorFactory, ThreadExecutor
from ..study.memory import limit_thread_count
from ..study.task_runner import TaskRunner
from ..study.validation import validate_study
from . import option_types as types
from .option_types import MetricOption, Number, OneOrMany
from .study_result import StudyResult, render_study_figures

if TYPE_CHECKING:
    from distributed import Client


@limit_blas_threads()
def rates(
    model: types.ModelOption,
    *,
    metric: OneOrMany[MetricOption] | None = None,
    approx: OneOrMany[types.ApproximationOption] | None = None,
    marginal: OneOrMany[str | tuple[str, ...]] | None = None,
    n: OneOrMany[Number] | None = None,
    replicates: Number | None = None,
    theta0: OneOrMany[types.ThetaOption] | None = None,
    prior: OneOrMany[types.PriorOption] | None = None,
    radius: OneOrMany[Number] | None = None,
    level: OneOrMany[Number] | None = None,
    dim: OneOrMany[Number] | None = None,
    truth: OneOrMany[types.TruthOption] | None = None,
    interval: str = "equal-tails",
    distribution: OneOrMany[types.DistributionOption] | None = None,
    tolerance: Number | None = None,
    seed: int | str = 0,
    match: str | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    client: "Client | None" = None,
    device: str = "cpu",
    progress: bool = False,
    out: StrPath | None = None,
    overwrite: bool = False,
    keep_values: bool = False,
) -> StudyResult:
    """Measure the mean of metrics over a grid of sample sizes, and fit their log-log slopes.

    A list for `theta0`, `prior`, `radius`, `level`, `dim` or `truth` is a sweep, and the sweeps are
    crossed; a single vector is a tuple. Each combination with a metric, an approximation and a
    marginal is one curve. `bvmbench list` prints the valid names.

    Parameters
    ----------
    model : str or Model
        A listed name, "FILE.py:NAME", or a user's model.
    metric : str, Metric or list of them, optional
        Names, which may be comma-separated. The default is the model's, usually "tv".
    approx : str, Approximation or list of them, optional
        Names, "FILE.py:NAME", or functions decorated with `approximation`. The default for a
        distance is "bvm,skew-bvm,skew-modal". Other metrics also cover the exact posterior.
    marginal : str, tuple of str or list of them, optional
        A parameter, a group such as "a,b", "all", "joint", or "all-mean" or "all-max" for the mean
        or maximum over the parameters. By default a one-dimensional metric is measured for each
        parameter ("all-mean" if p > 30 or `n` depends on p), and others for the joint distribution.
    n : int, str or list, optional
        Sample sizes: numbers, "100,1000", "LOW:HIGH" (three sizes a decade) or "LOW:HIGH:COUNT".
        An expression in p, such as "2*p**2", gives one size for each `dim`, and one curve along
        the dimensions. The default depends on the model.
    replicates : int or "exact", optional
        Data sets at each size. "exact" integrates over the distribution of the sufficient statistic
        instead, with no Monte Carlo error. The default depends on the model.
    theta0 : float, tuple of float or list of them, optional
        The true parameter, of length p. Must be omitted with `truth`.
    prior : str, dict, SciPy distribution or list of them, optional
        A family such as "gamma(2,1)", a dict of those by parameter, or a log-density expression.
    radius : float, str or list of them, default "sqrt(log(n)/n)"
        The radius of the tail metrics, as a number or an expression in n.
    level : float or list of float, default 0.95
        The probability of credible intervals and of the contraction radius.
    dim : int or list of int, optional
        The number of parameters p of a regression. The default is the length of `theta0`, or 3.
    truth : str, callable, SciPy distribution or list of them, optional
        The distribution of the data under misspecification: a family such as "gamma(4,8)",
        "FILE.py:NAME", or a function ``simulate(rng, n)``.
    interval : {"equal-tails", "highest-density"}
        The kind of credible interval.
    distribution : list of str, optional
        The candidates of the model "finite", such as "poisson(3)".
    tolerance : float, optional
        The relative error of integrals with no closed form, from 1e-9 to 0.1. The default is 1e-5
        for p = 1, 0.01 up to p = 3, and 0.02 above.
    seed : int, default 0
        The seed of all random streams. Results do not depend on `threads` or on the cluster.
    match : str, optional
        One of `approx`. Adds the table `equivalence`: the n at which each other approximation
        reaches the error of this one.
    threads : int, optional
        The number of local threads. The default is every available core.
    scheduler : str, optional
        The address of a Dask scheduler to run on, instead of `threads`.
    client : distributed.Client, optional
        A Dask client to run on, instead of `threads` or `scheduler`. It is not closed.
    device : {"cpu", "cuda"}
        Where the kernels run.
    progress : bool, default False
        Whether to show a progress bar on standard error.
    out : str or path-like, optional
        The output directory for checkpoints, tables and figures. The same call resumes the run
        stored there, and a call with more replicates, sizes or curves extends it.
    overwrite : bool, default False
        Whether to replace a different study in `out`, once the new one is complete.
    keep_values : bool, default False
        Whether to store the value of every replicate in `out`.

    Returns
    -------
    StudyResult
        `summary` has a row for each curve and sample size, and `slopes` a row for each curve.
        For a grid of `dim` and `n`, `scaling` has the exponents in both.

    Raises
    ------
    InputError
        If an option is invalid, or if `out` holds a study that this call does not extend.

    Examples
    --------
    >>> import bvmbench as bb
    >>> result = bb.rates("exponential", approx="bvm,skew-modal", n="100:1e5", replicates=2000)
    >>> [(row["approx"], round(row["slope"], 1)) for row in result.slopes]
    [('bvm', -0.5), ('skew-modal', -1.0)]
    """
    options = StudyOptions(
        model=model,
        metric=metric,
        approx=approx,
        marginal=marginal,
        n=n,
        replicates=replicates,
        theta0=theta0,
        prior=prior,
        radius=radius,
        level=level,
        dim=dim,
        truth=truth,
        interval=interval,
        distribution=distribution,
        tolerance=tolerance,
        seed=seed,
        match=match,
        device=device,
        keep_values=keep_values,
    )
    study = parse_study(options)
    runner = TaskRunner(study)
    create_executor = _select_executor(study, threads, scheduler, client)
    if keep_values and (out is None or study.replicates is None):
        problem = "requires an output directory and an integer replicates"
        received = f"got out={out}, replicates={study.replicates or 'exact'}"
        raise InputError("keep_values", None, f"{problem}; {received}")
    validate_study(study)
    if out is None:
        record = run_in_memory(runner, create_executor, progress)
    else:
        record = run_with_checkpoints(
            runner, create_executor, progress, out, overwrite, render_study_figures
        )
    tables = record.summary, record.slopes, record.state, record.equivalence
    return StudyResult(record.study, *tables, None if out is None else Path(out), record.scaling)


def _select_executor(
    study: StudyConfig, threads: int | None, scheduler: str | None, client: "Client | None"
) -> ExecutorFactory:
    thread_count = parse_thread_count(threads)
    if scheduler is None and client is None:
        study.backend.check_available()
        return partial(ThreadExecutor, thread_count=limit_thread_count(study, thread_count))
    if threads is not None or (scheduler is not None and client is not None):
        raise InputError("scheduler", scheduler, "set only one of scheduler, client and threads")
    if not find_spec("distributed"):
        raise InputError("scheduler", scheduler, "Dask is not installed; install bvmbench[dask]")
    from ..study.dask_executor import DaskExecutor

    return partial(DaskExecutor, address=scheduler, client=client)
