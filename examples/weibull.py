"""A model of two parameters, and an approximation that does not converge.

bvmbench rates examples/weibull.py:weibull --approx laplace,examples/weibull.py:inflated
"""

import bvmbench as bb

weibull = bb.Model(
    parameters={"shape": "positive", "scale": "positive"},
    loglik="log(shape/scale) + (shape-1)*log(x/scale) - (x/scale)**shape",
    simulate=lambda rng, n, shape, scale: scale * rng.weibull(shape, n),
    theta0=(1.5, 2.0),
    prior="exponential(0.1)",
    support="positive",  # so that the Fisher information comes by quadrature
)


@bb.approximation
def inflated(posterior):
    return bb.Gaussian(posterior.mode, 1.1 * posterior.covariance)
