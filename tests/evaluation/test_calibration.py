"""The stated errors of joint TV, against an independent importance-sampling oracle."""

import numpy as np
import pytest

from benchmarks.calibration import compare_with_oracle, compute_rates
from bvmbench.numerics.cubature.rules import build_cubature_rule, count_node_pairs


@pytest.fixture(scope="module")
def records():
    return [record for seed in range(12) for record in compare_with_oracle(seed, [7, 8, 10], 2**16)]


def test_stated_errors_cover_the_oracle(records):
    beyond_two, beyond_three, withheld = compute_rates(records)
    assert beyond_two <= 4 / 36
    assert beyond_three <= 1 / 36
    assert withheld <= 1 / 36


def test_calibration_detects_a_bias_of_three_percent(records):
    biased = [record._replace(value=1.03 * record.value) for record in records]
    assert compute_rates(biased)[0] > 0.5


@pytest.mark.parametrize("dim", [3, 4, 10, 20])
def test_error_of_a_rule_covers_a_closed_form(dim):
    """Integrate |u·z|³ under N(0, I) for random unit vectors u."""
    nodes = build_cubature_rule(dim, count_node_pairs(dim, 0), False)
    directions = np.random.default_rng(0).normal(size=(400, dim))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    terms = abs(directions @ nodes.nodes) ** 3 * nodes.normal_weights / nodes.normal_weights.sum()
    scores = (terms.sum(axis=1) - np.sqrt(8 / np.pi)) / nodes.estimate_error(terms)
    assert np.mean(abs(scores) > 2) < 0.08
