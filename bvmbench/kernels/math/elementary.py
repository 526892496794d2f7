"""Elementary functions without branches or library calls, so that calling loops vectorize."""

import math

from ..jit import compile_inline
from .intrinsics import evaluate_estrin, fma, from_bits, to_bits

LOG_2 = math.log(2.0)
_LOG_2_LOW = 2.3190468138462996e-17
_ROUNDER = 1.5 * 2.0**52  # x + _ROUNDER has round(x) in its low mantissa bits
_SQRT_HALF = math.sqrt(0.5)
_SQRT_HALF_BITS = to_bits(_SQRT_HALF)
_MIN_LOG_ARGUMENT = 1e-307

_EXP_SERIES = tuple(1.0 / math.factorial(k) for k in range(2, 14))
_ATANH_SERIES = tuple(2.0 / (2 * k + 3) for k in range(16))
# P in erfcx(a) = t (1 + (1 − t) P(2t − 1)), t = 1/(1 + a/4): interpolated at 24 Chebyshev points.
_ERFCX = (
    -1.4520021694997545, -0.9637278049593134, -0.5771234538266952, -0.3066965381700772,
    -0.14127074423105984, -0.054265275611112294, -0.016074518156619432, -0.002889491486046251,
    0.00016653634260486966, 0.0003070157706929528, 7.948943071063689e-05, -8.916947201698277e-06,
    -1.0734576745242914e-05, -1.3042648104373839e-06, 1.0431831339481377e-06,
    3.314380382275872e-07, -9.238145319778017e-08, -5.5210691770255057e-08, 8.143336940328002e-09,
    8.302443035712748e-09, -7.237669415414093e-10, -1.084888171390881e-09, 4.8752262735364495e-11,
    8.847235516291868e-11,
)  # fmt: skip


@compile_inline
def _reduce_exp_argument(x: float) -> tuple[float, float]:
    """Return 2ᵏ and expm1(x − k log 2), for k = round(x / log 2) and `x` clamped to [−708, 709]."""
    x = -708.0 if x < -708.0 else x
    x = 709.0 if x > 709.0 else x
    rounded = x * (1.0 / LOG_2) + _ROUNDER
    k = rounded - _ROUNDER
    remainder = fma(-k, _LOG_2_LOW, fma(-k, LOG_2, x))
    return from_bits((to_bits(rounded) + 1023) << 52), remainder + expm1mx(remainder)


@compile_inline
def expm1mx(x: float) -> float:
    """Return exp(x) − 1 − x by its Taylor series, for |x| ≤ 0.35."""
    return x * x * evaluate_estrin(x, _EXP_SERIES)


@compile_inline
def exp(x: float) -> float:
    """Return eˣ. The result is 0 for x < −708 and saturates at x = 709."""
    power, fraction = _reduce_exp_argument(x)
    return 0.0 if x < -708.0 else fma(power, fraction, power)


@compile_inline
def expm1(x: float) -> float:
    """Return eˣ − 1, with full relative precision near x = 0."""
    power, fraction = _reduce_exp_argument(x)
    return fma(power, fraction, power - 1.0)


@compile_inline
def _sum_log1pmx_series(y: float) -> float:
    """Return log(1 + y) − y from the series of 2 atanh(y/(2 + y)), for |y| ≤ 0.5."""
    t = y / (2.0 + y)
    return t * fma(t * t, evaluate_estrin(t * t, _ATANH_SERIES), -y)


@compile_inline
def log(x: float) -> float:
    """Return the natural logarithm of max(x, 1e-307)."""
    bits = to_bits(_MIN_LOG_ARGUMENT if x < _MIN_LOG_ARGUMENT else x)
    k = (bits - _SQRT_HALF_BITS) >> 52
    y = from_bits(bits - (k << 52)) - 1.0
    return fma(float(k), LOG_2, y + _sum_log1pmx_series(y))


@compile_inline
def log1p(y: float) -> float:
    """Return log(1 + y), with a first-order correction for the rounding of 1 + y."""
    rounded = 1.0 + y
    return log(rounded) + ((y - (rounded - 1.0)) / rounded if rounded > 0.0 else 0.0)


@compile_inline
def log1pmx(y: float, log_1p_y: float) -> float:
    """Return log(1 + y) − y. The caller passes `log_1p_y`, which may be more accurate than `y`."""
    return _sum_log1pmx_series(y) if abs(y) < 0.5 else log_1p_y - y


@compile_inline
def compute_scaled_tail(x: float) -> float:
    """Return 2Φ(−x)·exp(x²/2) = erfcx(x/√2), for x ≥ 0."""
    a = x * _SQRT_HALF
    t = 4.0 / (4.0 + a)
    return t * fma(0.25 * a * t, evaluate_estrin(2.0 * t - 1.0, _ERFCX), 1.0)


@compile_inline
def log_twice_normal_cdf(x: float) -> float:
    """Return log 2Φ(x), without underflow for large negative `x`."""
    scaled_erfc, gaussian = compute_scaled_tail(abs(x)), -0.5 * x * x
    upper = fma(-scaled_erfc, exp(gaussian), 2.0)
    return log(scaled_erfc if x < 0.0 else upper) + (gaussian if x < 0.0 else 0.0)


@compile_inline
def add_with_error(a: float, b: float) -> tuple[float, float]:
    """Return the rounded sum a + b and its exact rounding error (Knuth's TwoSum)."""
    total = a + b
    rounded_b = total - a
    return total, (a - (total - rounded_b)) + (b - rounded_b)


@compile_inline
def take_newton_step(x: float, step: float, low: float, high: float) -> float:
    """Return x + step if that lies in the bracket [low, high], and the midpoint otherwise."""
    return x + step if low <= x + step <= high else 0.5 * (low + high)
