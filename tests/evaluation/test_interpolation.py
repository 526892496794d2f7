import numpy as np
import pytest

import bvmbench as bb

rng = np.random.default_rng(0)
SAMPLES = {
    "exponential": (12, rng.gamma(12, 0.5, 20_000)),
    "gaussian": (30, rng.normal(30, 30**0.5, 20_000)),
    "poisson": (10**7, rng.poisson(3e7, 20_000)),
    "bernoulli": (20, rng.binomial(20, 0.3, 20_000)),
}


@pytest.mark.parametrize("model", SAMPLES)
@pytest.mark.parametrize("prior", [None, "student-t(2,0.4,0.05)"])
@pytest.mark.parametrize("metric", ["tv", "kl", "wasserstein", "log-tail", "upper", "bound-error"])
def test_interpolation_matches_direct_integration(model, prior, metric):
    n, sums = SAMPLES[model]
    batch, alone = (
        bb.evaluate(model, metric, "skew-bvm", n=n, sum=subset, prior=prior)[:500]
        for subset in (sums, sums[:500])
    )
    np.testing.assert_allclose(batch, alone, rtol=1e-9 if metric == "upper" else 3e-7, atol=1e-15)
