"""Skew-symmetric distributions: a symmetric density times a skewing factor."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError, lookup_name
from ..core.protocols import FrozenDistribution
from ..core.status import Status, combine_statuses
from ..core.typing import Array
from ..core.user_code import translate_user_errors
from ..kernels import interpreter
from ..numerics import linalg
from ..numerics.cubature.antithetic import AntitheticNodes
from ..numerics.cubature.proposals import LogDensityFunction
from ..numerics.linalg import compute_gram, transform_points
from ..numerics.quadrature.density_batch import UnivariateDensityBatch
from .base import Distribution, RandomGenerator
from .density import Density
from .gaussian import Gaussian
from .parameters import broadcast_parameter
from .skewing_functions import DirectionalCubic, OddCubic, PosteriorOdds

# log G(t) = sign·operation(sign·t)
_NAMED_G = {"normal": (interpreter.LOG_NORMAL_CDF, 1.0), "logistic": (interpreter.SOFTPLUS, -1.0)}
_G_STEP = 1e-4  # of the central difference of log G


class SkewSymmetric(Distribution):
    """The distribution of loc + scale·Y, where Y has the density 2·base(y)·G(w(y − c)).

    Parameters
    ----------
    base : Gaussian, Density or frozen scipy.stats distribution
        Symmetric about its center c. A batch gives a batch.
    w : callable
        An odd function, from offsets (K, p), or (K,) if p = 1, to (K,). In a batch it maps
        (R, K, p) to (R, K).
    G : {"normal", "logistic"}, callable or scipy.stats distribution, default "normal"
        A distribution function with G(−t) = 1 − G(t).
    loc : array_like, shape (p,) or (R, p), default 0
    scale : array_like, optional
        A number, one number for each coordinate, or a matrix (p, p) or (R, p, p).

    Examples
    --------
    A linear `w` gives Azzalini's skew-normal distribution:

    >>> import bvmbench as bb
    >>> skew_normal = bb.SkewSymmetric(bb.Gaussian(0, 1), lambda h: h)
    >>> skew_normal.cdf([0, 1]).round(4)
    array([0.25  , 0.7079])
    """

    _scale: Array | None = None

    def __init__(
        self,
        base: Distribution | FrozenDistribution,
        w: Callable[[Array], ArrayLike] | OddCubic | DirectionalCubic | PosteriorOdds,
        G: str | Callable[[Array], ArrayLike] | FrozenDistribution = "normal",
        loc: ArrayLike = 0.0,
        scale: ArrayLike | None = None,
    ) -> None:
        self.base: Any = base if isinstance(base, Distribution) else Density.from_scipy(base)
        self.G: Any = G  # a name, a function, or a distribution with `logcdf`
        self.w, self.is_batch = w, self.base.is_batch
        if isinstance(G, str):
            lookup_name("G", G, _NAMED_G)
        if not (callable(w) or isinstance(w, OddCubic | DirectionalCubic | PosteriorOdds)):
            raise InputError("w", w, "must be an odd function of the offset from the center")
        self.is_heavy_tailed = self.base.is_heavy_tailed
        self.is_closed = not callable(w) and self.base.is_closed
        self.location, self.offset = self.base.location, self.base.offset
        if scale is not None:
            self._set_scale(np.asarray(scale, dtype=float))
        self._is_transformed = scale is not None or bool(np.count_nonzero(loc))
        if self._is_transformed:
            self.location = self.location + broadcast_parameter("loc", loc, *self.location.shape)
        if not self.is_closed:
            self._check_symmetry()

    def _set_scale(self, scale: Array) -> None:
        count, dim = self.location.shape
        if scale.ndim < 2 or (self.is_batch and scale.shape == (count, dim)):
            scale = broadcast_parameter("scale", scale, count, dim)[:, None] * np.eye(dim)
        self._scale = scale = broadcast_parameter("scale", scale, count, dim, dim)
        lower, inverse = linalg.cholesky(compute_gram(scale))
        if not self.is_batch and np.isnan(lower).any():
            raise InputError("scale", scale[0].tolist(), "must be nonsingular")
        self._inverse_scale = scale.mT @ compute_gram(inverse.mT)
        self._log_determinant = linalg.compute_log_determinant(lower)
        self.location, self.offset = linalg.contract_vector(scale, self.location + self.offset), 0.0

    def _check_symmetry(self) -> None:
        """Raise unless `w`, `G` and `base` have the symmetries that normalize the density."""
        rng, t = np.random.default_rng(0), np.array([[0, 0.4, 1.1, 2.5]])
        with np.errstate(all="ignore"):
            y = transform_points(self.base.factor, rng.normal(size=(self.dim, 9)))
            w, log_base = self._evaluate_w(y), self.base.evaluate_centered_log_density
            sums = np.exp(self._evaluate_log_G(t)) + np.exp(self._evaluate_log_G(-t))
            residuals = {
                ("w", "odd: w(-h) = -w(h)"): abs(w + self._evaluate_w(-y)) / (1 + abs(w)),
                ("G", "symmetric: G(-t) = 1 - G(t)"): abs(sums - 1),
                ("base", "symmetric about its center"): abs(log_base(y) - log_base(-y)),
            }
        for (option, rule), residual in residuals.items():
            if (residual > 1e-6).any():
                problem = f"must be {rule}; got a discrepancy of {np.nanmax(residual):.2g}"
                raise InputError(option, None, problem)

    def _evaluate_w(self, y: Array) -> Array:
        if callable(self.w):
            return self.call_user_function("w", self.w, y)
        return self.w.evaluate_skewing(y)

    def _evaluate_log_G(self, t: Array) -> Array:
        if not isinstance(self.G, str):
            with translate_user_errors("G", None):
                return self.G.logcdf(t) if hasattr(self.G, "logcdf") else np.log(self.G(t))
        (operation, sign), out = _NAMED_G[self.G], np.empty(t.shape)
        arguments = linalg.as_contiguous(t if sign > 0 else -t)
        interpreter.apply_operation(operation, 0, arguments.ravel(), out.ravel())
        return out if sign > 0 else -out

    @property
    def factor(self) -> Array:
        return self.base.factor if self._scale is None else self._scale @ self.base.factor

    @property
    def status(self) -> Array:
        if isinstance(self.w, PosteriorOdds):
            return combine_statuses(self.base.status, super().status)
        if isinstance(self.w, DirectionalCubic):
            return Status.NOT_A_NUMBER.assign_where(np.isnan(self.w.linear[:, 0]), super().status)
        is_nan = np.isnan(self._evaluate_w(self.base.factor.sum(axis=2, keepdims=True)))[:, 0]
        return Status.NOT_A_NUMBER.assign_where(is_nan, super().status)

    def evaluate_centered_log_density(self, u: Array) -> Array:
        y, constant = u, np.array(math.log(2))
        if self._scale is not None:
            y = transform_points(self._inverse_scale, u)
            constant = constant - self._log_determinant[:, None]
        logs = self._evaluate_log_G(self._evaluate_w(y)) + constant
        logs += self.base.evaluate_centered_log_density(y)
        return logs

    def evaluate_centered_pairs(self, nodes: AntitheticNodes) -> Array:
        if self._scale is not None or not isinstance(self.w, DirectionalCubic | PosteriorOdds):
            return super().evaluate_centered_pairs(nodes)
        w = self.w.evaluate_at_nodes(nodes)
        log_base = self.base.evaluate_centered_log_density(nodes.offsets) + math.log(2)
        return self._evaluate_log_G(np.stack([w, -w], axis=1)) + log_base[:, None]

    def get_gradient_function(self) -> LogDensityFunction | None:
        w, base_gradient = self.w, self.base.get_gradient_function()
        if self._scale is not None or not (
            base_gradient and isinstance(w, DirectionalCubic | PosteriorOdds)
        ):
            return None

        def evaluate_gradient(u: Array) -> Array:
            t = w.evaluate_skewing(u)
            change = self._evaluate_log_G(t + _G_STEP) - self._evaluate_log_G(t - _G_STEP)
            return base_gradient(u) + w.evaluate_gradient(u) * (change / (2 * _G_STEP))[:, None]

        return evaluate_gradient

    def draw_centered_samples(self, rng: RandomGenerator, count: int) -> Array:
        y = self.base.draw_centered_samples(rng, count)
        if count:
            probabilities = np.exp(self._evaluate_log_G(self._evaluate_w(y)))
            y = np.where((rng.random((len(y), count)) < probabilities)[:, None], y, -y)
        return y if self._scale is None else transform_points(self._scale, y)

    @property
    def _closed_skewing(self) -> OddCubic | PosteriorOdds | None:
        """`w`, if the kernels have a formula for the density."""
        if isinstance(self.w, PosteriorOdds):
            return self.w if self.w.posterior.is_closed_form and self.w.shift is None else None
        is_plain = isinstance(self.base, Gaussian) and not self._is_transformed
        return self.w if is_plain and isinstance(self.w, OddCubic) and self.G == "normal" else None

    def get_template_records(self) -> UnivariateDensityBatch:
        if isinstance(w := self._closed_skewing, PosteriorOdds):
            return w.posterior.densities
        return super().get_template_records()

    def to_closed_form(self, template: Array) -> UnivariateDensityBatch | None:
        if not (w := self._closed_skewing):
            return None
        base = self.base.to_base_records(template)
        w.update_records(records := base.records)
        is_nan = ~np.isfinite(records["linear"] + records["cubic"] + records["quartic"])
        status = Status.NOT_A_NUMBER.assign_where(is_nan, base.status)
        return UnivariateDensityBatch(base.records, status)

    def get_closed_marginal(self, indices: list[int]) -> Distribution | None:
        w = self.w if isinstance(self.w, DirectionalCubic) else self._closed_skewing
        if not (isinstance(w, OddCubic | DirectionalCubic) and w.has_closed_marginals):
            return None
        base = self.base.get_closed_marginal(indices)
        return SkewSymmetric(base, w.marginalize_skewing(indices, self.factor))
