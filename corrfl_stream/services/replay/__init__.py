"""The producers of a replay, and what steers them."""
