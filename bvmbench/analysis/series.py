"""`Series`: the means of one curve against n, with the sizes that are excluded from fits."""

from dataclasses import dataclass

import numpy as np

from ..core.typing import Array
from .slope import to_log_scale


@dataclass(frozen=True)
class Series:
    """One curve. Every array has one entry per sample size, and `n` is increasing."""

    n: Array
    values: Array
    standard_errors: Array
    floor: Array  # the magnitude below which a value is rounding error
    excluded: Array  # the reason for exclusion from fits, or ""

    def select_sizes(self, mask: Array) -> "Series":
        return Series(*(column[mask] for column in vars(self).values()))

    def select_fitted(self) -> "Series":
        """Return the sizes that are not excluded."""
        return self.select_sizes(self.excluded == "")

    def select_measured(self) -> "Series":
        """Return the sizes that have a value, including values at the floor or within noise."""
        return self.select_sizes(~np.isin(self.excluded, ("undefined", "unconverged", "pending")))

    def to_log_scale(self) -> tuple[Array, Array, Array]:
        """Return n, log(values) and the errors of the logarithms, at the fitted sizes."""
        fitted = self.select_fitted()
        errors = np.hypot(fitted.standard_errors, fitted.floor / 50)  # with the rounding error
        return fitted.n, *to_log_scale(fitted.values, errors)

    def __len__(self) -> int:
        return len(self.n)
