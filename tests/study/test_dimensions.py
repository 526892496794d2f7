"""Studies across dimensions: n as a rule in p, grids, and reductions over the coordinates."""

import json

import numpy as np
import pytest

import bvmbench as bb
from bvmbench.analysis.scaling import fit_scaling
from bvmbench.study.checkpointing import Checkpointer

RULE = {"approx": "laplace", "n": "40*p**2", "replicates": 3, "threads": 1}


def test_rule_gives_one_curve_with_the_cells_of_fixed_dimensions():
    result = bb.rates("multinomial", dim="8,2,4", **RULE)
    assert [(row["dim"], row["p"], row["n"]) for row in result.summary] == [
        (2, 2, 160),
        (4, 4, 640),
        (8, 8, 2560),
    ]
    (fit,) = result.slopes
    assert (fit["dim"], fit["theory"], fit["envelope_holds"]) == (None, 0.0, None)
    assert result.summary[1] == bb.rates("multinomial", **RULE | {"dim": 4, "n": 640}).summary[0]
    assert "n = 40*p**2" in repr(result)
    assert result.to_frame()["dim"].tolist() == [2, 4, 8]
    for kind in ("rates", "dimension", "collapse"):
        assert len(result.plot(kind=kind).axes[0].lines) > 1


def test_rule_has_theory_only_where_it_holds():
    def get_fit(**options):
        return bb.rates("multinomial", dim=[4, 6, 8], **RULE | options).slopes[0]

    assert get_fit(n="10*p**4")["theory"] == pytest.approx(-0.25)
    assert get_fit(n="10*p**4", approx="skew-symmetric")["theory"] == pytest.approx(-0.5)
    for options in ({"n": "200*p"}, {"n": "40*p**2*log(p)"}, {"prior": "dirichlet(5)"}):
        assert get_fit(**options)["theory"] is None
    coverage = get_fit(metric="coverage", replicates=2, approx=None, n="100*p**2")
    assert (coverage["marginal"], coverage["limit"]) == ("all-mean", None)


def test_rule_extends_resumes_and_replays(tmp_path):
    options = RULE | {"out": tmp_path, "keep_values": True}
    bb.rates("multinomial", dim=[2, 4], **options)
    options |= {"dim": [2, 3, 4], "replicates": 5}
    extended = bb.rates("multinomial", **options)
    fresh = bb.rates("multinomial", **options | {"out": None, "keep_values": False})
    assert extended.summary == fresh.summary == bb.load(tmp_path).summary
    (row,) = bb.replay(tmp_path, n=360, index=4).rows
    assert (row["dim"], row["value"]) == (3, extended.replicate_values(360)["value"][4])
    for change, message in (({"dim": [2, 3]}, "stored dim has 4"), ({"n": "41*p**2"}, "stored n")):
        with pytest.raises(bb.InputError, match=message):
            bb.rates("multinomial", **options | change)


def test_interrupted_rule_resumes_to_the_uninterrupted_result(tmp_path, monkeypatch):
    options, counts = RULE | {"dim": "4,8,16", "replicates": 40}, []

    def raise_after_first_result(checkpointer):
        counts[:] = [cell.count for cell in checkpointer.state.values()]
        if any(counts):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpointer, "on_poll", raise_after_first_result)
        bb.rates("multinomial", out=tmp_path, **options)
    assert min(counts) < 40
    resumed = bb.rates("multinomial", out=tmp_path, **options)
    assert resumed == bb.rates("multinomial", **options) == bb.load(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": "1000/p"}, "must increase"),
        ({"n": "p-2"}, "got 0 at p = 2"),
        ({"n": "p**40"}, "at p = 2"),
        ({"n": "p*q"}, "unknown symbol 'q'"),
        ({"n": "100,p**2"}, "one expression"),
        ({"marginal": "all"}, "every dim"),
        ({"match": "laplace"}, "fixed dim"),
        ({"theta0": [(0.2, 0.2), (0.3, 0.3), (0.2, 0.2, 0.2)]}, "one vector for each dim"),
        ({"metric": "coverage", "marginal": "all-max"}, "use all-mean"),
    ],
)
def test_invalid_rule_is_refused(options, message):
    with pytest.raises(bb.InputError, match=message):
        bb.rates("multinomial", dim=[2, 3], **RULE | options)


def test_grid_reports_both_exponents(tmp_path):
    options = {"dim": [8, 16, 32, 64], "n": [10**5, 10**6, 10**7], "out": tmp_path}
    result = bb.rates("multinomial", **RULE | options)
    (row,) = result.scaling
    assert 0.8 < row["dim_low"] < 1 < row["dim_high"] < 1.3
    assert -0.53 < row["low"] < -0.5 < row["high"] < -0.47
    assert json.loads((tmp_path / "study.json").read_text())["scaling"] == [row]
    assert bb.load(tmp_path).scaling == [row]
    assert "dim_slope" in (tmp_path / "scaling.csv").read_text()
    assert (tmp_path / "collapse.png").exists()
    assert "slope in p" in repr(result)


def test_scaling_intervals_cover_despite_corrections():
    rng = np.random.default_rng(0)
    p, n = (axis.ravel() for axis in np.meshgrid([16.0, 32, 64, 128], np.geomspace(1e5, 1e7, 5)))
    misses = 0
    for _ in range(100):
        first, second = rng.uniform(-4, 4), rng.uniform(-0.5, 0.5)
        values = p**1.5 / n * (1 + first / p + second * p / np.sqrt(n))
        replicates = values * (1 + 0.02 * rng.normal(size=(3, 20)))
        fit = fit_scaling(p, n, replicates.mean(axis=0), replicates.std(axis=0, ddof=1) / 3**0.5)
        misses += not (fit.dim_low < 1.5 < fit.dim_high and fit.low < -1 < fit.high)
        assert fit.dim_high - fit.dim_low < 0.5
    assert misses <= 5
    assert fit_scaling(p, 2 * p**2, values, 0.01 * values).slope is None  # p and n are collinear


def test_reductions_equal_those_of_the_coordinates(tmp_path):
    options = {
        "approx": "laplace",
        "marginal": ["all", "all-mean", "all-max"],
        "metric": "tv,width",
    }
    rows = bb.compare("multinomial", sum=[30, 60, 200], **options).rows
    result = bb.rates(
        "multinomial", dim=2, n=300, replicates=3, keep_values=True, out=tmp_path, **options
    )
    stored = [result.replicate_values(300, **{k: r[k] for k in options})["value"] for r in rows]
    assert [row["marginal"] for row in rows[:4]] == [["theta1"], ["theta2"], "all-mean", "all-max"]
    for values in (np.array([row["value"] for row in rows]), np.array(stored)):
        for first, second, mean, largest in np.split(values, 3):
            np.testing.assert_allclose(
                [mean, largest], [(first + second) / 2, np.fmax(first, second)]
            )
    assert rows[2]["error"] == pytest.approx((rows[0]["error"] + rows[1]["error"]) / 2, rel=1e-6)
