"""The terms of a generalized linear model, at linear predictors that a matrix product has given."""

from ..core.typing import Array
from .dtypes import VECTOR_BLOCK_SIZE
from .glm import _add_log_likelihood, _compute_series, _get_sign
from .jit import compile_kernel, compile_reduction

REMAINDER_DEGREE = 8


@compile_kernel
def compute_term_series(link: int, eta: Array, y: Array, scratch: Array, out: Array) -> None:
    """Write the Taylor coefficients in η of the log-likelihood of `y[i]` at `eta[k, i]`.

    Parameters
    ----------
    link : int
    eta : ndarray, shape (K, m)
    y : ndarray, shape (m,)
    scratch : ndarray, shape (2·degree + 4, VECTOR_BLOCK_SIZE)
    out : ndarray, shape (degree + 1, K, m)
    """
    size = len(out)
    signs, arguments, f, rate = scratch[0], scratch[1], scratch[2 : 2 + size], scratch[2 + size :]
    for start in range(0, len(y), VECTOR_BLOCK_SIZE):
        width, responses = min(VECTOR_BLOCK_SIZE, len(y) - start), y[start:]
        for i in range(width):
            signs[i] = _get_sign(link, responses[i])
        for k in range(len(eta)):
            predictors, values = eta[k, start:], f[0]
            for i in range(width):
                arguments[i], values[i] = signs[i] * predictors[i], 0.0
            if size == 1:
                _add_log_likelihood(link, arguments, responses, 1.0, width, values)
            else:
                _compute_series(link, arguments, responses, width, f, rate)
            for order in range(size):
                source, target = f[order], out[order, k, start:]
                for i in range(width):
                    target[i] = source[i] * signs[i] if order % 2 else source[i]


@compile_reduction
def _accumulate_point(c: Array, changes: Array, floor: float, out: Array) -> None:
    c3, c4, c5, c6, c7, c8, c10 = c[0], c[1], c[2], c[3], c[4], c[5], c[6]
    cubic = odd = even = remainder = floor - floor  # in the precision of `floor`
    for i in range(len(changes)):
        square = changes[i] * changes[i]
        cube = square * changes[i]
        cubic += c3[i] * cube
        odd += (c5[i] + c7[i] * square) * square * cube
        even += (c4[i] + (c6[i] + c8[i] * square) * square) * (square * square)
        padded = square + floor
        fourth = padded * padded
        remainder += c10[i] * padded * (fourth * fourth)
    out[0] += cubic
    out[1] += odd
    out[2] += even
    out[3] += remainder


@compile_kernel
def accumulate_remainders(coefficients: Array, changes: Array, floor: float, out: Array) -> None:
    """Add the sums over observations of Taylor terms of the degrees 3 to `REMAINDER_DEGREE`.

    Parameters
    ----------
    coefficients : ndarray, shape (7, m)
        The coefficients of the degrees 3 to 8, then that of δ¹⁰ in a bound on the omitted terms.
    changes : ndarray, shape (K, m)
        The changes δ of the linear predictors, in the precision of `coefficients`.
    floor : float
        In that precision. It is added to δ² in the bound, whose terms could otherwise be subnormal.
    out : ndarray of float64, shape (K, 4)
        Receives the cubic terms, the other odd terms, the even terms, and that bound.
    """
    for k in range(len(changes)):
        _accumulate_point(coefficients, changes[k], floor, out[k])
