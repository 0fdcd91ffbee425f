"""Which CO₂ reading to trust, for files, MQTT and Kafka alike. Start at `panel.py`."""
