"""Batches of posteriors, from which approximations are built and against which they are scored."""

from .batch import PosteriorBatch
from .discrete import FinitePosterior
from .univariate import ClosedFormPosterior

# What a model builds from R data sets.
ModelPosterior = ClosedFormPosterior | PosteriorBatch | FinitePosterior
