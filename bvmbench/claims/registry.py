"""The `Claim` record, and the registry of claims in order of definition."""

from collections.abc import Callable
from dataclasses import dataclass

from ..core.registry import Registry
from .context import ClaimContext

ClaimFunction = Callable[[ClaimContext], None]


@dataclass(frozen=True)
class Claim:
    """A public `name`, and the function `run` that records checks and panels in a context."""

    name: str
    run: ClaimFunction

    @property
    def statement(self) -> str:
        """The docstring of `run`, on one line."""
        return " ".join((self.run.__doc__ or "").split())


CLAIMS: Registry[Claim] = Registry()


def register_claim(name: str) -> Callable[[ClaimFunction], Claim]:
    """Return a decorator that adds a function to `CLAIMS` as the claim `name`."""
    return lambda function: CLAIMS.register(Claim(name, function))
