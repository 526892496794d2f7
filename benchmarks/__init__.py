"""The asv suite, the baselines, and the cases that time bvmbench beside them."""
