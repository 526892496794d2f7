"""The second-order Edgeworth expansion of a density, whose marginals have a closed form."""

import numpy as np

from ...core.typing import Array
from ..polynomials import get_monomial_basis


class EdgeworthTerms:
    """The terms a and b + a²/2 of exp(a + b), with a = cubic[z, z, z] and b = quartic[z, z, z, z].

    Both tensors are symmetric. Times the standard normal density, the polynomials are control
    variates for a density whose logarithm is near −|z|²/2 + a + b.
    """

    def __init__(self, cubic: Array, quartic: Array) -> None:
        self._cubic, self._quartic = cubic, quartic
        self._quartic_trace = np.trace(quartic)
        bases = get_monomial_basis(len(cubic), 3), get_monomial_basis(len(cubic), 4)
        self._forms = [
            (basis, basis.convert_tensors(tensor[None]))
            for basis, tensor in zip(bases, (cubic, quartic), strict=True)
        ]

    def evaluate_pairs(self, z: Array) -> Array:
        """Return both terms at z and −z, with the axes (term, sign, K), for nodes z (p, K)."""
        identity = np.eye(len(z))[None]
        a, b = (basis.evaluate_polynomials(c, identity, z[None])[0][0] for basis, c in self._forms)
        even = b + a * a / 2
        return np.array([[a, -a], [even, even]])

    def compute_conditional_means(self, projection: Array, t: Array) -> Array:
        """Return the means (2, K) of both terms under N(0, I), given projection·z = t (d, K).

        `projection` (d, p) has orthonormal rows. With z = projectionᵀt + y, the cubic form splits
        into Hermite polynomials of y, whose variances are squared norms of tensors.
        """
        count, dim = projection.shape
        complement = np.eye(dim) - projection.T @ projection
        products = (t[:, None] * t).reshape(count**2, -1)

        def project_axis(tensor: Array) -> Array:
            return np.tensordot(projection, tensor, (1, tensor.ndim - 1))

        # Each name gives the number of axes that are contracted with the projection.
        cubic_1 = project_axis(self._cubic)
        cubic_2 = project_axis(cubic_1).reshape(count**2, dim)
        cubic_3 = project_axis(cubic_2)
        trace = np.tensordot(self._cubic, complement, 2)
        mean_a = (cubic_3 @ products * t).sum(axis=0) + 3 * projection @ trace @ t
        linear_part = 3 * complement @ (cubic_2.T @ products + trace[:, None])
        quadratic_part = (complement @ cubic_1 @ complement).reshape(count, -1)
        norms = [(tensor**2).sum() for tensor in (self._cubic, cubic_1, cubic_2, cubic_3)]
        variance_a = (linear_part**2).sum(axis=0) + 6 * np.dot([1, -3, 3, -1], norms)
        variance_a += 18 * (quadratic_part @ quadratic_part.T).ravel() @ products

        quartic_2 = project_axis(project_axis(self._quartic))
        quartic_4 = project_axis(project_axis(quartic_2)).reshape(count**2, -1)
        mean_b = (quartic_4 @ products * products).sum(axis=0)
        mean_b += 6 * np.tensordot(quartic_2, complement, 2).ravel() @ products
        mean_b += 3 * np.tensordot(self._quartic_trace - np.trace(quartic_2), complement, 2)
        return np.array([mean_a, mean_b + (mean_a**2 + variance_a) / 2])
