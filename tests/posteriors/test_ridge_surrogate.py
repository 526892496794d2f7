"""Ridge surrogates against log-posteriors that SciPy evaluates."""

import numpy as np
import pytest
from scipy import special

import bvmbench as bb
from benchmarks.compare_sweep import simulate_columns
from bvmbench.posteriors import PosteriorBatch
from bvmbench.posteriors.ridge_surrogate import RidgeSurrogate

LOG_LIKELIHOODS = {
    "logit": lambda eta, y: special.log_expit((2 * y - 1) * eta),
    "probit": lambda eta, y: special.log_ndtr((2 * y - 1) * eta),
    "poisson-regression": lambda eta, y: y * eta - np.exp(eta),
}


def build_case(model, n, dim, design):
    """Return the batch of a weighted regression with offsets, and its log-posterior of offsets."""
    columns, rng, batches = simulate_columns(model, n, dim, design), np.random.default_rng(0), []
    matrix = np.column_stack([np.ones(n), *list(columns.values())[:-1]])
    formula = f"y ~ {' + '.join(list(columns)[:-1])} + offset(o)"
    columns |= {"o": rng.normal(0, 0.3, n), "w": rng.integers(1, 4, n)}

    @bb.approximation
    def record_batch(posterior):
        batches.append(posterior.batch)
        return bb.Gaussian(posterior.mode, posterior.covariance)

    options = {"prior": "normal(0,5)", "metric": "tv", "approx": record_batch, "tolerance": 0.01}
    bb.compare(model, columns, formula=formula, weights="w", **options)

    def evaluate_log_posterior(h):
        theta = batches[0].center.T + np.column_stack([h, np.zeros(dim)])
        terms = LOG_LIKELIHOODS[model](
            matrix @ theta + columns["o"][:, None], columns["y"][:, None]
        )
        values = columns["w"] @ terms - (theta**2).sum(axis=0) / 50
        return values[:-1] - values[-1]

    return batches[0], evaluate_log_posterior


@pytest.mark.parametrize(
    ("model", "n", "dim", "design"),
    [
        ("logit", 2000, 3, "separated"),
        ("probit", 200, 12, "normal"),
        ("poisson-regression", 300, 6, "lognormal"),
    ],
)
def test_values_are_accurate_or_negligible(model, n, dim, design):
    batch, evaluate_log_posterior = build_case(model, n, dim, design)
    (surrogate,) = batch.ridge_surrogates.get_bulk_surrogates(batch.dataset_indices)
    z = np.random.default_rng(1).normal(size=(dim, 400)) * np.geomspace(0.5, 20, 400)
    h, tolerance = batch.factor[0] @ z, surrogate.polynomials.truncation_error + 1e-9
    with np.errstate(all="ignore"):
        expected = [evaluate_log_posterior(h), evaluate_log_posterior(-h)]
        np.testing.assert_allclose(surrogate.evaluate_pairs(h), expected, 1e-11, tolerance)
        values = surrogate.evaluate_log_density(h)
    is_bound = abs(values - expected[0]) > tolerance - 1e-11 * expected[0]
    assert 0 < is_bound.sum() < 300
    assert (expected[0][is_bound] < values[is_bound]).all()
    assert (values[is_bound] < -30).all()
    assert bool(len(surrogate.polynomials.unresolved_indices)) or design != "separated"


@pytest.mark.parametrize(("model", "radius"), [("probit", 0.5), ("logit", 2.0)])
def test_far_tail_matches_the_exact_likelihood(model, radius, monkeypatch):
    options = {"metric": "log-tail", "radius": radius, "n": 2000, "replicates": 2, "approx": []}
    exact_counts, replace_by_exact = [], RidgeSurrogate._replace_by_exact

    def count_exact_nodes(surrogate, values, h, mask):
        exact_counts.append(mask.mean())
        return replace_by_exact(surrogate, values, h, mask)

    monkeypatch.setattr(RidgeSurrogate, "_replace_by_exact", count_exact_nodes)
    (row,) = bb.rates(model, **options).summary
    assert np.mean(exact_counts) < 0.05
    monkeypatch.setattr(PosteriorBatch, "ridge_surrogates", None)
    (expected,) = bb.rates(model, **options).summary
    assert expected["mean"] < -50
    assert row["mean"] == pytest.approx(expected["mean"], abs=2e-3)
