"""Rooms teach each other: what a room learns in a form that fits any other, and how that is merged."""
