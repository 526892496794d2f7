"""Log-likelihoods of a batch of data sets, and their derivatives."""
