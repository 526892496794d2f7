"""The Gaussian with a fourth-order correction, the symmetric base of `skew-quartic`."""

import math

import numpy as np
from scipy import special

from ..core.caching import cached_property
from ..core.errors import InputError
from ..core.typing import Array
from ..numerics.linalg import transform_points, transform_tensor
from ..numerics.polynomials import MonomialBasis, get_monomial_basis
from ..numerics.quadrature.density_batch import UnivariateDensityBatch
from .base import Distribution, RandomGenerator
from .gaussian import Gaussian


def _sum_squares(tensor: Array) -> Array:
    return (tensor.reshape(len(tensor), -1) ** 2).sum(axis=1)


class QuarticGaussian(Distribution):
    """A batch of densities proportional to `gaussian` times 1 + b + b²/2 + a²/2.

    Here a = third[z, z, z]/6, b = fourth[z, z, z, z]/24 and z = basis·u, for the offset u.
    """

    is_batch = True

    def __init__(self, gaussian: Gaussian, third: Array, fourth: Array, basis: Array) -> None:
        self.gaussian, self.third, self.fourth, self.basis = gaussian, third / 6, fourth / 24, basis
        self.location, self.offset = gaussian.location, gaussian.offset

    @property
    def factor(self) -> Array:
        return self.gaussian.factor

    @cached_property
    def _standardized_tensors(self) -> tuple[Array, Array]:
        """The tensors of a and b in standard normal coordinates."""
        to_basis = self.basis @ self.factor
        return transform_tensor(self.third, to_basis), transform_tensor(self.fourth, to_basis)

    @cached_property
    def _log_normalizer(self) -> Array:
        """The logarithm (R,) of the correction's Gaussian mean, by Isserlis' theorem."""
        a, b = self._standardized_tensors
        b_trace, b_double_trace = np.einsum("rsstl->rtl", b), np.einsum("rsstt->r", b)
        a_squared = 6 * _sum_squares(a) + 9 * _sum_squares(np.einsum("rsst->rt", a))
        b_squared = 24 * _sum_squares(b) + 72 * _sum_squares(b_trace) + 9 * b_double_trace**2
        return np.log1p(3 * b_double_trace + (a_squared + b_squared) / 2)

    @cached_property
    def _forms(self) -> list[tuple[MonomialBasis, Array]]:
        """The monomials and the coefficients of a and b."""
        cubic, quartic = get_monomial_basis(self.dim, 3), get_monomial_basis(self.dim, 4)
        forms = (cubic, self.third), (quartic, self.fourth)
        return [(monomials, monomials.convert_tensors(tensor)) for monomials, tensor in forms]

    def _evaluate_correction(self, u: Array) -> Array:
        a, b = (terms.evaluate_polynomials(c, self.basis, u)[0] for terms, c in self._forms)
        return np.fmin(b + (a * a + b * b) / 2, 1e300)  # overflows only where the Gaussian is 0

    def evaluate_centered_log_density(self, u: Array) -> Array:
        logs = self.gaussian.evaluate_centered_log_density(u)
        return logs + np.log1p(self._evaluate_correction(u)) - self._log_normalizer[:, None]

    def draw_centered_samples(self, rng: RandomGenerator, count: int) -> Array:
        """Sample by rejection, from a radial mixture that bounds |a| and |b| by powers of |z|."""
        if (batch_size := len(self.location)) > 1:
            raise InputError("rvs", None, f"skew-quartic requires a batch of 1; got {batch_size}")
        a, b = (math.sqrt(_sum_squares(tensor)[0]) for tensor in self._standardized_tensors)
        powers, bounds = np.array([0, 2, 3, 4]), np.array([1, b, a * a / 2, b * b / 2])
        weights = bounds * 2.0**powers * special.poch(self.dim / 2, powers)
        draws, trial_count = [np.empty((1, self.dim, 0))], min(max(4 * count, 1000), 1 << 16)
        while sum(accepted.shape[2] for accepted in draws) < count:
            components = rng.choice(powers, trial_count, p=weights / weights.sum())
            squares = rng.chisquare(self.dim + 2 * components)
            z = rng.standard_normal((self.dim, trial_count))
            u = transform_points(self.factor, z * np.sqrt(squares) / np.linalg.norm(z, axis=0))
            thresholds = rng.random(trial_count) * (bounds * squares[:, None] ** powers).sum(axis=1)
            draws.append(u[:, :, thresholds < 1 + self._evaluate_correction(u)[0]])
        return np.concatenate(draws, axis=2)[:, :, :count]

    def to_base_records(self, template: Array) -> UnivariateDensityBatch:
        """If p = 1, return the records of a `SKEW_SYMMETRIC` density's symmetric base."""
        densities = self.gaussian.to_closed_form(template)
        unit = densities.records["scale"] * self.basis[:, 0, 0]
        densities.records["cubic"] = self.third.reshape(-1) * unit**3
        densities.records["quartic"] = self.fourth.reshape(-1) * unit**4
        return densities
