"""Measure how fast Bayesian posteriors reach their limits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .core.version import __version__ as __version__

# Imported on first use, so that `bvmbench --help` and `load` do not wait for Numba.
_MODULES = {
    "Density": "distributions",
    "Gaussian": "distributions",
    "Model": "api.user_model",
    "SkewSymmetric": "distributions",
    "cushings": "data",
    "plot": "api.plot",
    "replay": "api.replay",
    "report": "api.report",
    "InputError": "core.errors",
    "approximation": "approximations.base",
    "compare": "api.compare",
    "distance": "api.distance",
    "evaluate": "api.evaluate",
    "fit_rate": "analysis.slope",
    "load": "api.study_result",
    "rates": "api.rates",
    "reproduce": "claims.runner",
}
__all__ = [
    "Density",
    "Gaussian",
    "InputError",
    "Model",
    "SkewSymmetric",
    "approximation",
    "compare",
    "cushings",
    "distance",
    "evaluate",
    "fit_rate",
    "load",
    "plot",
    "rates",
    "replay",
    "report",
    "reproduce",
]

if TYPE_CHECKING:
    from .analysis.slope import fit_rate
    from .api.compare import compare
    from .api.distance import distance
    from .api.evaluate import evaluate
    from .api.plot import plot
    from .api.rates import rates
    from .api.replay import replay
    from .api.report import report
    from .api.study_result import load
    from .api.user_model import Model
    from .approximations.base import approximation
    from .claims.runner import reproduce
    from .core.errors import InputError
    from .data import cushings
    from .distributions import Density, Gaussian, SkewSymmetric


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'bvmbench' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_MODULES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
