"""State machines with no I/O and no clock: messages and the time go in, messages come out."""
