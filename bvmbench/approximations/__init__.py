"""Approximations: functions from a batch of posteriors to a batch of distributions.

To add one, create a module in this package with a function decorated by `define_built_in`.
"""

from ..core.registry import import_submodules
from .base import APPROXIMATIONS

import_submodules(__name__)

_STANDARD_NAMES = "bvm wald laplace skew-bvm skew-modal skew-symmetric skew-quartic empirical-bayes"
STANDARD_APPROXIMATIONS = tuple(APPROXIMATIONS[name] for name in _STANDARD_NAMES.split())  # compare
DEFAULT_APPROXIMATIONS = "bvm,skew-bvm,skew-modal"  # rates

# Listings show the standard approximations first.
for _name in dict.fromkeys([*_STANDARD_NAMES.split(), *APPROXIMATIONS]):
    APPROXIMATIONS[_name] = APPROXIMATIONS.pop(_name)
