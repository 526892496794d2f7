"""Polynomial pieces of log-densities: their fit, its error, and their adaptive bisection."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from ...core.typing import Array, FloatOrArray
from ...kernels.dtypes import MAX_PIECES, PIECE_COEFFICIENT_COUNT
from ...kernels.univariate.chebyshev import build_lobatto_rule

CHEBYSHEV_NODES, _TO_CHEBYSHEV, CHEBYSHEV_WEIGHTS = build_lobatto_rule(PIECE_COEFFICIENT_COUNT)
_TO_POWERS = np.eye(PIECE_COEFFICIENT_COUNT)
for _degree, _row in enumerate(_TO_POWERS):
    _row[: _degree + 1] = chebyshev.cheb2poly(_row[: _degree + 1])
_MAX_PIECE_ERROR = 1e-13  # as a fraction of the total mass
_ROUNDING_FACTOR = 500.0  # allows for the accumulation of rounding errors in a long sum
_MAX_SPLITS_PER_ROUND = 8


def compute_chebyshev_series(values: Array) -> Array:
    """Return the Chebyshev coefficients of `values`, whose last axis follows `CHEBYSHEV_NODES`."""
    return np.einsum("...i,ki->...k", values, _TO_CHEBYSHEV)


def to_power_series(series: Array) -> Array:
    """Convert the Chebyshev coefficients on the last axis of `series` to monomial coefficients."""
    return np.einsum("...k,kj->...j", series, _TO_POWERS)


class Pieces(NamedTuple):
    """P intervals for each of R densities. Intervals of length zero pad the shorter rows."""

    bounds: Array  # (2, R, P)
    logs: Array  # (R, P, node), the log-density at each interval's `CHEBYSHEV_NODES`

    @property
    def counts(self) -> Array:
        return np.asarray((self.bounds[0] < self.bounds[1]).sum(axis=1))


class PieceFit(NamedTuple):
    """Tables of densities that were divided by exp(`log_scale`), so that each has a given mass."""

    tables: Array  # (R, P, TABLE_ROW_LENGTH)
    log_scale: Array  # (R,); −inf if the density is zero at every node
    masses: Array  # (R, P), as fractions of the total
    errors: Array  # (R, P), the fraction of the total mass by which each piece may be wrong


def sum_pieces(values: Array) -> Array:
    """Sum `values` (R, P) from left to right, so that padding cannot change the rounding."""
    return values.cumsum(axis=1)[:, -1]


def evaluate_pieces(log_density: Callable[[Array], Array], bounds: Array) -> Pieces:
    """Evaluate `log_density`, (R, K) → (R, K), on the intervals `bounds` (2, R, P)."""
    start, stop = bounds[..., None]
    x = (start + (stop - start) / 2 * (1 + CHEBYSHEV_NODES)).clip(start, stop)
    return Pieces(bounds, log_density(x.reshape(len(x), -1)).reshape(x.shape))


def sort_pieces(pieces: Pieces) -> Pieces:
    """Return `pieces` in ascending order, with the padding last and as short as possible."""
    is_padding = ~(pieces.bounds[0] < pieces.bounds[1])
    order = np.lexsort((pieces.bounds[0], is_padding))[:, : max(1, pieces.counts.max(initial=0))]
    index = np.arange(len(order))[:, None], order
    # A node on a pole counts as a zero, which gives its piece an error of about that piece's mass.
    is_ignored = is_padding[:, :, None] | (pieces.logs == np.inf)
    return Pieces(pieces.bounds[:, *index], np.where(is_ignored, -np.inf, pieces.logs)[index])


def fit_pieces(pieces: Pieces, total_mass: Array) -> PieceFit:
    """Interpolate each piece's log-density, or the density's root where that is more accurate."""
    half, peak = (pieces.bounds[1] - pieces.bounds[0]) / 2, pieces.logs.max(axis=(1, 2))
    values = np.exp(pieces.logs - peak[:, None, None])
    masses = half * np.einsum("rpi,i->rp", values, CHEBYSHEV_WEIGHTS)
    log_scale = peak + np.log(sum_pieces(masses) / total_mass)
    logs, masses = pieces.logs - log_scale[:, None, None], masses / sum_pieces(masses)[:, None]
    roots = np.exp(logs / 2)
    log_series, root_series = compute_chebyshev_series(logs), compute_chebyshev_series(roots)
    log_error, root_error = (abs(c[..., -3:]).sum(axis=2) for c in (log_series, root_series))
    log_error, floor = masses * np.expm1(20 * log_error) / 20, root_error + 1e-150
    root_integrals = np.einsum("rpi,i->rp", roots, CHEBYSHEV_WEIGHTS)
    root_error = half * 2 * floor * (root_integrals + 2 * floor) / total_mass[:, None]
    uses_root = ~(log_error <= 10 * root_error)
    powers = to_power_series(np.where(uses_root[..., None], root_series, log_series))
    tables = np.dstack([powers, floor * uses_root, *pieces.bounds])
    log_scale = np.where(peak == -np.inf, -np.inf, log_scale)
    return PieceFit(tables, log_scale, masses, np.where(uses_root, root_error, log_error))


def bisect_pieces(
    log_density: Callable[[Array], Array], pieces: Pieces, total_mass: Array, rounding: FloatOrArray
) -> Pieces:
    """Bisect the least accurate of the sorted `pieces`, up to `MAX_PIECES` in each row.

    A piece is final when its error is negligible or is explained by `rounding`, the spacing of
    doubles at the log-density's value. The pieces of a row do not depend on the other rows.
    """
    rows = np.arange(len(total_mass))[:, None]
    for _ in range(MAX_PIECES):
        fit, (start, stop) = fit_pieces(pieces, total_mass), pieces.bounds
        noise = _ROUNDING_FACTOR * (rounding + 2e-16 * abs(fit.log_scale))
        excess = fit.errors - _MAX_PIECE_ERROR - noise[:, None] * fit.masses
        excess[~(stop - start > 1e-14 * abs(stop))] = -np.inf
        worst = np.argsort(-excess, axis=1, kind="stable")[:, :_MAX_SPLITS_PER_ROUND]
        is_split = excess[rows, worst] > 0
        is_split &= pieces.counts[:, None] + np.arange(worst.shape[1]) < MAX_PIECES
        if not (split_count := is_split.sum(axis=1).max(initial=0)):
            break
        worst, is_split = worst[:, :split_count], is_split[:, :split_count]
        low, high = pieces.bounds[:, rows, worst]
        stop[rows, worst], high = np.where(is_split, low, high), np.where(is_split, high, low)
        middle = (low + high) / 2
        halves = evaluate_pieces(log_density, np.block([[[low, middle]], [[middle, high]]]))
        bounds, logs = np.dstack([pieces.bounds, halves.bounds]), [pieces.logs, halves.logs]
        pieces = sort_pieces(Pieces(bounds, np.hstack(logs)))
    return pieces
