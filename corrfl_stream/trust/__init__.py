"""Which CO₂ readings to trust."""
