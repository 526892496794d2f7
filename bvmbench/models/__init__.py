"""Statistical models: how data sets are simulated, and how their posteriors are built.

To add a built-in model, add a module here that calls `MODELS.register` with an instance.
"""

from ..core.registry import import_submodules
from .base import MODELS

__all__ = ["MODELS"]

import_submodules(__name__)
