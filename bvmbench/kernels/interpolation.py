"""Evaluation of a piecewise polynomial whose pieces are unions of cells of a uniform grid."""

from ..core.typing import Array
from .dtypes import PIECE_COEFFICIENT_COUNT
from .jit import compile_kernel
from .math.intrinsics import fma


@compile_kernel
def interpolate_table(
    points: Array,
    low: float,
    cells_per_unit: float,
    piece_of_cell: Array,
    pieces: Array,
    coefficients: Array,
    out: Array,
    miss_indices: Array,
) -> int:
    """Evaluate C piecewise polynomials at `points`, by Horner's scheme on the even and odd parts.

    Parameters
    ----------
    points : ndarray, shape (K,)
    low, cells_per_unit : float
        The lower bound of the grid and the reciprocal width of a cell.
    piece_of_cell : ndarray of int, shape (cells,)
        The piece that contains each cell, or −1 if there is none.
    pieces : ndarray, shape (pieces, 2)
        The midpoint and the reciprocal half-width of each piece.
    coefficients : ndarray, shape (pieces, C, PIECE_COEFFICIENT_COUNT)
        Power series on [−1, 1], in ascending order of degree.
    out : ndarray, shape (C, K)
        Receives the values. Unchanged at points outside every piece.
    miss_indices : ndarray of int, shape (K,)
        Receives the indices of the points outside every piece.

    Returns
    -------
    int
        The number of indices written to `miss_indices`.
    """
    miss_count = 0
    for i in range(len(points)):
        cell = (points[i] - low) * cells_per_unit
        k = piece_of_cell[int(cell)] if 0.0 <= cell < len(piece_of_cell) else -1
        if k < 0:
            miss_indices[miss_count] = i
            miss_count += 1
            continue
        t = (points[i] - pieces[k, 0]) * pieces[k, 1]
        square = t * t
        for column in range(out.shape[0]):
            even = odd = 0.0
            for power in range(PIECE_COEFFICIENT_COUNT - 2, -1, -2):
                even = fma(even, square, coefficients[k, column, power])
                odd = fma(odd, square, coefficients[k, column, power + 1])
            out[column, i] = fma(odd, t, even)
    return miss_count
