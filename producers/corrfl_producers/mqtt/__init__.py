"""Sensors on MQTT: what their messages mean, and what is sent back. Start at `gateway`. Nothing does I/O."""
