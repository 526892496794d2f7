"""Claims about posterior consistency and contraction."""

import math
from functools import partial

import numpy as np
from scipy import special

import bvmbench as bb

from .context import CONJUGATE_MODELS, ClaimContext, extract_curves, get_sizes
from .registry import register_claim


@register_claim(name="conjugate-table")
def check_conjugate_moments(context: ClaimContext) -> None:
    """In the four conjugate models the posterior mean is within O(1/n) of the MLE, and the
    posterior variance falls like 1/n."""
    gaps, variances = {}, {}
    for model in CONJUGATE_MODELS:
        result = context.measure_posterior(model, metric="mean-gap,variance")
        for row in result.slopes:
            context.check_slope(f"{model}, {row['metric']}", -1.0, row)
        gaps[model], variances[model] = extract_curves(result)
    n = get_sizes(result)
    add_panel = partial(context.add_panel, n, theory={"$1/n$": 1 / n}, yscale="log")
    add_panel(gaps, ylabel="mean distance from the mean to the MLE")
    add_panel(variances, ylabel="mean posterior variance")


@register_claim(name="consistency")
def check_consistency(context: ClaimContext) -> None:
    """Gaussian: at a fixed radius e, the mean log-tail over n tends to -e^2/2."""
    measured, theory = {}, {}
    for radius in (0.25, 0.5, 1.0):
        result = context.measure_posterior("gaussian", metric="log-tail", radius=radius, n="10:1e8")
        limit, scaled = -(radius**2) / 2, extract_curves(result)[0] / get_sizes(result)
        label = f"e = {radius}: mean log-tail / n at n = 1e8"
        context.check_close(label, limit, scaled[-1], -limit / 1000)
        measured[rf"$\varepsilon$ = {radius}"], theory[rf"$-{radius:g}^2/2$"] = scaled, limit
    context.add_panel(get_sizes(result), measured, theory, ylabel="mean log-tail / $n$")


@register_claim(name="inconsistency")
def check_inconsistency(context: ClaimContext) -> None:
    """Gaussian with the prior uniform(0,1) and theta0 = 2: the tail at 1/2 is 1 for every n."""
    priors = ["uniform(0,1)", "uniform(0,3)"]
    options = {"metric": "tail", "theta0": 2, "prior": priors, "radius": 0.5, "n": "1:1e4"}
    result = context.measure_posterior("gaussian", **options)
    tails, verdicts = extract_curves(result), [row["verdict"] for row in result.slopes]
    context.check_close("minimum mean tail over n", 1.0, tails[0].min(), 1e-12)
    context.check_equal("verdict", "no-convergence", verdicts[0])
    context.check_equal("verdict if the prior covers theta0", "exponential", verdicts[1])
    ylabel = r"mean mass farther than ½ from $\theta_0$"
    context.add_panel(get_sizes(result), dict(zip(priors, tails, strict=True)), {}, ylabel=ylabel)


@register_claim(name="finite")
def check_finite_model(context: ClaimContext) -> None:
    """Among k distributions with largest Hellinger affinity r to the truth,
    P(largest likelihood ratio >= e) <= (k - 1) r^n / sqrt(e), and the mean of
    log(1 - posterior of the truth) over n tends to minus the minimum KL divergence."""
    from scipy import stats  # slow to import

    theta0, alternatives, threshold = 0.3, np.array([0.15, 0.5]), 0.1
    default_candidates = [f"bernoulli({theta})" for theta in (theta0, *alternatives)]
    candidates = context.substitutes.get("distribution", default_candidates)
    affinity = np.max(np.sqrt(theta0 * alternatives) + np.sqrt((1 - theta0) * (1 - alternatives)))
    n = np.array([10, 20, 50, 100, 200, 500, 1000, 2000])
    exact = np.empty(len(n))
    for index, size in enumerate(n):
        sums = np.arange(size + 1)
        log_ratios = bb.evaluate("finite", "log-ratio", n=size, sum=sums, distribution=candidates)
        exact[index] = stats.binom.pmf(sums[log_ratios >= math.log(threshold)], size, theta0).sum()
    bound = len(alternatives) * affinity**n / math.sqrt(threshold)
    context.check_upper_bound("largest probability / bound, e = 0.1", 1.0, np.max(exact / bound))
    theory = {r"$(k-1)\,r^n/\sqrt{\varepsilon}$": bound}
    ylabel = r"P(largest likelihood ratio $\geq\varepsilon$)"
    context.add_panel(n, {"exact": exact}, theory, xscale="linear", yscale="log", ylabel=ylabel)

    min_kl = min(stats.entropy([theta0, 1 - theta0], [theta, 1 - theta]) for theta in alternatives)
    result = context.run_study("finite", metric="log-tail", distribution=candidates, n="10:1e6")
    n = get_sizes(result)
    scaled = extract_curves(result)[0] / n
    context.check_close("mean log-tail / n at n = 1e6", -min_kl, scaled[-1], min_kl / 1000)
    context.add_panel(n, {"exact": scaled}, {"$-$min KL": -min_kl}, ylabel="mean log-tail / $n$")


@register_claim(name="contraction")
def check_contraction(context: ClaimContext) -> None:
    """Gaussian: the mass between m/sqrt(n) and M/sqrt(n) tends to 1 as m falls to 0 and M grows,
    like 2 Phi(M/sqrt 2) - 2 Phi(m/sqrt 2). With M fixed, the tail tends to 2 Phi(-M/sqrt 2)."""
    measured, theory = {}, {}
    for name, growth in ("log(n)", np.log), ("log(log(n))", lambda n: np.log(np.log(n))):
        radii = [f"{name}/sqrt(n)", f"1/({name}*sqrt(n))"]
        result = context.measure_posterior("gaussian", metric="ball", radius=radii, n="100:1e9")
        n, mass = get_sizes(result), np.subtract(*extract_curves(result))
        expected = special.erf(growth(n) / 2) - special.erf(0.5 / growth(n))
        context.check_close(f"M = 1/m = {name}: mass at n = 1e9", expected[-1], mass[-1], 1e-4)
        context.check_close(f"M = {name}: limit of the ball", 1.0, result.slopes[0]["limit"], 0.0)
        measured[f"$M = 1/m$ = {name}"], theory[f"limit for {name}"] = mass, expected
    ylabel = r"mean mass between $m/\sqrt{n}$ and $M/\sqrt{n}$"
    context.add_panel(n, measured, theory, ylabel=ylabel)

    result = context.measure_posterior("gaussian", metric="tail", radius="2/sqrt(n)", n="10:1e9")
    limit = math.erfc(1)
    context.check_close("M = 2: limit of the tail", limit, result.slopes[0]["limit"], 1e-4)
    measured, theory = {"$M = 2$": extract_curves(result)[0]}, {r"$2\Phi(-M/\sqrt{2})$": limit}
    context.add_panel(get_sizes(result), measured, theory, ylabel=r"mean mass beyond $M/\sqrt{n}$")


@register_claim(name="uniform-tv")
def check_uniform_tv(context: ClaimContext) -> None:
    """The total variation distance between U[0, 1] and U[0, 1 + 1/n] is 1/(n + 1)."""
    n = 10.0 ** np.arange(7)
    metric = context.substitutes.get("distance", "tv")
    tv = np.array([bb.distance(metric, "uniform(0,1)", f"uniform(0,{1 + 1 / size})") for size in n])
    for size, value in zip(n[::2], tv[::2], strict=True):
        context.check_close(f"n = {size:g}", 1 / (size + 1), value, 1e-6 / (size + 1))
    theory, ylabel = {"$1/(n+1)$": 1 / (n + 1)}, "total variation distance"
    context.add_panel(n, {"integrated": tv}, theory, yscale="log", ylabel=ylabel)


@register_claim(name="tests")
def check_test_errors(context: ClaimContext) -> None:
    """Gaussian: both errors of the test |mean - theta0| >= e/2 vanish."""
    n, separation = np.unique(np.geomspace(1, 1000, 20).round()), 0.5
    # The flat-prior posterior at a sample mean of theta is the sampling distribution under theta.
    evaluate = partial(bb.evaluate, "gaussian", n=n, theta0=0, prior="flat", radius=separation / 2)
    errors = {
        "first kind": evaluate("tail", context.get_subject("posterior"), sum=0 * n),
        "second kind": evaluate("ball", context.get_subject("posterior"), sum=separation * n),
    }
    bound = np.exp(-n * separation**2 / 8)
    for kind, error in errors.items():
        label = f"{kind}: largest error over exp(-n e^2/8)"
        context.check_upper_bound(label, 1.0, np.max(error / bound))
        context.check_upper_bound(f"{kind}: error at n = 1000, e = 0.5", 1e-12, error[-1])
    theory, ylabel = {r"$\exp(-n\varepsilon^2/8)$": bound}, "probability of error"
    context.add_panel(n, errors, theory, xscale="linear", yscale="log", ylabel=ylabel)
