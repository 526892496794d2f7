"""Modes of log-posteriors with kinks."""

import numpy as np
import pytest
from scipy import optimize, special

import bvmbench as bb
from bvmbench.core.status import Status

from .helpers import fit_observations, fit_regression


def solve_logit_lasso(design, y, penalties):
    """Maximize over theta = positive part − negative part, which is a smooth bounded problem."""

    def compute_loss(parts):
        eta = np.subtract(*parts.reshape(2, -1)) @ design
        gradient = design @ (special.expit(eta) - y)
        loss = (np.logaddexp(0, eta) - y * eta).sum() + np.tile(penalties, 2) @ parts
        return loss, np.append(penalties + gradient, penalties - gradient)

    start, options = np.zeros(2 * len(design)), {"ftol": 0, "gtol": 1e-10}
    solution = optimize.minimize(
        compute_loss, start, jac=True, bounds=[(0, None)] * len(start), options=options
    )
    return np.subtract(*solution.x.reshape(2, -1))


@pytest.mark.parametrize("seed", range(8))
def test_lasso_mode_matches_a_bounded_solver_in_any_units(seed):
    rng = np.random.default_rng(seed)
    dim, penalty = 2 + seed % 4, (0.3, 6.0)[seed // 4]
    design = np.vstack([np.ones(150), rng.normal(size=(dim - 1, 150))])
    y = rng.random(150) < special.expit(rng.normal(0, 0.3, dim) @ design)
    expected = solve_logit_lasso(design, y, np.full(dim, penalty))
    units = np.append(1.0, 10.0 ** rng.integers(-6, 9, dim - 1))
    names = ["Intercept", *(f"x{j}" for j in range(1, dim))]
    prior = "".join(f"-{penalty * u}*abs({name})" for u, name in zip(units, names, strict=True))
    batch = fit_regression("logit", prior, design[1:] * units[1:, None], y)
    assert batch.status[0] == Status.NONE
    assert batch.mode_status[0] == (Status.MODE_ON_KINK if (expected == 0).any() else Status.NONE)
    np.testing.assert_allclose(batch.center[0] * units, expected, atol=1e-6)
    deviations = np.linalg.norm(batch.factor[0], axis=1) * units
    assert ((deviations > 0.03) & (deviations < 0.4)).all()


@pytest.mark.parametrize("distance", [-1e-1, -1e-4, 1e-6, 1e-3, 1e-1])
def test_soft_threshold_is_resolved_on_both_sides_of_the_kink(distance):
    model = bb.Model({"m": "real"}, "-(x - m)^2/2")
    batch = fit_observations(model, "-20*abs(m - 3)", np.full(10, 5 + distance))
    assert batch.mode_status[0] == (Status.NONE if distance > 0 else Status.MODE_ON_KINK)
    assert batch.center[0, 0] == pytest.approx(3 + max(distance, 0), abs=1e-8)


@pytest.mark.parametrize(("location", "scale"), [(0, 1), (5e-6, 1e-6), (1e9, 1e3)])
def test_laplace_likelihood_peaks_at_the_median(location, scale):
    x = np.random.default_rng(0).laplace(location, scale, 41)
    model = bb.Model({"m": "real", "s": "positive"}, "-log(s) - abs(x - m)/s")
    batch = fit_observations(model, "flat", x)
    assert (batch.status[0], batch.mode_status[0]) == (Status.NONE, Status.MODE_ON_KINK)
    expected = np.median(x), abs(x - np.median(x)).mean()
    np.testing.assert_allclose([batch.center[0], batch.mle[0]], [expected] * 2, 0, 1e-4 * scale)


@pytest.mark.parametrize("n", [2, 10, 26, 40])
def test_plateau_between_two_kinks_is_not_a_smooth_mode(n):
    x = np.sort(np.random.default_rng(n).laplace(50, 1, n))
    batch = fit_observations(bb.Model({"m": "real"}, "-abs(x - m)"), "flat", x)
    assert (batch.status[0], batch.mode_status[0]) == (Status.NONE, Status.MODE_ON_KINK)
    assert x[n // 2 - 1] <= batch.center[0, 0] <= x[n // 2]


def test_group_lasso_mode_is_on_its_kink():
    rng = np.random.default_rng(0)
    covariates, y = rng.normal(size=(2, 80)), rng.random(80) < 0.5
    batch = fit_regression("logit", "-40*sqrt(x1^2 + x2^2)", covariates, y)
    assert batch.mode_status[0] == Status.MODE_ON_KINK
    np.testing.assert_allclose(batch.center[0], [special.logit(y.mean()), 0, 0], atol=1e-7)


@pytest.mark.parametrize(
    ("spike", "status"),
    [("exp(-((m - 0.7)/1e-4)^2/2)", Status.NONE), ("exp(-abs(m - 0.7)/1e-4)", Status.MODE_ON_KINK)],
)
def test_mode_search_locates_a_prior_spike(spike, status):
    model = bb.Model({"m": "real"}, "-(x - m)^2/2")
    batch = fit_observations(model, f"log(1e4*{spike} + exp(-m^2/50))", np.full(25, 1.1))
    assert batch.center[0, 0] == pytest.approx(0.7, abs=1e-6)
    assert batch.mode_status[0] == status
    np.testing.assert_allclose(batch.secondary_modes.locations[0], [1.1 * 25 / 25.04], atol=1e-6)
