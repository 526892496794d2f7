"""Seeded random data sets, and their comparison with the oracle at the documented tolerances."""

import math

import numpy as np

import bvmbench as bb

from . import oracle

REGULAR_MODELS = ("gaussian", "bernoulli", "poisson", "exponential")
APPROXIMATIONS = (
    "bvm",
    "wald",
    "laplace",
    "skew-bvm",
    "skew-modal",
    "skew-symmetric",
    "skew-quartic",
)


def draw_log_uniform(rng, low, high):
    return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.4g}")


def draw_prior(rng, model, theta0, conjugate):
    unit = max(abs(theta0), 0.01)
    shapes = [draw_log_uniform(rng, 0.4, 40) for _ in range(2)]
    center, scale = theta0 + unit * rng.normal() * 2, unit * draw_log_uniform(rng, 0.02, 20)
    low = theta0 * rng.uniform(0, 1.2) if theta0 > 0 else 2 * theta0
    priors = {
        "normal": f"normal({center:.4g},{scale:.4g})",
        "beta": f"beta({shapes[0]},{shapes[1]})",
        "gamma": f"gamma({shapes[0]},{1 / scale:.4g})",
        "exponential": f"exponential({1 / scale:.4g})",
        "uniform": f"uniform({min(low, 0.9):.4g},{min(low, 0.9) + 2 * unit:.4g})",
        "student-t": f"student-t({draw_log_uniform(rng, 1, 30)},{center:.4g},{scale / 5:.4g})",
        "flat": "flat",
        "jeffreys": "jeffreys",
    }
    conjugate_family = {"gaussian": "normal", "bernoulli": "beta"}.get(model, "gamma")
    return priors[conjugate_family if conjugate else rng.choice(list(priors))]


def draw_case(seed, conjugate, models=REGULAR_MODELS):
    """Return the keywords of a random data set. Half have n ≤ 50, where integration is hardest."""
    rng = np.random.default_rng(seed)
    model = models[seed % len(models)]
    n = round(
        draw_log_uniform(rng, 1, 50) if rng.random() < 0.5 else draw_log_uniform(rng, 50, 1e9)
    )
    theta0 = draw_log_uniform(rng, 0.01, 50)
    if model == "gaussian":
        theta0 *= int(rng.choice([-1, 1, 1]))
    elif model == "bernoulli":
        theta0 = round(1 / (1 + math.exp(2.5 * rng.normal())), 6)
    statistic = {
        "gaussian": lambda: rng.normal(n * theta0, math.sqrt(n)),
        "bernoulli": lambda: rng.binomial(n, theta0),
        "poisson": lambda: rng.poisson(n * theta0),
        "exponential": lambda: rng.gamma(n, 1 / theta0),
        "uniform": lambda: theta0 * rng.random() ** (1 / n),
    }[model]()
    prior = draw_prior(rng, model, theta0, conjugate)
    return {"model": model, "prior": prior, "theta0": theta0, "n": n, "statistic": float(statistic)}


def evaluate_case(case, metric, approx, **options):
    keywords = {**case, "max" if case["model"] == "uniform" else "sum": case["statistic"]}
    del keywords["statistic"]
    return bb.evaluate(metric=metric, approx=approx, **keywords, **options)


def compute_expected_values(case, approx, level, radius):
    """Return the oracle's value and the documented tolerance of each metric."""
    exact = oracle.Case(**case)
    density = exact.build_approximation(approx)
    if density is None:
        return {"tv": (math.nan, 0), "lower": (math.nan, 0)}
    (lower, upper), (mean, variance) = density.compute_bounds(level), density.compute_moments()
    deviation = oracle.mp.sqrt(variance)
    log_tail = density.compute_log_tail(exact.theta0, radius)
    contraction = density.compute_contraction(exact.theta0, level)
    gap = abs(mean - exact.mle)
    expected = {
        "log-tail": (log_tail, 1e-8 * abs(log_tail) + 1e-9),
        "lower": (lower, 1e-8 * (upper - lower) + 4 * math.ulp(lower)),
        "upper": (upper, 1e-8 * (upper - lower) + 4 * math.ulp(upper)),
        "width": (upper - lower, 1e-8 * (upper - lower)),
        "contraction": (contraction, 1e-8 * contraction),
        "mean": (mean, 1e-8 * deviation + 4 * math.ulp(mean)),
        "variance": (variance, 1e-8 * variance),
        "mean-gap": (gap, 1e-6 * gap + 1e-15 * max(deviation, 1)),
    }
    if approx != "posterior":
        distances = oracle.compute_distances(exact.posterior, density)
        posterior_bounds = exact.posterior.compute_bounds(level)
        distances["bound-error"] = (
            2
            * max(abs(posterior_bounds[0] - lower), abs(posterior_bounds[1] - upper))
            / (upper - lower)
        )
        expected |= {metric: (value, 1e-6 * value + 1e-15) for metric, value in distances.items()}
    return {
        metric: (float(value), float(tolerance)) for metric, (value, tolerance) in expected.items()
    }


def find_mismatches(case, approx, level=0.95, radius=None):
    """Return the metrics of `approx` that differ from the oracle by more than their tolerance."""
    if radius is None:
        radius = float(f"{3 * max(abs(case['theta0']), 0.1) / case['n'] ** 0.4:.3g}")
    mismatches = {}
    for metric, (value, tolerance) in compute_expected_values(case, approx, level, radius).items():
        actual = evaluate_case(case, metric, approx, level=level, radius=radius)
        is_equal = actual == value or (math.isnan(actual) and math.isnan(value))
        if not (is_equal or abs(actual - value) <= tolerance < math.inf):
            mismatches[metric] = {"actual": float(actual), "oracle": value, "tolerance": tolerance}
    return mismatches
