"""Data generators: sampling distributions of data sets and of their sufficient statistics.

To add a named distribution for the option `truth`, add a module here that calls `TRUTHS.register`.
"""

from ..core.registry import import_submodules
from .named_distributions import TRUTHS

__all__ = ["TRUTHS"]

import_submodules(__name__)
