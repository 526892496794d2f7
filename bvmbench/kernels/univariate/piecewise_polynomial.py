"""Univariate densities that are tabulated as piecewise polynomials.

Row k of a table holds the power-series coefficients of piece k: those of the log-density, or of the
square root of the density where the logarithm is not smooth. Three elements follow: a positive
floor for the square root, or zero for a logarithm, and the bounds of the piece in the integration
coordinate. The pieces are adjacent and in ascending order.
"""

import math

from ...core.typing import Array
from ..dtypes import PANEL_NODE_COUNT, PIECE_COEFFICIENT_COUNT, TABLE_ROW_LENGTH, Record
from ..jit import compile_strict
from ..math.elementary import log
from ..math.intrinsics import fma


@compile_strict
def load_table(density: Record, tables: Array, row: int, slot: int, mesh: Record) -> None:
    """Copy `tables[row]` to `mesh.tables[slot]`, and store `slot` (0 or 1) in `density`.

    `tables` has shape (R, pieces, TABLE_ROW_LENGTH).
    """
    density.slot = slot
    for k in range(density.pieces):
        for term in range(TABLE_ROW_LENGTH):
            mesh.tables[slot, k, term] = tables[row, k, term]


@compile_strict
def get_knot(density: Record, mesh: Record, k: int) -> float:
    """Return the lower bound of piece `k` of `density`, in the integration coordinate."""
    if k == density.pieces:
        return mesh.tables[density.slot, k - 1, TABLE_ROW_LENGTH - 1]
    return mesh.tables[density.slot, k, TABLE_ROW_LENGTH - 2]


@compile_strict
def evaluate_table(density: Record, mesh: Record, x: Array, out: Array) -> None:
    """Set `out` to the log-density with respect to the integration coordinate, at the points `x`.

    `x` and `out` have shape (PANEL_NODE_COUNT,), and all points must lie in one piece.
    """
    middle, k, last = x[PANEL_NODE_COUNT // 2], 0, int(density.pieces)
    if not get_knot(density, mesh, k) <= middle <= get_knot(density, mesh, last):
        for i in range(PANEL_NODE_COUNT):
            out[i] = -math.inf
        return
    while last - k > 1:
        index = (k + last) // 2
        k, last = (index, last) if get_knot(density, mesh, index) <= middle else (k, index)
    start, stop = get_knot(density, mesh, k), get_knot(density, mesh, k + 1)
    center, inverse_scale = 0.5 * (start + stop), 2.0 / (stop - start)
    coefficients = mesh.tables[density.slot, k]
    for i in range(PANEL_NODE_COUNT):
        t, value = (x[i] - center) * inverse_scale, 0.0
        for term in range(PIECE_COEFFICIENT_COUNT - 1, -1, -1):
            value = fma(value, t, coefficients[term])
        out[i] = value
    floor = coefficients[PIECE_COEFFICIENT_COUNT]
    if floor > 0.0:
        for i in range(PANEL_NODE_COUNT):
            out[i] = log(out[i] * out[i] + floor * floor)
