"""The quantities that are computed once for a batch of numerical posteriors."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from ..core.caching import cached_property
from ..core.limits import MAX_TENSOR_DIMENSION
from ..core.protocols import SupportsLinearPredictor, SupportsTaylorSeries
from ..core.status import Status
from ..core.typing import Array
from ..expressions.roots import find_critical_points
from ..likelihoods.base import Likelihood
from ..likelihoods.derivatives import compute_taylor_series, evaluate_gradient, expand_quadratically
from ..likelihoods.dispersion import DispersionLikelihood
from ..likelihoods.linear_predictor import LinearPredictorLikelihood
from ..numerics.cubature.rules import count_node_pairs
from ..numerics.cubature.spikes import Singularities
from ..numerics.linalg import (
    MIN_MATRIX_DIMENSION,
    cholesky,
    contract_vector,
    invert_positive_definite,
    transform_points,
    transform_tensor,
)
from ..numerics.newton import QuadraticExpansion
from ..numerics.polynomials import MonomialBasis, get_monomial_basis
from ..numerics.quadrature.tabulation import Features
from . import taylor_surrogate
from .mode_search import summarize_secondary_modes
from .point_estimates import PointEstimates, get_mode_status, mask_rows
from .ridge_surrogate import RidgeSurrogateCache
from .singularities import detect_implicit_spikes, find_singularities
from .smoothing import get_kinked_summand
from .taylor_surrogate import TaylorSurrogate, measure_discrepancy
from .third_derivative import ThirdDerivative

_NEAR_DISTANCE = 5.0  # standard deviations
_MAX_NONQUADRATIC_NORM = 0.45  # times √p; beyond, the Laplace approximation is a poor proposal
_MAX_SLAB_DISTANCE = 10.0  # standard deviations
_MAX_UNPROBED_LEVERAGE = 0.25  # the series in a linear predictor converges up to at least 2.8
_NODE_CHUNK_SIZE = 2048  # of one thread, for observed data
_MIN_RIDGE_ROW_COUNT, _MIN_RIDGE_TERM_COUNT = 100, 1 << 19  # observations, and those times nodes


class PosteriorBatch(PointEstimates):
    """The attributes that `Posterior` describes, for every data set of a batch.

    Attributes
    ----------
    has_tensors : bool
        Whether derivative tensors of the orders 3 and 4 are affordable.
    degrees : list of int
        The degrees of the Taylor surrogates, in increasing order; empty if none is used.
    singularities : Singularities or None
        The kinks and spikes, or None if neither the prior nor the likelihood can have any.
    features : Features
        If p = 1, every secondary mode, spike and kink.
    """

    is_closed_form = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.has_tensors = self.dim <= MAX_TENSOR_DIMENSION
        self.degrees: list[int] = []
        if self.has_tensors and isinstance(self.likelihood, SupportsTaylorSeries):
            counts = self.likelihood.data.shape[2], 2 * count_node_pairs(self.dim, 0)
            # The series in a dispersion converges slowly, and no ridge surrogate follows it.
            margin = 3 * (self.is_observed and isinstance(self.likelihood, DispersionLikelihood))
            self.degrees = taylor_surrogate.choose_degrees(
                self._min_n, self.dim, *counts, self.tolerance, margin
            )
        self._expansions: dict[int, tuple[Array, Array | None]] = {}
        self.singularities: Singularities | None = None
        self.has_spike = np.zeros(len(self.center), bool)
        modes = self.secondary_modes
        self.features = Features(modes.locations - self.center[:, :1], modes.scales)
        self._find_singularities()

    def _find_singularities(self) -> None:
        prior, summand = self.prior, get_kinked_summand(self.likelihood)
        self.has_likelihood_kinks = summand is not None
        self.is_prior_smooth = prior.has_only_families and not prior.coefficients["t_weight"].any()
        if self.is_prior_smooth and not summand:
            return
        if not prior.summand:
            return
        expression = prior.summand.expression + (summand.expression if summand else 0.0)
        all_roots, operands = find_critical_points(expression, prior.parameters)
        candidates = [
            [root for root in roots if low < root < high]
            for roots, low, high in zip(all_roots, prior.low, prior.high, strict=True)
        ]
        if not (any(candidates) or operands):
            return
        evaluate_posterior = partial(self.evaluate_at, self.dataset_indices)
        evaluate = evaluate_posterior if summand else prior.evaluate_log_density
        slab_factor = self._fit_slab(np.ones(self.center.shape, bool))[1]
        is_unresolved = detect_implicit_spikes(evaluate, operands, self.center, slab_factor)
        self.status = np.where(is_unresolved, np.uint8(Status.UNCONVERGED.value), self.status)
        self.mode_status = Status.UNCONVERGED.assign_where(is_unresolved, self.mode_status)
        if not any(candidates):
            return
        self.singularities, has_second_spike, features = find_singularities(
            evaluate, candidates, self.center, np.linalg.norm(slab_factor, axis=2)
        )
        self.has_spike = self.singularities.has_spike
        if self.dim == 1:  # a table resolves any number of spikes
            self.features = Features(*map(np.hstack, zip(self.features, features, strict=True)))
            has_second_spike[:] = False
        if self.has_spike.any():
            self.slab_offset, self.slab_factor = self._fit_slab(self.singularities.is_spike)
            self._accept_spike_modes(self.singularities)
        self._reject_lower_modes(self.singularities)
        self.status = Status.UNCONVERGED.assign_where(has_second_spike, self.status)

    def _reject_lower_modes(self, singularities: Singularities) -> None:
        """Set MODE_ON_KINK where the density is higher at a cusp or pole than at the center."""
        offsets = np.nan_to_num(singularities.offset)
        moves = offsets[:, :, None] * np.eye(self.dim, self.dim + 1)  # the last one is zero
        logs = self.evaluate_at(self.dataset_indices, self.center[:, :, None] + moves)
        is_lower = logs.max(axis=1) > logs[:, -1] + 1e-3
        self.mode_status = Status.MODE_ON_KINK.assign_where(is_lower, self.mode_status)

    def _fit_slab(self, is_omitted: Array) -> tuple[Array, Array]:
        """Return the offset and the factor of the Gaussian without the priors in `is_omitted`.

        When the mode is inside a spike, `factor` describes only that spike.
        """
        extract = get_monomial_basis(self.dim, 2).extract_derivative
        series = compute_taylor_series(self.likelihood, self.center, self.dataset_indices, 2)[0]
        prior_hessian = extract(self.prior.compute_taylor_series(self.center, 2), 2)
        precisions = np.where(is_omitted, 0.0, np.fmax(-np.diagonal(prior_hessian, 0, 1, 2), 0.0))
        precision = precisions[:, None] * np.eye(self.dim) - extract(series, 2)
        covariance = invert_positive_definite(precision)
        step = contract_vector(covariance, is_omitted * extract(series, 1))
        factor = cholesky(covariance)[0]
        limit = _MAX_SLAB_DISTANCE * np.linalg.norm(factor, axis=2)
        is_definite = np.isfinite(factor.sum(axis=(1, 2)))[:, None]
        offset = np.where(is_definite, step.clip(-limit, limit), 0.0)
        return offset, np.where(is_definite[:, None], factor, self.factor)

    def _accept_spike_modes(self, singularities: Singularities) -> None:
        """Clear SEVERAL_MODES where the nodes for the spikes and the slab cover every mode."""
        rows = np.flatnonzero(self.has_spike & (self.status == Status.SEVERAL_MODES.value))
        if not len(rows):
            return
        objective = self._create_objective(self.prior)
        mode, on_boundary = objective.find_center(rows, self.center[rows])
        modes = self._search_globally(objective, rows, mode)
        owners = rows[modes.owners]
        offsets = modes.results.theta - self.center[owners]
        anchors = np.array([0 * self.center, self.slab_offset, singularities.offset])[:, owners]
        margin = _NEAR_DISTANCE * np.linalg.norm(self.slab_factor[owners], axis=2)
        low, high = np.fmin.reduce(anchors) - margin, np.fmax.reduce(anchors) + margin
        modes.results.converged[((low < offsets) & (offsets < high)).all(axis=1)] = False
        is_covered = ~summarize_secondary_modes(objective, modes, self._min_n).exist
        self.status, self.mode_status = self.status.copy(), self.mode_status.copy()
        self.status[rows[is_covered]] = 0
        self.mode_status[rows[is_covered]] = get_mode_status(mode, on_boundary)[is_covered]

    def _expand_posterior(self, rows: Array, degree: int) -> tuple[Array, Array | None]:
        """Return the log-posterior's series in z at the center, and the leverage."""
        theta, factor = self.center[rows], self.factor[rows]
        series, leverage = compute_taylor_series(self.likelihood, theta, rows, degree, factor)
        return series + self.prior.compute_taylor_series(theta, degree, factor), leverage

    def _get_expansion(self, min_degree: int) -> tuple[MonomialBasis, Array, Array | None]:
        """Return a basis of at least `min_degree`, and all rows' cached `_expand_posterior`."""
        degree = max([min_degree, *self.degrees[:1], 4 if self.dim <= 6 else 3])
        if degree not in self._expansions:
            self._expansions[degree] = self._expand_posterior(self.dataset_indices, degree)
        return get_monomial_basis(self.dim, degree), *self._expansions[degree]

    def compute_whitened_derivative(self, rows: Array, order: int) -> Array:
        """Return the log-posterior's derivative tensors in z at the modes of `rows`."""
        basis, series, _ = self._get_expansion(order)
        return mask_rows(basis.extract_derivative(series[rows], order), self.mode_status[rows] != 0)

    def evaluate_at(self, rows: Array, theta: Array) -> Array:
        """Return the unnormalized log-posterior (R, K) at `theta` (R, p, K)."""
        values = self.likelihood.evaluate_log_density(theta, rows)
        values += self.prior.evaluate_log_density(theta)
        return values

    def evaluate_exact_log_density(self, rows: Array, h: Array) -> Array:
        """Return the log-posterior (R, K) at the offsets `h` (R, p, K), relative to the center."""
        theta, chunk_count = self.center[rows, :, None] + h, h.shape[2] // _NODE_CHUNK_SIZE
        if self.is_observed and chunk_count > 1:
            chunks = np.array_split(theta, chunk_count, axis=2)
            evaluate = np.errstate(all="ignore")(partial(self.evaluate_at, rows))
            values = np.hstack(self.backend.map_parallel(evaluate, chunks))
        else:
            values = self.evaluate_at(rows, theta)
        values -= self.log_density_at_center[rows, None]
        return np.fmax(values, -np.inf, out=values)

    def evaluate_gradient(self, rows: Array, h: Array) -> Array:
        """Return the log-posterior's gradients (R, p, K) at the offsets `h` (R, p, K)."""
        theta = self.center[rows, :, None] + h
        gradients = evaluate_gradient(self.likelihood, theta, rows)
        return gradients + evaluate_gradient(self.prior.density, theta, 0 * rows)

    def build_third_derivative(
        self, rows: Array, theta: Array, with_prior: bool
    ) -> ThirdDerivative:
        """Return the third derivative at `theta` (R, p) of the log-likelihood or log-posterior."""
        terms = [(self.likelihood, rows)]
        if with_prior and not self.prior.is_normal:
            terms.append((self.prior.density, 0 * rows))
        return ThirdDerivative(terms, theta, self.factor[rows], self.whitening[rows], self._min_n)

    @cached_property
    def _expansion_at_center(self) -> QuadraticExpansion:
        """The log-posterior's derivatives up to order 2 in z, without a monomial basis."""
        theta, rows = self.center, self.dataset_indices
        prior_expansion = expand_quadratically(self.prior.density, theta, 0 * rows, self.factor)
        expansion = expand_quadratically(self.likelihood, theta, rows, self.factor)
        return expansion.add_weighted(prior_expansion)

    def _to_theta(self, rows: Array, z: Array) -> Array:
        return self.center[rows, :, None] + transform_points(self.factor[rows], z)

    def _evaluate_whitened(self, rows: Array, z: Array) -> Array:
        """Return the log-posterior at whitened points (R, p, K)."""
        theta = self._to_theta(rows, z)
        if z.shape[2] > 2 * self.dim:
            return self.evaluate_at(rows, theta)
        # For few points a series of degree 0 is faster: it is vectorized over the observations.
        points = theta.transpose(2, 0, 1)
        values = [compute_taylor_series(self.likelihood, point, rows, 0)[0] for point in points]
        return np.hstack(values) + self.prior.evaluate_log_density(theta)

    def _expand_prior(
        self, rows: Array, degree: int
    ) -> tuple[MonomialBasis, Array, Callable[[Array], Array]]:
        """Return the basis, the log-prior's series, and the exact log-prior, all in z."""
        prior, basis = self.prior, get_monomial_basis(self.dim, degree)
        series = prior.compute_taylor_series(self.center[rows], degree, self.factor[rows])
        return basis, series, lambda z: prior.evaluate_log_density(self._to_theta(rows, z))

    def compute_prior_residual(self, rows: Array, degree: int, h: Array) -> Array | float:
        """Return the log-prior minus its series of `degree`, at the offsets `h` (R, p, K)."""
        if self.is_prior_smooth:
            return 0.0
        z = transform_points(self.whitening[rows], h)
        return taylor_surrogate.compute_residuals(*self._expand_prior(rows, degree), z)

    def build_surrogate(self, rows: Array, degree: int) -> TaylorSurrogate:
        """Return the Taylor surrogates of `rows`, with estimates of their errors."""
        is_cached = len(rows) == len(self.dataset_indices) and degree == self.degrees[0]
        series, leverage = (
            self._get_expansion(degree)[1:] if is_cached else self._expand_posterior(rows, degree)
        )
        basis = get_monomial_basis(self.dim, degree)
        coefficients = series * (basis.degrees > 1)
        error = taylor_surrogate.estimate_remainder(basis, coefficients)
        is_probed = np.isfinite(error)
        if leverage is not None:
            error[~(leverage * (math.sqrt(self.dim) + 4) < 4.5)] = np.inf
            needs_probe = self.is_observed | (leverage > _MAX_UNPROBED_LEVERAGE)
            is_probed = np.isfinite(error) & needs_probe
        if len(probed := np.flatnonzero(is_probed)):
            inputs = basis, series[probed], partial(self._evaluate_whitened, rows[probed])
            discrepancy = taylor_surrogate.probe_axes(*inputs, error[probed])
            if self.has_likelihood_kinks:
                discrepancy = np.maximum(discrepancy, measure_discrepancy(*inputs))
            error[probed] = np.maximum(error[probed], discrepancy)
        if not self.is_prior_smooth:
            error = np.maximum(error, measure_discrepancy(*self._expand_prior(rows, degree)))
        error = np.where(np.isnan(error) | self.has_spike[rows], np.inf, error)
        error += special.ndtr(-self._distance_to_bound[rows])
        return TaylorSurrogate(basis, coefficients, self.whitening[rows], error)

    @cached_property
    def _distance_to_bound(self) -> Array:
        """From the center to the nearest bound, in standard deviations."""
        distances = np.minimum(self.center - self.prior.low, self.prior.high - self.center)
        return (distances / np.linalg.norm(self.factor, axis=2)).min(axis=1)

    @cached_property
    def first_surrogate(self) -> TaylorSurrogate:
        return self.build_surrogate(self.dataset_indices, self.degrees[0])

    @cached_property
    def ridge_surrogates(self) -> RidgeSurrogateCache | None:
        """None unless the likelihood is a regression's, with enough observations to gain."""
        likelihood, row_count = self.likelihood, self.likelihood.data.shape[2]
        node_count = 2 * count_node_pairs(self.dim, 3 if self.is_observed else 0)
        is_regression = isinstance(likelihood, SupportsLinearPredictor) and likelihood.is_additive
        is_small = row_count < max(_MIN_RIDGE_ROW_COUNT, _MIN_RIDGE_TERM_COUNT / node_count)
        if is_small or not (is_regression and self.model.is_log_concave and self.has_tensors):
            return None
        # The smallest distance, that of skew-quartic, is about the fourth power of the norm.
        bulk_tolerances = self.tolerance / 20 * np.fmin(self.nonquadratic_norm, 0.3) ** 4
        frames = self.center, self.factor, self.whitening
        return RidgeSurrogateCache(
            likelihood, self.prior, *frames, bulk_tolerances, self.tolerance / 2, 2 * node_count
        )

    def evaluate_bulk_log_density(self, rows: Array, h: Array) -> Array:
        """Return `evaluate_exact_log_density`, or the ridge surrogates' values if there are any."""
        if not self.ridge_surrogates or self.dim == 1:
            return self.evaluate_exact_log_density(rows, h)
        surrogates = zip(self.ridge_surrogates.get_bulk_surrogates(rows), h, strict=True)
        return np.array([surrogate.evaluate_log_density(x) for surrogate, x in surrogates])

    @cached_property
    def log_density_at_center(self) -> Array:
        if self.dim >= MIN_MATRIX_DIMENSION:
            return self.evaluate_at(self.dataset_indices, self.center[:, :, None])[:, 0]
        return self._get_expansion(0)[1][:, 0]

    @cached_property
    def nonquadratic_norm(self) -> Array:
        """The norm of the log-posterior's cubic and quartic terms under N(0, I)."""
        basis, series, _ = self._get_expansion(0)
        return basis.estimate_degree_norms(series)[3:5].sum(axis=0)

    @cached_property
    def is_irregular(self) -> Array:
        """Where the mode is missing or near a bound, or there is a spike or another mode."""
        is_irregular = (self.mode_status != 0) | self.has_spike | self.secondary_modes.exist
        return is_irregular | (self._distance_to_bound < _NEAR_DISTANCE)

    @cached_property
    def needs_adapted_proposal(self) -> Array:
        """Where the Laplace approximation does not locate the posterior's mass."""
        if not self.has_tensors:  # moment matching would need too many nodes
            return np.zeros(len(self.center), bool)
        is_gaussian = self.nonquadratic_norm < _MAX_NONQUADRATIC_NORM * self.dim**0.5
        return self.is_irregular | ~is_gaussian

    def precompute_shared(self) -> tuple[object, ...]:
        """Cache what every metric needs, so that concurrent threads do not each compute it."""
        surrogates = self.degrees and self.first_surrogate, self.ridge_surrogates
        return self.needs_adapted_proposal, surrogates, self.mle, self.covariance

    @cached_property
    def mode(self) -> Array:
        return mask_rows(self.center, self.mode_status != 0)

    @cached_property
    def _whitened_covariance(self) -> Array:
        if self.dim < MIN_MATRIX_DIMENSION:
            hessian = self.compute_whitened_derivative(self.dataset_indices, 2)
        elif self.has_laplace_factor.all():
            return np.tile(np.eye(self.dim), (len(self.center), 1, 1))
        else:
            hessian = mask_rows(self._expansion_at_center.hessian, self.mode_status != 0)
            hessian[self.has_laplace_factor] = -np.eye(self.dim)
        return invert_positive_definite(-hessian)

    @cached_property
    def covariance(self) -> Array:
        return transform_tensor(self._whitened_covariance, self.factor.mT)

    @cached_property
    def covariance_factors(self) -> Array:
        """The Cholesky factor of `covariance` and its inverse, as (R, 2, p, p).

        Factorizing `covariance` itself loses digits when a covariate is far from zero.
        """
        if self.has_laplace_factor.all():
            return np.stack([self.factor, self.whitening], axis=1)
        lower, lower_inverse = cholesky(self._whitened_covariance)
        return np.stack([self.factor @ lower, lower_inverse @ self.whitening], axis=1)

    @cached_property
    def mle_offset(self) -> Array:
        return self.mle - self.center

    @cached_property
    def theta0_offset(self) -> Array:
        return self.theta0 - self.center

    @cached_property
    def theta0_status(self) -> Array:
        is_zero = not self.prior.is_regular_at(tuple(self.theta0))
        return Status.PRIOR_ZERO_AT_THETA0.assign_where(np.full(len(self.center), is_zero))

    @cached_property
    def expansion_at_theta0(self) -> tuple[Array, Array, Array]:
        theta, rows = np.tile(self.theta0, (len(self.center), 1)), self.dataset_indices
        extract = get_monomial_basis(self.dim, 3).extract_derivative
        series = compute_taylor_series(self.likelihood, theta, rows, 3, self.factor)[0]
        prior_series = self.prior.compute_taylor_series(theta, 1, self.factor)
        prior_gradient = get_monomial_basis(self.dim, 1).extract_derivative(prior_series, 1)
        score = mask_rows(extract(series, 1) + prior_gradient, self.theta0_status != 0)
        return score, -extract(series, 2), extract(series, 3)

    @cached_property
    def quadratic_expansion_at_theta0(self) -> tuple[Array, Array]:
        """The first two entries of `expansion_at_theta0`, without its tensor."""
        theta, rows = np.tile(self.theta0, (len(self.center), 1)), self.dataset_indices
        _, score, hessian = expand_quadratically(self.likelihood, theta, rows, self.factor)
        prior_gradient = evaluate_gradient(self.prior.density, theta[:, :, None], 0 * rows)
        score = score + (self.factor.mT @ prior_gradient)[:, :, 0]
        return mask_rows(score, self.theta0_status != 0), -hessian

    @cached_property
    def information_at_theta0(self) -> Array:
        if self.truth is None:
            return self.model.compute_information(self, np.tile(self.theta0, (len(self.center), 1)))
        information = np.reshape(self.n, (-1, 1, 1)) * self.truth.curvature
        return transform_tensor(information + 0 * self.factor, self.factor)

    @cached_property
    def information_at_mle(self) -> Array:
        theta = np.where(self.mle_status[:, None], self.center, self.mle)
        return mask_rows(self.model.compute_information(self, theta), self.mle_status != 0)

    def compute_observed_information(
        self, theta: Array, likelihood: Likelihood | None = None
    ) -> Array:
        """Return the negative Hessian (R, p, p) in z of `likelihood`, by default the batch's."""
        likelihood, rows = likelihood or self.likelihood, self.dataset_indices
        return -expand_quadratically(likelihood, theta, rows, self.factor).hessian

    @cached_property
    def sandwich(self) -> Array:
        information = self.compute_observed_information(mask_rows(self.mle, self.mle_status != 0))
        sensitivity = self.factor @ invert_positive_definite(information)
        products = map(self.model.sum_score_products, self.mle, self.datasets.observations)
        if isinstance(self.likelihood, LinearPredictorLikelihood):
            products = map(
                self.likelihood.sum_score_products, self.mle, self.dataset_indices.tolist()
            )
        score_covariance = transform_tensor(np.array(list(products)), self.factor)
        return transform_tensor(score_covariance, sensitivity.mT)
