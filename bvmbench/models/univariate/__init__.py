"""Models with one parameter and a scalar sufficient statistic."""
