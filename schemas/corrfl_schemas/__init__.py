"""What travels on Kafka: the messages, their encodings, the topics and the limits."""
