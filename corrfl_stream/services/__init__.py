"""The roles on Kafka: clients, the run loop, checkpoints and the monitor."""
