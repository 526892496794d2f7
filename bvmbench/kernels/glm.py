"""Values and Taylor series of generalized linear model log-likelihoods, with η = x·θ.

`link` is PROBIT, LOGIT, POISSON or PROBIT_EXPECTED. `data` has shape (datasets, p + 1, n), with
the response y in the last row. For a binary response, η is multiplied by 2y − 1, so that the
log-likelihood increases with η. With p + 3 rows, y is followed by an offset, which is added to η,
and by a weight, which multiplies the observation's log-likelihood.
"""

from ..core.typing import Array
from .dtypes import VECTOR_BLOCK_SIZE
from .jit import compile_inline, compile_kernel, compile_strict
from .math.elementary import exp
from .math.intrinsics import fma
from .math.special import compute_inverse_mills, expit, log_normal_cdf, softplus
from .polynomials import add_moments, multiply_block

PROBIT, LOGIT, POISSON, PROBIT_EXPECTED = range(4)  # PROBIT_EXPECTED: second derivative only
_ASYMPTOTIC_ETA = -40.0


@compile_inline
def _get_sign(link: int, y: float) -> float:
    """Return the factor of η for the response `y`: 2y − 1 if binary, and 1 for POISSON."""
    return 1.0 if link == POISSON else 2.0 * y - 1.0


@compile_strict
def _add_log_likelihood(
    link: int, eta: Array, y: Array, weight: float, width: int, out: Array
) -> None:
    """Add `weight` times the log-likelihood of `y[i]` at `eta[i]` to `out[i]`, for i < `width`."""
    if link == PROBIT:
        for i in range(width):
            out[i] += weight * log_normal_cdf(eta[i])
    elif link == LOGIT:
        for i in range(width):
            out[i] -= weight * softplus(-eta[i])
    else:
        for i in range(width):
            out[i] += weight * (y[i] * eta[i] - exp(eta[i]))


@compile_strict
def _compute_series(link: int, eta: Array, y: Array, width: int, f: Array, rate: Array) -> None:
    """Set `f[k, i]` to the kth Taylor coefficient of the log-likelihood at `eta[i]`, i < `width`.

    For each link, the score g satisfies g′ = −g·rate, where rate is linear in g and η, so a Cauchy
    product gives each coefficient from the previous ones. For POISSON, g omits the constant `y`.
    `f` has shape (degree + 1, VECTOR_BLOCK_SIZE). `rate` is scratch with at least `degree` rows.
    """
    value, score, rate0 = f[0], f[1], rate[0]
    if link == PROBIT_EXPECTED:
        for i in range(width):
            value[i] = 0.0
            score[i] = 0.0
            f[2, i] = -0.5 * compute_inverse_mills(eta[i]) * compute_inverse_mills(-eta[i])
        return
    # A single loop lets the value and the score share the exponential and the normal tail.
    if link == PROBIT:
        for i in range(width):
            x = eta[i]
            value[i], ratio = log_normal_cdf(x), compute_inverse_mills(x)
            score[i], rate0[i] = ratio, x + ratio
    elif link == LOGIT:
        for i in range(width):
            x = eta[i]
            value[i], score[i], rate0[i] = -softplus(-x), expit(-x), expit(x)
    else:
        for i in range(width):
            mean = exp(eta[i])
            value[i], score[i], rate0[i] = y[i] * eta[i] - mean, -mean, -1.0
    score_factor = 1.0 if link == PROBIT else -1.0 if link == LOGIT else 0.0
    for k in range(1, len(f) - 1):
        term, next_rate = f[k + 1], rate[k]
        for i in range(width):
            term[i] = 0.0
        for j in range(k):
            factor, a, b = -(j + 1) / (k * (k + 1)), f[j + 1], rate[k - 1 - j]
            for i in range(width):
                term[i] = fma(factor * a[i], b[i], term[i])
        eta_term = 1.0 if link == PROBIT and k == 1 else 0.0
        for i in range(width):
            next_rate[i] = fma(score_factor * (k + 1), term[i], eta_term)
    if link == POISSON:
        for i in range(width):
            score[i] += y[i]
    elif link == PROBIT:
        for i in range(width):
            if eta[i] < _ASYMPTOTIC_ETA:  # the recurrence cancels, so use log Φ's asymptotic series
                t = -1.0 / eta[i]
                for k in range(2, len(f)):
                    correction = (k + 1) * t * t * (1.0 - (k + 2) * (k + 3) * t * t * (2.5 / 6.0))
                    f[k, i] = t**k * (1.0 / k - correction) - (0.5 if k == 2 else 0.0)


@compile_kernel
def compute_taylor_coefficients(
    link: int,
    data: Array,
    rows: Array,
    bases: Array,
    plan: Array,
    scratch: Array,
    out: Array,
    leverage: Array,
) -> None:
    """Accumulate the Taylor coefficients of the log-likelihood of each selected dataset.

    With (zᵢ, ηᵢ) = bases[r] @ xᵢ, adds Σᵢ fₖ(ηᵢ)·m(zᵢ) to `out` for each monomial m of degree k,
    where fₖ is the kth derivative in η divided by k!.

    Parameters
    ----------
    link : int
    data : ndarray, shape (datasets, p + 1, n)
    rows : ndarray of int, shape (R,)
        Indices into `data`.
    bases : ndarray, shape (R, p + 1, p)
        The transposed basis of the expansion, followed by the expansion point.
    plan : ndarray of int, shape (M, 2)
        The degree and last variable of each monomial. See `polynomials`.
    scratch : ndarray, shape (p + 2 + 3·(degree + 1), VECTOR_BLOCK_SIZE)
    out : ndarray, shape (R, M)
    leverage : ndarray, shape (R,)
        Receives the maximum of |zᵢ|² over the observations.
    """
    dim, n = bases.shape[2], data.shape[2]
    is_weighted = data.shape[1] > dim + 1
    size = (len(scratch) - dim - 2) // 3
    z, squares = scratch[: dim + 1], scratch[dim + 1]
    f, stack = scratch[dim + 2 : dim + 2 + size], scratch[dim + 2 + size : dim + 2 + 2 * size]
    max_squares = scratch[len(scratch) - 1]
    for r in range(len(rows)):
        for i in range(min(VECTOR_BLOCK_SIZE, n)):
            max_squares[i] = 0.0
        for start in range(0, n, VECTOR_BLOCK_SIZE):
            width, y = min(VECTOR_BLOCK_SIZE, n - start), data[rows[r], dim, start:]
            multiply_block(bases[r], data[rows[r]], start, width, z, 0)
            if is_weighted:
                eta, offsets = z[dim], data[rows[r], dim + 1, start:]
                for i in range(width):
                    eta[i] += offsets[i]
            for i in range(width):
                squares[i] = 0.0
            for j in range(dim + 1):
                row, mask = z[j], 1.0 if j < dim else 0.0
                for i in range(width):
                    row[i] *= _get_sign(link, y[i])
                    squares[i] = fma(mask * row[i], row[i], squares[i])
            for i in range(width):
                max_squares[i] = squares[i] if squares[i] > max_squares[i] else max_squares[i]
            _compute_series(link, z[dim], y, width, f, scratch[dim + 2 + 2 * size :])
            if is_weighted:
                weights = data[rows[r], dim + 2, start:]
                for k in range(size):
                    term = f[k]
                    for i in range(width):
                        term[i] *= weights[i]
            add_moments(plan, z, f, width, stack, out[r])
        leverage[r] = 0.0
        for i in range(min(VECTOR_BLOCK_SIZE, n)):
            leverage[r] = max(leverage[r], max_squares[i])


@compile_kernel
def evaluate_log_likelihoods(
    link: int, data: Array, rows: Array, theta: Array, scratch: Array, out: Array
) -> None:
    """Add the log-likelihood of dataset `rows[r]` at `theta[r, :, k]` to `out[r, k]`.

    Parameters
    ----------
    link : int
    data : ndarray, shape (datasets, p + 1, n)
    rows : ndarray of int, shape (R,)
    theta : ndarray, shape (R, p, K)
    scratch : ndarray, shape (2, VECTOR_BLOCK_SIZE)
    out : ndarray, shape (R, K)
    """
    eta, responses, dim = scratch[0], scratch[1], theta.shape[1]
    is_weighted = data.shape[1] > dim + 1
    for r in range(len(rows)):
        design, y = data[rows[r], :dim], data[rows[r], dim]
        for start in range(0, theta.shape[2], VECTOR_BLOCK_SIZE):
            width = min(VECTOR_BLOCK_SIZE, theta.shape[2] - start)
            for observation in range(len(y)):
                sign, response = _get_sign(link, y[observation]), y[observation]
                offset = sign * data[rows[r], dim + 1, observation] if is_weighted else 0.0
                weight = data[rows[r], dim + 2, observation] if is_weighted else 1.0
                for i in range(width):
                    eta[i], responses[i] = offset, response
                for j in range(len(design)):
                    x, values = sign * design[j, observation], theta[r, j, start:]
                    for i in range(width):
                        eta[i] = fma(x, values[i], eta[i])
                _add_log_likelihood(link, eta, responses, weight, width, out[r, start:])
