"""The boundary: converts options, files and formulas to validated, typed configuration."""
