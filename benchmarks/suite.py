"""What asv tracks. Each `setup` runs its job once, so that compiling is never timed."""

import shlex
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

import bvmbench as bb
from bvmbench.approximations import APPROXIMATIONS
from bvmbench.metrics import METRICS
from bvmbench.models import MODELS
from bvmbench.parsing.priors import parse_prior

from .baselines import one_parameter as univariate
from .budgets import BUDGETS, CUSHINGS, run_python
from .cases import CASES, OTHER_DISTANCES, WEIBULL
from .timing import measure_case

SIZES = [30, 10_000]


class _Job:
    number, repeat, rounds, warmup_time = 1, (3, 10, 3.0), 1, 0.0
    build_job: Callable[..., Callable[[], Any]]

    def setup(self, *parameters: Any) -> None:
        self.run = self.build_job(*parameters)
        self.run()

    def time_run(self, *_: Any) -> None:
        self.run()


class Models(_Job):
    param_names: ClassVar = ["model", "n", "replicates"]
    params: ClassVar = [[*MODELS, "weibull"], SIZES, ["few", "many"]]

    def build_job(self, model: str, n: int, replicates: str) -> Callable[[], Any]:
        maximum = 500 if model == "weibull" or MODELS[model].dim > 1 else 1_000_000
        count = maximum if replicates == "many" else 20
        return partial(bb.rates, WEIBULL if model == "weibull" else model, n=n, replicates=count)

    def peakmem_run(self, *_: Any) -> None:
        self.run()


class Approximations(_Job):
    param_names: ClassVar = ["approx", "model", "n"]
    params: ClassVar = [list(APPROXIMATIONS), ["gaussian", "logit"], SIZES]

    def build_job(self, approx: str, model: str, n: int) -> Callable[[], Any]:
        if APPROXIMATIONS[approx].get_unsupported_reason(
            MODELS[model], parse_prior(MODELS[model], "normal(0,5)")
        ):
            raise NotImplementedError  # which asv reads as "does not apply"
        count = 100 if model == "logit" else 5000
        return partial(bb.rates, model, approx=approx, n=n, replicates=count)


class Metrics(_Job):
    param_names: ClassVar = ["metric", "model", "n"]
    params: ClassVar = [
        [name for name in METRICS if name not in ("log-ratio", "predictive-error")],
        ["exponential", "gamma"],
        SIZES,
    ]

    def build_job(self, metric: str, model: str, n: int) -> Callable[[], Any]:
        count = 100 if model == "gamma" else 100_000
        return partial(bb.rates, model, metric=metric, approx="skew-modal", n=n, replicates=count)


class Finite(_Job):
    param_names: ClassVar = ["metric", "replicates"]
    params: ClassVar = [["log-ratio", "log-tail"], [100_000, "exact"]]

    def build_job(self, metric: str, replicates: Any) -> Callable[[], Any]:
        candidates = ["poisson(3)", "poisson(4)", "poisson(2.5)"]
        return partial(
            bb.rates, "finite", distribution=candidates, metric=metric, replicates=replicates
        )


class Priors(_Job):
    param_names: ClassVar = ["prior", "replicates"]
    params: ClassVar = [
        ["jeffreys", "uniform(1,4)", "student-t(3,9,0.5)", "-theta**1.5"],
        [2000, "exact"],
    ]

    def build_job(self, prior: str, replicates: Any) -> Callable[[], Any]:
        return partial(bb.rates, "poisson", prior=prior, n="10:1e4", replicates=replicates)


class Dimensions(_Job):
    param_names: ClassVar = ["dim"]
    params: ClassVar = [[2, 5, 10, 30]]

    def build_job(self, dim: int) -> Callable[[], Any]:
        return partial(bb.rates, "probit", dim=dim, n=5000, replicates=8)


class Evaluate(_Job):
    param_names: ClassVar = ["count", "n"]
    params: ClassVar = [[1, 500, 1_000_000], [10, 10**9]]
    number, repeat = 5, (10, 100, 3.0)

    def build_job(self, count: int, n: int) -> Callable[[], Any]:
        sums = univariate.draw_data("exponential", n, count)
        return partial(bb.evaluate, "exponential", "tv", "skew-bvm", n=n, sum=sums)


class CommandLine(_Job):
    """In a new process, as a user waits for it."""

    COMMANDS: ClassVar = {
        "help": "--help",
        "tiny": "rates exponential --n 100,1000 --replicates 100",
        "main job": "rates exponential --out {out} --overwrite",
        "large": "rates bernoulli --metric tv,coverage --n 10:1e9 --replicates 1e6",
        "probit": "rates probit --n 100:1e4 --replicates 200",
        "compare": f'compare probit cushings.csv --prior normal(0,5) --formula "{CUSHINGS}"',
        "plot": "plot {out} --out {out}/figure.pdf",
        "report": "report {out} --out {out}/report.html",
    }
    param_names: ClassVar = ["command"]
    params: ClassVar = [list(COMMANDS)]

    def build_job(self, command: str) -> Callable[[], Any]:
        self.output_directory = tempfile.TemporaryDirectory()
        if command in ("plot", "report"):
            bb.rates("exponential", out=self.output_directory.name)
        words = [
            word.format(out=self.output_directory.name)
            for word in shlex.split(self.COMMANDS[command])
        ]
        return partial(run_python, "-m", "bvmbench", *words)


class Start:
    param_names: ClassVar = ["cache"]
    params: ClassVar = [["warm", "cold"]]
    repeat, rounds = 2, 1

    def timeraw_first_value(self, cache: str) -> tuple[str, str]:
        empty = "import os, tempfile; directory = tempfile.TemporaryDirectory()"
        empty += "\nos.environ['NUMBA_CACHE_DIR'] = directory.name"
        code = "import bvmbench as bb; bb.evaluate('poisson', 'tv', 'laplace', n=10, sum=31)"
        return code, empty * (cache == "cold")


class Errors:
    param_names: ClassVar = ["metric", "model"]
    params: ClassVar = [["tv", *OTHER_DISTANCES], ["exponential", "poisson", "bernoulli"]]
    unit = "relative error"

    def track_against_quad(self, metric: str, model: str) -> float:
        sums = univariate.draw_data(model, 1000, 5000)
        product = bb.evaluate(model, metric, "skew-modal", n=1000, sum=sums)[:3]
        return float(
            np.max(
                abs(
                    product
                    / univariate.integrate_with_quad(sums[:3], 1000, model, "skew-modal", metric)
                    - 1
                )
            )
        )


class Baselines:
    param_names: ClassVar = ["case"]
    params: ClassVar = [list(CASES)]
    unit = "fraction of the fastest baseline's time"  # asv takes lower for better

    def track_time(self, case: str) -> float:
        product, baselines = measure_case(CASES[case]())
        return product.seconds / min(measurement.seconds for measurement in baselines.values())


class Budgets:
    param_names: ClassVar = ["budget_name"]
    params: ClassVar = [list(BUDGETS)]
    unit = "fraction of the target"

    def track_cost(self, budget_name: str) -> float:
        measure_budget, minimum, maximum = BUDGETS[budget_name]
        return (
            minimum / measure_budget(1.0)
            if minimum
            else measure_budget(1.0) / (maximum if maximum < np.inf else 1.0)
        )
