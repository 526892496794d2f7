"""The sampler, its diagnostics and bridge sampling, on densities with known answers."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import signal, stats

from bvmbench.backends.cpu import CPU
from bvmbench.kernels.univariate.distances import HELLINGER, KL, TV
from bvmbench.numerics.cubature.proposals import Proposal
from bvmbench.numerics.sampling.bridge import estimate_distance, estimate_log_normalizer
from bvmbench.numerics.sampling.diagnostics import compute_diagnostics
from bvmbench.numerics.sampling.hmc import plan_budget, sample_chains


@dataclass
class LogGamma:
    """Independent logarithms of Gamma(2) variables."""

    frame: Proposal

    def transform_points(self, z):
        return self.frame.center + z @ self.frame.factor[0].T

    def evaluate_log_density(self, z):
        x = self.transform_points(z)
        return (2 * x - np.exp(x)).sum(axis=1)

    def evaluate_gradient(self, z):
        return ((2 - np.exp(self.transform_points(z))) @ self.frame.factor[0]).astype(np.float32)


class BiasedLogGamma(LogGamma):
    def evaluate_gradient(self, z):
        return super().evaluate_gradient(z) + np.float32(0.05)


class TwoModes(LogGamma):
    def evaluate_log_density(self, z):
        return -50 * ((abs(self.transform_points(z)) - 1) ** 2).sum(axis=1)

    def evaluate_gradient(self, z):
        x = self.transform_points(z)
        return (-100 * (x - np.sign(x)) @ self.frame.factor[0]).astype(np.float32)


def run_chains(density_class, dim):
    frame = Proposal(np.zeros((1, dim)), np.eye(dim)[None], True)
    budget, seed = plan_budget(5000, 5000, dim), np.random.SeedSequence(0)
    return sample_chains(density_class, frame, budget, seed, CPU)


@pytest.mark.parametrize("density_class", [LogGamma, BiasedLogGamma])
def test_chains_have_the_target_distribution_even_with_an_inexact_gradient(density_class):
    chains = run_chains(density_class, 6)
    assert chains.is_converged and chains.diagnostics.min_ess >= 5000
    draws = chains.density.transform_points(chains.z[:, ::8])
    assert stats.kstest(draws.ravel(), stats.loggamma(2).cdf).pvalue > 1e-3


def test_chains_in_different_modes_do_not_converge():
    chains = run_chains(TwoModes, 8)
    assert not chains.is_converged and chains.diagnostics.max_rhat > 1.1


def test_budget_is_refused_if_the_draws_do_not_fit_in_memory():
    assert plan_budget(1e8, 1e8, 100) is None
    assert 1e4 <= plan_budget(1e4, 5e4, 1000).target_ess < 5e4


def test_diagnostics_match_an_autoregressive_process():
    noise = np.random.default_rng(0).normal(size=(64, 4100, 1))
    chains = signal.lfilter([1], [1, -0.8], noise, axis=1)[:, 100:]
    ess, rhat = compute_diagnostics([chains])
    assert ess == pytest.approx(chains.size * 0.2 / 1.8, rel=0.15) and rhat < 1.005
    assert compute_diagnostics([chains + np.linspace(0, 2, 4000)[:, None]]).max_rhat > 1.02
    with np.errstate(all="ignore"):
        assert compute_diagnostics([0 * chains]) == (0, np.inf)


def estimate_shifted_normalizer(rng, shift):
    """Bridge from N(0, 1) to the target exp(3)·N(shift, 1); also return the target's draws."""
    base, target = rng.normal(size=(2, 16, 500)) + np.reshape([0, shift], (2, 1, 1))
    return estimate_log_normalizer(*(3 + shift * (x - shift / 2) for x in (target, base))), target


def test_errors_of_the_normalizer_and_the_distances_are_calibrated():
    rng, scores = np.random.default_rng(0), []
    exact = {TV: 2 * stats.norm.cdf(0.25) - 1, HELLINGER: (1 - np.exp(-1 / 32)) ** 0.5, KL: 1 / 8}
    for _ in range(200):
        normalizer, x = estimate_shifted_normalizer(rng, 2.0)
        log_ratios = stats.norm.logpdf(x, 2.5) - stats.norm.logpdf(x, 2.0) - 3
        estimates = [estimate_distance(code, log_ratios, normalizer) for code in exact]
        values, errors = np.transpose([(normalizer.value, normalizer.error), *estimates])
        scores.append((values - [3, *exact.values()]) / errors)
    assert np.sqrt(np.mean(np.square(scores), axis=0)) == pytest.approx(1, abs=0.2)


def test_normalizer_is_undefined_without_overlap():
    normalizer, x = estimate_shifted_normalizer(np.random.default_rng(0), 9.0)
    assert np.isnan([normalizer.value, *estimate_distance(TV, -x, normalizer)]).all()
