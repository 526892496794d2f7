"""Special functions for log-likelihoods."""

import math

from ..jit import compile_inline, compile_strict
from .elementary import LOG_2, compute_scaled_tail, exp, log, log1p, log_twice_normal_cdf
from .intrinsics import evaluate_estrin

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_STIRLING = tuple(b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1))
_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
_SQRT_2_OVER_PI = math.sqrt(2 / math.pi)


@compile_inline
def log_normal_cdf(x: float) -> float:
    """Return log Φ(x)."""
    return log_twice_normal_cdf(x) - LOG_2


@compile_inline
def compute_inverse_mills(x: float) -> float:
    """Return the inverse Mills ratio φ(x)/Φ(x)."""
    scaled, gaussian = compute_scaled_tail(abs(x)), exp(-0.5 * x * x)
    numerator, denominator = (1.0, scaled) if x < 0.0 else (gaussian, 2.0 - scaled * gaussian)
    return _SQRT_2_OVER_PI * numerator / denominator


@compile_inline
def softplus(x: float) -> float:
    """Return log(1 + eˣ) without overflow."""
    return (x if x > 0.0 else 0.0) + log1p(exp(-abs(x)))


@compile_inline
def expit(x: float) -> float:
    """Return 1/(1 + e⁻ˣ) without overflow."""
    exponential = exp(-abs(x))
    return (exponential if x < 0.0 else 1.0) / (1.0 + exponential)


@compile_inline
def log_gamma(x: float) -> float:
    """Return log Γ(x) for x > 0, and NaN otherwise.

    Uses Stirling's series, after eight steps of Γ(x + 1) = x Γ(x) if x < 8.
    """
    pair = x * (x + 7.0)
    product = pair * (pair + 6.0) * (pair + 10.0) * (pair + 12.0) if x < 8.0 else 1.0
    y = x + 8.0 if x < 8.0 else x
    inverse = 1.0 / y
    series = _LOG_SQRT_2PI + inverse * evaluate_estrin(inverse * inverse, _STIRLING)
    return (y - 0.5) * log(y) - y + series - log(product) if x > 0.0 else math.nan


@compile_strict
def polygamma(order: int, x: float) -> float:
    """Return the derivative of log Γ of order `order` + 1 for x > 0, and NaN otherwise.

    Applies the recurrence until x ≥ 10 + 2·order, then the asymptotic series.
    """
    if not x > 0.0:
        return math.nan
    total = 0.0
    while x < 10.0 + 2 * order:
        total += (1.0 / x) ** (order + 1)
        x += 1.0
    inverse = 1.0 / x
    power = inverse**order
    total += 0.5 * power * inverse + (power / order if order else -math.log(x))
    for k in range(len(_BERNOULLI)):
        power *= inverse * inverse * (order + 2 * k + 1) * (order + 2 * k if k else 1)
        power /= (2 * k + 1) * (2 * k + 2)
        total += _BERNOULLI[k] * power
    for k in range(1, order + 1):
        total *= -k
    return -total
