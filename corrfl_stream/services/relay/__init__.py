"""The trainer's end of the links to sites."""
