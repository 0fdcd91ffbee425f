"""A room's air: which CO₂ reading to trust, the estimate, the forecast, and whether to ventilate."""
