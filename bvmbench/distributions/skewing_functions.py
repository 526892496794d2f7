"""The odd functions w of the built-in skewed approximations, which have kernel formulas."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..core.caching import cached_property
from ..core.typing import Array
from ..kernels import dtypes
from ..numerics.cubature.antithetic import AntitheticNodes
from ..numerics.linalg import cholesky, compute_gram, transform_tensor
from ..numerics.polynomials import get_monomial_basis


@dataclass(frozen=True)
class OddCubic:
    """w(h) = linear[z] + cubic[z, z, z], where z = basis·h."""

    linear: Array  # (R, p)
    cubic: Array  # (R, p, p, p)
    basis: Array  # (R, p, p)
    has_closed_marginals: bool = False  # whether `marginalize_skewing` defines the marginals

    @cached_property
    def _coefficients(self) -> Array:
        return get_monomial_basis(self.linear.shape[1], 3).convert_tensors(self.linear, self.cubic)

    def evaluate_skewing(self, u: Array) -> Array:
        monomials = get_monomial_basis(u.shape[1], 3)
        return monomials.evaluate_polynomials(self._coefficients, self.basis, u)[0]

    def update_records(self, records: Array) -> None:
        """If p = 1, write this skewing into the `records` of a Gaussian base."""
        unit = records["scale"] * self.basis[:, 0, 0]
        records["linear"] = self.linear[:, 0] * unit
        records["cubic"] = self.cubic[:, 0, 0, 0] * (unit * unit * unit)

    def marginalize_skewing(self, indices: list[int], factor: Array) -> "OddCubic":
        """Return the mean of w, conditional on the coordinates `indices` of h ~ N(0, F·Fᵀ).

        F is `factor` (R, p, p).
        """
        basis, z_factor = cholesky(compute_gram(factor[:, indices]))[1], self.basis @ factor
        regression = z_factor @ (basis @ factor[:, indices]).mT
        residual_covariance = compute_gram(z_factor) - compute_gram(regression)
        linear = self.linear + 3 * np.einsum("rstl,rtl->rs", self.cubic, residual_covariance)
        linear, cubic = (transform_tensor(tensor, regression) for tensor in (linear, self.cubic))
        return OddCubic(linear, cubic, basis, True)


@dataclass(frozen=True)
class DirectionalCubic:
    """w(h) = linear[h] + coefficient·T[h, h, h], for a third derivative T that is not stored."""

    linear: Array  # (R, p)
    coefficient: float
    derivative: Any  # a `posteriors.third_derivative.ThirdDerivative`, which is in a higher layer
    has_closed_marginals: bool = False

    def evaluate_skewing(self, u: Array) -> Array:
        return (self.linear[:, None] @ u)[:, 0] + self.coefficient * self.derivative.evaluate_form(
            u
        )

    def evaluate_at_nodes(self, nodes: AntitheticNodes) -> Array:
        return self.evaluate_skewing(nodes.offsets)

    def evaluate_gradient(self, u: Array) -> Array:
        return self.linear[:, :, None] + 3 * self.coefficient * self.derivative.contract_twice(u)

    def marginalize_skewing(self, indices: list[int], factor: Array) -> OddCubic:
        """Like `OddCubic.marginalize_skewing`, if `factor` has the derivative's covariance."""
        basis = cholesky(compute_gram(factor[:, indices]))[1]
        regression = factor @ (basis @ factor[:, indices]).mT  # (R, p, q)
        count, dim, size = regression.shape
        if size == 1:
            cubic = self.derivative.marginal_forms[:, indices, None, None]
        else:  # by polarization
            sums = (regression[..., None] + regression[:, :, None]).reshape(count, dim, -1)
            squares = (regression.mT @ self.derivative.contract_twice(sums)).reshape(
                -1, *[size] * 3
            )
            diagonal = np.diagonal(squares, axis1=2, axis2=3) / 4
            cubic = (squares - diagonal[..., None] - diagonal[:, :, None]) / 2
        linear = transform_tensor(
            self.linear + 3 * self.coefficient * self.derivative.trace, regression
        )
        cubic = self.coefficient * cubic
        return OddCubic(linear - 3 * np.einsum("rstt->rs", cubic), cubic, basis, True)


@dataclass(frozen=True)
class PosteriorOdds:
    """w(h) = log p(c + h) − log p(c − h), and 0 where both densities vanish."""

    posterior: Any  # a `posteriors.base.Posterior`, which is in a higher layer
    shift: Array | None = None  # (R, p): the offset of c from the mode, or None for the mode

    def evaluate_skewing(self, u: Array) -> Array:
        return self.evaluate_at_nodes(AntitheticNodes(u))

    def evaluate_at_nodes(self, nodes: AntitheticNodes) -> Array:
        """Return w at the offsets of `nodes`, reusing any evaluation of the posterior there."""
        if self.shift is None:
            logs, reflected_logs = nodes.evaluate_once(self.posterior.evaluate_pairs).swapaxes(0, 1)
        else:
            points = (self.shift[:, :, None] + sign * nodes.offsets for sign in (1, -1))
            logs, reflected_logs = map(self.posterior.evaluate_log_density, points)
        return np.where(logs == reflected_logs, 0.0, logs - reflected_logs)

    def evaluate_gradient(self, u: Array) -> Array:
        """Return the gradients (R, p, K) of w, for a numerical posterior."""
        shift = 0.0 if self.shift is None else self.shift[:, :, None]
        evaluate = partial(self.posterior.batch.evaluate_gradient, self.posterior.dataset_indices)
        return evaluate(shift + u) + evaluate(shift - u)

    def update_records(self, records: Array) -> None:
        """If p = 1, write this skewing into the `records` of the base."""
        peak, second = (self.posterior.densities.records[name] for name in ("peak", "second_peak"))
        records["kind"] = dtypes.SKEW_SYMMETRIC
        # w changes quickly where the posterior has a second peak.
        farther = np.where(abs(second) > abs(peak), second, peak)
        records["second_peak"] = np.where(second != peak, farther, 0.0)
