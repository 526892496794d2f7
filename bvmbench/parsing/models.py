"""The options `model`, `distribution`, `theta0` and `truth`, and the supports of a user's model."""

import math
from functools import singledispatch

import numpy as np

from ..core.errors import InputError, lookup_name
from ..core.limits import MAX_MAGNITUDE
from ..core.typing import Theta
from ..core.user_code import is_file_reference, load_file_reference
from ..core.values import format_value, parse_float
from ..distributions.supports import NAMED_RANGES, NAMED_SUPPORTS, Support
from ..generators import TRUTHS
from ..generators.misspecified import MisspecifiedProcess
from ..models import MODELS
from ..models.base import StatisticalModel
from ..models.finite import FiniteModel
from ..models.finite_candidates import (
    CANDIDATE_FAMILIES,
    Candidate,
    CategoricalCandidate,
    FamilyCandidate,
)
from ..models.misspecification import build_named_truth, build_simulator_truth
from ..models.multinomial import Multinomial
from ..models.user import DEFAULT_NAME
from .families import format_scipy_distribution, parse_family_call
from .values import parse_call, split_list

_MAX_CANDIDATES = 100


def _load_model(reference: str) -> StatisticalModel:
    """Load FILE.py:NAME. A `Model` without a name of its own is called NAME."""
    model = load_file_reference("model", reference)
    if not isinstance(model, StatisticalModel):
        problem = f"must be a bvmbench.Model or a model instance; got {type(model).__name__}"
        raise InputError("model", reference, problem)
    return model.with_name(reference.rpartition(":")[2]) if model.name == DEFAULT_NAME else model


def resolve_model(name: object, distribution: object = None) -> StatisticalModel:
    """Return the model for a registered name, FILE.py:NAME or a model instance.

    `distribution` lists the candidates of the finite model.
    """
    if is_file_reference(name):
        name = _load_model(str(name))
    model = name if isinstance(name, StatisticalModel) else lookup_name("model", name, MODELS)
    if distribution is None:
        return model
    if model.distributions is None:
        raise InputError("distribution", None, f"only the finite model takes it, not {model.name}")
    values = distribution if isinstance(distribution, list | tuple | np.ndarray) else [distribution]
    if not 2 <= len(values) <= _MAX_CANDIDATES:
        problem = f"give from 2 to {_MAX_CANDIDATES} distributions; got {len(values)}"
        raise InputError("distribution", None, problem)
    return FiniteModel([_parse_candidate(value) for value in values])


def _parse_candidate(value: object) -> Candidate:
    """Parse a call such as `poisson(3)` or `categorical(0.2,0.8)`, or bare probabilities."""
    option = "distribution"
    if not isinstance(value, str):
        value = format_value([parse_float(option, item) for item in np.asarray(value).flat])
    name, arguments = parse_call(option, value if "(" in value else f"categorical({value})")
    if name == "normal":
        raise InputError(option, value, "write gaussian(mean), in units of the standard deviation")
    family = lookup_name(option, name, {**CANDIDATE_FAMILIES, "categorical": None})
    if family is None:
        if not 2 <= len(arguments) <= 100 or min(arguments) < 0:
            raise InputError(option, value, "give from 2 to 100 non-negative probabilities")
        if abs(math.fsum(arguments) - 1) > 1e-9:
            raise InputError(option, value, "the probabilities must sum to 1")
        return CategoricalCandidate(arguments)
    if len(arguments) != 1:
        raise InputError(option, value, f"write {name}(theta)")
    try:
        parse_theta0(family.model, arguments[0])
    except InputError as error:
        raise InputError(option, value, error.problem) from None
    return FamilyCandidate(name, arguments[0])


def parse_support(option: str, value: object, allow_discrete: bool = True) -> Support:
    """Parse a name, a tuple (low, high), or consecutive integers such as range(11) or [0, 1]."""
    names = NAMED_SUPPORTS if allow_discrete else NAMED_RANGES
    if isinstance(value, str):
        return lookup_name(option, value, names)
    try:
        items = sorted(value) if isinstance(value, set) else value
        points = [float(item) for item in items]  # type: ignore[attr-defined]
    except (TypeError, ValueError):
        points = []
    if isinstance(value, tuple) and len(points) == 2 and points[0] < points[1]:
        return Support(points[0], points[1])
    if allow_discrete and len(points) > 1 and points[0] % 1 == 0 and (np.diff(points) == 1).all():
        return Support(points[0], points[-1], is_discrete=True)
    raise InputError(option, value, f"give {', '.join(names)} or a tuple (low, high)")


@singledispatch
def parse_theta0(model: StatisticalModel, value: object) -> Theta:
    """Return `value` as a point in the interior of the parameter space of `model`."""
    items = split_list(value)
    if len(items) != model.dim:
        vector = f"{model.dim} numbers, for {', '.join(model.parameters)} (in Python, as a tuple)"
        raise InputError("theta0", value, f"give {vector if model.dim > 1 else 'one number'}")
    theta0 = tuple(parse_float("theta0", item) for item in items)
    spaces = np.transpose(model.bounds).tolist()
    for name, number, (low, high) in zip(model.parameters, theta0, spaces, strict=True):
        if not low < number < high:
            interval = f"({format_value(low)}, {format_value(high)})"
            subject = name if model.dim > 1 else "a value"
            raise InputError("theta0", value, f"{model.name} needs {subject} inside {interval}")
        if abs(number) > MAX_MAGNITUDE or (low == 0 and number < 1 / MAX_MAGNITUDE):
            raise InputError("theta0", value, "the limits are 1e-30 and 1e30; change the units")
    return theta0 if model.dim > 1 else theta0[0]


@parse_theta0.register
def _parse_probabilities(model: Multinomial, value: object) -> Theta:
    theta0 = parse_theta0.dispatch(StatisticalModel)(model, value)
    if not (total := math.fsum(np.ravel(theta0))) < 1 - 1e-12:
        problem = f"omits the last category, so the sum must be below 1; got {total:g}"
        raise InputError("theta0", value, problem)
    return theta0


@parse_theta0.register
def _parse_candidate_index(model: FiniteModel, value: object) -> Theta:
    index, count = parse_float("theta0", value), len(model.candidates)
    if index not in range(1, count + 1):
        raise InputError("theta0", value, f"give the index of the true distribution, 1 to {count}")
    return index


@np.errstate(all="ignore")
def parse_truth(model: StatisticalModel, value: object) -> MisspecifiedProcess:
    """Resolve a call such as `gamma(2,1)`, a frozen SciPy distribution, or a simulator."""
    if model.no_gaussian_limit or isinstance(model, Multinomial):
        raise InputError("truth", None, f"the {model.name} model does not take one")
    if is_file_reference(value):
        value = load_file_reference("truth", str(value))
    else:
        value = format_scipy_distribution("truth", value, TRUTHS)
    if callable(value):
        return build_simulator_truth(model, value)
    return build_named_truth(model, *parse_family_call("truth", value, TRUTHS))
