"""How a missing group's weights are rebuilt."""
