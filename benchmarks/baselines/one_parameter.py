"""One-parameter metrics on a 512-node grid, by `quad`, and by SciPy's ufuncs.

Every model has its default θ₀ and prior.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import integrate, optimize, special

THETA0 = {"gaussian": 1.0, "bernoulli": 0.3, "poisson": 3.0, "exponential": 2.0}
KAPPA = math.sqrt(2 * math.pi) / 12
NODES = np.linspace(-8, 8, 512)


def draw_data(model: str, n: int, count: int, seed: int = 0) -> Any:
    rng, theta0 = np.random.default_rng(seed), THETA0[model]
    return {
        "gaussian": lambda: rng.normal(n * theta0, math.sqrt(n), count),
        "bernoulli": lambda: rng.binomial(n, theta0, count),
        "poisson": lambda: rng.poisson(n * theta0, count),
        "exponential": lambda: rng.gamma(n, 1 / theta0, count),
    }[model]().astype(float)


class Conjugate:
    """The posterior θᵃ (1 − θ)ᵇ exp(−cθ), whose likelihood has the powers a₀ and b."""

    def __init__(self, model: str, n: Any, s: Any) -> None:
        self.is_beta, self.theta0 = model == "bernoulli", THETA0[model]
        self.a, self.a0, self.b, self.c, self.mle, unit = {
            "bernoulli": lambda: (s, s, n - s, 0.0, s / n, 0.21),
            "poisson": lambda: (s + 1, s, 0.0, n + 1, s / n, 3.0),
            "exponential": lambda: (n, n, 0.0, s + 1, n / s, 4.0),
        }[model]()
        self.limit_variance = unit / n
        self.mode = self.a / (n if self.is_beta else self.c)

    def compute_derivatives(self, a: Any, theta: Any) -> tuple[Any, Any]:
        """Minus the second derivative, and the third."""
        b = self.b / (1 - theta) ** 2 if self.is_beta else 0.0
        return a / theta**2 + b, 2 * a / theta**3 - (2 * b / (1 - theta) if self.is_beta else 0.0)

    def compute_log_normalizer(self, xp: Any, sp: Any) -> Any:
        if self.is_beta:
            return sp.betaln(self.a + 1, self.b + 1)
        return sp.gammaln(self.a + 1) - (self.a + 1) * xp.log(self.c)

    def evaluate_log_density(self, xp: Any, theta: Any) -> Any:
        second_term = self.b * xp.log1p(-theta) if self.is_beta else -self.c * theta
        return self.a * xp.log(theta) + second_term

    def build_approximation(self, name: str) -> tuple[Any, Any, Any, Any]:
        """Its location and variance, and the linear and cubic terms of its skewing."""
        if name == "bvm":
            return self.mle, self.limit_variance, None, None
        if name == "skew-bvm":
            j, t = self.compute_derivatives(self.a0, self.theta0)
            gradient_term = self.b / (1 - self.theta0) if self.is_beta else self.c
            d = (self.a / self.theta0 - gradient_term) / j
            return self.theta0 + d, 1 / (j - t * d), 3 * KAPPA * t * d * d, KAPPA * t
        j, t = self.compute_derivatives(self.a, self.mode)
        return self.mode, 1 / j, *((None, None) if name == "laplace" else (0.0, KAPPA * t))


def _evaluate_skew_normal(
    xp: Any, sp: Any, theta: Any, location: Any, variance: Any, linear: Any, cubic: Any
) -> Any:
    u = theta - location
    square = u * u
    density = xp.exp(square * (-0.5 / variance) - 0.5 * xp.log(2 * math.pi * variance))
    if cubic is None:
        return density
    return density * sp.erfc(u * (linear + cubic * square) * -math.sqrt(0.5))


def _compute_distance(xp: Any, metric: str, p: Any, q: Any, step: Any) -> Any:
    if metric == "tv":
        return 0.5 * step * abs(p - q).sum(axis=1)
    if metric == "hellinger":
        return xp.sqrt(0.5 * step * ((xp.sqrt(p) - xp.sqrt(q)) ** 2).sum(axis=1))
    if metric == "kl":
        return step * (p * xp.log((p + 1e-300) / (q + 1e-300))).sum(axis=1)
    gap = p - q
    cdf_gap = abs(xp.cumsum(gap, axis=1) - 0.5 * gap)
    return step * (cdf_gap.max(axis=1) if metric == "kolmogorov" else step * cdf_gap.sum(axis=1))


def integrate_on_grid(
    xp: Any, sp: Any, sums: Any, n: Any, *, model: str, approx: tuple[str, ...], metric: str = "tv"
) -> Any:
    """Replicates × approximations, which share one evaluation of the posterior."""
    with np.errstate(all="ignore"):
        posterior = Conjugate(model, n, sums[:, None])
        scale = posterior.compute_derivatives(posterior.a, posterior.mode)[0] ** -0.5
        theta = posterior.mode + scale * NODES
        inside = (theta > 0) & (theta < 1) if posterior.is_beta else theta > 0
        log_p = posterior.evaluate_log_density(xp, theta) - posterior.compute_log_normalizer(xp, sp)
        p = xp.where(inside, xp.exp(log_p), 0.0)
        step = scale[:, 0] * (NODES[1] - NODES[0])
        others = (
            _evaluate_skew_normal(xp, sp, theta, *posterior.build_approximation(name))
            for name in approx
        )
        return xp.stack([_compute_distance(xp, metric, p, q, step) for q in others], axis=1)


def integrate_with_quad(sums: Any, n: int, model: str, approx: str, metric: str = "tv") -> Any:
    """Adaptive quadrature between the crossings of the densities, for n of 100 and more."""

    def integrate_dataset(s: float) -> float:
        posterior = Conjugate(model, n, s)
        constant = posterior.compute_log_normalizer(math, special)
        terms = posterior.build_approximation(approx)

        def evaluate_p(theta: float) -> float:
            return math.exp(posterior.evaluate_log_density(math, theta) - constant)

        def evaluate_q(theta: float) -> float:
            return _evaluate_skew_normal(math, math, theta, *terms)

        def integrate_pieces(f: Any, ends: Any) -> Any:
            return np.array([integrate.quad(f, a, b, epsabs=1e-13)[0] for a, b in pairwise(ends)])

        def evaluate_gap(theta: float) -> float:
            return evaluate_p(theta) - evaluate_q(theta)

        p, q = evaluate_p, evaluate_q
        scan = posterior.mode + math.sqrt(terms[1]) * np.linspace(-9, 9, 73)
        if metric == "hellinger":
            return math.sqrt(
                integrate_pieces(lambda t: (p(t) ** 0.5 - q(t) ** 0.5) ** 2 / 2, scan[::24]).sum()
            )
        if metric == "kl":
            return integrate_pieces(
                lambda t: p(t) * math.log(p(t) / q(t)) - evaluate_gap(t), scan[::24]
            ).sum()
        changes = np.flatnonzero(np.diff(np.sign([evaluate_gap(theta) for theta in scan])))
        ends = [
            scan[0],
            *(optimize.brentq(evaluate_gap, scan[k], scan[k + 1]) for k in changes),
            scan[-1],
        ]
        areas = integrate_pieces(evaluate_gap, ends)
        if metric == "wasserstein":
            return integrate_pieces(
                lambda t: abs(integrate_pieces(evaluate_gap, [scan[0], t])[0]), ends
            ).sum()
        return abs(areas).sum() / 2 if metric == "tv" else abs(np.cumsum(areas)).max()

    return np.array([integrate_dataset(s) for s in sums.tolist()])


def summarize_with_ufuncs(
    xp: Any, sp: Any, sums: Any, n: int, *, model: str, metric: str, reuses_quantile: bool = True
) -> Any:
    """A summary of the posterior, from its distribution function and its inverse.

    With `reuses_quantile`, a quantile that does not depend on the data is computed only once.
    """
    theta0, radius = THETA0[model], math.sqrt(math.log(n) / n)
    multiplier = 1.0 if reuses_quantile else xp.ones(len(sums))
    if model == "gaussian":
        mean, sd = sums / (n + 1), (n + 1) ** -0.5
        cdf, ppf = (lambda t: sp.ndtr((t - mean) / sd)), (lambda u: mean + sd * sp.ndtri(u))
        sf = lambda t: sp.ndtr((mean - t) / sd)  # noqa: E731
    else:
        posterior = Conjugate(model, n, sums)
        a, b, c = posterior.a + 1, posterior.b + 1, posterior.c
        if posterior.is_beta:
            cdf, ppf = (lambda t: sp.betainc(a, b, t)), (lambda u: sp.betaincinv(a, b, u))
            sf = lambda t: sp.betainc(b, a, 1 - t)  # noqa: E731
        else:
            cdf, ppf = (lambda t: sp.gammainc(a, c * t)), (lambda u: sp.gammaincinv(a, u) / c)
            sf = lambda t: sp.gammaincc(a, c * t)  # noqa: E731
    if metric == "tail":
        return cdf(theta0 - radius if model == "gaussian" else max(theta0 - radius, 0)) + sf(
            theta0 + radius
        )
    lower, upper = ppf(0.025 * multiplier), ppf(0.975 * multiplier)
    return xp.stack([lower, upper, (lower <= theta0) & (theta0 <= upper)], axis=1)
