"""`Model`, which validates a user's definition of a model and converts it to typed values."""

from collections.abc import Callable, Mapping, Sequence

from numpy.typing import ArrayLike

from ..core.errors import InputError
from ..models.user import DEFAULT_NAME, MAX_PARAMETERS, UserModel
from ..models.user_simulator import UserSimulator
from ..parsing.models import parse_support, parse_theta0
from ..parsing.priors import parse_prior
from ..parsing.values import split_list


class Model(UserModel):
    """A model defined by the log-likelihood of one observation `x`, written as an expression.

    Pass it in place of a model's name to `rates` or `compare`. Derivatives are exact, and the
    expression is parsed, never run as code. docs/own-model.md lists its functions.

    Parameters
    ----------
    parameters : mapping
        The range of each of the p ≤ 12 parameters: "real", "positive", "unit" or (low, high).
    loglik : str
        An expression in the parameters, the covariates and `x`.
    simulate : callable, optional
        `simulate(rng, n, **parameters)` returns an array of shape (n,), or with covariates a
        dictionary of such arrays. It must draw only from `rng`. Required by `rates`.
    theta0 : float, sequence of p floats or mapping, optional
        The default true value of a study.
    prior : str, mapping or frozen scipy.stats distribution, optional
        The default prior of a study.
    support : str, tuple or range, optional
        The values of `x`: a range as in `parameters`, "binary", "counts" or `range(k)`. If it is
        given, `loglik` must include the terms that are constant in the parameters.
    covariates : sequence of str, optional
        The names of the other variables of an observation.
    information : callable, optional
        `information(**parameters, **covariates)` returns the Fisher information of one observation,
        of shape (p, p), averaged over the covariates, which have shape (n,). By default it is
        derived from `loglik`, integrated over `support`, or simulated.
    name : str, default "model"
        The name in tables and figures.

    Raises
    ------
    InputError
        If an argument is invalid, or `loglik` omits a parameter or `x`.

    Examples
    --------
    >>> import bvmbench as bb
    >>> weibull = bb.Model(
    ...     parameters={"shape": "positive", "scale": "positive"},
    ...     loglik="log(shape/scale) + (shape-1)*log(x/scale) - (x/scale)**shape",
    ...     simulate=lambda rng, n, shape, scale: scale * rng.weibull(shape, n),
    ...     theta0={"shape": 1.5, "scale": 2},
    ...     prior="exponential(0.1)",
    ... )
    >>> weibull.parameters, weibull.default_theta0
    (('shape', 'scale'), (1.5, 2.0))
    >>> bb.Model({"rate": "positive"}, "log(rate) - rate")
    Traceback (most recent call last):
    bvmbench.core.errors.InputError: loglik 'log(rate) - rate': must depend on x
    """

    def __init__(
        self,
        parameters: Mapping[str, object],
        loglik: str,
        simulate: UserSimulator | None = None,
        theta0: object = None,
        prior: object = None,
        support: object = None,
        covariates: Sequence[str] = (),
        information: Callable[..., ArrayLike] | None = None,
        name: str = DEFAULT_NAME,
    ) -> None:
        if not isinstance(parameters, Mapping) or not 1 <= len(parameters) <= MAX_PARAMETERS:
            problem = f"give a dictionary of 1 to {MAX_PARAMETERS} names and their ranges"
            raise InputError("parameters", parameters, problem)
        ranges = {key: parse_support("parameters", parameters[key], False) for key in parameters}
        columns = (*map(str, split_list(covariates)), "x")
        symbols = (*parameters, *columns)
        for symbol in symbols:
            if not (isinstance(symbol, str) and symbol.isidentifier()) or symbols.count(symbol) > 1:
                problem = "names must be distinct identifiers, and x is the observation"
                raise InputError("parameters", symbol, problem)
        for option, function in {"simulate": simulate, "information": information}.items():
            if function is not None and not callable(function):
                raise InputError(option, function, "must be a function")
        if not isinstance(loglik, str):
            raise InputError("loglik", loglik, "must be an expression in a string")
        x_support = None if support is None else parse_support("support", support)
        super().__init__(name, ranges, columns, x_support, loglik, simulate, information)
        used_symbols = self.build_expression().symbols
        if unused := [symbol for symbol in (*parameters, "x") if symbol not in used_symbols]:
            raise InputError("loglik", loglik, f"must depend on {unused[0]}")
        if isinstance(theta0, Mapping):
            theta0 = [theta0.get(key) for key in parameters]
        if theta0 is not None:
            self.default_theta0 = parse_theta0(self, theta0)
        if prior is not None:
            self.default_prior = parse_prior(self, prior).text
