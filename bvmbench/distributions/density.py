"""A distribution that is given by its log-density function."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..core.protocols import FrozenDistribution
from ..core.typing import Array
from ..numerics.linalg import cholesky
from .base import Distribution, RandomGenerator
from .parameters import validate_location_covariance


class Density(Distribution):
    """A distribution with any normalized log-density, or a batch of R such distributions.

    Parameters
    ----------
    logpdf : callable
        Maps points (K, p), or (K,) if p = 1, to log-densities (K,). In a batch it maps (R, K, p) to
        (R, K). NaN marks a point outside the support.
    location : array_like, shape (p,) or (R, p)
        A point in the bulk of the mass.
    covariance : array_like, shape (p, p) or (R, p, p)
        The approximate covariance. With `location`, it only places the integration nodes.
    rvs : callable, optional
        ``rvs(size, random_state)`` returns draws. Only the method `rvs` needs it.

    Examples
    --------
    >>> import bvmbench as bb
    >>> from scipy import stats
    >>> logistic = bb.Density(stats.logistic.logpdf, location=0, covariance=3)
    >>> logistic.cdf([0, 1]).round(4)
    array([0.5   , 0.7311])
    """

    is_heavy_tailed, is_closed = True, False

    def __init__(
        self,
        logpdf: Callable[[Array], ArrayLike],
        location: ArrayLike,
        covariance: ArrayLike,
        rvs: Callable[..., ArrayLike] | None = None,
    ) -> None:
        if not callable(logpdf):
            raise InputError("logpdf", logpdf, "must be a function of the points")
        self.location, matrices, self.is_batch = validate_location_covariance(
            location, covariance, "location"
        )
        self._logpdf, self._rvs, self._factor = logpdf, rvs, cholesky(matrices)[0]

    @classmethod
    def from_scipy(cls, frozen: FrozenDistribution) -> "Density":
        """Wrap a frozen `scipy.stats` distribution, located at its center."""
        logpdf = getattr(frozen, "logpdf", None)
        if logpdf and hasattr(frozen, "ppf"):
            low, median, high = frozen.ppf([0.16, 0.5, 0.84])
            return cls(logpdf, median, ((high - low) / 2) ** 2, frozen.rvs)
        if logpdf and hasattr(frozen, "mean") and hasattr(frozen, "cov"):
            return cls(logpdf, frozen.mean, frozen.cov, frozen.rvs)
        if logpdf and hasattr(frozen, "loc") and hasattr(frozen, "shape"):
            return cls(logpdf, frozen.loc, frozen.shape, frozen.rvs)
        expected = "a Gaussian, a Density or a continuous frozen scipy.stats distribution"
        raise InputError("base", None, f"must be {expected}; got {type(frozen).__name__}")

    @property
    def factor(self) -> Array:
        return self._factor

    @property
    def has_sampler(self) -> bool:
        """Whether `rvs` was given."""
        return self._rvs is not None

    def evaluate_centered_log_density(self, u: Array) -> Array:
        logs = self.call_user_function("logpdf", self._logpdf, self.location[:, :, None] + u)
        return np.fmax(logs, -np.inf)  # NaN, such as the logarithm of a negative parameter

    def draw_centered_samples(self, rng: RandomGenerator, count: int) -> Array:
        if self._rvs is None:
            raise InputError("rvs", None, "sampling requires Density(…, rvs=function); got None")
        draws = np.asarray(self._rvs(size=count, random_state=rng))
        return draws.reshape(len(self.location), count, self.dim).mT - self.location[:, :, None]
