"""Result records, mergeable summaries and their JSON, CSV and pandas forms. Imports no Numba."""
