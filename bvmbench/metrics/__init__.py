"""Metrics: distances from the posterior to an approximation, and summaries of either.

Each module defines estimators and registers the metrics that are read from them.
"""

from ..core.registry import import_submodules
from .base import METRICS
from .distances import DENSITY_DISTANCES

__all__ = ["DENSITY_DISTANCES", "METRICS"]

import_submodules(__name__)
