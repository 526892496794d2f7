"""A Poisson regression of any dimension whose posterior is known, to test the stated errors.

Observation j has the count yⱼ and the log mean uⱼ, where u is an invertible linear map of θ. Under
a flat prior the exp(uⱼ) are independent Gamma(yⱼ) variables. Run as a module, this prints the
coverage of the errors: `python -m benchmarks.product_oracle`.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import special, stats
from tabulate import tabulate

from bvmbench.evaluation.refinement import evaluate_requests
from bvmbench.parsing.study import StudyOptions, parse_study

_KAPPA = math.sqrt(2 * math.pi) / 12
_GRID = np.linspace(-12, 12, 4801)  # standard deviations


class ProductPosterior:
    """θ₀ = u₀, so that the first marginal is known; the other coordinates of u are mixed."""

    def __init__(self, dim: int, mean_count: float, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self.counts = np.round(mean_count * rng.uniform(0.5, 1.5, dim))
        self.design = np.eye(dim)
        self.design[1:, 1:] = stats.ortho_group.rvs(dim - 1, random_state=rng)

    def _evaluate_log_ratios(self, z: np.ndarray) -> np.ndarray:
        """Return each coordinate's log(posterior/Laplace) at its standardized values `z` (p, K)."""
        y = self.counts[:, None]
        constant = (y - 0.5) * np.log(y) - y - special.gammaln(y) + math.log(2 * math.pi) / 2
        return np.sqrt(y) * z - y * np.expm1(z / np.sqrt(y)) + z * z / 2 + constant

    def compute_references(self, draw_count: int) -> dict[tuple[str, str, bool], float]:
        """Return values by (metric, approximation, is marginal). Only a joint TV is simulated."""
        weights, ratios = stats.norm.pdf(_GRID), self._evaluate_log_ratios(_GRID[None])
        weights, y = weights / weights.sum(), self.counts[0]
        skewing = 2 * special.ndtr(-_KAPPA * _GRID**3 / math.sqrt(y))
        rng, gaps = np.random.default_rng(1), []
        for _ in range(draw_count // 2048):
            z = rng.standard_normal((len(self.counts), 2048))
            joint = np.exp(self._evaluate_log_ratios(z).sum(axis=0))
            joint_skewing = 2 * special.ndtr(-_KAPPA * self.counts**-0.5 @ (z * z * z))
            gaps.append([np.maximum(q - joint, 0).mean() for q in (1, joint_skewing)])
        return {
            ("tv", "laplace", False): np.mean(gaps, axis=0)[0],
            ("tv", "skew-modal", False): np.mean(gaps, axis=0)[1],
            ("kl", "laplace", False): (np.exp(ratios) * ratios).sum(axis=0) @ weights,
            ("hellinger", "laplace", False): math.sqrt(1 - (np.exp(ratios / 2) @ weights).prod()),
            ("tv", "laplace", True): abs(np.exp(ratios[0]) - 1) @ weights / 2,
            ("tv", "skew-modal", True): abs(np.exp(ratios[0]) - skewing) @ weights / 2,
            ("mean", "posterior", True): special.digamma(y),
            ("lower", "posterior", True): math.log(stats.gamma.ppf(0.025, y)),
        }

    def estimate_values(self, keys: list[tuple[str, str, bool]], seed: int) -> np.ndarray:
        """Return bvmbench's values and errors (2, len(keys)), on the nodes of `seed`."""
        dim, metrics = len(self.counts), list({key[0] for key in keys})
        options = StudyOptions(
            model="poisson-regression",
            dim=dim,
            prior="flat",
            metric=metrics,
            approx="laplace,skew-modal",
            marginal=["joint", "Intercept"],
        )
        requests = {}
        for curve in parse_study(options).build_curves():
            request = curve.request
            requests[curve.metric.name, request.subject, bool(request.marginal_indices)] = request
        data = request.config.model.compute_statistic(np.vstack([self.design, self.counts]))
        normals = np.random.default_rng(seed).standard_normal(data.rotation_normals.shape)
        selected = [requests[key] for key in keys]
        estimates = evaluate_requests(selected, dim, replace(data, rotation_normals=normals))
        return np.array(
            [(estimates[r].columns[0, 0], estimates[r].error[0, 0]) for r in selected]
        ).T


def main() -> None:
    rows = []
    for dim, mean_count, seed_count in (40, 2000, 60), (40, 40, 60), (200, 400, 30), (1000, 4e4, 4):
        posterior = ProductPosterior(dim, mean_count)
        references = posterior.compute_references(2**26 // dim)
        results = [posterior.estimate_values(list(references), seed) for seed in range(seed_count)]
        values, errors = np.transpose(results, (1, 2, 0))
        for (key, expected), value, error in zip(references.items(), values, errors, strict=True):
            scores = (value - expected) / error
            counts = [np.count_nonzero(abs(scores) > limit) for limit in (2, 3)]
            summary = np.nanmean(scores), np.nanstd(scores), *counts, np.isnan(scores).sum()
            rows.append([dim, mean_count, *key, expected, seed_count, *summary])
    headers = "p count metric approx marginal exact runs mean-z sd-z |z|>2 |z|>3 withheld".split()
    print(tabulate(rows, headers, floatfmt=".3g"))


if __name__ == "__main__":
    main()
