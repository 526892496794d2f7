"""`distance`: the distance between two named one-dimensional distributions."""

import math

from ..core.errors import InputError, lookup_name
from ..metrics import DENSITY_DISTANCES
from ..numerics.quadrature.density_batch import UnivariateDensityBatch
from ..parsing.priors import parse_family_prior
from ..posteriors.univariate import build_posterior_densities
from ..priors.families import make_coefficients

_REAL_LINE = (-math.inf, math.inf)


def _parse_density(option: str, text: str) -> UnivariateDensityBatch:
    """Return the density `text` as a batch of one: the posterior of that prior without data."""
    prior = parse_family_prior(text, _REAL_LINE, {}, option)
    if min(prior.coefficients["power0"][0], prior.coefficients["power1"][0]) < 0:
        raise InputError(option, text, "the density is unbounded; a shape must be at least 1")
    if 0 < prior.coefficients["t_weight"][0] < 1.5:
        raise InputError(option, text, "the tails are too heavy; df must be at least 2")
    densities = build_posterior_densities(make_coefficients(1, _REAL_LINE, {}), prior)
    if densities.status.any():
        raise InputError(option, text, "is not a probability distribution")
    return densities


def distance(metric: str, first: str, second: str) -> float:
    """Compute a distance between two one-dimensional distributions, by the studies' quadrature.

    Parameters
    ----------
    metric : {"tv", "hellinger", "kl", "kolmogorov", "wasserstein"}
        The distance. "kl" is KL(first ‖ second).
    first, second : str
        Proper distributions with bounded densities, in the syntax of priors, such as "gamma(2,1)".

    Returns
    -------
    float

    Raises
    ------
    InputError
        If a name or a parameter is invalid.
    ArithmeticError
        If the quadrature does not converge.

    Examples
    --------
    >>> import bvmbench as bb
    >>> round(bb.distance("tv", "normal(0,1)", "normal(1,1)"), 6)
    0.382925
    """
    metric_code = lookup_name("metric", metric, DENSITY_DISTANCES)
    first_density, second_density = _parse_density("first", first), _parse_density("second", second)
    estimate = first_density.estimate_distance(metric_code, second_density)
    if estimate.status.any():
        raise ArithmeticError(f"{metric} between {first} and {second} did not converge")
    return float(estimate.columns[0, 0])
