"""`InputError`, which all invalid input raises, and the lookup of names with a suggestion."""

import difflib
from collections.abc import Mapping
from typing import TypeVar

from .escaping import escape_controls

Entry = TypeVar("Entry")

_MAX_VALUE_LENGTH = 60  # characters of a value in a message


class InputError(ValueError):
    """An option, argument or file that cannot be used. The command line exits with status 2.

    Parameters
    ----------
    option : str
        The name of the option or parameter.
    value : object
        The value that was received, or None to leave it out of the message.
    problem : str
        The violated constraint, and how to satisfy it.

    Examples
    --------
    >>> import bvmbench as bb
    >>> try:
    ...     bb.rates("exponentail")
    ... except bb.InputError as error:
    ...     print(error)
    model 'exponentail': unknown name; did you mean 'exponential'?
    """

    def __init__(self, option: str, value: object, problem: str) -> None:
        super().__init__(option, value, problem)
        self.option, self.value, self.problem = option, value, problem

    def describe(self, label: str) -> str:
        """Format the message. Only indented continuation lines of `problem` keep their newline."""
        problem = "\n  ".join(map(escape_controls, self.problem.split("\n  ")))
        if self.value is None:
            return f"{escape_controls(label)}: {problem}"
        text = " ".join(str(self.value).split())
        if len(text) > _MAX_VALUE_LENGTH:
            text = text[: _MAX_VALUE_LENGTH - 3] + "..."
        text = repr(text) if isinstance(self.value, str) else text
        return escape_controls(f"{label} {text}: ") + problem

    def __str__(self) -> str:
        return self.describe(self.option)


def lookup_name(option: str, name: object, entries: Mapping[str, Entry]) -> Entry:
    """Return `entries[name]`, or raise InputError with the closest key or the list of keys."""
    if isinstance(name, str) and name in entries:
        return entries[name]
    keys = {key.lower(): key for key in entries}
    if closest := difflib.get_close_matches(str(name).lower(), keys, n=1, cutoff=0.5):
        raise InputError(option, name, f"unknown name; did you mean '{keys[closest[0]]}'?")
    raise InputError(option, name, f"unknown name; choose from {', '.join(entries)}")
