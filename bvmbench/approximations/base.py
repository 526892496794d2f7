"""The `Approximation` record, the registry, and the decorators that create approximations."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, overload

import numpy as np

from ..core.errors import InputError
from ..core.fingerprints import compute_fingerprint
from ..core.registry import Registry
from ..core.status import Status, combine_statuses
from ..core.typing import Array, Theta
from ..core.user_code import translate_user_errors
from ..core.values import parse_float
from ..distributions import Distribution
from ..models.base import StatisticalModel
from ..posteriors.base import Posterior
from ..priors.base import Prior

Builder = Callable[[Posterior], Distribution]
BuilderT = TypeVar("BuilderT", bound=Builder)

_UNSPECIFIC_STATUSES = (Status.NOT_POSITIVE_DEFINITE, Status.NOT_A_NUMBER)


@dataclass(frozen=True)
class Approximation:
    """A function from a batch of posteriors to a batch of distributions, with its properties.

    Attributes
    ----------
    name : str
        The name in options, tables and stored results.
    slope : float, callable or None
        The theoretical slope of log TV against log n, or a function of θ₀ and the prior.
    built_at : {"mode", "mle", "theta0", "moments", None}
        The quantity whose status explains an undefined distribution.
    required_capabilities : tuple of type
        The protocols of `core.protocols` that the model's likelihood must implement.
    needs_sum_squares : bool
        Whether the observations' sum of squares is required in addition to their sum.
    needs_correct_model : bool
        Whether `slope` holds only for a correctly specified model.
    is_robust : bool
        Whether intervals keep their level under a misspecified model.
    check_support : callable, optional
        Returns the reason why a model and a prior are not supported, or None.
    """

    build: Builder
    name: str
    is_built_in: bool = False
    slope: float | Callable[[Theta, Prior], float | None] | None = None
    built_at: str | None = "mode"
    required_capabilities: tuple[type, ...] = ()
    needs_theta0: bool = False
    has_envelope: bool = False
    is_iterative: bool = False
    needs_information: bool = False
    needs_sum_squares: bool = False
    needs_correct_model: bool = False
    is_robust: bool = False
    check_support: Callable[[StatisticalModel, Prior], str | None] | None = None

    @property
    def description(self) -> str:
        return (self.build.__doc__ or "").partition("\n")[0]

    @property
    def fingerprint(self) -> str | None:
        return None if self.is_built_in else compute_fingerprint(self.build)

    def get_expected_slope(self, theta0: Theta, prior: Prior) -> float | None:
        return self.slope(theta0, prior) if callable(self.slope) else self.slope

    def get_unsupported_reason(self, model: StatisticalModel, prior: Prior) -> str | None:
        """Return why the approximation does not apply to `model` and `prior`, or None."""
        if reason := model.describe_missing_capability(self.required_capabilities):
            return reason
        return (self.check_support and self.check_support(model, prior)) or model.no_gaussian_limit

    def __call__(self, posterior: Posterior) -> Distribution:
        return self.build(posterior)

    def translate_errors(self) -> AbstractContextManager[None]:
        """Return a context that reports exceptions in a user's approximation as InputError."""
        return nullcontext() if self.is_built_in else translate_user_errors("approx", self.name)

    def build_distribution(self, posterior: Posterior) -> Distribution:
        """Call `build`, and check the type and the shape of the result."""
        result, shape = self.build(posterior), posterior.center.shape
        if not isinstance(result, Distribution):
            problem = f"must return a Gaussian, a SkewSymmetric or a Density; got {type(result)}"
        elif result.location.shape != shape:
            problem = f"location must have the shape (R, p) = {shape}; got {result.location.shape}"
        else:
            return result
        raise InputError("approx", self.name, problem)

    def attribute_statuses(self, posterior: Posterior, status: Array) -> Array:
        """Replace unspecific entries of `status` (R,) by the status of `built_at`."""
        if self.built_at and np.count_nonzero(status):
            specific = combine_statuses(getattr(posterior, f"{self.built_at}_status"), status)
            status = np.where(np.isin(status, _UNSPECIFIC_STATUSES), specific, status)
        return combine_statuses(posterior.status, status)


APPROXIMATIONS: Registry[Approximation] = Registry()


@overload
def approximation(build: Builder, *, name: str | None = None, **fields: Any) -> Approximation: ...
@overload
def approximation(*, name: str | None = None, **fields: Any) -> Callable[..., Approximation]: ...
def approximation(
    build: Builder | None = None, *, name: str | None = None, **fields: Any
) -> Callable[..., object]:
    """Decorate a function of a batch of posteriors, so that it can be passed as `approx`.

    Parameters
    ----------
    build : callable
        Maps a batch of R posteriors of p parameters, with attributes such as `mode` (R, p) and
        `covariance` (R, p, p), to a batched `Gaussian`, `SkewSymmetric` or `Density`.
    name : str, optional
        The label in results. The default is `build.__name__`.
    **fields
        Further fields of `Approximation`. `slope` is the expected slope of log TV against log n,
        which the verdict tests. `required_capabilities` lists protocols of the likelihood.

    Returns
    -------
    Approximation, or a decorator if `build` is omitted.

    Examples
    --------
    >>> import bvmbench as bb
    >>> @bb.approximation(slope=-0.5)
    ... def at_mle(posterior):
    ...     return bb.Gaussian(posterior.mle, posterior.covariance)
    >>> at_mle.name, at_mle.slope
    ('at_mle', -0.5)
    """
    if (slope := fields.get("slope")) is not None and not callable(slope):
        fields["slope"] = parse_float("slope", slope)
    if name is not None and not (isinstance(name, str) and name and name.isprintable()):
        raise InputError("name", name, "must be a non-empty string of printable characters")
    if build is None:
        return partial(approximation, name=name, **fields)
    return Approximation(build, name or getattr(build, "__name__", type(build).__name__), **fields)


def define_built_in(name: str, **fields: Any) -> Callable[[BuilderT], BuilderT]:
    """Return a decorator that registers a function as the built-in approximation `name`."""

    def register_builder(build: BuilderT) -> BuilderT:
        APPROXIMATIONS.register(Approximation(build, name, is_built_in=True, **fields))
        return build

    return register_builder
