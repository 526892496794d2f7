"""A `NumericalModel` subclass from outside the package, which has no `loglik` expression."""

import numpy as np
import pytest

import bvmbench as bb
from bvmbench.likelihoods.base import Likelihood
from bvmbench.models import MODELS
from bvmbench.models.numerical import NumericalModel

OPTIONS = {"theta0": 1, "prior": "normal(0,1)", "approx": "laplace", "n": 20, "replicates": 4}


class NormalLikelihood(Likelihood):
    def evaluate_log_density(self, theta, dataset_indices):
        x = self.data[dataset_indices]
        return x.sum(axis=2) * theta[:, 0] - x.shape[2] * theta[:, 0] ** 2 / 2


class ScoredLikelihood(NormalLikelihood):
    def compute_pointwise_scores(self, theta, dataset_index):
        return self.data[dataset_index] - theta


class NormalMean(NumericalModel):
    parameters = ("mean",)

    def __init__(self, likelihood_type=NormalLikelihood, data_scale=1.0):
        self.likelihood_type, self.data_scale = likelihood_type, data_scale

    def build_likelihood(self, observations):
        return self.likelihood_type(observations * self.data_scale)

    def simulate_datasets(self, theta0, rng, count, n):
        return rng.normal(theta0[0], 1, (count, 1, n))


MODEL = NormalMean()


def test_object_name_and_file_reference_agree(monkeypatch):
    monkeypatch.setitem(MODELS, MODEL.name, MODEL)
    results = [bb.rates(model, **OPTIONS) for model in (MODEL, "NormalMean", f"{__file__}:MODEL")]
    assert results[0].summary == results[1].summary == results[2].summary
    assert results[0].summary[0]["mean"] < 1e-6  # the posterior is Gaussian


def test_theta0_has_no_default():
    with pytest.raises(bb.InputError, match="theta0"):
        bb.rates(MODEL, prior="normal(0,1)")


def test_fingerprint_depends_on_the_source():
    class ShiftedMean(NormalMean):
        def simulate_datasets(self, theta0, rng, count, n):
            return 1 + super().simulate_datasets(theta0, rng, count, n)

    assert MODELS["gamma"].fingerprint is None
    assert MODEL.fingerprint == NormalMean().fingerprint != ShiftedMean().fingerprint


@pytest.mark.usefixtures("stub_figures")
def test_probes_detect_changed_instance_state(tmp_path):
    bb.rates(MODEL, out=tmp_path, **OPTIONS)
    bb.rates(NormalMean(), out=tmp_path, **OPTIONS | {"replicates": 6})
    with pytest.raises(bb.InputError, match="model NormalMean"):
        bb.rates(NormalMean(data_scale=2.0), out=tmp_path, **OPTIONS | {"replicates": 8})


def test_truth_requires_an_expression():
    with pytest.raises(bb.InputError, match="no loglik expression"):
        bb.rates(MODEL, truth="normal(0,2)", prior="flat")


def test_sandwich_requires_pointwise_scores():
    x = np.random.default_rng(0).normal(1, 2, 30)
    options = {"prior": "normal(0,1)", "approx": "sandwich", "metric": "tv"}
    with pytest.raises(bb.InputError, match="SupportsPointwiseScores"):
        bb.compare(MODEL, x, **options)
    actual, expected = (
        bb.compare(model, x, **options).rows[0]["value"]
        for model in (NormalMean(ScoredLikelihood), "gaussian")
    )
    assert actual == pytest.approx(expected, rel=1e-5)


def test_simulator_shape_is_validated():
    class TwoAxes(NormalMean):
        def simulate_datasets(self, theta0, rng, count, n):
            return rng.normal(size=(count, n))

    with pytest.raises(bb.InputError, match=r"shape \(2, 100\), not \(2, 1, 100\)"):
        bb.rates(TwoAxes(), **OPTIONS)
