"""The base class of distributions, with SciPy's methods built on a density and a sampler."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self, TypeVar

import numpy as np
from numpy.random import Generator, RandomState
from numpy.typing import ArrayLike
from scipy import special

from ..core.caching import cached_property
from ..core.errors import InputError, lookup_name
from ..core.limits import MAX_TENSOR_DIMENSION
from ..core.status import Status
from ..core.typing import Array, FloatOrArray
from ..core.user_code import translate_user_errors
from ..core.values import parse_integer
from ..kernels.dtypes import SUBRULE_COUNT
from ..kernels.univariate import summaries
from ..numerics.cubature.antithetic import AntitheticNodes, evaluate_both_signs
from ..numerics.cubature.density import CubatureDensity
from ..numerics.cubature.proposals import LogDensityFunction, Proposal, compute_standard_error
from ..numerics.cubature.rules import MAX_TABLE_LEVEL, get_max_rule_level
from ..numerics.cubature.stratified import StratifiedDensity
from ..numerics.linalg import cholesky, compute_gram, compute_log_determinant
from ..numerics.quadrature.density_batch import UnivariateDensityBatch, create_empty_records
from ..numerics.quadrature.tabulation import tabulate_density

DensityT = TypeVar("DensityT", bound=CubatureDensity)
RandomGenerator = Generator | RandomState
_CDF_TOLERANCE = 1e-4
_MARGINAL_TOLERANCE = 1e-3  # on a marginal density's standard error, relative to its peak
_SUMMARY_BATCH_SIZE = 1024


class Distribution(ABC):
    """One distribution of p parameters, or a batch of R distributions.

    The public methods follow `scipy.stats`. Internally every distribution is a batch, and points
    are offsets from `location + offset` with the axes (R, p, K).
    """

    location: Array  # (R, p)
    offset: FloatOrArray = 0.0  # a correction that adding to `location` would round away
    is_batch: bool
    is_heavy_tailed = False  # whether the density may be far from the Gaussian of `factor`
    is_closed = True  # whether the density is a formula that is known to be normalized
    parameters: tuple[str, ...] = ()
    _is_single = False

    @property
    @abstractmethod
    def factor(self) -> Array:
        """A square root (R, p, p) of the approximate covariance."""

    @property
    def dim(self) -> int:
        return self.location.shape[1]

    @property
    def status(self) -> Array:
        """The `Status` (R,) of each distribution; nonzero where its parameters are invalid."""
        status = Status.NOT_POSITIVE_DEFINITE.assign_where(np.isnan(self.factor[:, 0, 0]))
        is_finite = np.isfinite(self.location + self.offset).all(axis=1)
        return Status.NOT_A_NUMBER.assign_where(~is_finite, status)

    @abstractmethod
    def evaluate_centered_log_density(self, u: Array) -> Array:
        """Return the log-density (R, K) at the offsets `u` (R, p, K)."""

    @abstractmethod
    def draw_centered_samples(self, rng: RandomGenerator, count: int) -> Array:
        """Return the offsets (R, p, count) of random draws."""

    def evaluate_centered_pairs(self, nodes: AntitheticNodes) -> Array:
        """Return the log-density (R, 2, K) at the offsets of `nodes` and at their negatives."""
        return evaluate_both_signs(self.evaluate_centered_log_density, nodes.offsets)

    def get_gradient_function(self) -> LogDensityFunction | None:
        """Return the map from offsets (R, p, K) to the log-density's gradients, if there is one."""
        return None

    def to_closed_form(self, template: Array) -> UnivariateDensityBatch | None:
        """If p = 1, return kernel records with the origin of `template`; None without a formula."""
        return None

    def get_closed_marginal(self, indices: list[int]) -> "Distribution | None":
        """Return the marginal of the coordinates `indices`; None without a formula."""
        return None

    def get_template_records(self) -> UnivariateDensityBatch:
        """If p = 1, return the batch whose origin and support `cdf` and `ppf` use."""
        return UnivariateDensityBatch(create_empty_records(self.location[:, 0]), self.status)

    def compute_offset(self, origin: Array) -> Array:
        """Return the offset (R, p) of the distribution's center from `origin`."""
        return (self.location - origin) + self.offset

    def to_cubature_density(self, origin: Array, normals: Array, level: int) -> CubatureDensity:
        """Return the density of the offset from `origin`; `normals` (R, p, p) rotate its nodes."""
        if self.dim > MAX_TENSOR_DIMENSION:
            return self.to_stratified_density(origin, normals, level)
        return self._build_density(CubatureDensity, origin, normals, level)

    def to_stratified_density(self, origin: Array, normals: Array, level: int) -> StratifiedDensity:
        """Like `to_cubature_density`, on the stratified nodes that suit many parameters."""
        density = self._build_density(StratifiedDensity, origin, normals, level)
        if not (function := self.get_gradient_function()):
            return density
        shift = self.compute_offset(origin)[:, :, None]
        return replace(density, evaluate_gradient=lambda h: function(h - shift))

    def _build_density(
        self, density_type: type[DensityT], origin: Array, normals: Array, level: int
    ) -> DensityT:
        shift = self.compute_offset(origin)
        is_shifted, proposal = shift.any(), Proposal(shift, self.factor, self.is_heavy_tailed)

        def evaluate_log_density(h: Array) -> Array:
            return self.evaluate_centered_log_density(h - shift[:, :, None] if is_shifted else h)

        inputs = evaluate_log_density, origin, proposal, self.status, normals, level
        evaluate_pairs = None if is_shifted else self.evaluate_centered_pairs
        return density_type(*inputs, evaluate_pairs=evaluate_pairs)

    def to_density_batch(
        self, reference: UnivariateDensityBatch, level: int = MAX_TABLE_LEVEL, moment_order: int = 0
    ) -> UnivariateDensityBatch:
        """If p = 1, return the closed form or a table, with the origin of `reference`."""
        if closed_form := self.to_closed_form(reference.records):
            return closed_form
        origin = reference.records["center"][:, None]
        density = self.to_cubature_density(origin, np.ones((len(origin), 1, 1)), level)
        return tabulate_with_template(density, reference, moment_order)

    def call_user_function(self, name: str, function: Callable[..., object], x: Array) -> Array:
        """Return the values (R, K) at the points `x` (R, p, K) of a function that takes p last."""
        argument = x.mT if self.is_batch else x[0, 0] if self.dim == 1 else x[0].T
        with translate_user_errors(name, None):
            values = np.asarray(function(argument), dtype=float)
        shape = (len(x), x.shape[2])[not self.is_batch :]
        if values.shape != shape and (self.is_batch or values.size != shape[0]):
            problem = f"must return the shape {shape} for points {argument.shape}"
            raise InputError(name, None, f"{problem}; got {values.shape}")
        return values.reshape(len(x), -1)

    def to_single(self, parameters: tuple[str, ...]) -> Self:
        """Return a batch of one as a distribution with named `parameters` and no batch axis."""
        single = copy.copy(self)
        single._is_single, single.parameters = True, parameters
        return single

    @property
    def _has_batch_axis(self) -> bool:
        return self.is_batch and not self._is_single

    def drop_batch_axis(self, array: Array) -> Array:
        """Return `array` (R, …) without its first axis, unless the public methods show a batch."""
        return array if self._has_batch_axis else array[0]

    def logpdf(self, x: ArrayLike) -> Array:
        """Evaluate the log-density.

        Parameters
        ----------
        x : array_like, shape (..., p)
            The points. If p = 1, an array of any shape. A batch takes the shape (R, K, p).

        Returns
        -------
        ndarray, shape (...)
            A scalar for one point, and the shape (R, K) for a batch.

        Examples
        --------
        >>> import bvmbench as bb
        >>> bb.Gaussian([0, 0], 1.0).logpdf([[0, 0], [1, 1]]).round(4)
        array([-1.8379, -2.8379])
        """
        x = np.asarray(x, dtype=float)
        if self.dim == 1 and not self._has_batch_axis:
            x = x[..., None]
        if x.shape[-1:] != (self.dim,):
            raise InputError("x", None, f"must have the shape (…, {self.dim}); got {x.shape}")
        if not x.size:
            return np.empty(x.shape[:-1])
        points = x.reshape(len(self.location), -1, self.dim).mT
        u = (points - self.location[:, :, None]) - np.asarray(self.offset)[..., None]
        with np.errstate(all="ignore"):
            logs = np.where(np.isinf(u).any(axis=1), -np.inf, self.evaluate_centered_log_density(u))
        return np.where(np.isnan(x).any(axis=-1), np.nan, logs.reshape(x.shape[:-1]))[()]

    def pdf(self, x: ArrayLike) -> Array:
        """Evaluate the density.

        Parameters
        ----------
        x : array_like, shape (..., p)
            The points, as for `logpdf`.

        Returns
        -------
        ndarray, shape (...)

        Examples
        --------
        >>> import bvmbench as bb
        >>> bb.Gaussian(0, 1).pdf([0, 1]).round(4)
        array([0.3989, 0.242 ])
        """
        return np.exp(self.logpdf(x))

    def rvs(
        self, size: ArrayLike | None = None, random_state: int | RandomGenerator | None = None
    ) -> Array:
        """Draw random samples.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of the sample. The default is one draw.
        random_state : int, Generator or RandomState, optional
            A seed or a random generator.

        Returns
        -------
        ndarray, shape (*size, p)
            The shape is `size` if p = 1, and (R, *size, p) for a batch.

        Examples
        --------
        >>> import bvmbench as bb
        >>> bb.Gaussian([0, 0], 1.0).rvs(5, random_state=0).shape
        (5, 2)
        """
        shape = [] if size is None else [parse_integer("size", k, 0, 10**9) for k in np.ravel(size)]
        if not isinstance(random_state, RandomState):
            random_state = np.random.default_rng(random_state)
        with np.errstate(all="ignore"):
            u = self.draw_centered_samples(random_state, int(np.prod(shape))).mT
        x = (u + (self.location + self.offset)[:, None]).reshape(len(u), *shape, self.dim)
        return x if self._has_batch_axis else x[0, ..., 0][()] if self.dim == 1 else x[0]

    def marginal(self, coordinates: int | str | Sequence[int | str]) -> "Distribution":
        """Return the marginal distribution of some coordinates.

        Parameters
        ----------
        coordinates : int, str or sequence of them
            Indices, or the parameter names of a distribution that `compare` returned.

        Returns
        -------
        Distribution
            Its density is a closed form where one exists, and otherwise a numerical integral.

        Examples
        --------
        >>> import bvmbench as bb
        >>> bb.Gaussian([1, 2], [[1, 0.5], [0.5, 4]]).marginal(1).covariance
        array([[4.]])
        """
        by_name = {name: j for j, name in enumerate(self.parameters)}
        by_name |= {str(j): j for j in range(self.dim) if str(j) not in by_name}
        labels = np.ravel(np.array(coordinates, object))
        indices = [lookup_name("marginal", str(label), by_name) for label in labels]
        if len(set(indices)) != len(indices) or not indices:
            raise InputError("marginal", coordinates, "must be one or more distinct coordinates")
        if indices == list(range(self.dim)):
            return self
        marginal = self.get_closed_marginal(indices) or Marginal(self, indices)
        names = tuple(self.parameters[j] for j in indices) if self.parameters else ()
        return marginal if self._has_batch_axis else marginal.to_single(names)

    @cached_property
    def _density_batch(self) -> UnivariateDensityBatch:
        if self.dim > 1 or self._has_batch_axis:
            problem = f"requires p = 1 and no batch axis; got (R, p) = {self.location.shape}"
            raise InputError("cdf", None, f"{problem}. Use marginal()")
        with np.errstate(all="ignore"):
            batch = self.to_density_batch(self.get_template_records())
        if not np.all(batch.tv_error_estimate <= _CDF_TOLERANCE):
            raise ArithmeticError(f"the distribution function did not converge to {_CDF_TOLERANCE}")
        return batch

    def _evaluate_summary(self, summary_code: int, arguments: Array) -> Array:
        """Return a summary of the one distribution at each of `arguments`."""
        batch, values = self._density_batch, np.empty(arguments.size)
        for start in range(0, arguments.size, _SUMMARY_BATCH_SIZE):
            chunk = arguments.ravel()[start : start + _SUMMARY_BATCH_SIZE]
            copies = batch.select_rows(np.zeros(len(chunk), np.intp))
            estimate = copies.estimate_summary(summary_code, setting=chunk)
            values[start : start + len(chunk)] = estimate.columns[0]
        return values.reshape(arguments.shape)

    def cdf(self, x: ArrayLike) -> Array:
        """Evaluate the distribution function of one distribution with p = 1.

        Parameters
        ----------
        x : array_like
            The points.

        Returns
        -------
        ndarray, with the shape of `x`

        Examples
        --------
        >>> import bvmbench as bb
        >>> bb.Gaussian(0, 1).cdf([0, 1.96]).round(4)
        array([0.5  , 0.975])
        """
        x = np.asarray(x, dtype=float)
        finite_x = np.where(np.isfinite(x), x, self.location[0, 0])
        log_odds = self._evaluate_summary(summaries.ODDS_BELOW, finite_x)
        return special.expit(np.where(np.isfinite(x), log_odds, x))[()]

    def ppf(self, q: ArrayLike) -> Array:
        """Evaluate the quantile function of one distribution with p = 1.

        Parameters
        ----------
        q : array_like
            Probabilities. 0 and 1 give −inf and inf, and values outside [0, 1] give NaN.

        Returns
        -------
        ndarray, with the shape of `q`

        Examples
        --------
        >>> import bvmbench as bb
        >>> bb.Gaussian(1, 4).ppf([0.5, 0.975]).round(2)
        array([1.  , 4.92])
        """
        q = np.asarray(q, dtype=float)
        is_interior = (q > 0) & (q < 1)
        quantiles = self._evaluate_summary(summaries.QUANTILE, np.where(is_interior, q, 0.5))
        return np.where(is_interior, quantiles, special.ndtri(q))[()]

    def __repr__(self) -> str:
        center = self.drop_batch_axis(self.location + self.offset)
        return f"{type(self).__name__}(location={center})"


def tabulate_with_template(
    density: CubatureDensity, reference: UnivariateDensityBatch, moment_order: int
) -> UnivariateDensityBatch:
    """Tabulate `density` with the origin of `reference`, over the mass of both.

    A row that is confined to the support of `reference` also takes its log or logit map.
    """
    records, template = reference.records, create_empty_records(reference.records["center"])
    template["residual"] = records["residual"]
    target = density.to_univariate(moment_order, template)
    bounds = np.column_stack([target.to_offset(records["low"]), target.to_offset(records["high"])])
    if not density.is_marginal and np.isfinite(bounds).any():
        outside = bounds + target.width[:, None] * [-1e-6, 1e-6]
        is_confined = (np.isinf(bounds) | ~(target.log_density(outside) > -np.inf)).all(axis=1)
        is_confined &= (bounds[:, 0] < target.center) & (target.center < bounds[:, 1])
        template[is_confined] = records[is_confined]
    return tabulate_density(replace(target, required_interval=reference.mass_interval))


class Marginal(Distribution):
    """The coordinates `indices` of `joint`, with the others integrated out by cubature.

    This class and `Distribution.marginal` refer to each other, so they share a module.
    """

    is_closed = False

    def __init__(self, joint: Distribution, indices: list[int]) -> None:
        self.joint, self.indices = joint, indices
        self.is_batch, self.is_heavy_tailed = joint.is_batch, joint.is_heavy_tailed
        self.location = (joint.location + joint.offset)[:, indices]

    @property
    def factor(self) -> Array:
        return cholesky(compute_gram(self.joint.factor[:, self.indices]))[0]

    def evaluate_centered_log_density(self, u: Array) -> Array:
        joint, indices = self.joint, tuple(self.indices)
        if self.dim == joint.dim:
            return joint.evaluate_centered_log_density(u[:, np.argsort(indices)])
        peak = np.exp(-compute_log_determinant(self.factor))[:, None] / 2.5**self.dim
        rotations = np.tile(np.eye(joint.dim), (len(u), 1, 1))
        for level in range(
            1, 1 + (5 if joint.dim <= MAX_TENSOR_DIMENSION else get_max_rule_level(joint.dim))
        ):
            density = joint.to_cubature_density(joint.location + joint.offset, rotations, level)
            marginals = [density.marginalize_subrule(indices, k) for k in range(SUBRULE_COUNT)]
            estimates = np.exp([marginal.evaluate_log_density(u) for marginal in marginals])
            if not (compute_standard_error(estimates, axis=0) > _MARGINAL_TOLERANCE * peak).any():
                return np.log(estimates.mean(axis=0))
        raise ArithmeticError(f"the marginal density of {indices} did not converge; use rvs()")

    def draw_centered_samples(self, rng: RandomGenerator, count: int) -> Array:
        return self.joint.draw_centered_samples(rng, count)[:, self.indices]
