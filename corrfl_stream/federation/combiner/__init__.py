"""The combiner: makes the room forecast."""
