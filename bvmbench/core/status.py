"""`Status`, the reason why a replicate has no value, and `Estimate`, values with their statuses."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .typing import Array


class Status(IntEnum):
    """Shown to users as the `cause`. The codes are stored with results, so they never change."""

    NONE = 0
    IMPROPER_POSTERIOR = 1
    MLE_ON_BOUNDARY = 2
    MODE_ON_BOUNDARY = 3
    NOT_POSITIVE_DEFINITE = 4
    PRIOR_ZERO_AT_THETA0 = 5
    NOT_A_NUMBER = 6
    UNCONVERGED = 7
    NO_MLE = 8
    SEVERAL_MODES = 9
    MODE_ON_KINK = 10
    SEARCH_FAILED = 11

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")

    def assign_where(self, condition: ArrayLike, existing: Array | None = None) -> Array:
        """Return uint8 codes (R,): `existing` where it is nonzero, else this where `condition`."""
        if np.count_nonzero(condition):
            codes = np.multiply(condition, self.value, dtype=np.uint8)
            return codes if existing is None else combine_statuses(existing, codes)
        return np.zeros(np.shape(condition), np.uint8) if existing is None else existing


def combine_statuses(first: Array, second: Array) -> Array:
    """Return `first` where it is nonzero, else `second`. The result may alias either input."""
    if not np.count_nonzero(second):
        return first
    return np.where(first, first, second) if np.count_nonzero(first) else second


def mask_invalid(values: Array, status: Array) -> Array:
    """Return `values` (…, R) with NaN wherever `status` (R,) is nonzero."""
    return np.where(status, np.nan, values) if np.count_nonzero(status) else values


# The value exists, but could not be computed.
COMPUTATION_FAILURES = (Status.UNCONVERGED, Status.SEVERAL_MODES, Status.SEARCH_FAILED)


class Estimate(NamedTuple):
    """`columns` (C, R) of results, which are NaN wherever `status` (R,) is nonzero."""

    columns: Array
    status: Array
    error: Any = 0.0  # a float or an array; relative from a summary kernel, and otherwise absolute


REPLICATE_VALUE_DTYPE = np.dtype([("value", "<f8"), ("cause", "u1")])
