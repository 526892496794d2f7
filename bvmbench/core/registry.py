"""Registries of named entries, filled by the modules of one package."""

import pkgutil
from importlib import import_module
from typing import Protocol, TypeVar

from .errors import InputError


class Named(Protocol):
    @property
    def name(self) -> str: ...


Entry = TypeVar("Entry", bound=Named)


class Registry(dict[str, Entry]):
    """Entries by their public names."""

    def register(self, entry: Entry) -> Entry:
        """Add `entry` and return it. Raises InputError if `entry.name` is taken."""
        if self.setdefault(entry.name, entry) is not entry:
            raise InputError("name", entry.name, "is already registered")
        return entry


def import_submodules(package: str) -> None:
    """Import every module under `package`, so that each registers its entries."""
    for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
        import_module(module.name)
