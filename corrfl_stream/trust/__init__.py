"""Which CO₂ readings to trust, for files, MQTT and Kafka alike.

Start at `selector.py`. It keeps a `Sensor` for each of a room's CO₂ sensors, and applies `rules.py` to them.
`verdicts.py` and `stuck.py` judge each sensor alone, and `comparison.py` sets it beside the others.
`labels.py` applies all that to a room that was read from files.
"""
