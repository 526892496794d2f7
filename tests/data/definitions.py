"""The user definitions of the stored examples."""

import bvmbench as bb

INFLATION = 1.1

waiting = bb.Model(
    parameters={"rate": "positive"},
    loglik="log(rate) - rate*x",
    simulate=lambda rng, n, rate: rng.exponential(1 / rate, n),
    theta0=2.0,
    prior="gamma(2,1)",
    support="positive",
)


@bb.approximation
def inflated(posterior):
    return bb.Gaussian(posterior.mode, INFLATION * posterior.covariance)


def overdispersed(rng, n):
    return rng.gamma(0.8, 0.5, n)
