"""Gaussian expectations of a regression's derivatives, by one quadrature for each observation."""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ..core.typing import Array
from ..likelihoods.derivatives import evaluate_gradient
from ..likelihoods.linear_predictor import LinearPredictorLikelihood
from ..posteriors.batch import PosteriorBatch

_NODE_COUNTS = (8, 32, 160)  # by level


def compute_predictor_expectations(
    batch: PosteriorBatch, row: int, mean: Array, root: Array, level: int
) -> tuple[Array, Array]:
    """Return the log-posterior's mean gradient and negative Hessian under N(mean, root·rootᵀ).

    `mean` (p,) and `root` (p, p) are offsets from the center of the data set `row`, and the results
    are derivatives in z, for the offset mean + root·z. The prior must be a product.
    """
    likelihood, theta = batch.likelihood, batch.center[row] + mean
    assert isinstance(likelihood, LinearPredictorLikelihood)
    nodes, weights = hermegauss(_NODE_COUNTS[level])
    is_significant = weights > 1e-22
    nodes, weights = nodes[is_significant], weights[is_significant] / weights.sum()
    sd = np.linalg.norm(root, axis=1)
    points = theta[:, None] + sd[:, None] * nodes
    slopes = evaluate_gradient(batch.prior.density, points[None], np.zeros(1, np.intp))[0]
    gradient = slopes @ weights @ root
    precision = (root.T * (-slopes @ (weights * nodes) / sd)) @ root  # by Stein's lemma
    for block, design in likelihood.iter_design_blocks(row, len(nodes)):
        whitened = root.T @ design
        eta = theta @ design + np.outer(nodes, np.sqrt(np.einsum("sn,sn->n", whitened, whitened)))
        _, scores, half_curvatures = weights @ likelihood.compute_term_series(row, block, eta, 2)
        gradient += whitened @ scores
        whitened *= np.sqrt(np.maximum(-2 * half_curvatures, 0.0))
        precision += whitened @ whitened.T
    return gradient, precision
