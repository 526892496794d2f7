"""The command line, which passes its arguments to the public functions and prints the results."""
