"""From a room's present CO₂ to the next hour, the risk of passing the threshold, and whether to ventilate."""
