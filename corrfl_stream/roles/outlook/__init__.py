"""The outlook: a room's CO₂, where it is heading and whether to ventilate, every minute whatever fails."""
