"""A polynomial tail along one of many coordinates, against one-dimensional quadrature."""

import numpy as np
import pytest
from scipy import stats

import bvmbench as bb


@pytest.mark.parametrize(("count", "method"), [(0, "hmc"), (50, "importance-sampling")])
def test_student_prior_on_a_level_with_no_events(count, method):
    design = {f"x{j}": column for j, column in enumerate(np.eye(32))}
    data = design | {"y": np.r_[count, np.full(31, 50)]}
    options = {"approx": "laplace", "metric": "variance", "marginal": "x0", "tolerance": 0.02}
    formula = "y ~ 0 + " + " + ".join(design)
    fit = bb.compare(
        "poisson-regression", data, formula=formula, prior="student-t(6,0,1)", **options
    )
    x = np.linspace(-500, 10, 200_001)
    weights = stats.poisson.pmf(count, np.exp(x)) * stats.t.pdf(x, 6)
    expected = np.cov(x, aweights=weights, ddof=0)
    (row,) = (row for row in fit.rows if row["approx"] == "posterior")
    assert fit.settings["reference"]["method"] == method
    assert abs(row["value"] - expected) < 3 * row["error"] < 0.12
