"""Claims about the dependence on the dimension, and about corrections to a Gaussian."""

import math

import numpy as np

import bvmbench as bb

from ..core.typing import Row
from ..results.serialization import as_float
from .context import ClaimContext, extract_curves, get_sizes
from .registry import register_claim
from .skewed_limit import CUSHINGS_FORMULA

# From independent NumPy programs. By p, for equal counts: the TV of laplace over ε, and of
# skew-symmetric over ε². By (p, n), for logit: the TV of laplace and of skew-modal.
_MULTINOMIAL_RATIOS = {8: (0.240, 0.191), 32: (0.295, 0.159), 128: (0.317, 0.156)}
_LOGIT_TV = {(30, 10_000): (0.046, 0.0061), (100, 20_000): (0.108, 0.023)}
_LOGIT_TV[200, 80_000] = (0.107, 0.020)
_CATEGORY_COUNT = 10**6
_LAPLACE_LIMIT = 1 / math.sqrt(3 * math.pi)  # of TV/ε


def _check_multinomial(context: ClaimContext) -> None:
    names = ("laplace", "skew-symmetric")
    approx = list(map(context.get_subject, names))
    for p, ratios in _MULTINOMIAL_RATIOS.items():
        counts, epsilon = [_CATEGORY_COUNT] * (p + 1), p / math.sqrt(_CATEGORY_COUNT * (p + 1))
        for power, (name, subject) in enumerate(zip(names, approx, strict=True), 1):
            fit = bb.compare(
                "multinomial", sum=counts, approx=subject, metric="tv", marginal="joint"
            )
            ratio, expected = as_float(fit.rows[0]["value"]) / epsilon**power, ratios[power - 1]
            label = f"multinomial, p = {p}: TV of {name} over eps^{power}"
            context.check_close(label, expected, ratio, 0.03 * expected)
    dims = [16, 32, 64, 128]
    grid = context.run_study("multinomial", approx=approx, dim=dims, n="1e5:1e7:3", replicates=3)
    for power, (name, row) in enumerate(zip(names, grid.scaling, strict=False), 1):
        context.check_close(f"{name}: slope in p", power, row["dim_slope"], 0.08)
        context.check_close(f"{name}: slope in n", -power / 2, row["slope"], 0.02)
    result = context.run_study("multinomial", approx=approx[0], dim=dims, n="2*p**2", replicates=4)
    label = "laplace along n = 2p^2: TV at p = 128, which does not vanish"
    context.check_close(label, _LAPLACE_LIMIT / 2**0.5, result.summary[-1]["mean"], 0.025)
    context.panels += [grid, result]


@register_claim(name="dimension")
def check_dimension_rates(context: ClaimContext) -> None:
    """With eps = p/sqrt(n), TV is of order eps for laplace and eps^2 for its skewed versions. So
    laplace does not converge along n = 2p^2."""
    _check_multinomial(context)
    names = ("laplace", "skew-modal")
    approx = list(map(context.get_subject, names))
    for (p, n), values in _LOGIT_TV.items():
        result = context.run_study("logit", approx=approx, dim=p, n=n, replicates=2)
        for name, expected, row in zip(names, values, result.summary, strict=False):
            label = f"logit, p = {p}, n = {n:,}: TV of {name}"
            context.check_close(label, expected, row["mean"], 0.08 * expected)


@register_claim(name="variational-mean")
def check_variational_mean(context: ClaimContext) -> None:
    """The mean of variational is closer to the posterior's than that of laplace, by a factor of
    order 1/n."""
    approx = [context.get_subject("laplace"), context.get_subject("variational")]
    ratios = {}
    for model, dim in (("logit", 3), ("probit", 2)):
        options = {"metric": "mean-error", "n": "300:3e4:5", "replicates": 24, "dim": dim}
        result = context.run_study(model, approx=approx, **options)
        n, errors, label = get_sizes(result), extract_curves(result), f"{model}, p = {dim}"
        context.check_close(f"{label}, laplace: slope", -0.5, result.slopes[0]["slope"], 0.05)
        context.check_close(f"{label}, variational: slope", -1.5, result.slopes[-1]["slope"], 0.08)
        ratios[label] = ratio = errors[-1] / errors[0]
        context.check_upper_bound(f"{label}: largest ratio times n", 3.0, (n * ratio).max())
        context.panels.append(result)
    context.add_panel(n, ratios, {"$1/n$": 1 / n}, yscale="log", ylabel="variational over laplace")


def _check_improvement(context: ClaimContext, label: str, base: Row, skewed: Row) -> None:
    margin = 2 * math.hypot(as_float(base["error"]), as_float(skewed["error"]))
    context.check_upper_bound(label, as_float(base["value"]) + margin, skewed["value"])


@register_claim(name="skew-improves")
def check_skewing_improves(context: ClaimContext) -> None:
    """skew-symmetric(BASE) is never farther from the posterior in TV than its Gaussian base."""
    rng, sizes = np.random.default_rng(0), np.array([25, 50, 100, 200, 400, 800])
    x = rng.standard_normal((2, sizes[-1]))
    y = rng.random(sizes[-1]) * (1 + np.exp(-0.5 - x[0] + x[1])) < 1
    cases = {"Cushing's probit": ("probit", bb.cushings(), CUSHINGS_FORMULA)}
    for n in sizes:
        data = {"y": y[:n].astype(int), "a": x[0, :n], "b": x[1, :n]}
        cases[f"logit, n = {n}"] = "logit", data, "y ~ a + b"
    options: Row = {"prior": "normal(0,5)", "metric": "tv", "marginal": "joint", "tolerance": 0.01}
    ratios: dict[str, list[float]] = {}
    for base in ("laplace", "ep", "variational", "mean-field"):
        subject = context.substitutes.get("skew-symmetric", f"skew-symmetric({base})")
        for label, (model, data, formula) in cases.items():
            rows = bb.compare(model, data, formula=formula, approx=[base, subject], **options).rows
            _check_improvement(context, f"{label}: TV of skewed {base}", rows[0], rows[-1])
            ratio = as_float(rows[-1]["value"]) / as_float(rows[0]["value"])
            ratios.setdefault(base, []).append(ratio)
    measured = {base: np.array(values[1:]) for base, values in ratios.items()}
    axes: Row = {"yscale": "log", "ylabel": "TV over that of the base", "xticks": sizes}
    axes["xticklabels"] = list(map(str, sizes))
    context.add_panel(sizes, measured, {"bound": 1.0}, title="logit, $p$ = 3", **axes)
