"""The statements that `reproduce` checks. Each claim is measured through the public API."""

# These imports register the claims.
from . import consistency, gaussian_limit, high_dimension, skewed_limit  # noqa: F401
from .registry import CLAIMS as CLAIMS
