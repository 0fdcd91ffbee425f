"""The numerics, by purpose, one algorithm a file."""
