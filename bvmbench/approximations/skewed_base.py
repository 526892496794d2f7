"""`skew-symmetric(BASE)`: any Gaussian approximation, skewed by the posterior's asymmetry.

The skewing factor is that of Pozza, Durante and Szabo (arXiv 2409.14167), about the base's mean.
"""

from dataclasses import dataclass, fields
from typing import get_type_hints

from ..core.errors import InputError
from ..distributions import Gaussian, PosteriorOdds, SkewSymmetric
from ..posteriors.base import Posterior
from .base import Approximation


def _create_base_error(base: Approximation) -> InputError:
    problem = "BASE must be a Gaussian approximation, such as laplace, ep or variational"
    return InputError("approx", f"skew-symmetric({base.name})", problem)


@dataclass(frozen=True)
class SkewedBuilder:
    """A Gaussian approximation, skewed by the posterior's own asymmetry."""

    base: Approximation

    def __call__(self, posterior: Posterior) -> SkewSymmetric:
        gaussian = self.base.build_distribution(posterior)
        if not isinstance(gaussian, Gaussian):
            raise _create_base_error(self.base)
        w = PosteriorOdds(posterior, gaussian.compute_offset(posterior.center))
        return SkewSymmetric(gaussian, w, "logistic")


class SkewedApproximation(Approximation):
    """An approximation whose `build` is a `SkewedBuilder`."""

    build: SkewedBuilder

    @property
    def fingerprint(self) -> str | None:
        return self.build.base.fingerprint


def create_skewed_approximation(base: Approximation) -> Approximation:
    """Return `skew-symmetric(base)`, which has the requirements of `base`."""
    if isinstance(base, SkewedApproximation) or (
        base.is_built_in and get_type_hints(base.build)["return"] is not Gaussian
    ):
        raise _create_base_error(base)
    # Skewing removes an error of order 1/√n in the mean, but not one in the covariance.
    has_exact_curvature = base.is_built_in and base.built_at in ("mode", "moments")
    inherited = {field.name: getattr(base, field.name) for field in fields(base)}
    inherited |= {"build": SkewedBuilder(base), "name": f"skew-symmetric({base.name})"}
    inherited["slope"] = -1.0 if has_exact_curvature and base.slope == -0.5 else None
    inherited |= {"is_iterative": True, "is_robust": False}  # the density is always tabulated
    return SkewedApproximation(**inherited)
