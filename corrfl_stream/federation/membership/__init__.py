"""Who is in a room, and who is up. None of it needs torch."""
