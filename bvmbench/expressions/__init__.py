"""Log-densities written as expressions: parsed, differentiated exactly, and compiled to tapes."""
