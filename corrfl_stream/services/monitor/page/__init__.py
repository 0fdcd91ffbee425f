"""The status page: what it says of a building or a room, and how that is drawn."""
