"""Where readings come from: files, the Finland dataset, the simulator and MQTT."""
