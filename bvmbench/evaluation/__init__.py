"""Evaluates estimators on batches of data sets, to their tolerance, by the cheapest method."""
