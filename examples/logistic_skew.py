"""A new approximation: skew-modal with a logistic skewing function, which keeps its rate.

bvmbench rates poisson --approx skew-modal,examples/logistic_skew.py:logistic_skew
"""

import numpy as np

import bvmbench as bb


@bb.approximation(slope=-1)
def logistic_skew(posterior):
    def w(h):  # 2 G(w) ≈ 1 + w/2 must match the posterior's 1 + third[h, h, h]/6
        return np.einsum("rstl,rks,rkt,rkl->rk", posterior.third, h, h, h) / 3

    return bb.SkewSymmetric(bb.Gaussian(posterior.mode, posterior.covariance), w, "logistic")
