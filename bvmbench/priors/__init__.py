"""Priors: a named family, one family for each parameter, a log-density, or discrete weights."""
