"""Stated errors against the Dirichlet posterior: python -m benchmarks.dirichlet_calibration

The oracle uses exact draws, exact normalizers and closed forms, and no code of bvmbench. Each trial
integrates the same counts on other random nodes. The exit status is 1 if over 10% of the values lie
beyond two errors, or over 5% are withheld.
"""

import argparse
import sys
from dataclasses import replace

import numpy as np
from scipy import special, stats

from bvmbench.core.progress import ProgressReporter
from bvmbench.evaluation.observed import evaluate_observed
from bvmbench.evaluation.refinement import evaluate_posterior
from bvmbench.generators.base import draw_rotation_normals
from bvmbench.metrics import METRICS
from bvmbench.models import MODELS
from bvmbench.models.base import PosteriorConfig
from bvmbench.numerics.blas import limit_blas_threads
from bvmbench.parsing.priors import parse_prior
from bvmbench.parsing.selection import load_approximation, parse_metric_options, parse_tolerance
from bvmbench.study.curves import create_curve

MAX_EXCEEDANCE_RATE, MAX_WITHHELD_RATE = 0.10, 0.05
Quantity = tuple[str, str, tuple[int] | None]  # the metric, the approximation and the marginal


def draw_counts(dim: int, epsilon: float) -> np.ndarray:
    """Return unequal counts whose total is (dim/epsilon)²."""
    weights = np.linspace(1, 2, dim + 1)
    n = round((dim / epsilon) ** 2)
    return np.random.default_rng(dim).multinomial(n, weights / weights.sum()).astype(float)


def estimate_joint_tv(counts: np.ndarray, draw_count: int) -> np.ndarray:
    """Return the value and standard error (2, 2) of the TV of laplace and of skew-symmetric."""
    rng, n, dim, terms = np.random.default_rng(0), counts.sum(), len(counts) - 1, []
    mode = counts / n
    log_peak = (
        special.gammaln(n + dim + 1) - special.gammaln(counts + 1).sum() + counts @ np.log(mode)
    )
    log_gaussian_peak = (dim * np.log(n / (2 * np.pi)) - np.log(mode).sum()) / 2
    for _ in range(draw_count // 1000):
        draws = rng.standard_gamma(counts + 1, (1000, dim + 1))
        changes = draws / draws.sum(axis=1, keepdims=True) / mode - 1
        log_p, log_reflected = np.log1p([changes, np.maximum(-changes, -1 + 1e-16)]) @ counts
        log_ratio = log_gaussian_peak - changes**2 @ counts / 2 - log_peak - log_p
        ratios = np.exp(log_ratio) * [0 * log_p + 1, 2 * special.expit(log_p - log_reflected)]
        terms.append(np.maximum(1 - ratios, 0))
    values = np.hstack(terms)
    return np.column_stack([values.mean(axis=1), stats.sem(values, axis=1)])


def compute_oracle(counts: np.ndarray, draw_count: int) -> dict[Quantity, tuple[float, float]]:
    """Return the value and the standard error of each quantity, under a flat prior."""
    n, total = counts.sum(), counts.sum() + len(counts)
    mode, mean = counts / n, (counts + 1) / total
    covariance = (np.diag(mean) - np.outer(mean, mean))[:-1, :-1] / (total + 1)
    laplace_covariance = (np.diag(mode) - np.outer(mode, mode))[:-1, :-1] / n
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    ratios = np.linalg.eigvalsh(whitening @ laplace_covariance @ whitening.T)
    marginal = stats.beta(counts[0] + 1, total - counts[0] - 1)
    x = mean[0] + marginal.std() * np.linspace(-12, 12, 1_000_001)
    gaps = marginal.pdf(x) - stats.norm.pdf(x, mode[0], np.sqrt(laplace_covariance[0, 0]))
    exact: dict[Quantity, float] = {
        ("mean-error", "laplace", None): np.linalg.norm(whitening @ (mode - mean)[:-1]),
        ("covariance-error", "laplace", None): abs(ratios - 1).max(),
        ("tv", "laplace", (0,)): np.trapezoid(abs(gaps), x) / 2,
        ("mean", "posterior", (0,)): mean[0],
        ("upper", "posterior", (0,)): marginal.ppf(0.975),
    }
    laplace, skewed = estimate_joint_tv(counts, draw_count)
    joint = {("tv", "laplace", None): tuple(laplace), ("tv", "skew-symmetric", None): tuple(skewed)}
    return joint | {quantity: (value, 1e-9 * value) for quantity, value in exact.items()}


@np.errstate(all="ignore")
def measure_z_scores(
    counts: np.ndarray, oracle: dict[Quantity, tuple[float, float]], trial_count: int
) -> np.ndarray:
    """Return the errors (trial, quantity) over the stated errors; NaN for a withheld value."""
    model = MODELS["multinomial"].with_dim(dim := len(counts) - 1)
    prior, tolerance = parse_prior(model, "flat"), parse_tolerance(None, dim, False)
    config = PosteriorConfig(model, prior, model.default_theta0, tolerance)
    options = parse_metric_options(None, 0.95, "equal-tails")
    curves = [
        create_curve(METRICS[metric], config, load_approximation(approx), marginal, options)
        for metric, approx, marginal in oracle
    ]
    requests = [curve.request for curve in curves]
    scores = np.empty((trial_count, len(curves)))
    for trial in range(trial_count):
        normals = draw_rotation_normals(np.random.default_rng(trial), 1, dim)
        data = replace(model.compute_statistic(counts[None]), rotation_normals=normals)
        with limit_blas_threads():
            posterior = config.build_posterior(counts.sum(), data)
            if posterior.has_tensors:
                estimates = evaluate_observed(posterior, requests, ProgressReporter("", False))
            else:
                estimates = evaluate_posterior(posterior, requests)
        for index, (curve, (expected, error)) in enumerate(
            zip(curves, oracle.values(), strict=True)
        ):
            columns, _, errors = estimates[curve.request]
            value, shifted = (
                curve.metric.extract_value(x, 0.0)[0] for x in (columns, columns + errors)
            )
            scores[trial, index] = (value - expected) / np.hypot(shifted - value, error)
    return scores


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dim", type=int, nargs="+", default=[3, 8, 32, 128, 1000])
    parser.add_argument("--epsilon", type=float, default=0.5, help="p/sqrt(n)")
    parser.add_argument("--trials", type=int, default=40, help="at p <= 128; fewer above")
    parser.add_argument("--draws", type=int, default=200_000, help="of the oracle")
    arguments, all_scores = parser.parse_args(), []
    print(f"{'p':>5} {'quantity':42} {'oracle':>10} {'trials':>6} {'rms z':>6} {'>2':>4} withheld")
    for dim in arguments.dim:
        counts = draw_counts(dim, min(arguments.epsilon, dim / 30))
        oracle = compute_oracle(counts, arguments.draws)
        scores = measure_z_scores(
            counts, oracle, min(arguments.trials, arguments.trials * 128 // dim)
        )
        for (quantity, (value, _)), z in zip(oracle.items(), scores.T, strict=True):
            label = f"{quantity[0]} of {quantity[1]}{', marginal' * bool(quantity[2])}"
            rms = np.sqrt(np.nansum(z**2) / max(1, np.isfinite(z).sum()))
            row = f"{dim:5} {label:42} {value:10.4g} {len(z):6} {rms:6.2f} {(abs(z) > 2).sum():4}"
            print(row, np.isnan(z).sum(), flush=True)
        all_scores.append(scores.ravel())
    scores = np.concatenate(all_scores)
    exceedance_rate, withheld_rate = np.mean(abs(scores) > 2), np.mean(np.isnan(scores))
    print(f"beyond two errors: {exceedance_rate:.1%}; withheld: {withheld_rate:.1%}")
    return int(exceedance_rate > MAX_EXCEEDANCE_RATE or withheld_rate > MAX_WITHHELD_RATE)


if __name__ == "__main__":
    sys.exit(main())
