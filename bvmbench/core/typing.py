"""Type aliases that packages share. Shapes use R data sets, p parameters and K points."""

import os
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
FloatOrArray: TypeAlias = float | Array  # one value for all data sets, or shape (R,)
Theta: TypeAlias = float | tuple[float, ...]  # a float if p = 1, and otherwise a tuple
MarginalIndices: TypeAlias = tuple[int, ...] | None  # parameter indices; None for the joint density
MarginalSelection: TypeAlias = MarginalIndices | str  # a string names a reduction, like all-mean
StrPath: TypeAlias = str | os.PathLike[str]
Row: TypeAlias = dict[str, Any]  # a JSON object

# The histogram bin of a float64 is its value rounded to 8 mantissa bits (relative error ≤ 0.2%).
HISTOGRAM_BIN_SHIFT = 44
HISTOGRAM_BIN_COUNT = 1 << (64 - HISTOGRAM_BIN_SHIFT)
