"""From a room's present CO₂ to the next hour, and the risk of passing the threshold. Start at `warner.py`."""
