"""The benchmark case of each feature, by name. Cases are built on demand, as they import JAX."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import bvmbench as bb

from .baselines import one_parameter as univariate
from .baselines import several_parameters as multivariate
from .baselines.backends import BACKENDS, with_numpy
from .timing import BenchmarkCase, Implementation

SIZES = [round(10 ** (k / 3)) for k in range(3, 19)]
DEFAULT_APPROXIMATIONS = ("bvm", "skew-bvm", "skew-modal")


def build_distance_case(
    metric: str, target: float, count: int = 100_000, n: int = 1000
) -> BenchmarkCase:
    sums = univariate.draw_data("exponential", n, count)
    grid = partial(
        univariate.integrate_on_grid, model="exponential", approx=("skew-bvm",), metric=metric
    )
    quad = partial(univariate.integrate_with_quad, sums[:5], n, "exponential", "skew-bvm", metric)
    subset = sums[:20_000]
    baselines = {
        name: Implementation(partial(backend(grid), subset, n), len(subset) / count)
        for name, backend in BACKENDS.items()
    }
    product = partial(bb.evaluate, "exponential", metric, "skew-bvm", n=n, sum=sums)
    if n < 100:  # which `integrate_with_quad` does not cover
        return BenchmarkCase(Implementation(product), baselines, target)
    return BenchmarkCase(
        Implementation(product),
        {**baselines, "SciPy quad": Implementation(quad, 5 / count)},
        target,
        quad,
    )


def _run_baseline_study(measure: Callable[..., Any], model: str, replicates: int) -> None:
    for n in SIZES:
        values = measure(univariate.draw_data(model, n, replicates), n)
        np.nanmean(values, axis=0), np.nanstd(values, axis=0)
        np.nanquantile(values, [0.05, 0.5, 0.95], axis=0)


def build_study_case(model: str, replicates: int, target: float) -> BenchmarkCase:
    grid = partial(univariate.integrate_on_grid, model=model, approx=DEFAULT_APPROXIMATIONS)
    baselines = {
        name: Implementation(
            partial(_run_baseline_study, backend(grid), model, 4000), 4000 / replicates
        )
        for name, backend in BACKENDS.items()
    }
    return BenchmarkCase(
        Implementation(partial(bb.rates, model, replicates=replicates)), baselines, target
    )


def build_summary_case(
    model: str, metric: str, target: float, reuses_quantile: bool = True
) -> BenchmarkCase:
    ufuncs = partial(
        univariate.summarize_with_ufuncs,
        model=model,
        metric=metric,
        reuses_quantile=reuses_quantile,
    )
    study = partial(_run_baseline_study, with_numpy(ufuncs, rows=12_500), model, 100_000)
    name = (
        "SciPy ufuncs" if not reuses_quantile or metric == "tail" else "SciPy, one shared quantile"
    )
    return BenchmarkCase(
        Implementation(partial(bb.rates, model, metric=metric)),
        {name: Implementation(study)},
        target,
    )


def build_relative_case(target: float, **options: Any) -> BenchmarkCase:
    """One kind of study beside the default one; a target of 1/4 allows four times its cost."""
    default = {"default study": Implementation(partial(bb.rates, "exponential"))}
    return BenchmarkCase(
        Implementation(partial(bb.rates, "exponential", **options)), default, target
    )


def _replay_first_replicates(model: Any, n: int, count: int) -> list[Any]:
    result = bb.rates(model, approx="skew-modal", n=n, replicates=count)
    return [bb.replay(result, n, k, model=model) for k in range(count)]


def build_multivariate_case(
    name: str, n: int, replicates: int, fraction: float, target: float
) -> BenchmarkCase:
    """TV to skew-modal, including the simulation of the data."""
    model = WEIBULL if name == "weibull" else name
    baseline = multivariate.MODELS[name]
    first = _replay_first_replicates(model, n, 2 if n > 1e4 else 8)
    data = np.array([baseline.to_columns(item.data[0]["data"]) for item in first])

    def bind_nodes(backend: Any, nodes: int) -> Any:
        rows = max(1, baseline.value_batch_size // (nodes * baseline.count_rows(n)))
        return backend(partial(multivariate.compute_tv, model=baseline, nodes=nodes), rows)

    def build_implementation(run: Any) -> Implementation:
        count = round(replicates * fraction)
        return Implementation(
            lambda: run(baseline.draw_on_threads(n, count)), fraction, partial(run, data)
        )

    backends = {"JAX": BACKENDS["JAX"]} if name == "weibull" else BACKENDS
    baselines = {
        label: build_implementation(bind_nodes(backend, baseline.nodes))
        for label, backend in backends.items()
    }
    study = partial(bb.rates, model, approx="skew-modal", n=n, replicates=replicates)
    product = Implementation(
        study, compute_values=lambda: [item.rows[0]["value"] for item in first]
    )
    reference = partial(bind_nodes(BACKENDS["JAX"], 1 << (14 if n > 1e4 else 17)), data)
    return BenchmarkCase(product, baselines, target, reference)


@bb.approximation
def build_user_laplace(posterior: Any) -> Any:
    return bb.Gaussian(posterior.mode, posterior.covariance)


def build_user_gaussian_case(model: str, **options: Any) -> BenchmarkCase:
    product, built_in = (
        Implementation(partial(bb.rates, model, approx=item, **options))
        for item in (build_user_laplace, "laplace")
    )
    return BenchmarkCase(product, {"laplace": built_in}, 1 / 1.5)


WEIBULL = f"{Path(__file__).parents[1]}/examples/weibull.py:weibull"
BOUNDS = "lower,upper,coverage"
OTHER_DISTANCES = ("hellinger", "kl", "kolmogorov", "wasserstein")
CASES: dict[str, Callable[[], BenchmarkCase]] = {
    "tv, evaluate": partial(build_distance_case, "tv", 20),
    "tv, evaluate, 500 sums": partial(build_distance_case, "tv", 2, count=500),
    "tv, evaluate, n = 10": partial(build_distance_case, "tv", 2, n=10),
    **{f"{name}, evaluate": partial(build_distance_case, name, 2) for name in OTHER_DISTANCES},
    "default study": partial(build_study_case, "exponential", 100_000, 15),
    **{
        f"{name} study, 1e6": partial(build_study_case, name, 10**6, 100)
        for name in ("bernoulli", "poisson")
    },
    **{
        f"bounds, {name}": partial(build_summary_case, name, BOUNDS, 10, False)
        for name in univariate.THETA0
    },
    **{
        f"bounds, {name}, at best": partial(build_summary_case, name, BOUNDS, 2)
        for name in ("gaussian", "exponential")
    },
    **{f"tail, {name}": partial(build_summary_case, name, "tail", 2) for name in univariate.THETA0},
    "probit, n = 1e3": partial(build_multivariate_case, "probit", 1000, 4000, 0.01, 50),
    "probit, n = 1e5": partial(build_multivariate_case, "probit", 100_000, 200, 0.01, 200),
    "gamma, n = 100": partial(build_multivariate_case, "gamma", 100, 20_000, 0.25, 5),
    "weibull, n = 1e4": partial(build_multivariate_case, "weibull", 10_000, 1000, 0.04, 10),
    "own Gaussian, exponential": partial(build_user_gaussian_case, "exponential"),
    "own Gaussian, probit": partial(build_user_gaussian_case, "probit", n=1000, replicates=2000),
    "exact study": partial(build_relative_case, 10, replicates="exact"),
    "student-t prior": partial(build_relative_case, 1 / 4, prior="student-t(3,1,1)"),
    **{
        f"{name} study": partial(build_relative_case, 1 / 4, metric=name)
        for name in OTHER_DISTANCES
    },
}
