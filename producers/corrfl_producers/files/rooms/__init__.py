"""From all the files' tracks to each room's nodes."""
