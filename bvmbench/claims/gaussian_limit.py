"""Claims about the Bernstein–von Mises limit, credible intervals and empirical Bayes."""

import math
from functools import partial

import numpy as np

import bvmbench as bb

from ..core.typing import Array
from .context import CONJUGATE_MODELS, ClaimContext, extract_curves, get_sizes
from .registry import register_claim

# 1/I(θ₀) at each model's default θ₀.
_INVERSE_INFORMATION = {"gaussian": 1.0, "bernoulli": 0.3 * 0.7, "poisson": 3.0, "exponential": 4.0}


@register_claim(name="laplace-binomial")
def check_binomial_example(context: ClaimContext) -> None:
    """With 10 successes in 35 and theta0 = 0.3, Beta(11, 26) is at TV 0.048744 from its limit."""
    approx = context.get_subject("bvm")
    comparison = bb.compare("bernoulli", n=35, sum=10, theta0=0.3, metric="tv", approx=approx)
    context.check_close("total variation distance", 0.048744, comparison.rows[0]["value"], 5e-7)
    context.panels.append(comparison)


@register_claim(name="bvm")
def check_bvm_rate(context: ClaimContext) -> None:
    """TV to the Gaussian limit has slope -1/2 in the four conjugate models."""
    for model in CONJUGATE_MODELS:
        result = context.run_study(model, approx=context.get_subject("bvm"))
        context.check_slope(model, -0.5, result.slopes[0])
        context.panels.append(result)


@register_claim(name="pinsker")
def check_pinsker_bound(context: ClaimContext) -> None:
    """Gaussian with the prior N(a, 1): in every replicate, TV to the limit is at most
    |mean - a|/sqrt(2(n + 1)) + sqrt((log(1 + 1/n) - 1/(n + 1))/2)."""
    n, rng = 10.0 ** np.arange(7)[:, None], np.random.default_rng(0)
    compute_tv = partial(bb.evaluate, "gaussian", "tv", n=n, theta0=1, threads=context.threads)
    ratios = {}
    for center in (1.0, -2.0):
        sums = rng.normal(n, np.sqrt(n), (len(n), 20_000))
        tv = compute_tv(context.get_subject("bvm"), sum=sums, prior=f"normal({center},1)")
        shift = abs(sums / n - center) / np.sqrt(2 * (n + 1))
        ratio = (tv / (shift + np.sqrt((np.log1p(1 / n) - 1 / (n + 1)) / 2))).max(axis=1)
        context.check_upper_bound(f"a = {center:g}: largest TV / bound", 1.0, ratio.max())
        ratios[f"$a = {center:g}$"] = ratio
    ylabel = "largest TV / bound in 20,000 replicates"
    context.add_panel(n[:, 0], ratios, {"bound": 1.0}, ylim=(0, 1.05), ylabel=ylabel)


@register_claim(name="duality")
def check_variance_duality(context: ClaimContext) -> None:
    """n Var(MLE) and n Var(theta | data) both tend to 1/I(theta0)."""
    approx, replicates = context.get_subject("bvm"), 100_000
    mle_ratios, posterior_ratios = {}, {}
    for model, limit in _INVERSE_INFORMATION.items():
        # bvm is centered on the MLE, so the variance of its mean is the variance of the MLE.
        result = context.run_study(model, metric="mean", approx=approx, replicates=replicates)
        n = get_sizes(result)
        sampling = n * replicates * extract_curves(result, "mcse")[1] ** 2
        posterior = n * extract_curves(context.measure_posterior(model, metric="variance"))[0]
        tolerance = 4 * limit * math.sqrt(2 / replicates)  # four standard errors
        context.check_close(f"{model}: n Var(MLE) at n = 1e6", limit, sampling[-1], tolerance)
        label = f"{model}: n Var(theta | data) at n = 1e6"
        context.check_close(label, limit, posterior[-1], limit / 1000)
        mle_ratios[model], posterior_ratios[model] = sampling / limit, posterior / limit
    prefix, theory = r"$n\,I(\theta_0)\,\mathrm{Var}", {"limit": 1.0}
    context.add_panel(n, mle_ratios, theory, ylabel=rf"{prefix}(\hat\theta)$")
    context.add_panel(n, posterior_ratios, theory, ylabel=rf"mean {prefix}(\theta\,|\,X)$")


@register_claim(name="bounds")
def check_credible_bounds(context: ClaimContext) -> None:
    """The credible bounds are MLE -+ z (1 + o(1))/sqrt(n I), with I at theta0 or at the MLE."""
    approx = [context.get_subject("bvm"), context.get_subject("wald")]
    for model in CONJUGATE_MODELS:
        result = context.run_study(model, metric="bound-error", approx=approx)
        for row, errors in zip(result.slopes, extract_curves(result), strict=True):
            label = f"{model}, {row['approx']}"
            context.check_slope(label, -0.5, row)
            context.check_upper_bound(f"{label}: the o(1) at n = 1e6", 0.002, errors[-1])
        context.panels.append(result)


@register_claim(name="coverage")
def check_coverage(context: ClaimContext) -> None:
    """Coverage tends to the level, with half of the misses on each side."""
    nominal = {"coverage": 0.95, "miss-below": 0.025, "miss-above": 0.025}
    measured: dict[str, dict[str, Array]] = {metric: {} for metric in nominal}
    for model in CONJUGATE_MODELS:
        result = context.measure_posterior(model, metric=list(nominal))
        for (metric, limit), means in zip(nominal.items(), extract_curves(result), strict=True):
            context.check_close(f"{model}: {metric} at n = 1e6", limit, means[-1], 3e-4)
            measured[metric][model] = means
    n = get_sizes(result)
    for metric, limit in nominal.items():
        context.add_panel(n, measured[metric], {"nominal value": limit}, ylabel=metric)


@register_claim(name="empirical-bayes")
def check_empirical_bayes(context: ClaimContext) -> None:
    """Against the posterior under student-t(3,0,1), empirical Bayes has TV slope -1/2 at
    theta0 = 2. At theta0 = 0 it does not merge: tau is estimated as 0 with probability 0.6827."""
    options = {"approx": context.get_subject("empirical-bayes"), "prior": "student-t(3,0,1)"}
    result = context.run_study("gaussian", theta0=[2, 0], **options)
    context.check_slope("theta0 = 2", -0.5, result.slopes[0])
    context.check_equal("theta0 = 0: verdict", "no-convergence", result.slopes[1]["verdict"])
    context.panels.append(result)
    # A ball of radius 0 has positive probability only under a point mass at 0.
    result = context.run_study("gaussian", metric="ball", radius=0, theta0=0, n=1000, **options)
    expected, measured = math.erf(math.sqrt(0.5)), extract_curves(result)[1, 0]
    context.check_close("theta0 = 0: probability that tau is 0", expected, measured, 1e-5)
