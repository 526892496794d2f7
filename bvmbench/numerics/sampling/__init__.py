"""Markov chain Monte Carlo: the sampler, its diagnostics, and estimates from its draws."""
