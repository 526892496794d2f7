"""TV to skew-modal in several dimensions, with the likelihood evaluated at every node.

Newton's method finds the mode. Nodes are antithetic scrambled Sobol points from a Gaussian 1.5
times wider than Laplace, and both densities are normalized on them. Priors are the defaults.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from scipy import special, stats

from .backends import CORES
from .one_parameter import KAPPA

_PROPOSAL_SCALE = 1.5


def _sum_chunks(xp: Any, sum_chunk: Any, data: Any) -> Any:
    """Sum `sum_chunk` over chunks of observations that fit in the cache."""
    chunks = xp.moveaxis(data.reshape(*data.shape[:2], -1, math.gcd(data.shape[2], 50)), 2, 0)
    if xp is np:
        return sum(map(sum_chunk, chunks))
    from jax import lax

    return lax.scan(
        lambda total, chunk: (total + sum_chunk(chunk), None), sum_chunk(chunks[0]), chunks[1:]
    )[0]


class BaselineModel:
    """Data have the axes (replicate, column, observation), and points (replicate, p, node)."""

    theta0: tuple[float, ...]
    nodes = 4096  # the largest count whose RMS error is not below bvmbench's
    newton_steps = 5
    value_batch_size = 1 << 20

    def draw_data(self, rng: Any, n: int, count: int) -> Any:
        raise NotImplementedError

    def draw_on_threads(self, n: int, count: int) -> Any:
        def draw_chunk(k: int) -> Any:
            return self.draw_data(np.random.default_rng(k), n, len(range(k, count, CORES)))

        with ThreadPoolExecutor(CORES) as pool:
            return np.concatenate(list(pool.map(draw_chunk, range(CORES))))

    def to_columns(self, data: Any) -> Any:
        return data[None]

    def count_rows(self, n: int) -> int:
        return n

    def choose_start(self, xp: Any, data: Any) -> Any:
        return xp.tile(xp.array(self.theta0), (len(data), 1))


class Probit(BaselineModel):
    theta0 = (0.3, 0.7, -0.5)

    def draw_data(self, rng: Any, n: int, count: int) -> Any:
        design = np.concatenate(
            [np.ones((count, 1, n)), rng.standard_normal((count, 2, n))], axis=1
        )
        return design * np.sign(self.theta0 @ design - rng.standard_normal((count, n)))[:, None]

    def to_columns(self, data: Any) -> Any:
        return data["X"].T * (2 * data["y"] - 1)

    def evaluate_log_posterior(self, xp: Any, sp: Any, data: Any, theta: Any) -> Any:
        def sum_chunk(chunk: Any) -> Any:
            return xp.log(sp.erfc(chunk.mT @ (theta * -math.sqrt(0.5)))).sum(axis=1)

        return _sum_chunks(xp, sum_chunk, data) - (theta**2).sum(axis=1) / 50

    def compute_derivatives(self, xp: Any, sp: Any, data: Any, theta: Any) -> Any:
        eta = xp.einsum("rs,rsn->rn", theta, data)
        g = xp.exp(-eta * eta / 2) * math.sqrt(2 / math.pi) / sp.erfc(eta * -math.sqrt(0.5))
        h = -g * (eta + g)
        second = (data * h[:, None]) @ data.mT - xp.eye(3) / 25

        def compute_third() -> Any:
            weighted = data * (-h * (eta + g) - g * (1 + h))[:, None]
            return (weighted[:, :, None] * data[:, None]) @ data.mT[:, None]

        return (data * g[:, None]).sum(axis=2) - theta / 25, second, compute_third


class Gamma(BaselineModel):
    """The data are n, Σx and Σlog x."""

    theta0, newton_steps, value_batch_size = (2.0, 2.0), 7, 1 << 18

    def draw_data(self, rng: Any, n: int, count: int) -> Any:
        return self.to_columns(rng.gamma(2.0, 0.5, (count, n)))

    def to_columns(self, x: Any) -> Any:
        return np.stack([np.full(x.shape[:-1], x.shape[-1]), x.sum(-1), np.log(x).sum(-1)], -1)[
            ..., None
        ]

    def count_rows(self, n: int) -> int:
        return 1

    def choose_start(self, xp: Any, data: Any) -> Any:
        return xp.full((len(data), 2), 1.2)

    def evaluate_log_posterior(self, xp: Any, sp: Any, data: Any, theta: Any) -> Any:
        (n, total, logs), (a, b) = data.swapaxes(0, 1), theta.swapaxes(0, 1)
        value = n * (a * xp.log(b) - sp.gammaln(a)) + a * (logs - 2) - b * (total + 2)
        return xp.where((a > 0) & (b > 0), value, -xp.inf)

    def compute_derivatives(self, xp: Any, sp: Any, data: Any, theta: Any) -> Any:
        (n, total, logs), (a, b) = data[:, :, 0].T, theta.T
        first = xp.array([n * (xp.log(b) - sp.digamma(a)) + logs - 2, n * a / b - total - 2])
        second = n * xp.array([[-sp.polygamma(1, a), 1 / b], [1 / b, -a / b**2]])

        def compute_third() -> Any:
            mixed, zero = -(b**-2), 0 * a
            return (
                n
                * xp.array(
                    [
                        [[-sp.polygamma(2, a), zero], [zero, mixed]],
                        [[zero, mixed], [mixed, 2 * a / b**3]],
                    ]
                )
            ).T

        return first.T, second.T, compute_third


class Weibull(BaselineModel):
    """For JAX alone, which differentiates it. The data are log x."""

    theta0, value_batch_size = (1.5, 2.0), 1 << 26

    def draw_data(self, rng: Any, n: int, count: int) -> Any:
        return np.log(2.0 * rng.weibull(1.5, (count, 1, n)))

    def to_columns(self, x: Any) -> Any:
        return np.log(x)[None]

    def evaluate_log_posterior(self, xp: Any, sp: Any, data: Any, theta: Any) -> Any:
        (k, scale), n = theta.swapaxes(0, 1), data.shape[2]

        def sum_chunk(chunk: Any) -> Any:
            return xp.exp(k[:, None] * (chunk.mT - xp.log(scale)[:, None])).sum(axis=1)

        powers = sum_chunk(data) if theta.shape[2] == 1 else _sum_chunks(xp, sum_chunk, data)
        return (
            n * (xp.log(k) - k * xp.log(scale)) + k * data.sum(axis=2) - powers - (k + scale) / 10
        )

    def compute_derivatives(self, xp: Any, sp: Any, data: Any, theta: Any) -> Any:
        import jax

        first = jax.jacfwd(
            lambda at, x: self.evaluate_log_posterior(xp, sp, x[None], at[None, :, None])[0, 0]
        )
        second = jax.jacfwd(first)
        return (
            jax.vmap(first)(theta, data),
            jax.vmap(second)(theta, data),
            lambda: jax.vmap(jax.jacfwd(second))(theta, data),
        )


MODELS: dict[str, Any] = {"probit": Probit(), "gamma": Gamma(), "weibull": Weibull()}


@cache
def _build_nodes(dim: int, count: int) -> Any:
    half = _PROPOSAL_SCALE * special.ndtri(stats.qmc.Sobol(dim, seed=0).random(count // 2)).T
    return np.hstack([half, -half])


def compute_tv(xp: Any, sp: Any, data: Any, *, model: Any, nodes: int) -> Any:
    with np.errstate(all="ignore"):
        mode = model.choose_start(xp, data)
        for _ in range(model.newton_steps):
            first, second, _ = model.compute_derivatives(xp, sp, data, mode)
            mode = mode - xp.linalg.solve(second, first[:, :, None])[:, :, 0]
        _, second, compute_third = model.compute_derivatives(xp, sp, data, mode)
        z = _build_nodes(mode.shape[1], nodes)
        factor = xp.linalg.cholesky(xp.linalg.inv(-second))
        squares = (z * z).sum(axis=0)
        logs = model.evaluate_log_posterior(
            xp, sp, data, mode[:, :, None] + factor @ z
        ) + squares / (2 * _PROPOSAL_SCALE**2)
        p = xp.exp(logs - logs.max(axis=1, keepdims=True))
        whitened = xp.einsum(
            "rstl,rsa,rtb,rlc->rabc", compute_third(), factor, factor, factor, optimize=True
        )
        cubic = whitened.reshape(len(data), -1) @ np.einsum("ak,bk,ck->abck", z, z, z).reshape(
            -1, nodes
        )
        q = np.exp(squares * (1 / _PROPOSAL_SCALE**2 - 1) / 2) * sp.erfc(
            cubic * (-KAPPA * math.sqrt(0.5))
        )
        return (
            abs(p / p.sum(axis=1, keepdims=True) - q / q.sum(axis=1, keepdims=True)).sum(axis=1) / 2
        )
