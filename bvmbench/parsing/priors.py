"""The option `prior`: a family, a log-density, one of those for each parameter, or weights."""

import re
from collections.abc import Iterable, Mapping
from functools import singledispatch

import numpy as np

from ..core.errors import InputError, lookup_name
from ..core.limits import MAX_SHAPE, MIN_SHAPE
from ..core.values import format_call, format_value
from ..expressions.graph import ZERO
from ..expressions.parser import parse_expression
from ..models.base import StatisticalModel
from ..models.finite import FiniteModel
from ..models.multinomial import Multinomial
from ..models.univariate.base import UnivariateModel
from ..priors.base import Prior
from ..priors.dirichlet import build_dirichlet_prior
from ..priors.discrete import DiscretePrior
from ..priors.families import PRIOR_FAMILIES, FamilyPrior, FamilySpec, Interval, build_family_prior
from ..priors.joint import JointPrior, LogDensitySpec, build_joint_prior, make_parameter_symbols
from .families import format_scipy_distribution, parse_family_call
from .values import parse_call

_NAMED_CONCENTRATIONS = {"dirichlet": 1.0, "flat": 1.0, "jeffreys": 0.5}
_NUMERIC_CALL = re.compile(r"\s*[\w-]+\s*(\((?:[^a-df-zA-DF-Z_()*/^]|nan|inf)*\)?)?\s*")
_UNKNOWN_NAME = r"[^,=()]*(?:\([^()]*\)[^,=()]*)?"


def _is_log_density(text: object, parameters: tuple[str, ...]) -> bool:
    """Return whether `text` is an expression in `parameters`, rather than a call of a family."""
    if not isinstance(text, str):
        return False
    is_family = _NUMERIC_CALL.fullmatch(text) and text.partition("(")[0].strip() in PRIOR_FAMILIES
    return not is_family and not set(re.findall(r"\w+", text)).isdisjoint(parameters)


def _remove_spaces(name: object) -> str:
    return "".join(str(name).split())


def _normalize_term(name: object) -> str:
    """Return a key that ignores spaces, and the order of an interaction's factors."""
    return ":".join(sorted(_remove_spaces(name).split(":")))


def _split_assignments(text: str, names: Iterable[str]) -> list[tuple[str, object]]:
    """Split `a=PRIOR,b=PRIOR`, where `names` may contain commas, brackets and equals signs."""
    known = sorted(map(_remove_spaces, names), key=len, reverse=True)
    patterns = [r"\s*".join(map(re.escape, name)) for name in known]
    prefix, *parts = re.split(rf"(?:^|,)\s*({'|'.join([*patterns, _UNKNOWN_NAME])})\s*=", text)
    if prefix:
        raise InputError("prior", text, "write NAME=PRIOR for each part, or '*=PRIOR' for the rest")
    return [
        (name.strip(), prior.strip()) for name, prior in zip(parts[::2], parts[1::2], strict=True)
    ]


def _split_by_parameter(value: object, model: StatisticalModel) -> list[object]:
    """Return the unparsed prior of each parameter: its own, else its term's, else that of `*`."""
    parameters = model.parameters
    groups = {"*": parameters, **model.parameter_groups, **{name: (name,) for name in parameters}}
    pairs = list(value.items()) if isinstance(value, Mapping) else [("*", value)]
    if isinstance(value, str) and "=" in value:
        pairs = _split_assignments(value, groups)
    spellings = {_normalize_term(name): name for name in groups}
    named = {}
    for name, prior in pairs:
        name = name if name in groups else spellings.get(_normalize_term(name), name)
        lookup_name("prior", name, dict.fromkeys((*parameters, *groups)))
        if name in named:
            raise InputError("prior", value, "a parameter is named twice")
        named[name] = prior
    order = sorted(named, key=lambda name: (name != "*", name in parameters))
    priors = {parameter: named[name] for name in order for parameter in groups[name]}
    if missing := [name for name in parameters if name not in priors]:
        raise InputError("prior", None, f"give one for {missing[0]} too, or '*=PRIOR' for the rest")
    values = [priors[name] for name in parameters]
    return [format_scipy_distribution("prior", item, PRIOR_FAMILIES) for item in values]


def _parse_family_spec(option: str, value: object, space: Interval) -> FamilySpec:
    spec = FamilySpec(*parse_family_call(option, value, PRIOR_FAMILIES))
    coefficients = spec.build_coefficients(space)[0]
    if coefficients["low"] >= coefficients["high"]:
        interval = f"({format_value(space[0])}, {format_value(space[1])})"
        raise InputError(option, value, f"has no mass in the parameter space {interval}")
    return spec


def parse_family_prior(
    value: object, space: Interval, jeffreys: Mapping[str, float], option: str = "prior"
) -> FamilyPrior:
    """Return the family `value` restricted to `space`, given the Jeffreys prior's coefficients."""
    spec = _parse_family_spec(option, value, space)
    if spec.family.log_density:
        raise InputError(option, value, "must be a closed-form family, such as normal or gamma")
    return build_family_prior(spec, space, jeffreys)


def _parse_joint_prior(model: StatisticalModel, texts: list[object]) -> JointPrior:
    """Parse the prior of each parameter. A log-density that all of them share counts once."""
    symbols = make_parameter_symbols(model.parameters, model.bounds[0])
    spaces = np.transpose(model.bounds).tolist()
    is_shared = all(text == texts[0] for text in texts)
    specs: list[FamilySpec | LogDensitySpec] = []
    for name, text, space in zip(model.parameters, texts, spaces, strict=True):
        jeffreys = model.jeffreys if is_shared and text == "jeffreys" else None
        if jeffreys or _is_log_density(text, model.parameters):
            source = jeffreys or str(text)
            expression = ZERO if is_shared and specs else parse_expression("prior", source, symbols)
            specs.append(LogDensitySpec(" ".join(str(text).split()), expression))
            continue
        suffix = "" if is_shared else f" (for {name})"
        try:
            specs.append(_parse_family_spec("prior", text, space))
        except InputError as error:
            raise InputError("prior", text, error.problem + suffix) from None
        if specs[-1].text == "jeffreys":
            problem = f"{model.name} has no built-in Jeffreys prior{suffix}; write the log-density"
            raise InputError("prior", text, problem)
    return build_joint_prior(specs, model.parameters, model.bounds)


@singledispatch
def parse_prior(model: StatisticalModel, value: object) -> Prior:
    """Return the prior of `model` that the option `value` specifies."""
    return _parse_joint_prior(model, _split_by_parameter(value, model))


@parse_prior.register
def _parse_univariate_prior(model: UnivariateModel, value: object) -> Prior:
    (text,) = _split_by_parameter(value, model)
    if not _is_log_density(text, model.parameters):
        spec = _parse_family_spec("prior", text, model.space)
        if not spec.family.log_density:
            return build_family_prior(spec, model.space, model.jeffreys_coefficients)
    if model.no_gaussian_limit:
        names = ", ".join(name for name, entry in PRIOR_FAMILIES.items() if not entry.log_density)
        raise InputError("prior", text, f"the {model.name} model takes only {names}")
    return _parse_joint_prior(model, [text])


@parse_prior.register
def _parse_discrete_prior(model: FiniteModel, value: object) -> Prior:
    count = len(model.candidates)
    name, weights = parse_call("prior", value)
    if (name, weights) == ("flat", ()):
        return DiscretePrior("flat", (1.0,) * count)
    if name != "weights" or len(weights) != count or min(weights) < 0 or max(weights) == 0:
        example = format_call("weights", range(1, count + 1))
        raise InputError("prior", value, f"write flat, or {count} weights such as {example}")
    return DiscretePrior(format_call(name, weights), weights)


@parse_prior.register
def _parse_dirichlet_prior(model: Multinomial, value: object) -> Prior:
    name, arguments = parse_call("prior", value)
    if not arguments and name in _NAMED_CONCENTRATIONS:
        name, arguments = "dirichlet", (_NAMED_CONCENTRATIONS[name],)
    if name != "dirichlet" or len(arguments) != 1 or not MIN_SHAPE <= arguments[0] <= MAX_SHAPE:
        problem = f"{model.name} takes flat, jeffreys, or dirichlet(a) with a from 1e-6 to 1e15"
        raise InputError("prior", value, problem)
    return build_dirichlet_prior(model.parameters, arguments[0])
