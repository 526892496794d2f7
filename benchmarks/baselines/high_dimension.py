"""A JAX baseline in float32 for regressions with many parameters.

One jitted function draws a data set, runs Newton's method, and estimates the TV of the posterior
to `laplace` and `skew-modal` by importance sampling from the Laplace approximation.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import linalg, special

_KAPPA, _PRIOR_VARIANCE = math.sqrt(2 * math.pi) / 12, 25.0
_NEWTON_STEP_COUNT, _NODE_CHUNK_SIZE = 4, 256


def _evaluate_probit(eta: jax.Array) -> jax.Array:
    """Several times faster than `log_ndtr`, and accurate enough for eta > -12."""
    return jnp.log(special.erfc(-eta * math.sqrt(0.5)) / 2)


def build_baseline(
    model: str, theta0: np.ndarray, n: int, node_count: int
) -> Callable[[int, int], np.ndarray]:
    """Return a function of the seeds of the data and of the nodes that gives the two TVs."""
    log_cdf = jax.nn.log_sigmoid if model == "logit" else _evaluate_probit
    score = jax.grad(log_cdf)
    curvature = jax.grad(score)
    scores, curvatures, cubics = map(jax.vmap, (score, curvature, jax.grad(curvature)))
    start, dim = jnp.asarray(theta0, jnp.float32), len(theta0)
    prior_precision = jnp.eye(dim, dtype=jnp.float32) / _PRIOR_VARIANCE

    @jax.jit
    def compute_distances(data_seed: int, node_seed: int) -> jax.Array:
        design_key, response_key = jax.random.split(jax.random.key(data_seed))
        design = jax.random.normal(design_key, (n, dim), jnp.float32).at[:, 0].set(1)
        uniforms = jax.random.uniform(response_key, (n,), jnp.float32)
        design = jnp.where((jnp.log(uniforms) < log_cdf(design @ start))[:, None], design, -design)

        def factorize_precision(eta: jax.Array) -> jax.Array:
            return linalg.cholesky(prior_precision - (design.T * curvatures(eta)) @ design)

        mode = start
        for _ in range(_NEWTON_STEP_COUNT):
            eta = design @ mode
            gradient = scores(eta) @ design - mode / _PRIOR_VARIANCE
            mode += linalg.cho_solve((factorize_precision(eta), False), gradient)
        eta = design @ mode
        z = jax.random.normal(jax.random.key(~node_seed), (dim, node_count), jnp.float32)
        offsets = linalg.solve_triangular(factorize_precision(eta), z)
        terms, third = log_cdf(eta)[:, None], cubics(eta)[:, None]

        def sum_terms(h: jax.Array) -> tuple[jax.Array, jax.Array]:
            changes = design @ h
            return (log_cdf(eta[:, None] + changes) - terms).sum(0), (third * changes**3).sum(0)

        chunks = offsets.reshape(dim, -1, _NODE_CHUNK_SIZE).swapaxes(0, 1)
        log_likelihoods, forms = (sums.ravel() for sums in jax.lax.map(sum_terms, chunks))
        log_priors = -((mode[:, None] + offsets) ** 2).sum(0) / (2 * _PRIOR_VARIANCE)
        weights = node_count * jax.nn.softmax(log_likelihoods + log_priors + (z * z).sum(0) / 2)
        skewing = special.ndtr(_KAPPA * forms)
        return jnp.array([abs(weights - q).mean() for q in (1, skewing / skewing.mean())]) / 2

    return lambda data_seed, node_seed: np.asarray(compute_distances(data_seed, node_seed))
