"""Members of distribution families, from a call such as `gamma(2,1)` or from `scipy.stats`."""

import inspect
from collections.abc import Mapping
from typing import TypeVar

from ..core.errors import InputError, lookup_name
from ..core.families import DistributionFamily
from ..core.values import format_call, format_value, parse_float
from ..priors.families import format_signature
from .values import parse_call, split_list

Family = TypeVar("Family", bound=DistributionFamily)
_SCIPY_DEFAULTS = {"loc": 0.0, "scale": 1.0}


def format_scipy_distribution(
    option: str, value: object, families: Mapping[str, DistributionFamily]
) -> object:
    """Return the call equal to a frozen SciPy distribution, and any other `value` unchanged."""
    if not (hasattr(value, "dist") and hasattr(value, "args") and hasattr(value, "kwds")):
        return value
    scipy_name = value.dist.name
    family = next((entry for entry in families.values() if scipy_name in entry.from_scipy), None)
    if family is None:
        suggestion = "write the log-density" if option == "prior" else "give a simulator"
        raise InputError(option, scipy_name, f"is not a listed family; {suggestion}")
    convert = family.from_scipy[scipy_name]
    labels = [*map(str, split_list(value.dist.shapes or "")), *_SCIPY_DEFAULTS]
    keywords = _SCIPY_DEFAULTS | dict(zip(labels, value.args, strict=False)) | value.kwds
    keywords = {label: parse_float(option, number) for label, number in keywords.items()}
    if keywords["scale"] <= 0:
        raise InputError(option, scipy_name, f"scale must be positive; got {keywords['scale']:g}")
    for label, default in _SCIPY_DEFAULTS.items():
        is_fixed = label not in inspect.signature(convert).parameters
        if is_fixed and (number := keywords.pop(label)) != default:
            raise InputError(option, scipy_name, f"{label} must be {default:g}; got {number:g}")
    return format_call(family.name, convert(**keywords))


def parse_family_call(
    option: str, value: object, families: Mapping[str, Family]
) -> tuple[Family, tuple[float, ...]]:
    """Return the entry of `families` that the call `value` names, and its validated arguments."""
    name, arguments = parse_call(option, value)
    family = lookup_name(option, name, families)
    if len(arguments) != len(family.arguments):
        raise InputError(option, value, f"write {format_signature(name, family.arguments)}")
    keywords = dict(zip(family.arguments, arguments, strict=True))
    for label, (minimum, maximum) in family.arguments.items():
        if not minimum <= keywords[label] <= maximum:
            problem = f"{label} must be from {format_value(minimum)} to {format_value(maximum)}"
            if keywords[label] == 0 and option == "prior":
                problem += "; for an improper prior use flat or jeffreys"
            raise InputError(option, value, problem)
    if {"low", "high"} <= keywords.keys() and keywords["low"] >= keywords["high"]:
        raise InputError(option, value, "low must be below high")
    return family, arguments
