"""Results as tables, and tables as text, Markdown, LaTeX or HTML. Imports no Numba."""
