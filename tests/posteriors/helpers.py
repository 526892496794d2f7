"""Point estimates of observed data, without any integration."""

import numpy as np

from bvmbench.models.base import PosteriorConfig
from bvmbench.models.glm import GeneralizedLinearModel
from bvmbench.parsing.priors import parse_prior


def fit_observations(model, prior, *columns):
    """Return the `PosteriorBatch` of one data set, from the covariates and the response."""
    observations = np.array(columns, float)
    with np.errstate(all="ignore"):
        config = PosteriorConfig(model, parse_prior(model, prior), model.default_theta0, 1e-3)
        batch = config.build_posterior(observations.shape[1], model.compute_statistic(observations))
        batch.mle  # noqa: B018  (computed here, where floating-point warnings are off)
    return batch


def fit_regression(link, prior, covariates, y):
    """The parameters are Intercept, x1, x2 and so on."""
    model = GeneralizedLinearModel(link).with_dim(len(covariates) + 1)
    return fit_observations(model, prior, np.ones(len(y)), *covariates, y)
