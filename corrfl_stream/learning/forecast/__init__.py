"""How a node learns to forecast."""
