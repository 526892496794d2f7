"""A model, an approximation and a metric that are defined outside the package."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import special

import bvmbench as bb
from bvmbench.approximations import APPROXIMATIONS
from bvmbench.core.protocols import SupportsHessian
from bvmbench.core.status import Estimate
from bvmbench.distributions.supports import REAL
from bvmbench.likelihoods.base import Likelihood
from bvmbench.metrics.base import METRICS, Estimator, Metric
from bvmbench.models import MODELS
from bvmbench.models.numerical import NumericalModel

THETA0, PRIOR = (0.4, -0.3), "normal(0,2)"
VALUE_APPROXIMATIONS = "laplace,bvm,wald,variational,moment-matched,skew-symmetric"
STUDY = {"theta0": THETA0, "prior": PRIOR, "n": [30, 300], "replicates": 4}


class ValueLikelihood(Likelihood):
    """Gamma observations with the shape exp(a) and the rate exp(b)."""

    def compute_sums(self, dataset_indices):
        x = self.data[dataset_indices]
        return x.shape[2], x.sum(axis=2), np.log(x).sum(axis=2)

    def evaluate_log_density(self, theta, dataset_indices):
        n, total, log_total = self.compute_sums(dataset_indices)
        shape, b = np.exp(theta[:, 0]), theta[:, 1]
        return shape * (n * b + log_total) - n * special.gammaln(shape) - np.exp(b) * total


class GradientLikelihood(ValueLikelihood):
    def evaluate_gradient(self, theta, dataset_indices):
        n, total, log_total = self.compute_sums(dataset_indices)
        shape, b = np.exp(theta[:, 0]), theta[:, 1]
        by_a = shape * (n * b + log_total - n * special.digamma(shape))
        return np.stack([by_a, n * shape - np.exp(b) * total], axis=1)


class HessianLikelihood(GradientLikelihood):
    def compute_hessian(self, theta, dataset_indices):
        n, total, _ = self.compute_sums(dataset_indices)
        shape, rate = np.exp(theta).T
        by_a = self.evaluate_gradient(theta[:, :, None], dataset_indices)[:, 0, 0]
        by_aa = by_a - n * shape**2 * special.polygamma(1, shape)
        return np.array([[by_aa, n * shape], [n * shape, -rate * total[:, 0]]]).T


class DirectionalLikelihood(ValueLikelihood):
    def evaluate_directional_derivative(self, theta, dataset_indices, directions, order):
        n, total, log_total = self.compute_sums(dataset_indices)
        shape, b, (u, v) = np.exp(theta[:, :1]), theta[:, 1:], directions.swapaxes(0, 1)
        log_gamma = sum(
            special.stirling2(order, k) * shape**k * special.polygamma(k - 1, shape)
            for k in range(1, order + 1)
        )
        by_a = u**order * (shape * (n * b + log_total) - n * log_gamma)
        return by_a + order * n * shape * u ** (order - 1) * v - v**order * np.exp(b) * total


class ValueModel(NumericalModel):
    parameters = ("a", "b")

    def build_likelihood(self, observations):
        return ValueLikelihood(observations)

    def simulate_datasets(self, theta0, rng, count, n):
        return rng.gamma(np.exp(theta0[0]), np.exp(-theta0[1]), (count, 1, n))


class GradientModel(ValueModel):
    def build_likelihood(self, observations):
        return GradientLikelihood(observations)


class HessianModel(ValueModel):
    def build_likelihood(self, observations):
        return HessianLikelihood(observations)


class DirectionalModel(ValueModel):
    def build_likelihood(self, observations):
        return DirectionalLikelihood(observations)


class ReferenceModel(NumericalModel):
    """The same model as an expression, whose Taylor series are exact."""

    parameters, ranges = ("a", "b"), (REAL, REAL)
    loglik = "exp(a)*(b + log(x)) - loggamma(exp(a)) - exp(b)*x"
    simulate_datasets = ValueModel.simulate_datasets


class LocationLikelihood(Likelihood):
    def evaluate_log_density(self, theta, dataset_indices):
        x = self.data[dataset_indices]
        return -x.shape[2] * (theta[:, 0] - x.mean(axis=2)) ** 2 / 2


class LocationModel(NumericalModel):
    name = "location"
    parameters = ("m",)

    def build_likelihood(self, observations):
        return LocationLikelihood(observations)

    def simulate_datasets(self, theta0, rng, count, n):
        return rng.normal(theta0[0], 1.0, (count, 1, n))


@bb.approximation(name="shifted")
def build_shifted(posterior):
    """The Laplace approximation, shifted by half a standard deviation."""
    return bb.Gaussian(
        posterior.mode + np.sqrt(posterior.covariance[:, 0]) / 2, posterior.covariance
    )


@dataclass(frozen=True)
class LocationError(Estimator):
    """The distance from the posterior mode to the approximation's location."""

    def compute_estimate(self, pair):
        distances = np.linalg.norm(pair.approximation.location - pair.posterior.mode, axis=1)
        return Estimate(distances[None], pair.posterior.status)


@pytest.fixture
def registered_extensions():
    metric = Metric(
        "location-error",
        "distance of the locations",
        lambda options: LocationError(),
        is_distance=True,
    )
    entries = (MODELS, LocationModel()), (APPROXIMATIONS, build_shifted), (METRICS, metric)
    for registry, entry in entries:
        registry.register(entry)
    yield
    for registry, entry in entries:
        del registry[entry.name]


def get_means(result):
    return [row["mean"] for row in result.summary]


def test_registered_model_approximation_and_metric_match_closed_forms(registered_extensions):
    options = {"theta0": 1.0, "prior": "normal(0,1)", "n": [15, 99], "replicates": 3}
    result = bb.rates("location", approx="shifted", metric="tv,location-error", **options)
    means = {(row["metric"], row["n"]): row["mean"] for row in result.summary}
    for n in options["n"]:
        assert means["tv", n] == pytest.approx(2 * special.ndtr(0.25) - 1, rel=1e-6)
        assert means["location-error", n] == pytest.approx(0.5 / np.sqrt(n + 1), rel=1e-6)


@pytest.mark.parametrize(
    ("model", "approx"),
    [
        (ValueModel(), VALUE_APPROXIMATIONS),
        (GradientModel(), "laplace,bvm"),
        (HessianModel(), "laplace,bvm"),
        (DirectionalModel(), "laplace,skew-bvm,skew-modal,skew-quartic"),
    ],
)
def test_each_capability_matches_the_exact_taylor_series(model, approx):
    result, expected = (bb.rates(m, approx=approx, **STUDY) for m in (model, ReferenceModel()))
    assert not any(row["undefined"] for row in result.summary)
    np.testing.assert_allclose(get_means(result), get_means(expected), rtol=2e-3)


@pytest.mark.parametrize("model", [ValueModel(), GradientModel(), HessianModel()])
@pytest.mark.parametrize(
    ("approx", "capability"),
    [
        ("skew-modal", "SupportsDirectionalDerivatives"),
        ("sandwich", "SupportsPointwiseScores"),
        ("ep", "SupportsLinearPredictor"),
        (bb.approximation(lambda posterior: posterior.third), "SupportsDirectionalDerivatives"),
    ],
)
def test_missing_capability_is_reported_before_the_study(model, approx, capability, tmp_path):
    with pytest.raises(bb.InputError, match=capability):
        bb.rates(model, approx=approx, out=tmp_path / "study", **STUDY)
    assert not (tmp_path / "study").exists()


def test_log_density_model_supports_every_metric_and_resumes(tmp_path):
    metrics = [name for name in METRICS if name not in ("log-ratio", "predictive-error")]
    options = STUDY | {"approx": "laplace", "metric": metrics, "marginal": "a", "radius": 0.3}
    bb.rates(ValueModel(), out=tmp_path / "study", **options | {"replicates": 2})
    resumed = bb.rates(ValueModel(), out=tmp_path / "study", **options)
    assert get_means(bb.load(tmp_path / "study")) == get_means(resumed)
    expected = bb.rates(ReferenceModel(), **options)
    np.testing.assert_allclose(get_means(resumed), get_means(expected), rtol=2e-3, atol=1e-9)


def test_compare_accepts_a_log_density_model():
    x = np.random.default_rng(0).gamma(2.0, 3.0, 60)
    result = bb.compare(ValueModel(), x, prior=PRIOR)
    assert list(result.approximations) == ["wald", "laplace", "skew-symmetric"]
    options = {"prior": PRIOR, "approx": list(result.approximations)}
    result, expected = (bb.compare(m, x, **options) for m in (ValueModel(), ReferenceModel()))
    values, expected_values = ([row["value"] for row in fit.rows] for fit in (result, expected))
    np.testing.assert_allclose(values, expected_values, rtol=2e-3)
    np.testing.assert_allclose(result.mle, expected.mle, rtol=1e-7)


def test_compare_reads_the_response_that_the_model_names():
    class RegressionModel(ReferenceModel):
        columns, loglik = ("z", "y"), "-(y - a - b*z)**2 / 2"

    z, y = np.random.default_rng(0).normal(size=(2, 20))
    result = bb.compare(RegressionModel(), {"y": y, "z": z, "x": -y}, prior="flat", metric="mean")
    np.testing.assert_allclose(result.mle, np.polyfit(z, y, 1)[::-1], rtol=1e-7)


def test_metric_with_a_missing_capability_is_refused():
    metric = Metric("x", "", lambda _: LocationError(), required_capabilities=(SupportsHessian,))
    with pytest.raises(bb.InputError, match="SupportsHessian"):
        bb.rates(GradientModel(), metric=metric, **STUDY)


def test_replay_takes_a_metric_object(tmp_path):
    metric = Metric("error", "", lambda _: LocationError(), is_distance=True)
    options = {"approx": "wald", "n": 20, "replicates": 4, "keep_values": True}
    study = bb.rates("poisson", metric=["tv", metric], out=tmp_path, **options)
    expected = study.replicate_values(20, metric="error")["value"][3]
    assert bb.replay(tmp_path, 20, 3, metric=metric).rows[1]["value"] == pytest.approx(expected)
    with pytest.raises(bb.InputError, match="as metric="):
        bb.replay(tmp_path, 20, 3)


def test_changed_metric_is_refused_on_resume(tmp_path):
    original = Metric("error", "", lambda _: LocationError(), is_distance=True)
    changed = replace(original, extract_value=lambda columns, theta0: 2 * columns[0])
    options = {"approx": "wald", "n": 20, "out": tmp_path}
    bb.rates("poisson", metric=original, replicates=4, **options)
    bb.rates("poisson", metric=original, replicates=6, **options)
    with pytest.raises(bb.InputError, match="metric error has been edited"):
        bb.rates("poisson", metric=changed, replicates=8, **options)
