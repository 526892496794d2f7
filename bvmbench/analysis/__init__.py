"""Slopes, limits and verdicts of curves of means against the sample size n."""
