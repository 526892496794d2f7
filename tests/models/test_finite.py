"""The finite model, against Bayes' rule and exact multinomial sums."""

import math

import numpy as np
import pytest
from scipy import special, stats

import bvmbench as bb


def test_tail_matches_bayes_rule():
    means = np.array([3.0, 2.0, 4.5])
    weights = np.array([1, 2, 5])
    counts = [2, 4, 3, 7]
    joint = weights * stats.poisson.pmf(counts, means[:, None]).prod(axis=1)
    tail = bb.evaluate(
        "finite", "tail", n=4, sum=sum(counts), theta0=2, prior="weights(1,2,5)",
        distribution=[f"poisson({mean})" for mean in means],
    )  # fmt: skip
    assert tail == pytest.approx(1 - joint[1] / joint.sum(), rel=1e-12)


def test_exact_mean_over_categorical_outcomes():
    probabilities, n = np.array([[0.2, 0.3, 0.5], [0.4, 0.4, 0.2]]), 12
    counts = np.array([(a, b, n - a - b) for a in range(n + 1) for b in range(n + 1 - a)])
    truth, alternative = (stats.multinomial.pmf(counts, n, row) for row in probabilities)
    result = bb.rates("finite", distribution=probabilities, metric="tail", n=n, replicates="exact")
    assert result.summary[0]["mean"] == pytest.approx(
        truth @ (alternative / (truth + alternative)), rel=1e-10
    )


def test_exponential_rates_match_hellinger_and_kl():
    candidates = ["bernoulli(0.3)", "bernoulli(0.5)"]
    tail, log_tail = bb.rates("finite", distribution=candidates, replicates="exact").slopes
    assert tail["verdict"] == log_tail["verdict"] == "exponential"
    assert tail["rate_bound"] == pytest.approx(-math.log(math.sqrt(0.15) + math.sqrt(0.35)))
    assert tail["rate"] == pytest.approx(tail["rate_bound"], rel=0.01)
    assert log_tail["rate"] == pytest.approx(special.rel_entr([0.3, 0.7], 0.5).sum(), rel=0.01)
