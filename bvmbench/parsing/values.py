"""Parsers of single options: seeds, levels, sweeps, lists, calls such as `gamma(2,1)`, and `n`.

The module imports only `core`, so that `load` and `plot` can use it without loading Numba.
"""

import os
import re
from collections.abc import Iterable, Iterator

import numpy as np

from ..core.errors import InputError
from ..core.limits import MAX_SAMPLE_SIZE, MAX_SIZE_COUNT, MAX_THREADS, MIN_LEVEL
from ..core.values import parse_float, parse_integer

MAX_SWEEP_LENGTH = 1000
_MAX_SIZE_ITEM_COUNT = 10 * MAX_SIZE_COUNT  # items of `n`, before repeats are removed
_CALL_PATTERN = r"\s*([\w-]+)\s*(?:\((.*)\))?\s*"


def parse_seed(value: object) -> int:
    """Parse `seed` as a string of digits, because a float would lose those of a 128-bit seed."""
    if not re.fullmatch(r"[0-9]{1,39}", digits := str(value).strip()):
        raise InputError("seed", value, "must be a non-negative integer of at most 39 digits")
    return int(digits)


def parse_level(value: object) -> float:
    """Parse the probability `level`."""
    if not MIN_LEVEL <= (level := parse_float("level", value)) < 1:
        raise InputError("level", value, "must be a probability in [1e-6, 1), such as 0.95")
    return level


def parse_thread_count(value: object) -> int:
    """Parse `threads`. None means every core that this process may use."""
    if value is not None:
        return parse_integer("threads", value, 1, MAX_THREADS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parse_sweep(option: str, value: object, default: object = None) -> list[object]:
    """Return the items of a list, range or array, or else `[value]`, or `[default]` for None.

    A tuple is one vector, not a sweep.
    """
    if value is None:
        return [default]
    if not (isinstance(value, list | range) or (isinstance(value, np.ndarray) and value.ndim)):
        return [value]
    values = list[object](value[: MAX_SWEEP_LENGTH + 1])
    if len(values) > MAX_SWEEP_LENGTH:
        raise InputError(option, None, f"a sweep is limited to {MAX_SWEEP_LENGTH} values")
    if not values:
        raise InputError(option, value, "must have at least one value")
    return values


def _iterate_items(value: object) -> Iterator[object]:
    if isinstance(value, str):
        yield from filter(None, map(str.strip, value.split(",")))
    elif isinstance(value, Iterable):
        for item in value:
            yield from _iterate_items(item)
    else:
        yield value


def split_list(value: object) -> list[object]:
    """Flatten a comma-separated string, a single item, or a nested iterable of either."""
    return list(_iterate_items(value))


def parse_call(option: str, value: object) -> tuple[str, tuple[float, ...]]:
    """Return the name and the arguments of `name(a,b)` or `name`."""
    if not (isinstance(value, str) and (match := re.fullmatch(_CALL_PATTERN, value))):
        raise InputError(option, value, "must be a name and its numbers, such as 'gamma(2,1)'")
    arguments = match[2].strip().split(",") if match[2] and match[2].strip() else []
    try:
        return match[1], tuple(parse_float(option, argument) for argument in arguments)
    except InputError as error:
        raise InputError(option, value, f"{error.value!r} is not a finite number") from None


def parse_sample_sizes(value: object) -> tuple[int, ...]:
    """Parse `n`: numbers, `100,1000`, `LOW:HIGH` or `LOW:HIGH:COUNT`. Sorts and removes repeats."""
    sizes: set[int] = set()
    for index, item in enumerate(_iterate_items(value)):
        if index == _MAX_SIZE_ITEM_COUNT:
            raise InputError("n", None, f"is limited to {index} items, repeats included")
        parts = item.split(":") if isinstance(item, str) else [item]
        if len(parts) > 3:
            raise InputError("n", item, "must be a list, LOW:HIGH or LOW:HIGH:COUNT")
        bounds = [parse_integer("n", part, 1, MAX_SAMPLE_SIZE) for part in parts[:2]]
        low, high = bounds[0], bounds[-1]
        if low > high:
            raise InputError("n", item, "LOW must not exceed HIGH")
        if len(parts) == 3:
            grid = np.geomspace(low, high, parse_integer("n", parts[2], 2, MAX_SIZE_COUNT))
        else:
            grid = 10.0 ** (np.arange(3 * len(str(high))) / 3)
        sizes |= {low, high, *(round(n) for n in grid.tolist() if low <= round(n) <= high)}
        if len(sizes) > MAX_SIZE_COUNT:
            break
    if not 1 <= len(sizes) <= MAX_SIZE_COUNT:
        raise InputError("n", value, f"must have from 1 to {MAX_SIZE_COUNT} sizes")
    return tuple(sorted(sizes))
