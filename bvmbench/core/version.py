"""The version of bvmbench, and of the libraries that determine its values."""

from importlib import import_module

__version__ = "0.1.0"


def get_versions(libraries: tuple[str, ...] = ("numpy", "numba")) -> dict[str, str]:
    """Return the versions of bvmbench and of `libraries`; the default is what results store."""
    versions = {name: import_module(name).__version__ for name in libraries}
    return {"bvmbench": __version__, **versions}
