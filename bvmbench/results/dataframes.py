"""Conversion of result rows to pandas data frames."""

import math

import pandas as pd

from ..core.typing import Row
from ..core.values import format_value

_FLOAT_COLUMNS = (
    "mean mcse median q05 q95 value error level slope low high ols intercept theory nominal limit "
    "limit_error log_power log_power_low log_power_high rate rate_theory rate_bound "
    "dim_slope dim_low dim_high"
).split()


def to_frame(rows: list[Row]) -> pd.DataFrame:
    """Return `rows` as a frame of scalar cells, so that any column can be a grouping key.

    Lists become strings, `window` becomes two columns, and `causes` one column for each cause.
    """
    frame = pd.DataFrame(rows)
    for name in frame.columns:
        if name in _FLOAT_COLUMNS:
            frame[name] = frame[name].astype(float)
        elif name in ("marginal", "theta0") and any(isinstance(row[name], list) for row in rows):
            frame[name] = [None if row[name] is None else format_value(row[name]) for row in rows]
    if "window" in frame:
        windows = [window or [math.nan] * 2 for window in frame.pop("window")]
        frame[["window_first", "window_last"]] = windows
    if "causes" in frame:
        frame = frame.join(pd.DataFrame(list(frame.pop("causes"))).fillna(0))
    return frame
