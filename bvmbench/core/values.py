"""Conversion between numbers and their text, for option values and stored keys."""

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from .errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def parse_float(option: str, value: object) -> float:
    """Return `value` as a finite float, or raise InputError for `option`."""
    candidate: Any = value.replace("−", "-") if isinstance(value, str) else value
    try:
        number = float(None if isinstance(value, bool) else candidate)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        raise InputError(option, value, "give one number, such as 0.5 or 1e6") from None
    if not math.isfinite(number):
        raise InputError(option, value, "give a finite number")
    return number


def parse_integer(option: str, value: object, minimum: int, maximum: int) -> int:
    """Return `value` as an integer in [`minimum`, `maximum`], or raise InputError for `option`."""
    number = parse_float(option, value)
    if number != int(number) or number < minimum:
        raise InputError(option, value, f"give an integer of at least {minimum}")
    if number > maximum:
        raise InputError(option, value, f"the limit is {format_value(maximum)}")
    return int(number)


def format_value(value: object) -> str:
    """Return the shortest text that parses to the number `value`. Lists are joined by commas."""
    if isinstance(value, str | list | tuple):
        return value if isinstance(value, str) else ",".join(map(format_value, value))
    short = f"{value:g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    return short if float(short) == value else repr(value).removesuffix(".0")


def format_argument(value: object) -> str:
    """Like `format_value`, but an integer keeps every digit, as a seed must."""
    return str(value) if isinstance(value, int) else format_value(value)


def format_call(name: str, arguments: Iterable[float]) -> str:
    """Return `name(a,b)`, or `name` if there are no `arguments`."""
    text = format_value(list(arguments))
    return f"{name}({text})" if text else name


def map_unique(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return the distinct results of `function` on `items`, in order of first occurrence."""
    return list(dict.fromkeys(map(function, items)))
