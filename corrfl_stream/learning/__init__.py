"""The numerics, one algorithm a file."""
