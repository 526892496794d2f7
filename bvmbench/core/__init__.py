"""Types, protocols, errors, status codes and small utilities that every layer may import."""
