"""Checks a GPU against the CPU, and times it beside JAX: python -m benchmarks.gpu_check

With NUMBA_ENABLE_CUDASIM=1 it checks a few replicates in the simulator, and times nothing.
"""

import os
import sys
from functools import partial

import numpy as np

import bvmbench as bb
from bvmbench.backends import BACKENDS
from bvmbench.kernels.glm import LOGIT, POISSON, PROBIT
from bvmbench.likelihoods.glm import GLMLikelihood

from .timing import measure_min_time

IS_SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
SMALL = {"replicates": 2} if IS_SIMULATED else {"replicates": 2000}
STUDIES = {
    "exponential": {"metric": "tv,kl,width", "approx": "skew-bvm", "n": 1000},
    "bernoulli": {"metric": "log-tail,variance", "prior": "student-t(3,0.5,0.2)", "n": 40},
    "logit": {"dim": 1, "approx": "skew-modal", "n": 20},
}


def _compute_means(model: str, device: str) -> list[float]:
    return [
        row["mean"] for row in bb.rates(model, device=device, **SMALL, **STUDIES[model]).summary
    ]


def _compute_regression_sums(link: int, device: str) -> np.ndarray:
    rng = np.random.default_rng(link)
    data = rng.normal(size=(3, 4, 37 if IS_SIMULATED else 5001))
    rows = np.array([2, 0])
    data[:, 3] = data[:, 3] > 0
    likelihood, theta = (
        GLMLikelihood(data, link, backend=BACKENDS[device]),
        rng.normal(size=(2, 3, 5)),
    )
    series, leverage = likelihood.compute_taylor_series(
        theta[:, :, 0], rows, 4, rng.normal(size=(2, 3, 3))
    )
    return np.concatenate(
        [series.ravel(), leverage, likelihood.evaluate_log_density(theta, rows).ravel()]
    )


def measure_device_gaps() -> dict[str, float]:
    """The largest relative gap between the devices, in each check."""
    pairs = {
        model: (_compute_means(model, "cuda"), _compute_means(model, "cpu")) for model in STUDIES
    }
    for link in (PROBIT, LOGIT, POISSON):
        pairs[f"sums of link {link}"] = (
            _compute_regression_sums(link, "cuda"),
            _compute_regression_sums(link, "cpu"),
        )
    return {name: float(abs(np.divide(*pair) - 1).max()) for name, pair in pairs.items()}


def compare_with_jax() -> None:
    import jax

    from .baselines import one_parameter as univariate
    from .baselines.backends import with_jax

    n, count = 1000, 10**6
    grid = with_jax(
        partial(univariate.integrate_on_grid, model="exponential", approx=("skew-bvm",)),
        rows=50_000,
    )
    product = measure_min_time(
        partial(bb.rates, "exponential", approx="skew-bvm", n=n, replicates=count, device="cuda")
    )[0]
    baseline = measure_min_time(lambda: grid(univariate.draw_data("exponential", n, count), n))[0]
    card = jax.devices()[0].device_kind
    print(f"TV: {product:.3g} s; JAX, {card}: {baseline:.3g} s; ratio {baseline / product:.3g}")


if __name__ == "__main__":
    BACKENDS["cuda"].check_available()
    gaps = measure_device_gaps()
    for name, gap in gaps.items():
        print(f"{name}: {gap:.1e}")
    if not IS_SIMULATED:
        compare_with_jax()
    sys.exit(0 if all(gap < 1e-7 for gap in gaps.values()) else "the GPU disagrees with the CPU")
