"""Structured dtypes, size constants and scratch allocation for the kernels. Imports only NumPy.

LOG_DENSITY_COEFFICIENTS
    A log-likelihood or log-prior on [low, high], equal to
    power0·log θ + power1·log(1 − θ) − rate·θ − precision·(θ − mean)²/2
    − t_weight·log(t_spread + (θ − t_location)²).
DENSITY
    A univariate density in the offset h = θ − (center + residual). Offsets retain relative
    precision where θ would not.

    - POSTERIOR: `left` and `right` are the distances from h = 0 to θ = 0 and θ = 1, or infinity
      if that point is not singular. `slope` is the derivative of the concave terms at h = 0, and
      `t_offset` is θ − t_location at h = 0. If `pieces` > 0, the density is tabulated in
      `mesh.tables[slot]` and may also represent an approximation.
    - `peak` and `second_peak` are the offsets of the two highest modes, and `scale` is the width
      of the first.
    - With z = (h − peak)/scale, SKEW_NORMAL is 2 φ(z) Φ(linear·z + cubic·z³). The even factor of
      SKEW_SYMMETRIC is φ(z) (1 + b + (a² + b²)/2), with a = cubic·z³ and b = quartic·z⁴.
PANEL
    The interval [start, stop] of a mesh, with values at PANEL_NODE_COUNT Chebyshev–Lobatto nodes:
    the integration coordinate `x`, the offset `h`, the log-densities `log_p` and `log_q`, the
    shifted densities `p` and `q`, the integrand `f`, and four scratch rows. `mapped` is nonzero if
    x is the log or logit coordinate. `interior_h` is the offset of one interior node, which
    decides whether the panel is in the support. `lower_sum` and `upper_sum` are cumulative
    integrals from the two ends of the mesh.
MESH
    The state of one adaptive integration. Panels store exp(log_p − shift_p); `mass_p` is the
    integral of that function and `min_mass_p` an initial lower estimate of the integral. The fields
    for q are analogous. `breaks` and `q_breaks` are breakpoints in descending order.
"""

from typing import Any, TypeAlias

import numpy as np

from ..core.typing import Array

Record: TypeAlias = Any

PANEL_NODE_COUNT = 32
MAX_PANELS = 600
MAX_BREAKS = 1024
PIECE_COEFFICIENT_COUNT = 16
TABLE_ROW_LENGTH = PIECE_COEFFICIENT_COUNT + 3  # see `univariate.piecewise_polynomial`
MAX_PIECES = 256
VECTOR_BLOCK_SIZE = 256  # points or observations per vectorized block
SUBRULE_COUNT = 4  # independent subrules of a cubature rule; their variance estimates the error


def _make_fields(names: str, *shape: int) -> list[Any]:
    """Return a float64 field of the given `shape` for each space-separated name in `names`."""
    return [(name, "f8", shape) for name in names.split()]


LOG_DENSITY_COEFFICIENTS = np.dtype(
    _make_fields("power0 power1 rate precision mean t_weight t_location t_spread low high")
)

# Values of DENSITY.status, set by `find_modes`.
INTERIOR_MODE, EDGE_MODE, IMPROPER, UNRESOLVED = range(4)

# Values of DENSITY.kind.
POSTERIOR, SKEW_NORMAL, SKEW_SYMMETRIC, POINT_MASS = range(4)

DENSITY = np.dtype(
    [
        ("kind", "i4"),
        ("status", "i4"),
        *_make_fields("center residual low high left right"),
        *_make_fields("power0 power1 slope precision t_weight t_offset t_spread"),
        *_make_fields("peak second_peak scale"),
        *_make_fields("linear cubic quartic"),
        ("pieces", "i4"),
        ("slot", "i4"),
    ]
)

PANEL = np.dtype(
    [
        *_make_fields("x h log0 log1 log_jacobian log_p log_q p q f", PANEL_NODE_COUNT),
        *_make_fields("work0 work1 work2 work3", PANEL_NODE_COUNT),
        *_make_fields("start stop interior_h mass_p mass_q lower_sum upper_sum error"),
        ("mapped", "i8"),
        *_make_fields("padding", 7),  # to a multiple of 64 bytes
    ]
)

MESH = np.dtype(
    [
        *_make_fields("breaks q_breaks", MAX_BREAKS),
        *_make_fields("tables", 2, MAX_PIECES, TABLE_ROW_LENGTH),
        *_make_fields("depth moment_order min_fraction shift_p shift_q"),
        *_make_fields("min_mass_p min_mass_q mass_p mass_q error"),
        ("panel_count", "i8"),
        ("failed", "i8"),
    ]
)


def allocate_aligned(row_count: int, column_count: int) -> Array:
    """Allocate an uninitialized float64 array of shape (row_count, column_count).

    The array starts on a 64-byte boundary, so that no SIMD load crosses a cache line.
    """
    buffer = np.empty(row_count * column_count + 8)
    start = -buffer.ctypes.data // 8 % 8
    return buffer[start : start + row_count * column_count].reshape(row_count, column_count)


def allocate_workspace() -> tuple[Array, Array]:
    """Allocate scratch for an integration kernel.

    Returns
    -------
    meshes : ndarray of MESH, shape (1,)
    panels : ndarray of PANEL, shape (MAX_PANELS + 1,)
        The last element is the probe panel, which is used for temporary evaluations.
    """
    return np.empty(1, MESH), np.empty(MAX_PANELS + 1, PANEL)
