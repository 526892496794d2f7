"""The exponents in p and in n of a metric on a grid of dimensions and sample sizes."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from ..core.typing import Array
from .slope import fit_least_squares

_MIN_RELATIVE_ERROR = 1e-3  # the accuracy that the series of corrections is expected to reach
_DIMENSION_CORRECTION = 6.0  # the prior standard deviation of c in the factor 1 + c/p


class ScalingFit(NamedTuple):
    """The power law value ≈ C · p^dim_slope · n^slope for large p and small p/√n."""

    dim_slope: float | None = None
    dim_low: float | None = None
    dim_high: float | None = None
    slope: float | None = None
    low: float | None = None
    high: float | None = None


def _is_identified(p: Array, n: Array) -> bool:
    design = np.column_stack([np.log(p), np.log(n), np.ones(len(p))])
    return len(p) > 3 and np.linalg.matrix_rank(design, 1e-6) == 3


def _fit_exponents(p: Array, n: Array, y: Array, y_errors: Array) -> tuple[Array, Array, bool]:
    """Return both exponents, their half-widths, and whether `y_errors` explain the residuals."""
    inverse, epsilon = p.min() / p, p / np.sqrt(n)
    inverse_scale, epsilon_scale = (
        min(1.0, _DIMENSION_CORRECTION / p.min()),
        min(1.0, epsilon.max()),
    )
    epsilon = epsilon / epsilon.max()
    columns = [np.log(p), np.log(n), np.ones(len(p)), inverse, inverse**2, epsilon, epsilon**2]
    scales = [inverse_scale, inverse_scale**2, epsilon_scale / 2, epsilon_scale**2 / 2]
    fit = fit_least_squares(columns, y, y_errors, scales)
    estimates, errors = fit.coefficients[:2], fit.standard_errors[:2]
    # The bias is the change on allowing slower corrections, in p^(−1/2) and in n^(−1/2) alone.
    slower_columns = [np.sqrt(inverse), np.sqrt(n.min() / n)]
    slower_scales = [p.min() ** -0.5, min(1.0, 3 / math.sqrt(n.min()))]
    other = fit_least_squares(columns + slower_columns, y, y_errors, scales + slower_scales)
    bias = abs(other.coefficients[:2] - estimates)
    degrees_of_freedom = len(p) - 3  # each prior is one more observation
    p_value = special.chdtrc(degrees_of_freedom, fit.chi_square)
    quantile = 1.96 if p_value > 0.05 else special.stdtrit(degrees_of_freedom, 0.975)
    dispersion = math.sqrt(max(fit.chi_square / degrees_of_freedom, 1.0))
    errors = np.maximum(errors, other.standard_errors[:2])
    # Cells of one size share a random stream, so their errors may be correlated.
    errors[1] *= math.sqrt(len(n) / len(np.unique(n)))
    return estimates, quantile * dispersion * errors + 2 * bias, p_value > 0.002


def fit_scaling(p: Array, n: Array, values: Array, standard_errors: Array) -> ScalingFit:
    """Regress log(`values`) on log p and log n, with corrections in 1/p and in p/√n.

    All arrays have one entry for each cell of the grid. Up to half of the cells are dropped, in
    order of decreasing p/√n, until the standard errors explain the residuals. The result is empty
    unless at least four cells determine both exponents.
    """
    order, fits = np.argsort(p / np.sqrt(n), kind="stable"), []
    y_errors = np.hypot(standard_errors / values, _MIN_RELATIVE_ERROR)
    # A standard error from few replicates may be small by chance, so each dimension's are pooled.
    is_same_dim = p[:, None] == p
    y_errors = np.maximum(y_errors, np.sqrt(is_same_dim @ y_errors**2 / is_same_dim.sum(axis=1)))
    for count in np.unique(np.linspace(len(p) / 2, len(p), 12).round().astype(int))[::-1]:
        cells = order[:count]
        if not _is_identified(p[cells], n[cells]):
            break
        fits.append(_fit_exponents(p[cells], n[cells], np.log(values[cells]), y_errors[cells]))
        if fits[-1][2]:
            break
    if not fits:
        return ScalingFit()
    estimates, half_widths, _ = min(fits, key=lambda fit: (not fit[2], fit[1].sum()))
    intervals = estimates[:, None] + np.outer(half_widths, [0, -1, 1])
    return ScalingFit(*intervals.ravel().tolist())
