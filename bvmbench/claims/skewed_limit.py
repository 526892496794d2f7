"""Claims about the skew-symmetric approximations."""

from functools import partial

import numpy as np

import bvmbench as bb

from ..data import SHIPPED
from .context import CONJUGATE_MODELS, ClaimContext, extract_curves
from .registry import register_claim

CUSHINGS_FORMULA = "Type == 'c' ~ Tetrahydrocortisone + Pregnanetriol"
# TV of laplace and skew-modal by marginal, from dense grids that share no code with this package.
_CUSHINGS_TV = {
    "joint": (0.20117, 0.10717),
    "Intercept,Tetrahydrocortisone": (0.20019, 0.10625),
    "Intercept,Pregnanetriol": (0.19395, 0.10457),
    "Tetrahydrocortisone,Pregnanetriol": (0.19252, 0.09889),
    "Intercept": (0.19155, 0.10251),
    "Tetrahydrocortisone": (0.17729, 0.08574),
    "Pregnanetriol": (0.13918, 0.06688),
}
_compare_tv = partial(bb.compare, metric="tv")
_compare_gamma15 = partial(_compare_tv, "gamma", SHIPPED["gamma15.csv"], prior="exponential(2)")


def _check_rate(context: ClaimContext, name: str, replicates: int, exact_model: str = "") -> None:
    """Check the TV slope and envelope of the approximation `name`, exact for `exact_model`."""
    approx = context.get_subject(name)
    for model in CONJUGATE_MODELS:
        result = context.run_study(model, approx=approx)
        if model == exact_model:
            context.check_equal(f"{model}: verdict", "exact", result.slopes[0]["verdict"])
            continue
        context.check_slope(model, -1.0, result.slopes[0])
        context.check_envelope(model, result)
        context.panels.append(result)
    for model, dim in (("gamma", 2), ("probit", 3)):
        result = context.run_study(model, approx=approx, n="100:2e4", replicates=replicates)
        context.check_close(f"{model}, p = {dim}: slope", -1.0, result.slopes[0]["slope"], 0.06)
        context.check_envelope(f"{model}, p = {dim}", result)
        context.panels.append(result)


@register_claim(name="skew-bvm")
def check_skew_bvm_rate(context: ClaimContext) -> None:
    """TV to skew-bvm has slope -1 and falls as fast as (log n)^(p/2+3)/n, for p = 1 to 3."""
    _check_rate(context, "skew-bvm", 1500)


@register_claim(name="skew-modal")
def check_skew_modal_rate(context: ClaimContext) -> None:
    """TV to skew-modal has slope -1 and falls as fast as (log n)^(p/2+3)/n, for p = 1 to 3."""
    _check_rate(context, "skew-modal", 100, exact_model="gaussian")


@register_claim(name="skew-sampler")
def check_skew_sampler(context: ClaimContext) -> None:
    """Draws from the sampler, which keeps h with probability G(w(h)) and otherwise takes -h,
    follow the skew-symmetric density."""
    (reference,) = _compare_gamma15(approx="skew-symmetric").approximations.values()
    approx = context.get_subject("skew-symmetric")
    (subject,) = _compare_gamma15(approx=approx).approximations.values()
    draw_count, levels = 200_000, np.arange(1, 200) / 200
    samples = subject.rvs(draw_count, random_state=0)
    for name, draws in zip(reference.parameters, samples.T, strict=True):
        marginal = reference.marginal(name)
        distance = abs(marginal.cdf(np.quantile(draws, levels)) - levels).max()
        label = f"{name}: largest gap between the CDFs (0.1% test)"
        context.check_upper_bound(label, 1.95 / draw_count**0.5, distance)
        counts, edges = np.histogram(draws, 45, tuple(np.quantile(draws, [1e-4, 1 - 1e-4])))
        x, histogram = (edges[1:] + edges[:-1]) / 2, counts / (draw_count * np.diff(edges))
        measured, theory = {"200,000 draws": histogram}, {"density": marginal.pdf(x)}
        context.add_panel(x, measured, theory, xscale="linear", xlabel=name, ylabel="density")


@register_claim(name="gamma-contours")
def check_gamma_example(context: ClaimContext) -> None:
    """On 15 gamma observations, TV is 0.804 for bvm, 0.453 for skew-bvm and 0.077 for skew-modal.
    The mean TV of skew-bvm exceeds that of bvm at n = 15, and is smaller from n = 50."""
    expected = {"bvm": 0.804, "skew-bvm": 0.453, "skew-modal": 0.077}
    approx = list(map(context.get_subject, expected))
    comparison = _compare_gamma15(theta0=(2, 2), approx=approx, marginal="joint")
    for (name, tv), row in zip(expected.items(), comparison.rows, strict=True):
        context.check_close(f"{name}: TV", tv, row["value"], 1e-3)
    sizes = [15, 25, 50, 100, 200, 400]
    result = context.run_study("gamma", approx=approx[:2], n=sizes, replicates=1000)
    gaussian_tv, skewed_tv = extract_curves(result)
    context.check_close("n = 15: mean TV of bvm", 0.69, gaussian_tv[0], 0.025)
    context.check_close("n = 15: mean TV of skew-bvm, which loses", 0.77, skewed_tv[0], 0.035)
    ratio = (skewed_tv / gaussian_tv)[2:].max()
    context.check_upper_bound("from n = 50: largest ratio of skew-bvm to bvm", 1.0, ratio)
    context.panels += [comparison, result]


@register_claim(name="cushings")
def check_cushings_example(context: ClaimContext) -> None:
    """Probit for carcinoma on the Cushing's data, with prior sd 5: skew-modal about halves the
    joint, pair and marginal TV of laplace."""
    names = ("laplace", "skew-modal")
    approx, marginals = list(map(context.get_subject, names)), list(_CUSHINGS_TV)
    compare = partial(_compare_tv, "probit", formula=CUSHINGS_FORMULA, prior="normal(0,5)")
    comparison = compare(bb.cushings(), approx=approx, marginal=marginals, threads=context.threads)
    rows = iter(comparison.rows)
    for index, name in enumerate(names):
        for marginal, expected in _CUSHINGS_TV.items():
            label = f"{name}: {marginal.replace(',', ' & ')}"
            context.check_close(label, expected[index], next(rows)["value"], 5e-4)
    context.panels.append(comparison)
