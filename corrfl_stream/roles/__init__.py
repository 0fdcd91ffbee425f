"""What a role is, a state machine with no I/O, and the roles that run the rooms' controllers on Kafka."""
