"""Sensors on MQTT: what their messages mean, and what is sent back. Nothing here does I/O."""
