"""The roles on Kafka: clients, the run loop and checkpoints."""
