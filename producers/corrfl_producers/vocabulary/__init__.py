"""What sensors call things. Files and MQTT both read by it, so a device has one set of channels."""
